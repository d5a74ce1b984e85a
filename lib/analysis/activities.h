/*
 * The part of a tracker that pairs an EventSource's Start and Stop events.
 *
 * They are paired by provider, name and activity id. Without ids, which take TplEventSource's
 * keyword 0x80, a Stop goes with its thread's last Start, or else with the only one that is open.
 */
#pragma once

#include "lib/analysis/happening.h"

/* Past this, the activities that have been open longest are given up. */
#define NT_ACTIVITIES_MEMORY_MAX (4 * NT_MIB)

/* Zeroed, it is ready. It must not move once it is in use. */
typedef struct nt_activities {
    nt_dict kinds;  /* by provider and name */
    nt_dict places; /* the innermost open activity, by kind and id or thread */
    nt_list open;   /* oldest first */
    size_t open_count;
    size_t bytes;
    uint64_t unpaired; /* Stops without a Start, and Starts that were given up */
    nt_buf key;
} nt_activities;

/* Gives up what is open, and leaves it ready. Only `unpaired` stays. */
void nt_activities_deinit(nt_activities *activities);

/* Takes any event of an EventSource. */
int nt_activities_take(nt_activities *activities, const nt_record *record, nt_observer observer);
