/* Turns the cells of a result's tables into text, which both the terminal and the page show. */
#pragma once

#include "lib/heap/paths.h"
#include "lib/report/render.h"

/* Besides its form's, a table may have columns for the process, `recorded` and `lost`. */
#define NT_WORDED_COLUMNS_MAX (NT_COLUMNS_MAX + 4)

typedef struct nt_worded_column {
    const char *title;
    nt_cell_type type;
    int source; /* the cell's index, or one of wording.c's negative codes */
} nt_worded_column;

/* Borrowed for the call. */
typedef struct nt_worded_table {
    const nt_result *result;
    const nt_look *look;
    const nt_section *section; /* NULL if the table is about all processes */
    const nt_form *form;
    const char *title;
    nt_worded_column columns[NT_WORDED_COLUMNS_MAX];
    size_t column_count;
    int stack; /* the index of the cell with a stack, which is no column; negative for none */
    int path;  /* the same for a path */
    const nt_rows_list *rows;
    size_t omitted, over_limit; /* These are as in nt_section. */
} nt_worded_table;

/* Calls `put` for each table that has rows: those about all processes, then each process's. */
int nt_wording_visit(const nt_result *result, const nt_look *look,
                     void (*put)(void *context, const nt_worded_table *table), void *context);

/* These append text that is free of control characters. */
void nt_wording_cell(nt_buf *out, const nt_worded_table *table, const nt_row *row, size_t column);
void nt_wording_name(nt_buf *out, const nt_section *section);
void nt_wording_method(nt_buf *out, const nt_frame *frame);
void nt_wording_location(nt_buf *out, const nt_frame *frame); /* nothing if it is unknown */
void nt_wording_frame(nt_buf *out, const nt_frame *frame);    /* those two together */
void nt_wording_process(nt_buf *out, const nt_section *section);
void nt_wording_step(nt_buf *out, const nt_heap_path *path, size_t index); /* 0 is the root */
void nt_wording_share(nt_buf *out, double share);

/* Appends a time such as "2026-12-25 03:10:00 +01:00". */
void nt_wording_moment(nt_buf *out, int64_t utc, const nt_look *look);

/* Appends a range such as "2026-12-25 03:10:00 to 03:15:00 +01:00 (5 min)". */
void nt_wording_span(nt_buf *out, nt_interval span, const nt_look *look);

/* Whether such a column is aligned to the right. Those types come first in their enum. */
static inline bool nt_wording_is_numeric(nt_cell_type type) {
    return type < NT_CELL_TIME;
}
