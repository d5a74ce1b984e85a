/*
 * A valid trace of hostile events (script.h), for the one consumer that the first byte picks: a
 * view of `report`, its page, a merge with its summary, the daemon's triggers, forwards and
 * metrics, or an exporter.
 */
#include "daemon/metrics/prometheus.h"
#include "lib/merge/source.h"
#include "lib/report/page.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/script.h"
#include "tests/fuzz/stage.h"

#define ROWS 3
#define DATA_START "<script id=\"data\" type=\"application/json\">"
#define DATA_END "</script>"

enum {
    PAGE = NT_VIEW_COUNT,
    SUMMARY,
    WATCH,
    EXPORTS,
};

static const nt_look look = {.frames = 2};

static nt_reader *open_reader(const nt_paths *paths) {
    nt_reader *reader;
    nt_error error;

    REQUIRE_OK(nt_reader_open(&reader, paths, &(nt_reader_options){0}, &error), &error);
    return reader;
}

static void render_sheet(const nt_report *report, const nt_view *view) {
    NT_CLEANUP(nt_sheet_deinit) nt_sheet sheet = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    REQUIRE(nt_report_sheet(report, view, ROWS, &sheet) == 0);
    nt_render_sheet_text(&out, &sheet, &look);
    fuzz_require_printable(nt_buf_span(&out), true);
    nt_buf_clear(&out);
    nt_render_sheet_json(&out, &sheet);
    fuzz_require_printable(nt_buf_span(&out), true);
    fuzz_require_json(nt_buf_span(&out));
}

/* A browser ends the data at the first tag, so all that is before it must be the JSON. */
static void render_page(const nt_report *report) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    REQUIRE(nt_page_render(&out, report, "host", ROWS, &look) == 0);

    const char *data = strstr(nt_buf_text(&out), DATA_START);
    REQUIRE(data);
    data += strlen(DATA_START);

    size_t size = strcspn(data, "<");
    REQUIRE(strncmp(data + size, DATA_END, strlen(DATA_END)) == 0);
    fuzz_require_json((nt_span){(const uint8_t *)data, size});
}

/* A NULL view is the page. */
static void report_on(const nt_paths *paths, const nt_view *view, bool filtered) {
    nt_reader *reader = open_reader(paths);
    nt_report report;
    nt_error error;

    nt_report_init(&report, view ?: &nt_view_overview, nt_reader_header(reader)->clock, filtered);
    REQUIRE_OK(nt_reader_run(reader, nt_report_consumer(&report), &error), &error);
    REQUIRE(nt_report_finish(&report) == 0);
    if (view)
        render_sheet(&report, view);
    else
        render_page(&report);
    nt_report_deinit(&report);
    nt_reader_free(reader);
}

struct spooling {
    nt_summarizer summarizer;
    trace_output output;
};

static int spool(void *context, const nt_record *record, nt_error *error) {
    struct spooling *spooling = context;

    nt_summarizer_take(&spooling->summarizer, record);
    return trace_output_take(&spooling->output, record, error);
}

static void merge_and_summarize(const nt_paths *paths) {
    const nt_summary_source source = {.stem = nt_stem_make("host", 0, 1), .machine_id = ""};
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    nt_reader *reader = open_reader(paths);
    struct spooling spooling;
    nt_error error;

    trace_output_init(&spooling.output, nt_reader_header(reader));
    nt_summarizer_init(&spooling.summarizer);
    spooling.summarizer.clock = nt_reader_header(reader)->clock;
    REQUIRE_OK(nt_reader_run(reader, (nt_consumer){spool, &spooling}, &error), &error);
    REQUIRE(nt_summarizer_write(&spooling.summarizer, &source, &out) == 0);
    fuzz_require_json_lines(nt_buf_span(&out));
    nt_summarizer_deinit(&spooling.summarizer);
    trace_output_finish(&spooling.output);
    nt_reader_free(reader);
}

/* As a session's stream, but with any times, so that a few events do what millions could. */
static void watch(nt_span trace) {
    NT_CLEANUP(nt_buf_deinit) nt_buf metrics = {0};
    struct stage *stage = stage_new();
    nt_merger *merger = &stage->core.recorder.merger;
    nt_process *process = nt_merger_process(merger, &(nt_identity){"b007", 42, 1});
    nt_source *source = nt_source_new(merger, &(nt_source_options){.process = process});

    REQUIRE(process && source);
    process->live = true;
    REQUIRE(nt_merger_tell(merger, process, 0, &(nt_story){.kind = NT_STORY_ATTACH}) == 0);
    nt_source_feed(source, trace.data, trace.size, NULL);
    nt_source_free(source);
    stage_tick(stage);
    prometheus_write(&stage->core, &metrics);
    fuzz_require_printable(nt_buf_span(&metrics), true);
    REQUIRE(!strstr(nt_buf_text(&metrics), "\"} -"));
    nt_process_unref(process);
    stage_free(stage);
}

static size_t count_formats(void) {
    size_t count = 0;

    while (nt_export_formats[count].name)
        count++;
    return count;
}

FUZZ(events) {
    NT_CLEANUP(nt_buf_deinit) nt_buf trace = {0};
    nt_cursor cursor = nt_cursor_over(input.data, input.size);
    size_t choice = nt_cursor_u8(&cursor);
    size_t consumer = choice % (EXPORTS + count_formats());
    size_t variant = choice / (EXPORTS + count_formats());

    script_write(nt_cursor_take(&cursor, nt_cursor_left(&cursor)), consumer != WATCH, &trace);

    const nt_paths paths = {.items = (char *[]){fuzz_file(nt_buf_span(&trace))}, .count = 1};
    if (consumer <= PAGE)
        report_on(&paths, consumer == PAGE ? NULL : nt_views[consumer], variant % 2);
    else if (consumer == SUMMARY)
        merge_and_summarize(&paths);
    else if (consumer == WATCH)
        watch(nt_buf_span(&trace));
    else
        trace_export(&paths, &nt_export_formats[consumer - EXPORTS], variant % NT_WEIGHTS);
}
