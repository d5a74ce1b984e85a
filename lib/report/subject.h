/*
 * One process as a report sees it, across all files. It holds what views share with each other and
 * with the page; each view keeps the rest in its own state. Times are UTC.
 */
#pragma once

#include "lib/analysis/profile.h"
#include "lib/analysis/tracker.h"
#include "lib/base/clock.h"
#include "lib/report/series.h"
#include "lib/report/view.h"

typedef enum nt_track {
    NT_TRACK_PAUSES,     /* nanoseconds */
    NT_TRACK_HEAP,       /* bytes */
    NT_TRACK_EXCEPTIONS, /* one each */
    NT_TRACK_LOCKS,      /* nanoseconds */
    NT_TRACK_STARVATION, /* the pool's threads afterwards */
    NT_TRACK_CPU,        /* thousandths of a core */
    NT_TRACK_RSS,        /* bytes */
    NT_TRACK_THROTTLING, /* nanoseconds since the reading before */
    NT_TRACK_LOSS,       /* events */
    NT_TRACKS,
} nt_track;

#define NT_TRACK_CPU_CORE 1000

typedef enum nt_flame {
    NT_FLAME_THREAD_TIME,
    NT_FLAME_ALLOCATIONS,
    NT_FLAME_LOCKS,
    NT_FLAME_HANDLE_WAITS,
    NT_FLAME_EXCEPTIONS,
    NT_FLAMES,
} nt_flame;

/* Something that stands out. */
typedef struct nt_finding {
    int64_t time;
    const char *kind; /* a fixed word for programs, such as "gc_pause" */
    char *text;
} nt_finding;

/* What all subjects of a report share. */
typedef struct nt_setting {
    nt_clock clock;
    bool filtered;               /* some providers or events were left out */
    const nt_view *const *views; /* those that run: one of nt_views, or all */
    size_t view_count;
    nt_stacks stacks;
    nt_buf scratch; /* for any hook, during its call */
} nt_setting;

struct nt_subject {
    nt_setting *setting;
    nt_process *process;
    nt_tracker tracker;
    nt_schedule schedule;
    nt_interval span; /* its first record and its last */
    uint64_t events;
    uint64_t truncated; /* sessions */
    bool has_heartbeat; /* the daemon reports its usage regularly */
    bool exited;
    nt_series tracks[NT_TRACKS];
    nt_profile flames[NT_FLAMES];
    NT_ARRAY(nt_finding) findings;
    void *states[NT_VIEW_COUNT]; /* of the setting's views */
};

/* Takes a reference on the process. NULL when out of memory. */
nt_subject *nt_subject_new(nt_setting *setting, nt_process *process, int64_t utc);
void nt_subject_free(nt_subject *subject);

/* `story` is the record's, or NULL if it is no story event. */
int nt_subject_take(nt_subject *subject, const nt_record *record, const nt_story *story);

static inline int64_t nt_subject_utc(const nt_subject *subject, int64_t time) {
    return nt_clock_to_utc(subject->setting->clock, time);
}

/* Puts the value on a track, at the happening's start. */
int nt_subject_plot(nt_subject *subject, nt_track track, const nt_happening *happening,
                    uint64_t value);

int nt_subject_profile(nt_subject *subject, nt_flame flame, const nt_happening *happening);

/* Ignores those past a limit. */
int nt_subject_add_finding(nt_subject *subject, int64_t time, const char *kind, const char *format,
                           ...) NT_PRINTF(4, 5);

nt_recorded nt_subject_recorded(const nt_subject *subject, nt_topic topic);

/* For how long the topic was recorded. */
static inline uint64_t nt_subject_time(const nt_subject *subject, nt_topic topic) {
    return (uint64_t)nt_schedule_time(&subject->schedule, topic, subject->span);
}
