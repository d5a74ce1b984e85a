/*
 * The part of a tracker that knows which of its limits on the series of meters a runtime has
 * reached. The runtime says so once, and then drops new series in silence for as long as the
 * session lasts. So a limit stays open like a wait, and later files and ranges learn of it.
 */
#pragma once

#include "lib/analysis/open.h"
#include "lib/analysis/sessions.h"

#define NT_SERIES_LIMITS 2

/* Zeroed, none has been reached. */
typedef struct nt_series_limits {
    nt_open reached[NT_SERIES_LIMITS];
} nt_series_limits;

void nt_series_limits_deinit(nt_series_limits *limits);

/* Takes any event of an EventSource, and returns whether it tells of a limit. */
bool nt_series_limits_take(nt_series_limits *limits, const nt_record *record);

/* Takes over `open`, which a StillOpen event with this name has told of. */
void nt_series_limits_adopt(nt_series_limits *limits, nt_open open, const char *name);

/* Publishes those that are reached. With `sessions`, it does so only if none has the meters. */
int nt_series_limits_sweep(nt_series_limits *limits, const nt_sweep *sweep,
                           const nt_sessions *sessions);
