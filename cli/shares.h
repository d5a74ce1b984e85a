/*
 * A report of many files, made on several threads. Each reads all the files, but analyses only its
 * share of the processes, so the result is the same as that of one thread.
 */
#pragma once

#include <pthread.h>

#include "lib/report/report.h"

typedef struct cli_share {
    struct cli_shares *all;
    nt_selection selection; /* Its lists are borrowed. */
    nt_reader *reader;      /* The first share has the caller's reader and report instead. */
    nt_report report;
    int status;
    nt_error error;
} cli_share;

/* Zeroed, it has no shares. It must not move, and must outlive the report that it has added to. */
typedef struct cli_shares {
    cli_share *items;
    size_t count;
    pthread_mutex_t lock; /* This guards `owners`. */
    nt_dict owners;       /* This has the share of each process, by its identity. */
} cli_shares;

void cli_shares_deinit(cli_shares *shares);

/* Returns the selection for the caller's reader: that of the first share, or else `selection`. */
const nt_selection *cli_shares_plan(cli_shares *shares, const nt_paths *paths,
                                    const nt_selection *selection);

/* Returns whether the caller's reader or that of another share has met damage. */
bool cli_shares_damaged(const cli_shares *shares, const nt_reader *reader);

/* Works like nt_analysis_read() for a new report, and then adds the other shares' processes. */
int cli_shares_read(cli_shares *shares, const nt_paths *paths, nt_report *report, nt_reader *reader,
                    nt_error *error);
