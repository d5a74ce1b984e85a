/* Carries out what the watch has found to be due. */
#pragma once

#include "daemon/core/core.h"

/* Call it after the recorder has advanced. */
void actions_run(struct core *core);
