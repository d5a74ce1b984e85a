/*
 * The kernel's timers that take CPU samples, and the ring of each CPU that they write to. The
 * connector opens them before it gives up the rights that this takes, and turns them on and off. It
 * never reads a ring: the inspector does.
 *
 * Each CPU has a timer for each of the two rates, which runs only while some process has that rate.
 * cpu-filter.h keeps the timers to those processes.
 *
 * Without the rights or the kernel for that, the configuration may allow timers for each thread and
 * CPU instead. Those slow down every switch of threads, and all run at the fast rate.
 */
#pragma once

#include "conf/conf.h"
#include "daemon/connector/cpu-filter.h"
#include "daemon/connector/protocol.h"

struct cpu_ring {
    int cpu;
    int fd;      /* The event that owns the ring, which per CPU is the timer of the normal rate. */
    int fast_fd; /* It is negative if there is no second timer. */
    void *mapping;
};

struct cpu_events {
    struct cpu_status status;
    int64_t periods[CPU_RATES];
    struct cpu_filter filter;
    int kallsyms_fd; /* The kernel's symbols, for the inspector. It may be negative. */
    NT_ARRAY(struct cpu_ring) rings;
    size_t ring_size;        /* It includes the page of the header. */
    size_t users[CPU_RATES]; /* This many processes have each rate. */
};

/* How one process is sampled. A zeroed one is off. */
struct cpu_sampling {
    enum cpu_rate rate;
    uint64_t counted;        /* This many of its mark's samples have been returned. */
    NT_ARRAY(int) timer_fds; /* Only per thread. */
};

/* It cannot fail: `status` says what came of it. Nothing is sampled yet. */
void cpu_events_open(struct cpu_events *events, const conf_cpu *config);

/* Turn every process off first. */
void cpu_events_close(struct cpu_events *events);

/*
 * Changes a process's rate. Turning it off cannot fail. `*taken` is then as from
 * cpu_events_take_count().
 */
int cpu_events_set_rate(struct cpu_events *events, struct cpu_sampling *sampling, int pidfd,
                        int proc_fd, enum cpu_rate rate, uint64_t *taken);

/* How many samples the filter has let through since the last call. Zero if that is unknown. */
uint64_t cpu_events_take_count(const struct cpu_events *events, struct cpu_sampling *sampling,
                               int pidfd);

/* Looks for CPUs that have no working timer. Returns whether `status` has changed. */
bool cpu_events_check(struct cpu_events *events);

/* Takes the next range from a list of CPUs such as "0-3,8\n". Returns false at the end. */
bool cpu_list_next(nt_cursor *list, uint16_t *first, uint16_t *last);
