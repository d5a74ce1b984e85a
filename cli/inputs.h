/* The traces that a command reads. Each function explains its failure and gives an exit status. */
#pragma once

#include "cli/selection.h"
#include "lib/store/reader.h"

/* That of the daemon at --control, or else the one that the configuration names, to free(). */
int cli_inputs_daemon_folder(const cli_globals *globals, char **folder);

/* The PATH arguments, or the daemon's folder if there are none. */
int cli_inputs_find(const cli_globals *globals, nt_paths *paths, int count, char **arguments);

/* With progress on a terminal, and a warning for each damaged file. Borrows the last two. */
int cli_inputs_open(nt_reader **reader, const nt_paths *paths, const nt_selection *selection);

/* What those say of a damaged file, and of a failure with `code`. */
void cli_inputs_warn(void *context, const char *path, const nt_error *error);
int cli_inputs_fail(int code, const nt_error *error);
