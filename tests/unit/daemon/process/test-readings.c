#include <inttypes.h>

#include "daemon/process/readings.h"
#include "lib/base/clock.h"
#include "tests/unit/test.h"

#define MS NT_MILLISECOND
#define ROUND 500

static struct readings readings;
static struct usage usage;
static nt_buf notes;

/* Writes "R" for a Resources event, and "TIME=CPU" in milliseconds for a Usage. */
static void emit(struct readings *from NT_UNUSED, const nt_recorder_event *event, int64_t time) {
    CHECK(time >= usage.time);
    if (event->kind == NT_RECORDER_RESOURCES)
        nt_buf_put_text(&notes, "R ");
    else
        nt_buf_printf(&notes, "%" PRId64 "=%" PRId64 " ", (time - event->age) / MS,
                      event->cpu / MS);
}

static void begin(void) {
    readings = (struct readings){.emit = emit};
    usage = (struct usage){.rss = 100 * NT_MIB, .resources = {.threads = 20, .descriptors = 50}};
    readings_take(&readings, &usage, READING_DUE, 0, 0);
    CHECK_TEXT(nt_buf_text(&notes), "R 0=0 ");
    nt_buf_clear(&notes);
}

/* Lets rounds pass up to `until`, in each of which the process uses `cpu`. */
static void run(int64_t until, int64_t cpu) {
    while (usage.time < until * MS) {
        usage.earlier_time = usage.time;
        usage.earlier_cpu = usage.cpu;
        usage.time += ROUND * MS;
        usage.cpu += cpu * MS;
        readings_take(&readings, &usage,
                      usage.time % (10 * NT_SECOND) ? READING_IF_NEW : READING_DUE, usage.time, 0);
    }
}

static void expect(const char *text) {
    CHECK_TEXT(nt_buf_text(&notes), text);
    nt_buf_deinit(&notes);
}

TEST(readings, an_idle_process_has_one_short_event_every_ten_seconds) {
    begin();
    for (int64_t until = 1000; until <= 30000; until += 1000) {
        usage.resources.cpu_wait += MS;
        usage.resources.minor_faults += 3;
        usage.resources.descriptors = 50 + until / 1000 % 3;
        usage.rss += 4096;
        run(until, 5);
    }
    expect("10000=100 20000=200 30000=300 ");

    /* What was too small to be written is not forgotten. */
    readings_take(&readings, &usage, READING_LAST, usage.time, 0);
    CHECK_INT(readings.resources.cpu_wait, 30 * MS);
    expect("R 30000=300 ");
}

TEST(readings, a_spike_has_a_reading_on_each_side_of_its_start_and_its_end) {
    begin();
    run(3000, 0);
    run(5000, ROUND);
    run(10000, 0);
    expect("3000=0 3500=500 4500=1500 5000=2000 5500=2000 10000=2000 ");
}

TEST(readings, a_steady_load_is_followed_ever_less_closely) {
    begin();
    run(40000, 400);
    expect("500=400 1500=1200 2500=2000 4500=3600 8500=6800 10000=8000 19500=15600 20000=16000 "
           "30000=24000 40000=32000 ");
}

TEST(readings, memory_threads_and_a_stay_in_io_are_news) {
    begin();
    run(1000, 0);
    usage.rss *= 2;
    run(3000, 0);
    expect("1000=0 1500=0 ");

    usage.resources.threads = 100;
    run(5000, 0);
    expect("3000=0 R 3500=0 ");

    usage.io_for = usage.resources.io_wait = ROUND * MS;
    run(5500, 0);
    usage.io_for = 0;
    run(7000, 0);
    expect("5000=0 R 5500=0 6000=0 ");
}

TEST(readings, one_that_the_merge_has_passed_keeps_its_true_time) {
    begin();
    usage.time = usage.earlier_time = 10 * NT_SECOND;
    readings_take(&readings, &usage, READING_DUE, usage.time, 12 * NT_SECOND);
    expect("10000=0 ");
}
