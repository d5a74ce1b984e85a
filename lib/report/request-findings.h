/* What stands out among the requests and calls of one process, as episodes. */
#pragma once

#include "lib/report/process.h"

#define NT_REQUEST_EPISODES 8

/* Zeroed, it is ready. It owns nothing. */
typedef struct nt_request_findings {
    nt_episodes episodes[NT_REQUEST_EPISODES];
} nt_request_findings;

/* Takes each request and call. Both add to the process's findings, and fail only with -ENOMEM. */
int nt_request_findings_add(nt_request_findings *found, nt_reported *reported,
                            const nt_derived *derived);
int nt_request_findings_finish(nt_request_findings *found, nt_reported *reported);
