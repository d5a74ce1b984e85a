/* A process as the answers show it, why it is not recorded, and what ails the daemon. */
#pragma once

#include "daemon/control/request.h"
#include "daemon/process/process.h"

/* Returns all processes by their names, as they were when the request first needed that. */
const nt_namesakes *describe_namesakes(struct request *request);

/* Gives just its pid, name and place. */
json_t *describe_briefly(struct request *request, const struct process *process);

json_t *describe_process(struct request *request, const struct process *process);

void describe_problems(struct request *request, json_t *problems);

/* Sets `place`, which is null unless it tells the process from others of its name. */
void describe_place(struct request *request, json_t *object, const struct process *process);
