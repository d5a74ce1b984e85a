#include <inttypes.h>

#include "lib/analysis/analysis.h"
#include "lib/analysis/topics.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

#define EVENTS                                                                                     \
    (NT_WANT_OPEN | NT_WANT(NT_SUSPENSION) | NT_WANT(NT_COLLECTION) | NT_WANT(NT_SAMPLE) |         \
     NT_WANT(NT_EXCEPTION) | NT_WANT(NT_STARVATION))

static scene s;
static nt_analysis analysis;
static nt_subscriber subscriber;
static nt_buf seen;

/* Writes such as "pause#7 10+5 ": the kind, what tells it from others, its start and duration. */
static int notice(void *context NT_UNUSED, void **state NT_UNUSED, const nt_derived *h) {
    static const char *const kinds[NT_DERIVED_KINDS] = {
        [NT_GC_PAUSE] = "pause", [NT_SUSPENSION] = "other",   [NT_COLLECTION] = "gc",
        [NT_LOCK_WAIT] = "lock", [NT_SAMPLE] = "sample",      [NT_ACTIVITY] = "",
        [NT_EXCEPTION] = "",     [NT_STARVATION] = "starved", [NT_USAGE] = "cpu",
        [NT_MEMORY] = "rss",     [NT_LOSS] = "loss",          [NT_COVERAGE] = "on"};
    static const char *const endings[] = {"", "(part)", "(open)", "(lost)"};

    nt_buf_put_text(&seen, kinds[h->kind]);
    if (h->kind == NT_GC_PAUSE || h->kind == NT_COLLECTION)
        nt_buf_printf(&seen, "#%u", h->gc.number);
    if (h->kind == NT_COLLECTION)
        nt_buf_printf(&seen, "/%" PRId64, h->gc.paused / MS);
    if (h->kind == NT_ACTIVITY)
        nt_buf_put_span(&seen, h->activity.name);
    if (h->kind == NT_ACTIVITY && h->activity.doubtful && h->ending == NT_STILL_OPEN)
        nt_buf_put_u8(&seen, '?');
    if (h->kind == NT_EXCEPTION)
        nt_buf_printf(&seen, "%.*s:%.*s", (int)h->exception.type.size, h->exception.type.data,
                      (int)h->exception.message.size, h->exception.message.data);
    if (h->kind == NT_LOCK_WAIT && h->lock.owner)
        nt_buf_printf(&seen, "<%" PRIu64, h->lock.owner);
    if (h->kind == NT_USAGE || h->kind == NT_MEMORY || h->kind == NT_LOSS)
        nt_buf_printf(&seen, "=%" PRId64,
                      h->kind == NT_USAGE    ? h->usage.cpu / MS
                      : h->kind == NT_MEMORY ? (int64_t)h->memory.rss
                                             : (int64_t)h->loss.kind);
    nt_buf_printf(&seen, "%s%s %" PRId64 "+%" PRId64 " ", h->repeated ? "'" : "",
                  endings[h->ending], h->start / MS, h->duration / MS);
    return 0;
}

static void begin_for(unsigned wanted) {
    nt_buf_clear(&seen);
    nt_analysis_init(&analysis, (nt_clock){0});
    subscriber = (nt_subscriber){.wanted = wanted, .notice = notice};
    nt_analysis_subscribe(&analysis, &subscriber);
    scene_init(&s, nt_analysis_consumer(&analysis));
}

static void begin(void) {
    begin_for(EVENTS);
}

static void select_range(int64_t from_ms, int64_t until_ms) {
    analysis.range = (nt_interval){from_ms * MS, until_ms * MS};
}

static void finish(int64_t ms) {
    CHECK_INT(nt_analysis_finish(&analysis, ms * MS, NULL), 0);
}

static void expect(const char *events) {
    nt_analysis_deinit(&analysis);
    CHECK_INT(s.status, 0);
    scene_deinit(&s);
    CHECK_TEXT(nt_buf_text(&seen), events);
    nt_buf_deinit(&seen);
}

static void activity(int64_t ms, uint64_t tid, const char *name, uint8_t id) {
    s.activity = id;
    scene_event(&s, ms, tid, "Shop", 1, name);
}

