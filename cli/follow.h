/* `nettrace print` with --follow or --cursor-file. */
#pragma once

#include "cli/printer.h"

/*
 * Prints what is new at `path` since the cursor, which may be NULL, and with `wait` goes on until a
 * signal comes. A cursor that holds a position overrides the selection's `since`. Returns an exit
 * status.
 */
int follow_print(printer *output, nt_selection *selection, const char *path, const char *cursor,
                 bool wait);
