#include <stdio.h>

#include "lib/analysis/tracker.h"
#include "lib/base/text.h"
#include "lib/report/page.h"
#include "lib/report/top-n.h"
#include "tests/unit/lib/report/fixture.h"
#include "tests/unit/lib/report/page-data.h"
#include "tests/unit/test.h"

#define GC_ON NT_NAME_RUNTIME ":0x1:4"
#define EXCEPTIONS_ON NT_NAME_RUNTIME ":0x8000:4"

static void attach(int64_t ms, int64_t since) {
    scene_recorder_event(&s, ms,
                         (nt_recorder_event){.kind = NT_RECORDER_ATTACH, .since = since * MS});
    scene_recorder_event(&s, ms,
                         (nt_recorder_event){.kind = NT_RECORDER_SESSION_START,
                                             .session = "gc",
                                             .providers = GC_ON});
    scene_recorder_event(&s, ms,
                         (nt_recorder_event){.kind = NT_RECORDER_SESSION_START,
                                             .session = "exceptions",
                                             .providers = EXCEPTIONS_ON});
}

static void usage(int64_t ms, int64_t cpu_ms, int64_t throttled_ms) {
    scene_recorder_event(&s, ms,
                         (nt_recorder_event){.kind = NT_RECORDER_USAGE,
                                             .cpu = cpu_ms * MS,
                                             .rss = 4096,
                                             .throttled = throttled_ms * MS});
}

static void begin(void) {
    nt_report_init(&report, &nt_view_overview, (nt_clock){0}, false);
    scene_init(&s, nt_analysis_consumer(&report.analysis));
    attach(0, 0);
}

TEST(report, says_when_a_shed_session_came_back) {
    nt_recorder_event event = {NT_RECORDER_SHED, .session = "exceptions",
                               .providers = EXCEPTIONS_ON, .reason = "too many"};

    begin();
    scene_recorder_event(&s, 4 * SECONDS, event);
    event.kind = NT_RECORDER_SESSION_START;
    scene_recorder_event(&s, 19 * SECONDS, event);
    event.kind = NT_RECORDER_SHED;
    scene_recorder_event(&s, 25 * SECONDS, event);
    usage(30 * SECONDS, 0, 0);
    finish();
    CHECK_CONTAINS(TEXT(processes), "too many; it came back after 15 s\n");
    CHECK_CONTAINS(TEXT(overview), "too many; it came back after 15 s\n");
    CHECK_CONTAINS(TEXT(overview), "too many\n");
    end();
}

TEST(report, tells_none_from_not_recorded_and_from_shed) {
    begin();
    scene_recorder_event(&s, 4 * SECONDS,
                         (nt_recorder_event){.kind = NT_RECORDER_SHED,
                                             .session = "exceptions",
                                             .providers = EXCEPTIONS_ON});
    scene_loss(&s, 5 * SECONDS, 1, 7);
    usage(10 * SECONDS, 0, 0);
    finish();
    CHECK_CONTAINS(JSON(gc), "\"recorded\": \"yes\", \"recorded_ms\": 10000, \"pauses\": 0,");
    CHECK_CONTAINS(TEXT(gc), "None were kept for Orders (pid 42), but events were lost");
    CHECK(!strstr(TEXT(gc), "None happened"));
    CHECK_CONTAINS(TEXT(gc), "Lost events: 7 or more");
    CHECK_CONTAINS(TEXT(exceptions), "Recorded only in part: Orders (pid 42) for 4 s of 10 s");
    CHECK_CONTAINS(JSON(contention), "\"recorded\": \"no\", \"recorded_ms\": 0, \"waits\": null");
    for (size_t i = 0; i < NT_VIEW_COUNT; i++)
        CHECK_CONTAINS(render(nt_views[i], true), "\"lost\": 7");
    end();
}

