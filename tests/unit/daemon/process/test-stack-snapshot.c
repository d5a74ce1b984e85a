#include <sys/syscall.h>

#include "daemon/process/convoy.h"
#include "daemon/process/pace.h"
#include "daemon/process/stack-snapshot.h"
#include "tests/unit/daemon/process/rig.h"
#include "tests/unit/test.h"

static struct process_rig rig;
static struct stack_snapshot snapshot;

static void begin(bool force) {
    process_rig_init(&rig, false, "[cpu]\nsamples = no\n");
    process_rig_settle(&rig);
    stack_snapshot_begin(&snapshot, (struct stack_snapshot_order){"request", "", .force = force},
                         rig.time);
}

static void end(const char *problem) {
    CHECK_INT(snapshot.phase, STACK_SNAPSHOT_DONE);
    CHECK(*problem || !*snapshot.problem);
    CHECK_CONTAINS(snapshot.problem, problem);
    stack_snapshot_deinit(&snapshot);
    process_rig_deinit(&rig);
}

static bool run(int64_t elapsed) {
    process_rig_tick(&rig, elapsed);
    return stack_snapshot_run(&snapshot, &rig.scheduler, rig.time);
}

/* It must be asking the connector, which tells of one thread. */
static void look(enum thread_activity activity, int32_t call) {
    struct thread_state state = {{7, 7}, activity, call, "worker", ""};

    CHECK(run(100 * NT_MILLISECOND));
    stack_snapshot_take_states(&snapshot, BODY_OF(state), true, rig.time);
    CHECK(!stack_snapshot_run(&snapshot, &rig.scheduler, rig.time));
}

static bool sample(uint64_t tid) {
    nt_stack *stack = nt_stack_new(0);
    bool kept = stack_snapshot_take_sample(
        &snapshot, &(nt_event){.thread = &(nt_thread_row){.tid = tid}, .stack = stack}, rig.time);

    nt_stack_unref(stack);
    return kept;
}

/* Lets a burst run to its end, and returns for how long it was on. */
static int64_t burst(bool has_samples) {
    CHECK_CONTAINS(process_rig_settle(&rig), "start(stacks)");
    run(0);

    int64_t duration = snapshot.burst_ends - rig.time;
    if (has_samples)
        CHECK(sample(7) && sample(8) && !sample(7));
    rig.time = snapshot.burst_ends;

    /* The file hears of no session, and the runtime's own provider needs no reset. */
    CHECK_TEXT(process_rig_settle(&rig), "stop(stacks)");
    run(0);
    return duration;
}

TEST(stack_snapshot, keeps_the_first_stack_of_each_thread_from_one_short_burst) {
    begin(false);
    look(THREAD_IN_IO, SYS_fsync);
    CHECK_INT(burst(true), 2 * NT_MILLISECOND);
    CHECK_INT(snapshot.stacks.count, 2);
    end("");
}

TEST(stack_snapshot, tries_longer_bursts_while_the_runtime_sends_nothing) {
    int64_t all = 0;

    begin(false);
    look(THREAD_BLOCKED, SYS_futex);
    while (snapshot.phase == STACK_SNAPSHOT_SAMPLING)
        all += burst(false);
    CHECK_INT(all, (2 + 6 + 18 + 54 + 162) * NT_MILLISECOND);
    end("sent none");
}

TEST(stack_snapshot, asks_nothing_of_a_process_that_is_stopped_or_frozen) {
    for (enum thread_activity activity = THREAD_STOPPED; activity <= THREAD_FROZEN; activity++) {
        begin(true);
        look(activity, THREAD_UNKNOWN_CALL);
        CHECK_TEXT(process_rig_settle(&rig), "");
        end(activity == THREAD_STOPPED ? "stopped" : "frozen");
    }
}

TEST(stack_snapshot, does_not_suspend_a_process_behind_a_page_fault_unless_forced) {
    static const int32_t calls[] = {THREAD_NO_CALL, THREAD_UNKNOWN_CALL, SYS_mprotect};

    for (size_t i = 0; i < NT_COUNT(calls); i++) {
        begin(false);
        while (snapshot.phase == STACK_SNAPSHOT_LOOKING)
            look(THREAD_IN_IO, calls[i]);
        CHECK_TEXT(process_rig_settle(&rig), "");
        end("could stop all others");
    }

    begin(false);
    look(THREAD_IN_IO, THREAD_NO_CALL);
    look(THREAD_RUNNING, THREAD_UNKNOWN_CALL);
    burst(true);
    end("");

    begin(true);
    look(THREAD_IN_IO, THREAD_NO_CALL);
    burst(true);
    end("");
}

