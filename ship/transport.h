/*
 * What the ways of reaching a destination have in common. A transport makes one blocking attempt
 * to deliver one file, on its destination's thread; courier.c decides what to try, and when.
 */
#pragma once

#include <curl/curl.h>
#include <limits.h>

#include "conf/ship.h"
#include "lib/base/buf.h"
#include "lib/base/error.h"
#include "lib/store/names.h"

typedef enum ship_outcome {
    SHIP_DELIVERED,
    SHIP_FAILED,   /* worth repeating; the destination may be down */
    SHIP_REJECTED, /* the fault lies with this file, and others may pass */
    SHIP_VANISHED, /* the daemon deleted the file first */
} ship_outcome;

/* The bytes to send. */
typedef struct ship_parcel {
    int fd;
    uint64_t size;
    char path[PATH_MAX];
    char key[NT_SPOOL_KEY_SIZE];
    bool staged; /* `path` is a copy that goes when the attempt ends */
} ship_parcel;

/* One destination, for as long as the configuration lasts. */
typedef struct ship_link {
    const conf_ship *settings;
    CURL *curl;          /* made on first use, and kept for its connection */
    int64_t paced_to;    /* when the bandwidth cap allows the next byte */
    int64_t retry_after; /* what the server asked for in the last attempt, or zero */
    nt_error error;      /* why the last attempt failed; holds no secret */

    /* Sleeps until a monotonic time, which may have passed. False when it is time to stop. */
    bool (*wait)(struct ship_link *link, int64_t until);
} ship_link;

typedef struct ship_transport {
    ship_outcome (*deliver)(ship_link *link, const ship_parcel *parcel);

    /* Appends the destination's address. Receipts hold as long as this stays the same. */
    void (*identify)(const conf_ship *settings, nt_buf *out);
    bool compressed; /* whether parcels are zstd */
} ship_transport;

extern const ship_transport ship_s3;
extern const ship_transport ship_put;
extern const ship_transport ship_command;
extern const ship_transport ship_clickhouse;
