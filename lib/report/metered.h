/*
 * Requests by route and status, as ASP.NET Core's own meter adds them up. These are exact at any
 * rate and have the routes' templates, but nothing of any one request.
 */
#pragma once

#include "lib/report/process.h"

typedef struct nt_metered_row {
    uint64_t count, status;
    double seconds;
    double worst_p99; /* Percentiles cannot be merged, so this is the highest of any interval. */
} nt_metered_row;

/* Zeroed, it is empty. It has an nt_metered_row for each, whose key begins with the route. */
typedef nt_dict nt_metered;

/* Takes any event of an EventSource. Fails only with -ENOMEM. */
int nt_metered_take(nt_metered *metered, const nt_record *record, nt_buf *scratch);
