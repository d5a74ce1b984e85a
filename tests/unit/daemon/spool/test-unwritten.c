#include "daemon/spool/unwritten.h"
#include "lib/merge/merger.h"
#include "tests/unit/test.h"

struct rig {
    nt_merger merger;
    nt_metadata *event;
    struct unwritten unwritten;
};

static int take(void *context, const nt_record *record, nt_error *error NT_UNUSED) {
    unwritten_add(context, record);
    return 0;
}

static void rig_init(struct rig *rig) {
    *rig = (struct rig){.event = nt_metadata_new("App", 1, "Tick", (nt_fields){0})};
    nt_merger_init(&rig->merger, (nt_merger_options){8, SIZE_MAX, {take, &rig->unwritten}});
}

static void rig_deinit(struct rig *rig) {
    unwritten_clear(&rig->unwritten);
    nt_metadata_unref(rig->event);
    CHECK_INT(rig->merger.processes.count, 0);
    nt_merger_deinit(&rig->merger);
}

/* A process that sends one event, loses three, is measured and exits. */
static void add_life(struct rig *rig, uint64_t pid, int64_t time, long allocations) {
    nt_process *process = nt_merger_process(&rig->merger, &(nt_identity){.pid = pid});
    nt_thread *thread = nt_process_thread(process, 1);

    nt_merger_emit(&rig->merger, process, time, &(nt_recorder_event){.kind = NT_RECORDER_USAGE});
    nt_merger_emit(&rig->merger, process, time, &(nt_recorder_event){.kind = NT_RECORDER_EXIT});
    test_fail_allocation_after(allocations);
    unwritten_add(&rig->unwritten, &(nt_record){time, rig->event, .thread = thread});
    unwritten_add(&rig->unwritten, &(nt_record){time, .thread = thread, .lost = 3});
    while (nt_merger_release(&rig->merger, time, NULL) < 0)
        continue;
    test_fail_allocation_after(-1);
    nt_thread_unref(thread);
    nt_process_unref(process);
}

static uint64_t total(const struct unwritten *unwritten) {
    uint64_t sum =
        unwritten->others.events + unwritten->others.lost + unwritten->recorder_events.count;

    for (size_t i = 0; i < unwritten->counts.count; i++)
        sum += unwritten->counts.items[i].events + unwritten->counts.items[i].lost;
    return sum;
}

TEST(unwritten, keeps_recorder_events_whole_and_counts_the_rest_once) {
    struct unwritten unreported = {0};
    struct rig rig;

    rig_init(&rig);
    for (int64_t time = 20; time > 0; time -= 10) {
        add_life(&rig, 1, time, -1);
        CHECK_INT(rig.unwritten.events, 1);
        unwritten_move(&unreported, &rig.unwritten);
        CHECK(unwritten_empty(&rig.unwritten));
    }
    CHECK_INT(unreported.counts.count, 1);
    CHECK_INT(unreported.counts.items[0].events, 2);
    CHECK_INT(unreported.counts.items[0].lost, 6);
    CHECK_INT(unreported.recorder_events.count, 2);
    CHECK_INT(unwritten_event_kind(unreported.recorder_events.items[0]), NT_RECORDER_EXIT);
    CHECK_INT(unreported.events, 0);
    CHECK_INT(unreported.since, 10);
    unwritten_clear(&unreported);
    rig_deinit(&rig);
}

TEST(unwritten, holds_only_so_many_processes_and_still_counts_all) {
    const uint64_t lives = UNWRITTEN_PROCESSES_MAX + 10;
    struct rig rig;

    rig_init(&rig);
    for (uint64_t pid = 1; pid <= lives; pid++)
        add_life(&rig, pid, 1, -1);
    CHECK_INT(rig.merger.processes.count, UNWRITTEN_PROCESSES_MAX);
    CHECK_INT(rig.unwritten.others.events, 20);
    CHECK_INT(total(&rig.unwritten), lives * 5);
    rig_deinit(&rig);
}

TEST(unwritten, counts_all_whichever_allocation_fails) {
    for (long allocations = 0; allocations < 10; allocations++) {
        struct rig rig;

        rig_init(&rig);
        add_life(&rig, 1, 1, allocations);
        CHECK_INT(total(&rig.unwritten), 5);
        rig_deinit(&rig);
    }
}
