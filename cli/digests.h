/*
 * The digests (lib/explain/digest.h) of a long range's traces. Where a trace has none that is
 * sound, the same digest is made from it, on several threads. So stored digests never change an
 * answer.
 */
#pragma once

#include "lib/explain/explain.h"
#include "lib/store/names.h"

typedef struct cli_digest {
    const char *path; /* This is the trace's. It is borrowed. */
    nt_stem stem;
    nt_buf bytes;
    bool is_made;     /* The bytes were made from the trace. */
    bool was_refused; /* The stored digest is stale or damaged. */
    bool lacks_memory;
} cli_digest;

/* Zeroed, it is empty. The items are in the order of their times. */
typedef NT_ARRAY(cli_digest) cli_digests;

void cli_digests_deinit(cli_digests *digests);

/*
 * Lists the traces that bear on the selection, if they are many and all a spool's. Otherwise the
 * list stays empty, and they are better read as a whole. Returns 0 or -ENOMEM.
 */
int cli_digests_list(cli_digests *digests, const nt_paths *paths, const nt_selection *selection);

/*
 * Gives all of them to nt_explain_add_digest(). If the selection leaves out processes, those that
 * had to be made are kept for a second call. Returns 0 or -ENOMEM.
 */
int cli_digests_add(cli_digests *digests, nt_explain *explain, const nt_selection *selection,
                    nt_unmatched *unmatched);
