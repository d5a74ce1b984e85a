/* The traces that a command reads. Each function explains its failure and gives an exit status. */
#pragma once

#include "cli/selection.h"
#include "lib/store/reader.h"

/* The PATH arguments, or the daemon's folder if there are none. */
int cli_inputs_find(nt_paths *paths, int count, char **arguments);

/* With progress on a terminal, and a warning for each damaged file. Borrows the last two. */
int cli_inputs_open(nt_reader **reader, const nt_paths *paths, const nt_selection *selection);
