/* Spreads work over the CPUs that the command may use. */
#pragma once

#include <stddef.h>

/* Returns how many threads are worth running. */
size_t cli_parallel_width(void);

/*
 * Calls `work` once with each index below `count`, and returns when all are done. The calling
 * thread takes part, and does it all if no other can be started.
 */
void cli_parallel_run(size_t count, void (*work)(void *context, size_t index), void *context);
