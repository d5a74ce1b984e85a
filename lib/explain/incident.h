/*
 * What `nettrace explain` answers: incidents, and notes on what was looked at. Times are UTC. All
 * texts are valid UTF-8, but hold names from traced processes and are not escaped.
 */
#pragma once

#include "lib/analysis/stacks.h"
#include "lib/base/strings.h"
#include "lib/report/render.h"

/* This is something that an incident brought about, in its own process or in another. */
typedef struct nt_effect {
    const nt_process *process;
    const char *kind;
    char *summary;
} nt_effect;

/* It owns its buffers and lists. Every buffer that is not empty holds whole sentences. */
typedef struct nt_incident {
    const nt_process *process; /* The cause lies in this one. */
    nt_interval span;
    bool ongoing;        /* It had not ended when the range or the recording did. */
    bool is_growth;      /* Memory grew. Its end is then put a little before the highest point. */
    bool is_steady;      /* It passed a fixed limit, and was no change from anything before. */
    const char *kind;    /* This is a fixed word, such as "cpu_burn". */
    const char *variant; /* This is a further one, such as "native", or NULL. */

    nt_buf summary; /* This is the cause, with the culprit's name where that is known. */
    nt_buf felt;    /* This is what the service's users felt. */
    nt_strings evidence;
    NT_ARRAY(nt_effect) effects;
    nt_buf undecided; /* This says what the evidence leaves open, and what to switch on. */

    /* Each of these is NULL if it is unknown. */
    const char *culprit; /* a method, type, statement, dependency, neighbour or route */
    const char *route;
    const nt_named_stack *stack;
    const char *version; /* The incident began with the deploy of this one. */

    bool may_lie_elsewhere; /* A callee or a neighbour that was not read may be the cause. */
    const char *view;       /* This view of `nettrace report` shows more. */
} nt_incident;

typedef struct nt_explanation {
    NT_ARRAY(nt_incident) incidents; /* The most serious comes first. */
    nt_interval span;                /* This much of the range was recorded. */
    size_t processes;
    bool incomplete; /* Events were lost, or something was not recorded all the time. */
    nt_strings notes;
    const nt_stacks *stacks; /* It has the frames of the incidents' stacks. */
} nt_explanation;

void nt_incident_deinit(nt_incident *incident);
void nt_explanation_deinit(nt_explanation *explanation);

/* Appends the command that shows more. `paths` are its last arguments, quoted for a shell. */
void nt_incident_put_command(nt_buf *out, const nt_incident *incident, const char *paths);

/* Appends the lines below an incident's heading, which the page shows too. */
void nt_incident_put_lines(nt_buf *out, const nt_incident *incident, const nt_stacks *stacks,
                           size_t frames, const char *paths);

/* These show at most `limit` incidents. The text is safe on a terminal. Check nt_buf_status(). */
void nt_explanation_render_text(nt_buf *out, const nt_explanation *explanation, const nt_look *look,
                                size_t limit, const char *paths);
void nt_explanation_render_json(nt_buf *out, const nt_explanation *explanation, size_t limit,
                                const char *paths);

/* Appends what text calls a process: "Shop in shop.service (pid 42)". */
void nt_incident_put_process(nt_buf *out, const nt_process *process);
