/* From the paths that a user names to the trace files that they stand for. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strings.h"

typedef nt_strings nt_paths;

/*
 * Adds a file, "-" for standard input, or the traces in a folder: a spool's, oldest first, and then
 * any others. -ENOENT if a folder has none. Listing it blocks.
 */
int nt_paths_add(nt_paths *paths, const char *path, nt_error *error);
