#include "lib/report/page.h"

#include <assert.h>
#include <zlib.h>

#include "lib/report/page-writer.h"
#include "lib/report/wording.h"

#define DATA_MARK "@DATA@"

/* The figures of so many incidents are exact, however wide the steps around them are. */
#define MARKED_MAX 50

/* The services of so many incidents keep the detail of a page that is so many levels finer. */
#define FAVOURED_MAX 10
#define FAVOUR 3

/* A shorter incident, such as a crash, is shown with what led up to it. */
#define INCIDENT_MIN (5 * NT_SECOND)

static const uint8_t template[] = {
#include "lib/report/page.inc"
};

/* The first that fits is used. Time gets coarser before stacks are dropped, and rows go last. */
static const nt_page_detail details[] = {
    {NT_SERIES_POINTS_MAX, 2000, 10000, SIZE_MAX},
    {1000, 400, 10000, SIZE_MAX},
    {400, 150, 3000, SIZE_MAX},
    {300, 50, 1500, SIZE_MAX},
    {150, 30, 600, 25},
    {100, 15, 250, 25},
    {50, 10, 100, 10},
    {30, 5, 20, 5},
};

struct work {
    nt_page_writer writer;
    const nt_page *page;
    const nt_report *report;
    size_t level; /* This is its place in `details`. */
    const nt_namesakes *services;
};

/* The script has whole milliseconds, and an incident holds the one in which it ends. */
static nt_interval marks_of(const nt_page_incident *incident) {
    nt_interval span = incident->span;

    span.from = NT_MIN(span.from, span.until - INCIDENT_MIN);
    return (nt_interval){span.from - nt_time_past(span.from, NT_MILLISECOND),
                         span.until - nt_time_past(span.until, NT_MILLISECOND) + NT_MILLISECOND};
}

int nt_page_prepare(const nt_page *page, nt_report *report) {
    nt_report_run_costly(report);
    report->shared.sliced = true;
    for (size_t i = 0; i < NT_MIN(page->incident_count, MARKED_MAX); i++) {
        nt_interval marks = marks_of(&page->incidents[i]);

        if (nt_slices_mark(&report->shared.slices, marks.from) < 0 ||
            nt_slices_mark(&report->shared.slices, marks.until) < 0)
            return -ENOMEM;
    }
    return 0;
}

static bool concerns(const nt_page_incident *incident, const nt_process *process) {
    return incident->pid == process->identity.pid &&
           strcmp(incident->service, nt_process_name(process)) == 0;
}

/* The page gives each service a lane, and knows it by this name. */
static void put_service(struct work *work, const char *key, const nt_process *process) {
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};

    nt_buf_put_text(&name, nt_process_name(process));
    nt_namesakes_put_place(work->services, &name, NT_PLACE_JOINT, &process->labels);
    nt_json_drain(&work->writer.json, key, &name);
}

static void put_service_of_incident(struct work *work, const nt_page_incident *incident) {
    for (size_t i = 0; i < work->report->processes.count; i++) {
        if (concerns(incident, work->report->processes.items[i]->process)) {
            put_service(work, "service", work->report->processes.items[i]->process);
            return;
        }
    }
    nt_json_text(&work->writer.json, "service", incident->service);
}

static void put_incidents(struct work *work) {
    const nt_slices *slices = &work->report->shared.slices;
    nt_json *json = &work->writer.json;

    nt_json_text(json, "verdict", work->page->verdict);
    nt_json_open(json, "incidents", '[');
    for (size_t i = 0; i < work->page->incident_count; i++) {
        const nt_page_incident *incident = &work->page->incidents[i];

        nt_json_open(json, NULL, '{');
        nt_page_put_time(&work->writer, "from", marks_of(incident).from);
        nt_page_put_time(&work->writer, "began", incident->span.from);
        nt_page_put_time(&work->writer, "until", marks_of(incident).until);
        nt_json_number(json, "pid", incident->pid);
        put_service_of_incident(work, incident);
        nt_json_text(json, "view", incident->view);
        nt_json_text(json, "kind", incident->kind);
        nt_json_bool(json, "ongoing", incident->ongoing);
        nt_json_text(json, "text", incident->text);
        nt_json_close(json, '}');
    }
    nt_json_close(json, ']');
    nt_json_open(json, "marks", '[');
    for (size_t i = 0; i < slices->marks.count; i++)
        nt_page_put_time(&work->writer, NULL, slices->marks.items[i]);
    nt_json_close(json, ']');
}

