/*
 * The requests of one process by route, in bounded memory.
 *
 * A path can hold names that no rule tells from fixed segments, as in /products/blue-kettle, and
 * scanners ask for anything. Where very many different segments follow the same beginning, the
 * minor ones are folded into "{*}". That only adds rows up, so it changes no sum.
 *
 * In a long range, a rare route's early requests may have been folded before it had enough to stay.
 * The slowest and the open requests always have their own route.
 */
#pragma once

#include "lib/report/traffic.h"

#define NT_ROUTES_MAX 1000
#define NT_ROUTE_FOLDED "{*}"
#define NT_OTHER_ROUTES "[other routes]"

typedef struct nt_route {
    nt_traffic traffic;

    /* These add up the finished requests that were followed. */
    uint64_t followed, calls, threw, time;
    uint64_t spent[NT_SPENT_PARTS];
} nt_route;

/* Zeroed, it is empty. */
typedef struct nt_routes {
    nt_dict rows;    /* This has an nt_route for each. */
    size_t patience; /* Folding is tried again only after this many more new routes. */
    bool folded;
} nt_routes;

void nt_routes_deinit(nt_routes *routes);

/* Both fail only with -ENOMEM. Fold once more after the last request. */
int nt_routes_add(nt_routes *routes, const nt_reported *reported, const nt_derived *request);
int nt_routes_fold(nt_routes *routes);

static inline const char *nt_route_name(const nt_route *route) {
    return (const char *)nt_dict_key(route).data;
}
