#include "lib/report/routes.h"

#define DEPTH_MAX 8

/* Among more segments than this, one needs 1% of the requests or 2% of the time to stay. */
#define SEGMENTS_MAX 100

/* A first segment is seldom a name, so this many requests are enough to keep it. */
#define FIRST_SEGMENT_REQUESTS 10

/* These are the routes that have the same beginning. */
struct branch {
    uint64_t requests, time;
    size_t segments; /* So many different ones follow it. */
};

void nt_routes_deinit(nt_routes *routes) {
    for (nt_route *route = NULL; (route = nt_dict_next(&routes->rows, route));)
        nt_traffic_deinit(&route->traffic);
    nt_dict_deinit(&routes->rows);
}

/* Finds the segment that follows the route's slash number `depth`, which counts from 1. */
static bool find_segment(const nt_route *route, size_t depth, nt_span *before, nt_span *segment) {
    const char *name = nt_route_name(route);
    const char *at = name;

    for (; depth && (at = strchr(at, '/')); depth--)
        at++;
    if (!at)
        return false;
    *before = (nt_span){(const uint8_t *)name, (size_t)(at - name)};
    *segment = (nt_span){(const uint8_t *)at, strcspn(at, "/")};
    return segment->size;
}

static int merge(nt_routes *routes, nt_route *route, const nt_buf *name) {
    nt_route *into =
        name->failed ? NULL : nt_dict_insert(&routes->rows, nt_buf_span(name), sizeof(*into));

    if (!into || nt_traffic_merge(&into->traffic, &route->traffic) < 0)
        return -ENOMEM;
    into->followed += route->followed;
    into->calls += route->calls;
    into->threw += route->threw;
    into->time += route->time;
    for (nt_spent part = 0; part < NT_SPENT_PARTS; part++)
        into->spent[part] += route->spent[part];
    nt_traffic_deinit(&route->traffic);
    nt_dict_remove(&routes->rows, route);
    routes->folded = true;
    return 0;
}

/* Adds up the routes by what comes before the segment, and by that with the segment. */
static int measure(const nt_routes *routes, size_t depth, nt_dict *branches) {
    nt_span before, segment;

    for (const nt_route *route = NULL; (route = nt_dict_next(&routes->rows, route));) {
        if (!find_segment(route, depth, &before, &segment))
            continue;

        size_t known = branches->count;
        struct branch *own = nt_dict_insert(
            branches, (nt_span){before.data, before.size + segment.size}, sizeof(*own));
        bool is_new = branches->count > known;
        struct branch *all = nt_dict_insert(branches, before, sizeof(*all));
        if (!own || !all)
            return -ENOMEM;
        all->segments += nt_span_is(segment, NT_ROUTE_FOLDED) ? SEGMENTS_MAX + 1 : is_new;
        all->requests += route->traffic.begun.total.count;
        own->requests += route->traffic.begun.total.count;
        all->time += route->traffic.latencies.sum;
        own->time += route->traffic.latencies.sum;
    }
    return 0;
}

static int fold_at(nt_routes *routes, size_t depth) {
    NT_CLEANUP(nt_dict_deinit) nt_dict branches = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
    int r = measure(routes, depth, &branches);
    nt_span before, segment;

    for (nt_route *route = nt_dict_next(&routes->rows, NULL), *next; r >= 0 && route;
         route = next) {
        next = nt_dict_next(&routes->rows, route);
        if (!find_segment(route, depth, &before, &segment) || segment.data[0] == '{')
            continue;

        const struct branch *all = nt_dict_find(&branches, before);
        const struct branch *own =
            nt_dict_find(&branches, (nt_span){before.data, before.size + segment.size});
        if (all->segments <= SEGMENTS_MAX || own->requests > all->requests / SEGMENTS_MAX + 1 ||
            own->time > all->time / SEGMENTS_MAX * 2 ||
            (depth == 1 && own->requests >= FIRST_SEGMENT_REQUESTS))
            continue;
        nt_buf_clear(&name);
        nt_buf_put_span(&name, before);
        nt_buf_put_text(&name, NT_ROUTE_FOLDED);
        nt_buf_put_text(&name, (const char *)segment.data + segment.size);
        r = merge(routes, route, &name);
    }
    return r;
}

int nt_routes_fold(nt_routes *routes) {
    int r = 0;

    for (size_t depth = 1; r >= 0 && depth <= DEPTH_MAX; depth++)
        r = fold_at(routes, depth);
    return r;
}

static nt_route *row_of(nt_routes *routes, nt_span name) {
    nt_route *route = nt_dict_find(&routes->rows, name);

    if (route)
        return route;
    routes->patience -= routes->patience > 0;
    if (routes->rows.count >= NT_ROUTES_MAX && !routes->patience) {
        routes->patience = NT_ROUTES_MAX / 2;
        if (nt_routes_fold(routes) < 0)
            return NULL;
    }
    return nt_dict_insert(&routes->rows,
                          routes->rows.count < NT_ROUTES_MAX ? name : nt_span_of(NT_OTHER_ROUTES),
                          sizeof(*route));
}

int nt_routes_add(nt_routes *routes, const nt_reported *reported, const nt_derived *request) {
    nt_route *route = row_of(routes, nt_span_of(request->route));

    if (!route)
        return -ENOMEM;
    if (request->ending == NT_ENDED && request->request.followed) {
        route->followed++;
        route->calls += request->request.calls;
        route->threw += request->request.exceptions > 0;
        route->time += (uint64_t)nt_derived_age(request);
        for (nt_spent part = 0; part < NT_SPENT_PARTS; part++)
            route->spent[part] += (uint64_t)request->request.spent[part];
    }
    return nt_traffic_add(&route->traffic, reported, request);
}
