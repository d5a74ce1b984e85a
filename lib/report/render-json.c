/* A sheet as JSON, for programs. */
#include <inttypes.h>
#include <math.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/decode/scalar.h"
#include "lib/report/json.h"
#include "lib/report/render.h"

static void put_stack(nt_buf *out, const nt_sheet *sheet, const nt_named_stack *stack) {
    nt_buf_put_u8(out, '[');
    for (size_t i = 0; i < stack->count; i++)
        nt_json_text(out, NULL, nt_stacks_frame(sheet->stacks, stack, i)->name);
    nt_buf_put_u8(out, ']');
}

static void put_member(nt_buf *out, const nt_sheet *sheet, const char *key, nt_cell_type type,
                       nt_cell cell) {
    bool is_real = type == NT_CELL_SHARE || type == NT_CELL_REAL;
    char time[NT_RFC3339_SIZE];

    nt_json_key(out, key);
    if (cell.absent || (is_real && !isfinite(cell.real)))
        nt_buf_put_text(out, "null");
    else if (is_real)
        nt_scalar_put_real(out, cell.real);
    else if (type == NT_CELL_DURATION)
        nt_scalar_put_real(out, (double)cell.number / (double)NT_MILLISECOND);
    else if (type == NT_CELL_TIME)
        nt_buf_printf(out, "\"%s\"", nt_time_rfc3339(cell.time, time));
    else if (type == NT_CELL_TEXT || type == NT_CELL_METHOD)
        nt_text_json(out, nt_span_of(type == NT_CELL_TEXT ? cell.text : cell.frame->name));
    else if (type == NT_CELL_STACK)
        put_stack(out, sheet, cell.stack);
    else
        nt_scalar_put_unsigned(out, cell.number);
}

static void put_cells(nt_buf *out, const nt_form *form, const nt_row *row) {
    for (size_t i = 0; form->columns[i].key; i++)
        put_member(out, row->section->sheet, form->columns[i].key, form->columns[i].type,
                   row->cells[i]);
}

static void put_table(nt_buf *out, const nt_section *section, size_t form) {
    nt_json_open(out, section->sheet->forms[form].key, '[');
    for (size_t i = 0; i < section->rows[form].count; i++) {
        nt_json_open(out, NULL, '{');
        put_cells(out, &section->sheet->forms[form], section->rows[form].items[i]);
        nt_buf_put_u8(out, '}');
    }
    nt_buf_put_u8(out, ']');
}

static void put_span(nt_buf *out, const nt_sheet *sheet, nt_interval span) {
    bool known = sheet->section_count;

    put_member(out, sheet, "since", NT_CELL_TIME, nt_cell_if(known, nt_cell_time(span.from)));
    put_member(out, sheet, "until", NT_CELL_TIME, nt_cell_if(known, nt_cell_time(span.until)));
}

static void put_process(nt_buf *out, const nt_section *section) {
    const nt_sheet *sheet = section->sheet;

    nt_json_open(out, NULL, '{');
    nt_json_number(out, "pid", section->pid);
    nt_json_text(out, "name", section->name);
    put_span(out, sheet, section->span);
    nt_json_number(out, "events", section->events);
    nt_json_number(out, "lost", section->lost);
    nt_json_number(out, "truncated", section->truncated);
    put_member(out, sheet, "unnamed_share", NT_CELL_SHARE,
               nt_cell_share(section->unnamed_frames, section->frames));
    if (sheet->has_topic) {
        nt_json_text(out, "recorded", nt_recorded_name(section->recorded));
        put_member(out, sheet, "recorded_ms", NT_CELL_DURATION,
                   nt_cell_if(section->recorded != NT_RECORDED_UNKNOWN,
                              nt_cell_duration(section->recorded_time)));
    }
    put_cells(out, &sheet->forms[0], section->rows[0].items[0]);
    for (size_t form = 1; form < sheet->form_count; form++)
        put_table(out, section, form);
    nt_buf_put_u8(out, '}');
}

void nt_render_sheet_json(nt_buf *out, const nt_sheet *sheet) {
    nt_buf_put_u8(out, '{');
    nt_json_text(out, "view", sheet->name);
    put_span(out, sheet, sheet->span);
    nt_json_number(out, "lost", sheet->lost);
    nt_json_number(out, "truncated", sheet->truncated);
    put_member(out, sheet, "unnamed_share", NT_CELL_SHARE,
               nt_cell_share(sheet->unnamed_frames, sheet->frames));
    nt_json_open(out, "processes", '[');
    for (size_t i = 0; i < sheet->section_count; i++)
        put_process(out, &sheet->sections[i]);
    nt_buf_put_u8(out, ']');
    nt_json_open(out, "host", '{');
    for (size_t form = 1; form < sheet->form_count; form++)
        if (sheet->forms[form].kind == NT_FORM_CHRONICLE)
            put_table(out, &sheet->host, form);
    nt_buf_put_u8(out, '}');
    nt_json_open(out, "notes", '[');
    for (size_t i = 0; i < sheet->notes.count; i++)
        nt_json_text(out, NULL, sheet->notes.items[i]);
    nt_buf_put_text(out, "]}\n");
}
