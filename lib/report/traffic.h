/* How many requests or calls of one sort there were, and how they went. Zeroed, it is empty. */
#pragma once

#include "lib/report/histogram.h"
#include "lib/report/process.h"

typedef struct nt_traffic {
    nt_series begun, failed, timed; /* Each is dated at its start. The last has the latencies. */
    nt_histogram latencies;
    uint64_t finished;
} nt_traffic;

void nt_traffic_deinit(nt_traffic *traffic);

/* Takes a request or a call, however it has ended. Both fail only with -ENOMEM. */
int nt_traffic_add(nt_traffic *traffic, const nt_reported *reported, const nt_derived *derived);
int nt_traffic_merge(nt_traffic *traffic, const nt_traffic *more);

/* Keeps a request or a call for the page's timeline and zoomed tables, if there is to be a page. */
int nt_traffic_slice(nt_reported *reported, const nt_derived *derived);

/* These are absent where nothing was timed, or where the topic was not recorded in `span`. */
nt_cell nt_traffic_percentile(const nt_traffic *traffic, unsigned percent);
nt_cell nt_traffic_rate(const nt_traffic *traffic, const nt_reported *reported, nt_topic topic,
                        nt_interval span);

/* These are the columns, and the cells, of one step of a table over time. */
#define NT_TRAFFIC_STEP_COLUMNS                                                                    \
    {"time", "From", NT_CELL_TIME}, {"count", "Begun", NT_CELL_COUNT},                             \
        {"per_second", "Per s", NT_CELL_REAL}, {"failed", "Failed", NT_CELL_COUNT},                \
        {"mean_ms", "Mean", NT_CELL_DURATION}, {                                                   \
        "max_ms", "Slowest", NT_CELL_DURATION                                                      \
    }
#define NT_TRAFFIC_STEP_CELLS 6
void nt_traffic_step(const nt_traffic *traffic, const nt_reported *reported, nt_topic topic,
                     nt_interval step, nt_cell *cells);

static inline const nt_outcome *nt_outcome_of(const nt_derived *derived) {
    return derived->kind == NT_REQUEST ? &derived->request.outcome : &derived->call.outcome;
}

/* Whether it is a lookup or a connection, which is usually a part of another call. */
static inline bool nt_callee_is_part(const nt_callee *callee) {
    return callee->kind > NT_CALL_DATABASE;
}

/* Appends a name such as "billing:8080/invoices/{n}" or "PostgreSQL: SELECT 1", unescaped. */
void nt_callee_put(nt_buf *out, const nt_callee *callee);
