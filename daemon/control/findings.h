/* A survey's findings as the answers show them: what is wrong with a process, and what to do. */
#pragma once

#include "daemon/connector/protocol.h"
#include "daemon/control/request.h"
#include "daemon/options.h"

/* Adds it to "processes" or "stale_sockets" in the answer. */
void findings_add(struct request *request, const struct finding *finding);

/* nettraced --survey: prints what `doctor` would answer, with no daemon. Returns the exit status.
 */
int findings_print(const struct options *options, const conf *config);
