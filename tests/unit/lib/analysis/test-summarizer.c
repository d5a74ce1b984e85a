#include <stdio.h>

#include "lib/analysis/summarizer.h"
#include "lib/analysis/totals.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

static scene s;
static nt_analysis analysis;
static nt_summarizer summarizer;
static nt_totals totals;
static nt_buf out;

static void begin(void) {
    nt_analysis_init(&analysis, (nt_clock){0});
    nt_summarizer_init(&summarizer, &analysis);
    nt_totals_init(&totals, &analysis);
    scene_init(&s, nt_analysis_consumer(&analysis));
    scene_attach(&s, 0, 0);
}

static void end(void) {
    CHECK_INT(s.status, 0);
    nt_analysis_deinit(&analysis);
    nt_summarizer_deinit(&summarizer);
    nt_totals_deinit(&totals);
    scene_deinit(&s);
    nt_buf_deinit(&out);
}

/* Ends a file at `ms`, leaves its summary in `out`, and returns the number of lines. */
static int lines_until(int64_t ms) {
    nt_summary_source source = {.stem = nt_stem_make("web-1", 0, 1), .machine_id = "0"};
    int lines = 0;

    nt_buf_clear(&out);
    CHECK_INT(nt_analysis_advance(&analysis, ms * MS), 0);
    CHECK_INT(nt_summarizer_write(&summarizer, &source, &out), 0);
    for (size_t i = 0; i < out.size; i++)
        lines += out.data[i] == '\n';
    return lines;
}

TEST(summarizer, a_trigger_after_the_detach_does_not_bring_a_process_back) {
    begin();
    CHECK_INT(lines_until(25 * SECONDS), 3);
    scene_recorder_event(&s, 26 * SECONDS, (nt_recorder_event){.kind = NT_RECORDER_DETACH});
    scene_recorder_event(&s, 27 * SECONDS, (nt_recorder_event){.kind = NT_RECORDER_TRIGGER});
    CHECK_INT(lines_until(65 * SECONDS), 1);
    CHECK_INT(lines_until(125 * SECONDS), 0);
    CHECK_INT(analysis.by_serial.count, 0);
    end();
}

TEST(summarizer, a_wait_that_never_ends_is_in_every_line_and_in_the_totals) {
    begin();
    scene_wait(&s, 4 * SECONDS, 1, 77, 2);
    scene_usage(&s, 10 * SECONDS, 0);
    scene_usage(&s, 20 * SECONDS, 0);
    lines_until(20 * SECONDS);
    CHECK_CONTAINS(nt_buf_text(&out), "\"lock_waits\":1,\"lock_wait_ms\":6000.000,");
    CHECK_CONTAINS(nt_buf_text(&out),
                   "\"lock_waits\":0,\"lock_wait_ms\":10000.000,\"lock_wait_max_ms\":16000.000");

    const nt_service_totals *orders = nt_dict_next(&totals.services, NULL);
    CHECK_INT(orders->lock_waits, 1);
    CHECK_INT(orders->lock_waited, 16 * NT_SECOND);
    end();
}

TEST(summarizer, the_line_of_a_crash_is_partly_recorded) {
    begin();
    scene_recorder_event(&s, 4 * SECONDS,
                         (nt_recorder_event){.kind = NT_RECORDER_EXIT,
                                             .reason = NT_EXIT_KILLED,
                                             .last_events = NT_LAST_EVENTS_MISSING});
    lines_until(5 * SECONDS);
    CHECK_CONTAINS(nt_buf_text(&out), "\"partly_recorded\":[\"gc\",\"exceptions\",\"locks\",");
    end();
}

TEST(summarizer, a_runtime_without_event_sources_has_no_figure_for_starvation) {
    begin();
    scene_recorder_event(
        &s, 0,
        (nt_recorder_event){.kind = NT_RECORDER_UNSUPPORTED, .feature = NT_FEATURE_EVENT_SOURCE});
    lines_until(5 * SECONDS);
    CHECK_CONTAINS(nt_buf_text(&out), "\"lock_waits\":0,");
    CHECK_CONTAINS(nt_buf_text(&out), "\"starvations\":null,");
    end();
}

