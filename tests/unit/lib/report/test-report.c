#include <jansson.h>
#include <stdio.h>

#include "lib/report/page.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

#define GC_ON NT_NAME_RUNTIME ":0x1:4"
#define EXCEPTIONS_ON NT_NAME_RUNTIME ":0x8000:4"
#define SECONDS 1000

static const nt_look look = {.frames = 8};
static scene s;
static nt_report report;
static nt_buf out;

static void attach(int64_t ms, int64_t since) {
    scene_story(&s, ms, (nt_story){.kind = NT_STORY_ATTACH, .since = since * MS});
    scene_story(&s, ms,
                (nt_story){.kind = NT_STORY_SESSION_START, .session = "gc", .providers = GC_ON});
    scene_story(&s, ms,
                (nt_story){.kind = NT_STORY_SESSION_START,
                           .session = "exceptions",
                           .providers = EXCEPTIONS_ON});
}

static void usage(int64_t ms, int64_t cpu_ms, int64_t throttled_ms) {
    scene_story(&s, ms,
                (nt_story){.kind = NT_STORY_USAGE,
                           .cpu = cpu_ms * MS,
                           .rss = 4096,
                           .throttled = throttled_ms * MS});
}

static void begin(void) {
    nt_report_init(&report, &nt_view_overview, (nt_clock){0}, false);
    scene_init(&s, nt_report_consumer(&report));
    attach(0, 0);
}

static void finish(void) {
    CHECK_INT(s.status, 0);
    CHECK_INT(nt_report_finish(&report), 0);
}

static void end(void) {
    nt_report_deinit(&report);
    scene_deinit(&s);
    nt_buf_deinit(&out);
}

static const char *render(const nt_view *view, bool as_json) {
    NT_CLEANUP(nt_sheet_deinit) nt_sheet sheet = {0};

    nt_buf_clear(&out);
    CHECK_INT(nt_report_sheet(&report, view, SIZE_MAX, &sheet), 0);
    if (!as_json) {
        nt_render_sheet_text(&out, &sheet, &look);
        return nt_buf_text(&out);
    }
    nt_render_sheet_json(&out, &sheet);

    json_t *parsed = json_loads(nt_buf_text(&out), JSON_REJECT_DUPLICATES, NULL);
    CHECK(parsed);
    json_decref(parsed);
    return nt_buf_text(&out);
}

#define TEXT(view) render(&nt_view_##view, false)
#define JSON(view) render(&nt_view_##view, true)

TEST(report, tells_none_from_not_recorded_and_from_shed) {
    begin();
    scene_story(
        &s, 4 * SECONDS,
        (nt_story){.kind = NT_STORY_SHED, .session = "exceptions", .providers = EXCEPTIONS_ON});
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
    scene_story(&s, 0,
                (nt_story){.kind = NT_STORY_SESSION_START,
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

TEST(report, counts_no_time_while_the_recorder_was_dead) {
    begin();
    usage(10 * SECONDS, 0, 0);
    attach(25 * SECONDS, 25 * SECONDS);
    usage(30 * SECONDS, 0, 0);
    finish();
    CHECK_CONTAINS(JSON(gc), "\"recorded\": \"partly\", \"recorded_ms\": 15000,");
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

TEST(report, takes_a_gap_of_the_host_from_each_process) {
    begin();

    nt_process *host = nt_merger_foreign_process(&s.merger, 0, 0);
    nt_story gap = {.kind = NT_STORY_GAP, .since = 2 * NT_SECOND, .until = 5 * NT_SECOND};
    CHECK_INT(nt_merger_tell(&s.merger, host, gap.until, &gap), 0);
    nt_process_unref(host);
    usage(10 * SECONDS, 0, 0);
    finish();
    CHECK_INT(report.subjects.count, 1);
    CHECK_CONTAINS(JSON(gc), "\"recorded\": \"partly\", \"recorded_ms\": 7000,");
    CHECK_CONTAINS(TEXT(overview), "[host]   Nothing was recorded for 3 s");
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
    scene_story(
        &s, 14 * SECONDS,
        (nt_story){.kind = NT_STORY_EXIT, .reason = NT_EXIT_KILLED, .code = 9, .oom_kills = 1});
}

TEST(report, explains_a_bad_end) {
    begin();
    play_a_bad_end();
    finish();
    CHECK_CONTAINS(TEXT(overview), "00:00:01.000   42  Orders   GC pause of 3 s (gen 2,");
    CHECK_CONTAINS(TEXT(overview), "of the time, in 1 pause\n");
    CHECK_CONTAINS(TEXT(overview), "throttled for 2 s");
    CHECK_CONTAINS(TEXT(overview),
                   "Last exception recorded before its end: Oops: </script>\\u001b");
    CHECK_CONTAINS(TEXT(overview), "A GC pause began, and its end is not in the trace");
    CHECK_CONTAINS(TEXT(overview), "Killed by SIGKILL; the out-of-memory killer");
    CHECK_CONTAINS(JSON(processes), "\"cpu_ms\": 15000, \"max_cpu_share\": 1.5,");
    end();
}

TEST(report, counts_endless_messages_together) {
    char message[32];

    begin();
    for (int i = 0; i < 1000; i++) {
        snprintf(message, sizeof(message), "order %d", i);
        scene_throw(&s, i, "Oops", message);
    }
    finish();
    CHECK_CONTAINS(TEXT(exceptions), "980  00:00:00.999  Oops  [other messages]");
    end();
}

static long successes_left;

/* Lets only the report's own allocations fail, not the scene's. */
static int take_with_failure(void *context, const nt_record *record, nt_error *error) {
    bool is_target = record->time == *(int64_t *)context;

    test_fail_allocation_after(is_target ? successes_left : -1);

    int r = nt_report_consumer(&report).take(&report, record, error);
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
    bool failed = true;

    begin();
    play_a_bad_end();
    finish();
    for (long successes = 0; failed; successes++) {
        nt_buf_deinit(&out);
        test_fail_allocation_after(successes);

        int r = nt_page_render(&out, &report, "web", SIZE_MAX, &look);
        failed = test_allocation_failed();
        test_fail_allocation_after(-1);
        CHECK_INT(r, failed ? -ENOMEM : 0);
    }
    CHECK_CONTAINS(nt_buf_text(&out), "Oops: \\u003c/script>");
    end();
}
