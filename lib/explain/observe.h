/* The parts of observed.c that have files of their own. Each returns 0 or -ENOMEM. */
#pragma once

#include "lib/explain/observed.h"

/* `span` is the derived event's, in UTC. The host's scratch buffer is empty. */
typedef int nt_observe_fn(nt_observed *observed, const nt_derived *derived, nt_interval span);

/* observe-requests.c */
nt_observe_fn nt_observe_request, nt_observe_call;

/* observe-threads.c */
nt_observe_fn nt_observe_lock_wait, nt_observe_thread, nt_observe_thread_sample,
    nt_observe_cpu_sample;
int nt_observe_deadlocks(nt_observed *observed);

/* Keeps what the host's scratch buffer holds, and clears that. Returns NULL when out of memory. */
const char *nt_observe_name(nt_observed *observed);

/* A fact that overlaps the last one and has its culprit only makes that longer. */
int nt_observe_fact(nt_facts *facts, nt_fact fact);
