/* otlp = URL: one attempt to deliver one batch, over HTTP with protobuf and gzip. */
#pragma once

#include "lib/otlp/outbox.h"
#include "ship/transport.h"

typedef struct ship_otlp_result {
    /*
     * SHIP_FAILED is to be sent again, and nothing else is. SHIP_REJECTED was refused whole, or
     * drew an answer that says nothing.
     */
    ship_outcome outcome;
    long status;    /* zero if no answer came */
    uint64_t bytes; /* as they were sent */
    bool denied;    /* The key or the address is at fault, so other batches will fare no better. */
    bool remark;    /* The destination's `error` says something, even after SHIP_OK. */

    uint64_t dropped;   /* So many of its records or points may not have been taken. */
    const char *reason; /* This is a word for the metrics. */
} ship_otlp_result;

ship_otlp_result ship_otlp_send(ship_destination *destination, const nt_otlp_batch *batch);