TEST(report, gives_a_slow_allocation_rate_to_the_byte) {
    begin();
    scene_recorder_event(&s, 0,
                         (nt_recorder_event){.kind = NT_RECORDER_SESSION_START,
                                             .session = "ticks",
                                             .providers = NT_NAME_RUNTIME ":0x1:5"});
    nt_buf_put_u32(&s.payload, 100000); /* AllocationAmount */
    nt_buf_put_u32(&s.payload, 0);      /* AllocationKind */
    nt_buf_put_u16(&s.payload, 0);      /* ClrInstanceID */
    scene_event(&s, 1 * SECONDS, 1, NT_NAME_RUNTIME, NT_CLR_GC_ALLOCATION_TICK, "");
    usage(400 * SECONDS, 0, 0);
    finish();
    CHECK_CONTAINS(JSON(allocations), "\"bytes\": 100000, \"bytes_per_second\": 250,");
    end();
}

TEST(report, spells_an_allocated_type_as_csharp_does) {
    begin();
    nt_buf_put(&s.payload, (uint32_t[]){100000, 0}, 2 * sizeof(uint32_t));
    nt_buf_put_u16(&s.payload, 0);
    nt_buf_put(&s.payload, (uint64_t[]){100000, 1}, 2 * sizeof(uint64_t));
    nt_text_to_utf16(&s.payload, nt_span_of("Node[System.Guid,System.Int32]"));
    nt_buf_put_u32(&s.payload, 0); /* HeapIndex */
    s.version = 2;
    scene_event(&s, 1 * SECONDS, 1, NT_NAME_RUNTIME, NT_CLR_GC_ALLOCATION_TICK, "");
    finish();
    CHECK_CONTAINS(TEXT(allocations), "Node<Guid, int>");
    CHECK_CONTAINS(JSON(allocations), "\"type\": \"Node[System.Guid,System.Int32]\"");
    end();
}

TEST(report, counts_no_time_while_the_recorder_was_dead) {
    begin();
    usage(10 * SECONDS, 0, 0);
    attach(25 * SECONDS, 25 * SECONDS);
    usage(30 * SECONDS, 0, 0);
    finish();
    CHECK_CONTAINS(JSON(gc), "\"recorded\": \"partly\", \"recorded_ms\": 15000,");
    end();
}

static void frozen(int64_t ms, int64_t since, const char *by) {
    scene_recorder_event(
        &s, ms, (nt_recorder_event){.kind = NT_RECORDER_FROZEN, .since = since * MS, .reason = by});
}

TEST(report, tells_of_each_freeze_once_with_its_whole_length) {
    begin();
    frozen(2 * SECONDS, SECONDS, NT_FROZEN_BY_SIGNAL);
    frozen(9 * SECONDS, SECONDS, NT_FROZEN_BY_SIGNAL);
    frozen(23 * SECONDS, 20 * SECONDS, NT_FROZEN_BY_CGROUP);
    finish();
    for (int i = 0; i < 2; i++) {
        const char *json = i ? JSON(overview) : JSON(processes);

        CHECK_CONTAINS(json, "Stopped by a signal or a debugger for at least 8 s");
        CHECK_CONTAINS(json, "Frozen with its cgroup for at least 3 s");
        CHECK(!strstr(json, "at least 1 s"));
    }
    end();
}

TEST(report, tells_a_rotation_from_missing_files) {
    begin();
    usage(10 * SECONDS, 0, 0);
    attach(15 * SECONDS, 0);
    usage(20 * SECONDS, 0, 0);
    attach(900 * SECONDS, 0);
    usage(905 * SECONDS, 0, 0);
    finish();
    CHECK_CONTAINS(JSON(gc), "\"recorded\": \"partly\", \"recorded_ms\": 25000,");
    CHECK(!strstr(strstr(TEXT(processes), "Attached") + 1, "Attached"));
    end();
}

static void play_a_bad_end(void) {
    usage(0, 1000, 50);
    scene_suspend(&s, 1 * SECONDS, 1, NT_SUSPEND_FOR_GC);
    scene_gc_start(&s, 1 * SECONDS, 1, 2, NT_GC_BLOCKING);
    scene_gc_stop(&s, 4 * SECONDS, 1);
    scene_restart(&s, 4 * SECONDS, 1);
    usage(10 * SECONDS, 16000, 2050);
    scene_throw(&s, 11 * SECONDS, "Oops", "</script>\x1b");
    scene_suspend(&s, 12 * SECONDS, 1, NT_SUSPEND_FOR_GC);
    scene_recorder_event(
        &s, 14 * SECONDS,
        (nt_recorder_event){
            .kind = NT_RECORDER_EXIT, .reason = NT_EXIT_KILLED, .code = 9, .oom_kills = 1});
}

