/*
 * Reads the ids that EventSource gives to activities. Such an id spells a path, as in //1/7/2 for
 * the second activity that was begun within //1/7, so it also gives the ids of all its ancestors.
 *
 * Ids are compared by keys, which are never zero. They leave out the checksum, which changes when
 * a trace is given the host's pids.
 */
#pragma once

#include "lib/nettrace/event-labels.h"

/* The path takes this much of an id, and each of its numbers at least half a byte. */
#define NT_PATH_SIZE 12
#define NT_PATH_DEPTH_MAX (2 * NT_PATH_SIZE)

typedef struct nt_activity_path {
    const nt_guid *id;
    size_t ancestors;                /* This leaves out the root, //1, which is no activity. */
    bool overflowed;                 /* It did not fit, so the nearest ancestors are missing. */
    uint8_t ends[NT_PATH_DEPTH_MAX]; /* Each number ends after so many nibbles. */
} nt_activity_path;

/* Returns zero if it is no such id, as when it is empty or the application has made it up. */
uint64_t nt_activity_key(const nt_guid *id);

/* Borrows `id`, which must have a key. */
nt_activity_path nt_activity_path_of(const nt_guid *id);

/* Returns the key of an ancestor, of which the nearest is number zero. */
uint64_t nt_activity_ancestor(const nt_activity_path *path, size_t number);
