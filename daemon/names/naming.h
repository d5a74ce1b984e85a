/*
 * Keeps one recorded process's method table filled from outside, through the inspector. Its owner
 * tells it what the process's streams show, and takes a rundown only where this cannot do the work.
 *
 * Precompiled code is named from its mapped file when a stack first shows the address. What was
 * compiled before the attach is read from memory, then and again after events were lost. What is
 * compiled since is named by the runtime's load and unload events, which win over what was read.
 */
#pragma once

#include "daemon/spool/recorder.h"

struct namer; /* What all processes share: the link to the inspector. */
struct naming;

/* How much of the process the inspector can read. */
enum naming_reach {
    NAMING_PENDING, /* It is not known yet. */
    NAMING_MEMORY,  /* All code is named. */
    NAMING_FILES,   /* Precompiled code is named, but not what was compiled before the attach. */
    NAMING_NOTHING,
};

struct naming_status {
    enum naming_reach reach;
    /* These are NULL if it is pending or all is named. They last until the next call made here. */
    const char *cause;  /* One word for scripts, such as "denied", "hidden" or "old_runtime". */
    const char *reason; /* For people. */
    const char *advice; /* How to do better. */
};

/*
 * Call it when recording begins. `process_number` is the connector's number for the process, and
 * `runtime` a version such as "8.0.15". It takes a reference on `process`. NULL when out of memory.
 */
struct naming *naming_new(struct namer *namer, uint64_t process_number, nt_process *process,
                          const char *runtime);

/* Takes NULL. */
void naming_free(struct naming *naming);

struct naming_status naming_status(const struct naming *naming);

/* The application's version, as lib/image/version.h has it. It is empty until it is known. */
const char *naming_version(const struct naming *naming);

/*
 * Load events flow from now on, but earlier ones were not heard: recording has begun, or events
 * were lost. The process's compiled code is listed, or listed again.
 */
void naming_rescan(struct naming *naming);

/* A method or module event has arrived. The merger applies it later, at its own time. */
void naming_see_event(struct naming *naming, const nt_metadata *metadata, nt_span payload);

/* A stream has defined a stack, as it does anew in each block. Unknown addresses are looked up. */
void naming_see_stack(struct naming *naming, const nt_stack *stack);

/* The same for a CPU sample's. Its addresses need not be managed, so none counts as unnamed. */
void naming_see_sample(struct naming *naming, const nt_stack *stack);

/* The process's streams have delivered everything up to `watermark`. */
void naming_see_watermark(struct naming *naming, int64_t watermark);

/* Its runtime has waited for us, and starts now. It may end before any event arrives. */
void naming_started(struct naming *naming);

/* The process is compiled with NativeAOT, so it has no methods to name, only native functions. */
void naming_set_native(struct naming *naming);

/* The process has ended. Addresses in its files can still be looked up. */
void naming_exited(struct naming *naming);

/*
 * Sends what is due. Returns the time past which the merge should wait for an answer, so that names
 * come ahead of their use, or INT64_MAX.
 */
int64_t naming_tick(struct naming *naming, int64_t time);

/* Whether the last tick left nothing to do, and nothing has happened since. */
bool naming_is_idle(const struct naming *naming);

/* Whether no answer is awaited. This comes true in bounded time, whatever the inspector does. */
bool naming_settled(const struct naming *naming);

/* The number of addresses without a name that have been seen since the last call. */
size_t naming_take_unnamed(struct naming *naming);
