/* Puts on a process's timeline where its threads ran and waited. The only error is -ENOMEM. */
#pragma once

#include "lib/explain/observed.h"

/* `span` is the derived event's, in UTC. The host's scratch buffer must be empty. */
int nt_observe_lock_wait(nt_observed *observed, const nt_derived *derived, nt_interval span);
int nt_observe_thread(nt_observed *observed, const nt_derived *derived, nt_interval span);
int nt_observe_thread_sample(nt_observed *observed, const nt_derived *derived, nt_interval span);
int nt_observe_cpu_sample(nt_observed *observed, const nt_derived *derived, nt_interval span);

/* Adds the deadlocks among the waits that are still open at the end. */
int nt_observe_deadlocks(nt_observed *observed);
