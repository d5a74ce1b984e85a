/*
 * A valid trace of hostile events (script.h), for the one consumer that the first byte picks: a
 * view of `report`, its page, `explain`, a merge with its summary, the daemon's triggers, forwards
 * and metrics, or an exporter.
 */
#include "daemon/metrics/prometheus.h"
#include "lib/diff/flame.h"
#include "lib/diff/render.h"
#include "lib/explain/explain.h"
#include "lib/merge/stream-source.h"
#include "lib/report/page.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/script.h"
#include "tests/fuzz/stage.h"
#include "tests/unit/lib/report/page-data.h"

#define ROWS 3

/* The first byte's low bits pick the consumer, and the others a variant of it. */
#define CONSUMER_BITS 5

/* The seeds go by these places, so a new consumer comes last. */
static const char *const consumers[] = {
    "overview", "gc",          "exceptions",  "contention", "threadpool", "jit",
    "top",      "allocations", "counters",    "activities", "processes",  "page",
    "summary",  "watch",       "ctf",         "heph",       "chromium",   "pprof",
    "folded",   "speedscope",  "nettrace-v5", "cpu",        "threads",    "heap",
    "memory",   "requests",    "diff",        "explain",
};

_Static_assert(NT_COUNT(consumers) <= 1 << CONSUMER_BITS, "each consumer can be picked");

static const nt_look look = {.frames = 2};
static const nt_page page = {"host", ROWS, .look = &look};

/* A range leaves out the first and the last quarter of the trace. The reader borrows it. */
static nt_reader *open_reader(const nt_paths *paths, bool ranged, nt_selection *selection) {
    nt_reader *reader;
    nt_error error;

    *selection = (nt_selection){.with_context = true, .with_margins = true};
    REQUIRE_OK(nt_reader_open(&reader, paths, &(nt_reader_options){.selection = selection}, &error),
               &error);
    if (ranged) {
        nt_clock clock = nt_reader_header(reader)->clock;
        int64_t quarter = nt_reader_end(reader) / 4 - clock.time / 4;

        selection->has_since = selection->has_until = true;
        selection->since = nt_clock_to_utc(clock, clock.time + quarter);
        selection->until = nt_clock_to_utc(clock, nt_reader_end(reader) - quarter);
    }
    return reader;
}

static void render_result(const nt_report *report, const nt_view *view) {
    NT_CLEANUP(nt_result_deinit) nt_result result = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    REQUIRE(nt_report_result(report, view, ROWS, true, &result) == 0);
    nt_result_render_text(&out, &result, &look);
    fuzz_require_printable(nt_buf_span(&out), true);
    nt_buf_clear(&out);
    nt_result_render_json(&out, &result);
    fuzz_require_printable(nt_buf_span(&out), true);
    fuzz_require_json(nt_buf_span(&out));
}

static void render_page(const nt_report *report) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    REQUIRE(nt_page_render(&out, &page, report) == 0);
    REQUIRE(*page_unpack(&out));
    fuzz_require_json(nt_buf_span(&out));
}

/* A NULL view is the page. */
static void report_on(const nt_paths *paths, const nt_view *view, bool filtered, bool ranged) {
    nt_selection selection;
    nt_reader *reader = open_reader(paths, ranged, &selection);
    nt_report report;
    nt_error error;

    nt_report_init(&report, view ?: &nt_view_overview, nt_reader_header(reader)->clock, filtered);
    if (!view)
        REQUIRE(nt_page_prepare(&page, &report) == 0);
    REQUIRE_OK(nt_analysis_read(&report.analysis, reader, &error), &error);
    REQUIRE(nt_report_finish(&report, false) == 0);
    if (view)
        render_result(&report, view);
    else
        render_page(&report);
    nt_report_deinit(&report);
    nt_reader_free(reader);
}

/* Compares the whole trace with its middle. */
static void compare(const nt_paths *paths, bool with_start_up) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    nt_selection selections[NT_SIDES];
    nt_reader *readers[NT_SIDES];
    nt_side sides[NT_SIDES];
    nt_error error;
    nt_diff diff;

    for (int i = 0; i < NT_SIDES; i++) {
        readers[i] = open_reader(paths, i == NT_AFTER, &selections[i]);
        nt_side_init(&sides[i], nt_reader_header(readers[i])->clock, false);
        sides[i].start_up = with_start_up ? 0 : NT_DIFF_START_UP;
        REQUIRE_OK(nt_analysis_read(&sides[i].report.analysis, readers[i], &error), &error);
        REQUIRE(nt_side_finish(&sides[i], false) == 0);
    }
    REQUIRE(nt_diff_init(&diff, &sides[NT_BASE], &sides[NT_AFTER]) == 0);
    nt_diff_render_json(&out, &diff, ROWS);
    fuzz_require_json(nt_buf_span(&out));
    nt_diff_render_text(&out, &diff, ROWS, &look);
    nt_diff_render_folded(&out, &diff);
    fuzz_require_printable(nt_buf_span(&out), true);
    nt_diff_deinit(&diff);
    for (int i = 0; i < NT_SIDES; i++) {
        nt_side_deinit(&sides[i]);
        nt_reader_free(readers[i]);
    }
}

