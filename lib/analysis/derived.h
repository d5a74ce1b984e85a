/*
 * A derived event is what one or several records mean together: a pause, a lock wait, a request.
 * The analysis stage (analysis.h) publishes them.
 *
 * All of it is borrowed for the call. Texts are valid UTF-8, but come from a traced process.
 */
#pragma once

#include "lib/decode/values.h"
#include "lib/merge/record.h"

/* Each comment begins with the members that the kind fills. */
typedef enum nt_derived_kind {
    NT_GC_PAUSE,    /* gc: All threads stood still for the collector. */
    NT_SUSPENSION,  /* They stood still for anything else, which is nearly always the sampler. */
    NT_COLLECTION,  /* gc: One whole collection. Only a background one outlasts its pause. */
    NT_HEAP,        /* heap: Its size, as a collection left it. */
    NT_ALLOCATION,  /* allocation, stack: One object, which stands for all since the last. */
    NT_EXCEPTION,   /* exception, stack: It was thrown, whether it was caught later or not. */
    NT_LOCK_WAIT,   /* lock, stack */
    NT_HANDLE_WAIT, /* stack: A wait for an event, a semaphore, a task or Monitor.Pulse. */
    NT_STARVATION,  /* pool: Work stood queued, so the pool added a thread. See pool.h. */
    NT_POOL_CHANGE, /* pool: The thread pool changed its size, for any reason. */
    NT_POOL_SIZE,   /* pool: A worker started or ended, so that this many exist. */
    NT_SAMPLE,      /* sample, stack: The duration is the thread time that it stands for. */
    NT_CPU_SAMPLE,  /* cpu, stack: An instant at which the kernel found the thread running. */
    NT_CPU_LOSS,    /* loss: So many CPU samples are missing from this stretch, and nothing else. */
    NT_COMPILATION, /* compilation */
    NT_ACTIVITY,    /* activity, stack: An EventSource's Start and Stop. */
    NT_REQUEST,     /* request, route: The process served it. See nt_outcome. */
    NT_CALL,        /* call, route: The process asked something else. See nt_outcome. */
    NT_USAGE,       /* usage: What the process used in a stretch of about 10 s at most. */
    NT_MEMORY,      /* memory */
    NT_COVERAGE,    /* coverage: What was being recorded in a stretch of time. */
    NT_LOSS,        /* loss */
    NT_RECORDER,    /* recorder: An event of the recorder, once, however many files repeat it. */

    /* census: What a heap dump held. A subscriber may take a reference. See heap-dumps.h. */
    NT_HEAP_CENSUS,

    /* limit: The runtime had reached a limit, and dropped new series of its meters. */
    NT_SERIES_LIMIT,

    /* seen, stack: One thread of a stack snapshot. See stack-snapshot.h. */
    NT_THREAD_STACK,

    /* crash: Why the process died, just ahead of its Exit. See crash.h. */
    NT_CRASH,
    NT_DERIVED_KINDS,
} nt_derived_kind;

#define NT_WANT(kind) (1U << (kind))
#define NT_WANT_ALL (NT_WANT(NT_DERIVED_KINDS) - 1)

#define NT_WANT_REQUESTS (NT_WANT(NT_REQUEST) | NT_WANT(NT_CALL))

/* These are the kinds that can be open: their start has been seen, and their end has not. */
#define NT_WANT_OPEN                                                                               \
    (NT_WANT(NT_GC_PAUSE) | NT_WANT(NT_LOCK_WAIT) | NT_WANT(NT_HANDLE_WAIT) |                      \
     NT_WANT(NT_ACTIVITY) | NT_WANT(NT_SERIES_LIMIT) | NT_WANT_REQUESTS)

/* What is known of the end of a pause, a wait, an activity, a request or a call. */
typedef enum nt_ending {
    NT_ENDED,
    NT_ONGOING,    /* This is one part of it, and more will follow. */
    NT_STILL_OPEN, /* It had not ended when the range, the recording or the process did. */
    NT_END_LOST,   /* Its end is missing, so the duration is only what was known before that. */
} nt_ending;

