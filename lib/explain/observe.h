/* Fills in what is observed of a process from its derived events. The only error is -ENOMEM. */
#pragma once

#include "lib/explain/observed.h"

#define NT_OBSERVE_WANTED                                                                          \
    (NT_GROWTH_WANTED | NT_WANT_REQUESTS | NT_WANT(NT_GC_PAUSE) | NT_WANT(NT_EXCEPTION) |          \
     NT_WANT(NT_LOCK_WAIT) | NT_WANT(NT_STARVATION) | NT_WANT(NT_SAMPLE) |                         \
     NT_WANT(NT_CPU_SAMPLE) | NT_WANT(NT_CPU_LOSS) | NT_WANT(NT_USAGE) |                           \
     NT_WANT(NT_THREAD_STACK) | NT_WANT(NT_CRASH))

/* Takes any of NT_OBSERVE_WANTED. */
int nt_observe_any(nt_observed *observed, const nt_derived *derived);

/* Does the part of that which follows its memory, its coverage and its losses. See readings.h. */
int nt_observe_reading(nt_observed *observed, const nt_derived *derived);

/* Puts on its timeline what an NT_COVERAGE says was recorded. */
void nt_observe_coverage(nt_observed *observed, const nt_derived *derived, nt_interval span);

/* Call this before judging. It sorts the processes by their start, and links each service's. */
int nt_observe_finish(nt_host *host);
