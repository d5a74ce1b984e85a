/*
 * Small, blocking file operations. Names are relative to a folder's descriptor, or to AT_FDCWD.
 * Errors are negative errnos; the caller knows the path and adds it.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/buf.h"

#define NT_FILE_MODE 0640
#define NT_DRAFT_SUFFIX ".tmp"

/* Closes `*fd` unless it is negative, and marks it closed. It suits NT_CLEANUP. */
void nt_file_close(int *fd);

/*
 * Opens a regular file, read-only unless `flags` say otherwise. A FIFO or the like gives -EINVAL.
 */
int nt_file_open(int directory_fd, const char *name, int flags);

/* Opens the folder that `path` lies in, and points `*name` at the rest of the path. */
int nt_file_open_folder_of(const char *path, const char **name);

/* Makes one read(2), and repeats it if a signal interrupts it. */
ssize_t nt_file_read(int fd, void *data, size_t size);

/* Appends the rest of the file to `out`. Fails with -E2BIG if that is more than `limit` bytes. */
int nt_file_read_all(int fd, size_t limit, nt_buf *out);

int nt_file_write(int fd, const void *data, size_t size);

/* Returns a sink that writes to `*fd`. */
nt_sink nt_file_sink(int *fd);

/*
 * A draft is a file that appears under its name whole and synced, or not at all. Until then it is
 * NAME.tmp, which a crash leaves behind and the next attempt overwrites.
 */
typedef struct nt_draft {
    int fd;
    int directory_fd; /* This and `name` are borrowed. */
    const char *name;
    char *temporary;
} nt_draft;

int nt_draft_begin(nt_draft *draft, int directory_fd, const char *name);
int nt_draft_commit(nt_draft *draft);

/* Removes the draft unless it was committed. Takes a zeroed one too. */
void nt_draft_deinit(nt_draft *draft);

/* Writes `contents` through a draft. */
int nt_file_replace(int directory_fd, const char *name, nt_span contents);
