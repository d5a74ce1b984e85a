/*
 * Living beside other diagnostic tools, such as dotnet-trace, in one process. A runtime does not
 * say when their sessions start, but it writes a ProcessInfo event to all streams when any stops.
 * It reads no clock.
 *
 *  - Logging, DiagnosticSource and Meters keep one state for the process, which any stop clears. So
 *    our sessions of them start afresh.
 *  - Meters serve one tool at a time, so our session steps aside when another is refused.
 *  - While our streams run, the runtime keeps the keywords of a tool that has left, and does not
 *    send a type's name a second time. A reset undoes both.
 *  - Counters that a tool has asked for go on at its interval while anyone has their provider, and
 *    a tool that wants a longer one then gets none. So our session of requests starts afresh.
 *  - During a heap dump, each start of a stream would make the runtime dump its heap again.
 *
 * A reset is the start and stop of an empty session. A dump is noticed only while the GC is
 * recorded, and shedding a part of the default waits for its end too.
 */
#pragma once

#include "daemon/process/scheduler.h"

/* The events that tell of other tools. */
enum tools_sign {
    TOOLS_NO_SIGN,
    TOOLS_STOP,
    TOOLS_COLLECTION,
    TOOLS_METERS_BEGUN,
    TOOLS_METERS_REFUSED,
    TOOLS_COUNTERS,
};

/* A zeroed one is ready. */
struct tools {
    uint64_t server_thread; /* The runtime's thread that serves commands. */
    int64_t last_stop;      /* Of another tool's session. */
    int64_t dump_began;     /* It is zero unless a heap dump seems to be under way. */
    int64_t reset_at;       /* It is zero unless one is due. */
    unsigned resets;        /* How many have followed one another closely. */
    uint64_t meters_thread; /* This thread began to serve the Meters, at `meters_began`. */
    int64_t meters_began;
    int64_t counters_cleared; /* This is the `last_stop` after which requests last restarted. */
};

enum tools_sign tools_sign_of(const nt_metadata *metadata);

/* `thread` wrote such an event to `stream` at `written`. Call scheduler_run() afterwards. */
void tools_see(struct tools *tools, struct scheduler *scheduler, struct stream *stream,
               enum tools_sign sign, uint64_t thread, int64_t written, int64_t time);

/*
 * A daemon that was killed has left its sessions behind. A runtime ends one only when it has an
 * event to send there, and a reset gives even an idle one that.
 */
void tools_clear_abandoned(struct tools *tools, int64_t time);

void tools_tick(struct tools *tools, struct scheduler *scheduler, int64_t time);

/* Whether another tool has just stopped a session, as dotnet-gcdump does before it dumps. */
bool tools_may_dump_soon(const struct tools *tools, int64_t time);
