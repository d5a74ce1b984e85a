/* Where a bucket is, which both its uploads and the requests for its keys need to know. */
#pragma once

#include "conf/ship.h"

/* Where a destination is, from its settings and the environment. */
typedef struct ship_bucket {
    const char *path;     /* BUCKET/PREFIX */
    const char *endpoint; /* NULL for AWS */
    const char *region;
    conf_addressing addressing;
} ship_bucket;

/* The domain of AWS's services in a region. */
const char *ship_aws_domain(const char *region);
