/*
 * Takes heap snapshots, one at a time for the whole host, and moves on at each tick.
 *
 *     idle ──> measuring ──> taking ──> clearing ──> writing ──> idle
 *
 * It first reads how much memory the process has and may have, and refuses if that is too little.
 * Then one session listens, and the start of a second forces the collection in which the runtime
 * walks its heap. A single session would do, but its stream begins only after the walk, so all of
 * the snapshot would pile up in the process. The scheduler keeps all other streams still meanwhile.
 * Clearing waits for the collections that the two stops force on older runtimes.
 *
 * If another tool starts a session meanwhile, the runtime walks its heap again, and the file keeps
 * the first walk. If the daemon is killed, the next one finishes the file, whose only HeapSnapshot
 * event is then `begun`. Triggers and forwards ignore these pauses. dotnet-gcdump converts the
 * file, but shows the addresses of modules in place of their names.
 */
#pragma once

#include <limits.h>

#include "daemon/process/heap-estimate.h"
#include "daemon/process/process.h"
#include "daemon/spool/heap-file.h"
#include "daemon/spool/maintenance.h"

/* A snapshot that is not done after this long is given up. */
#define HEAP_SNAPSHOT_TIME_MAX (10 * NT_MINUTE)

struct heap_outcome {
    int status; /* It is -ENOSPC for a refusal, and also negative if the snapshot is incomplete. */
    nt_error error;
    bool estimated;
    struct heap_estimate estimate;
    bool written;        /* All of a file has gone out, and the rest describes it. */
    char path[PATH_MAX]; /* It is empty unless the file is in the spool. */
    uint64_t bytes, objects, lost;
    int64_t pause; /* This is the length of the collection with the walk, or zero. */
};

typedef void heap_snapshot_fn(void *context, const struct heap_outcome *outcome);

struct heap_order {
    const char *cause; /* This is an NT_CAUSE_ word. */
    char reason[HEAP_PIN_SIZE];
    bool estimate_only;
    bool for_client; /* The file goes to `socket`, and not to the spool. */
    int socket;
    bool force;
    bool pin;
    heap_snapshot_fn *done; /* It may be NULL, and is called only from a tick. */
    void *context;
};

enum heap_phase {
    HEAP_IDLE,
    HEAP_MEASURING,
    HEAP_TAKING,
    HEAP_CLEARING,
    HEAP_WRITING,
};

/* Its members are private. It must not move. */
struct heap_snapshots {
    uv_loop_t *loop;
    struct processes *processes;
    struct maintenance *maintenance;
    nt_subscriber subscriber;
    nt_map heap_sizes; /* The keys are the serials of the merger's processes. */
    struct heap_sink sink;
    nt_stem stem; /* It names the latest snapshot in the spool. */

    /* The rest is about the one that is under way. */
    enum heap_phase phase;
    int64_t since; /* The phase began then. */
    struct heap_order order;
    struct heap_outcome outcome;
    uint64_t number; /* This is the connector's, for the process. */
    nt_process *merged;
    struct heap_file file;
    char name[NT_SPOOL_NAME_SIZE];
    char interruption[SESSION_REASON_SIZE]; /* Why it was cut short, or empty.
                                             */
    uint64_t received;                      /* The stream had had this many bytes at `heard`. */
    int64_t heard;
    int64_t ticked, held; /* Its stream has gone unread for `held` in all. */
};

/* Subscribes to the analysis stage, so it comes before the first record. */
void heap_snapshots_init(struct heap_snapshots *snapshots, uv_loop_t *loop,
                         struct processes *processes, struct maintenance *maintenance);

/* Call it when it is idle, and after releasing the analysis stage. The loop must run afterwards. */
void heap_snapshots_deinit(struct heap_snapshots *snapshots);

/*
 * Attaches the process for the time if need be, and takes over the socket unless it fails. Returns
 * -EBUSY while another is under way. Wake the core afterwards.
 */
int heap_snapshots_begin(struct heap_snapshots *snapshots, struct process *process,
                         const struct heap_order *order, nt_error *error);

/*
 * Call it when the client that asked has left: `done` is then not called. A snapshot for the spool
 * goes on if the runtime has begun to walk its heap.
 */
void heap_snapshots_abandon(struct heap_snapshots *snapshots);

/*
 * Call it just ahead of processes_tick(), which frees the sessions and processes that have ended.
 */
void heap_snapshots_tick(struct heap_snapshots *snapshots, int64_t time);

static inline bool heap_snapshots_idle(const struct heap_snapshots *snapshots) {
    return snapshots->phase == HEAP_IDLE;
}

/* Whether the thread that writes is stuck, so that heap_snapshots_deinit() would never return. */
static inline bool heap_snapshots_stalled(const struct heap_snapshots *snapshots) {
    return heap_snapshots_idle(snapshots) && !heap_sink_idle(&snapshots->sink);
}
