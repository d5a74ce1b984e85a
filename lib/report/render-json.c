/* A result as JSON, for programs. */
#include <math.h>

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/decode/scalar.h"
#include "lib/report/wording.h"

/* What people are shown of a frame, as members of the open object. */
static void put_frame(nt_json *json, const nt_frame *frame) {
    nt_json_text(json, "name", frame->readable);
    nt_json_text(json, "file", frame->file);
    if (frame->file)
        nt_json_number(json, "line", frame->line);
    else
        nt_json_null(json, "line");
}

static void put_threads(nt_json *json, const char *key, const nt_thread_group *group) {
    nt_json_open(json, key, '[');
    for (size_t i = 0; i < group->count; i++)
        nt_json_number(json, NULL, group->threads[i].id);
    nt_json_close(json, ']');
    nt_json_open(json, "names", '[');
    for (size_t i = 0; i < group->count; i++)
        nt_json_text(json, NULL, group->threads[i].name);
    nt_json_close(json, ']');
}

static void put_stack(nt_json *json, const char *key, const nt_stacks *stacks,
                      const nt_named_stack *stack) {
    nt_json_open(json, key, '[');
    for (size_t i = 0; i < stack->count; i++)
        nt_json_text(json, NULL, nt_stacks_frame(stacks, stack, i)->name);
    nt_json_close(json, ']');
    nt_result_render_frames(json, stacks, stack);
}

void nt_result_render_frames(nt_json *json, const nt_stacks *stacks, const nt_named_stack *stack) {
    nt_json_open(json, "frames", '[');
    for (size_t i = 0; i < stack->count; i++) {
        nt_json_open(json, NULL, '{');
        put_frame(json, nt_stacks_frame(stacks, stack, i));
        nt_json_close(json, '}');
    }
    nt_json_close(json, ']');
}

void nt_result_render_path(nt_json *json, const char *key, const nt_heap_path *path) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    nt_json_open(json, key, '[');
    for (size_t i = 0; i < path->steps; i++) {
        nt_wording_step(&text, path, i);
        nt_json_drain(json, NULL, &text);
    }
    nt_json_close(json, ']');
}

/* A stack or a method adds members with fixed keys, so a form may have only one of each. */
static void put_member(nt_json *json, const nt_result *result, const char *key, nt_cell_type type,
                       nt_cell cell) {
    bool is_real = type == NT_CELL_SHARE || type == NT_CELL_REAL;

    if (cell.absent || (is_real && !isfinite(cell.real))) {
        nt_json_null(json, key);
        if (type == NT_CELL_METHOD)
            put_frame(json, &(nt_frame){0});
    } else if (is_real) {
        nt_scalar_put_real(nt_json_value(json, key), cell.real);
    } else if (type == NT_CELL_DURATION) {
        nt_scalar_put_real(nt_json_value(json, key), (double)cell.number / (double)NT_MILLISECOND);
    } else if (type == NT_CELL_TIME) {
        nt_json_time(json, key, cell.time);
    } else if (type == NT_CELL_TEXT) {
        nt_json_text(json, key, cell.text);
    } else if (type == NT_CELL_TEXTS) {
        nt_json_open(json, key, '[');
        for (const char *const *text = cell.texts; *text; text++)
            nt_json_text(json, NULL, *text);
        nt_json_close(json, ']');
    } else if (type == NT_CELL_THREADS) {
        put_threads(json, key, cell.group);
    } else if (type == NT_CELL_FLAG) {
        nt_json_bool(json, key, cell.number);
    } else if (type == NT_CELL_METHOD) {
        nt_json_text(json, key, cell.frame->name);
        put_frame(json, cell.frame);
    } else if (type == NT_CELL_STACK) {
        put_stack(json, key, result->stacks, cell.stack);
    } else if (type == NT_CELL_PATH) {
        nt_result_render_path(json, key, cell.path);
    } else {
        nt_json_number(json, key, cell.number);
    }
}

static void put_cells(nt_json *json, const nt_form *form, const nt_row *row) {
    for (size_t i = 0; form->columns[i].key; i++)
        put_member(json, row->section->result, form->columns[i].key, form->columns[i].type,
                   row->cells[i]);
}

static void put_table(nt_json *json, const nt_section *section, size_t form) {
    nt_json_open(json, section->result->forms[form].key, '[');
    for (size_t i = 0; i < section->rows[form].count; i++) {
        nt_json_open(json, NULL, '{');
        put_cells(json, &section->result->forms[form], section->rows[form].items[i]);
        nt_json_close(json, '}');
    }
    nt_json_close(json, ']');
}

static void put_span(nt_json *json, const nt_result *result, nt_interval span) {
    bool known = result->section_count;

    put_member(json, result, "since", NT_CELL_TIME, nt_cell_if(known, nt_cell_time(span.from)));
    put_member(json, result, "until", NT_CELL_TIME, nt_cell_if(known, nt_cell_time(span.until)));
}

static void put_process(nt_json *json, const nt_section *section) {
    const nt_result *result = section->result;

    nt_json_open(json, NULL, '{');
    nt_json_number(json, "pid", section->pid);
    nt_json_text(json, "name", section->name);
    nt_process_labels_put_json(json, section->labels);
    put_span(json, result, section->span);
    nt_json_number(json, "events", section->events);
    nt_json_number(json, "lost", section->lost);
    nt_json_number(json, "truncated", section->truncated);
    nt_json_bool(json, "end_missing", section->end_missing);
    nt_json_bool(json, "incomplete", section->incomplete);
    put_member(json, result, "unnamed_share", NT_CELL_SHARE,
               nt_cell_share(section->unnamed_frames, section->frames));
    if (result->has_topic) {
        nt_json_text(json, "recorded", nt_recorded_name(section->recorded));
        put_member(json, result, "recorded_ms", NT_CELL_DURATION,
                   nt_cell_if(section->recorded != NT_RECORDED_UNKNOWN,
                              nt_cell_duration(section->recorded_time)));
    }
    put_cells(json, &result->forms[0], section->rows[0].items[0]);
    for (size_t form = 1; form < result->form_count; form++)
        put_table(json, section, form);
    nt_json_close(json, '}');
}

void nt_result_render_json(nt_buf *out, const nt_result *result) {
    nt_json *json = &(nt_json){.out = out, .spaced = true};

    nt_json_open(json, NULL, '{');
    nt_json_text(json, "view", result->name);
    put_span(json, result, result->span);
    nt_json_number(json, "lost", result->lost);
    nt_json_number(json, "truncated", result->truncated);
    nt_json_bool(json, "incomplete", result->incomplete);
    put_member(json, result, "unnamed_share", NT_CELL_SHARE,
               nt_cell_share(result->unnamed_frames, result->frames));
    nt_json_open(json, "processes", '[');
    for (size_t i = 0; i < result->section_count; i++)
        put_process(json, &result->sections[i]);
    nt_json_close(json, ']');
    nt_json_open(json, "host", '{');
    for (size_t form = 1; form < result->form_count; form++)
        if (result->forms[form].kind == NT_FORM_CHRONICLE)
            put_table(json, &result->host, form);
    nt_json_close(json, '}');
    nt_json_open(json, "notes", '[');
    for (size_t i = 0; i < result->notes.count; i++)
        nt_json_text(json, NULL, result->notes.items[i]);
    nt_json_close(json, ']');
    nt_json_close(json, '}');
    nt_buf_put_u8(out, '\n');
}
