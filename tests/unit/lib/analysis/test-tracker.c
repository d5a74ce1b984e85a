#include <inttypes.h>

#include "lib/analysis/topics.h"
#include "lib/analysis/tracker.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

static scene s;
static nt_tracker tracker;
static nt_buf seen;

/* Such as "pause#7 10+5 ": the kind, what tells it from others, its start and its duration. */
static int notice(void *context NT_UNUSED, const nt_happening *h) {
    static const char *const kinds[NT_HAPPENING_KINDS] = {
        [NT_GC_PAUSE] = "pause", [NT_SUSPENSION] = "other", [NT_COLLECTION] = "gc",
        [NT_LOCK_WAIT] = "lock", [NT_SAMPLE] = "sample",    [NT_ACTIVITY] = "",
        [NT_EXCEPTION] = ""};

    nt_buf_put_text(&seen, kinds[h->kind]);
    if (h->kind == NT_GC_PAUSE || h->kind == NT_COLLECTION)
        nt_buf_printf(&seen, "#%u", h->gc.number);
    if (h->kind == NT_COLLECTION)
        nt_buf_printf(&seen, "/%" PRId64, h->gc.paused / MS);
    if (h->kind == NT_ACTIVITY)
        nt_buf_put_span(&seen, h->activity.name);
    if (h->kind == NT_EXCEPTION)
        nt_buf_printf(&seen, "%.*s:%.*s", (int)h->exception.type.size, h->exception.type.data,
                      (int)h->exception.message.size, h->exception.message.data);
    nt_buf_printf(&seen, " %" PRId64 "+%" PRId64 " ", h->start / MS, h->duration / MS);
    return 0;
}

static int take(void *context NT_UNUSED, const nt_record *record, nt_error *error NT_UNUSED) {
    return nt_tracker_take(&tracker, record);
}

static void begin(void) {
    tracker = (nt_tracker){.wanted = NT_WANT_ALL, .observer = {notice, NULL}};
    scene_init(&s, (nt_consumer){take, NULL});
}

static void expect(const char *happenings) {
    nt_tracker_deinit(&tracker);
    CHECK_INT(s.status, 0);
    scene_deinit(&s);
    CHECK_TEXT(nt_buf_text(&seen), happenings);
    nt_buf_deinit(&seen);
}

static void activity(int64_t ms, uint64_t tid, const char *name, uint8_t id) {
    s.activity = id;
    scene_event(&s, ms, tid, "Shop", 1, name);
}

TEST(tracker, tells_a_pause_from_the_sampler_that_overlaps_it) {
    begin();
    scene_suspend(&s, 8, 2, NT_SUSPEND_OTHER);
    scene_suspend(&s, 10, 1, NT_SUSPEND_FOR_GC);
    scene_restart(&s, 11, 2);
    scene_gc_start(&s, 12, 7, 0, NT_GC_BLOCKING);
    scene_gc_stop(&s, 3009, 7);
    scene_restart(&s, 3010, 1);
    expect("other 8+3 pause#7 10+3000 gc#7/3000 10+3000 ");
}

TEST(tracker, shares_pauses_out_around_a_background_collection) {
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

TEST(tracker, reports_the_whole_pause_of_a_background_collection_that_ends_in_it) {
    begin();
    scene_suspend(&s, 0, 1, NT_SUSPEND_FOR_GC);
    scene_gc_start(&s, 1, 5, 2, NT_GC_BACKGROUND);
    scene_gc_stop(&s, 19, 5);
    scene_restart(&s, 20, 1);
    expect("gc#5/0 1+18 pause#5 0+20 ");
}

TEST(tracker, pairs_nothing_across_a_loss_or_a_missing_stretch) {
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
    expect("");
}

TEST(tracker, forgets_at_a_new_attach_but_not_at_a_repeated_one) {
    begin();
    scene_story(&s, 0, (nt_story){.kind = NT_STORY_ATTACH, .since = 1});
    scene_lock(&s, 1, 1, NT_CLR_CONTENTION_START);
    scene_lock(&s, 2, 2, NT_CLR_CONTENTION_START);
    scene_story(&s, 3, (nt_story){.kind = NT_STORY_ATTACH, .since = 1});
    scene_lock(&s, 4, 1, NT_CLR_CONTENTION_STOP);
    scene_story(&s, 5, (nt_story){.kind = NT_STORY_ATTACH, .since = 5});
    scene_lock(&s, 6, 2, NT_CLR_CONTENTION_STOP);
    expect("lock 1+3 ");
}

TEST(tracker, pairs_activities_by_id_then_by_thread) {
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
    CHECK_INT(tracker.activities.unpaired, 1);
    expect("Request 0+5 Request 1+8 Query 11+2 Query 10+4 ");
}

TEST(tracker, gives_up_activities_that_never_stop) {
    begin();
    for (int i = 0; i < 50000; i++)
        activity(i, 1, "LeakStart", 0);
    CHECK(tracker.activities.bytes <= NT_ACTIVITIES_MEMORY_MAX);
    CHECK(tracker.activities.unpaired > 0);
    CHECK_INT(tracker.activities.unpaired + tracker.activities.open_count, 50000);
    expect("");
}

TEST(tracker, weighs_a_sample_by_its_round_and_not_by_a_break) {
    begin();
    scene_sample(&s, 10, 1);
    scene_sample(&s, 13, 1);
    scene_sample(&s, 13, 2);
    scene_sample(&s, 15, 1);
    scene_sample(&s, 60000, 2);
    expect("sample 9+1 sample 10+3 sample 10+3 sample 13+2 sample 59999+1 ");
}

TEST(tracker, counts_an_exception_whose_payload_is_cut) {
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
