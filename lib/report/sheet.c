#include "lib/report/sheet.h"

#include <assert.h>

static void section_deinit(nt_section *section) {
    for (size_t form = 0; form < NT_FORMS_MAX; form++) {
        for (size_t i = 0; i < section->rows[form].count; i++)
            free(section->rows[form].items[i]);
        free(section->rows[form].items);
    }
}

void nt_sheet_deinit(nt_sheet *sheet) {
    section_deinit(&sheet->host);
    for (size_t i = 0; i < sheet->section_count; i++)
        section_deinit(&sheet->sections[i]);
    free(sheet->sections);
    nt_strings_deinit(&sheet->notes);
    *sheet = (nt_sheet){0};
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
    nt_sheet *sheet = section->sheet;
    const nt_column *columns = sheet->forms[form].columns;
    size_t size = sizeof(nt_row) + count * sizeof(*cells);

    assert(form < sheet->form_count && count == nt_form_width(&sheet->forms[form]));
    for (size_t i = 0; i < count; i++)
        size += text_size(&columns[i], &cells[i]);

    nt_row *row = malloc(size);
    if (!row || !NT_ARRAY_PUSH(&section->rows[form], row)) {
        free(row);
        sheet->failed = true;
        return;
    }
    *row = (nt_row){.section = section, .order = sheet->rows_made++};

    char *texts = (char *)&row->cells[count];
    for (size_t i = 0; i < count; i++) {
        size = text_size(&columns[i], &cells[i]);
        row->cells[i] = cells[i];
        if (size)
            row->cells[i].text = memcpy(texts, cells[i].text, size);
        texts += size;
    }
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
    for (size_t form = 0; form < section->sheet->form_count; form++) {
        nt_form_kind kind = section->sheet->forms[form].kind;
        nt_rows_list *rows = &section->rows[form];

        sort(rows, kind);
        for (; kind == NT_FORM_RANKED && rows->count > limit; section->omitted[form]++)
            free(rows->items[--rows->count]);
    }
}

void nt_sheet_note(nt_sheet *sheet, nt_buf *sentence) {
    sheet->failed |= nt_strings_take(&sheet->notes, sentence) < 0;
}

static bool append(nt_rows_list *rows, const nt_rows_list *more) {
    for (size_t i = 0; i < more->count; i++)
        if (!NT_ARRAY_PUSH(rows, more->items[i]))
            return false;
    return true;
}

bool nt_sheet_gather(const nt_sheet *sheet, size_t form, nt_rows_list *rows) {
    bool done = form == 0 || append(rows, &sheet->host.rows[form]);

    for (size_t i = 0; done && i < sheet->section_count; i++)
        done = append(rows, &sheet->sections[i].rows[form]);
    sort(rows, sheet->forms[form].kind);
    return done;
}
