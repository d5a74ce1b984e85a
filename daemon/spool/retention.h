/*
 * Decides which of the spool's files to pin, to release and to delete, from a listing and the time
 * that it is given. round.c carries that out.
 */
#pragma once

#include "lib/nettrace/metadata.h"
#include "lib/store/listing.h"

/* Zero turns a limit off. */
struct retention_rules {
    uint64_t keep_size;
    int64_t keep_time;
    uint64_t min_free;
    uint64_t snapshot_size;
};

/* One finished trace of ours, with the files beside it. */
struct retention_file {
    nt_spool_entry *entry;
    uint64_t bytes;
    int64_t finished;  /* This is UTC. */
    int64_t pinned_at; /* This is UTC, or zero if it is not pinned. */
    bool heap;         /* It is a heap snapshot. */
    bool unshipped;    /* Some destination still lacks it. */

    /* These are the decisions. */
    bool unpin;
    bool remove;
};

/* Whether the trace may hold events from that stretch of UTC. */
bool retention_overlaps(const struct retention_file *file, nt_interval utc);

/*
 * `files` are oldest first. Pins past their budget are released, the oldest pin first. Of the
 * rest, what is too old goes; then, while the size or the free space asks for it, the oldest that
 * has been shipped, and last the oldest that has not. The newest file, and the newest that is no
 * heap snapshot, go only for their age.
 */
void retention_decide(const struct retention_rules *rules, struct retention_file *files,
                      size_t count, uint64_t open_bytes, uint64_t free_bytes, int64_t utc);