TEST(stack_snapshot, ends_when_the_connector_or_the_runtime_fails_it) {
    begin(false);
    CHECK(run(0));
    run(NT_MINUTE);
    end("hangs");

    begin(false);
    look(THREAD_BLOCKED, SYS_futex);
    run(0);
    CHECK_INT(stack_snapshot_watermark(&snapshot, rig.time), snapshot.burst_began);
    CHECK_INT(stack_snapshot_watermark(&snapshot, rig.time + 3 * NT_SECOND), INT64_MAX);
    run(NT_MINUTE);
    end("does not answer");

    begin(false);
    rig.refuses = true;
    look(THREAD_BLOCKED, SYS_futex);
    run(0);
    end("refused");
}

/* Reports a stall each `every` for `duration`, and returns the number of snapshots. */
static unsigned stall(struct pace *pace, enum stall kind, int64_t *time, int64_t every,
                      int64_t duration) {
    unsigned count = 0;

    for (int64_t until = *time + duration; *time < until; *time += every)
        count += pace_allows(pace, kind, 16 * NT_MIB, *time);
    return count;
}

TEST(pace, a_lasting_stall_backs_off_and_hides_no_other) {
    struct pace pace = {0};
    int64_t time = NT_HOUR;

    CHECK_INT(stall(&pace, STALL_OPEN_WAIT, &time, NT_SECOND, 71 * NT_SECOND), 4);
    stall(&pace, STALL_OPEN_WAIT, &time, NT_SECOND, NT_HOUR);
    CHECK_INT(stall(&pace, STALL_OPEN_WAIT, &time, NT_SECOND, NT_HOUR), 4);
    CHECK(pace_allows(&pace, STALL_STARVATION, 0, time));
    CHECK(!pace_allows(&pace, STALL_CONVOY, 0, time + NT_SECOND));
    CHECK(pace_allows(&pace, STALL_OPEN_WAIT, 0, time + NT_MINUTE));
}

TEST(pace, stalls_that_come_and_go_keep_to_the_allowance_and_the_budgets) {
    struct pace pace = {0};
    int64_t time = NT_HOUR;

    stall(&pace, STALL_CONVOY, &time, NT_MINUTE, NT_HOUR);
    CHECK_INT(stall(&pace, STALL_CONVOY, &time, NT_MINUTE, NT_HOUR), 12);
    stall(&pace, STALL_CONVOY, &time, NT_MINUTE, 60 * NT_DAY);
    CHECK(pace_is_spent(&pace, 16 * NT_MIB) && !pace_is_spent(&pace, 17 * NT_MIB));

    pace = (struct pace){0};
    pace_note_cost(&pace, 100 * NT_MILLISECOND, NT_SECOND, time);
    CHECK(!pace_allows(&pace, STALL_CONVOY, 0, time + 49 * NT_SECOND));
    CHECK(pace_allows(&pace, STALL_CONVOY, 0, time + 50 * NT_SECOND));
}

TEST(stack_snapshot, of_a_convoy_waits_until_threads_queue_anew) {
    const int64_t ms = NT_MILLISECOND;
    struct convoy convoy = {0};

    convoy_see_wait(&convoy, false, 1000 * ms);
    CHECK(!convoy_take_due(&convoy, 1100 * ms));

    /* This hold is old, and then the lock is free. */
    convoy_note(&convoy, "first", 1700 * ms);
    CHECK(!convoy_take_due(&convoy, 1700 * ms));
    convoy_see_wait(&convoy, true, 1750 * ms);
    convoy_see_wait(&convoy, false, 1740 * ms);
    convoy_note(&convoy, "second", 1800 * ms);
    CHECK(!convoy_take_due(&convoy, 1800 * ms));

    convoy_see_wait(&convoy, false, 2000 * ms);
    CHECK(convoy_take_due(&convoy, 2100 * ms));
    CHECK_TEXT(convoy.reason, "first");
    CHECK(!convoy_take_due(&convoy, 2100 * ms));

    convoy_note(&convoy, "no new queue comes", 5000 * ms);
    CHECK(!convoy_take_due(&convoy, 6999 * ms));
    CHECK(convoy_take_due(&convoy, 7000 * ms));
}