typedef enum nt_loss_kind {
    NT_LOSS_COUNTED,
    NT_LOSS_TRUNCATED,   /* The recorder gave up on a stream, and could not count the rest. */
    NT_LOSS_END_MISSING, /* The process died without sending its last events. */
    NT_LOSS_SUSPECTED,   /* A loss showed after the range, or nobody knows whose it was. */
} nt_loss_kind;

/* What a thread was spending CPU time on. cpu.h has the rules. */
typedef enum nt_cpu_part {
    NT_CPU_APPLICATION, /* This is all managed code, the framework's too. */
    NT_CPU_GC,
    NT_CPU_JIT,
    NT_CPU_RUNTIME, /* This is the rest of the runtime's own native code. */
    NT_CPU_NATIVE,
    NT_CPU_KERNEL,
    NT_CPU_UNKNOWN, /* The sample has no frame to tell by. */
    NT_CPU_PARTS,
} nt_cpu_part;

/* These are generations 0 to 2, and then the large and the pinned object heap. */
#define NT_HEAP_PARTS 5
#define NT_HEAP_LARGE 3
#define NT_HEAP_PINNED 4

typedef struct nt_gc {
    uint32_t number;
    uint32_t generation;
    uint32_t reason;        /* nt_style_name(NT_STYLE_GC_REASON, ...) names it. */
    uint32_t type;          /* NT_GC_BLOCKING, NT_GC_BACKGROUND or NT_GC_FOREGROUND */
    int64_t paused;         /* For NT_COLLECTION, this is the pause time that PerfView gives it. */
    bool known;             /* It is false if no collection was seen to begin in the pause. */
    bool for_heap_snapshot; /* The recorder forced it, so it is not the application's doing. */
} nt_gc;

/* The stage cuts a route or a dependency, and an operation, to this many bytes. */
#define NT_ROUTE_SIZE_MAX 256
#define NT_OPERATION_SIZE_MAX 1024

/*
 * How a request or a call went. Each is published once as NT_ENDED if its end is seen, so a
 * subscriber that adds up as time goes by counts those, `repeated` or not. Its latency is
 * nt_derived_age(), which no range clips. The number of distinct routes and operations is not
 * bounded here.
 */
typedef struct nt_outcome {
    /*
     * It is false where the events leave open which of several has ended. The age then means
     * nothing, and `failed` and `status` may be those of one that overlapped it. For one that is
     * open, false means that it may have ended.
     */
    bool certain;
    bool cut_off;    /* It is NT_STILL_OPEN only because its provider was switched off. */
    bool failed;     /* docs/reports.md says what counts as that. */
    uint16_t status; /* This is HTTP's, or zero. A request has it only with `trace-ids`. */
} nt_outcome;

typedef enum nt_call_kind {
    NT_CALL_HTTP,
    NT_CALL_DATABASE,

    /* These are usually parts of one of the above. */
    NT_CALL_DNS,
    NT_CALL_CONNECT,
    NT_CALL_CONNECTION_WAIT, /* An HTTP call waited for its pool to give it a connection. */
    NT_CALL_KINDS,
} nt_call_kind;

/* Returns "http", "database", "dns", "connect" or "connection_wait". */
static inline const char *nt_call_kind_name(nt_call_kind kind) {
    static const char *const names[] = {"http", "database", "dns", "connect", "connection_wait"};
    return names[kind];
}

/* Where a request's time went. Each moment counts once, for the first of these that applies. */
typedef enum nt_spent {
    NT_SPENT_GC,      /* The collector had stopped all threads. */
    NT_SPENT_LOCKS,   /* One of its threads waited for a lock. */
    NT_SPENT_CALLS,   /* At least one of its calls was open. */
    NT_SPENT_STARVED, /* The thread pool was starved. This bounds its time in the pool's queue. */
    NT_SPENT_REST,    /* It ran, or waited for something that sends no event. */
    NT_SPENT_PARTS,
} nt_spent;

