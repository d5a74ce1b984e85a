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
    NT_ARRAY(char *) patterns[NT_NAME_KINDS]; /* Each is borrowed, until it has matched. */
    nt_dict names[NT_NAME_KINDS]; /* The keys are the names seen while any pattern was left. */

    size_t left;      /* This many patterns are left in all. */
    bool by_process;  /* Some pattern was for a service or a label. */
    nt_map processes; /* The keys are the serials of those whose names have been seen. */
    nt_metadata *types[NT_UNMATCHED_TYPES_KEPT];
    nt_buf scratch;
} nt_unmatched;

/* Borrows from `selection`. This and nt_unmatched_see() fail only with -ENOMEM. */
int nt_unmatched_init(nt_unmatched *unmatched, const nt_selection *selection);

/* Must come before the merger is freed. Takes a zeroed one too. */
void nt_unmatched_deinit(nt_unmatched *unmatched);

int nt_unmatched_see(nt_unmatched *unmatched, const nt_record *record);

/* Does the same for a process that is known only by its labels, which are NULL if unknown. */
int nt_unmatched_see_labels(nt_unmatched *unmatched, const char *const labels[NT_PROCESS_LABELS]);

/* Returns whether any pattern is left. Once none is, it needs no more records. */
static inline bool nt_unmatched_any(const nt_unmatched *unmatched) {
    return unmatched->left;
}
