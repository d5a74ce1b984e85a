/*
 * A happening is what one or several events mean together: a pause, a lock wait, a request. A
 * tracker (tracker.h) reports each once, at the record that completes it.
 *
 * All of it is borrowed for the call. Texts are valid UTF-8, but come from a traced process.
 */
#pragma once

#include "lib/decode/values.h"
#include "lib/merge/record.h"

typedef enum nt_happening_kind {
    NT_GC_PAUSE,    /* gc: all threads stood still for the collector */
    NT_SUSPENSION,  /* the same for anything else, which is nearly always the sampler */
    NT_COLLECTION,  /* gc: one whole collection. Only a background one outlasts its pause */
    NT_HEAP,        /* heap: as a collection left it */
    NT_ALLOCATION,  /* allocation, stack: one object, which stands for all since the last */
    NT_EXCEPTION,   /* exception, stack: thrown, whether caught later or not */
    NT_LOCK_WAIT,   /* stack */
    NT_HANDLE_WAIT, /* stack: a wait for an event, a semaphore, a task or Monitor.Pulse */
    NT_STARVATION,  /* pool: work stood queued, so the thread pool grew */
    NT_POOL_CHANGE, /* pool: it changed its size for any other reason */
    NT_SAMPLE,      /* sample, stack: the duration is the thread time that it stands for */
    NT_COMPILATION, /* compilation */
    NT_ACTIVITY,    /* activity: an EventSource's Start and Stop */
    NT_HAPPENING_KINDS,
} nt_happening_kind;

#define NT_WANT(kind) (1U << (kind))
#define NT_WANT_ALL (NT_WANT(NT_HAPPENING_KINDS) - 1)

/* Generations 0 to 2, then the large and the pinned object heap. */
#define NT_HEAP_PARTS 5

typedef struct nt_gc {
    uint32_t number;
    uint32_t generation;
    uint32_t reason; /* nt_style_name(NT_STYLE_GC_REASON, ...) names it */
    uint32_t type;   /* NT_GC_BLOCKING, NT_GC_BACKGROUND or NT_GC_FOREGROUND */
    int64_t paused;  /* of NT_COLLECTION: the pause time that PerfView gives it */
    bool known;      /* false for a pause with no collection, or one from before the recording */
} nt_gc;

typedef struct nt_happening {
    nt_happening_kind kind;
    int64_t start;    /* on the records' timeline */
    int64_t duration; /* never negative; zero for an instant */
    nt_thread *thread;
    nt_stack *stack; /* NULL if none; thread->process->symbols names it, during the call */
    union {
        nt_gc gc;
        struct {
            uint64_t bytes;
            uint64_t parts[NT_HEAP_PARTS];
        } heap;
        struct {
            nt_span type;
            uint64_t bytes;
            bool random; /* from .NET 10's random sampler, not from the GC's ticks */
        } allocation;
        struct {
            nt_span type;
            nt_span message;
            bool rethrown;
        } exception;
        struct {
            uint32_t threads;
            uint32_t reason; /* nt_style_name(NT_STYLE_POOL_REASON, ...) names it */
        } pool;
        struct {
            bool managed; /* running managed code, as opposed to waiting or in native code */
        } sample;
        struct {
            nt_span method; /* "Namespace.Type.Method" */
            uint32_t il_size;
            uint32_t native_size;
            uint32_t flags;
        } compilation;
        struct {
            nt_span name;                /* "Request" for RequestStart and RequestStop */
            const nt_metadata *metadata; /* of the Start event; the record is the Stop event */
            nt_span payload;             /* likewise; empty if it was too large to keep */
            nt_guid id;                  /* zero if the two were paired by their thread */
        } activity;
    };
} nt_happening;

/* A negative result is passed on. */
typedef struct nt_observer {
    int (*notice)(void *context, const nt_happening *happening);
    void *context;
} nt_observer;

/* nt_values_get() on a record that is an event. */
static inline bool nt_record_values(const nt_record *record, const char *const *names,
                                    nt_value *values, size_t count) {
    return nt_values_get(nt_layout_of(record->metadata).fields, nt_record_payload(record), names,
                         values, count);
}

static inline int64_t nt_happening_end(const nt_happening *happening) {
    return happening->start + happening->duration;
}

/* A happening from `start` to this record. */
static inline nt_happening nt_happening_until(nt_happening_kind kind, int64_t start,
                                              const nt_record *record) {
    start = NT_MIN(start, record->time);
    return (nt_happening){
        .kind = kind, .start = start, .duration = record->time - start, .thread = record->thread};
}
