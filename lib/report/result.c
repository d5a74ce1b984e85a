#include "lib/report/result.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

#define REMARK_SIZE_MAX 1024

static void section_deinit(nt_section *section) {
    for (size_t form = 0; form < NT_FORMS_MAX; form++) {
        for (size_t i = 0; i < section->rows[form].count; i++)
            free(section->rows[form].items[i]);
        free(section->rows[form].items);
    }
}

void nt_result_deinit(nt_result *result) {
    section_deinit(&result->host);
    for (size_t i = 0; i < result->section_count; i++)
        section_deinit(&result->sections[i]);
    free(result->sections);
    nt_dict_deinit(&result->remarks);
    nt_strings_deinit(&result->notes);
    *result = (nt_result){0};
}

size_t nt_form_width(const nt_form *form) {
    size_t count = 0;

    while (form->columns[count].key)
        count++;
    return count;
}

static size_t text_size(const nt_column *column, const nt_cell *cell) {
    return column->type == NT_CELL_TEXT && !cell->absent ? strlen(cell->text) + 1 : 0;
}

void nt_section_add(nt_section *section, size_t form, const nt_cell *cells, size_t count) {
    nt_result *result = section->result;
    const nt_column *columns = result->forms[form].columns;
    size_t size = sizeof(nt_row) + count * sizeof(*cells);

    assert(form < result->form_count && count == nt_form_width(&result->forms[form]));
    for (size_t i = 0; i < count; i++)
        size += text_size(&columns[i], &cells[i]);

    nt_row *row = malloc(size);
    if (!row || !NT_ARRAY_PUSH(&section->rows[form], row)) {
        free(row);
        result->failed = true;
        return;
    }
    *row = (nt_row){.section = section, .order = result->rows_made++};

    char *texts = (char *)&row->cells[count];
    for (size_t i = 0; i < count; i++) {
        size = text_size(&columns[i], &cells[i]);
        row->cells[i] = cells[i];
        if (size)
            row->cells[i].text = memcpy(texts, cells[i].text, size);
        texts += size;
    }
}

void nt_section_remark(nt_section *section, const char *format, ...) {
    char text[REMARK_SIZE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    nt_remark *remark =
        nt_dict_insert(&section->result->remarks, nt_span_of(text), sizeof(*remark));
    if (!remark)
        section->result->failed = true;
    else if (remark->count++ < NT_NAMED_MAX)
        remark->sections[remark->count - 1] = section;
}

static int by_rank(const void *a, const void *b) {
    const nt_row *first = *(nt_row *const *)a;
    const nt_row *second = *(nt_row *const *)b;

    if (first->cells[0].number != second->cells[0].number)
        return first->cells[0].number > second->cells[0].number ? -1 : 1;
    return first->order < second->order ? -1 : 1;
}

static int by_time(const void *a, const void *b) {
    const nt_row *first = *(nt_row *const *)a;
    const nt_row *second = *(nt_row *const *)b;

    if (first->cells[0].time != second->cells[0].time)
        return first->cells[0].time < second->cells[0].time ? -1 : 1;
    return first->order < second->order ? -1 : 1;
}

static void sort(nt_rows_list *rows, nt_form_kind kind) {
    if (rows->count && (kind == NT_FORM_RANKED || kind == NT_FORM_CHRONICLE))
        qsort(rows->items, rows->count, sizeof(nt_row *),
              kind == NT_FORM_RANKED ? by_rank : by_time);
}

void nt_section_finish(nt_section *section, size_t limit) {
    for (size_t form = 0; form < section->result->form_count; form++) {
        nt_form_kind kind = section->result->forms[form].kind;
        nt_rows_list *rows = &section->rows[form];

        sort(rows, kind);
        for (; kind == NT_FORM_RANKED && rows->count > limit; section->over_limit[form]++)
            free(rows->items[--rows->count]);
    }
}

void nt_result_note(nt_result *result, nt_buf *sentence) {
    result->failed |= nt_strings_take(&result->notes, sentence) < 0;
}

static bool append(nt_rows_list *rows, const nt_rows_list *more) {
    for (size_t i = 0; i < more->count; i++)
        if (!NT_ARRAY_PUSH(rows, more->items[i]))
            return false;
    return true;
}

bool nt_result_gather(const nt_result *result, size_t form, nt_rows_list *rows) {
    bool has_memory = form == 0 || append(rows, &result->host.rows[form]);

    for (size_t i = 0; has_memory && i < result->section_count; i++)
        has_memory = result->sections[i].folded || append(rows, &result->sections[i].rows[form]);
    sort(rows, result->forms[form].kind);
    return has_memory;
}