TEST(analysis, tells_a_pause_from_the_sampler_that_overlaps_it) {
    begin();
    scene_suspend(&s, 8, 2, NT_SUSPEND_OTHER);
    scene_suspend(&s, 10, 1, NT_SUSPEND_FOR_GC);
    scene_restart(&s, 11, 2);
    scene_gc_start(&s, 12, 7, 0, NT_GC_BLOCKING);
    scene_gc_stop(&s, 3009, 7);
    scene_restart(&s, 3010, 1);
    expect("other 8+3 pause#7 10+3000 gc#7/3000 10+3000 ");
}

TEST(analysis, shares_pauses_out_around_a_background_collection) {
    begin();
    scene_suspend(&s, 0, 1, NT_SUSPEND_FOR_GC);
    scene_event(&s, 1, 1, NT_NAME_RUNTIME, NT_CLR_GC_SUSPEND_STOP, "");
    scene_gc_start(&s, 1, 5, 2, NT_GC_BACKGROUND);
    scene_gc_start(&s, 2, 6, 1, NT_GC_BLOCKING);
    scene_gc_stop(&s, 9, 6);
    scene_restart(&s, 10, 1);
    scene_suspend(&s, 20, 1, NT_SUSPEND_FOR_GC);
    scene_gc_start(&s, 21, 7, 0, NT_GC_FOREGROUND);
    scene_gc_stop(&s, 22, 7);
    scene_restart(&s, 23, 1);
    scene_suspend(&s, 30, 3, NT_SUSPEND_FOR_GC_PREP);
    scene_restart(&s, 34, 3);
    scene_gc_stop(&s, 51, 5);
    expect("pause#6 0+10 gc#6/8 2+8 pause#7 20+3 gc#7/3 20+3 pause#5 30+4 gc#5/5 1+50 ");
}

TEST(analysis, reports_the_whole_pause_of_a_background_collection_that_ends_in_it) {
    begin();
    scene_suspend(&s, 0, 1, NT_SUSPEND_FOR_GC);
    scene_gc_start(&s, 1, 5, 2, NT_GC_BACKGROUND);
    scene_gc_stop(&s, 19, 5);
    scene_restart(&s, 20, 1);
    expect("gc#5/0 1+18 pause#5 0+20 ");
}

TEST(analysis, pairs_nothing_across_a_loss_or_a_missing_stretch) {
    begin();
    scene_suspend(&s, 0, 1, NT_SUSPEND_FOR_GC);
    scene_lock(&s, 1, 1, NT_CLR_CONTENTION_START);
    scene_loss(&s, 500, 1, 9);
    scene_lock(&s, 501, 1, NT_CLR_CONTENTION_STOP);
    scene_restart(&s, 502, 1);
    scene_suspend(&s, 600, 1, NT_SUSPEND_FOR_GC);
    scene_gc_start(&s, 601, 7, 0, NT_GC_BLOCKING);
    scene_gc_stop(&s, 9000, 80);
    scene_restart(&s, 9001, 1);
    expect("lock(lost) 1+0 ");
}

TEST(analysis, forgets_at_a_new_attach_but_not_at_a_repeated_one) {
    begin();
    scene_recorder_event(&s, 0, (nt_recorder_event){.kind = NT_RECORDER_ATTACH, .since = 1});
    scene_lock(&s, 1, 1, NT_CLR_CONTENTION_START);
    scene_lock(&s, 2, 2, NT_CLR_CONTENTION_START);
    scene_recorder_event(&s, 3, (nt_recorder_event){.kind = NT_RECORDER_ATTACH, .since = 1});
    scene_lock(&s, 4, 1, NT_CLR_CONTENTION_STOP);
    scene_recorder_event(&s, 5, (nt_recorder_event){.kind = NT_RECORDER_ATTACH, .since = 5});
    scene_lock(&s, 6, 2, NT_CLR_CONTENTION_STOP);
    expect("lock 1+3 lock(open) 2+2 ");
}

TEST(analysis, pairs_activities_by_id_then_by_thread) {
    begin();
    activity(0, 1, "RequestStart", 1);
    activity(1, 1, "RequestStart", 2);
    activity(5, 2, "RequestStop", 1);
    activity(9, 3, "RequestStop", 2);
    activity(10, 1, "Query/Start", 0);
    activity(11, 1, "Query/Start", 0);
    activity(12, 2, "Query/Stop", 0);
    activity(13, 1, "Query/Stop", 0);
    activity(14, 2, "Query/Stop", 0);
    expect("Request 0+5 Request 1+8 Query(lost) 12+0 Query 11+2 Query 10+4 ");
}

