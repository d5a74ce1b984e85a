/*
 * Estimates what the default profile costs one application, from the events that it writes and
 * measured prices, and says what to drop when that is over budget. It reads no clock.
 *
 * Two things are counted. One is CPU time, which rises steeply when hundreds of threads write at
 * once, since they spin on a lock in the runtime. The other is memory: the runtime leaks some for
 * every thread that ever writes an event, and never gives it back.
 *
 * The count of threads misses those whose events the runtime dropped.
 */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/map.h"
#include "lib/nettrace/event.h"

/* What events are recorded for, least valuable first. */
enum cost_source {
    COST_REQUESTS, /* Those served, calls and database commands. */
    COST_THREADS,
    COST_CONTENTION,
    COST_EXCEPTIONS,
    COST_SAMPLES, /* The kernel's CPU samples, at the normal rate. */
    COST_GC,
    COST_NAMES,    /* It is shown, but never dropped: it grows only with the work of the JIT. */
    COST_UNWANTED, /* What the level of names adds to a stream that they share. */
    COST_STACK_SNAPSHOTS, /* They are only spaced out: see cost_charge_snapshot(). */
    COST_BURSTS,          /* Allocation bursts are cut short and spaced out too. */
    COST_SOURCES,
};

struct cost_limits {
    uint64_t cpu;       /* In millionths of its CPU time, or half that of a core; zero for none. */
    uint64_t memory;    /* In bytes; zero for none. */
    uint64_t priced;    /* The runtime's keywords whose events are to be counted. */
    uint64_t droppable; /* Those of them that may be dropped. */
    uint64_t samples_droppable;  /* Whether CPU samples may be too. */
    uint64_t requests_droppable; /* And whether requests may. */
};

/* A zeroed one is ready. Its recent figures fade by a factor of e in half a minute. */
struct cost {
    struct cost_limits limits;
    int64_t time; /* When the figures were last brought up to date. */

    double busy;         /* How many cores the process keeps busy. */
    double usually_busy; /* This is the same over many minutes. */
    int64_t used;        /* Its CPU time at the last reading. */
    int64_t used_at;

    /*
     * Nanoseconds of CPU beyond the budget, which time pays back. A source answers for itself and
     * the more valuable ones, so it never pushes one of those out.
     */
    double overspent[COST_NAMES];

    double request_stacks; /* Nanoseconds of CPU that their stacks have taken in all. */
    bool was_over_budget;
    int64_t last_event;
    double unwanted; /* Nanoseconds of CPU that COST_UNWANTED has taken in all. */
    double burst;    /* The same, for the allocation burst that is under way. */
    double recent_cpu[COST_SOURCES];

    struct {
        int64_t since; /* Their last pause ends then. Before any, it is the time of the first. */
        double spent;  /* They have cost so many nanoseconds since then. */
        bool are_rationed; /* They get only a part of what the budget leaves them. */
    } requests;

    struct {
        unsigned now, before; /* So many came in `window`, and in the one before. */
        uint64_t thread;      /* These two are of the last in the stream. */
        int64_t time;
    } throws;

    struct {
        int64_t until; /* The pool's events are off until then, to leave requests the budget. */
        int64_t not_before; /* They do not make way again before this. */
        int64_t last_request;
        int64_t new_threads[2]; /* The latest two first events of threads, the later one first. */
    } way;

    uint64_t leaked;
    double recent_leak;
    double recent_leak_by[COST_SOURCES]; /* A thread counts for each source that it writes. */
    unsigned written;                    /* A bit for each source since the last verdict. */

    nt_map threads[2]; /* The recent writers, and those before them, by thread id. */
    int64_t window;    /* Writers are counted in windows of event time. This is the latest. */
    unsigned writers;  /* In that window so far. */
    unsigned crowd;    /* The larger of that and the count of the window before. */
};

/* What to drop, and for how long. */
struct cost_verdict {
    enum cost_source source;
    uint64_t keyword;   /* It is zero for CPU samples and requests. */
    int64_t pause;      /* INT64_MAX is for good. */
    bool may_end_early; /* See cost_wants_pool_back(). */
    char reason[160];
};

/* For people and metrics. */
struct cost_figures {
    double cpu, cpu_budget; /* In cores. A budget is zero if there is none. */
    uint64_t memory, memory_budget;
    unsigned writing_threads;
};

void cost_deinit(struct cost *cost);

/* Returns whether they differ from the old ones, whose debt of CPU time is then forgiven. */
bool cost_set_limits(struct cost *cost, struct cost_limits limits);

/* The source of such events of the runtime's provider, or COST_SOURCES if they have none. */
enum cost_source cost_source_of(const nt_metadata *metadata);

/* Takes the CPU time that the process, which started at `started`, has used in all. */
void cost_take_usage(struct cost *cost, int64_t used, int64_t started, int64_t time);

/* Counts an event that was written at `time`. */
void cost_count(struct cost *cost, enum cost_source source, const nt_event *event, int64_t time);

/* Counts the events of an HTTP call that the runtime prepares, and then filters out. */
void cost_count_filtered_call(struct cost *cost);

/* Counts a CPU sample that was taken at `time`. */
void cost_count_sample(struct cost *cost, int64_t time);

/*
 * Counts a stack snapshot of that many samples and frames. Returns how long the next has to wait,
 * so that snapshots take at most half of the budget. The other sources share what they leave.
 */
int64_t cost_charge_snapshot(struct cost *cost, uint64_t samples, uint64_t frames, int64_t time);

/* Whether the allocation burst that is under way has cost all that one may. */
bool cost_burst_is_spent(const struct cost *cost);

/* Returns how long the next burst must wait, so that they take at most a quarter of the budget. */
int64_t cost_end_burst(struct cost *cost, int64_t time);

/* Call it after counting events, until it returns false. It may name a source that is off. */
bool cost_judge(struct cost *cost, int64_t time, struct cost_verdict *verdict);

/*
 * The pool's events make way for requests only while the pool is seen to work. This returns true
 * once if there are signs that it starves, and their pause must then end.
 */
bool cost_wants_pool_back(struct cost *cost, int64_t time);

/*
 * A stream of their own for names delays the exit by 100 ms, which matters for a short command.
 * Sharing one costs unwanted events. This says whether those have cost half as much by now, or
 * anything at all in a process that has had to give up events that are wanted.
 */
static inline bool cost_wants_names_apart(const struct cost *cost) {
    return cost->unwanted > (cost->was_over_budget ? 0 : 50 * NT_MILLISECOND);
}

/* The same holds for requests, whose stacks a stream of their own would do without. */
static inline bool cost_wants_requests_apart(const struct cost *cost) {
    return cost->request_stacks > 50 * NT_MILLISECOND;
}

struct cost_figures cost_figures(const struct cost *cost, int64_t time);
