/*
 * One round of maintenance: it pins, compresses, deletes and digests the spool's finished files,
 * and takes an inventory. It blocks, and shares only `is_awaited` with the loop: it is given
 * copies of all else. Only files that a daemon wrote in this folder are touched: see hosts.h.
 */
#pragma once

#include <stdatomic.h>

#include "conf/words.h"
#include "daemon/spool/hosts.h"
#include "daemon/spool/retention.h"
#include "lib/store/receipts.h"

#define ROUND_NAME_SIZE 128
#define ROUND_REASON_SIZE 256

struct destination {
    char name[ROUND_NAME_SIZE];
    unsigned takes;
    nt_ship_status status; /* This is a result. `updated` is zero if no shipper has run. */
};

/* A stretch of time whose files are to be pinned. */
struct pin_window {
    nt_interval utc;
    char reason[ROUND_REASON_SIZE];
    conf_list files; /* The round puts the paths of the pinned ones here. */
    size_t dropped;  /* The round counts here those that did not fit the budget. */
};

/* What the spool holds after the round. */
struct inventory {
    bool taken; /* Otherwise the round has failed or is still to come, and the rest is zero. */
    uint64_t files, bytes; /* These include the open trace. The bytes include side files. */
    uint64_t pinned_files, pinned_bytes;
    uint64_t foreign_files; /* These traces of other hosts count for nothing else. */
    uint64_t free_bytes;
    int64_t oldest; /* The oldest trace was opened at this UTC, or it is zero. */
    NT_ARRAY(struct destination) destinations;
};

struct round {
    char *directory;
    char *full_path; /* This is the same folder, as clients are told of it. */
    char *receipts;
    nt_stem host; /* Only its host counts. */
    struct retention_rules rules;
    bool compress;
    bool digest;            /* It makes the digests that are missing. */
    bool check_digests;     /* Before that, it deletes those that are stale or damaged. */
    atomic_bool is_awaited; /* The loop sets this at any time, and it then leaves digests alone. */
    int64_t utc;            /* This is the present, which the traces' ages count to. */
    NT_ARRAY(struct pin_window) windows;

    /* These are the results. */
    struct inventory inventory;
    uint64_t deleted, deleted_unshipped, unpinned;
    bool more; /* Compressing is left for another round, so that deleting never waits long. */
    bool digest_failed;
    int status;
    nt_error error; /* This is the last failure. */

    /* It holds these only while it runs. */
    int fd;
    nt_spool_listing listing;
    struct hosts hosts;
    NT_ARRAY(struct retention_file) files;
};

void round_run(struct round *round);
void round_deinit(struct round *round);
