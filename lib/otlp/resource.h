/*
 * The metrics of one resource, which is a process or the recorder, and what each derived event adds
 * to them. metrics.c decides when they are sent. The only error is -ENOMEM.
 */
#pragma once

#include "lib/analysis/analysis.h"
#include "lib/otlp/series.h"

/* These limit the series that traced processes name: in one metric of one process, and in all. */
#define NT_OTLP_SERIES_MAX 64
#define NT_OTLP_ALL_SERIES_MAX 10000

/* The recorded time is counted for this many topics. */
#define NT_OTLP_TOPICS 6

/* It is saved word by word, so even its flags and sets of topics are 64-bit numbers. */
typedef struct nt_otlp_history {
    int64_t collected;     /* The last points had this time. Before the first, it is the start. */
    int64_t heard;         /* The latest event had this time. */
    int64_t recorded;      /* These topics have been on at some time since the last points. */
    int64_t ever_recorded; /* These have been on at some time since the start. */
    int64_t changed;       /* Some series has changed since the last points. */
    int64_t stale;         /* The process's labels may have changed since they were encoded. */
    int64_t paused[NT_OTLP_TOPICS];        /* Each topic has been off for this long. */
    int64_t partial_until[NT_OTLP_TOPICS]; /* Its series are marked as partial until then. */
    int64_t served;       /* This many requests have ended since the last NT_COVERAGE. */
    int64_t burst_served; /* This many ended in the last burst of recording. */
    int64_t burst_length; /* That burst took this long. */
} nt_otlp_history;

/* Zeroed, it is ready. */
typedef struct nt_otlp_resource {
    nt_otlp_history history;
    nt_buf attributes; /* They say who it is. The owner fills them in. */
    nt_otlp_totals totals;
    nt_dict waiting; /* See nt_traffic_admit(). */
} nt_otlp_resource;

/* All resources share one of these. Zeroed, it is ready. */
typedef struct nt_otlp_shared {
    size_t named;   /* This many series have names that traced processes chose. */
    nt_buf scratch; /* The owner releases it. */
} nt_otlp_shared;

/* This is also the way to empty a resource that stays in use. */
void nt_otlp_resource_deinit(nt_otlp_resource *resource, nt_otlp_shared *shared);

/* Whether events of this kind add to any metric. */
bool nt_otlp_resource_counts(nt_derived_kind kind);

int nt_otlp_resource_add(nt_otlp_resource *resource, nt_otlp_shared *shared,
                         const nt_derived *derived);

/* Counts records or points that will not reach the receiver. */
int nt_otlp_resource_drop(nt_otlp_resource *resource, nt_otlp_shared *shared, nt_otlp_signal signal,
                          const char *reason, uint64_t count);

/* These carry it over a restart. Damage fails the cursor. */
void nt_otlp_resource_save(const nt_otlp_resource *resource, nt_buf *out);
int nt_otlp_resource_load(nt_otlp_resource *resource, nt_otlp_shared *shared, nt_cursor *cursor);
