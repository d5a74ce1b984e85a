/*
 * The part of a tracker that pairs an EventSource's Start and Stop events.
 *
 * They are paired by provider, name and activity id. Without ids, which take TplEventSource's
 * keyword 0x80, a Stop goes with its thread's last Start, or else with the only one that is open.
 * A Stop that has no Start is published as NT_END_LOST, with no metadata.
 */
#pragma once

#include "lib/analysis/open.h"
#include "lib/analysis/sessions.h"

/* Zero it, and set `memory_limit`. It must not move once it is in use. */
typedef struct nt_activities {
    size_t memory_limit; /* Past this, those that have been open longest are given up. */
    nt_dict kinds;       /* The key is the provider and the name. */
    nt_dict places;      /* These are the open ones that nest, by their kind and id or thread. */
    nt_map threads;      /* This has each thread's oldest open one that has no id. */
    nt_list open;        /* The oldest comes first. */
    size_t open_count;
    size_t bytes;
    uint64_t begun;       /* This numbers them. */
    uint64_t before_loss; /* Those up to this number were open when events were lost. */
    nt_buf key;
} nt_activities;

void nt_activities_deinit(nt_activities *activities);

/* Takes a Start or a Stop event, with its layout. */
int nt_activities_take(nt_activities *activities, const nt_record *record, nt_layout layout,
                       nt_observer observer);

/* Takes over `open`, which the StillOpen event in `record` tells of. */
int nt_activities_adopt(nt_activities *activities, nt_open open, const nt_record *record,
                        const nt_recorder_event *event, nt_observer observer);

/* The thread lost events, and the Stop of any open activity may be among them. */
int nt_activities_interrupt(nt_activities *activities, uint64_t local_tid, nt_observer observer);

/* Passes over those whose provider is still in `sessions`, unless that is NULL. */
int nt_activities_sweep(nt_activities *activities, const nt_sweep *sweep,
                        const nt_sessions *sessions);

/* Appends the fields of an activity's Start event as text, which is not escaped. */
void nt_activity_put_details(nt_buf *out, const nt_derived *activity);
