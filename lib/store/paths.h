/* Finds the trace files behind the paths that a user names. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strings.h"

typedef nt_strings nt_paths;

/*
 * Adds a file, "-" for standard input, or the traces in a folder: a spool's, oldest first, and then
 * any others. A spool's heap snapshots are left out. Fails with -ENOENT if a folder has none.
 * Listing a folder blocks.
 */
int nt_paths_add(nt_paths *paths, const char *path, nt_error *error);

/* Does the same, but of a spool that has finished heap snapshots it adds only those. */
int nt_paths_add_heaps(nt_paths *paths, const char *path, nt_error *error);
