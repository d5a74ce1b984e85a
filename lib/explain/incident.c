#include "lib/explain/incident.h"

#include <inttypes.h>

#include "lib/crash/crash.h"
#include "lib/report/wording.h"

#define LABEL_WIDTH 13

void nt_incident_deinit(nt_incident *incident) {
    nt_buf_deinit(&incident->summary);
    nt_buf_deinit(&incident->felt);
    nt_buf_deinit(&incident->undecided);
    nt_strings_deinit(&incident->evidence);
    for (size_t i = 0; i < incident->effects.count; i++)
        free(incident->effects.items[i].summary);
    free(incident->effects.items);
    *incident = (nt_incident){0};
}

void nt_explanation_deinit(nt_explanation *explanation) {
    for (size_t i = 0; i < explanation->incidents.count; i++)
        nt_incident_deinit(&explanation->incidents.items[i]);
    free(explanation->incidents.items);
    nt_strings_deinit(&explanation->notes);
    *explanation = (nt_explanation){0};
}

static void put_whole_second(nt_buf *out, const char *option, int64_t utc) {
    char time[NT_RFC3339_SIZE];

    nt_buf_printf(out, " %s %.*sZ", option, (int)strlen("2026-12-25T03:12:00"),
                  nt_time_rfc3339(nt_time_clamp(utc), time));
}

void nt_incident_put_command(nt_buf *out, const nt_incident *incident, const char *paths) {
    nt_buf_printf(out, "nettrace report %s --pid %" PRIu64, incident->view,
                  incident->process->identity.pid);
    put_whole_second(out, "--since", incident->span.from - NT_SECOND);
    put_whole_second(out, "--until", incident->span.until + NT_SECOND);
    nt_buf_printf(out, "%s%s", *paths ? " " : "", paths);
}

/* Only the first of several lines has the label. */
static void put_label(nt_buf *out, const char *label, size_t line) {
    nt_buf_printf(out, "   %-*s", LABEL_WIDTH - 3, line ? "" : label);
}

static void put_line(nt_buf *out, const char *label, size_t line, nt_span text) {
    if (!text.size)
        return;
    put_label(out, label, line);
    nt_text_printable(out, text);
    nt_buf_put_u8(out, '\n');
}

void nt_incident_put_process(nt_buf *out, const nt_process *process) {
    nt_wording_name(out, &(nt_section){.name = nt_process_name(process), .place = process->place});
    nt_buf_printf(out, " (pid %" PRIu64 ")", process->identity.pid);
}

static void put_code(nt_buf *out, const nt_incident *incident, const nt_stacks *stacks,
                     size_t frames) {
    size_t count = incident->stack ? incident->stack->count : 0;
    size_t line = 0;
    size_t own = 0;

    if (incident->route)
        put_line(out, "Code:", line++, nt_span_of(incident->route));

    /* The application's own frames must show, however deep the libraries' are. */
    while (own < count && (nt_stacks_frame(stacks, incident->stack, own)->kind != NT_CODE_MANAGED ||
                           nt_frame_is_framework(nt_stacks_frame(stacks, incident->stack, own))))
        own++;

    size_t skipped = own < count && count > frames && own > frames / 2 + 1 ? own - 2 : 0;
    size_t end = NT_MIN(count - skipped, frames) + skipped;
    for (size_t i = 0; i < end; i++) {
        put_label(out, "Code:", line++);
        if (skipped && i == 1) {
            nt_buf_printf(out, "%zu more (--frames)\n", skipped);
            i = skipped;
            continue;
        }

        const nt_frame *frame = nt_stacks_frame(stacks, incident->stack, i);
        if (!nt_span_starts_with(nt_span_of(frame->name), NT_CRASH_REPEATS))
            nt_buf_put_text(out, "at ");
        nt_wording_frame(out, frame);
        nt_buf_put_u8(out, '\n');
    }
    if (end < count) {
        put_label(out, "", line);
        nt_buf_printf(out, "and %zu more (--frames)\n", count - end);
    }
}

void nt_incident_put_lines(nt_buf *out, const nt_incident *incident, const nt_stacks *stacks,
                           size_t frames, const char *paths) {
    NT_CLEANUP(nt_buf_deinit) nt_buf command = {0};

    put_line(out, "Cause:", 0, nt_buf_span(&incident->summary));
    put_line(out, "Felt:", 0, nt_buf_span(&incident->felt));
    for (size_t i = 0; i < incident->effects.count; i++) {
        const nt_effect *effect = &incident->effects.items[i];

        put_label(out, "With it:", i);
        if (effect->process != incident->process) {
            nt_incident_put_process(out, effect->process);
            nt_buf_put_text(out, ": ");
        }
        nt_text_printable(out, nt_span_of(effect->summary));
        nt_buf_put_u8(out, '\n');
    }
    for (size_t i = 0; i < incident->evidence.count; i++)
        put_line(out, "Evidence:", i, nt_span_of(incident->evidence.items[i]));
    put_code(out, incident, stacks, frames);
    put_line(out, "Open:", 0, nt_buf_span(&incident->undecided));
    nt_incident_put_command(&command, incident, paths);
    put_line(out, "More:", 0, nt_buf_span(&command));
    out->failed |= command.failed;
}

