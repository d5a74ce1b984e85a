/*
 * The main process: it forks the connector, puts the core (daemon/core/core.h), the control socket
 * and the metrics file together, handles signals, and takes everything down in order.
 */
#pragma once

#include "daemon/options.h"

/* Takes over `config`. Returns the exit status, in the connector too. */
int daemon_run(const struct options *options, conf *config);
