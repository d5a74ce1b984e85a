/*
 * One side of a comparison: what each service did in a range, or in a set of files. It runs a
 * report, which knows the processes and what was recorded of them, and adds up the measures beside
 * it. A process's start-up is left out. The only error is -ENOMEM.
 *
 * It holds references on processes, so free it before the merger.
 */
#pragma once

#include "lib/diff/measures.h"
#include "lib/diff/noise.h"
#include "lib/report/histogram.h"
#include "lib/report/report.h"

#define NT_DIFF_START_UP (10 * NT_SECOND)

/* A process goes on compiling its hot methods anew for about this long. */
#define NT_DIFF_WARMING NT_MINUTE

/* A request that has been open for this long at the end is counted as unfinished. */
#define NT_DIFF_UNFINISHED (5 * NT_SECOND)

/* Further routes, methods and so on of one kind in one service are left out, and that is said. */
#define NT_DIFF_SUBJECTS_MAX 2000

/* Its key in the dictionary is its subject: a route, a method, a type, a callee or "". */
typedef struct nt_measure {
    nt_ratio ratio; /* For NT_MEASURE_RATE, the exposures are the service's, and not here. */
    uint64_t events;
    uint64_t in_requests;   /* So many of the events are known to be part of one. */
    nt_histogram latencies; /* Only NT_MEASURE_TYPICAL has them. */
} nt_measure;

/* This is all processes of one name and place. Its key begins with that name. Times are UTC. */
typedef struct nt_side_service {
    const nt_process_labels *labels; /* These are its first process's. */
    int64_t origin, width;           /* These place its blocks. */
    nt_dict measures[NT_MEASURE_KINDS];
    bool overflowed[NT_MEASURE_KINDS];
    double requests[NT_BLOCKS];
    uint64_t unfinished, lost_samples;
    nt_profile cpu, running; /* These have the kernel's samples, and the runtime's. */

    /* The rest is set by nt_side_finish(). Seconds are summed over the processes. */
    NT_ARRAY(const nt_reported *) processes;
    double recorded[NT_TOPICS][NT_BLOCKS];
    double seconds, start_up_seconds, warming_seconds;
    uint64_t lost;
    bool incomplete;
} nt_side_service;

/* It must not move. */
typedef struct nt_side {
    nt_report report; /* The owner gives the records to its analysis stage, and finishes that. */
    nt_subscriber subscriber;
    int64_t start_up; /* The owner may change this before the first record. */
    nt_dict services;
    nt_map by_serial;     /* A process stays with the service that it was first counted for. */
    size_t measures_size; /* This is in bytes. */
} nt_side;

/* The arguments are those of nt_report_init(). */
void nt_side_init(nt_side *side, nt_clock clock, bool filtered);

/* Takes a zeroed one too. */
void nt_side_deinit(nt_side *side);

/* Call it once, after the stage has finished. `damaged` says that some input was unreadable. */
int nt_side_finish(nt_side *side, bool damaged);

/* Returns the name of a service, or the subject of a measure. */
static inline const char *nt_side_name(const void *entry) {
    return (const char *)nt_dict_key(entry).data;
}

static inline double nt_side_recorded(const nt_side_service *service, nt_topic topic) {
    return nt_blocks_sum(service->recorded[topic]);
}

/* Returns the requests in each second of one process, or zero if they were not recorded. */
static inline double nt_side_load(const nt_side_service *service) {
    double seconds = nt_side_recorded(service, NT_TOPIC_REQUESTS);

    return seconds > 0 ? nt_blocks_sum(service->requests) / seconds : 0;
}

/* Returns the requests that came in so many seconds of a block, also if it was between bursts. */
static inline double nt_side_requests_in(const nt_side_service *service, int block,
                                         double seconds) {
    double recorded = service->recorded[NT_TOPIC_REQUESTS][block];

    return seconds * (recorded > 0 && recorded >= seconds / 2 ? service->requests[block] / recorded
                                                              : nt_side_load(service));
}
