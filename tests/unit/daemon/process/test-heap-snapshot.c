/* What a heap snapshot is expected to cost, and how the scheduler makes way for one. */
#include "daemon/process/heap-estimate.h"
#include "lib/decode/ids.h"
#include "tests/unit/daemon/process/rig.h"
#include "tests/unit/test.h"

static struct heap_situation roomy(void) {
    return (struct heap_situation){
        10, {.heap = 300 * NT_MIB}, 500 * NT_MIB, UINT64_MAX, false, UINT64_MAX, UINT64_MAX};
}

TEST(heap_estimate, goes_by_the_heap_or_else_by_resident_memory) {
    struct heap_situation situation = roomy();
    struct heap_estimate by_heap = heap_estimate(&situation);

    CHECK_TEXT(by_heap.basis, "heap");
    CHECK_TEXT(by_heap.refusal.message, "");
    situation.major = 9;
    CHECK(heap_estimate(&situation).pause > by_heap.pause);
    situation.collected.heap = 0;
    CHECK_TEXT(heap_estimate(&situation).basis, "resident");
    CHECK(heap_estimate(&situation).memory > by_heap.memory);
    situation.resident = 0;

    struct heap_estimate blind = heap_estimate(&situation);
    CHECK_CONTAINS(blind.refusal.message, "is known");
}

TEST(heap_estimate, adds_what_may_have_come_since_the_last_collection) {
    struct heap_situation situation = roomy();

    situation.collected = (struct heap_collected){40 * NT_MIB, 256 * NT_MIB, 400 * NT_MIB};
    CHECK_INT(heap_estimate(&situation).basis_bytes, 140 * NT_MIB);
    situation.collected.budget = 30 * NT_MIB;
    CHECK_INT(heap_estimate(&situation).basis_bytes, 70 * NT_MIB);
    situation.resident = 410 * NT_MIB;
    CHECK_INT(heap_estimate(&situation).basis_bytes, 40 * NT_MIB);
}

TEST(heap_estimate, each_lack_of_room_is_named) {
    struct heap_situation situations[] = {roomy(), roomy(), roomy(), roomy()};
    static const char *const words[] = {"cgroup", "min_free", "keep_size"};

    situations[0].room = 431 * NT_MIB;
    situations[1].disk_room = 300 * NT_MIB;
    situations[2].spool_size = 600 * NT_MIB;
    situations[3].room = 432 * NT_MIB;
    for (size_t i = 0; i < NT_COUNT(words); i++) {
        struct heap_estimate estimate = heap_estimate(&situations[i]);

        CHECK_CONTAINS(estimate.refusal.message, words[i]);
    }
    CHECK_INT(heap_estimate(&situations[3]).refusal.message[0], 0);
}

static void want(struct process_rig *rig, struct session_plan plan) {
    static char runtime[] = NT_NAME_RUNTIME;
    conf_provider provider = {.name = runtime, .level = NT_LEVEL_INFORMATIONAL};

    plan.providers = (conf_providers){&provider, 1, 1};
    plan.duration = NT_MINUTE;
    CHECK_INT(scheduler_want(&rig->scheduler, &plan, rig->time), 0);
}

TEST(heap_sessions, nothing_else_starts_or_stops_until_both_have_ended_in_order) {
    NT_CLEANUP(process_rig_deinit) struct process_rig rig;

    process_rig_init(&rig, false, "");
    process_rig_attach(&rig, "sampling", NT_SECOND);
    process_rig_settle(&rig);
    rig.scheduler.reset_owed = true;
    want(&rig, (struct session_plan){.kind = SESSION_HEAP, .name = "heap"});
    want(&rig, (struct session_plan){.kind = SESSION_HEAP_WALK, .name = "walk"});
    CHECK_TEXT(process_rig_settle(&rig), "start(reset) stop(reset) start(heap) start(walk)");

    want(&rig, (struct session_plan){.kind = SESSION_STACKS, .name = "other"});
    process_rig_tick(&rig, 2 * NT_SECOND);
    CHECK_TEXT(process_rig_settle(&rig), "");

    scheduler_retire(&rig.scheduler, process_rig_session(&rig, "walk"), "done", rig.time);
    scheduler_retire(&rig.scheduler, process_rig_session(&rig, "heap"), "done", rig.time);

    const char *notes = process_rig_settle(&rig);
    CHECK(strstr(notes, "stop(heap) stop(walk) stop(attach") == notes);
    CHECK_CONTAINS(notes, "start(other)");
}
