/* A result as tables for a terminal. */
#include <ctype.h>

#include "lib/base/text.h"
#include "lib/report/wording.h"

#define GUTTER 2
#define STACK_INDENT "        "

/* A longer text pushes the rest of its own row aside, rather than widen every row. */
#define COLUMN_WIDTH_MAX 64

static size_t characters_in(const nt_buf *text) {
    size_t count = 0;

    for (size_t i = 0; i < text->size; i++)
        count += (text->data[i] & 0xc0) != 0x80;
    return count;
}

/* Leaves the cell in `text`, or for a NULL row the column's title. */
static void word(nt_buf *text, const nt_worded_table *table, const nt_row *row, size_t column) {
    text->size = 0;
    if (row) {
        nt_wording_cell(text, table, row, column);
        return;
    }
    for (const char *letter = table->columns[column].title; *letter; letter++)
        nt_buf_put_u8(text, (uint8_t)toupper((unsigned char)*letter));
}

static void put_line(nt_buf *out, nt_buf *text, const nt_worded_table *table, const nt_row *row,
                     const size_t *widths) {
    size_t blanks = 0;

    for (size_t column = 0; column < table->column_count; column++) {
        word(text, table, row, column);

        size_t spare = widths[column] - NT_MIN(characters_in(text), widths[column]);
        size_t before = nt_wording_is_numeric(table->columns[column].type) ? spare : 0;
        blanks += GUTTER + before;
        if (text->size) {
            nt_buf_printf(out, "%*s", (int)blanks, "");
            nt_buf_put_span(out, nt_buf_span(text));
            blanks = 0;
        }
        blanks += spare - before;
    }
    nt_buf_put_u8(out, '\n');
}

static void put_stack(nt_buf *out, const nt_worded_table *table, const nt_named_stack *stack) {
    bool cut = nt_stacks_is_cut(table->result->stacks, stack);
    size_t count = stack->count - cut;
    size_t shown = NT_MIN(count, table->look->frames);

    for (size_t i = 0; i < shown; i++) {
        const nt_frame *frame = nt_stacks_frame(table->result->stacks, stack, i);
        bool is_note = nt_span_starts_with(nt_span_of(frame->name), NT_CRASH_REPEATS);

        nt_buf_put_text(out, is_note ? STACK_INDENT : STACK_INDENT "at ");
        nt_wording_frame(out, frame);
        nt_buf_put_u8(out, '\n');
    }
    if (shown < count)
        nt_buf_printf(out, STACK_INDENT "and %zu more (--frames)\n", count - shown);
    else if (!stack->count)
        nt_buf_put_text(out, STACK_INDENT "no stack was recorded\n");
    if (cut)
        nt_buf_put_text(out, STACK_INDENT "at " NT_FRAME_CUT "\n");
}

/* The root and the steps near the end say the most, so a long path loses its middle. */
static void put_path(nt_buf *out, const nt_worded_table *table, const nt_heap_path *path) {
    size_t shown = NT_MIN(path->steps, table->look->frames);
    size_t head = (shown + 2) / 3;

    for (size_t i = 0; i < shown; i++) {
        nt_buf_put_text(out, i ? STACK_INDENT "  -> " : STACK_INDENT);
        nt_wording_step(out, path, i < head ? i : path->steps - shown + i);
        nt_buf_put_u8(out, '\n');
        if (i + 1 == head && shown < path->steps)
            nt_buf_printf(out, STACK_INDENT "  -> %zu more (--frames)\n", path->steps - shown);
    }
}

static void put_heading(nt_buf *out, const nt_worded_table *table) {
    nt_buf_put_u8(out, '\n');
    if (table->section) {
        nt_wording_process(out, table->section);
        nt_buf_put_text(out, ": ");
    }
    nt_buf_printf(out, "%s\n", table->title);
}

static void put_table(void *context, const nt_worded_table *table) {
    nt_buf *out = context;
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    size_t widths[NT_WORDED_COLUMNS_MAX] = {0};

    for (size_t column = 0; column < table->column_count; column++) {
        widths[column] = strlen(table->columns[column].title);
        for (size_t i = 0; i < table->rows->count; i++) {
            word(&text, table, table->rows->items[i], column);
            widths[column] = NT_MAX(widths[column], characters_in(&text));
        }
        widths[column] = NT_MIN(widths[column], COLUMN_WIDTH_MAX);
    }
    put_heading(out, table);
    put_line(out, &text, table, NULL, widths);
    for (size_t i = 0; i < table->rows->count; i++) {
        put_line(out, &text, table, table->rows->items[i], widths);
        if (table->stack >= 0)
            put_stack(out, table, table->rows->items[i]->cells[table->stack].stack);
        if (table->path >= 0)
            put_path(out, table, table->rows->items[i]->cells[table->path].path);
    }
    if (table->over_limit && table->omitted)
        nt_buf_printf(out, "  and %zu more (--limit all shows %zu of them)\n",
                      table->over_limit + table->omitted, table->over_limit);
    else if (table->over_limit)
        nt_buf_printf(out, "  and %zu more (--limit)\n", table->over_limit);
    else if (table->omitted)
        nt_buf_printf(out, "  and %zu more (too many to list)\n", table->omitted);
    out->failed |= text.failed;
}

void nt_result_render_text(nt_buf *out, const nt_result *result, const nt_look *look) {
    if (result->section_count && !result->by_service) {
        nt_wording_span(out, result->span, look);
        nt_buf_put_u8(out, '\n');
    }
    if (result->section_count) {
        out->failed |= nt_wording_visit(result, look, put_table, out) < 0;
        nt_buf_put_u8(out, '\n');
    }
    for (size_t i = 0; i < result->notes.count; i++) {
        nt_text_printable(out, nt_span_of(result->notes.items[i]));
        nt_buf_put_u8(out, '\n');
    }
}
