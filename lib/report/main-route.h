/* Finds the route in which most of some exceptions or lock waits happened, in constant memory. */
#pragma once

#include "lib/analysis/heaviest.h"
#include "lib/report/process.h"

/* Zeroed, it is ready. It owns nothing. */
typedef struct nt_main_route {
    nt_heavy slots[4];
} nt_main_route;

/* Does nothing for an event outside any request. Fails only with -ENOMEM. */
int nt_main_route_add(nt_main_route *routes, nt_reported *reported, const nt_derived *derived,
                      uint64_t weight);

/* These are the columns, and the cells, of that route and its share of `whole`, a lower bound. */
#define NT_MAIN_ROUTE_COLUMNS                                                                      \
    {"route", "Most in route", NT_CELL_TEXT, .optional = true}, {                                  \
        "route_share", "Share", NT_CELL_SHARE, .optional = true                                    \
    }
nt_cell nt_main_route_name(const nt_main_route *routes);
nt_cell nt_main_route_share(const nt_main_route *routes, uint64_t whole);
