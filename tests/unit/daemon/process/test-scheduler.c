#include "lib/decode/ids.h"
#include "tests/unit/daemon/process/rig.h"
#include "tests/unit/test.h"

#define SETTLED(names_apart, configuration)                                                        \
    NT_CLEANUP(process_rig_deinit) struct process_rig rig;                                         \
    process_rig_init(&rig, names_apart, configuration);                                            \
    process_rig_settle(&rig)

static const nt_metadata gc_start = {.known_provider = NT_PROVIDER_RUNTIME,
                                     .provider = NT_NAME_RUNTIME,
                                     .event_id = NT_CLR_GC_START,
                                     .keywords = NT_KEYWORD_GC,
                                     .level = NT_LEVEL_INFORMATIONAL};

static void storm(struct process_rig *rig) {
    scheduler_spend(&rig->scheduler, process_rig_session(rig, "exceptions"), 64 * NT_MIB,
                    rig->time);
}

/* How many streams would put into the file a collection at that time, which all of them got. */
static int copies_kept(struct process_rig *rig, int64_t time) {
    int count = 0;

    NT_LIST_FOR_EACH (struct stream, stream, &rig->scheduler.streams, link) {
        nt_interval dropped[2];
        bool on = !stream_is_cpu(stream) && stream->covered.from && time >= stream->requested &&
                  (stream->state != STREAM_ENDED || time < stream->stopped.until);

        stream_duplicated(stream, &rig->scheduler.streams, &gc_start, dropped);
        count += on && stream_records(stream, &gc_start) && !nt_interval_has(dropped[0], time) &&
                 !nt_interval_has(dropped[1], time);
    }
    return count;
}

TEST(scheduler, the_others_move_to_a_new_stream_before_a_shed_session_stops) {
    SETTLED(false, "");
    int64_t before = rig.time;

    storm(&rig);
    CHECK_TEXT(
        process_rig_settle(&rig),
        "start(baseline+requests+names) stop(baseline+exceptions+requests+names) off(exceptions) "
        "shed(exceptions) start(reset) stop(reset)");
    for (int64_t time = before; time <= rig.time; time += NT_MILLISECOND / 2)
        CHECK_INT(copies_kept(&rig, time), 1);
}

TEST(scheduler, a_session_is_shed_from_when_its_stream_was_last_known_to_be_on) {
    for (int64_t delay = 0; delay <= NT_SECOND; delay += NT_SECOND) {
        SETTLED(false, "");
        struct stream *stream = NT_CONTAINER_OF(rig.scheduler.streams.next, struct stream, link);

        storm(&rig);
        process_rig_tick(&rig, 0);
        while (stream->state != STREAM_STOPPING)
            CHECK(process_rig_answer(&rig));

        /* The runtime may go on writing until it gets round to the request. */
        int64_t off = rig.time + delay;
        stream->last_event = delay ? off - 1 : 0;
        rig.time += 2 * NT_SECOND;
        process_rig_settle(&rig);
        CHECK_INT(rig.told_at, off);
    }
}

TEST(scheduler, a_stream_that_lives_only_between_two_others_duplicates_neither) {
    SETTLED(false, "");
    int64_t before = rig.time;

    storm(&rig);
    process_rig_settle(&rig);
    plan_set_names_apart(&rig.planner, rig.time);
    process_rig_settle(&rig);
    for (int64_t time = before; time <= rig.time; time += NT_MILLISECOND / 2)
        CHECK_INT(copies_kept(&rig, time), 1);
}

TEST(scheduler, a_session_that_is_shed_again_waits_twice_as_long) {
    SETTLED(true, "");

    for (int64_t pause = 10 * NT_SECOND; pause <= 40 * NT_SECOND; pause *= 2) {
        storm(&rig);
        process_rig_settle(&rig);
        process_rig_tick(&rig, pause - NT_SECOND);
        CHECK_INT(session_condition(process_rig_session(&rig, "exceptions")), SESSION_IS_SHED);
        process_rig_tick(&rig, NT_SECOND);
        CHECK_TEXT(process_rig_settle(&rig), "start(baseline+exceptions+requests) on(exceptions) "
                                             "stop(baseline+requests) start(reset) stop(reset)");
    }
    CHECK_INT(rig.scheduler.sheds, 3);
}

