#include <jansson.h>

#include "tests/unit/lib/report/fixture.h"
#include "tests/unit/test.h"

enum {
    ENTER = 0x1000,
    SLEEP = 0x2000,
    BOOK = 0x3000,
    AUDIT = 0x4000,
    MAIN = 0x5000,
    TRY_ENTER = 0x6000,
    TASK_WAIT = 0x7000,
    EVENT_WAIT = 0x8000,
    POOL_WAIT = 0x9000,
};

static void begin(void) {
    nt_report_init(&report, &nt_view_overview, (nt_clock){0}, false);
    scene_init(&s, nt_analysis_consumer(&report.analysis));
    scene_attach(&s, 0, 1);
    scene_method(&s, ENTER, "System.Threading.Monitor", "Enter");
    scene_method(&s, SLEEP, "System.Threading.Thread", "Sleep");
    scene_method(&s, BOOK, "Shop", "Book");
    scene_method(&s, AUDIT, "Shop", "Audit");
    scene_method(&s, MAIN, "Shop", "Main");
}

static void snapshot(int64_t ms, int64_t count) {
    scene_recorder_event(&s, ms,
                         (nt_recorder_event){.kind = NT_RECORDER_STACK_SNAPSHOT, .count = count});
}

/* Takes over the stack. */
static void thread_in(int64_t ms, uint64_t tid, const char *name, const char *state,
                      nt_stack *stack) {
    nt_recorder_event event = {.kind = NT_RECORDER_THREAD_STACK, .name = name, .state = state};
    nt_thread *seen = nt_process_thread(s.process, tid);

    CHECK_INT(nt_merger_emit_on(&s.merger, seen, stack, ms * MS, &event), 0);
    CHECK_INT(nt_merger_release(&s.merger, INT64_MAX, NULL), 0);
    nt_stack_unref(stack);
    nt_thread_unref(seen);
}

#define THREAD_IN(ms, tid, name, state, ...)                                                       \
    thread_in(ms, tid, name, state, scene_stack_of((uint64_t[]){__VA_ARGS__, 0}))

static void thread(int64_t ms, uint64_t tid, const char *name, uint64_t inner, uint64_t outer) {
    thread_in(ms, tid, name, NT_THREAD_BLOCKED, scene_stack(inner, outer));
}

/* Returns the rows of groups as "snapshot:first thread*count", in their order. */
static const char *groups(void) {
    json_t *document = json_loads(JSON(threads), 0, NULL);
    json_t *process = json_array_get(json_object_get(document, "processes"), 0);
    json_t *row;
    size_t i;

    nt_buf_clear(&out);
    json_array_foreach (json_object_get(process, "stacks"), i, row)
        nt_buf_printf(&out, "%s%g:%g*%g", i ? " " : "",
                      json_number_value(json_object_get(row, "snapshot")),
                      json_number_value(json_array_get(json_object_get(row, "threads"), 0)),
                      json_number_value(json_object_get(row, "count")));
    json_decref(document);
    return nt_buf_text(&out);
}

static void wait_in(int64_t ms, uint64_t tid, uint64_t method, uint64_t lock, uint64_t owner) {
    s.stack = scene_stack(method, MAIN);
    scene_wait(&s, ms, tid, lock, owner);
}

TEST(threads, a_holder_is_named_by_the_events_and_explains_the_finding) {
    begin();
    wait_in(1000, 1, BOOK, 0x10, 3);
    wait_in(1500, 2, BOOK, 0x10, 3);
    snapshot(2000, 3);
    thread(2000, 1, "clerk", BOOK, MAIN);
    thread(2000, 2, "clerk", BOOK, MAIN);
    thread(2000, 3, "bad\x1b[2J", SLEEP, AUDIT);
    scene_acquire(&s, 3000, 1, 0);
    scene_acquire(&s, 3000, 2, 0);
    finish();
    CHECK_CONTAINS(TEXT(overview),
                   "held a lock that 2 threads were waiting for while it was in Shop.Audit");
    CHECK_CONTAINS(TEXT(threads), "waiting up to 1 s for a lock that thread 3 holds");
    CHECK_CONTAINS(nt_buf_text(&out), "1, 2 (clerk)");
    CHECK(!strchr(nt_buf_text(&out), '\x1b'));
    end();
}