/* This is what a call asked of whom. No text is NULL. */
typedef struct nt_callee {
    nt_call_kind kind;
    const char *dependency; /* "billing:8080"; "PostgreSQL", as Npgsql does not name its server */
    const char *operation;  /* This is a path without ids, a statement without literals, or "". */
} nt_callee;

typedef struct nt_request {
    nt_outcome outcome;

    /* It had an id and was seen whole. Otherwise the members below are lower bounds. */
    bool followed;
    bool in_lock_wait;             /* It is open, and one of its threads waits for a lock. */
    uint32_t calls;                /* This counts those of NT_CALL_HTTP and NT_CALL_DATABASE. */
    uint32_t exceptions;           /* They were thrown in it, whether they were caught or not. */
    int64_t spent[NT_SPENT_PARTS]; /* They add up to its age. */

    /* Of an open one, this is its oldest open call. Else it took most of its calls' time. */
    const nt_callee *callee; /* It is NULL if there is none. */
    uint32_t callee_calls;   /* It made that call this often. */
} nt_request;

typedef struct nt_call {
    nt_outcome outcome;
    nt_callee callee;
    int64_t paused; /* The collector had stopped this process for so much of its age. */

    /*
     * It was its request's nth call to this dependency, and its nth with this operation too. Both
     * count from 1, and are zero without a request. Counting the ones gives the requests.
     */
    uint32_t nth_to_dependency, nth_of_operation;
} nt_call;

typedef struct nt_derived {
    nt_derived_kind kind;
    nt_ending ending;
    bool repeated;    /* An earlier part has been counted, so only this one's time counts. */
    int64_t began;    /* This is its true start, which may be earlier than `start`. */
    int64_t start;    /* The part from here, on the records' timeline, is in the range and new. */
    int64_t duration; /* It is never negative, and zero for an instant. */
    nt_thread *thread;
    nt_stack *stack;         /* It may be NULL. The process's symbols name it, during the call. */
    const nt_record *record; /* This is the one that ended it, or NULL if none did. */

    /*
     * This is "GET /orders/{n}" for a request, and for a call, an exception or a lock wait that is
     * known to be part of one. Otherwise it is NULL, as it is if nobody wants NT_REQUEST.
     */
    const char *route;

    int64_t peeked; /* This is how old it was when nt_analysis_peek() last showed it, or zero. */

    /* These three are the stage's own. The first two say what has been published in parts. */
    int64_t published;
    bool counted;
    const struct nt_underway *underway; /* This is the request or call that it is, or is in. */

    union {
        nt_gc gc;
        struct nt_heap_census *census;
        nt_request request;
        nt_call call;
        struct {
            uint64_t bytes; /* This and its parts include the free space between objects. */
            uint64_t parts[NT_HEAP_PARTS];
            nt_gc gc;          /* It has no `paused`, and is zeroed if its start was not seen. */
            uint64_t before;   /* This is the larger of `bytes` and the size that it found. */
            uint64_t objects;  /* They include garbage in the parts that it did not collect. */
            uint64_t survived; /* A full collection kept at least this. It is zero for others. */
            uint64_t budget;   /* About this much more can be allocated before the next one. */

            /* These are at its end, and the most during it. Both are zero before .NET 8. */
            uint64_t committed, committed_most;

            /* This much is new since the collection before. The time is zero if that is unknown. */
            uint64_t allocated, allocated_large;
            int64_t allocated_in;
        } heap;
        struct {
            nt_span type;
            uint64_t bytes;
            bool large; /* It went to the large object heap. */
        } allocation;
        struct {
            nt_span type;
            nt_span message;
        } exception;
        struct {
            uint64_t id;        /* Zero before .NET 8, which does not say. */
            uint64_t owner;     /* The holder's thread, as nt_thread_id() would give it, or zero. */
            uint64_t local_tid; /* The same thread as the process knows it. */
        } lock;
        struct {
            uint32_t threads;
            uint32_t reason; /* nt_style_name(NT_STYLE_POOL_REASON, ...) names it. */
            bool routine;    /* So far, this starvation is no more than any start-up has. */
        } pool;
        struct {
            bool managed; /* The thread was neither waiting nor in native code. */
        } sample;
        struct {
            uint64_t time; /* It stands for this many nanoseconds of CPU time. */
            nt_cpu_part part;
        } cpu;
        struct {
            nt_span method; /* "Namespace.Type.Method" */
            uint32_t il_size;
            uint32_t native_size;
            uint32_t flags;
        } compilation;
        struct {
            const char *provider;
            nt_span name;                /* It is "Request" for RequestStart and RequestStop. */
            const nt_metadata *metadata; /* That of the Start event, or of a StillOpen. */
            nt_span payload;             /* Likewise. It is empty if it was too large to keep. */
            nt_guid id;                  /* It is zero if the two were paired by their thread. */
            bool doubtful;               /* It seems open, but its Stop may have been missed. */
        } activity;
        struct {
            int64_t cpu;
            int64_t throttled; /* This is the whole cgroup's, or negative if it is unknown. */
            double cores;      /* It is negative if the readings were too close to give a rate. */
            nt_resources resources; /* Its totals are only what was added in this stretch. */
            int64_t thread_time;    /* Its threads lived this long in all. Negative if unknown. */
        } usage;
        struct {
            uint64_t rss;
            uint64_t files;   /* So much of that is mapped files. It is zero if that is unknown. */
            uint64_t limit;   /* This is its cgroup's, or zero if there is none or it is unknown. */
            bool limit_known; /* It is also true if there is none. */
            bool is_peak;     /* The kernel's high-water mark rose to this between two readings. */
        } memory;
        struct {
            bool stated;          /* It is false for another tool's trace, which does not say. */
            unsigned topics;      /* These were on, as NT_TOPIC() bits. */
            unsigned unavailable; /* These were asked for, but the runtime cannot send them. */
        } coverage;
        struct {
            nt_loss_kind kind;
            uint64_t count;
        } loss;
        struct {
            size_t index;         /* It is less than NT_SERIES_LIMITS. */
            const char *argument; /* This is the provider's argument that sets it. */
        } limit;
        struct {
            const nt_recorder_event *event;
            const struct nt_derived *wait; /* This is the thread's open lock wait, or NULL. */
        } seen;
        struct {
            nt_crash_kind kind;
            const nt_crash *details;
        } crash;
        const nt_recorder_event *recorder;
    };
} nt_derived;