TEST(analysis, gives_up_only_the_activities_that_go_by_the_thread_that_lost_events) {
    begin();
    activity(1, 1, "FirstStart", 0);
    activity(2, 2, "OtherStart", 0);
    activity(3, 1, "SecondStart", 0);
    activity(4, 1, "NamedStart", 9);
    activity(5, 1, "ThirdStart", 0);
    activity(6, 1, "FirstStop", 0);
    scene_loss(&s, 7, 1, 1);
    activity(8, 2, "OtherStop", 0);
    activity(9, 2, "NamedStop", 9);
    expect("First 1+5 Second(lost) 3+0 Third(lost) 5+0 Other 2+6 Named 4+5 ");
}

TEST(analysis, gives_up_the_oldest_activities_past_its_limit) {
    begin();
    analysis.activities_memory = 4 * NT_KIB;
    for (int i = 0; i < 100; i++)
        activity(i, 1, "LeakStart", 0);
    finish(100);
    CHECK_CONTAINS(nt_buf_text(&seen), "Leak(lost) 0+0 Leak(lost) 1+0 ");
    CHECK_CONTAINS(nt_buf_text(&seen), "Leak(open) 98+1 Leak(open) 99+0 ");
    nt_buf_clear(&seen);
    expect("");
}

TEST(analysis, never_pairs_activities_across_discarded_events) {
    begin();
    scene_attach(&s, 0, 0);
    activity(1, 1, "RequestStart", 0);
    scene_recorder_event(&s, 5, (nt_recorder_event){.kind = NT_RECORDER_DISCARDED, .count = 2});
    activity(9, 1, "RequestStop", 0);
    expect("Request(lost) 1+0 Request(lost) 9+0 ");
}

TEST(analysis, doubts_open_activities_whose_stop_may_have_been_missed) {
    begin();
    scene_attach(&s, 0, 0);
    activity(1, 1, "RequestStart", 1);
    scene_loss(&s, 2, 7, 1);
    activity(3, 1, "QueryStart", 0);
    activity(4, 1, "QueryStop", 9);
    activity(5, 1, "RequestStart", 2);
    finish(10);
    expect("Query(lost) 4+0 Request?(open) 1+9 Query?(open) 3+7 Request(open) 5+5 ");
}

TEST(analysis, stops_following_what_is_no_longer_recorded) {
    begin();
    scene_attach(&s, 0, 0);
    activity(1, 1, "RequestStart", 1);
    scene_wait(&s, 2, 2, 77, 1);
    scene_recorder_event(&s, 3,
                         (nt_recorder_event){.kind = NT_RECORDER_SHED, .session = "exceptions"});
    scene_recorder_event(&s, 5,
                         (nt_recorder_event){.kind = NT_RECORDER_SHED, .session = "baseline"});
    finish(100);
    expect("lock<1(open) 2+3 Request(open) 1+4 ");
}

TEST(analysis, knows_who_has_taken_over_a_lock) {
    begin();
    scene_attach(&s, 0, 0);
    scene_wait(&s, 1, 2, 77, 1);
    scene_wait(&s, 2, 3, 77, 1);
    scene_acquire(&s, 5, 2, 4);
    finish(9);
    expect("lock<1 1+4 lock<2(open) 2+7 ");
}

TEST(analysis, takes_a_thread_that_runs_for_one_that_no_longer_waits) {
    begin();
    scene_attach(&s, 0, 0);
    scene_wait(&s, 1, 1, 77, 2);
    scene_throw(&s, 4, "Timeout", "");
    finish(9);
    expect("lock<2(lost) 1+0 Timeout: 4+0 ");
}

TEST(analysis, gives_a_long_wait_in_parts_that_add_up) {
    begin();
    subscriber.in_parts = true;
    scene_attach(&s, 0, 0);
    scene_wait(&s, 4 * SECONDS, 1, 0, 0);
    scene_wait(&s, 9900, 2, 0, 0);
    scene_usage(&s, 10 * SECONDS, 0);
    scene_acquire(&s, 10100, 2, 200);
    scene_usage(&s, 20 * SECONDS, 0);
    scene_acquire(&s, 23 * SECONDS, 1, 19 * SECONDS);
    expect("lock(part) 4000+6000 lock 9900+200 lock'(part) 10000+10000 lock' 20000+3000 ");
}

