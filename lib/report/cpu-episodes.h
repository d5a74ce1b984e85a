/*
 * Finds the stretches in which a process used much CPU, from its samples, and makes a finding of
 * each. Unlike other episodes (findings.h), one also ends where the load doubles or halves or goes
 * to another method, so that a spike in a service that is always busy has its own date and its own
 * hottest method.
 */
#pragma once

#include "lib/analysis/heaviest.h"
#include "lib/analysis/stacks.h"
#include "lib/report/findings.h"

/* These are some samples added up. Zeroed, there are none. */
typedef struct nt_cpu_sum {
    uint64_t time;
    uint64_t parts[NT_CPU_PARTS];
    nt_heavy callers[NT_HEAVIEST_FEW]; /* Their keys are what nt_cpu_caller() gives. */
} nt_cpu_sum;

typedef struct nt_cpu_stretch {
    nt_interval span; /* This is UTC. */
    uint64_t seconds; /* So many of its seconds were busy. */
    nt_cpu_sum sum;   /* It is of those seconds. */

    /* These are the episodes' `used` at its two ends, so they include its quiet seconds. */
    uint64_t used_from, used_until;
} nt_cpu_stretch;

/* Zero it, and set `findings`. */
typedef struct nt_cpu_episodes {
    nt_findings *findings;
    int64_t started; /* The owner sets this to when the process did, if that is known. */
    uint64_t used;   /* This is the CPU time of all samples so far. */
    nt_cpu_stretch second, current;
    nt_cpu_stretch next; /* These seconds are unlike `current`, but too few to end it yet. */
} nt_cpu_episodes;

void nt_cpu_sum_add(nt_cpu_sum *sum, const nt_derived *sample, const nt_frame *caller);
void nt_cpu_sum_merge(nt_cpu_sum *sum, const nt_cpu_sum *more);

int nt_cpu_episodes_add(nt_cpu_episodes *episodes, int64_t utc, const nt_derived *sample,
                        const nt_frame *caller);

/* Nothing more will be added. */
int nt_cpu_episodes_finish(nt_cpu_episodes *episodes);
