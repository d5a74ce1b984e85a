/* The traces that a command reads. Each function explains its failure and gives an exit status. */
#pragma once

#include "cli/selection.h"
#include "lib/store/reader.h"

/* Finds the folder of the daemon at --control, or else the configured one. The caller frees it. */
int cli_inputs_daemon_folder(const cli_globals *globals, char **folder);

/* Lists the traces under the PATH arguments, or in the daemon's folder if there are none. */
int cli_inputs_find(const cli_globals *globals, nt_paths *paths, int count, char **arguments);

/* Does the same, but takes a spool's heap snapshots in place of its traces. */
int cli_inputs_find_heaps(const cli_globals *globals, nt_paths *paths, int count, char **arguments);

/* Whether none of them is a pipe or the like. Standard input can, after cli_inputs_rewind(). */
bool cli_inputs_can_be_read_twice(const nt_paths *paths);

/*
 * The reader shows its progress on a terminal, and warns of each damaged file and of each selected
 * name that matches nothing. It borrows `paths` and `selection`.
 */
int cli_inputs_open(nt_reader **reader, const nt_paths *paths, const nt_selection *selection);

/*
 * These are the two halves of that, for a command that changes the options. `missed`, which may be
 * NULL, is set after a warning that --service or --label names nothing, which says why the answer
 * is empty.
 */
nt_reader_options cli_inputs_options(const nt_paths *paths, const nt_selection *selection,
                                     bool *missed);
int cli_inputs_open_with(nt_reader **reader, const nt_paths *paths,
                         const nt_reader_options *options);

/* The messages for a damaged file and for a failure to open, for those who read by other means. */
void cli_inputs_warn(void *context, const char *path, const nt_error *error);
int cli_inputs_fail(int code, const nt_error *error);

/*
 * A command that reads its paths more than once calls this before each time. If one is "-", it puts
 * standard input at its start, and first replaces a pipe there by a copy in TMPDIR.
 */
int cli_inputs_rewind(const nt_paths *paths);

/* Whether providers or events are left out, by this selection or by an earlier merge. */
bool cli_inputs_are_filtered(const nt_selection *selection, const nt_header *header);
