/*
 * The recording of one process, from an attach until its last stream has ended. It gives the
 * scheduler its clock and its feeds, and acts on what the budget, the naming and other tools ask.
 *
 * Most processes have nothing to say at most ticks. A recording whose tick leaves nothing to do
 * rests: it gets no other until something happens to it, or a second has passed.
 */
#pragma once

#include "daemon/names/naming.h"
#include "daemon/process/allocation-burst.h"
#include "daemon/process/cpu-feed.h"
#include "daemon/process/pace.h"
#include "daemon/process/plan.h"
#include "daemon/process/readings.h"
#include "daemon/process/rundown.h"

/* What must outlast a detach: the runtime keeps what it has leaked, and a rundown is taken once. */
struct history {
    struct totals totals;
    struct cost cost;
    struct rundowns rundowns;
    struct pace pace, burst_pace;
    int64_t heap_taken; /* Its last heap snapshot began then. It is zero if there was none. */
    struct request_ids ids;
};

/* What a recording borrows from the process's owner. */
struct recorded_process {
    struct processes *processes;
    uint64_t number; /* The connector knows the process by this. */
    ipc_client *client;
    const struct facts *facts;
    int64_t found;   /* When the facts were read. */
    int64_t started; /* When the process started, or zero if that is unknown. */
    const nt_process_labels *labels;
    unsigned major;
    const conf_decision *decision;
    struct history *history;
};

struct recording {
    struct {
        int64_t until;      /* It is zero unless the recording rests. */
        int64_t watermark;  /* Its streams had come this far when the rest began. */
        size_t table_bytes; /* recording_table_bytes() gave this then. */
    } rest;

    struct recorded_process process;
    nt_process *merged;
    struct scheduler scheduler;
    struct planner planner;
    struct feeds feeds;
    struct cpu_feed cpu;
    struct tools tools;
    struct readings readings;
    struct {
        int64_t since; /* It is zero unless the process is stopped or frozen. */
        int64_t seen, written;
        const char *by;
    } frozen;
    struct usage answer; /* This is the connector's latest, when it was asked for the usage. */
    struct stack_snapshot snapshot;
    struct allocation_burst burst;

    bool announced; /* Its first sessions are running, and the log has said so. */
    bool exited;
    bool has_rundown; /* One has come whole since the attach. */
    bool room_asked;
    bool warned_full;
    const char *cpu_lack;  /* The feature of CPU samples that the file has said are missing. */
    int64_t threads_asked; /* When its threads' ids were asked for, or zero once they came. */
    int64_t usage_due;     /* The next reading for the file. It is zero while no session records. */
    int64_t usage_asked;   /* When one was asked for. It is zero unless the answer is awaited. */
    int64_t usage_written; /* The time of the last in the file, or else of the attach. */
    int64_t names_awaited; /* The merge should not pass this time. */
};

/* Takes a reference on `merged`. It has no session yet. NULL when out of memory. */
struct recording *recording_new(const struct recorded_process *process, nt_process *merged);

/* Takes NULL. Cuts off the streams that are left. */
void recording_free(struct recording *recording);

/* Logs "NAME (pid N): message". */
void recording_log(const struct recording *recording, int priority, const char *format, ...)
    NT_PRINTF(3, 4);

/* The decision or the configuration has changed. This applies their limits. */
void recording_configure(struct recording *recording);

/* Starts and stops streams after sessions were wanted or retired. */
void recording_run(struct recording *recording);

/* Retires every session, or with `configured_only` those that the configuration asked for. */
void recording_retire(struct recording *recording, bool configured_only, const char *reason);

/* Returns false once there is nothing left to do but recording_free(). */
bool recording_tick(struct recording *recording, int64_t time);

/* The time up to which its events, and their names, have come. `swept` is from ipc_hub_swept(). */
int64_t recording_watermark(struct recording *recording, int64_t swept);

/* Lets it rest if it can. Call it after its tick, with what recording_watermark() gave. */
void recording_try_rest(struct recording *recording, int64_t watermark, int64_t time);

/* Ends a rest, for an owner that has changed something. recording_run() does so too. */
static inline void recording_wake(struct recording *recording) {
    recording->rest.until = 0;
}

/*
 * Whether it needs no tick. Its streams are then quiet, and have reached `rest.watermark` at least.
 */
static inline bool recording_rests(const struct recording *recording, int64_t time) {
    return time < recording->rest.until && !recording->feeds.has_news &&
           naming_is_idle(recording->feeds.naming);
}

/* About how many bytes its parsers' tables hold. */
size_t recording_parser_bytes(const struct recording *recording);

/* The same, and its method table without the names, which processes share. */
size_t recording_table_bytes(const struct recording *recording);

/* How its methods get their names: "memory", "rundown", "files", "events", "none" or "pending". */
const char *recording_names_way(const struct recording *recording);

/* What the CPU samples that are asked for lack. The feature is NULL if nothing. */
struct unsupported recording_cpu_lack(const struct recording *recording);

/* Begins a stack snapshot that was asked for. Returns false while any snapshot is under way. */
bool recording_take_stacks(struct recording *recording, const char *reason, bool force);

/* Its threads seem stuck. This takes a stack snapshot if the configuration and the pace allow. */
void recording_note_stall(struct recording *recording, enum stall stall, const char *reason);

/* Its memory grows or is costly. This samples allocations if the configuration and pace allow. */
void recording_note_memory(struct recording *recording, enum burst_cause cause, const char *reason);

/* These take the connector's messages about the process. */
void recording_on_threads(struct recording *recording, nt_span ids);
void recording_on_thread_name(struct recording *recording, uint64_t local_tid, nt_span name);
void recording_on_cpu_count(struct recording *recording, const struct message *message);
void recording_on_thread_states(struct recording *recording, nt_span states, bool is_last);
void recording_on_usage(struct recording *recording, const struct usage *usage);
void recording_on_exit(struct recording *recording, const struct usage *last);

/* Whether the streams of a process that has exited all came to their end mark. */
bool recording_has_last_events(const struct recording *recording);
