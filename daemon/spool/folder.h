/*
 * The spool folder and the file that is being written in it. Everything here blocks, and so runs
 * before the loop does or on the disk's thread. A lock on the folder keeps a second daemon out.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/store/names.h"

struct folder {
    char *path;
    int fd;
    uint64_t last_sequence; /* of the files that were there at the start */
    int64_t last_written;   /* UTC, for the same; zero if there were none */

    int file_fd; /* -1 if no file is open */
    nt_stem stem;
    uint64_t size; /* always at the end of a block */
};

/* Makes the folder if need be. Needs folder_close() even after a failure. */
int folder_open(struct folder *folder, const char *path, nt_error *error);
void folder_close(struct folder *folder);

/* With the rights that the daemon keeps: checks that it can write, and reads what is there. */
int folder_prepare(struct folder *folder, nt_error *error);

int folder_begin_file(struct folder *folder, const nt_stem *stem, nt_error *error);

/* `blocks` are whole. On failure none of them is kept, and the file is finished without them. */
int folder_append(struct folder *folder, nt_span blocks, nt_error *error);

/* Syncs the file, gives it its finished name and syncs that. Adds the end marker unless `ended`. */
int folder_finish_file(struct folder *folder, bool ended, nt_error *error);
