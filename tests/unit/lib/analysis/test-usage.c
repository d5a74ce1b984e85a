#include "lib/analysis/analysis.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

static scene s;
static nt_analysis analysis;
static nt_derived pieces[8];
static size_t count;

static int notice(void *context NT_UNUSED, void **state NT_UNUSED, const nt_derived *derived) {
    CHECK(count < NT_COUNT(pieces));
    pieces[count++] = *derived;
    return 0;
}

static void begin(void) {
    static const nt_subscriber subscriber = {.wanted = NT_WANT(NT_USAGE), .notice = notice};

    count = 0;
    nt_analysis_init(&analysis, (nt_clock){0});
    nt_analysis_subscribe(&analysis, &subscriber);
    scene_init(&s, nt_analysis_consumer(&analysis));
}

static void end(void) {
    nt_analysis_deinit(&analysis);
    scene_deinit(&s);
}

static void resources(int64_t ms, int64_t threads, int64_t io_ms) {
    nt_recorder_event event = {.kind = NT_RECORDER_RESOURCES, .resources = NT_RESOURCES_UNKNOWN};

    event.resources.threads = threads;
    event.resources.io_wait = io_ms * MS;
    scene_recorder_event(&s, ms, event);
}

TEST(usage, a_reading_stands_for_the_time_at_which_it_was_taken) {
    begin();
    scene_attach(&s, 0, 1);
    scene_usage(&s, 0, 0);
    scene_recorder_event(&s, 3500, (nt_recorder_event){.kind = NT_RECORDER_USAGE, .age = 500 * MS});
    scene_usage(&s, 3500, 500);
    CHECK_INT(count, 2);
    CHECK_INT(pieces[0].duration, 3000 * MS);
    CHECK_INT(pieces[0].usage.cpu, 0);
    CHECK_INT(pieces[1].start, 3000 * MS);
    CHECK(pieces[1].usage.cores == 1);

    /* The files of the first release have no other figures. */
    CHECK_INT(pieces[1].usage.thread_time, -1);
    CHECK_INT(pieces[1].usage.resources.io_wait, -1);
    end();
}

TEST(usage, resources_hold_until_the_next_and_are_clipped_to_the_range) {
    begin();
    analysis.range.until = 15 * NT_SECOND;
    scene_attach(&s, 0, 1);
    resources(0, 10, 700);
    scene_usage(&s, 0, 0);
    scene_usage(&s, 10 * SECONDS, 0);
    resources(20 * SECONDS, 30, 2700);
    scene_usage(&s, 20 * SECONDS, 0);
    CHECK_INT(count, 2);
    CHECK_INT(pieces[0].usage.thread_time, 100 * NT_SECOND);
    CHECK_INT(pieces[0].usage.resources.io_wait, 0);
    CHECK_INT(pieces[1].usage.thread_time, 100 * NT_SECOND);
    CHECK_INT(pieces[1].usage.resources.io_wait, NT_SECOND);
    CHECK_INT(pieces[1].usage.resources.threads, 30);
    CHECK_INT(pieces[1].usage.resources.cpu_wait, -1);

    /* Each file repeats only the last. */
    CHECK_INT(s.process->active_states.count, 4);
    end();
}
