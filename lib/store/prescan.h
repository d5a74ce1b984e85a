/*
 * A quick first pass over a file, which skips its events: what a merge must know before it reads.
 * Times are on the file's own timeline.
 */
#pragma once

#include "lib/store/input.h"

/* Until `offset` has been passed, a late event as old as `time` is still to come. */
typedef struct nt_lateness {
    uint64_t offset;
    int64_t time;
} nt_lateness;

typedef struct nt_prescan {
    nt_header header;
    int64_t first; /* No event's true time is earlier. */
    int64_t last;
    bool certain; /* The file is whole, and each of its blocks has given its times. */
    NT_ARRAY(nt_lateness) lateness; /* They rise in both offset and time. */
} nt_prescan;

/* Fails only if not even the Trace block can be read; later damage is for the real pass to find. */
int nt_prescan_run(nt_prescan *prescan, nt_input *input, nt_progress progress, nt_error *error);

/* This is needed after a failure too. */
void nt_prescan_deinit(nt_prescan *prescan);

/* Returns the earliest true time of a late event at or after `offset`, or NT_TIME_MAX. */
int64_t nt_prescan_late_floor(const nt_prescan *prescan, uint64_t offset);
