/* A process as the answers show it, and why it is not recorded. */
#pragma once

#include "daemon/control/request.h"
#include "daemon/process/session.h"

/* Just its pid and name. */
json_t *describe_briefly(struct request *request, const struct app *app);

json_t *describe_app(struct request *request, const struct app *app);
