#include "lib/report/wording.h"

#include <inttypes.h>
#include <math.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/report/stuck.h"

#define TEXT_SIZE_MAX 300
#define NAME_SIZE_MAX 48
#define PLACE_SIZE_MAX 128
#define EXAMPLE_SIZE_MAX 60

enum {
    SOURCE_PID = -1,
    SOURCE_NAME = -2,
    SOURCE_RECORDED = -3,
    SOURCE_LOST = -4,
};

static void put_cut(nt_buf *out, nt_span text, size_t limit) {
    nt_text_printable(out, nt_text_prefix(text, limit));
    if (text.size > limit)
        nt_buf_put_text(out, "...");
}

void nt_wording_method(nt_buf *out, const nt_frame *frame) {
    put_cut(out, nt_span_of(frame->readable), TEXT_SIZE_MAX);
}

void nt_wording_location(nt_buf *out, const nt_frame *frame) {
    /* A native function's full name begins with its file's, unless that is all there is to it. */
    if (frame->kind != NT_CODE_MANAGED && *frame->module &&
        strcmp(frame->name, frame->readable) != 0) {
        nt_buf_put_text(out, " (in ");
        put_cut(out, nt_span_of(frame->module), TEXT_SIZE_MAX);
        nt_buf_put_u8(out, ')');
    }
    if (!frame->file)
        return;
    nt_buf_put_text(out, " (from ");
    put_cut(out, nt_span_of(frame->file), TEXT_SIZE_MAX);
    nt_buf_printf(out, ":%" PRIu32 ")", frame->line);
}

void nt_wording_frame(nt_buf *out, const nt_frame *frame) {
    nt_wording_method(out, frame);
    nt_wording_location(out, frame);
}

void nt_wording_name(nt_buf *out, const nt_section *section) {
    put_cut(out, nt_span_of(*section->name ? section->name : "[unnamed]"), NAME_SIZE_MAX);
    if (section->place) {
        nt_buf_put_text(out, NT_PLACE_JOINT);
        put_cut(out, nt_span_of(section->place), PLACE_SIZE_MAX);
    }
}

void nt_wording_process(nt_buf *out, const nt_section *section) {
    nt_wording_name(out, section);
    if (!section->result->by_service)
        nt_buf_printf(out, " (pid %" PRIu64 ")", section->pid);
}

void nt_wording_step(nt_buf *out, const nt_heap_path *path, size_t index) {
    while (path->steps > index + 1)
        path = path->parent;
    if (path->type)
        put_cut(out, nt_span_of(path->type->name), TEXT_SIZE_MAX);
    else
        put_cut(out, nt_span_of(path->parent ? "..." : path->root->name), TEXT_SIZE_MAX);
    nt_buf_put_text(out, path->repeats ? " (repeated)" : "");
}

void nt_wording_share(nt_buf *out, double share) {
    if (share > 0 && share < 0.0005)
        nt_buf_put_text(out, "<0.1%");
    else
        nt_buf_printf(out, share > 0 ? "%.1f%%" : "%.0f%%", 100 * share);
}

static int64_t zone_at(const nt_look *look, int64_t utc) {
    return look->zone ? look->zone(utc) : 0;
}

static nt_date local_date(const nt_look *look, int64_t utc) {
    return nt_date_from_utc(nt_time_clamp(utc + zone_at(look, utc)));
}

static bool same_day(nt_date a, nt_date b) {
    return a.year == b.year && a.month == b.month && a.day == b.day;
}

static void put_moment(nt_buf *out, nt_date date, bool with_day) {
    if (with_day)
        nt_buf_printf(out, "%04d-%02d-%02d ", date.year, date.month, date.day);
    nt_buf_printf(out, "%02d:%02d:%02d", date.hour, date.minute, date.second);
}

static void put_offset(nt_buf *out, const nt_look *look, int64_t utc) {
    int64_t zone = zone_at(look, utc) / NT_MINUTE;

    if (zone)
        nt_buf_printf(out, " %c%02lld:%02lld", zone < 0 ? '-' : '+', llabs(zone) / 60,
                      llabs(zone) % 60);
    else
        nt_buf_put_text(out, " UTC");
}

void nt_wording_moment(nt_buf *out, int64_t utc, const nt_look *look) {
    put_moment(out, local_date(look, utc), true);
    put_offset(out, look, utc);
}

void nt_wording_span(nt_buf *out, nt_interval span, const nt_look *look) {
    nt_date from = local_date(look, span.from);
    nt_date until = local_date(look, span.until);
    char text[NT_UNITS_TEXT_SIZE];

    put_moment(out, from, true);
    if (zone_at(look, span.from) != zone_at(look, span.until))
        put_offset(out, look, span.from);
    nt_buf_put_text(out, " to ");
    put_moment(out, until, !same_day(from, until));
    put_offset(out, look, span.until);
    nt_buf_printf(out, " (%s)", nt_format_duration(span.until - span.from, text));
}

/* The day and the offset are left out if both ends of the report have the same. */
static void put_time(nt_buf *out, const nt_worded_table *table, int64_t utc) {
    nt_date date = local_date(table->look, utc);

    put_moment(out, date,
               !same_day(date, local_date(table->look, table->result->span.from)) ||
                   !same_day(date, local_date(table->look, table->result->span.until)));
    nt_buf_printf(out, ".%03d", date.nanosecond / (int)NT_MILLISECOND);
    if (zone_at(table->look, utc) != zone_at(table->look, table->result->span.from) ||
        zone_at(table->look, utc) != zone_at(table->look, table->result->span.until))
        put_offset(out, table->look, utc);
}

static void put_threads(nt_buf *out, const nt_thread_group *group) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    nt_stuck_put_threads(&text, group);
    put_cut(out, nt_buf_span(&text), TEXT_SIZE_MAX);
    out->failed |= text.failed;
}

