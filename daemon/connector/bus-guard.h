/*
 * Lets a thread survive reading a mapped file that has been cut short, which raises SIGBUS. The
 * missing pages then read as zeros. libsystemd maps the journal's files, which journald shortens.
 */
#pragma once

#include <stdbool.h>

/* Guards the calling thread. Elsewhere, a SIGBUS has the effect that it always had. */
void bus_guard_begin(void);

/* Returns false if a page was missing, so that what was read cannot be trusted. */
bool bus_guard_end(void);
