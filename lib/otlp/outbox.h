/*
 * Gathers log records and metrics into the bodies of OTLP requests, which wait here until they have
 * been sent. What finds the outbox full is left out and counted. The only error is -ENOMEM.
 */
#pragma once

#include "lib/base/array.h"
#include "lib/otlp/attributes.h"

/* A batch stays within these before compression, unless one process's metrics alone are more. */
#define NT_OTLP_BATCH_SIZE_MAX (512 * NT_KIB)
#define NT_OTLP_BATCH_COUNT_MAX 2000

#define NT_OTLP_OUTBOX_SIZE_MAX (16 * NT_MIB)

typedef enum nt_otlp_signal {
    NT_OTLP_LOGS,
    NT_OTLP_METRICS,
    NT_OTLP_SIGNALS,
} nt_otlp_signal;

/* Returns "logs" or "metrics", which is also the end of the request's path. */
static inline const char *nt_otlp_signal_name(nt_otlp_signal signal) {
    return signal == NT_OTLP_LOGS ? "logs" : "metrics";
}

typedef struct nt_otlp_batch {
    nt_otlp_signal signal;
    nt_buf body;    /* This is an ExportLogsServiceRequest or an ExportMetricsServiceRequest. */
    uint64_t count; /* It has this many log records or data points. */
} nt_otlp_batch;

/* Zero it, and set `host`. */
typedef struct nt_otlp_outbox {
    nt_otlp_host host;
    bool muted; /* The owner sets this while it reads again what has been sent before. */
    uint64_t overflowed[NT_OTLP_SIGNALS]; /* The owner takes these counts. */

    struct nt_otlp_open_batch {
        nt_otlp_batch batch;
        nt_buf resource, items; /* These are not in the body yet. */
    } open[NT_OTLP_SIGNALS];
    NT_ARRAY(nt_otlp_batch) sealed;
    size_t sealed_size;
} nt_otlp_outbox;

void nt_otlp_outbox_deinit(nt_otlp_outbox *outbox);

/* Both ScopeLogs and ScopeMetrics have their items in this field. */
#define NT_OTLP_SCOPE_ITEM 2

/* `items` are encoded as that field. A failure of either buffer is passed on. */
int nt_otlp_outbox_add(nt_otlp_outbox *outbox, nt_otlp_signal signal, const nt_buf *resource,
                       const nt_buf *items, uint64_t count);

/* Makes batches of all that has been added. One that is full has become a batch by itself. */
int nt_otlp_outbox_seal(nt_otlp_outbox *outbox);

/* Returns the oldest batch, or NULL. */
static inline const nt_otlp_batch *nt_otlp_outbox_first(const nt_otlp_outbox *outbox) {
    return outbox->sealed.count ? outbox->sealed.items : NULL;
}

void nt_otlp_outbox_remove_first(nt_otlp_outbox *outbox);