TEST(report, explains_a_bad_end) {
    begin();
    play_a_bad_end();
    finish();
    CHECK_CONTAINS(TEXT(overview), "00:00:01.000   42  Orders   GC pause of 3 s (gen 2,");
    CHECK_CONTAINS(TEXT(overview), "throttled for 2 s");
    CHECK_CONTAINS(TEXT(overview),
                   "Last exception recorded before its end: Oops: </script>\\u001b");
    CHECK_CONTAINS(TEXT(overview), "A GC pause had lasted 2 s, and its end is not in the trace");
    CHECK_CONTAINS(TEXT(overview), "Killed by SIGKILL; the out-of-memory killer");
    CHECK_CONTAINS(JSON(processes), "\"cpu_ms\": 15000, \"max_cpu_share\": 1.5,");
    end();
}

static void begin_by_default(void) {
    nt_report_init(&report, &nt_view_overview, (nt_clock){0}, false);
    scene_init(&s, nt_analysis_consumer(&report.analysis));
    scene_attach(&s, 0, 0);
}

static size_t occurrences(const char *text, const char *part) {
    size_t count = 0;

    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

TEST(report, makes_one_row_of_messages_that_differ_in_their_numbers) {
    char message[32];

    begin();
    for (int i = 0; i < 1000; i++) {
        snprintf(message, sizeof(message), "order %d failed", i * 7);
        scene_throw(&s, i, "Oops", message);
        scene_throw(&s, i, "Other", i % 2 ? "too early" : "too late");
    }
    finish();
    CHECK_CONTAINS(JSON(exceptions), "\"message\": \"order 0 failed\", \"examples\": [\"order 0 "
                                     "failed\", \"order 7 failed\", \"order 14 failed\"]");
    CHECK_INT(occurrences(JSON(exceptions), "\"message\""), 3);
    end();
}

TEST(report, finds_a_deadlock_but_not_the_threads_that_queue_behind_it) {
    begin_by_default();
    scene_wait(&s, 1 * SECONDS, 4, 0xa, 1);
    scene_wait(&s, 2 * SECONDS, 1, 0xb, 2);
    scene_wait(&s, 2 * SECONDS, 2, 0xc, 3);
    scene_wait(&s, 3 * SECONDS, 3, 0xa, 1);
    scene_wait(&s, 4 * SECONDS, 5, 0xd, 6);
    usage(10 * SECONDS, 0, 0);
    finish();
    CHECK_CONTAINS(JSON(contention), "\"waits\": 5, \"wait_ms\": 38000,");
    CHECK_CONTAINS(JSON(contention), "\"thread\": 4, \"owner\": 1, \"cycle\": null,");
    CHECK_INT(occurrences(JSON(contention), "\"cycle\": 1, \"lock\""), 3);
    CHECK_CONTAINS(TEXT(overview),
                   "00:00:03.000   42  Orders   Deadlock: thread 1 waits for a lock");
    CHECK_INT(occurrences(TEXT(overview), "Deadlock"), 1);
    end();
}

static void play_two_waits_across_a_discard(void) {
    scene_wait(&s, 1 * SECONDS, 1, 77, 5);
    scene_wait(&s, 1 * SECONDS, 2, 77, 5);
    scene_recorder_event(&s, 5 * SECONDS, (nt_recorder_event){.kind = NT_RECORDER_DISCARDED});
    scene_still_waiting(&s, 5 * SECONDS, 1, 1 * SECONDS);
    scene_still_waiting(&s, 5 * SECONDS, 2, 1 * SECONDS);
    usage(8 * SECONDS, 0, 0);
}

TEST(report, counts_each_wait_across_a_discard_once_whatever_the_range) {
    for (int64_t from = 0; from < 8; from++) {
        nt_report_init(&report, &nt_view_contention, (nt_clock){0}, false);
        report.analysis.range.from = from * NT_SECOND;
        scene_init(&s, nt_analysis_consumer(&report.analysis));
        scene_attach(&s, 0, 0);
        play_two_waits_across_a_discard();
        finish();
        CHECK_CONTAINS(JSON(contention), "\"waits\": 2,");
        CHECK_CONTAINS(JSON(contention), "\"open\": 2, \"end_lost\": 0,");
        CHECK_CONTAINS(JSON(contention), "\"count\": 2,");
        end();
    }
}

TEST(report, dates_each_episode_at_its_onset_with_its_own_figures) {
    begin_by_default();
    for (int64_t ms = 0; ms < 400 * SECONDS; ms += 500) {
        int64_t waited = ms == 2 * SECONDS                           ? 300
                         : ms >= 300 * SECONDS && ms < 310 * SECONDS ? 200
                                                                     : 1;

        scene_wait(&s, ms, 1, 0, 0);
        scene_acquire(&s, ms + waited, 1, waited);
    }
    finish();
    CHECK_INT(occurrences(JSON(overview), "\"lock_wait\""), 2);
    CHECK_CONTAINS(TEXT(overview), "00:00:02.000   42  Orders   Waited 300 ms for a lock;");
    CHECK_CONTAINS(TEXT(overview),
                   "00:05:00.000   42  Orders   Waited 200 ms for a lock; 4 s in all");
    end();
}

TEST(report, dates_each_growth_of_the_heap_at_its_onset) {
    static const uint64_t megabytes[] = {20, 22, 21, 60, 140, 300, 25, 24, 25, 90, 400, 410};

    begin_by_default();
    for (size_t i = 0; i < NT_COUNT(megabytes); i++)
        scene_heap(&s, (int64_t)i * SECONDS, megabytes[i] * NT_MIB);
    finish();
    CHECK_CONTAINS(TEXT(overview), "03.000   42  Orders   Heap grew from 20 MiB to 300 MiB in 2 s");
    CHECK_CONTAINS(TEXT(overview), "09.000   42  Orders   Heap grew from 24 MiB to 410 MiB in 2 s");
    end();
}

TEST(report, gives_the_peak_of_a_pool_that_shrinks_while_it_starves) {
    nt_report_init(&report, &nt_view_overview, (nt_clock){0}, false);
    scene_init(&s, nt_analysis_consumer(&report.analysis));
    scene_recorder_event(&s, 1, (nt_recorder_event){.kind = NT_RECORDER_ATTACH, .started = MS});
    scene_pool(&s, 30 * SECONDS, 4, NT_POOL_STARVATION);
    scene_pool(&s, 31 * SECONDS, 3, NT_POOL_STARVATION);
    finish();
    CHECK_CONTAINS(JSON(overview), "Thread pool starved 2 times in 1 s, and grew to 4 threads");
    end();
}

TEST(report, takes_a_short_starvation_for_routine_only_at_start_up) {
    nt_report_init(&report, &nt_view_overview, (nt_clock){0}, false);
    scene_init(&s, nt_analysis_consumer(&report.analysis));
    scene_recorder_event(&s, 1, (nt_recorder_event){.kind = NT_RECORDER_ATTACH, .started = MS});
    scene_pool(&s, 1 * SECONDS, 3, NT_POOL_STARVATION);
    scene_pool(&s, 30 * SECONDS, 4, NT_POOL_STARVATION);
    finish();
    CHECK_CONTAINS(JSON(overview), "\"routine\": true, \"text\": \"Thread pool grew to 3");
    CHECK_CONTAINS(JSON(overview), "\"routine\": false, \"text\": \"Thread pool starved");
    end();
}

TEST(report, makes_no_claim_for_a_process_whose_end_is_missing) {
    begin_by_default();
    scene_recorder_event(
        &s, SECONDS,
        (nt_recorder_event){.kind = NT_RECORDER_EXIT, .reason = NT_EXIT_KILLED, .code = 6});
    finish();
    for (size_t i = 0; i < NT_VIEW_COUNT; i++) {
        CHECK(!strcasestr(render(nt_views[i], false), "none happened"));
        CHECK_CONTAINS(render(nt_views[i], false), "the end is missing");
    }
    end();
}

TEST(report, sums_up_thousands_of_clean_exits) {
    begin_by_default();

    nt_process *first = s.process;
    for (int64_t i = 1; i <= 4000; i++) {
        s.process = nt_merger_foreign_process(&s.merger, 0, 100 + (uint64_t)i);
        CHECK(nt_process_labels_set(&s.process->labels, NT_PROCESS_SERVICE, nt_span_of("Job")) > 0);
        scene_attach(&s, i, i);
        scene_throw(&s, i, "Oops", "");
        scene_recorder_event(&s, i,
                             (nt_recorder_event){.kind = NT_RECORDER_EXIT,
                                                 .reason = NT_EXIT_EXITED,
                                                 .code = i == 7 ? 1 : i % 2 * 143});
        scene_recorder_event(&s, i, (nt_recorder_event){.kind = NT_RECORDER_DETACH});
        nt_process_unref(s.process);
    }
    s.process = first;
    finish();
    CHECK(occurrences(TEXT(overview), "\n") < 20);
    CHECK_CONTAINS(TEXT(overview), "Exited with status 1\n");
    CHECK_CONTAINS(TEXT(overview),
                   "3999 of Job. Together they recorded 0 s of GC pauses, 3999 exc");
    CHECK_INT(occurrences(JSON(overview), "\"pid\""), 4001);
    end();
}

TEST(report, lists_open_activities_and_does_not_deny_them) {
    begin_by_default();
    s.activity = 1;
    scene_event(&s, SECONDS, 1, "Shop", 1, "RequestStart");
    usage(10 * SECONDS, 0, 0);
    finish();
    CHECK_CONTAINS(JSON(activities), "\"open_activities\": [{\"open_ms\": 9000,");
    CHECK(!strstr(TEXT(activities), "None happened"));
    CHECK_CONTAINS(TEXT(overview), "Shop/Request was still open after 9 s");
    end();
}

static void check_last_line(int64_t activities, size_t limit, const char *line) {
    nt_result result = {0};

    begin_by_default();
    for (int64_t i = 1; i <= activities; i++)
        scene_event(&s, i, (uint64_t)i, "Shop", 1, "OrderStart");
    usage(10 * SECONDS, 0, 0);
    finish();
    CHECK_INT(nt_report_result(&report, &nt_view_activities, limit, true, &result), 0);
    nt_result_render_text(&out, &result, &look);
    CHECK_CONTAINS(nt_buf_text(&out), line);
    nt_result_deinit(&result);
    end();
}

TEST(report, offers_a_higher_limit_only_for_rows_that_were_kept) {
    check_last_line(30, 10, "  and 20 more (--limit)\n");
    check_last_line(150, 10, "  and 140 more (--limit all shows 90 of them)\n");
    check_last_line(150, SIZE_MAX, "  and 50 more (too many to list)\n");
}

TEST(report, counts_each_open_activity_once_across_missing_files_however_many_there_are) {
    const int64_t count = NT_TOP_N + 50;

    begin_by_default();
    for (int64_t i = 1; i <= count; i++)
        scene_event(&s, i, (uint64_t)i, "Shop", 1, "OrderStart");
    usage(10 * SECONDS, 0, 0);
    scene_attach(&s, 900 * SECONDS, 0);
    for (int64_t i = 1; i <= count; i++) {
        nt_recorder_event event = {.kind = NT_RECORDER_STILL_OPEN,
                                   .what = nt_tracker_word(NT_ACTIVITY),
                                   .since = i * MS,
                                   .provider = "Shop",
                                   .name = "Order"};
        nt_thread *thread = nt_process_thread(s.process, (uint64_t)i);

        CHECK_INT(nt_merger_emit_on(&s.merger, thread, NULL, 900 * NT_SECOND, &event), 0);
        nt_thread_unref(thread);
    }
    usage(905 * SECONDS, 0, 0);
    finish();
    CHECK_CONTAINS(JSON(activities), "\"open\": 150, \"unpaired\": 0,");
    end();
}

TEST(report, says_how_much_of_a_long_history_is_not_listed) {
    begin_by_default();
    for (int64_t ms = 1; ms <= 1006; ms++)
        scene_recorder_event(&s, ms, (nt_recorder_event){.kind = NT_RECORDER_TRIGGER});
    frozen(3 * SECONDS, 2 * SECONDS, NT_FROZEN_BY_SIGNAL);
    frozen(4 * SECONDS, 2 * SECONDS, NT_FROZEN_BY_SIGNAL);
    finish();

    /* The attach and 999 of the triggers are listed. */
    CHECK_CONTAINS(TEXT(processes), "Orders (pid 42): 8 later entries of its history are not");
    end();
}

TEST(report, says_that_readings_past_its_memory_for_series_are_left_out) {
    static const nt_field fields[] = {{"meterName", .type = NT_TYPE_STRING16},
                                      {"instrumentName", .type = NT_TYPE_STRING16},
                                      {"unit", .type = NT_TYPE_STRING16},
                                      {"tags", .type = NT_TYPE_STRING16},
                                      {"lastValue", .type = NT_TYPE_STRING16}};
    char text[512];

    begin_by_default();
    for (int i = 0; i < 4200; i++) {
        snprintf(text, sizeof(text), "%0500d", i);
        for (size_t field = 0; field < NT_COUNT(fields); field++)
            nt_text_to_utf16(&s.payload, nt_span_of(text));
        s.fields = (nt_fields){fields, NT_COUNT(fields)};
        scene_event(&s, i, 1, NT_NAME_METRICS, 5, "GaugeValuePublished");
    }
    finish();

    /* The notes follow megabytes of rows, which a failure should not print. */
    const char *end_of_text = strchr(TEXT(counters), 0) - 500;
    CHECK_CONTAINS(end_of_text, "readings are left out, because it has too many series");
    end();
}

TEST(report, does_not_trust_the_silence_of_a_provider_that_never_spoke) {
    begin_by_default();
    usage(10 * SECONDS, 0, 0);
    finish();
    CHECK(!strstr(TEXT(activities), "None happened"));
    CHECK_CONTAINS(TEXT(activities), "sent nothing for Orders");
    CHECK_CONTAINS(TEXT(threadpool), "None happened in Orders");
    end();
}

static void wait_in(int64_t ms, uint64_t tid, uint64_t inner, uint64_t owner) {
    s.stack = scene_stack(inner + 1, 0x1001);
    scene_wait(&s, ms, tid, owner, owner);
}

TEST(report, names_the_method_that_asked_for_a_lock_and_doubts_a_wait_with_a_timeout) {
    begin_by_default();
    scene_method(&s, 0x1000, "Shop", "Pay");
    scene_method(&s, 0x2000, "System.Diagnostics.Tracing.NativeRuntimeEventSource",
                 "ContentionStart");
    scene_method(&s, 0x3000, "System.Threading.Lock", "TryEnter_Outlined");
    wait_in(SECONDS, 1, 0x2000, 2);
    wait_in(SECONDS, 2, 0x2000, 1);
    wait_in(SECONDS, 3, 0x3000, 4);
    wait_in(SECONDS, 4, 0x3000, 3);
    usage(10 * SECONDS, 0, 0);
    finish();
    CHECK_CONTAINS(TEXT(overview), "Deadlock: thread 1 waits in Shop.Pay for a lock");
    CHECK_INT(occurrences(TEXT(overview), "Deadlock"), 1);
    CHECK_CONTAINS(TEXT(overview), "in Shop.Pay; 18 s in all, in 2 waits");
    CHECK_INT(occurrences(JSON(contention), "\"doubtful\": true"), 2);
    end();
}

TEST(report, keeps_a_convoy_apart_from_an_earlier_wait_that_never_ends) {
    begin_by_default();
    scene_wait(&s, SECONDS, 1, 0, 0);
    scene_wait(&s, 30 * SECONDS, 2, 0, 0);
    scene_acquire(&s, 30 * SECONDS + 500, 2, 500);
    usage(40 * SECONDS, 0, 0);
    finish();
    CHECK_CONTAINS(TEXT(overview), "01.000   42  Orders   Waited 39 s for a lock; still waiting");
    CHECK_CONTAINS(TEXT(overview), "30.000   42  Orders   Waited 500 ms for a lock\n");
    end();
}

static void activity(int64_t ms, uint8_t id, const char *provider, const char *name) {
    s.activity = id;
    scene_event(&s, ms, 1, provider, id * 2U + !!strstr(name, "Stop"), name);
}

TEST(report, finds_slow_requests_beside_hung_ones_and_takes_no_lifetime_for_either) {
    begin_by_default();
    activity(1, 1, "Microsoft.AspNetCore.Hosting", "HostStart");
    activity(2, 2, "Microsoft-AspNetCore-Server-Kestrel", "ConnectionStart");
    activity(10 * SECONDS, 3, "Shop", "RequestStart");
    for (int64_t i = 0; i < 3; i++) {
        activity(20 * SECONDS + i * 10, 4, "Shop", "RequestStart");
        activity(20 * SECONDS + i * 10 + (i < 2 ? 1 : 2 * SECONDS), 4, "Shop", "RequestStop");
    }
    usage(30 * SECONDS, 0, 0);
    finish();
    CHECK_INT(occurrences(JSON(overview), "slow_activity"), 2);
    CHECK_CONTAINS(TEXT(overview),
                   "10.000   42  Orders   Shop/Request was still open after 20 s\n");
    CHECK_CONTAINS(TEXT(overview), "20.020   42  Orders   Shop/Request took 2 s\n");
    CHECK_CONTAINS(JSON(activities), "\"open\": 2,");
    end();
}

TEST(report, says_that_it_cannot_see_what_hung_before_a_late_attach) {
    begin_by_default();
    scene_recorder_event(
        &s, 9 * SECONDS,
        (nt_recorder_event){.kind = NT_RECORDER_ATTACH, .started = MS, .since = 9 * NT_SECOND});
    finish();
    CHECK_CONTAINS(TEXT(contention), "already running when the recorder attached");
    CHECK(!strstr(TEXT(gc), "already running"));
    end();
}

TEST(report, misses_no_time_of_a_process_that_has_ended) {
    begin_by_default();
    scene_recorder_event(&s, 9 * SECONDS,
                         (nt_recorder_event){.kind = NT_RECORDER_EXIT, .reason = NT_EXIT_EXITED});
    scene_recorder_event(&s, 11 * SECONDS, (nt_recorder_event){.kind = NT_RECORDER_TRIGGER});
    finish();
    CHECK_CONTAINS(JSON(gc), "\"recorded\": \"yes\", \"recorded_ms\": 9000,");
    end();
}

TEST(report, advises_no_profile_that_was_asked_for_already) {
    nt_report_init(&report, &nt_view_overview, (nt_clock){0}, false);
    scene_init(&s, nt_analysis_consumer(&report.analysis));
    scene_recorder_event(&s, 0,
                         (nt_recorder_event){.kind = NT_RECORDER_ATTACH, .providers = GC_ON});
    usage(10 * SECONDS, 0, 0);
    finish();
    CHECK_CONTAINS(TEXT(gc),
                   "Not recorded for Orders (pid 42). The session for collections was off");
    CHECK_CONTAINS(TEXT(contention), "Not recorded for Orders (pid 42). To record lock waits, use");
    end();
}

static long successes_left;

/* Lets only the report's own allocations fail, not the scene's. */
static int take_with_failure(void *context, const nt_record *record, nt_error *error) {
    bool is_target = record->time == *(int64_t *)context;

    test_fail_allocation_after(is_target ? successes_left : -1);

    int r = nt_analysis_take(&report.analysis, record, error);
    CHECK_INT(r, is_target && test_allocation_failed() ? -ENOMEM : 0);
    test_fail_allocation_after(-1);
    return r;
}

TEST(report, passes_on_each_failed_allocation_while_reading) {
    for (int64_t time = 0; time <= 14 * NT_SECOND; time += NT_SECOND) {
        successes_left = 0;
        for (bool failed = true; failed; successes_left++) {
            nt_report_init(&report, &nt_view_overview, (nt_clock){0}, false);
            scene_init(&s, (nt_consumer){take_with_failure, &time});
            attach(0, 0);
            play_a_bad_end();
            failed = s.status < 0;
            end();
        }
    }
}

TEST(report, passes_on_each_failed_allocation_while_making_the_page) {
    const nt_page page = {"web", SIZE_MAX, .look = &look};
    bool failed = true;

    begin();
    CHECK_INT(nt_page_prepare(&page, &report), 0);
    play_a_bad_end();
    finish();
    for (long successes = 0; failed; successes++) {
        nt_buf_deinit(&out);
        test_fail_allocation_after(successes);

        int r = nt_page_render(&out, &page, &report);
        failed = test_allocation_failed();
        test_fail_allocation_after(-1);
        CHECK_INT(r, failed ? -ENOMEM : 0);
    }
    CHECK_CONTAINS(page_unpack(&out), "Oops: </script>");
    end();
}