/* Takes NULL for none. Past `max`, only an exit is added. */
static void put_findings(nt_page_writer *writer, const nt_reported *reported, size_t max) {
    nt_json *json = &writer->json;
    size_t omitted = 0;

    nt_json_open(json, "findings", '[');
    for (size_t i = 0; reported && i < reported->findings.list.count; i++) {
        const nt_finding *finding = &reported->findings.list.items[i];

        if (i >= max && strcmp(finding->kind, "exit") != 0) {
            omitted++;
            continue;
        }
        nt_json_open(json, NULL, '{');
        nt_page_put_time(writer, "time", finding->span.from);
        nt_page_put_time(writer, "until", finding->span.until);
        nt_json_text(json, "kind", finding->routine ? "routine" : finding->kind);
        nt_json_number(json, "text", nt_page_text(writer, nt_span_of(finding->text)));
        nt_json_close(json, '}');
    }
    nt_json_close(json, ']');
    nt_json_number(json, "omitted", omitted);
}

static const nt_page_detail *detail_of(const struct work *work, const nt_reported *reported) {
    for (size_t i = 0; i < NT_MIN(work->page->incident_count, FAVOURED_MAX); i++)
        if (concerns(&work->page->incidents[i], reported->process))
            return &details[work->level - NT_MIN(work->level, FAVOUR)];
    return &details[work->level];
}

static void put_process(struct work *work, const nt_reported *reported, size_t limit) {
    const nt_page_detail *detail = detail_of(work, reported);
    bool folded = work->report->uneventful > limit && nt_reported_is_uneventful(reported);
    nt_page_writer *writer = &work->writer;

    nt_json_open(&writer->json, NULL, '{');
    nt_json_number(&writer->json, "pid", reported->process->identity.pid);
    put_service(work, "name", reported->process);
    if (reported->process->place) {
        NT_CLEANUP(nt_buf_deinit) nt_buf title = {0};

        nt_process_put_title(&title, reported->process);
        nt_json_drain(&writer->json, "title", &title);
    }
    nt_page_put_time(writer, "from", reported->span.from);
    nt_page_put_time(writer, "until", reported->span.until);
    nt_json_bool(&writer->json, "incomplete",
                 nt_reported_is_incomplete(reported) || reported->lost_samples);
    put_findings(writer, folded ? NULL : reported, detail->points);
    nt_page_put_tracks(writer, reported, detail);
    nt_page_put_slices(writer, reported, work->report->span, detail);
    nt_json_close(&writer->json, '}');
}

static void put_heading(struct work *work) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const nt_page_detail *detail = &details[work->level];
    const nt_look *look = work->page->look;
    nt_interval span = work->report->span;
    nt_json *json = &work->writer.json;

    nt_json_text(json, "host", work->page->host ?: "");
    if (work->report->processes.count)
        nt_wording_span(&text, span, look);
    if (text.size && look->zone && look->zone(span.from) != look->zone(span.until))
        nt_buf_put_text(&text, "; the charts keep the first offset");
    nt_json_drain(json, "span", &text);
    nt_buf_printf(nt_json_value(json, "utc"), "%lld",
                  (long long)(work->writer.origin / NT_MILLISECOND));
    nt_buf_printf(nt_json_value(json, "zone"), "%lld",
                  (long long)(look->zone ? look->zone(span.from) / NT_MILLISECOND : 0));
    nt_page_put_time(&work->writer, "length", span.until);
    if (work->level)
        nt_buf_printf(&text,
                      "To stay small, this page keeps at most %zu points on a row of the timeline "
                      "and %zu stacks in a flame graph for each process, and zooms its figures in "
                      "at most %zu steps.%s A page of fewer services or a shorter range has more.",
                      detail->points, detail->stacks, detail->steps,
                      work->page->incident_count ? " The first incidents' processes keep more."
                                                 : "");
    nt_json_drain(json, "reduced", &text);
}

