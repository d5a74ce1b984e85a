/* What the daemon's processes give up before they read a byte from any traced process. */
#pragma once

#include <stdbool.h>

#include "lib/base/error.h"

/*
 * Puts to use the capabilities that the process may have. Those from a program's file start out
 * unused, so that it also runs where some are withheld.
 */
void privileges_claim(void);

/* Forbids for good all but Unix sockets, also to children. Call it before starting threads. */
int privileges_drop_network(nt_error *error);

/* Drops every capability for good. Call it before starting threads: it holds for this one. */
int privileges_drop(nt_error *error);

/*
 * Drops for good those that are needed only to open the events for CPU samples. It too holds for
 * this thread alone. CAP_SYSLOG stays if the caller `reads_kernel_log`.
 */
int privileges_drop_sampling(bool reads_kernel_log);
