/*
 * A view answers one question about each process. Adding one takes a file in views/ and a row in
 * view.c. Its state for a process starts zeroed, and every hook but `tabulate` may be NULL. The
 * only error is -ENOMEM.
 */
#pragma once

#include "lib/analysis/happening.h"
#include "lib/report/sheet.h"

#define NT_VIEW_COUNT 11

typedef struct nt_subject nt_subject;

typedef struct nt_view {
    const char *name;
    const nt_form *forms;
    size_t form_count;

    /* What must be recorded for it, in words for the notes. All NULL if there is no such thing. */
    nt_topic topic;
    const char *things; /* "exceptions" */
    const char *cure;   /* how to record them */
    const char *caveat; /* what a reader must know about its figures, or NULL */

    size_t state_size;
    void (*release)(void *state);

    unsigned wanted;
    int (*notice)(nt_subject *subject, void *state, const nt_happening *happening);

    /* Gets the events of EventSources. */
    int (*take)(nt_subject *subject, void *state, const nt_record *record);

    /* Gets each story event once. `time` is UTC. */
    int (*tell)(nt_subject *subject, void *state, const nt_story *story, int64_t time);

    /* At the end: adds what stands out to the subject's findings. */
    int (*review)(nt_subject *subject, const void *state);

    /* Adds one row of the summary, whose first figure is zero if nothing happened, and the rest. */
    void (*tabulate)(const nt_subject *subject, const void *state, nt_section *section);
} nt_view;

extern const nt_view *const nt_views[NT_VIEW_COUNT]; /* the overview first */

extern const nt_view nt_view_activities;
extern const nt_view nt_view_allocations;
extern const nt_view nt_view_contention;
extern const nt_view nt_view_counters;
extern const nt_view nt_view_exceptions;
extern const nt_view nt_view_gc;
extern const nt_view nt_view_jit;
extern const nt_view nt_view_overview; /* runs all the others */
extern const nt_view nt_view_processes;
extern const nt_view nt_view_threadpool;
extern const nt_view nt_view_top;

/* NULL if there is none. */
const nt_view *nt_view_find(const char *name);
