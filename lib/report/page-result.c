/*
 * A result's tables for the page, in the words that the text has. A row is
 * [process, cell..., stack or path, from, until], of which the last three only where its table
 * says so. A cell is a text, or the number of one.
 */
#include "lib/report/page-writer.h"
#include "lib/report/wording.h"

struct work {
    nt_page_writer *writer;
    size_t rows_max;
    nt_buf text;
};

static int find_time(const nt_form *form, const char *key) {
    for (int i = 0; form->kind != NT_FORM_SUMMARY && form->columns[i].key; i++)
        if (form->columns[i].type == NT_CELL_TIME && strcmp(form->columns[i].key, key) == 0)
            return i;
    return -1;
}

/* Returns the time that a row is about, so that a zoomed page can leave it out. */
static nt_interval span_of(const nt_worded_table *table, size_t index, int time) {
    const nt_row *row = table->rows->items[index];
    const nt_column *columns = table->form->columns;
    const char *title = columns[time].title ?: "";
    bool stepped = table->form->kind == NT_FORM_LISTED && strcmp(title, "From") == 0;
    int until = find_time(table->form, "until");
    nt_interval span = {row->cells[time].time, row->cells[time].time};

    if (row->cells[time].absent)
        return table->result->span;
    if (until >= 0 && !row->cells[until].absent)
        span.until = row->cells[until].time;
    else if (stepped && index + 1 < table->rows->count)
        span.until = table->rows->items[index + 1]->cells[time].time - NT_MILLISECOND;
    else if (stepped || strcmp(title, "Since") == 0)
        span.until = row->section->span.until;
    else if (columns[0].type == NT_CELL_DURATION)
        span.until = nt_time_clamp(span.from + (int64_t)NT_MIN(row->cells[0].number, NT_TIME_MAX));
    return span;
}

static void put_cell(struct work *work, const nt_worded_table *table, const nt_row *row,
                     size_t column) {
    nt_json *json = &work->writer->json;

    nt_wording_cell(&work->text, table, row, column);
    if (table->columns[column].type <= NT_CELL_TIME || work->text.failed) {
        nt_json_drain(json, NULL, &work->text);
        return;
    }
    nt_json_number(json, NULL, nt_page_text(work->writer, nt_buf_span(&work->text)));
    nt_buf_clear(&work->text);
}

static void put_row(struct work *work, const nt_worded_table *table, size_t index, int time) {
    const nt_row *row = table->rows->items[index];
    nt_json *json = &work->writer->json;

    nt_json_open(json, NULL, '[');
    if (row->section == &table->result->host)
        nt_json_null(json, NULL);
    else
        nt_json_number(json, NULL, (uint64_t)(row->section - table->result->sections));
    for (size_t column = 0; column < table->column_count; column++)
        put_cell(work, table, row, column);
    if (table->stack >= 0)
        nt_json_number(
            json, NULL,
            nt_page_stack(work->writer, table->result->stacks, row->cells[table->stack].stack));
    else if (table->path >= 0)
        nt_result_render_path(json, NULL, row->cells[table->path].path);
    if (time >= 0) {
        nt_interval span = span_of(table, index, time);

        nt_page_put_time(work->writer, NULL, span.from);
        nt_page_put_time(work->writer, NULL, span.until);
    }
    nt_json_close(json, ']');
}

static void put_table(void *context, const nt_worded_table *table) {
    struct work *work = context;
    nt_json *json = &work->writer->json;
    int time = find_time(table->form, "time");
    size_t max = table->section ? work->rows_max : work->rows_max * table->result->section_count;
    size_t count = NT_MIN(table->rows->count, NT_MAX(max, work->rows_max));

    nt_json_open(json, NULL, '{');
    nt_json_text(json, "title", table->title);
    if (table->section)
        nt_json_number(json, "process", (uint64_t)(table->section - table->result->sections));
    nt_json_number(json, "omitted",
                   table->omitted + table->over_limit + table->rows->count - count);
    nt_json_bool(json, "timed", time >= 0);
    if (table->stack >= 0 || table->path >= 0)
        nt_json_text(json, "lines", table->stack >= 0 ? "Stack" : "Held by");
    nt_json_open(json, "columns", '[');
    for (size_t i = 0; i < table->column_count; i++) {
        nt_json_open(json, NULL, '[');
        nt_json_text(json, NULL, table->columns[i].title);
        nt_json_number(json, NULL, nt_wording_is_numeric(table->columns[i].type));
        nt_json_close(json, ']');
    }
    nt_json_close(json, ']');
    nt_json_open(json, "rows", '[');
    for (size_t i = 0; i < count; i++)
        put_row(work, table, i, time);
    nt_json_close(json, ']');
    nt_json_close(json, '}');
}

void nt_page_put_result(nt_page_writer *writer, const nt_result *result, const nt_look *look,
                        size_t rows_max) {
    struct work work = {writer, .rows_max = rows_max};
    nt_json *json = &writer->json;

    nt_json_open(json, NULL, '{');
    nt_json_text(json, "name", result->name);
    nt_json_open(json, "tables", '[');
    if (nt_wording_visit(result, look, put_table, &work) < 0)
        json->out->failed = true;
    nt_json_close(json, ']');
    nt_json_open(json, "notes", '[');
    for (size_t i = 0; i < result->notes.count; i++)
        nt_json_text(json, NULL, result->notes.items[i]);
    nt_json_close(json, ']');
    nt_json_close(json, '}');
    nt_buf_deinit(&work.text);
}