TEST(analysis, clips_what_overlaps_the_range) {
    begin();
    select_range(10, 20);
    scene_attach(&s, 0, 0);
    scene_wait(&s, 1, 1, 0, 0);
    scene_wait(&s, 2, 2, 0, 0);
    scene_wait(&s, 3, 3, 0, 0);
    scene_acquire(&s, 9, 3, 6);
    scene_acquire(&s, 12, 2, 10);
    scene_suspend(&s, 18, 4, NT_SUSPEND_FOR_GC);
    scene_restart(&s, 25, 4);
    scene_acquire(&s, 30, 1, 29);
    finish(40);
    expect("lock 10+2 pause#0(open) 18+2 lock(open) 10+10 ");
}

TEST(analysis, covers_a_range_in_which_nothing_was_written) {
    begin_for(NT_WANT(NT_COVERAGE));
    select_range(3 * SECONDS, 5 * SECONDS);
    scene_attach(&s, 0, 0);
    scene_usage(&s, 0, 0);
    finish(6 * SECONDS);
    expect("on 3000+2000 ");
}

TEST(analysis, covers_nothing_after_its_recorder_was_killed) {
    begin_for(NT_WANT(NT_COVERAGE) | NT_WANT(NT_LOCK_WAIT));
    select_range(0, 5 * SECONDS);
    scene_attach(&s, 0, 0);
    scene_wait(&s, 1 * SECONDS, 1, 0, 0);
    scene_usage(&s, 2 * SECONDS, 0);
    scene_attach(&s, 8 * SECONDS, 8 * SECONDS);
    finish(9 * SECONDS);
    expect("on 0+2000 lock(open) 1000+1000 ");
}

TEST(analysis, suspects_a_loss_that_shows_just_after_the_range) {
    begin_for(NT_WANT(NT_LOSS));
    select_range(0, 100);
    scene_attach(&s, 0, 0);
    scene_loss(&s, 150, 1, 3);
    scene_recorder_event(&s, 200,
                         (nt_recorder_event){.kind = NT_RECORDER_EXIT, .reason = NT_EXIT_KILLED});
    expect("loss=3 99+0 loss=2 99+0 ");
}

TEST(analysis, adopts_an_open_wait_only_where_it_was_not_following) {
    begin();
    scene_attach(&s, 100, 0);
    scene_still_waiting(&s, 100, 1, 40);
    scene_attach(&s, 200, 0);
    scene_still_waiting(&s, 200, 1, 40);
    scene_recorder_event(&s, 300, (nt_recorder_event){.kind = NT_RECORDER_DISCARDED, .count = 2});
    scene_still_waiting(&s, 300, 1, 40);
    finish(350);
    expect("lock<5(lost) 100+0 lock<5'(open) 300+50 ");
}

TEST(analysis, adopts_once_what_a_merged_file_restates_at_each_rotation) {
    begin();
    scene_attach(&s, 100, 0);
    scene_still_waiting(&s, 100, 1, 40);
    scene_still_waiting(&s, 200, 1, 40);
    finish(350);
    expect("lock<5(open) 100+250 ");
}

TEST(analysis, does_not_adopt_a_wait_whose_end_was_written_late) {
    begin();
    s.late = true;
    scene_acquire(&s, 90, 1, 50);
    scene_attach(&s, 100, 0);
    scene_still_waiting(&s, 100, 1, 40);
    scene_still_waiting(&s, 100, 2, 40);
    finish(350);
    expect("lock 40+50 lock<5(open) 100+250 ");
}

TEST(analysis, suspects_a_loss_where_only_the_recorders_own_events_were_kept) {
    for (int64_t until = 50; until <= 70; until += 20) {
        begin_for(NT_WANT(NT_LOSS));
        select_range(0, until * SECONDS);
        scene_attach(&s, 0, 0);
        scene_usage(&s, 0, 0);
        scene_recorder_event(&s, 60 * SECONDS, (nt_recorder_event){.kind = NT_RECORDER_TRIGGER});
        finish((until + 15) * SECONDS);
        expect(until == 50 ? "loss=3 49999+0 " : "loss=3 60000+0 ");
    }
}

TEST(analysis, takes_a_gap_only_for_processes_that_were_silent_in_it) {
    for (int64_t heard = 1; heard <= 4; heard += 3) {
        begin_for(NT_WANT(NT_COVERAGE));
        scene_attach(&s, 0, 0);
        scene_usage(&s, heard * SECONDS, 0);

        nt_process *recorded = s.process;
        s.process = nt_merger_foreign_process(&s.merger, 0, SCENE_PID + 1);
        scene_recorder_event(&s, 5 * SECONDS,
                             (nt_recorder_event){.kind = NT_RECORDER_GAP, .since = 2 * NT_SECOND});
        finish(6 * SECONDS);
        nt_process_unref(recorded);
        expect(heard == 1 ? "on 0+1000 " : "on 0+4000 on 4000+2000 ");
    }
}