static int put_data(nt_buf *data, const nt_page *page, const nt_report *report, size_t level) {
    int64_t origin = report->span.from - nt_time_past(report->span.from, NT_MILLISECOND);
    NT_CLEANUP(nt_namesakes_deinit) nt_namesakes services = {.scope = NT_PLACE_OF_SERVICE};
    struct work work = {{.json.out = data, .origin = origin}, page, report, level, &services};
    size_t limit = NT_MIN(page->limit, details[level].rows);
    nt_json *json = &work.writer.json;

    for (size_t i = 0; i < report->processes.count; i++)
        nt_namesakes_add(&services, &report->processes.items[i]->process->labels);
    nt_json_open(json, NULL, '{');
    put_heading(&work);
    put_incidents(&work);
    put_findings(&work.writer, report->host, NT_SERIES_POINTS_MAX);
    nt_json_open(json, "processes", '[');
    for (size_t i = 0; i < report->processes.count; i++)
        put_process(&work, report->processes.items[i], limit);
    nt_json_close(json, ']');
    nt_json_number(json, "limit", NT_MIN(page->limit, UINT32_MAX));
    nt_json_open(json, "views", '[');
    for (size_t i = 0; i < NT_VIEW_COUNT; i++) {
        NT_CLEANUP(nt_result_deinit) nt_result result = {0};

        if (nt_report_result(report, nt_views[i], limit, true, &result) < 0)
            data->failed = true;
        else
            nt_page_put_result(&work.writer, &result, page->look,
                               level ? details[level].points : UINT32_MAX);
    }
    nt_json_close(json, ']');
    nt_page_put_tables(&work.writer);
    nt_json_close(json, '}');
    nt_page_writer_deinit(&work.writer);
    return nt_buf_status(data);
}

static void put_base64(nt_buf *out, nt_span bytes) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

    for (size_t at = 0; at < bytes.size; at += 3) {
        size_t count = NT_MIN(bytes.size - at, 3);
        uint32_t bits = 0;

        for (size_t i = 0; i < 3; i++)
            bits = bits << 8 | (i < count ? bytes.data[at + i] : 0U);
        for (size_t i = 0; i < 4; i++)
            nt_buf_put_u8(out, (uint8_t)(i <= count ? digits[bits >> (18 - 6 * i) & 63] : '='));
    }
}

/* Base64 has no character that means anything in HTML, so no text can end the data's element. */
int nt_page_wrap(nt_buf *out, nt_span json) {
    const uint8_t *mark = memmem(template, sizeof(template), DATA_MARK, strlen(DATA_MARK));
    NT_CLEANUP(nt_buf_deinit) nt_buf packed = {0};
    uLongf size = compressBound(json.size);

    assert(mark);
    if (!nt_buf_reserve(&packed, size) ||
        compress(packed.data, &size, json.data, json.size) != Z_OK)
        return -ENOMEM;
    nt_buf_put(out, template, (size_t)(mark - template));
    put_base64(out, (nt_span){packed.data, size});
    mark += strlen(DATA_MARK);
    nt_buf_put(out, mark, (size_t)(template + sizeof(template) - mark));
    return nt_buf_status(out);
}

int nt_page_render(nt_buf *out, const nt_page *page, const nt_report *report) {
    size_t start = out->size;

    for (size_t level = 0;; level++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf data = {0};

        if (put_data(&data, page, report, level) < 0 || nt_page_wrap(out, nt_buf_span(&data)) < 0)
            return -ENOMEM;
        if (out->size - start <= (page->size_max ?: NT_PAGE_SIZE_MAX) ||
            level + 1 == NT_COUNT(details))
            return 0;
        out->size = start;
    }
}
