/*
 * Keeps a reading of one process's usage up to date. The main process asks for one every 10 s. In
 * between, each round looks at the CPU clock, and reads more only of a process that has been
 * active. Nothing here can block, so the owner supplies the figures that could (`struct
 * meter_counts`).
 */
#pragma once

#include "daemon/connector/cgroup.h"
#include "daemon/connector/tasks.h"

/* This is the time between two rounds. */
#define METER_ROUND_MS 500

/* Set the first four members, and zero the rest. */
struct meter {
    pid_t pid;
    int proc_fd;
    int status_fd;      /* This is its open file `status`. Both descriptors are borrowed. */
    const char *cgroup; /* See cgroup_read(). */

    struct usage usage; /* Its time is zero until a reading is asked for. */
    int64_t asked;      /* When that last happened. */
    struct {
        int64_t time, cpu;
        bool busy;
    } round;          /* This is the last round. */
    int64_t sent_cpu; /* That of the last reading that went to the main process. */
    int64_t sent_rss;
    bool has_news; /* The next round has something for it, however idle the process is. */
    struct cgroup_cpu cpu_limits;
    struct {
        int64_t time, cpu_wait;
    } limits_read;
    struct {
        int64_t since;       /* Its CPU time has not changed since this round. */
        int64_t looked, cpu; /* When the reason was last looked for, and the CPU time then. */
    } still;
    struct tasks tasks;
    double allowance; /* Scans of the threads may read this many files now. */
    struct meter_counts {
        int64_t time, cpu; /* When they were asked for, and the CPU time then. */
        int64_t listed;    /* When the descriptors were last counted. */
        int64_t minor_faults, major_faults, descriptors;
    } counts;
};

void meter_deinit(struct meter *meter);

/* Reads everything. Returns false if the process cannot be read. */
bool meter_read(struct meter *meter, int64_t time);

/*
 * Does a round, of which `processes` share the cost. Returns whether the main process should get
 * `usage`. The kernel forgets a process's memory as it exits, so this also keeps that figure
 * recent.
 */
bool meter_track(struct meter *meter, size_t processes, int64_t time);

/* Whether the round of that time has found that the process did not run at all. */
static inline bool meter_found_still(const struct meter *meter, int64_t time) {
    return meter->round.time == time && meter->still.since < time;
}

/* Reads what is left of a process that has exited. */
void meter_finish(struct meter *meter, int64_t time);

/* Returns whether the counts are due. If so, it prepares `counts` for meter_read_counts(). */
bool meter_wants_counts(struct meter *meter, struct meter_counts *counts, int64_t time);

/* This one can block for ever, and is for another thread. */
void meter_read_counts(int proc_fd, struct meter_counts *counts);

void meter_take_counts(struct meter *meter, const struct meter_counts *counts);