static void put_incident(nt_buf *out, const nt_explanation *explanation, size_t index,
                         const nt_look *look, const char *paths) {
    const nt_incident *incident = &explanation->incidents.items[index];

    nt_buf_printf(out, "%zu. ", index + 1);
    nt_incident_put_process(out, incident->process);
    nt_buf_printf(out, ": %s, ", incident->kind);
    if (incident->span.from == incident->span.until)
        nt_wording_moment(out, incident->span.from, look);
    else
        nt_wording_span(out, incident->span, look);
    nt_buf_put_text(out, incident->ongoing ? ", and not over\n" : "\n");
    nt_incident_put_lines(out, incident, explanation->stacks, look->frames, paths);
    nt_buf_put_u8(out, '\n');
}

void nt_explanation_render_text(nt_buf *out, const nt_explanation *explanation, const nt_look *look,
                                size_t limit, const char *paths) {
    size_t count = explanation->incidents.count;

    for (size_t i = 0; i < NT_MIN(count, limit); i++)
        put_incident(out, explanation, i, look, paths);
    if (count > limit)
        nt_buf_printf(out, "and %zu more (--limit)\n\n", count - limit);
    if (explanation->processes) {
        if (count)
            nt_buf_printf(out, "%zu incident%s", count, count == 1 ? "" : "s");
        else
            nt_buf_put_text(out, "No incident was found");
        nt_buf_printf(out, " in %zu process%s, from ", explanation->processes,
                      explanation->processes == 1 ? "" : "es");
        nt_wording_span(out, explanation->span, look);
        nt_buf_put_text(out, !count && explanation->incomplete
                                 ? ", but one could have been missed, as said below.\n"
                                 : ".\n");
    }
    for (size_t i = 0; i < explanation->notes.count; i++) {
        nt_text_printable(out, nt_span_of(explanation->notes.items[i]));
        nt_buf_put_u8(out, '\n');
    }
}

static void put_json_sentences(nt_json *json, const char *key, const nt_buf *text) {
    if (text->size)
        nt_json_span(json, key, nt_buf_span(text));
    else
        nt_json_null(json, key);
}

static void put_json_list(nt_json *json, const char *key, const nt_strings *list) {
    nt_json_open(json, key, '[');
    for (size_t i = 0; i < list->count; i++)
        nt_json_text(json, NULL, list->items[i]);
    nt_json_close(json, ']');
}

static void put_json_process(nt_json *json, const nt_process *process, const char *kind) {
    nt_json_text(json, "service", nt_process_name(process));
    nt_json_number(json, "pid", process->identity.pid);
    nt_process_labels_put_json(json, &process->labels);
    nt_json_text(json, "kind", kind);
}

static void put_json_incident(nt_json *json, const nt_incident *incident, const nt_stacks *stacks,
                              const char *paths) {
    NT_CLEANUP(nt_buf_deinit) nt_buf command = {0};
    const nt_named_stack *stack = incident->stack ?: &(nt_named_stack){0};

    nt_json_open(json, NULL, '{');
    nt_json_time(json, "since", incident->span.from);
    nt_json_time(json, "until", incident->span.until);
    nt_json_bool(json, "ongoing", incident->ongoing);
    put_json_process(json, incident->process, incident->kind);
    nt_json_text(json, "variant", incident->variant);
    put_json_sentences(json, "summary", &incident->summary);
    put_json_sentences(json, "felt", &incident->felt);
    nt_json_text(json, "culprit", incident->culprit);
    nt_json_text(json, "route", incident->route);
    nt_json_text(json, "deploy", incident->version);
    put_json_list(json, "evidence", &incident->evidence);
    nt_json_open(json, "effects", '[');
    for (size_t i = 0; i < incident->effects.count; i++) {
        const nt_effect *effect = &incident->effects.items[i];

        nt_json_open(json, NULL, '{');
        put_json_process(json, effect->process, effect->kind);
        nt_json_text(json, "summary", effect->summary);
        nt_json_close(json, '}');
    }
    nt_json_close(json, ']');
    nt_json_open(json, "stack", '[');
    for (size_t i = 0; i < stack->count; i++)
        nt_json_text(json, NULL, nt_stacks_frame(stacks, stack, i)->readable);
    nt_json_close(json, ']');
    nt_result_render_frames(json, stacks, stack);
    put_json_sentences(json, "undecided", &incident->undecided);
    nt_incident_put_command(&command, incident, paths);
    nt_json_drain(json, "command", &command);
    nt_json_close(json, '}');
}

void nt_explanation_render_json(nt_buf *out, const nt_explanation *explanation, size_t limit,
                                const char *paths) {
    size_t shown = NT_MIN(explanation->incidents.count, limit);
    nt_json json = {.out = out, .spaced = true};

    nt_json_open(&json, NULL, '{');
    nt_json_open(&json, "incidents", '[');
    for (size_t i = 0; i < shown; i++) {
        nt_json_break(&json);
        put_json_incident(&json, &explanation->incidents.items[i], explanation->stacks, paths);
    }
    nt_json_close(&json, ']');
    nt_json_number(&json, "omitted", explanation->incidents.count - shown);
    if (explanation->processes) {
        nt_json_time(&json, "since", explanation->span.from);
        nt_json_time(&json, "until", explanation->span.until);
    } else {
        nt_json_null(&json, "since");
        nt_json_null(&json, "until");
    }
    nt_json_number(&json, "processes", explanation->processes);
    nt_json_bool(&json, "incomplete", explanation->incomplete);
    put_json_list(&json, "notes", &explanation->notes);
    nt_json_close(&json, '}');
    nt_buf_put_u8(out, '\n');
}
