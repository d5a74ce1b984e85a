/*
 * url = s3://BUCKET/PREFIX: one signed PUT for each file. S3 makes an object visible only once it
 * is whole and matches its checksums, and unlike a multipart upload an aborted PUT leaves nothing.
 */
#pragma once

#include "ship/transport.h"

/* Where a destination is, from its settings and the environment. */
typedef struct ship_bucket {
    const char *path;     /* BUCKET/PREFIX */
    const char *endpoint; /* NULL for AWS */
    const char *region;
    conf_addressing addressing;
} ship_bucket;

/* The domain of AWS's services in a region. */
const char *ship_aws_domain(const char *region);

/* Appends the address of an object. */
void ship_s3_url(const ship_bucket *bucket, const char *key, nt_buf *url);
