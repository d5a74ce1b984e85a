/* A sheet's worded tables as JSON, for the page's script. */
#include "lib/report/json.h"
#include "lib/report/wording.h"

static void put_row(nt_buf *out, nt_buf *text, const nt_worded_table *table, const nt_row *row) {
    nt_json_open(out, NULL, '{');
    if (row->section != &table->sheet->host)
        nt_json_number(out, "process", (uint64_t)(row->section - table->sheet->sections));
    nt_json_open(out, "cells", '[');
    for (size_t column = 0; column < table->column_count; column++) {
        nt_wording_cell(text, table, row, column);
        nt_json_drain(out, NULL, text);
    }
    nt_buf_put_u8(out, ']');
    if (table->stack >= 0) {
        const nt_named_stack *stack = row->cells[table->stack].stack;

        nt_json_open(out, "stack", '[');
        for (size_t i = 0; i < stack->count; i++)
            nt_json_number(out, NULL, stack->frames[i]);
        nt_buf_put_u8(out, ']');
    }
    nt_buf_put_u8(out, '}');
}

static void put_table(nt_buf *out, const nt_worded_table *table) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    nt_json_open(out, NULL, '{');
    nt_json_text(out, "title", table->title);
    if (table->section)
        nt_json_number(out, "process", (uint64_t)(table->section - table->sheet->sections));
    nt_json_number(out, "omitted", table->omitted);
    nt_json_open(out, "columns", '[');
    for (size_t i = 0; i < table->column_count; i++) {
        nt_json_open(out, NULL, '{');
        nt_json_text(out, "title", table->columns[i].title);
        nt_json_number(out, "numeric", nt_wording_is_numeric(table->columns[i].type));
        nt_buf_put_u8(out, '}');
    }
    nt_buf_put_u8(out, ']');
    nt_json_open(out, "rows", '[');
    for (size_t i = 0; i < table->rows->count; i++)
        put_row(out, &text, table, table->rows->items[i]);
    nt_buf_put_text(out, "]}");
}

void nt_render_sheet_page(nt_buf *out, const nt_sheet *sheet, const nt_look *look) {
    nt_json_open(out, NULL, '{');
    nt_json_text(out, "name", sheet->name);
    nt_json_open(out, "tables", '[');
    nt_wording_visit(out, sheet, look, put_table);
    nt_buf_put_u8(out, ']');
    nt_json_open(out, "notes", '[');
    for (size_t i = 0; i < sheet->notes.count; i++)
        nt_json_text(out, NULL, sheet->notes.items[i]);
    nt_buf_put_text(out, "]}");
}
