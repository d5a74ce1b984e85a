/* The commands that do what a signal does, but answer: rotate and reload. */
#pragma once

#include "daemon/control/request.h"

/* Reloads the core, the metrics file and the group that may steer, for the command or SIGHUP. */
int steer_reload(struct control_state *control, nt_error *error);
