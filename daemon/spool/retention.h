/*
 * Which of the spool's files to pin, to release and to delete. It only decides, from a listing and
 * the time that it is given: chores.c does it.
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
struct holding {
    nt_spool_entry *entry;
    uint64_t bytes;
    int64_t finished;  /* UTC */
    int64_t pinned_at; /* UTC; zero if it is not pinned */
    bool owed;         /* to some destination */

    bool unpin; /* the verdicts */
    bool doomed;
};

/* Whether the trace may hold events from that stretch of UTC. */
bool retention_overlaps(const struct holding *holding, nt_interval utc);

/*
 * `holdings` are oldest first. Pins past their budget are released, the oldest pin first. Of the
 * rest, what is too old goes; then, while the size or the free space asks for it, the oldest that
 * has been shipped, and last the oldest that has not. The newest trace goes only for its age.
 */
void retention_decide(const struct retention_rules *rules, struct holding *holdings, size_t count,
                      uint64_t open_bytes, uint64_t free_bytes, int64_t utc);
