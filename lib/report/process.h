/*
 * One process as a report sees it, across all files. It holds what views share with each other and
 * with the page; each view keeps the rest in its own state. Times are UTC.
 */
#pragma once

#include "lib/analysis/profile.h"
#include "lib/report/findings.h"
#include "lib/report/series.h"
#include "lib/report/slices.h"
#include "lib/report/view.h"

typedef enum nt_track {
    NT_TRACK_PAUSES,     /* nanoseconds */
    NT_TRACK_HEAP,       /* bytes */
    NT_TRACK_EXCEPTIONS, /* one each */
    NT_TRACK_LOCKS,      /* nanoseconds */
    NT_TRACK_STARVATION, /* the pool's threads afterwards */
    NT_TRACK_CPU,        /* thousandths of a core */
    NT_TRACK_RSS,        /* bytes */
    NT_TRACK_THROTTLING, /* nanoseconds */
    NT_TRACK_LOSS,       /* events */
    NT_TRACK_REQUESTS,   /* one each; like the next two, only for the page */
    NT_TRACK_FAILURES,   /* one each */
    NT_TRACK_LATENCY,    /* nanoseconds */
    NT_TRACK_THREADS,    /* threads */
    NT_TRACKS,
} nt_track;

#define NT_TRACK_CPU_CORE 1000

typedef enum nt_flame {
    NT_FLAME_CPU, /* The owner of each entry is its nt_cpu_part. */
    NT_FLAME_THREAD_TIME,
    NT_FLAME_ALLOCATIONS,
    NT_FLAME_LOCKS,
    NT_FLAME_HANDLE_WAITS,
    NT_FLAME_EXCEPTIONS,
    NT_FLAMES,
} nt_flame;

/* Each flame is a kind of slice too. */
typedef enum nt_slice_kind {
    NT_SLICE_PAUSES = NT_FLAMES,
    NT_SLICE_ROUTES,
    NT_SLICE_DEPENDENCIES,
    NT_SLICE_OPERATIONS,
    NT_SLICE_KINDS,
} nt_slice_kind;

/* What all processes of a report share. */
typedef struct nt_report_shared {
    nt_clock clock;
    bool filtered;               /* Some providers or events were left out. */
    bool damaged;                /* Part of the input could not be read. */
    const nt_view *const *views; /* those that run: one of nt_views, or all */
    size_t view_count;
    nt_stacks stacks;
    bool sliced; /* The report is for a page, so `slices` is filled. */
    nt_slices slices;
    nt_buf scratch; /* for any hook, during its call */
} nt_report_shared;

#define NT_NOTED_TYPES 32

typedef struct nt_noted_type {
    nt_metadata *metadata;
    bool is_counter; /* Its events are those of an event counter or a meter. */
} nt_noted_type;

struct nt_reported {
    nt_report_shared *shared;
    nt_process *process;
    nt_coverage_log coverage;
    nt_interval span;
    int64_t started; /* It is zero if the trace does not say. */
    uint64_t events;
    uint64_t lost_samples; /* These are the kernel's, which are not among its lost events. */
    uint64_t truncated;    /* This counts the streams whose loss nobody could count. */
    bool end_missing;      /* It died without sending its last events. */
    bool loss_suspected;   /* It may have lost events that nothing counts for it in the range. */
    bool attached_late;    /* It had been running for a while when a recording of it began. */
    bool exited, exited_cleanly;
    unsigned asked;          /* These topics were to be recorded when the recorder attached. */
    char *causes[NT_TOPICS]; /* Each says why the runtime cannot send a topic, or is NULL. */
    nt_series tracks[NT_TRACKS];
    nt_profile flames[NT_FLAMES];
    nt_slice_rows slice_rows;
    nt_findings findings;
    nt_noted_type noted[NT_NOTED_TYPES]; /* The topics of these types are in `coverage`. */
    nt_dict texts;                       /* See nt_reported_keep(). */
    void *states[NT_VIEW_COUNT];         /* Each belongs to the view at that place in `shared`. */
};

/* Takes a reference on the process. Returns NULL when out of memory. */
nt_reported *nt_reported_new(nt_report_shared *shared, nt_process *process, int64_t utc);
void nt_reported_free(nt_reported *reported);

int nt_reported_take(nt_reported *reported, const nt_record *record);
int nt_reported_notice(nt_reported *reported, const nt_derived *derived);

/*
 * Returns a copy that lasts as long as `reported` and is the same for equal texts, or NULL when out
 * of memory. Past a limit it returns a placeholder.
 */
const char *nt_reported_keep(nt_reported *reported, const char *text);

/* Whether events were lost, or may have been, so that a zero proves nothing. */
bool nt_reported_is_incomplete(const nt_reported *reported);

/* Says in a section that shows CPU samples that some were lost, if that is so. */
void nt_reported_remark_lost_samples(const nt_reported *reported, nt_section *section);

/* Whether it ended cleanly, and nothing else about it stands out. */
bool nt_reported_is_uneventful(const nt_reported *reported);

static inline int64_t nt_reported_utc(const nt_reported *reported, int64_t time) {
    return nt_clock_to_utc(reported->shared->clock, time);
}

static inline nt_interval nt_reported_span(const nt_reported *reported, const nt_derived *derived) {
    return (nt_interval){nt_reported_utc(reported, derived->start),
                         nt_reported_utc(reported, nt_derived_end(derived))};
}

/* Puts the value on a track, at the derived event's start. */
int nt_reported_plot(nt_reported *reported, nt_track track, const nt_derived *derived,
                     uint64_t value);

int nt_reported_profile(nt_reported *reported, nt_flame flame, const nt_derived *derived);

/* Adds to the slices of that name, at the derived event's start, if the report is for a page. */
int nt_reported_slice(nt_reported *reported, nt_slice_kind kind, const char *name,
                      const nt_derived *derived, nt_amount amount);

nt_recorded nt_reported_recorded(const nt_reported *reported, nt_topic topic);

/* For how long the topic was recorded. */
static inline uint64_t nt_reported_time(const nt_reported *reported, nt_topic topic) {
    return (uint64_t)nt_coverage_time(&reported->coverage, topic, reported->span);
}
