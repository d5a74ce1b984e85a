/*
 * The BPF program that decides in the kernel whether a timer's tick becomes a sample. Where it says
 * no, the kernel copies nothing.
 *
 * A process is chosen by a mark that the kernel keeps with its main thread, and that is set through
 * a pidfd. No pid is involved. So the mark ends with the process, no child inherits it, and PID
 * namespaces make no difference. It holds the period of the timers that may sample the process,
 * and counts the samples that they took.
 *
 * The mark outlasts an exec, which the daemon does not notice. Timers for each thread differ: the
 * kernel ends those at the exec of a setuid program, unless fs.suid_dumpable is 1.
 */
#pragma once

#include <stdint.h>

struct cpu_filter {
    int map_fd;
    int program_fd;
};

/* Takes CAP_SYS_ADMIN, or CAP_BPF and CAP_PERFMON. Needs cpu_filter_close() even if it fails. */
int cpu_filter_open(struct cpu_filter *filter);
void cpu_filter_close(struct cpu_filter *filter);

/* This and the rest take no capability from Linux 5.19 on, and CAP_BPF before. */
int cpu_filter_set(const struct cpu_filter *filter, int pidfd, uint64_t period);
void cpu_filter_clear(const struct cpu_filter *filter, int pidfd);

/* The samples since cpu_filter_set(), or zero once the process has been reaped. */
uint64_t cpu_filter_count(const struct cpu_filter *filter, int pidfd);
