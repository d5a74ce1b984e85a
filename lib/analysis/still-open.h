/*
 * Writes the StillOpen events with which a file tells of the pauses, waits, activities, requests
 * and calls that began before it. nt_tracker_adopt() reads them.
 */
#pragma once

#include "lib/analysis/tracker.h"

/*
 * For each process, only this many are written: the pause, then the oldest waits and activities.
 * The oldest requests and calls may be as many again.
 */
#define NT_STILL_OPEN_MAX 1024

/* `metadata` is that of the recorder event. The tracker does not change. */
int nt_still_open_write(nt_tracker *tracker, nt_metadata *metadata, int64_t time, nt_clock clock,
                        nt_consumer consumer, nt_error *error);