TEST(threads, a_named_holder_that_is_far_from_its_waiters_may_have_let_go) {
    begin();
    wait_in(1000, 1, BOOK, 0x10, 3);
    snapshot(2000, 2);
    thread(2000, 1, "", BOOK, MAIN);
    thread(2000, 3, "", SLEEP, SLEEP);
    scene_acquire(&s, 3000, 1, 0);
    finish();
    CHECK_CONTAINS(TEXT(threads), "a lock that thread 3 probably holds");
    end();
}

TEST(threads, without_events_a_holder_is_presumed_only_if_it_is_alone_in_the_method) {
    begin();
    snapshot(1000, 2);
    thread(1000, 1, "", ENTER, BOOK);
    thread(1000, 2, "", SLEEP, BOOK);
    snapshot(2000, 4);
    thread(2000, 1, "", ENTER, BOOK);
    thread(2000, 2, "", SLEEP, BOOK);
    thread(2000, 3, "", AUDIT, BOOK);
    finish();
    CHECK_CONTAINS(TEXT(threads), "thread 2 probably held a lock that 1 thread was");
    CHECK_CONTAINS(nt_buf_text(&out), "not found; these traces have only 3 of its threads\n");
    end();
}

TEST(threads, a_cycle_takes_waits_that_have_lasted_and_that_the_stacks_bear_out) {
    begin();
    wait_in(1000, 1, BOOK, 0x10, 2);
    wait_in(1000, 2, AUDIT, 0x20, 1);
    for (int64_t ms = 1050; ms <= 3050; ms += 1000) {
        snapshot(ms, 2);
        thread(ms, 1, "", ENTER, BOOK);
        thread(ms, 2, "", ms < 3000 ? ENTER : SLEEP, AUDIT);
    }
    finish();

    const char *text = strstr(TEXT(threads), "there was a deadlock");
    CHECK(text && !strstr(text + 1, "there was a deadlock"));
    CHECK_CONTAINS(text, "thread 1 waited in Shop.Book for thread 2, and thread 2 waited in "
                         "Shop.Audit for thread 1");
    end();
}

TEST(threads, waiters_are_told_of_when_the_holder_has_gone) {
    begin();
    wait_in(1000, 1, BOOK, 0x10, 3);
    wait_in(1000, 2, BOOK, 0x10, 3);
    snapshot(3000, 2);
    thread(3000, 1, "", ENTER, BOOK);
    thread(3000, 2, "", ENTER, BOOK);
    finish();
    CHECK_CONTAINS(TEXT(threads),
                   "2 threads were waiting in Shop.Book for a lock whose holder was not found");
    end();
}

TEST(threads, a_wait_that_timed_out_is_over_although_the_thread_is_still_in_its_method) {
    begin();
    scene_method(&s, TRY_ENTER, "System.Threading.Lock", "TryEnter_Outlined");
    s.stack = scene_stack(TRY_ENTER, BOOK);
    scene_wait(&s, 1000, 1, 0x10, 2);
    snapshot(3000, 1);
    thread(3000, 1, "", BOOK, MAIN);
    finish();
    CHECK_CONTAINS(JSON(threads), "\"state\": \"blocked\"");
    CHECK_CONTAINS(nt_buf_text(&out), "no lock wait, I/O or blocked pool thread");
    end();
}

TEST(threads, a_standing_deadlock_does_not_push_an_earlier_holder_down) {
    begin();
    snapshot(500, 2);
    thread(500, 3, "", ENTER, MAIN);
    thread(500, 4, "", SLEEP, MAIN);
    wait_in(1000, 1, BOOK, 0x10, 2);
    wait_in(1000, 2, AUDIT, 0x20, 1);
    for (int64_t ms = 2000; ms <= 4000; ms += 1000) {
        snapshot(ms, 2);
        thread(ms, 1, "", ENTER, BOOK);
        thread(ms, 2, "", ENTER, AUDIT);
    }
    finish();
    CHECK_TEXT(groups(), "4:1*1 4:2*1 1:4*1 1:3*1 3:1*1 3:2*1 2:1*1 2:2*1");
    end();
}

