/* The connector's diagnoses as answers show them: what is wrong with a process, and what to do. */
#pragma once

#include "daemon/connector/protocol.h"
#include "daemon/control/request.h"

/* Adds it to "processes" or "stale_sockets" in the answer. */
void diagnosis_add_to_answer(struct request *request, const struct diagnosis *diagnosis);
