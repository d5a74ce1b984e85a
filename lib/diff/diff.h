/*
 * What changed between two sides (side.h), by service. docs/explain.md has the rules. A diff
 * borrows from its sides. Its texts come from traced processes. The only error is -ENOMEM.
 *
 *     side.c      adds up one side                   noise.c     tells a change from chance
 *     measures.c  lists the kinds of figure          deploys.c   finds the changes of version
 *     pairs.c     matches the two sides' services    caveats.c   says what could not be compared
 *     diff.c      compares them                      flame.c     weighs each stack on both sides
 *
 * render-text.c, render-json.c and page.c write the result.
 */
#pragma once

#include "lib/diff/service.h"

typedef struct nt_diff {
    const nt_side *sides[NT_SIDES];
    NT_ARRAY(nt_diff_service) services; /* The one with the largest change is first. */
    size_t compared;                    /* This many figures were compared. */
} nt_diff;

/* Both sides must be finished. Release the diff also on failure. */
int nt_diff_init(nt_diff *diff, const nt_side *base, const nt_side *after);
void nt_diff_deinit(nt_diff *diff);
