/* Running totals for each service, which the daemon's metrics show. */
#pragma once

#include "lib/analysis/analysis.h"
#include "lib/analysis/traffic.h"

/* Services past this many share one entry. */
#define NT_TOTALS_SERVICES_MAX 1024
#define NT_TOTALS_OTHERS "(others)"

/* So do a service's routes past this many, its dependencies likewise, and all past the second. */
#define NT_TOTALS_PARTS_MAX 40
#define NT_TOTALS_ALL_PARTS_MAX 2000

/* These are the upper bounds of the histogram of GC pauses. One more bucket takes the rest. */
#define NT_PAUSE_BOUNDS 10
extern const int64_t nt_pause_bounds[NT_PAUSE_BOUNDS];

/* These are a service's requests by route, or its calls by dependency. */
typedef struct nt_traffic_totals {
    nt_dict parts;    /* It holds nt_latencies by name, which has no control characters. */
    nt_dict waiting;  /* This counts how often each name has come that has no entry there yet. */
    int64_t recorded; /* They were being recorded for this long, over all its processes. */
} nt_traffic_totals;

/* Times are nanoseconds. They grow while a wait or pause lasts, but the buckets only at its end. */
typedef struct nt_service_totals {
    uint64_t pause_buckets[NT_PAUSE_BOUNDS + 1]; /* They are not cumulative. */
    int64_t paused;
    uint64_t exceptions;
    int64_t exceptions_recorded; /* They were being recorded for this long. */
    uint64_t lock_waits;
    int64_t lock_waited;
    uint64_t starvations;
    uint64_t crashes;
    int64_t attached;
    nt_traffic_totals traffic[NT_TRAFFIC_KINDS];
    size_t processes; /* This many count here now. */
} nt_service_totals;

/* It must not move. */
typedef struct nt_totals {
    nt_subscriber subscriber;
    nt_dict services; /* It holds nt_service_totals by name, which is text from traced processes. */
    size_t parts;     /* All services together have this many routes and dependencies. */
    nt_latencies all[NT_TRAFFIC_KINDS];
    nt_buf name;
} nt_totals;

/* Subscribes to `analysis`, which must be released first. */
void nt_totals_init(nt_totals *totals, nt_analysis *analysis);
void nt_totals_deinit(nt_totals *totals);

static inline const char *nt_service_totals_name(const nt_service_totals *service) {
    return (const char *)nt_dict_key(service).data;
}
