/*
 * Finds the .NET processes that discovery cannot use, and why not. Discovery goes by sockets, so it
 * never hears of one without. This goes by what a process has loaded, which costs more, and so is
 * done only on request. It blocks, touches nothing of the connector's, and may run on any thread.
 */
#pragma once

#include "conf/conf.h"
#include "daemon/connector/protocol.h"
#include "lib/base/map.h"

/* This many processes are listed, and besides them as many sockets of processes that are gone. */
#define DIAGNOSES_MAX 4096

struct diagnoses {
    /* If either of these is set, only the processes that they or `pid` name are looked at. */
    const conf_list *folders;
    uint64_t only_pid;

    uint64_t pid;                    /* The one process that is asked about, or zero for all. */
    bool passive;                    /* It connects to no socket, and so finds none stale. */
    nt_map known_pids, known_inodes; /* These have been found, and are passed over. */
    nt_map stuck_pids, stuck_uids;   /* See blocking_jobs_list_stuck(). */

    NT_ARRAY(struct diagnosis) list;
    size_t leftovers; /* This many entries of the list are not about a process. */
    bool incomplete;  /* A process may be missing. */
};

/* Set the members up to `stuck_uids` first. It fills in the rest. */
void diagnoses_collect(struct diagnoses *diagnoses);
void diagnoses_deinit(struct diagnoses *diagnoses);
