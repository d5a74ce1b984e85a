/*
 * The interface of the four ways to reach a destination: S3, HTTP PUT, a command and ClickHouse.
 * A transport makes one blocking attempt to deliver one file, on its destination's thread.
 * uploader.c decides which file to try, and when.
 */
#pragma once

#include <curl/curl.h>
#include <limits.h>

#include "conf/ship.h"
#include "lib/base/buf.h"
#include "lib/base/error.h"
#include "lib/store/names.h"
#include "ship/secrets.h"

typedef enum ship_outcome {
    SHIP_OK,
    SHIP_FAILED,   /* worth repeating; the destination may be down */
    SHIP_REJECTED, /* this file is at fault, and others may succeed */
    SHIP_VANISHED, /* the daemon deleted the file first */
} ship_outcome;

/* An open file to send, and the key under which the destination is to store it. */
typedef struct ship_upload {
    int fd;
    uint64_t size;
    char path[PATH_MAX];
    char key[NT_SPOOL_KEY_SIZE];
    bool in_outbox; /* `path` is a compressed copy, which is deleted when the attempt ends */
} ship_upload;

/* What transports keep between attempts. It lasts until the configuration is reloaded. */
typedef struct ship_destination {
    const conf_ship *settings;
    CURL *curl;           /* made on first use, and kept so that its connection is reused */
    int64_t next_byte_at; /* when the bandwidth limit allows the next byte */
    int64_t retry_after;  /* the wait that the server asked for in the last attempt, or zero */
    nt_error error;       /* why the last attempt failed; holds no secret */

    ship_lease lease; /* for S3 */

    conf_gzip gzip; /* what an OTLP receiver has turned out to take */

    /* Until this time, a ClickHouse server is taken to have no asynchronous inserts. */
    int64_t old_clickhouse_until;

    /* Sleeps until a monotonic time, which may have passed. False means that the shipper stops. */
    bool (*wait)(struct ship_destination *destination, int64_t until);
} ship_destination;

typedef struct ship_transport {
    ship_outcome (*deliver)(ship_destination *destination, const ship_upload *upload);

    /* Appends the destination's address. When that changes, the whole spool is sent again. */
    void (*address)(const conf_ship *settings, nt_buf *out);
    bool compressed; /* whether it takes files compressed with zstd */
} ship_transport;

extern const ship_transport ship_s3;
extern const ship_transport ship_put;
extern const ship_transport ship_command;
extern const ship_transport ship_clickhouse;
