/* Puts requests and calls on a process's timeline. The only error is -ENOMEM. */
#pragma once

#include "lib/explain/observed.h"

/* `span` is the derived event's, in UTC. The host's scratch buffer must be empty. */
int nt_observe_request(nt_observed *observed, const nt_derived *derived, nt_interval span);
int nt_observe_call(nt_observed *observed, const nt_derived *derived, nt_interval span);
