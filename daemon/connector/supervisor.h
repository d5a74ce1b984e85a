/*
 * Starts the inspector, and starts another whenever it ends. Each one gets two sockets: the
 * connector writes to one and never reads it, and the main process is handed the other. The rings
 * of CPU samples are the first thing that it finds on the former.
 */
#pragma once

#include "daemon/connector/cpu-events.h"
#include "daemon/connector/wire.h"

/* How the inspector is started: nettraced with only this flag, and these descriptors. */
#define SUPERVISOR_FLAG "--inspector"
#define SUPERVISOR_SUPPLY_FD 3
#define SUPERVISOR_MAIN_FD 4

struct supervisor {
    struct wire *wire;
    const struct cpu_events *cpu;
    uv_signal_t child;
    uv_timer_t retry;
    bool open;
    pid_t pid;           /* zero while there is no inspector */
    int supply_fd;       /* valid while there is one */
    uint64_t generation; /* counts the attempts to start one */
    int64_t started;
    uint64_t pause_ms;
};

/* The main process is told of each inspector on `wire`. Failures are logged, and tried again. */
void supervisor_open(struct supervisor *supervisor, uv_loop_t *loop, struct wire *wire,
                     const struct cpu_events *cpu);

/* Kills the inspector. The loop must run afterwards. Takes a zeroed one. */
void supervisor_close(struct supervisor *supervisor);

/* Kills the inspector and starts another, unless `generation` is past. */
void supervisor_replace(struct supervisor *supervisor, uint64_t generation);
