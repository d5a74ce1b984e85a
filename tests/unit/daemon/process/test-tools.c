#include "tests/unit/daemon/process/rig.h"
#include "tests/unit/test.h"

#define SETTLED(configuration)                                                                     \
    NT_CLEANUP(process_rig_deinit) struct process_rig rig;                                         \
    process_rig_init(&rig, false, configuration);                                                  \
    process_rig_settle(&rig)

#define SERVER_THREAD 7
#define DELIVERY (100 * NT_MILLISECOND)

/* Every running stream gets the event, a moment after it was written. */
static void hear(struct process_rig *rig, enum tools_sign sign, uint64_t thread, int64_t written) {
    rig->time = NT_MAX(rig->time, written + DELIVERY);
    NT_LIST_FOR_EACH (struct stream, stream, &rig->scheduler.streams, link)
        if (stream->state == STREAM_RUNNING)
            tools_see(&rig->tools, &rig->scheduler, stream, sign, thread, written, rig->time);
}

TEST(tools, a_foreign_stop_restarts_shared_providers_and_the_gap_begins_at_it) {
    SETTLED("[discovery]\nprofile = logs\n");
    int64_t stopped = rig.time + NT_SECOND;

    hear(&rig, TOOLS_STOP, SERVER_THREAD, stopped);
    CHECK_TEXT(process_rig_settle(&rig),
               "off(baseline) stop(baseline) start(baseline) on(baseline)");
    CHECK_INT(rig.told_at, stopped);
}

TEST(tools, the_restart_that_an_exiting_runtime_refuses_is_not_logged) {
    SETTLED("[discovery]\nprofile = logs\n");

    rig.refuses = true;
    hear(&rig, TOOLS_STOP, SERVER_THREAD, rig.time + NT_SECOND);
    CHECK_CONTAINS(process_rig_settle(&rig), "start(baseline)");
    CHECK_INT(rig.logged, 0);
    process_rig_tick(&rig, 10 * NT_SECOND);
    process_rig_settle(&rig);
    CHECK_INT(rig.logged, 1);
}

TEST(tools, our_own_stop_is_not_taken_for_another_tools_but_one_beside_it_is) {
    SETTLED("[discovery]\nprofile = logs\n");

    process_rig_attach(&rig, "sampling", NT_SECOND);
    process_rig_settle(&rig);
    process_rig_tick(&rig, NT_SECOND);

    int64_t stopped = rig.time;
    process_rig_settle(&rig);
    hear(&rig, TOOLS_STOP, SERVER_THREAD, stopped);
    CHECK_TEXT(process_rig_settle(&rig), "");
    hear(&rig, TOOLS_STOP, SERVER_THREAD, stopped);
    CHECK_CONTAINS(process_rig_settle(&rig), "off(baseline)");
}

TEST(tools, a_reset_waits_for_a_heap_dump_and_follows_it_at_once) {
    SETTLED("");

    hear(&rig, TOOLS_STOP, SERVER_THREAD, rig.time + NT_SECOND);
    hear(&rig, TOOLS_COLLECTION, SERVER_THREAD, rig.time);
    process_rig_attach(&rig, "allocations", NT_MINUTE);
    process_rig_tick(&rig, 20 * NT_SECOND);
    CHECK_TEXT(process_rig_settle(&rig), "");
    hear(&rig, TOOLS_STOP, SERVER_THREAD, rig.time);
    CHECK_TEXT(process_rig_settle(&rig), "start(attach) start(reset) on(attach) stop(reset)");
}

TEST(tools, the_collection_at_the_stop_of_a_dump_does_not_put_the_reset_off) {
    SETTLED("");

    hear(&rig, TOOLS_STOP, SERVER_THREAD, rig.time + NT_SECOND);
    hear(&rig, TOOLS_COLLECTION, SERVER_THREAD, rig.time);
    process_rig_tick(&rig, NT_SECOND);

    /* A busy daemon reads both of these before its next tick. */
    hear(&rig, TOOLS_STOP, SERVER_THREAD, rig.time);
    hear(&rig, TOOLS_COLLECTION, SERVER_THREAD, rig.time);
    CHECK_TEXT(process_rig_settle(&rig), "start(reset) stop(reset)");
}

