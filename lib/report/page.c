#include "lib/report/page.h"

#include <assert.h>

#include "lib/report/json.h"
#include "lib/report/wording.h"

#define DATA_MARK "@DATA@"

/* The lighter stacks of a larger profile are drawn as one. */
#define FLAME_STACKS_MAX 3000

static const uint8_t template[] = {
#include "lib/report/page.inc"
};

static const struct {
    const char *name;
    nt_topic topic; /* NT_TOPICS if it has none */
} tracks[NT_TRACKS] = {
    [NT_TRACK_PAUSES] = {"pauses", NT_TOPIC_GC},
    [NT_TRACK_HEAP] = {"heap", NT_TOPIC_GC},
    [NT_TRACK_EXCEPTIONS] = {"exceptions", NT_TOPIC_EXCEPTIONS},
    [NT_TRACK_LOCKS] = {"locks", NT_TOPIC_LOCKS},
    [NT_TRACK_STARVATION] = {"starvation", NT_TOPIC_THREAD_POOL},
    [NT_TRACK_CPU] = {"cpu", NT_TOPICS},
    [NT_TRACK_RSS] = {"rss", NT_TOPICS},
    [NT_TRACK_THROTTLING] = {"throttling", NT_TOPICS},
    [NT_TRACK_LOSS] = {"loss", NT_TOPICS},
};

static const char *const flames[NT_FLAMES] = {
    [NT_FLAME_THREAD_TIME] = "time",      [NT_FLAME_ALLOCATIONS] = "allocations",
    [NT_FLAME_LOCKS] = "locks",           [NT_FLAME_HANDLE_WAITS] = "waits",
    [NT_FLAME_EXCEPTIONS] = "exceptions",
};

/* Times on the page are milliseconds since the report's start. */
static void put_time(nt_buf *out, const char *key, const nt_report *report, int64_t utc) {
    nt_json_key(out, key);
    nt_buf_printf(out, "%.3f", (double)(utc - report->span.from) / (double)NT_MILLISECOND);
}

static void put_breaks(nt_buf *out, const nt_report *report, const nt_subject *subject,
                       nt_topic topic) {
    nt_interval span = subject->span;
    nt_recorded recorded = nt_subject_recorded(subject, topic);

    nt_json_text(out, "recorded", nt_recorded_name(recorded));
    nt_json_open(out, "breaks", '[');
    for (nt_interval off; recorded != NT_RECORDED_YES &&
                          nt_schedule_find_break(&subject->schedule, topic, span, &off);
         span.from = off.until) {
        nt_json_open(out, NULL, '[');
        put_time(out, NULL, report, off.from);
        put_time(out, NULL, report, off.until);
        nt_buf_put_u8(out, ']');
    }
    nt_buf_put_u8(out, ']');
}

static void put_track(nt_buf *out, const nt_report *report, const nt_subject *subject,
                      nt_track track) {
    const nt_series *series = &subject->tracks[track];

    nt_json_open(out, tracks[track].name, '{');
    if (tracks[track].topic != NT_TOPICS)
        put_breaks(out, report, subject, tracks[track].topic);
    nt_json_number(out, "width", (uint64_t)(nt_series_width(series) / NT_MILLISECOND));
    nt_json_open(out, "points", '[');
    for (size_t i = 0; i < series->points.count; i++) {
        nt_json_open(out, NULL, '[');
        put_time(out, NULL, report, series->points.items[i].time);
        nt_json_number(out, NULL, series->points.items[i].count);
        nt_json_number(out, NULL, series->points.items[i].sum);
        nt_json_number(out, NULL, series->points.items[i].max);
        nt_buf_put_u8(out, ']');
    }
    nt_buf_put_text(out, "]}");
}

static int by_weight(const void *a, const void *b) {
    const nt_profile_entry *first = *(const nt_profile_entry *const *)a;
    const nt_profile_entry *second = *(const nt_profile_entry *const *)b;

    if (first->weight != second->weight)
        return first->weight > second->weight ? -1 : 1;
    if (first->stack != second->stack)
        return first->stack->id < second->stack->id ? -1 : 1;
    return strcmp(first->label, second->label);
}

/* Each stack is its weight, its label, and its frames from the innermost. */
static void put_flame(nt_buf *out, const char *name, const nt_profile *profile) {
    const nt_profile_entry **entries = calloc(profile->entries.count + 1, sizeof(*entries));
    size_t count = 0;

    if (!entries) {
        out->failed = true;
        return;
    }
    for (const nt_profile_entry *entry = NULL; (entry = nt_profile_next(profile, entry));)
        entries[count++] = entry;
    qsort(entries, count, sizeof(*entries), by_weight);
    nt_json_open(out, name, '{');
    nt_json_number(out, "total", profile->weight);
    nt_json_open(out, "stacks", '[');
    for (size_t i = 0; i < NT_MIN(count, FLAME_STACKS_MAX); i++) {
        nt_json_open(out, NULL, '[');
        nt_json_number(out, NULL, entries[i]->weight);
        nt_json_text(out, NULL, entries[i]->label);
        for (size_t depth = 0; depth < entries[i]->stack->count; depth++)
            nt_json_number(out, NULL, entries[i]->stack->frames[depth]);
        nt_buf_put_u8(out, ']');
    }
    nt_buf_put_text(out, "]}");
    free(entries);
}

