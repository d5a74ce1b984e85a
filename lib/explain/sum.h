/*
 * What a process did in some time, added up: figures, and tallies by name. Sums of neighbouring
 * times can be merged. Durations are in seconds here, since they are mostly divided by each other.
 */
#pragma once

#include "lib/analysis/stacks.h"

typedef enum nt_figure {
    /* These say for how long something was recorded. Every other figure has one as its base. */
    NT_ON_ANY,
    NT_ON_USAGE,
    NT_ON_CPU, /* It is by the usage, or in another tool's trace by the runtime's samples. */
    NT_ON_SAMPLES,
    NT_ON_GC,
    NT_ON_EXCEPTIONS,
    NT_ON_LOCKS,
    NT_ON_POOL,
    NT_ON_REQUESTS,
    NT_ON_CALLS,

    NT_USED, /* This is CPU time, less what was seen to go to the JIT. */
    NT_THROTTLED,
    NT_RUNNABLE, /* Threads waited for a CPU, also because of throttling. */
    NT_IN_IO,
    NT_SAMPLED,
    NT_SAMPLED_IN_GC, /* This includes the rest of the runtime, which is mostly allocating. */
    NT_PAUSED,
    NT_PAUSED_LONG,
    NT_ALLOCATED,
    NT_LARGE_BYTES,
    NT_COLLECTED_FOR_LARGE,
    NT_THROWN,
    NT_LOCKED,
    NT_STARVED,          /* The pool added so many threads because work stood queued. */
    NT_STARVED_BY_TASKS, /* For so many of those it said that its threads waited for tasks. */
    NT_REQUESTED,
    NT_FAILED,
    NT_SERVING, /* This is the time of all requests. */
    NT_CALLED,
    NT_CALLS_FAILED,
    NT_CALLING,
    NT_LOOKS, /* A look at all threads is a stack snapshot, or a second of the runtime's samples. */
    NT_FIGURES,
} nt_figure;

/* What tallies are kept of. Each comment begins with the name, and then says what `amount` is. */
typedef enum nt_subject {
    NT_BY_ROUTE,      /* route: the time of those that ended */
    NT_BY_HUNG,       /* route: the time of those that lasted. Each counts where it began. */
    NT_BY_HTTP,       /* dependency and path: their time */
    NT_BY_SQL,        /* dependency and statement: their time */
    NT_BY_DEPENDENCY, /* dependency: its calls' time */
    NT_BY_CONNECT,    /* address or host: the time of connects and lookups */
    NT_BY_REPEAT,     /* call: how often it was made by the requests that repeated it */
    NT_BY_METHOD,    /* method: its CPU time, of which `flagged` was in native code or the kernel */
    NT_BY_LIBRARY,   /* native library: the CPU time in its own code */
    NT_BY_FILE_USER, /* method: its CPU time in the framework's file I/O */
    NT_BY_PAUSE,     /* kind of collection: the time of its pauses */
    NT_BY_OBJECT,    /* type and method: bytes */
    NT_BY_LARGE,     /* type and method: bytes of large objects */
    NT_BY_EXCEPTION, /* type: one for each throw that is no rethrow */
    NT_BY_WAITER,    /* method: the time that it waited for locks */
    NT_BY_HOLDER,    /* method that a lock's holder was in: how often it surely was. `most` is its
                        waiters. */
    NT_BY_TASK_WAIT, /* method: its pool threads that waited for a task, in all NT_LOOKS */
    NT_BY_FILE_WAIT, /* the same for file I/O */
    NT_BY_OTHER_WAIT, /* the same for anything else but a lock */
    NT_SUBJECTS,
} nt_subject;

#define NT_SUBJECT(subject) (1U << (subject))
#define NT_ALL_SUBJECTS (NT_SUBJECT(NT_SUBJECTS) - 1)

/* These come from looks at the threads. */
#define NT_LOOK_SUBJECTS (NT_ALL_SUBJECTS & ~(NT_SUBJECT(NT_BY_HOLDER) - 1))

/* Names and routes are compared as pointers. A thing that spans several sums counts in parts. */
typedef struct nt_tally {
    const char *name;
    nt_subject subject;
    float count, amount;
    float squares, most; /* These are of single things' whole amounts. */
    float flagged;       /* So many failed, unless the subject says otherwise. */

    /* If one pair of these had more than half of all votes, this is it. Each may be NULL. */
    const nt_named_stack *stack;
    const char *route;
    float votes;
} nt_tally;

/* Zeroed, it is empty. */
typedef struct nt_sum {
    double figures[NT_FIGURES];
    nt_tally *tallies;
    uint32_t count, capacity;
} nt_sum;

/* A sum keeps this many names of a subject. A new one then takes the place of the lightest. */
#define NT_NAMES_IN_SLOT 24
#define NT_NAMES_IN_SUM 256

void nt_sum_deinit(nt_sum *sum);

/* These add `share` of something, and return 0 or -ENOMEM. */
int nt_sum_tally(nt_sum *sum, const nt_tally *more, double share, size_t names);
int nt_sum_add(nt_sum *sum, const nt_sum *more, double share, unsigned subjects, size_t names);

void nt_sum_scale(nt_sum *sum, double factor);

/* Returns an empty tally, whose name is NULL, if there is none. */
const nt_tally *nt_sum_find(const nt_sum *sum, nt_subject subject, const char *name);

/* Returns the subject's tally after `tally`, the first for NULL, or NULL at the end. */
const nt_tally *nt_sum_next(const nt_sum *sum, nt_subject subject, const nt_tally *tally);

/* Returns all of a subject's tallies as one, without a name. */
nt_tally nt_sum_total(const nt_sum *sum, nt_subject subject);

nt_figure nt_figure_base(nt_figure figure);

/* Returns a figure for each second in which it was recorded, or zero if there was none. */
double nt_sum_rate(const nt_sum *sum, nt_figure figure);

/* Says how unlike two sums' rates are. About one is a difference that could matter. */
double nt_sum_distance(const nt_sum *a, const nt_sum *b);

static inline double nt_ratio(double part, double whole) {
    return whole > 0 ? part / whole : 0;
}

static inline double nt_tally_mean(const nt_tally *tally) {
    return nt_ratio(tally->amount, tally->count);
}
