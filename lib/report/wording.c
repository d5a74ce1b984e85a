#include "lib/report/wording.h"

#include <inttypes.h>
#include <math.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define TEXT_SIZE_MAX 300
#define NAME_SIZE_MAX 48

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

void nt_wording_frame(nt_buf *out, const nt_frame *frame) {
    put_cut(out, (nt_span){(const uint8_t *)frame->name, frame->plain_size}, TEXT_SIZE_MAX);
}

static void put_name(nt_buf *out, const nt_section *section) {
    put_cut(out, nt_span_of(*section->name ? section->name : "[unnamed]"), NAME_SIZE_MAX);
}

void nt_wording_process(nt_buf *out, const nt_section *section) {
    put_name(out, section);
    nt_buf_printf(out, " (pid %" PRIu64 ")", section->pid);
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

void nt_wording_span(nt_buf *out, nt_interval span, const nt_look *look) {
    nt_date from = local_date(look, span.from);
    nt_date until = local_date(look, span.until);
    int64_t zone = zone_at(look, span.until) / NT_MINUTE;
    char text[NT_UNITS_TEXT_SIZE];

    put_moment(out, from, true);
    nt_buf_put_text(out, " to ");
    put_moment(out, until, !same_day(from, until));
    if (zone)
        nt_buf_printf(out, " %c%02lld:%02lld", zone < 0 ? '-' : '+', llabs(zone) / 60,
                      llabs(zone) % 60);
    else
        nt_buf_put_text(out, " UTC");
    nt_buf_printf(out, " (%s)", nt_format_duration(span.until - span.from, text));
}

/* The day goes without saying where the whole report lies in it. */
static void put_time(nt_buf *out, const nt_worded_table *table, int64_t utc) {
    nt_date date = local_date(table->look, utc);

    put_moment(out, date,
               !same_day(date, local_date(table->look, table->sheet->span.from)) ||
                   !same_day(date, local_date(table->look, table->sheet->span.until)));
    nt_buf_printf(out, ".%03d", date.nanosecond / (int)NT_MILLISECOND);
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

    if (source == SOURCE_PID && section == &table->sheet->host)
        nt_buf_put_u8(out, '-');
    else if (source == SOURCE_PID || source == SOURCE_LOST)
        nt_buf_printf(out, "%" PRIu64, source == SOURCE_PID ? section->pid : section->lost);
    else if (source == SOURCE_NAME)
        put_name(out, section);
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

static void choose_columns(nt_worded_table *table, const nt_form *form) {
    int process_at = form->kind == NT_FORM_CHRONICLE ? 1 : 0;

    table->title = form->title;
    table->stack = -1;
    for (int i = 0; form->columns[i].key; i++) {
        if (!table->section && i == process_at) {
            add_column(table, "PID", NT_CELL_COUNT, SOURCE_PID);
            add_column(table, "Process", NT_CELL_TEXT, SOURCE_NAME);
        }
        if (form->columns[i].type == NT_CELL_STACK)
            table->stack = i;
        else if (form->columns[i].title)
            add_column(table, form->columns[i].title, form->columns[i].type, i);
    }
    if (form->kind != NT_FORM_SUMMARY)
        return;
    add_column(table, "Lost", NT_CELL_COUNT, SOURCE_LOST);
    if (table->sheet->has_topic)
        add_column(table, "Recorded", NT_CELL_TEXT, SOURCE_RECORDED);
}

static bool is_joint(const nt_form *form) {
    return form->kind == NT_FORM_SUMMARY || form->kind == NT_FORM_CHRONICLE;
}

void nt_wording_visit(nt_buf *out, const nt_sheet *sheet, const nt_look *look,
                      void (*put)(nt_buf *out, const nt_worded_table *table)) {
    for (size_t form = 0; form < sheet->form_count; form++) {
        nt_rows_list rows = {0};
        nt_worded_table table = {.sheet = sheet, .look = look, .rows = &rows};

        if (is_joint(&sheet->forms[form]) && !nt_sheet_gather(sheet, form, &rows))
            out->failed = true;
        choose_columns(&table, &sheet->forms[form]);
        if (rows.count)
            put(out, &table);
        free(rows.items);
    }
    for (size_t i = 0; i < sheet->section_count; i++) {
        for (size_t form = 0; form < sheet->form_count; form++) {
            nt_worded_table table = {.sheet = sheet,
                                     .look = look,
                                     .section = &sheet->sections[i],
                                     .rows = &sheet->sections[i].rows[form],
                                     .omitted = sheet->sections[i].omitted[form]};

            choose_columns(&table, &sheet->forms[form]);
            if (!is_joint(&sheet->forms[form]) && table.title && table.rows->count)
                put(out, &table);
        }
    }
}
