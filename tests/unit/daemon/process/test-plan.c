#include "lib/decode/ids.h"
#include "tests/unit/daemon/process/rig.h"
#include "tests/unit/test.h"

#define RIG(names_apart, configuration)                                                            \
    NT_CLEANUP(process_rig_deinit) struct process_rig rig;                                         \
    process_rig_init(&rig, names_apart, configuration)

static bool omits(struct process_rig *rig, const char *session, uint32_t id) {
    uint32_t ids[STREAM_OMITTED_MAX];
    size_t count = stream_omitted_ids(process_rig_stream(rig, session), NT_NAME_RUNTIME, ids);

    while (count && ids[count - 1] != id)
        count--;
    return count > 0;
}

TEST(plan, the_default_takes_one_stream) {
    RIG(false, "");

    CHECK_TEXT(process_rig_settle(&rig),
               "start(baseline+exceptions+requests+names) start(cpu) on(baseline) on(exceptions) "
               "on(requests) on(cpu)");
    CHECK_INT(process_rig_stream(&rig, "names")->asked.items[0].level, NT_LEVEL_VERBOSE);
    CHECK(omits(&rig, "baseline", NT_CLR_GC_ALLOCATION_TICK));
    CHECK(omits(&rig, "baseline", NT_CLR_THREAD_CREATED));
    CHECK(omits(&rig, "baseline", NT_CLR_POOL_WORKER_WAIT));
    CHECK(omits(&rig, "baseline", NT_CLR_EXCEPTION_STOP));
    CHECK(!omits(&rig, "baseline", NT_CLR_EXCEPTION_THROWN));
}

TEST(plan, names_move_to_a_stream_of_their_own_without_a_gap) {
    RIG(false, "");

    process_rig_settle(&rig);
    plan_set_names_apart(&rig.planner, rig.time);
    CHECK_TEXT(process_rig_settle(&rig),
               "start(baseline+exceptions+requests) start(names) "
               "stop(baseline+exceptions+requests+names) start(reset) stop(reset)");
    process_rig_configure(&rig, "");
    CHECK_TEXT(process_rig_settle(&rig), "");
    CHECK_INT(process_rig_stream(&rig, "baseline")->asked.items[0].level, NT_LEVEL_INFORMATIONAL);
}

TEST(plan, what_was_asked_for_by_name_is_not_filtered) {
    RIG(false, "[discovery]\nproviders = Microsoft-Windows-DotNETRuntime:0x14001:5\n");

    CHECK_TEXT(process_rig_settle(&rig), "start(baseline+names) on(baseline)");
    CHECK(!omits(&rig, "baseline", NT_CLR_GC_ALLOCATION_TICK));
    CHECK(!omits(&rig, "baseline", NT_CLR_THREAD_CREATED));
}

TEST(plan, other_providers_and_those_with_shared_state_or_no_stacks_go_apart) {
    RIG(false, "[profile bare]\nproviders = Acme-Bare\nstacks = no\n"
               "[discovery]\nprofile = default, logs, bare\nproviders = Acme\n");

    CHECK_CONTAINS(process_rig_settle(&rig),
                   "start(baseline) start(baseline without stacks) "
                   "start(baseline Microsoft-Extensions-Logging) start(exceptions+requests+names)");
    CHECK(process_rig_stream(&rig, "baseline")->stacks);
    CHECK(!process_rig_stream(&rig, "baseline without stacks")->stacks);
}

TEST(plan, a_choice_with_one_part_keeps_the_plain_name) {
    RIG(false, "[discovery]\nprofile = logs\n");

    CHECK_TEXT(process_rig_settle(&rig), "start(baseline) start(names) on(baseline)");
}

TEST(plan, a_keyword_that_is_set_apart_stays_so_across_a_reload) {
    RIG(false, "");

    process_rig_settle(&rig);

    struct session *part = plan_set_apart(&rig.planner, NT_KEYWORD_CONTENTION, rig.time);
    CHECK_TEXT(part->plan.name, "contention");
    scheduler_pause(&rig.scheduler, part, SESSION_OVER_BUDGET, SESSION_NEVER, "costly", rig.time);
    CHECK_TEXT(
        process_rig_settle(&rig),
        "shed(contention) start(baseline+exceptions+requests+names) off(baseline) on(baseline) "
        "stop(baseline+exceptions+requests+names) start(reset) stop(reset)");
    CHECK_INT(process_rig_stream(&rig, "baseline")->recorded.items[0].keywords, 0x18001);
    process_rig_configure(&rig, "");
    process_rig_tick(&rig, NT_DAY);
    CHECK_TEXT(process_rig_settle(&rig), "");
    CHECK(plan_set_apart(&rig.planner, NT_KEYWORD_CONTENTION, rig.time) == part);
}

TEST(plan, a_reload_restarts_only_what_it_must) {
    RIG(false, "[discovery]\nprofile = default\nproviders = Acme\n");

    process_rig_settle(&rig);
    process_rig_configure(&rig, "[discovery]\nprofile = default\nproviders = Acme\n"
                                "[limits]\nrate = 1M\n");
    CHECK_TEXT(process_rig_settle(&rig), "");
    process_rig_configure(&rig, "[discovery]\nprofile = default\nproviders = Other\n");
    CHECK_TEXT(
        process_rig_settle(&rig),
        "stop(baseline) off(baseline) start(baseline) start(reset) on(baseline) stop(reset)");
}

