/*
 * One round of looking after the spool's finished files: pinning, compressing and deleting them,
 * and taking stock. It blocks, and shares nothing with the loop: it is given copies of all that it
 * needs. Only files that a daemon wrote in this folder are touched: see hosts.h.
 */
#pragma once

#include "conf/words.h"
#include "daemon/spool/retention.h"
#include "lib/store/receipts.h"

#define CHORES_NAME_SIZE 128
#define CHORES_REASON_SIZE 256

struct destination {
    char name[CHORES_NAME_SIZE];
    unsigned takes;
    nt_ship_status status; /* a result. `updated` is zero if the shipper has never run */
};

/* A stretch of time whose files are to be pinned. */
struct pin_window {
    uint64_t id;
    nt_interval utc;
    char reason[CHORES_REASON_SIZE];
    conf_list files; /* a result: the paths of those that are pinned */
    size_t dropped;  /* a result: how many did not fit the budget */
};

/* The spool after the round. */
struct stock {
    uint64_t files, bytes; /* of traces, the open one included, with the files beside them */
    uint64_t pinned_files, pinned_bytes;
    uint64_t foreign_files; /* traces of other hosts, which count for nothing else */
    uint64_t free_bytes;
    int64_t oldest; /* UTC, at which the oldest trace was opened; zero if there is none */
    NT_ARRAY(struct destination) destinations;
};

struct chores {
    char *directory;
    char *full_path; /* the same folder, as clients are told of it */
    char *receipts;
    nt_stem host; /* only its host counts */
    struct retention_rules rules;
    bool compress;
    NT_ARRAY(struct pin_window) windows;

    struct stock stock;
    uint64_t deleted, deleted_unshipped, unpinned;
    bool more; /* compressing is left for another round, so that deleting never waits long */
    int status;
    nt_error error; /* the last failure */
};

void chores_run(struct chores *chores);
void chores_deinit(struct chores *chores);
