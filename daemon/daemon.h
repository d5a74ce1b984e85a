/*
 * The main process: it owns the parts, drives them from one tick, and takes them down in order.
 * daemon/core/core.h shows how they fit together.
 */
#pragma once

#include "daemon/options.h"

/* Takes over `config`. Returns the exit status, in the connector too. */
int daemon_run(const struct options *options, conf *config);
