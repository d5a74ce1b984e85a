/*
 * The limit on all tables together: those of each session's parser, and each process's methods.
 * Each has a limit of its own too, but a thousand of them could still fill the host's memory.
 */
#pragma once

#include "daemon/process/processes.h"

/* While they are over [limits] table_memory, takes the largest from the user who has the most. */
void tables_enforce(struct processes *processes, int64_t time);