static void put_findings(nt_buf *out, const nt_report *report, const nt_subject *subject) {
    nt_json_open(out, "findings", '[');
    for (size_t i = 0; subject && i < subject->findings.count; i++) {
        nt_json_open(out, NULL, '{');
        put_time(out, "time", report, subject->findings.items[i].time);
        nt_json_text(out, "kind", subject->findings.items[i].kind);
        nt_json_text(out, "text", subject->findings.items[i].text);
        nt_buf_put_u8(out, '}');
    }
    nt_buf_put_u8(out, ']');
}

static void put_process(nt_buf *out, const nt_report *report, const nt_subject *subject) {
    nt_json_open(out, NULL, '{');
    nt_json_number(out, "pid", subject->process->identity.pid);
    nt_json_text(out, "name", nt_process_name(subject->process));
    put_time(out, "from", report, subject->span.from);
    put_time(out, "until", report, subject->span.until);
    put_findings(out, report, subject);
    nt_json_open(out, "tracks", '{');
    for (nt_track track = 0; track < NT_TRACKS; track++)
        put_track(out, report, subject, track);
    nt_buf_put_u8(out, '}');
    nt_json_open(out, "flames", '{');
    for (size_t i = 0; i < NT_FLAMES; i++)
        if (subject->flames[i].weight)
            put_flame(out, flames[i], &subject->flames[i]);
    nt_buf_put_text(out, "}}");
}

static void put_frames(nt_buf *out, const nt_stacks *stacks) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    nt_json_open(out, "frames", '[');
    for (size_t i = 0; i < stacks->frames.count; i++) {
        nt_wording_frame(&text, stacks->frames.items[i]);
        nt_json_drain(out, NULL, &text);
    }
    nt_buf_put_u8(out, ']');
}

static void put_views(nt_buf *out, const nt_report *report, size_t limit, const nt_look *look) {
    nt_json_open(out, "views", '[');
    for (size_t i = 0; i < NT_VIEW_COUNT; i++) {
        NT_CLEANUP(nt_sheet_deinit) nt_sheet sheet = {0};

        if (nt_report_sheet(report, nt_views[i], limit, &sheet) < 0)
            out->failed = true;
        else
            nt_render_sheet_page(out, &sheet, look);
    }
    nt_buf_put_u8(out, ']');
}

static void put_heading(nt_buf *out, const nt_report *report, const char *host,
                        const nt_look *look) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    int64_t local = report->span.from + (look->zone ? look->zone(report->span.from) : 0);

    nt_json_text(out, "host", host ? host : "");
    if (report->subjects.count)
        nt_wording_span(&text, report->span, look);
    nt_json_drain(out, "span", &text);
    nt_json_key(out, "origin"); /* what local clocks showed at the start, as if that were UTC */
    nt_buf_printf(out, "%.3f", (double)local / (double)NT_MILLISECOND);
    put_time(out, "length", report, report->span.until);
}

/* No string can end the script element that holds the data, or open a comment in it. */
static void put_inert(nt_buf *out, nt_span json) {
    for (size_t i = 0; i < json.size; i++) {
        if (json.data[i] == '<')
            nt_buf_put_text(out, "\\u003c");
        else
            nt_buf_put_u8(out, json.data[i]);
    }
}

int nt_page_render(nt_buf *out, const nt_report *report, const char *host, size_t limit,
                   const nt_look *look) {
    const uint8_t *mark = memmem(template, sizeof(template), DATA_MARK, strlen(DATA_MARK));
    NT_CLEANUP(nt_buf_deinit) nt_buf data = {0};

    assert(mark);
    nt_buf_put_u8(&data, '{');
    put_heading(&data, report, host, look);
    put_findings(&data, report, report->host);
    nt_json_open(&data, "processes", '[');
    for (size_t i = 0; i < report->subjects.count; i++)
        put_process(&data, report, report->subjects.items[i]);
    nt_buf_put_u8(&data, ']');
    put_frames(&data, &report->setting.stacks);
    put_views(&data, report, limit, look);
    nt_buf_put_u8(&data, '}');

    nt_buf_put(out, template, (size_t)(mark - template));
    put_inert(out, nt_buf_span(&data));
    mark += strlen(DATA_MARK);
    nt_buf_put(out, mark, (size_t)(template + sizeof(template) - mark));
    return data.failed ? -ENOMEM : nt_buf_status(out);
}