TEST(plan, a_reload_that_names_the_default_keywords_ends_their_filter) {
    RIG(false, "[discovery]\nprofile = default\nproviders = Acme\n");

    process_rig_settle(&rig);
    CHECK(omits(&rig, "baseline", NT_CLR_THREAD_CREATED));
    process_rig_configure(&rig, "[discovery]\nprofile = default\n"
                                "providers = Acme, Microsoft-Windows-DotNETRuntime:0x14000:4\n");
    process_rig_settle(&rig);
    CHECK(!omits(&rig, "baseline", NT_CLR_THREAD_CREATED));
}

TEST(plan, cpu_samples_can_be_turned_off_and_on_without_touching_the_rest) {
    RIG(false, "");

    process_rig_settle(&rig);
    process_rig_configure(&rig, "[target t]\nname = Shop\ncpu_samples = no\n");
    CHECK_TEXT(process_rig_settle(&rig), "stop(cpu) off(cpu)");
    process_rig_configure(&rig, "[cpu]\nsamples = no\n[target t]\nname = *\ncpu_samples = yes\n");
    CHECK_TEXT(process_rig_settle(&rig), "start(cpu) on(cpu)");
    process_rig_configure(&rig, "[discovery]\nprofile = default, cpu\n[cpu]\nsamples = no\n");
    CHECK_TEXT(process_rig_settle(&rig), "stop(cpu) off(cpu) start(cpu) on(cpu)");
    CHECK(conf_provider_is_fast_cpu(process_rig_stream(&rig, "cpu")->asked.items));
}

TEST(plan, no_runtime_is_asked_for_cpu_samples) {
    RIG(false, "[profile turns]\nprofile = cpu, jit\nduration = 1s\nevery = 1m\n"
               "[discovery]\nprofile = gc-collect, turns\n");

    CHECK_CONTAINS(process_rig_settle(&rig), "start(profile turns) start(profile turns cpu)");
    process_rig_attach(&rig, "cpu", NT_MINUTE);
    CHECK_TEXT(process_rig_settle(&rig), "start(attach) on(attach)");
    NT_LIST_FOR_EACH (struct stream, stream, &rig.scheduler.streams, link)
        CHECK(stream_is_cpu(stream) ||
              !conf_providers_find(&stream->asked, NT_NAME_UNIVERSAL_EVENTS));
}

TEST(plan, the_default_goes_without_cpu_samples_that_cannot_be_had) {
    RIG(false, "[discovery]\nprofile = gc-collect\n");

    rig.planner.no_cpu = true;
    process_rig_configure(&rig, "[discovery]\nprofile = gc-collect\n");
    CHECK(!rig.planner.cpu_left_out);
    process_rig_configure(&rig, "");
    CHECK(rig.planner.cpu_left_out && !scheduler_find(&rig.scheduler, "cpu"));
}

TEST(plan, requests_move_to_a_stream_without_stacks_and_then_stop_alone) {
    RIG(false, "");

    process_rig_settle(&rig);

    struct session *requests = plan_set_requests_apart(&rig.planner, rig.time);
    CHECK_TEXT(process_rig_settle(&rig),
               "start(baseline+exceptions+names) start(requests) "
               "stop(baseline+exceptions+requests+names) start(reset) stop(reset)");
    CHECK(!process_rig_stream(&rig, "requests")->stacks);
    process_rig_configure(&rig, "");
    scheduler_pause(&rig.scheduler, requests, SESSION_OVER_BUDGET, NT_MINUTE, "costly", rig.time);
    CHECK_TEXT(process_rig_settle(&rig), "stop(requests) off(requests) shed(requests)");
    process_rig_tick(&rig, NT_MINUTE);
    CHECK_TEXT(process_rig_settle(&rig), "start(requests) on(requests)");
}

TEST(plan, the_stream_that_requests_share_does_not_start_during_a_heap_dump) {
    RIG(false, "");

    rig.scheduler.held_until = rig.time + NT_MINUTE;
    CHECK_TEXT(process_rig_settle(&rig), "start(cpu) on(cpu)");
}

TEST(plan, requests_can_be_left_out_of_the_default_but_not_where_they_are_named) {
    RIG(false, "[target t]\nname = Shop\nrequests = no\n");

    CHECK(!scheduler_find(&rig.scheduler, "requests"));
    process_rig_configure(&rig, "[discovery]\nrequests = no\nprofile = default, requests\n");
    CHECK(!process_rig_session(&rig, "requests")->plan.priced_requests);
}

TEST(plan, what_requests_leave_out_is_recorded_by_a_session_that_asks_for_it) {
    RIG(false, "[discovery]\nprofile = default, event-counters\n");
    nt_metadata counters = {.provider = "System.Net.Http", .name = "EventCounters", .event_id = 20};
    nt_metadata headers = {.provider = "System.Net.Http",
                           .name = "RequestHeadersStart",
                           .event_id = 7,
                           .level = NT_LEVEL_INFORMATIONAL};
    nt_interval dropped[2];

    process_rig_settle(&rig);
    CHECK(!stream_records(process_rig_stream(&rig, "requests"), &counters));
    CHECK(!stream_any_wants_stacks(&rig.scheduler.streams, &headers));
    process_rig_attach(&rig, "http", NT_MINUTE);
    process_rig_settle(&rig);
    CHECK(!stream_records(process_rig_stream(&rig, "requests"), &headers));
    CHECK(stream_any_wants_stacks(&rig.scheduler.streams, &headers));
    stream_duplicated(process_rig_stream(&rig, "attach"), &rig.scheduler.streams, &headers,
                      dropped);
    CHECK(!nt_interval_has(dropped[0], rig.time) && !nt_interval_has(dropped[1], rig.time));
}