/* A negative result is passed on. */
typedef struct nt_observer {
    int (*notice)(void *context, const nt_derived *derived);
    void *context;
} nt_observer;

static inline int nt_observer_notice(nt_observer observer, const nt_derived *derived) {
    return observer.notice(observer.context, derived);
}

/* This is nt_values_get() for a record that is an event. */
static inline bool nt_record_values(const nt_record *record, const char *const *names,
                                    nt_value *values, size_t count) {
    return nt_values_get(nt_layout_of(record->metadata).fields, nt_record_payload(record), names,
                         values, count);
}

static inline nt_process *nt_derived_process(const nt_derived *derived) {
    return derived->thread->process;
}

static inline int64_t nt_derived_end(const nt_derived *derived) {
    return derived->start + derived->duration;
}

static inline int64_t nt_derived_middle(const nt_derived *derived) {
    return derived->start + derived->duration / 2;
}

/* Returns how long it has lasted from its true start. */
static inline int64_t nt_derived_age(const nt_derived *derived) {
    return nt_derived_end(derived) - derived->began;
}

static inline nt_derived nt_derived_over(nt_derived_kind kind, nt_thread *thread, int64_t start,
                                         int64_t end) {
    start = NT_MIN(start, end);
    return (nt_derived){
        .kind = kind, .began = start, .start = start, .duration = end - start, .thread = thread};
}

/* Makes one that lasted from `start` to this record. */
static inline nt_derived nt_derived_until(nt_derived_kind kind, int64_t start,
                                          const nt_record *record) {
    nt_derived derived = nt_derived_over(kind, record->thread, start, record->time);

    derived.record = record;
    return derived;
}
