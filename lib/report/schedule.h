/*
 * What was being recorded for one process, and when. The daemon's story says so. Other traces do
 * not, and there only an event proves that its topic was on. Times are UTC. Zeroed, it is ready.
 */
#pragma once

#include "lib/analysis/topics.h"
#include "lib/base/array.h"
#include "lib/base/dict.h"
#include "lib/merge/story.h"

typedef enum nt_recorded {
    NT_RECORDED_YES,
    NT_RECORDED_PARTLY,
    NT_RECORDED_NO,
    NT_RECORDED_UNKNOWN, /* and no event of the topic was seen */
} nt_recorded;

typedef struct nt_change {
    int64_t time;
    unsigned topics; /* on from then */
} nt_change;

typedef struct nt_schedule {
    bool told;       /* there is a story */
    bool attached;   /* at the last record */
    unsigned seen;   /* topics that events proved; the owner keeps this up */
    unsigned broken; /* topics that were shed; all, after a gap */
    nt_dict sessions;
    NT_ARRAY(nt_change) changes;
} nt_schedule;

void nt_schedule_deinit(nt_schedule *schedule);

/* Takes a story event that is no repetition. */
int nt_schedule_tell(nt_schedule *schedule, const nt_story *story, int64_t time);

/* Nothing was recorded in `gap`, which is in the past. */
int nt_schedule_blank(nt_schedule *schedule, nt_interval gap);

/* Finds the first stretch within `span` in which the story has the topic off. */
bool nt_schedule_find_break(const nt_schedule *schedule, nt_topic topic, nt_interval span,
                            nt_interval *found);

/* For how much of `span` the topic was on, as far as is known. */
int64_t nt_schedule_time(const nt_schedule *schedule, nt_topic topic, nt_interval span);

nt_recorded nt_schedule_verdict(const nt_schedule *schedule, nt_topic topic, nt_interval span);

/* "yes", "partly", "no" or "unknown". */
const char *nt_recorded_name(nt_recorded recorded);