TEST(scheduler, a_storm_is_stopped_even_if_no_new_stream_can_be_had) {
    SETTLED(false, "");

    rig.refuses = true;
    storm(&rig);
    process_rig_tick(&rig, 0);
    CHECK_TEXT(process_rig_settle(&rig),
               "start(baseline+requests+names) stop(baseline+exceptions+requests+names) "
               "off(baseline) off(exceptions) shed(exceptions) off(requests)");
    CHECK_INT(session_condition(process_rig_session(&rig, "baseline")), SESSION_IS_FAILED);
    rig.refuses = false;
    process_rig_tick(&rig, NT_SECOND);
    CHECK_TEXT(process_rig_settle(&rig),
               "start(baseline+requests+names) on(baseline) on(requests)");
}

TEST(scheduler, a_requested_session_lasts_its_duration_from_its_start) {
    SETTLED(false, "");

    process_rig_attach(&rig, "sampling", NT_SECOND);
    process_rig_tick(&rig, 0);
    process_rig_tick(&rig, 20 * NT_SECOND);
    CHECK_TEXT(process_rig_settle(&rig), "start(attach) on(attach)");
    process_rig_tick(&rig, NT_SECOND);
    CHECK_TEXT(process_rig_settle(&rig), "stop(attach) off(attach)");
    CHECK_TEXT(rig.reason, "its time was up");
    CHECK(!scheduler_has(&rig.scheduler, SESSION_REQUEST));
}

TEST(scheduler, it_is_steady_only_while_time_alone_changes_nothing) {
    SETTLED(false, "");

    CHECK(scheduler_is_steady(&rig.scheduler));
    process_rig_attach(&rig, "sampling", NT_SECOND);
    process_rig_settle(&rig);
    CHECK(!scheduler_is_steady(&rig.scheduler));
    process_rig_tick(&rig, NT_SECOND);
    process_rig_settle(&rig);
    process_rig_tick(&rig, 0);
    CHECK(scheduler_is_steady(&rig.scheduler));
    storm(&rig);
    process_rig_settle(&rig);
    process_rig_tick(&rig, 0);
    CHECK(!scheduler_is_steady(&rig.scheduler));
}

TEST(scheduler, a_cycle_gets_one_turn_in_each_period) {
    SETTLED(false, "[profile p]\nprofile = sampling\nduration = 10s\nevery = 1m\n"
                   "[discovery]\nprofile = p\n");

    process_rig_tick(&rig, 10 * NT_SECOND);
    CHECK_TEXT(process_rig_settle(&rig), "stop(profile p) off(profile p)");
    process_rig_tick(&rig, 49 * NT_SECOND);
    CHECK_TEXT(process_rig_settle(&rig), "");
    process_rig_tick(&rig, NT_SECOND);
    CHECK_TEXT(process_rig_settle(&rig), "start(profile p) on(profile p)");
}

TEST(scheduler, a_stream_that_ends_late_or_is_cut_off_is_called_truncated) {
    SETTLED(false, "");

    scheduler_cut_off(&rig.scheduler, process_rig_stream(&rig, "baseline"),
                      (struct stream_end){.failure = "bad"}, rig.time);
    CHECK_TEXT(process_rig_settle(&rig), "truncated(baseline) off(baseline) truncated(exceptions) "
                                         "off(exceptions) truncated(requests) off(requests) "
                                         "stop(baseline+exceptions+requests+names)");
    process_rig_tick(&rig, 10 * NT_SECOND);
    process_rig_settle(&rig);

    struct stream *stream = process_rig_stream(&rig, "baseline");
    scheduler_recycle(&rig.scheduler, stream, rig.time);
    process_rig_tick(&rig, 0);
    scheduler_ended(&rig.scheduler, stream, (struct stream_end){.truncated = true}, rig.time);
    CHECK_CONTAINS(process_rig_settle(&rig), "truncated(baseline) off(baseline)");
    CHECK_TEXT(rig.reason, "it was recycled; its last events did not come in time");
}

