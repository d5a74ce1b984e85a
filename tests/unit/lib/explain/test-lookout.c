#include <stdio.h>

#include "lib/explain/lookout.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

#define T INT64_C(1000000)
#define HOUR INT64_C(3600)

static scene s;
static nt_analysis analysis;
static nt_lookout lookout;
static int64_t second, cpu_ms;
static double resident;
static int leaks;
static nt_interval leaked;

static int on_leak(void *context NT_UNUSED, const nt_incident *incident,
                   const nt_stacks *stacks NT_UNUSED) {
    CHECK_TEXT(incident->kind, "memory_growth");
    leaked = incident->span;
    leaks++;
    return 0;
}

static void begin(void) {
    lookout = (nt_lookout){.leak = on_leak};
    second = cpu_ms = leaks = 0;
    resident = 100.0 * NT_MIB;
    nt_analysis_init(&analysis, (nt_clock){0});
    nt_lookout_subscribe(&lookout, &analysis);
    scene_init(&s, nt_analysis_consumer(&analysis));
    scene_attach(&s, T, T);
}

static void end(void) {
    CHECK_INT(s.status, 0);
    nt_analysis_deinit(&analysis);
    scene_deinit(&s);
}

/* Returns how many of the readings raised the alarm. Each exception has a new type. */
static int run(int64_t seconds, int cpu_ms_a_second, int thrown_a_second, double mib_an_hour) {
    int alarms = 0;

    for (int64_t until = second + seconds; second < until;) {
        for (int i = 0; i < thrown_a_second; i++) {
            char type[200];

            snprintf(type, sizeof(type), "E%0150d", (int)second * thrown_a_second + i);
            scene_throw(&s, T + second * SECONDS + i, type, "");
        }
        cpu_ms += cpu_ms_a_second;
        resident += mib_an_hour * NT_MIB / HOUR;
        if (++second % 10)
            continue;
        scene_recorder_event(
            &s, T + second * SECONDS,
            (nt_recorder_event){NT_RECORDER_USAGE, .cpu = cpu_ms * MS, .rss = (int64_t)resident});
        alarms += lookout.alarm;
        lookout.alarm = false;
    }
    return alarms;
}

TEST(lookout, a_change_raises_the_alarm_with_the_next_reading_and_not_for_long) {
    begin();
    CHECK_INT(run(HOUR, 50, 0, 0), 0);
    CHECK_INT(run(10, 900, 0, 0), 1);
    CHECK_INT(run(300, 900, 0, 0), 2);
    CHECK_INT(run(300, 50, 0, 0), 0);
    CHECK_INT(run(10, 50, 100, 0), 1);
    CHECK_INT(leaks, 0);
    end();
}

TEST(lookout, a_slow_leak_is_told_and_again_when_it_has_lasted_twice_as_long) {
    begin();
    run(HOUR, 50, 0, 0);
    CHECK_INT(run(HOUR, 50, 0, 80), 0);
    CHECK_INT(leaks, 0);

    /* These names are more than it keeps. */
    run(HOUR, 50, 2, 80);
    CHECK_INT(leaks, 1);
    CHECK(llabs(leaked.from - (T + HOUR * SECONDS) * MS) < 10 * NT_MINUTE);
    run(HOUR, 50, 0, 80);
    CHECK_INT(leaks, 2);
    run(HOUR, 50, 0, 0);
    CHECK_INT(leaks, 2);
    end();
}
