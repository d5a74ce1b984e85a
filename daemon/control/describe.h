/* A process as the answers show it, why it is not recorded, and what ails the daemon. */
#pragma once

#include "daemon/control/request.h"
#include "daemon/process/session.h"

/* Just its pid and name. */
json_t *describe_briefly(struct request *request, const struct app *app);

json_t *describe_app(struct request *request, const struct app *app);

void describe_problems(struct request *request, json_t *problems);