TEST(threads, one_blocking_call_is_one_group_whatever_was_inlined) {
    begin();
    report.shared.stacks.fold = true;
    scene_method(&s, TASK_WAIT, "System.Threading.Tasks.Task", "Wait");
    scene_method(&s, EVENT_WAIT, "System.Threading.ManualResetEventSlim", "Wait");
    snapshot(1000, 5);
    THREAD_IN(1000, 1, "", NT_THREAD_BLOCKED, EVENT_WAIT, TASK_WAIT, BOOK);
    THREAD_IN(1000, 2, "", NT_THREAD_BLOCKED, EVENT_WAIT, TASK_WAIT, TASK_WAIT, BOOK);
    thread(1000, 3, "", TASK_WAIT, BOOK);
    thread(1000, 4, "", SLEEP, BOOK);
    thread(1000, 5, "", TASK_WAIT, AUDIT);
    finish();
    CHECK_TEXT(groups(), "1:1*3 1:4*1 1:5*1");
    end();
}

TEST(threads, pool_threads_without_work_come_last_even_while_they_spin) {
    begin();
    scene_method(&s, POOL_WAIT, "System.Threading.LowLevelLifoSemaphore", "Wait");
    snapshot(1000, 5);
    THREAD_IN(1000, 1, "", NT_THREAD_BLOCKED, POOL_WAIT);
    THREAD_IN(1000, 2, "", NT_THREAD_BLOCKED, POOL_WAIT);
    THREAD_IN(1000, 3, "", NT_THREAD_RUNNING, POOL_WAIT);
    THREAD_IN(1000, 4, "", NT_THREAD_BLOCKED, SLEEP);
    thread(1000, 5, "", SLEEP, MAIN);
    finish();
    CHECK_TEXT(groups(), "1:5*1 1:4*1 1:1*2 1:3*1");
    end();
}

static void reading(int64_t ms, int64_t cpu, int64_t waited, int64_t throttled, int64_t io) {
    nt_recorder_event event = {.kind = NT_RECORDER_RESOURCES, .resources = NT_RESOURCES_UNKNOWN};

    event.resources.threads = 10;
    event.resources.cpu_wait = waited * MS;
    event.resources.io_wait = io * MS;
    scene_recorder_event(&s, ms, event);
    scene_recorder_event(&s, ms,
                         (nt_recorder_event){.kind = NT_RECORDER_USAGE,
                                             .cpu = cpu * MS,
                                             .throttled = throttled * MS});
}

TEST(threads, time_is_split_without_counting_any_twice_and_a_spike_is_placed) {
    begin();
    reading(0, 0, 0, 0, 0);
    reading(3000, 0, 0, 900, 0);
    reading(5000, 2000, 700, 1400, 0);
    reading(10000, 2000, 700, 1400, 4000);
    finish();
    CHECK_CONTAINS(
        JSON(threads),
        "\"running_ms\": 2000, \"cpu_wait_ms\": 200, \"throttled_ms\": 500, \"io_ms\": 4000, "
        "\"blocked_ms\": 93300, \"max_cpu_share\": 1, \"max_cpu_time\": \"1970-01-01T00:00:03.");
    CHECK_CONTAINS(nt_buf_text(&out), "00:00:02.000000000Z\", \"running_share\": 0,");
    CHECK_CONTAINS(nt_buf_text(&out), "00:00:04.000000000Z\", \"running_share\": 1,");
    CHECK_CONTAINS(nt_buf_text(&out), "00:00:05.000000000Z\", \"running_share\": 0,");
    CHECK_CONTAINS(TEXT(overview), "Threads were in I/O for about 4 s within 5 s");
    end();
}

TEST(threads, older_files_say_not_recorded_rather_than_zero) {
    begin();
    scene_usage(&s, 0, 0);
    scene_usage(&s, 10000, 500);
    finish();
    CHECK_CONTAINS(JSON(threads), "\"running_ms\": 500, \"cpu_wait_ms\": null,");
    CHECK_CONTAINS(nt_buf_text(&out), "\"io_ms\": null, \"blocked_ms\": null,");
    end();
}
