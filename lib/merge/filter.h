/*
 * A consumer that passes the records of a selection on to another. Counts of lost events pass
 * whatever providers and events are selected, since nobody knows which ones were lost.
 */
#pragma once

#include "lib/merge/record.h"
#include "lib/merge/selection.h"

#define NT_FILTER_TYPES_KEPT 256

typedef struct nt_filter {
    const nt_selection *selection;
    nt_interval range;
    nt_consumer consumer;

    nt_map services; /* This says whether a process is one of those selected, by its serial. */
    nt_map labelled; /* This says the same for the labels, if `by_labels`. */
    nt_map owned;    /* This says the same for the selection's `owns`. */
    bool by_labels;
    struct {
        nt_metadata *metadata;
        bool taken;
    } types[NT_FILTER_TYPES_KEPT];
    nt_buf scratch;
} nt_filter;

/* Borrows `selection`. `clock` is that of the records' timeline. */
void nt_filter_init(nt_filter *filter, const nt_selection *selection, nt_clock clock,
                    nt_consumer consumer);

/* Must come before the merger is freed. Takes a zeroed filter too. */
void nt_filter_deinit(nt_filter *filter);

/* Returns the consumer for the merger. A selection of everything gives the other one itself. */
nt_consumer nt_filter_consumer(nt_filter *filter);
