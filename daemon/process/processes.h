/*
 * All the .NET processes that the connector has reported, recorded or not, and what they share.
 *
 *     processes ── process ── recording ─┬─ plan ── scheduler ── stream ── session
 *                                        ├─ feed: a stream's connection and its parser
 *                                        ├─ cpu-feed ── cpu-sampler: the kernel's CPU samples
 *                                        └─ cost, tools, rundown, readings, stack-snapshot, pace
 *
 * Each file calls only those to its right, though all may use the members of `struct processes`.
 * From `plan` on, and in the last line, none does I/O or reads a clock.
 *
 * Timing goes by ticks rather than by a timer for each thing: processes_tick() starts, retries,
 * expires and frees. So nothing is freed under a callback, and a process may be kept across calls
 * only by its number.
 */
#pragma once

#include "daemon/base/alarm.h"
#include "daemon/connector/link.h"
#include "daemon/process/container-search.h"
#include "daemon/process/cpu-sampler.h"
#include "daemon/process/crashes.h"
#include "daemon/spool/recorder.h"
#include "ipc/transport.h"
#include "lib/store/summary.h"

struct process;

struct processes {
    const conf *config;
    struct link *link;
    struct recorder *recorder;
    struct namer *namer;
    ipc_hub *hub;
    struct cpu_sampler cpu;
    struct crashes crashes;
    struct container_reader container_reader;
    uv_timer_t usage_timer;
    struct alarm
        sampler_alarm; /* It ends the runs of the runtimes' samplers for stack snapshots. */

    nt_list list;
    nt_map by_number;
    nt_map recorded; /* These are the attached ones, by the serials of the merger's processes. */
    nt_map streams_by_uid;
    nt_map attached_by_uid;
    size_t attached;
    uint64_t attached_ever;
    size_t streams;
    uint64_t sheds;  /* How often a session has been shed. */
    uint64_t hidden; /* How many processes have had a pid that we cannot see. */

    int64_t started;       /* When the daemon did, in UTC. */
    int64_t last_recorded; /* When an earlier daemon last wrote to the spool, in UTC, or zero. */
    int64_t next_rundown;  /* No process begins a rundown before this. */
    int64_t stop_by;       /* It is zero until the daemon is stopping. */
};

int processes_init(struct processes *processes, uv_loop_t *loop, const conf *config,
                   struct link *link, struct recorder *recorder, struct namer *namer);

/* Cuts off whatever is left. The loop must run afterwards. */
void processes_deinit(struct processes *processes);

void processes_handle(struct processes *processes, const struct message *message);

/* Does what is due, and returns the watermark: the time up to which all sessions have delivered. */
int64_t processes_tick(struct processes *processes);

/* Applies a new configuration, changing only the sessions that it must. */
void processes_configure(struct processes *processes, const conf *config);

/* Stops all sessions. The list empties within IPC_STOP_STRETCH times the configured timeout. */
void processes_stop(struct processes *processes);

/* The interval of the summaries that `time` lies in, on our timeline. Usage is read at its ends. */
static inline nt_interval processes_usage_interval(const struct processes *processes,
                                                   int64_t time) {
    int64_t from =
        time - nt_time_past(nt_clock_to_utc(processes->recorder->clock, time), NT_SUMMARY_INTERVAL);

    return (nt_interval){from, from + NT_SUMMARY_INTERVAL};
}

static inline bool processes_empty(const struct processes *processes) {
    return nt_list_empty(&processes->list);
}