TEST(summarizer, a_renamed_service_leaves_its_old_name_behind) {
    begin();
    scene_recorder_event(
        &s, 10 * SECONDS,
        (nt_recorder_event){.kind = NT_RECORDER_RELABEL, .labels[NT_PROCESS_SERVICE] = "Checkout"});
    lines_until(10 * SECONDS);
    scene_throw(&s, 11 * SECONDS, "Oops", "");
    CHECK_INT(lines_until(12 * SECONDS), 1);
    CHECK_CONTAINS(nt_buf_text(&out), "\"service\":\"Checkout\"");
    CHECK_INT(totals.services.count, 1);
    CHECK_TEXT(nt_service_totals_name(nt_dict_next(&totals.services, NULL)), "Checkout");
    end();
}

TEST(summarizer, a_line_has_its_hottest_methods_among_any_number) {
    const uint64_t hot = 0x100, hash = 0x200, first_cold = 0x1000;

    begin();
    scene_libraries(&s);
    scene_method(&s, hot, "Shop.Tokens", "Sign");
    scene_method(&s, hash, "Interop+Crypto", "Hash");
    scene_cpu_session(&s, 15 * SECONDS, NT_RECORDER_SESSION_START);
    for (uint64_t i = 0; i < 1000; i++) {
        char name[16];

        snprintf(name, sizeof(name), "Cold%d", (int)i);
        scene_method(&s, first_cold + i * 0x100, "Shop.Cart", name);
        SCENE_CPU(&s, 21 * SECONDS, 1, 1, first_cold + i * 0x100);

        /* It begins only once all slots are taken. */
        if (i >= 500 && i % 5 == 0)
            SCENE_CPU(&s, 21 * SECONDS, 2, 1, SCENE_CRYPTO, hash, hot);
    }
    CHECK_INT(lines_until(30 * SECONDS), 3);

    const char *lines = nt_buf_text(&out);
    CHECK_CONTAINS(lines, "\"cpu_sampled_ms\":null,\"cpu_methods\":[],\"cpu_methods_ms\":[],"
                          "\"partly_recorded\":[]");
    CHECK_CONTAINS(lines, "\"cpu_sampled_ms\":0.000,\"cpu_methods\":[],\"cpu_methods_ms\":[],"
                          "\"partly_recorded\":[\"cpu_samples\"]");
    CHECK_CONTAINS(lines, "\"cpu_sampled_ms\":1100.000,\"cpu_methods\":[\"Shop.Tokens.Sign\",");
    CHECK_CONTAINS(lines, "\"cpu_methods_ms\":[100.000,1.000,1.000,1.000,1.000,1.000,1.000,1.000,"
                          "1.000,1.000],\"partly_recorded\":[]");
    CHECK_INT(nt_summarizer_memory(&summarizer), 0);
    end();
}

TEST(summarizer, lost_samples_make_only_their_own_line_and_group_partial) {
    begin();
    scene_cpu_session(&s, 0, NT_RECORDER_SESSION_START);
    scene_recorder_event(&s, 20100,
                         (nt_recorder_event){.kind = NT_RECORDER_SAMPLES_LOST,
                                             .since = 10010 * MS,
                                             .until = 20010 * MS,
                                             .count = 7});
    CHECK_INT(lines_until(30 * SECONDS), 3);

    const char *partial = strstr(nt_buf_text(&out), "\"partly_recorded\":[\"cpu_samples\"]}\n");
    CHECK(partial && !strstr(strchr(partial, '\n'), "cpu_samples\""));
    CHECK(partial > strstr(nt_buf_text(&out), "00:00:10Z") && strstr(partial, "00:00:20Z"));
    end();
}