TEST(analysis, shares_cpu_time_out_over_the_intervals_in_which_it_was_used) {
    begin_for(NT_WANT(NT_USAGE));
    scene_attach(&s, 0, 0);
    scene_usage(&s, 6 * SECONDS, 100);
    scene_usage(&s, 16 * SECONDS, 1100);
    scene_usage(&s, 20020, 1600);
    scene_usage(&s, 30020, 1700);
    expect("cpu=400 6000+4000 cpu=600 10000+6000 cpu=500 16000+4020 cpu=100 20020+10000 ");
}

TEST(analysis, finds_a_peak_of_memory_between_two_readings) {
    nt_recorder_event usage = {.kind = NT_RECORDER_USAGE, .rss = 20, .peak_rss = 90};

    begin_for(NT_WANT(NT_MEMORY));
    scene_attach(&s, 0, 0);
    scene_recorder_event(&s, 0, usage);
    scene_recorder_event(&s, 10, usage);
    usage.peak_rss = 400;
    scene_recorder_event(&s, 20, usage);
    expect("rss=20 0+0 rss=20 10+0 rss=400 15+0 rss=20 20+0 ");
}

TEST(analysis, counts_blocking_as_starvation_once_it_holds_work_up) {
    begin();
    for (uint32_t i = 0; i < 20; i++)
        scene_pool(&s, (int64_t)i * 100, 3 + i % 2, NT_POOL_COOPERATIVE_BLOCKING);
    CHECK_TEXT(nt_buf_text(&seen), "");
    scene_pool(&s, 20000, 5, NT_POOL_COOPERATIVE_BLOCKING);
    scene_pool(&s, 20250, 6, NT_POOL_COOPERATIVE_BLOCKING);
    scene_pool(&s, 20500, 7, NT_POOL_COOPERATIVE_BLOCKING);
    scene_pool(&s, 20750, 4, NT_POOL_COOPERATIVE_BLOCKING);
    expect("starved 20500+0 starved 20500+0 starved 20500+0 ");
}

TEST(analysis, weighs_a_sample_by_its_round_and_not_by_a_break) {
    begin();
    scene_sample(&s, 10, 1);
    scene_sample(&s, 13, 1);
    scene_sample(&s, 13, 2);
    scene_sample(&s, 15, 1);
    scene_sample(&s, 60000, 2);
    expect("sample 9+1 sample 10+3 sample 10+3 sample 13+2 sample 59999+1 ");
}

TEST(analysis, counts_an_exception_whose_payload_is_cut) {
    begin();
    scene_throw(&s, 1, "Oops", "a.b");
    scene_event(&s, 2, 1, NT_NAME_RUNTIME, NT_CLR_EXCEPTION_THROWN, "");
    expect("Oops:a.b 1+0 : 2+0 ");
}

TEST(topics, follow_keywords_levels_and_arguments) {
    CHECK_INT(nt_topics_of_providers(""), 0);
    CHECK_INT(nt_topics_of_providers(NT_NAME_RUNTIME ":0x14001:4"),
              NT_TOPIC(NT_TOPIC_GC) | NT_TOPIC(NT_TOPIC_LOCKS) | NT_TOPIC(NT_TOPIC_THREAD_POOL));
    CHECK_INT(nt_topics_of_providers("microsoft-windows-dotnetruntime:1:Verbose," NT_NAME_SAMPLER),
              NT_TOPIC(NT_TOPIC_GC) | NT_TOPIC(NT_TOPIC_ALLOCATIONS) | NT_TOPIC(NT_TOPIC_SAMPLES));
    CHECK_INT(nt_topics_of_providers(NT_NAME_METRICS ":2:4:Metrics=\"A,B\""),
              NT_TOPIC(NT_TOPIC_COUNTERS));
    CHECK_INT(nt_topics_of_providers("System.Runtime:0:2:EventCounterIntervalSec=1,Shop"),
              NT_TOPIC(NT_TOPIC_COUNTERS) | NT_TOPIC(NT_TOPIC_ACTIVITIES));
}
