/*
 * The folder that `convert` writes for a format of several files. It must be new or empty, because
 * readers of CTF take every file in it for a stream, and since nothing of the user's is deleted.
 */
#pragma once

#include "cli/cli.h"
#include "lib/base/dict.h"

typedef struct cli_folder {
    const char *path;
    int fd;
    bool made;
    bool committed;
    nt_dict files; /* the set of those written */
} cli_folder;

/* Explains its failure, and returns an exit status. */
int cli_folder_open(cli_folder *folder, const char *path);

/* Keeps no file open, since there may be more of them than descriptors. Returns an errno. */
int cli_folder_append(cli_folder *folder, const char *name, nt_span bytes);

/* Removes what was written, unless `committed` is set. Takes a zeroed folder too. */
void cli_folder_deinit(cli_folder *folder);
