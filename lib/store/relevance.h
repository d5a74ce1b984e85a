/*
 * What the name of a spool file says about the times in it, so that the cost of reading follows the
 * range that is asked for and not the size of the spool.
 *
 * A file ends where the next one of its host begins. It begins about when its name says, except
 * for late events: those of a process that was frozen lie in a later file than their time.
 */
#pragma once

#include "lib/merge/selection.h"
#include "lib/store/names.h"
#include "lib/store/paths.h"

/* Files that were opened up to this long after the range are searched for late events. */
#define NT_RELEVANCE_LATENESS (10 * NT_MINUTE)

typedef enum nt_relevance {
    NT_RELEVANCE_NONE,
    NT_RELEVANCE_LATE, /* Only a late event could be in the range. */
    NT_RELEVANCE_FULL,
} nt_relevance;

/* `next` is a later file of the same host, or NULL. */
nt_relevance nt_relevance_of_stem(const nt_selection *selection, const nt_stem *stem,
                                  const nt_stem *next);

/* A path that is not named like a spool file is always relevant. */
nt_relevance nt_relevance_of_path(const nt_selection *selection, const nt_paths *paths,
                                  size_t index);