TEST(tools, the_applications_own_collection_is_no_heap_dump) {
    SETTLED("");

    hear(&rig, TOOLS_STOP, SERVER_THREAD, rig.time + NT_SECOND);
    hear(&rig, TOOLS_COLLECTION, SERVER_THREAD + 1, rig.time);
    CHECK_TEXT(process_rig_settle(&rig), "");
    process_rig_tick(&rig, 3 * NT_SECOND);
    CHECK_TEXT(process_rig_settle(&rig), "start(reset) stop(reset)");
}

TEST(tools, two_recorders_do_not_keep_resetting_each_other) {
    SETTLED("");
    int resets = 0;

    /* The other answers each of our resets with one of its own, as late as ours came. */
    for (int64_t end = rig.time + NT_HOUR; rig.time < end; resets++) {
        hear(&rig, TOOLS_STOP, SERVER_THREAD, rig.time + NT_SECOND);

        int64_t delay = rig.tools.reset_at - rig.time;
        process_rig_tick(&rig, delay);
        CHECK_TEXT(process_rig_settle(&rig), "start(reset) stop(reset)");
        rig.time += delay;
    }
    CHECK(resets <= 10);
}

TEST(tools, meters_step_aside_for_a_tool_that_was_refused_and_come_back) {
    SETTLED("[discovery]\nprofile = meters\n");

    hear(&rig, TOOLS_METERS_REFUSED, SERVER_THREAD, rig.time + NT_SECOND);
    CHECK_TEXT(process_rig_settle(&rig), "stop(baseline) off(baseline)");
    CHECK_TEXT(rig.reason, "it stepped aside for another tool");
    process_rig_tick(&rig, 30 * NT_SECOND);
    CHECK_TEXT(process_rig_settle(&rig), "start(baseline) on(baseline)");
}

TEST(tools, meters_step_aside_also_if_the_refused_tools_stop_is_heard_first) {
    SETTLED("[discovery]\nprofile = meters\n");
    int64_t refused = rig.time + NT_SECOND;

    hear(&rig, TOOLS_STOP, SERVER_THREAD, refused + NT_MILLISECOND);
    hear(&rig, TOOLS_METERS_REFUSED, SERVER_THREAD, refused);
    CHECK(!strstr(process_rig_settle(&rig), "start(baseline)"));
    process_rig_tick(&rig, 29 * NT_SECOND);
    CHECK(!strstr(process_rig_settle(&rig), "start(baseline)"));
    process_rig_tick(&rig, 2 * NT_SECOND);
    CHECK_CONTAINS(process_rig_settle(&rig), "start(baseline)");
}

TEST(tools, meters_do_not_step_aside_for_the_echo_of_their_own_command) {
    SETTLED("[discovery]\nprofile = meters\n");
    int64_t begun = rig.time + NT_SECOND;

    hear(&rig, TOOLS_METERS_BEGUN, SERVER_THREAD + 1, begun);
    hear(&rig, TOOLS_METERS_REFUSED, SERVER_THREAD + 1, begun + NT_MILLISECOND);
    CHECK_TEXT(process_rig_settle(&rig), "");
}

TEST(tools, meters_that_came_second_wait_for_the_other_tool_without_stopping) {
    SETTLED("[discovery]\nprofile = meters\n");
    struct stream *stream = process_rig_stream(&rig, "baseline");

    tools_see(&rig.tools, &rig.scheduler, stream, TOOLS_METERS_REFUSED, SERVER_THREAD,
              stream->requested, rig.time);
    process_rig_tick(&rig, NT_HOUR);
    CHECK_TEXT(process_rig_settle(&rig), "off(baseline)");
    CHECK_INT(session_condition(process_rig_session(&rig, "baseline")), SESSION_IS_WAITING);
    hear(&rig, TOOLS_STOP, SERVER_THREAD, rig.time);
    CHECK_TEXT(process_rig_settle(&rig), "stop(baseline) start(baseline) on(baseline)");
}

TEST(tools, requests_restart_once_to_end_the_counters_that_a_tool_has_left_on) {
    SETTLED("[discovery]\nprofile = requests\n");

    hear(&rig, TOOLS_COUNTERS, 1, rig.time + NT_SECOND);
    hear(&rig, TOOLS_STOP, SERVER_THREAD, rig.time);
    CHECK_TEXT(process_rig_settle(&rig), "");
    hear(&rig, TOOLS_COUNTERS, 1, rig.time + NT_SECOND);
    CHECK_TEXT(process_rig_settle(&rig),
               "stop(requests) off(requests) start(requests) on(requests)");
    hear(&rig, TOOLS_COUNTERS, 1, rig.time + NT_SECOND);
    CHECK_TEXT(process_rig_settle(&rig), "");
}
