#include "lib/explain/observe-requests.h"

#include "lib/report/callees.h"
#include "lib/report/routes.h"

/* Past this many routes, paths must hold names or ids, so a new one goes by its first segment. */
#define ROUTES_MAX 200
#define NAMES_MAX 4000

/* In a young process, the first uses of anything are slowed by compiling and connecting. */
#define YOUNG NT_MINUTE
#define COLD (500 * NT_MILLISECOND)
#define COLD_AGE_MAX (3 * NT_SECOND)

/* A request has lasted if it is still open at the first of these ages, or ends after the second. */
#define OPEN_MIN (3 * NT_SECOND)
#define LASTED_MIN (8 * NT_SECOND)

#define OPEN_CALL_MIN NT_SECOND

/* Returns 1 if this is among the first uses of a name, else 0 or -ENOMEM. */
static int is_cold(nt_observed *observed, const char *name, nt_interval span) {
    nt_map_entry *first = nt_map_find(&observed->first_seen, (uintptr_t)name);

    if (!first && observed->first_seen.count < NAMES_MAX) {
        if (!(first = nt_map_insert(&observed->first_seen, (uintptr_t)name)))
            return -ENOMEM;
        first->number = (uint64_t)span.from;
    }
    return first && span.from - observed->reported->started < YOUNG &&
           span.from - (int64_t)first->number < COLD && nt_length(span) < COLD_AGE_MAX;
}

static const char *name_route(nt_observed *observed, const char *route) {
    const void *kept = nt_dict_find(&observed->host->names, nt_span_of(route));
    const char *name = kept ? (const char *)nt_dict_key(kept).data : NULL;
    const char *root = strchr(route, '/');

    if (name && nt_map_find(&observed->first_seen, (uintptr_t)name))
        return name;
    if (observed->routes++ < ROUTES_MAX || !root)
        return nt_host_keep(observed->host, route);

    const char *end = strchr(root + 1, '/') ?: root;
    nt_buf_printf(&observed->host->shared.scratch, "%.*s/" NT_ROUTE_FOLDED, (int)(end - route),
                  route);
    return nt_observed_keep_scratch(observed);
}

static nt_tally timed(const char *name, nt_subject subject, const nt_derived *derived) {
    float age = (float)nt_seconds(nt_derived_age(derived));

    return (nt_tally){
        name, subject, 1, age, age * age, age, .flagged = nt_outcome_of(derived)->failed};
}

/* Returns whether it was open when its trace began, so that an earlier digest has its start. */
static bool is_continued(const nt_observed *observed, const nt_derived *derived) {
    return observed->host->by_digests && derived->began < derived->start;
}

/* A request that hangs counts where it began, so that the sums show how such requests piled up. */
static int note_hung(nt_observed *observed, const nt_derived *derived, nt_interval span,
                     const char *route) {
    nt_tally tally = timed(route, NT_BY_HUNG, derived);
    nt_tally start = {route, NT_BY_HUNG, 1, .flagged = derived->ending != NT_ENDED};

    tally.count = tally.flagged = 0;
    if (is_continued(observed, derived))
        tally.amount = (float)nt_seconds(derived->duration);
    else if (nt_timeline_tally(&observed->timeline, (nt_interval){span.from, span.from}, &start) <
             0)
        return -ENOMEM;
    return nt_timeline_tally(&observed->timeline, span, &tally);
}

int nt_observe_request(nt_observed *observed, const nt_derived *derived, nt_interval span) {
    const nt_outcome *outcome = &derived->request.outcome;
    const char *route = name_route(observed, derived->route ?: "");
    bool has_ended = derived->ending == NT_ENDED;
    int cold = route ? is_cold(observed, route, span) : -ENOMEM;

    if (cold < 0)
        return cold;
    nt_timeline_count(&observed->timeline, (nt_interval){span.from, span.from}, NT_REQUESTED,
                      !derived->repeated && !is_continued(observed, derived));
    observed->has_served = true;
    if (outcome->failed)
        nt_timeline_count(&observed->timeline, (nt_interval){span.until, span.until}, NT_FAILED, 1);
    if (!outcome->certain || derived->ending == NT_END_LOST)
        return 0;
    nt_timeline_count(&observed->timeline, span, NT_SERVING, nt_seconds(derived->duration));
    if (nt_derived_age(derived) >= (has_ended ? LASTED_MIN : OPEN_MIN) &&
        note_hung(observed, derived, span, route) < 0)
        return -ENOMEM;

    const nt_tally tally = timed(route, NT_BY_ROUTE, derived);
    return has_ended && !cold ? nt_timeline_tally(&observed->timeline, span, &tally) : 0;
}

int nt_observe_call(nt_observed *observed, const nt_derived *derived, nt_interval span) {
    const nt_call *call = &derived->call;
    const nt_interval end = {span.until, span.until};
    nt_timeline *timeline = &observed->timeline;
    bool is_part = call->callee.kind > NT_CALL_DATABASE;

    /* The age of an open call is a lower bound, which is worth having only once it is large. */
    if (call->callee.kind == NT_CALL_CONNECTION_WAIT || derived->ending == NT_END_LOST ||
        (derived->ending != NT_ENDED && nt_derived_age(derived) < OPEN_CALL_MIN))
        return 0;

    nt_tally tally = timed(nt_host_keep(observed->host, call->callee.dependency),
                           is_part ? NT_BY_CONNECT : NT_BY_DEPENDENCY, derived);
    tally.route = derived->route ? nt_host_keep(observed->host, derived->route) : NULL;
    tally.votes = tally.flagged;
    if (!tally.name || (derived->route && !tally.route) ||
        nt_timeline_tally(timeline, end, &tally) < 0)
        return -ENOMEM;
    if (is_part)
        return 0;
    nt_timeline_count(timeline, end, NT_CALLED, 1);
    nt_timeline_count(timeline, end, NT_CALLS_FAILED, tally.flagged);
    nt_callee_put(&observed->host->shared.scratch, &call->callee);
    tally.name = nt_observed_keep_scratch(observed);

    int cold = tally.name ? is_cold(observed, tally.name, span) : -ENOMEM;
    uint32_t nth = call->nth_of_operation;
    const nt_tally repeat = {tally.name,
                             NT_BY_REPEAT,
                             nth == NT_REPEATS_MIN,
                             nth == NT_REPEATS_MIN ? NT_REPEATS_MIN : 1,
                             .most = (float)nth,
                             .route = tally.route,
                             .votes = 1};
    if (cold < 0 || (nth >= NT_REPEATS_MIN && nt_timeline_tally(timeline, end, &repeat) < 0))
        return -ENOMEM;
    if (cold || !call->outcome.certain)
        return 0;

    /* The process's own pauses are not the dependency's doing. */
    tally.subject = call->callee.kind == NT_CALL_HTTP ? NT_BY_HTTP : NT_BY_SQL;
    tally.amount = tally.most = tally.votes =
        (float)nt_seconds(NT_MAX(nt_derived_age(derived) - call->paused, 0));
    tally.squares = tally.amount * tally.amount;
    nt_timeline_count(timeline, span, NT_CALLING, tally.amount);
    return nt_timeline_tally(timeline, span, &tally);
}
