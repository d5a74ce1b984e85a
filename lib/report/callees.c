#include "lib/report/callees.h"

#define OTHERS "[others]"

void nt_callees_deinit(nt_callees *callees) {
    for (nt_callee_row *row = NULL; (row = nt_dict_next(callees, row));)
        nt_traffic_deinit(&row->traffic);
    nt_dict_deinit(callees);
}

static nt_span key_of(nt_buf *key, nt_callee callee) {
    nt_buf_clear(key);
    nt_buf_put_u8(key, (uint8_t)callee.kind);
    nt_buf_put(key, callee.dependency, strlen(callee.dependency) + 1);
    nt_buf_put_text(key, callee.operation);
    return nt_buf_span(key);
}

int nt_callees_add(nt_callees *callees, nt_reported *reported, const nt_derived *call,
                   bool by_operation) {
    uint32_t nth = by_operation ? call->call.nth_of_operation : call->call.nth_to_dependency;
    nt_buf *scratch = &reported->shared->scratch;
    nt_callee callee = call->call.callee;

    if (!by_operation)
        callee.operation = "";

    nt_span key = key_of(scratch, callee);
    if (callees->count >= NT_CALLEES_MAX && !nt_dict_find(callees, key))
        key = key_of(scratch, (nt_callee){callee.kind, OTHERS, OTHERS});

    nt_callee_row *row = scratch->failed ? NULL : nt_dict_insert(callees, key, sizeof(*row));
    if (!row)
        return -ENOMEM;
    if (!row->callee.dependency) {
        const char *dependency = (const char *)nt_dict_key(row).data + 1;

        row->callee = (nt_callee){callee.kind, dependency, dependency + strlen(dependency) + 1};
    }

    /* A request's first call may end after its others, or before the range begins. */
    row->firsts += nth == 1 && !call->repeated;
    row->calls_in_requests += nth && !call->repeated;
    row->requests = NT_MAX(row->firsts, NT_MIN(row->calls_in_requests, 1));
    if (nth > row->most) {
        row->most = nth;
        row->most_route = nt_reported_keep(reported, call->route);
        if (!row->most_route)
            return -ENOMEM;
    }
    return nt_traffic_add(&row->traffic, reported, call);
}