TEST(scheduler, buffers_follow_the_memory_that_is_free_now) {
    SETTLED(false, "");

    CHECK_INT(process_rig_stream(&rig, "baseline")->buffer_size, 64 * NT_MIB);
    scheduler_set_room(&rig.scheduler, 300 * NT_MIB, rig.time);
    CHECK_TEXT(process_rig_settle(&rig), "");
    scheduler_set_room(&rig.scheduler, 200 * NT_MIB, rig.time);
    process_rig_settle(&rig);
    CHECK_INT(process_rig_stream(&rig, "baseline")->buffer_size, 25 * NT_MIB);
    scheduler_set_room(&rig.scheduler, 40 * NT_MIB, rig.time);
    CHECK(!strstr(process_rig_settle(&rig), "off("));
    CHECK_INT(process_rig_stream(&rig, "baseline")->buffer_size, 5 * NT_MIB);

    rig.room = 16 * NT_MIB;
    process_rig_tick(&rig, NT_HOUR);
    process_rig_attach(&rig, "sampling", NT_MINUTE);
    process_rig_settle(&rig);
    CHECK_INT(process_rig_stream(&rig, "attach")->buffer_size, 2 * NT_MIB);
}

TEST(scheduler, a_start_waits_only_a_second_to_hear_of_the_free_memory) {
    SETTLED(false, "");

    rig.mute = true;
    process_rig_tick(&rig, NT_HOUR);
    process_rig_attach(&rig, "sampling", NT_MINUTE);
    CHECK_TEXT(process_rig_settle(&rig), "");
    process_rig_tick(&rig, NT_SECOND);
    CHECK_TEXT(process_rig_settle(&rig), "start(attach) on(attach)");
}

TEST(scheduler, the_end_of_a_session_with_shared_state_restarts_the_others_of_it) {
    SETTLED(false, "[discovery]\nprofile = logs\n");

    process_rig_attach(&rig, "logs", NT_SECOND);
    process_rig_settle(&rig);
    process_rig_tick(&rig, NT_SECOND);
    CHECK_TEXT(process_rig_settle(&rig), "stop(attach) stop(baseline) off(baseline) off(attach) "
                                         "start(baseline) on(baseline)");
}

TEST(scheduler, so_does_the_end_of_one_that_is_cut_off) {
    SETTLED(false, "[discovery]\nprofile = logs\n");

    process_rig_attach(&rig, "logs", NT_HOUR);
    process_rig_settle(&rig);
    scheduler_cut_off(&rig.scheduler, process_rig_stream(&rig, "attach"),
                      (struct stream_end){.failure = "bad"}, rig.time);
    CHECK_TEXT(process_rig_settle(&rig),
               "truncated(attach) off(attach) stop(attach) "
               "stop(baseline) off(baseline) start(baseline) on(baseline)");
}

TEST(scheduler, so_does_the_end_of_one_that_is_stopped_for_another_provider) {
    SETTLED(false, "[profile p]\nprofile = logs, meters\nduration = 10s\nevery = 1m\n"
                   "[discovery]\nprofile = meters, p\n");

    process_rig_attach(&rig, "logs", NT_SECOND);
    process_rig_settle(&rig);
    process_rig_tick(&rig, NT_SECOND);
    CHECK_CONTAINS(process_rig_settle(&rig), "off(baseline) off(profile p) start(baseline)");
}

