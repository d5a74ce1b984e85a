/*
 * A place in a spool, and the cursor file that keeps it from one run to the next. The file is one
 * line: a stem, a space, and either an offset or the word "end".
 */
#pragma once

#include "lib/base/error.h"
#include "lib/store/names.h"

#define NT_POSITION_END UINT64_MAX

/* A zeroed position lies before every file. */
typedef struct nt_position {
    bool known;
    nt_stem stem;
    uint64_t offset; /* This is the end of a block, in the trace's bytes before compression. */
} nt_position;

bool nt_position_equal(const nt_position *a, const nt_position *b);
bool nt_position_is_before(const nt_position *a, const nt_position *b);

/* A missing or empty file gives the zeroed position, and one with other contents gives -EBADMSG. */
int nt_position_load(nt_position *position, const char *path, nt_error *error);

/* Replaces the file whole, and syncs it. */
int nt_position_save(const nt_position *position, const char *path, nt_error *error);
