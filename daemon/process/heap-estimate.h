/*
 * What a heap snapshot is likely to cost, and whether there is room for it. The cost goes by the
 * number of objects, which nothing tells beforehand, so the rates are those of a heap of small
 * ones. docs/recording.md has the measurements.
 */
#pragma once

#include <stdint.h>

#include <stdbool.h>

#include "lib/base/error.h"

/* This is as of the last collection. What is unknown is zero. */
struct heap_collected {
    uint64_t heap;
    uint64_t budget; /* So much may be allocated before the next. */
    uint64_t resident;
};

/* A limit that does not apply, or is unknown, is UINT64_MAX. */
struct heap_situation {
    unsigned major; /* This is the version of the runtime. */
    struct heap_collected collected;
    uint64_t resident;   /* It is zero if unknown. */
    uint64_t room;       /* The process could still get this much memory. */
    bool limit_hidden;   /* Its cgroup may leave it less than that. */
    uint64_t disk_room;  /* The spool's disk has this much above [output] min_free. */
    uint64_t spool_size; /* This is [output] keep_size. */
};

struct heap_estimate {
    const char *basis; /* It is "heap" or "resident", or NULL if there is nothing to go by. */
    uint64_t basis_bytes;
    unsigned collections;
    int64_t pause; /* This is for all the collections together. */
    uint64_t memory, file_size;
    uint64_t file_size_max; /* Past this, the file would cost the spool most of its history. */
    uint64_t room;
    nt_error refusal; /* It is empty if there is room. */
};

struct heap_estimate heap_estimate(const struct heap_situation *situation);
