/*
 * A feed is the connection behind one stream. It asks the runtime for the stream, passes its bytes
 * into the merger, and shows what they hold to the scheduler, the cost estimate and the naming.
 */
#pragma once

#include "conf/target.h"
#include "daemon/process/convoy.h"
#include "daemon/process/cost.h"
#include "daemon/process/processes.h"
#include "daemon/process/request-ids.h"
#include "daemon/process/stack-snapshot.h"
#include "daemon/process/tools.h"
#include "daemon/spool/heap-file.h"
#include "ipc/session.h"
#include "lib/base/bucket.h"
#include "lib/base/dict.h"
#include "lib/merge/stream-source.h"

/* What the sessions that record have sent. */
struct totals {
    uint64_t events, lost, bytes;
    uint64_t samples, lost_samples; /* These are CPU samples, which the others do not include. */
};

/* What all feeds of one process work with. They borrow all of it. */
struct feeds {
    struct processes *processes;
    ipc_client *client;
    const struct facts *facts;
    unsigned major; /* This is the version of the runtime. */
    nt_process *process;
    struct naming *naming;
    struct scheduler *scheduler;
    struct cost *cost;
    struct tools *tools;
    struct request_ids *ids;
    const conf_decision *decision;
    struct stack_snapshot *snapshot;
    struct totals *totals;
    struct heap_file *heap_file; /* It gets the stream of a SESSION_HEAP, and outlasts that. */

    /* The providers that were asked for and have sent something, as keys. The owner frees this. */
    nt_dict heard;

    /* A stream that records has ended without its end mark, and none has started since. */
    bool cut_short;

    uint64_t number; /* The connector knows the process by this. */
    nt_bucket name_questions;
    struct convoy convoy;

    /* The owner acts on these, and clears them. */
    bool has_news;        /* Something has happened since the owner's last tick. */
    bool threads_unknown; /* A thread has written whose id on the host is unknown. */
    bool loads_missed;    /* Load events have begun to flow, or some were lost. */

    /* A stream has started or has been read. */
    void (*changed)(struct feeds *feeds);
    /* A stream has ended. `whole` says that nothing of it was lost. */
    void (*ended)(struct feeds *feeds, const struct stream *stream, bool whole);
};

/*
 * Asks the connector for the name of a thread that lacks one. The answer mostly comes while the
 * thread's first record is still queued, and so before a file describes the thread.
 */
void feeds_ask_for_name(struct feeds *feeds, const nt_thread *thread);

/* Makes `stream->feed`, which frees itself when the stream ends. */
int feed_open(struct feeds *feeds, struct stream *stream, nt_error *error);

/* Takes NULL. Cuts the stream off, and tells nobody. */
void feed_free(struct feed *feed);

/* See ipc_session_stop(). */
void feed_stop(struct feed *feed, int64_t timeout);

/* See ipc_session_hold(). */
void feed_hold(struct feed *feed, bool hold);

/* Frees its tables at once, drops what still comes, and has its sessions start again later. */
void feed_cut_off(struct feed *feed, const char *reason);

/* The configuration has changed, or what another stream of the process covers. */
void feed_revise(struct feed *feed);

/* The time up to which it has delivered its events. `swept` is from ipc_hub_swept(). */
int64_t feed_watermark(struct feed *feed, int64_t swept);

/* Whether its socket was empty when it was last read. */
bool feed_is_drained(const struct feed *feed);

/* About how many bytes its tables hold. */
size_t feed_memory(const struct feed *feed);
