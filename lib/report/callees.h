/* The calls of one process by dependency, or by operation too, in bounded memory. */
#pragma once

#include "lib/report/traffic.h"

#define NT_CALLEES_MAX 1000

typedef struct nt_callee_row {
    nt_callee callee;
    nt_traffic traffic;
    uint64_t requests, calls_in_requests;
    uint64_t firsts;        /* So many calls were the first of their request. */
    uint32_t most;          /* One request made this many of them. */
    const char *most_route; /* This was its route, as nt_reported_keep() holds it. */
} nt_callee_row;

/* Zeroed, it is empty. It has an nt_callee_row for each. */
typedef nt_dict nt_callees;

void nt_callees_deinit(nt_callees *callees);

/* Fails only with -ENOMEM. */
int nt_callees_add(nt_callees *callees, nt_reported *reported, const nt_derived *call,
                   bool by_operation);
