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

typedef struct nt_survey {
    nt_header header;
    int64_t first; /* no event's true time is earlier */
    int64_t last;
    bool certain; /* the file is whole, and each of its blocks has told its times */
    NT_ARRAY(nt_lateness) lateness; /* rising in both offset and time */
} nt_survey;

/* Fails only if not even the Trace block can be read; later damage is for the real pass to find. */
int nt_survey_take(nt_survey *survey, nt_input *input, nt_progress progress, nt_error *error);

/* Needed after a failure too. */
void nt_survey_deinit(nt_survey *survey);

/* The earliest true time of a late event at or after `offset`, or NT_TIME_MAX. */
int64_t nt_survey_late_floor(const nt_survey *survey, uint64_t offset);