static void put_value(nt_buf *out, const nt_worded_table *table, nt_cell_type type,
                      const nt_cell *cell) {
    char text[NT_UNITS_TEXT_SIZE];

    switch (type) {
    case NT_CELL_COUNT:
        nt_buf_printf(out, "%" PRIu64, cell->number);
        break;
    case NT_CELL_DURATION:
        nt_buf_put_text(out, nt_format_duration((int64_t)NT_MIN(cell->number, NT_TIME_MAX), text));
        break;
    case NT_CELL_BYTES:
        nt_buf_put_text(out, nt_format_size(cell->number, text));
        break;
    case NT_CELL_SHARE:
        nt_wording_share(out, cell->real);
        break;
    case NT_CELL_REAL:
        nt_buf_printf(out, fabs(cell->real) >= 1e3 && fabs(cell->real) < 1e15 ? "%.0f" : "%.4g",
                      cell->real);
        break;
    case NT_CELL_TIME:
        put_time(out, table, cell->time);
        break;
    case NT_CELL_TEXTS:
        for (const char *const *each = cell->texts; *each; each++) {
            nt_buf_put_text(out, each == cell->texts ? "" : " | ");
            put_cut(out, nt_span_of(*each), EXAMPLE_SIZE_MAX);
        }
        break;
    case NT_CELL_THREADS:
        put_threads(out, cell->group);
        break;
    case NT_CELL_FLAG:
        nt_buf_put_text(out, cell->number ? "yes" : "no");
        break;
    case NT_CELL_METHOD:
        nt_wording_frame(out, cell->frame);
        break;
    default:
        put_cut(out, nt_span_of(cell->text), TEXT_SIZE_MAX);
    }
}

void nt_wording_cell(nt_buf *out, const nt_worded_table *table, const nt_row *row, size_t column) {
    const nt_section *section = row->section;
    int source = table->columns[column].source;

    if (source == SOURCE_PID && section == &table->result->host)
        nt_buf_put_u8(out, '-');
    else if (source == SOURCE_PID || source == SOURCE_LOST)
        nt_buf_printf(out, "%" PRIu64, source == SOURCE_PID ? section->pid : section->lost);
    else if (source == SOURCE_NAME)
        nt_wording_name(out, section);
    else if (source == SOURCE_RECORDED)
        nt_buf_put_text(out, nt_recorded_name(section->recorded));
    else if (row->cells[source].doubtful || row->cells[source].absent)
        nt_buf_put_u8(out, row->cells[source].doubtful ? '?' : '-');
    else
        put_value(out, table, table->columns[column].type, &row->cells[source]);
}

static void add_column(nt_worded_table *table, const char *title, nt_cell_type type, int source) {
    table->columns[table->column_count++] = (nt_worded_column){title, type, source};
}

static bool is_needed(const nt_column *column, size_t index, const nt_rows_list *rows) {
    for (size_t i = 0; column->optional && i < rows->count; i++)
        if (!rows->items[i]->cells[index].absent && rows->items[i]->cells[index].number)
            return true;
    return !column->optional;
}

static void choose_columns(nt_worded_table *table, const nt_form *form) {
    int process_at = form->kind == NT_FORM_CHRONICLE ? 1 : 0;

    table->form = form;
    table->title = form->title;
    table->stack = table->path = -1;
    for (int i = 0; form->columns[i].key; i++) {
        if (!table->section && i == process_at && table->result->by_service) {
            add_column(table, "Service", NT_CELL_TEXT, SOURCE_NAME);
        } else if (!table->section && i == process_at) {
            add_column(table, "PID", NT_CELL_COUNT, SOURCE_PID);
            add_column(table, "Process", NT_CELL_TEXT, SOURCE_NAME);
        }
        if (form->columns[i].type == NT_CELL_STACK)
            table->stack = i;
        else if (form->columns[i].type == NT_CELL_PATH)
            table->path = i;
        else if (form->columns[i].title && is_needed(&form->columns[i], (size_t)i, table->rows))
            add_column(table, form->columns[i].title, form->columns[i].type, i);
    }
    if (form->kind != NT_FORM_SUMMARY || table->result->by_service)
        return;
    add_column(table, "Lost", NT_CELL_COUNT, SOURCE_LOST);
    if (table->result->has_topic)
        add_column(table, "Recorded", NT_CELL_TEXT, SOURCE_RECORDED);
}

static bool is_joint(const nt_form *form) {
    return form->kind == NT_FORM_SUMMARY || form->kind == NT_FORM_CHRONICLE;
}

int nt_wording_visit(const nt_result *result, const nt_look *look,
                     void (*put)(void *context, const nt_worded_table *table), void *context) {
    int r = 0;

    for (size_t form = 0; form < result->form_count; form++) {
        nt_rows_list rows = {0};
        nt_worded_table table = {.result = result, .look = look, .rows = &rows};

        if (is_joint(&result->forms[form]) && !nt_result_gather(result, form, &rows))
            r = -ENOMEM;
        choose_columns(&table, &result->forms[form]);
        if (rows.count)
            put(context, &table);
        free(rows.items);
    }
    for (size_t i = 0; i < result->section_count; i++) {
        for (size_t form = 0; form < result->form_count; form++) {
            nt_worded_table table = {.result = result,
                                     .look = look,
                                     .section = &result->sections[i],
                                     .rows = &result->sections[i].rows[form],
                                     .omitted = result->sections[i].omitted[form],
                                     .over_limit = result->sections[i].over_limit[form]};

            choose_columns(&table, &result->forms[form]);
            if (!is_joint(&result->forms[form]) && table.title && table.rows->count &&
                !result->sections[i].folded)
                put(context, &table);
        }
    }
    return r;
}
