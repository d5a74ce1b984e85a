/*
 * Puts the digests of many traces together in one host, and chooses the traces that must be read.
 *
 * The joined digests give each process a coarse timeline, its outline. A trace is chosen if it
 * shows an incident by itself, holds the beginning or the end of one that the outline shows, or has
 * an exit that may be part of a crash loop. The chosen traces are then read as usual, and the
 * outline fills in the time between them. So the causes judge an incident by its own seconds and
 * stacks, and still see all of the range.
 *
 * The only error is -ENOMEM.
 */
#pragma once

#include "lib/explain/digest.h"
#include "lib/merge/selection.h"

/* Zero it, and set `host`. It must not move, and must outlive the host's processes. */
typedef struct nt_join {
    nt_host *host;
    NT_ARRAY(bool) chosen; /* For each digest, this says whether to read its trace. */

    nt_dict by_identity; /* Its values are of struct nt_joined. */
    nt_dict registry;    /* This and `pool` are for the processes, which belong to no merger. */
    nt_name_pool pool;
} nt_join;

void nt_join_deinit(nt_join *join);

/* Takes the selected processes out of a digest. Add the digests in the order of their times. */
int nt_join_add(nt_join *join, nt_digest *digest, const nt_selection *selection);

/* Completes `chosen`, after the last digest. */
int nt_join_choose(nt_join *join);

/* Returns what the digests have given for a process in a trace, or NULL. */
nt_observed *nt_join_find(const nt_join *join, const nt_process *process);

/* Fills in the time of the unread traces that end by `time`. Call it before each derived event. */
int nt_join_catch_up(nt_observed *observed, int64_t time);