static void act_at_random(struct process_rig *rig, uint64_t *seed) {
    static const char *const configurations[] = {
        "",
        "[discovery]\nprofile = default, logs\n",
        "[discovery]\nprofile = default, jit\n[limits]\nbuffer_size = 8M\n",
        "[discovery]\nprofile = default\nproviders = Acme\n",
    };
    static const char *const profiles[] = {"logs", "default", "allocations,counters"};
    static const uint64_t keywords[] = {NT_KEYWORD_GC, NT_KEYWORD_CONTENTION, NT_KEYWORD_EXCEPTION};
    struct stream *stream = NULL;
    struct session *part;
    uint64_t seen = 0;

    NT_LIST_FOR_EACH (struct stream, each, &rig->scheduler.streams, link)
        if (each->state != STREAM_ENDED && test_random(seed, ++seen) == 0)
            stream = each;
    switch (test_random(seed, 14)) {
    case 0:
        process_rig_configure(rig, configurations[test_random(seed, NT_COUNT(configurations))]);
        break;
    case 1:
        process_rig_attach(rig, profiles[test_random(seed, NT_COUNT(profiles))], 5 * NT_SECOND);
        break;
    case 2:
        storm(rig);
        break;
    case 3:
        part = plan_set_apart(&rig->planner, keywords[test_random(seed, 3)], rig->time);
        if (part)
            scheduler_pause(&rig->scheduler, part, SESSION_OVER_BUDGET, NT_MINUTE, "", rig->time);
        break;
    case 4:
        if (stream)
            scheduler_ended(&rig->scheduler, stream, (struct stream_end){.failure = "closed"},
                            rig->time);
        break;
    case 5:
        if (stream && stream->covered.from && !stream->cut_off)
            scheduler_cut_off(&rig->scheduler, stream, (struct stream_end){.failure = "bad"},
                              rig->time);
        break;
    case 6:
        rig->refuses = test_random(seed, 4) == 0;
        rig->room = (1 + test_random(seed, 1000)) * NT_MIB;
        break;
    case 7:
        if (stream && stream->covered.from)
            tools_see(&rig->tools, &rig->scheduler, stream,
                      (enum tools_sign)(1 + test_random(seed, 3)), 1, rig->time, rig->time);
        break;
    default:
        process_rig_answer(rig);
    }
    process_rig_tick(rig, (int64_t)test_random(seed, test_random(seed, 8) ? 200 : 20000) *
                              NT_MILLISECOND);
}

/* Whatever has happened, a calm brings back every session, and the file has been told the truth. */
TEST(scheduler, it_recovers_from_any_history_and_ends_cleanly) {
    for (uint64_t round = 0; round < 300; round++) {
        SETTLED(round % 2, "");
        uint64_t seed = round;
        size_t recording = 0;

        for (uint64_t steps = test_random(&seed, 80); steps; steps--)
            act_at_random(&rig, &seed);
        rig.refuses = false;
        process_rig_configure(&rig, "");
        for (int i = 0; i < 4; i++) {
            process_rig_tick(&rig, NT_HOUR);
            process_rig_settle(&rig);
        }
        NT_LIST_FOR_EACH (struct session, session, &rig.scheduler.sessions, link) {
            CHECK_INT(session_condition(session), SESSION_IS_RUNNING);
            CHECK(!session_records(session) ||
                  nt_dict_find(&rig.on, nt_span_of(session->plan.name)));
            recording += session_records(session);
        }
        CHECK_INT(rig.on.count, recording);
        CHECK_INT(copies_kept(&rig, rig.time), 1);
        const conf_providers *shared = &process_rig_stream(&rig, "exceptions")->recorded;
        CHECK_INT(conf_providers_find(shared, NT_NAME_RUNTIME)->keywords, 0x1C001);
        CHECK_INT(process_rig_stream(&rig, "exceptions")->names, round % 2 == 0);

        NT_LIST_FOR_EACH (struct session, session, &rig.scheduler.sessions, link)
            scheduler_retire(&rig.scheduler, session, "detached", rig.time);
        CHECK(!strstr(process_rig_settle(&rig), "start("));
        CHECK(nt_list_empty(&rig.scheduler.sessions) && !rig.on.count);
    }
}
