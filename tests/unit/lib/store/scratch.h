/* A temporary folder for one test, removed with the files in it. */
#pragma once

#include <limits.h>

#include "lib/base/buf.h"

typedef struct scratch {
    char path[PATH_MAX];
    int fd;
} scratch;

scratch scratch_make(void);
void scratch_remove(scratch *folder);
void scratch_write(const scratch *folder, const char *name, nt_span contents);
void scratch_read(const scratch *folder, const char *name, nt_buf *out);
size_t scratch_count(const scratch *folder);
