/* The lines of /proc/PID/maps. Nothing here does I/O. */
#pragma once

#include "daemon/connector/proc.h"
#include "lib/base/dict.h"

struct maps_line {
    uint64_t start, end;
    uint64_t offset;
    uint64_t device; /* as from makedev() */
    uint64_t inode;  /* zero for anonymous memory */
    bool writable, executable, shared;
    nt_span path; /* Borrowed, and chosen by the process. It may end in PROC_DELETED. */
};

/* The lines of one file, gathered. */
struct maps_file {
    struct maps_line first;
    nt_buf ranges; /* an array of file_range */
};

/* Reads the next line that makes sense. Returns false at the end. */
bool maps_next(nt_cursor *text, struct maps_line *line);

/* Whether the path ends in ".so" and perhaps a version, as that of a native library does. */
bool maps_is_library(nt_span path);

/*
 * Fills `files` with a maps_file for each file that may hold code, one for the vDSO, and one for
 * all generated code. They borrow from `text`, and need maps_files_deinit() even after -ENOMEM.
 */
int maps_list_files(nt_span text, nt_dict *files);
void maps_files_deinit(nt_dict *files);
