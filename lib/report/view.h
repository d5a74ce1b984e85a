/*
 * A view answers one question about each process. Adding one takes a file in views/ and a row in
 * view.c. Its state for a process starts zeroed, and every hook but `tabulate` may be NULL. The
 * only error is -ENOMEM.
 */
#pragma once

#include "lib/analysis/derived.h"
#include "lib/report/result.h"

#define NT_VIEW_COUNT 16

typedef struct nt_reported nt_reported;

typedef struct nt_view {
    const char *name;
    const nt_form *forms;
    size_t form_count;

    /* What must be recorded for it, in words for the notes. All NULL if there is no such thing. */
    nt_topic topic;
    const char *things; /* "exceptions" */
    const char *cure;   /* how to record them */
    const char *caveat; /* what a reader must know about its figures, or NULL */
    const char *none;   /* what to say in place of "None happened in", or NULL */

    bool by_name; /* Its providers are chosen by name, so their silence may be a misspelling. */

    /* A view without `things` may say this if no section is `busy`, in place of its caveat. */
    const char *empty;

    bool costly; /* The overview runs it only for the page. */

    /* Run alone, it takes processes of other tools' traces for one if pid and name agree. */
    bool joins_traces;

    size_t state_size;
    void (*release)(void *state);

    unsigned wanted;
    int (*notice)(nt_reported *reported, void *state, const nt_derived *derived);

    /* Gets the events of event counters and meters. */
    int (*take)(nt_reported *reported, void *state, const nt_record *record);

    /* Adds what is left to the process's findings, once, at the end. */
    int (*review)(nt_reported *reported, void *state);

    /*
     * Adds one row of the summary, and the other tables. If something happened, that row's first
     * figure is not zero, or else this sets the section's `busy`.
     */
    void (*tabulate)(const nt_reported *reported, const void *state, nt_section *section);
} nt_view;

extern const nt_view *const nt_views[NT_VIEW_COUNT]; /* the overview first */

extern const nt_view nt_view_activities;
extern const nt_view nt_view_allocations;
extern const nt_view nt_view_contention;
extern const nt_view nt_view_counters;
extern const nt_view nt_view_cpu;
extern const nt_view nt_view_exceptions;
extern const nt_view nt_view_gc;
extern const nt_view nt_view_heap;
extern const nt_view nt_view_jit;
extern const nt_view nt_view_memory;
extern const nt_view nt_view_overview; /* runs all the others */
extern const nt_view nt_view_processes;
extern const nt_view nt_view_requests;
extern const nt_view nt_view_threadpool;
extern const nt_view nt_view_threads; /* adds to the findings of those before it */
extern const nt_view nt_view_top;

/* NULL if there is none. */
const nt_view *nt_view_find(const char *name);
