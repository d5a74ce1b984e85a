/*
 * Adds up what the analysis stage publishes into each process's totals (resource.h), and puts them
 * in the outbox with the process's first reading of its usage in every ten seconds, and at its end.
 * The records' times are UTC. The only error is -ENOMEM.
 *
 * Only the records decide when that is. So after a restart from saved totals, the same records give
 * the same points again. A break in a process's recording begins new series, with a new start time.
 */
#pragma once

#include "lib/otlp/resource.h"

/* It must not move. */
typedef struct nt_otlp_metrics {
    nt_subscriber subscriber;
    nt_otlp_outbox *outbox;
    nt_dict resources; /* They go by nt_otlp_process_key(), and the recorder's by zero. */
    nt_otlp_shared shared;
} nt_otlp_metrics;

/* Without an `analysis` it counts nothing. Otherwise that must be released first. */
void nt_otlp_metrics_init(nt_otlp_metrics *metrics, nt_analysis *analysis, nt_otlp_outbox *outbox);
void nt_otlp_metrics_deinit(nt_otlp_metrics *metrics);

/* Counts what will not reach the receiver: for the process of `about`, or for NULL the recorder. */
int nt_otlp_metrics_drop(nt_otlp_metrics *metrics, const nt_derived *about, nt_otlp_signal signal,
                         const char *reason, uint64_t count);

/* These carry the totals over a restart. Damage fails the cursor. */
void nt_otlp_metrics_save(const nt_otlp_metrics *metrics, nt_buf *out);
int nt_otlp_metrics_load(nt_otlp_metrics *metrics, nt_cursor *cursor);
