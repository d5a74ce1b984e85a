/* A process as the answers show it, why it is not recorded, and what ails the daemon. */
#pragma once

#include "daemon/control/request.h"
#include "daemon/process/process.h"

/* Just its pid and name. */
json_t *describe_briefly(struct request *request, const struct process *process);

json_t *describe_process(struct request *request, const struct process *process);

void describe_problems(struct request *request, json_t *problems);

/* Sets `place`, which is null unless it tells the process from others of its name. */
void describe_place(struct request *request, json_t *object, const struct process *process);
