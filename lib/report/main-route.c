#include "lib/report/main-route.h"

int nt_main_route_add(nt_main_route *routes, nt_reported *reported, const nt_derived *derived,
                      uint64_t weight) {
    const char *route = derived->route ? nt_reported_keep(reported, derived->route) : NULL;

    if (route)
        nt_heaviest_add(routes->slots, NT_COUNT(routes->slots), route, weight);
    return derived->route && !route ? -ENOMEM : 0;
}

nt_cell nt_main_route_name(const nt_main_route *routes) {
    return nt_cell_text(nt_heaviest_first(routes->slots, NT_COUNT(routes->slots))->key);
}

nt_cell nt_main_route_share(const nt_main_route *routes, uint64_t whole) {
    const nt_heavy *first = nt_heaviest_first(routes->slots, NT_COUNT(routes->slots));

    return nt_cell_if(first->key, nt_cell_share(first->weight, whole));
}
