/* A piece of a file on its way from the spool to the disk's thread, and back with the result. */
#pragma once

#include "daemon/spool/spool.h"

/* Blocks for a file, perhaps its first, perhaps its last. */
struct piece {
    struct disk_job job;
    struct spool *spool;
    nt_stem stem;
    bool first, last;
    bool summarized; /* the file is to have a summary */
    bool ended;      /* the blocks include the end marker */
    bool written;    /* the blocks are in the file, even if finishing it failed */
    nt_buf blocks;
    size_t size; /* theirs */
    nt_buf summary;
    spool_finished_fn *done;
    void *context;
    struct ledger ledger;
};

/* The job's `run`. It frees the blocks and the summary, and leaves the ledger alone. */
int piece_write(struct disk_job *job, struct folder *folder);
