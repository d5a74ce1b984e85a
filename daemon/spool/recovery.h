/* Finishes what a daemon that was killed has left open. It blocks, so it runs before the loop. */
#pragma once

#include "lib/store/names.h"

/*
 * Cuts the entry's .part file to its last sound block and gives it its finished name, or removes it
 * if it holds no event. Returns the UTC time of its last event, or zero. Failures are logged.
 */
int64_t recovery_finish(const char *path, int folder_fd, const nt_spool_entry *entry);
