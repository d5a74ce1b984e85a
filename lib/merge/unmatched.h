/*
 * Finds the names in a selection that match nothing, and collects the names that do exist, so that
 * a misspelling is not taken for "nothing happened". It must see the records before any filter.
 */
#pragma once

#include "lib/base/dict.h"
#include "lib/merge/record.h"
#include "lib/merge/selection.h"

#define NT_UNMATCHED_TYPES_KEPT 256

typedef enum nt_name_kind {
    NT_NAME_KIND_SERVICE,
    NT_NAME_KIND_PROVIDER,
    NT_NAME_KIND_EVENT,
    NT_NAME_KIND_LABEL, /* Each label is a kind, from this one on. */
    NT_NAME_KINDS = NT_NAME_KIND_LABEL + NT_PROCESS_LABELS,
} nt_name_kind;

typedef struct nt_unmatched {
    NT_ARRAY(char *) patterns[NT_NAME_KINDS]; /* borrowed; each leaves once it has matched */
    nt_dict names[NT_NAME_KINDS];             /* those seen while any pattern was left, as keys */

    size_t left;      /* of the patterns, in all */
    bool by_process;  /* whether any was for a service or a label */
    nt_map processes; /* the serials of those whose names have been seen */
    nt_metadata *types[NT_UNMATCHED_TYPES_KEPT];
    nt_buf scratch;
} nt_unmatched;

/* Borrows from `selection`. This and nt_unmatched_see() fail only with -ENOMEM. */
int nt_unmatched_init(nt_unmatched *unmatched, const nt_selection *selection);

/* Must come before the merger is freed. Takes a zeroed one too. */
void nt_unmatched_deinit(nt_unmatched *unmatched);

int nt_unmatched_see(nt_unmatched *unmatched, const nt_record *record);

/* Whether any pattern is left. Once none is, there is no need to show it more records. */
static inline bool nt_unmatched_any(const nt_unmatched *unmatched) {
    return unmatched->left;
}