static void explain_trace(const nt_paths *paths, bool ranged) {
    nt_selection selection;
    nt_reader *reader = open_reader(paths, ranged, &selection);
    nt_explain *explain =
        nt_explain_new((nt_interval){ranged ? selection.since : INT64_MIN, INT64_MAX}, false);
    nt_explanation explanation;
    nt_error error;

    REQUIRE(explain);
    selection.has_since = false;
    REQUIRE_OK(nt_explain_read(explain, reader, NULL, &error), &error);
    REQUIRE(nt_explain_finish(explain, false, &explanation) == 0);
    fuzz_require_explanation(&explanation, ROWS);
    nt_explanation_deinit(&explanation);
    nt_explain_free(explain);
    nt_reader_free(reader);
}

/* Whatever a trace holds, its digest must be one that can be read. */
static void digest_trace(const nt_paths *paths) {
    NT_CLEANUP(nt_buf_deinit) nt_buf digest = {0};
    nt_explain *explain = nt_explain_new((nt_interval){INT64_MIN, INT64_MAX}, false);

    REQUIRE(explain && nt_explain_digest_trace(paths->items[0], NT_TIME_MAX, NULL, &digest) >= 0);
    REQUIRE(nt_explain_add_digest(explain, nt_buf_span(&digest), &(nt_selection){0}, NULL) == 0);
    nt_explain_free(explain);
}

static int spool(void *context, void **state NT_UNUSED, const nt_record *record, nt_error *error) {
    return trace_output_take(context, record, error);
}

static void merge_and_summarize(const nt_paths *paths, bool ranged) {
    const nt_summary_source source = {.stem = nt_stem_make("host", 0, 1), .machine_id = ""};
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    nt_selection selection;
    nt_reader *reader = open_reader(paths, ranged, &selection);
    trace_output output;
    const nt_subscriber subscriber = {.context = &output, .take = spool};
    nt_summarizer summarizer;
    nt_analysis analysis;
    nt_error error;

    trace_output_init(&output, nt_reader_header(reader));
    nt_analysis_init(&analysis, nt_reader_header(reader)->clock);
    nt_analysis_subscribe(&analysis, &subscriber);
    nt_summarizer_init(&summarizer, &analysis);
    REQUIRE_OK(nt_analysis_read(&analysis, reader, &error), &error);
    REQUIRE(nt_summarizer_write(&summarizer, &source, &out) == 0);
    fuzz_require_json_lines(nt_buf_span(&out));
    nt_analysis_deinit(&analysis);
    nt_summarizer_deinit(&summarizer);
    trace_output_finish(&output);
    nt_reader_free(reader);
}

/* As a session's stream, but with any times, so that a few events do what millions could. */
static void watch(nt_span trace) {
    NT_CLEANUP(nt_buf_deinit) nt_buf metrics = {0};
    struct stage *stage = stage_new();
    nt_merger *merger = &stage->core.recorder.merger;
    nt_process *process = nt_merger_process(merger, &(nt_identity){"b007", 42, 1});
    nt_stream_source *source =
        nt_stream_source_new(merger, &(nt_stream_source_options){.process = process});

    REQUIRE(process && source);
    process->live = true;
    REQUIRE(nt_merger_emit(merger, process, 0, &(nt_recorder_event){.kind = NT_RECORDER_ATTACH}) ==
            0);
    nt_stream_source_feed(source, trace.data, trace.size, NULL);
    nt_stream_source_free(source);
    stage_tick(stage);
    prometheus_write(&stage->core, &metrics);
    fuzz_require_printable(nt_buf_span(&metrics), true);
    REQUIRE(!strstr(nt_buf_text(&metrics), "\"} -"));
    nt_process_unref(process);
    stage_free(stage);
}

static bool is_listed(const char *name) {
    for (size_t i = 0; i < NT_COUNT(consumers); i++)
        if (strcmp(consumers[i], name) == 0)
            return true;
    return false;
}

FUZZ(events) {
    NT_CLEANUP(nt_buf_deinit) nt_buf trace = {0};
    nt_cursor cursor = nt_cursor_over(input.data, input.size);
    size_t choice = nt_cursor_u8(&cursor);
    const char *consumer = consumers[choice % (1 << CONSUMER_BITS) % NT_COUNT(consumers)];
    size_t variant = choice >> CONSUMER_BITS;
    const nt_view *view = nt_view_find(consumer);
    bool is_watch = strcmp(consumer, "watch") == 0;

    for (size_t i = 0; i < NT_VIEW_COUNT; i++)
        REQUIRE(is_listed(nt_views[i]->name));
    for (const nt_export_format *format = nt_export_formats; format->name; format++)
        REQUIRE(is_listed(format->name));
    script_write(nt_cursor_take(&cursor, nt_cursor_left(&cursor)), !is_watch, &trace);

    const nt_paths paths = {.items = (char *[]){fuzz_file(nt_buf_span(&trace))}, .count = 1};
    if (view || strcmp(consumer, "page") == 0)
        report_on(&paths, view, variant % 2, variant / 2 % 2);
    else if (strcmp(consumer, "summary") == 0)
        merge_and_summarize(&paths, variant % 2);
    else if (strcmp(consumer, "diff") == 0)
        compare(&paths, variant % 2);
    else if (strcmp(consumer, "explain") == 0 && variant % 4 == 2)
        digest_trace(&paths);
    else if (strcmp(consumer, "explain") == 0)
        explain_trace(&paths, variant % 2);
    else if (is_watch)
        watch(nt_buf_span(&trace));
    else
        trace_export(&paths, nt_export_format_find(consumer), variant % NT_WEIGHTS);
}
