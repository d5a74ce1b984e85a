/* Turns what was observed into the explanation: finds episodes, asks the causes, and chains them.
 */
#pragma once

#include "lib/explain/incident.h"
#include "lib/explain/observed.h"

/* This is a time in which one process, taken by itself, has an incident. */
typedef struct nt_suspect {
    nt_interval span;
    bool is_growth, is_steady; /* See nt_incident. */
} nt_suspect;

typedef NT_ARRAY(nt_suspect) nt_suspects;

/* Appends those of one process of a finished host. Returns 0 or -ENOMEM. */
int nt_judge_alone(nt_observed *observed, nt_suspects *suspects);

/* Takes a finished host, and fills in a zeroed explanation. 0 or -ENOMEM. */
int nt_judge_host(nt_host *host, nt_explanation *explanation);

/* Adds the span, the number of processes, and the notes on what was looked at. */
int nt_judge_scope(const nt_host *host, nt_explanation *explanation);

/* Adds notes on what stands out in the processes that none of the incidents is about. */
int nt_judge_steady(const nt_host *host, nt_explanation *explanation);
