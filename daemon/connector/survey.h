/*
 * Finds the .NET processes that discovery cannot use, and why not. Discovery goes by sockets, so it
 * never hears of one without. This goes by what a process has loaded, which costs more, and so is
 * done only on request. It blocks, touches nothing of the connector's, and may run on any thread.
 */
#pragma once

#include "conf/conf.h"
#include "daemon/connector/protocol.h"
#include "lib/base/map.h"

/* Further findings are left out. */
#define SURVEY_FINDINGS_MAX 4096

struct survey {
    const conf_list *folders; /* with any, it looks at nothing that they or `pid` do not name */
    uint64_t only_pid;        /* the same */
    uint64_t pid;             /* the one process asked about, or zero for all */
    bool passive;             /* it connects to no socket, and so finds none stale */
    nt_map known_pids;        /* these two are passed over */
    nt_map known_inodes;
    nt_map stuck_pids, stuck_uids; /* see errands_list_stuck() */

    NT_ARRAY(struct finding) findings;
    bool incomplete;
};

void survey_run(struct survey *survey);
void survey_deinit(struct survey *survey);
