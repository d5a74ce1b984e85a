#include <inttypes.h>

#include "lib/base/units.h"
#include "lib/report/callees.h"
#include "lib/report/metered.h"
#include "lib/report/request-findings.h"
#include "lib/report/routes.h"
#include "lib/report/top-n.h"

#define NOT_STORED "[not stored]"

/* What is younger than this when its provider is switched off was most likely about to end. */
#define CUT_OFF_AGE_MAX NT_SECOND

enum {
    SUMMARY,
    OPEN,
    OPEN_CALLS,
    ROUTES,
    METERED,
    SLOWEST,
    DEPENDENCIES,
    STATEMENTS,
    PATHS,
    OVER_TIME,
    ROUTES_OVER_TIME,
    DEPENDENCIES_OVER_TIME,
};

#define CALLEE_COLUMNS                                                                             \
    {"total_ms", "Total", NT_CELL_DURATION}, {"count", "Calls", NT_CELL_COUNT},                    \
        {"per_second", NULL, NT_CELL_REAL}, {"failed", "Failed", NT_CELL_COUNT},                   \
        {"p50_ms", "p50", NT_CELL_DURATION}, {"p99_ms", "p99", NT_CELL_DURATION},                  \
        {"max_ms", "Slowest", NT_CELL_DURATION}, {"requests", NULL, NT_CELL_COUNT},                \
        {"calls_per_request", "Per request", NT_CELL_REAL, .optional = true},                      \
        {"max_per_request", "Most", NT_CELL_COUNT, .optional = true}, {                            \
        "route", "Most in", NT_CELL_TEXT, .optional = true                                         \
    }

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Requests",
                 {
                     {"requests", "Requests", NT_CELL_COUNT},
                     {"estimated_requests", "Estimated in all", NT_CELL_COUNT, .optional = true},
                     {"per_second", "Per s", NT_CELL_REAL},
                     {"finished", NULL, NT_CELL_COUNT},
                     {"failed", "Failed", NT_CELL_COUNT},
                     {"p50_ms", "p50", NT_CELL_DURATION},
                     {"p90_ms", NULL, NT_CELL_DURATION},
                     {"p99_ms", "p99", NT_CELL_DURATION},
                     {"max_ms", "Slowest", NT_CELL_DURATION},
                     {"open", "Still open", NT_CELL_COUNT},
                     {"cut_off", "Cut off", NT_CELL_COUNT, .optional = true},
                     {"end_lost", "End lost", NT_CELL_COUNT, .optional = true},
                     {"untimed", "Untimed", NT_CELL_COUNT, .optional = true},
                     {"calls", "Calls", NT_CELL_COUNT},
                     {"failed_calls", "Failed calls", NT_CELL_COUNT, .optional = true},
                 }},
    [OPEN] = {NT_FORM_RANKED,
              "open_requests",
              "Requests that were open when the range, the recording or the process ended",
              {
                  {"open_ms", "Open for", NT_CELL_DURATION},
                  {"time", "Started", NT_CELL_TIME},
                  {"doubtful", "May have ended", NT_CELL_FLAG, .optional = true},
                  {"route", "Route", NT_CELL_TEXT},
                  {"waiting_for", "Waiting for", NT_CELL_TEXT},
              }},
    [OPEN_CALLS] = {NT_FORM_RANKED,
                    "open_calls",
                    "Calls that were open then",
                    {
                        {"open_ms", "Open for", NT_CELL_DURATION},
                        {"time", "Started", NT_CELL_TIME},
                        {"doubtful", "May have ended", NT_CELL_FLAG, .optional = true},
                        {"route", "Route", NT_CELL_TEXT, .optional = true},
                        {"call", "Call", NT_CELL_TEXT},
                    }},
    [ROUTES] = {NT_FORM_RANKED,
                "routes",
                "By route",
                {
                    {"total_ms", "Total", NT_CELL_DURATION},
                    {"count", "Requests", NT_CELL_COUNT},
                    {"per_second", "Per s", NT_CELL_REAL},
                    {"finished", NULL, NT_CELL_COUNT},
                    {"failed", "Failed", NT_CELL_COUNT},
                    {"threw", "Threw", NT_CELL_COUNT, .optional = true},
                    {"p50_ms", "p50", NT_CELL_DURATION},
                    {"p90_ms", NULL, NT_CELL_DURATION},
                    {"p99_ms", "p99", NT_CELL_DURATION},
                    {"max_ms", "Slowest", NT_CELL_DURATION},
                    {"calls_per_request", "Calls each", NT_CELL_REAL, .optional = true},
                    {"calls_share", "In calls", NT_CELL_SHARE, .optional = true},
                    {"lock_share", "In locks", NT_CELL_SHARE, .optional = true},
                    {"gc_share", NULL, NT_CELL_SHARE},
                    {"starved_share", NULL, NT_CELL_SHARE},
                    {"route", "Route", NT_CELL_TEXT},
                }},
    [METERED] = {NT_FORM_RANKED,
                 "metered_routes",
                 "By route and status, as its meter counted them",
                 {
                     {"total_ms", "Total", NT_CELL_DURATION},
                     {"count", "Requests", NT_CELL_COUNT},
                     {"mean_ms", "Mean", NT_CELL_DURATION},
                     {"worst_p99_ms", "Worst p99", NT_CELL_DURATION},
                     {"status", "Status", NT_CELL_COUNT},
                     {"route", "Route", NT_CELL_TEXT},
                 }},
    [SLOWEST] = {NT_FORM_RANKED,
                 "slowest",
                 "Where the time of the slowest requests went",
                 {
                     {"duration_ms", "Duration", NT_CELL_DURATION},
                     {"time", "Started", NT_CELL_TIME},
                     {"calls_ms", "Calls", NT_CELL_DURATION},
                     {"lock_ms", "Locks", NT_CELL_DURATION},
                     {"gc_ms", "GC", NT_CELL_DURATION},
                     {"starved_ms", "Pool starved", NT_CELL_DURATION, .optional = true},
                     {"rest_ms", "Rest", NT_CELL_DURATION},
                     {"failed", "Failed", NT_CELL_FLAG, .optional = true},
                     {"calls", NULL, NT_CELL_COUNT},
                     {"route", "Route", NT_CELL_TEXT},
                     {"main_call_count", "Times", NT_CELL_COUNT, .optional = true},
                     {"main_call", "Main call", NT_CELL_TEXT, .optional = true},
                 }},
    [DEPENDENCIES] = {NT_FORM_RANKED,
                      "dependencies",
                      "Calls by dependency",
                      {
                          CALLEE_COLUMNS,
                          {"kind", "Kind", NT_CELL_TEXT},
                          {"dependency", "Dependency", NT_CELL_TEXT},
                      }},
    [STATEMENTS] = {NT_FORM_RANKED,
                    "statements",
                    "Database commands by statement",
                    {
                        CALLEE_COLUMNS,
                        {"dependency", NULL, NT_CELL_TEXT},
                        {"statement", "Statement", NT_CELL_TEXT},
                    }},
    [PATHS] = {NT_FORM_RANKED,
               "paths",
               "HTTP calls by path",
               {
                   CALLEE_COLUMNS,
                   {"dependency", "Dependency", NT_CELL_TEXT},
                   {"path", "Path", NT_CELL_TEXT},
               }},
    [OVER_TIME] = {NT_FORM_LISTED,
                   "over_time",
                   "Requests over time",
                   {
                       NT_TRAFFIC_STEP_COLUMNS,
                       {"route", "Most time in", NT_CELL_TEXT},
                   }},
    [ROUTES_OVER_TIME] = {NT_FORM_LISTED,
                          "routes_over_time",
                          NULL,
                          {
                              NT_TRAFFIC_STEP_COLUMNS,
                              {"route", NULL, NT_CELL_TEXT},
                          }},
    [DEPENDENCIES_OVER_TIME] = {NT_FORM_LISTED,
                                "dependencies_over_time",
                                NULL,
                                {
                                    NT_TRAFFIC_STEP_COLUMNS,
                                    {"dependency", NULL, NT_CELL_TEXT},
                                }},
};

/* These are the requests, or the calls, that were not seen to end. */
struct unfinished {
    nt_top_n oldest;
    uint64_t open, cut_off, end_lost;
};

struct state {
    nt_traffic requests, calls; /* The calls are those of HTTP and databases. */
    struct unfinished unfinished_requests, unfinished_calls;
    uint64_t unfollowed;
    uint64_t threw_unjudged; /* These threw, are not known to have failed, and have no status. */
    nt_routes routes;
    nt_callees dependencies, operations;
    nt_metered metered;
    nt_top_n slowest;
    nt_request_findings found;
};

static void release(void *context) {
    struct state *state = context;

    nt_traffic_deinit(&state->requests);
    nt_traffic_deinit(&state->calls);
    nt_routes_deinit(&state->routes);
    nt_callees_deinit(&state->dependencies);
    nt_callees_deinit(&state->operations);
    nt_dict_deinit(&state->metered);
    free(state->unfinished_requests.oldest.items);
    free(state->unfinished_calls.oldest.items);
    free(state->slowest.items);
}

static int rank(nt_top_n *top, nt_reported *reported, const nt_derived *derived) {
    nt_ranked item = {.duration = nt_derived_age(derived),
                      .time = nt_reported_utc(reported, derived->began)};
    nt_buf *text = &reported->shared->scratch;

    if (!nt_top_n_admit(top, item.duration))
        return 0;
    nt_buf_clear(text);
    if (derived->kind == NT_REQUEST)
        item.request = derived->request;
    item.request.outcome = *nt_outcome_of(derived);
    if (item.request.in_lock_wait)
        nt_buf_put_text(text, "a lock");
    else if (derived->kind == NT_CALL || item.request.callee)
        nt_callee_put(text, item.request.callee ?: &derived->call.callee);
    item.request.callee = NULL;
    item.call = text->size ? nt_reported_keep(reported, nt_buf_text(text)) : NULL;
    item.route = derived->route ? nt_reported_keep(reported, derived->route) : NULL;
    if (text->failed || (text->size && !item.call) || (derived->route && !item.route))
        return -ENOMEM;
    return nt_top_n_add(top, &item);
}

static int note_ending(struct unfinished *unfinished, nt_reported *reported,
                       const nt_derived *derived) {
    /* One that a gap interrupted has turned out to be open after it. */
    if (derived->repeated) {
        if (nt_top_n_remove(&unfinished->oldest, nt_reported_utc(reported, derived->began)) ||
            !unfinished->end_lost)
            unfinished->open -= unfinished->open > 0;
        else
            unfinished->end_lost--;
    }
    unfinished->end_lost += derived->ending == NT_END_LOST;
    if (derived->ending != NT_STILL_OPEN)
        return 0;
    if (nt_outcome_of(derived)->cut_off && nt_derived_age(derived) < CUT_OFF_AGE_MAX) {
        unfinished->cut_off++;
        return 0;
    }
    unfinished->open++;
    return rank(&unfinished->oldest, reported, derived);
}

static int notice_request(nt_reported *reported, struct state *state, const nt_derived *derived) {
    if (nt_traffic_add(&state->requests, reported, derived) < 0 ||
        nt_routes_add(&state->routes, reported, derived) < 0 ||
        note_ending(&state->unfinished_requests, reported, derived) < 0)
        return -ENOMEM;
    if (derived->ending != NT_ENDED)
        return 0;
    state->unfollowed += !derived->request.followed;
    state->threw_unjudged += derived->request.exceptions && !derived->request.outcome.failed &&
                             !derived->request.outcome.status;
    return derived->request.outcome.certain ? rank(&state->slowest, reported, derived) : 0;
}

static int notice_call(nt_reported *reported, struct state *state, const nt_derived *derived) {
    if (nt_callees_add(&state->dependencies, reported, derived, false) < 0 ||
        note_ending(&state->unfinished_calls, reported, derived) < 0)
        return -ENOMEM;
    if (nt_callee_is_part(&derived->call.callee))
        return 0;
    return nt_traffic_add(&state->calls, reported, derived) < 0
               ? -ENOMEM
               : nt_callees_add(&state->operations, reported, derived, true);
}

static int notice(nt_reported *reported, void *context, const nt_derived *derived) {
    struct state *state = context;
    int r = derived->kind == NT_REQUEST ? notice_request(reported, state, derived)
                                        : notice_call(reported, state, derived);

    if (r >= 0)
        r = nt_traffic_slice(reported, derived);
    return r < 0 ? r : nt_request_findings_add(&state->found, reported, derived);
}

static int take(nt_reported *reported, void *context, const nt_record *record) {
    return nt_metered_take(&((struct state *)context)->metered, record, &reported->shared->scratch);
}

static int review(nt_reported *reported, void *context) {
    struct state *state = context;

    return nt_routes_fold(&state->routes) < 0 ? -ENOMEM
                                              : nt_request_findings_finish(&state->found, reported);
}

static nt_cell rate_of(const nt_traffic *traffic, const nt_reported *reported, nt_topic topic) {
    return nt_traffic_rate(traffic, reported, topic, (nt_interval){INT64_MIN, INT64_MAX});
}

static nt_cell figure(const nt_reported *reported, nt_topic topic, nt_cell cell) {
    return cell.number ? cell : nt_cell_as_recorded(nt_reported_recorded(reported, topic), cell);
}

static void tabulate_summary(const nt_reported *reported, const struct state *state,
                             nt_section *section) {
    const struct unfinished *unfinished = &state->unfinished_requests;
    const nt_traffic *all = &state->requests;
    nt_cell rate = rate_of(all, reported, NT_TOPIC_REQUESTS);
    double estimate = rate.real * (double)(reported->span.until - reported->span.from) / NT_SECOND;

    NT_ROW(section, SUMMARY, nt_cell_number(all->begun.total.count),
           nt_cell_if(section->recorded == NT_RECORDED_PARTLY && !rate.absent,
                      nt_cell_number((uint64_t)NT_MIN(estimate + 0.5, (double)NT_TIME_MAX))),
           rate, nt_cell_number(all->finished), nt_cell_number(all->failed.total.count),
           nt_traffic_percentile(all, 50), nt_traffic_percentile(all, 90),
           nt_traffic_percentile(all, 99), nt_traffic_percentile(all, 100),
           nt_cell_number(unfinished->open), nt_cell_number(unfinished->cut_off),
           nt_cell_number(unfinished->end_lost),
           nt_cell_number(all->finished - all->latencies.count),
           figure(reported, NT_TOPIC_CALLS, nt_cell_number(state->calls.begun.total.count)),
           figure(reported, NT_TOPIC_CALLS, nt_cell_number(state->calls.failed.total.count)));
    section->busy = all->finished || state->dependencies.count || state->metered.count;
}

static void tabulate_open(const struct unfinished *unfinished, nt_section *section, size_t form) {
    for (size_t i = 0; i < unfinished->oldest.count; i++) {
        const nt_ranked *item = &unfinished->oldest.items[i];

        NT_ROW(section, form, nt_cell_duration(item->duration), nt_cell_time(item->time),
               nt_cell_number(!item->request.outcome.certain), nt_cell_text(item->route),
               nt_cell_text(item->call));
    }
    section->omitted[form] =
        NT_MAX(unfinished->open, unfinished->oldest.count) - unfinished->oldest.count;
}

/* Calls and lock waits are known only of a request that was followed, and pauses of any. */
static void tabulate_slowest(const nt_reported *reported, const struct state *state,
                             nt_section *section) {
    static const nt_topic topics[NT_SPENT_REST] = {NT_TOPIC_GC, NT_TOPIC_LOCKS, NT_TOPIC_CALLS,
                                                   NT_TOPIC_THREAD_POOL};

    for (size_t i = 0; i < state->slowest.count; i++) {
        const nt_ranked *item = &state->slowest.items[i];
        const nt_request *request = &item->request;
        nt_cell spent[NT_SPENT_PARTS];

        for (nt_spent part = 0; part < NT_SPENT_PARTS; part++) {
            spent[part] = nt_cell_duration(request->spent[part]);
            if (part < NT_SPENT_REST)
                spent[part] = figure(reported, topics[part], spent[part]);
            if (part == NT_SPENT_LOCKS || part == NT_SPENT_CALLS)
                spent[part].absent |= !request->followed && !spent[part].number;
        }
        NT_ROW(section, SLOWEST, nt_cell_duration(item->duration), nt_cell_time(item->time),
               spent[NT_SPENT_CALLS], spent[NT_SPENT_LOCKS], spent[NT_SPENT_GC],
               spent[NT_SPENT_STARVED], spent[NT_SPENT_REST],
               nt_cell_number(request->outcome.failed),
               nt_cell_if(request->followed, nt_cell_number(request->calls)),
               nt_cell_text(item->route),
               nt_cell_if(item->call, nt_cell_number(request->callee_calls)),
               nt_cell_text(item->call));
    }
    section->omitted[SLOWEST] = (size_t)state->requests.latencies.count - state->slowest.count;
}

static void tabulate_routes(const nt_reported *reported, const struct state *state,
                            nt_section *section) {
    for (const nt_route *route = NULL; (route = nt_dict_next(&state->routes.rows, route));) {
        const nt_traffic *traffic = &route->traffic;
        const uint64_t *spent = route->spent;

        NT_ROW(section, ROUTES, nt_cell_number(traffic->latencies.sum),
               nt_cell_number(traffic->begun.total.count),
               rate_of(traffic, reported, NT_TOPIC_REQUESTS), nt_cell_number(traffic->finished),
               nt_cell_number(traffic->failed.total.count),
               figure(reported, NT_TOPIC_EXCEPTIONS,
                      nt_cell_if(route->followed, nt_cell_number(route->threw))),
               nt_traffic_percentile(traffic, 50), nt_traffic_percentile(traffic, 90),
               nt_traffic_percentile(traffic, 99), nt_traffic_percentile(traffic, 100),
               figure(reported, NT_TOPIC_CALLS, nt_cell_share(route->calls, route->followed)),
               figure(reported, NT_TOPIC_CALLS, nt_cell_share(spent[NT_SPENT_CALLS], route->time)),
               figure(reported, NT_TOPIC_LOCKS, nt_cell_share(spent[NT_SPENT_LOCKS], route->time)),
               figure(reported, NT_TOPIC_GC, nt_cell_share(spent[NT_SPENT_GC], route->time)),
               figure(reported, NT_TOPIC_THREAD_POOL,
                      nt_cell_share(spent[NT_SPENT_STARVED], route->time)),
               nt_cell_text(nt_route_name(route)));
    }
    for (const nt_metered_row *row = NULL; (row = nt_dict_next(&state->metered, row));) {
        uint64_t total = (uint64_t)(row->seconds * NT_SECOND);

        NT_ROW(section, METERED, nt_cell_number(total), nt_cell_number(row->count),
               nt_cell_number(total / row->count),
               nt_cell_number((uint64_t)(row->worst_p99 * NT_SECOND)),
               nt_cell_if(row->status, nt_cell_number(row->status)),
               nt_cell_text((const char *)nt_dict_key(row).data));
    }
}

static void tabulate_callee(const nt_reported *reported, const nt_callee_row *row,
                            nt_section *section, size_t form) {
    const nt_traffic *traffic = &row->traffic;
    const nt_callee *callee = &row->callee;

    NT_ROW(
        section, form, nt_cell_number(traffic->latencies.sum),
        nt_cell_number(traffic->begun.total.count), rate_of(traffic, reported, NT_TOPIC_CALLS),
        nt_cell_number(traffic->failed.total.count), nt_traffic_percentile(traffic, 50),
        nt_traffic_percentile(traffic, 99), nt_traffic_percentile(traffic, 100),
        nt_cell_if(row->requests, nt_cell_number(row->requests)),
        nt_cell_share(row->calls_in_requests, row->requests),
        nt_cell_if(row->most, nt_cell_number(row->most)), nt_cell_text(row->most_route),
        nt_cell_text(form == DEPENDENCIES ? nt_call_kind_name(callee->kind) : callee->dependency),
        form == DEPENDENCIES ? nt_cell_text(callee->dependency)
                             : nt_cell_text(*callee->operation ? callee->operation : NOT_STORED));
}

static void add_step(nt_section *section, size_t form, const nt_reported *reported,
                     const nt_traffic *traffic, nt_interval step, const char *name) {
    nt_topic topic = form == DEPENDENCIES_OVER_TIME ? NT_TOPIC_CALLS : NT_TOPIC_REQUESTS;
    nt_cell cells[NT_TRAFFIC_STEP_CELLS + 1];

    if (form != OVER_TIME && !nt_series_over(&traffic->begun, step).count)
        return;
    nt_traffic_step(traffic, reported, topic, step, cells);
    cells[NT_TRAFFIC_STEP_CELLS] = nt_cell_text(name);
    nt_section_add(section, form, cells, NT_COUNT(cells));
}

static void tabulate_step(const nt_reported *reported, const struct state *state,
                          nt_section *section, nt_interval step) {
    const char *heaviest = NULL;
    uint64_t most = 0;

    for (const nt_route *route = NULL; (route = nt_dict_next(&state->routes.rows, route));) {
        uint64_t time = nt_series_over(&route->traffic.timed, step).sum;

        add_step(section, ROUTES_OVER_TIME, reported, &route->traffic, step, nt_route_name(route));
        heaviest = time > most ? nt_route_name(route) : heaviest;
        most = NT_MAX(most, time);
    }
    if (state->routes.rows.count)
        add_step(section, OVER_TIME, reported, &state->requests, step, heaviest);
    for (const nt_callee_row *row = NULL; (row = nt_dict_next(&state->dependencies, row));)
        if (!nt_callee_is_part(&row->callee))
            add_step(section, DEPENDENCIES_OVER_TIME, reported, &row->traffic, step,
                     row->callee.dependency);
}

static void remark(const nt_reported *reported, const struct state *state, nt_section *section) {
    uint64_t untimed_calls = state->calls.finished - state->calls.latencies.count;

    if (section->recorded == NT_RECORDED_PARTLY && state->requests.begun.total.count)
        nt_section_remark(section,
                          "counts are of the recorded part. Rates, the total and percentiles are "
                          "estimates from it. A request that outlasts a burst is cut off and has "
                          "no latency, so long ones are too rare in the percentiles.");
    if (state->requests.finished &&
        nt_reported_recorded(reported, NT_TOPIC_EXCEPTIONS) != NT_RECORDED_YES)
        nt_section_remark(section,
                          "more requests may have failed: exceptions were not recorded throughout, "
                          "and only they show a failure that an exception handler answers.");
    if (state->threw_unjudged)
        nt_section_remark(section,
                          "%" PRIu64 " more %s may have failed: an exception was thrown and "
                          "caught, and the status is not known.",
                          state->threw_unjudged,
                          nt_plural(state->threw_unjudged, "request", "requests"));
    if (state->unfollowed)
        nt_section_remark(section,
                          "%" PRIu64 " of %" PRIu64 " finished requests had no activity id or "
                          "were not seen whole, so what they called and threw is not known.",
                          state->unfollowed, state->requests.finished);
    if (state->requests.finished > state->requests.latencies.count || untimed_calls)
        nt_section_remark(section,
                          "%" PRIu64 " requests and %" PRIu64 " calls overlapped others that "
                          "their end could not be told from. They are counted but not timed, and "
                          "a failure among them may be put down to the wrong one.",
                          state->requests.finished - state->requests.latencies.count,
                          untimed_calls);
    if (state->routes.folded)
        nt_section_remark(section, "%s stands for the rarer segments where paths have very many.",
                          NT_ROUTE_FOLDED);
}

static void tabulate(const nt_reported *reported, const void *context, nt_section *section) {
    const struct state *state = context;

    tabulate_summary(reported, state, section);
    tabulate_open(&state->unfinished_requests, section, OPEN);
    tabulate_open(&state->unfinished_calls, section, OPEN_CALLS);
    tabulate_routes(reported, state, section);
    tabulate_slowest(reported, state, section);
    for (const nt_callee_row *row = NULL; (row = nt_dict_next(&state->dependencies, row));)
        tabulate_callee(reported, row, section, DEPENDENCIES);
    for (const nt_callee_row *row = NULL; (row = nt_dict_next(&state->operations, row));)
        tabulate_callee(reported, row, section,
                        row->callee.kind == NT_CALL_DATABASE ? STATEMENTS : PATHS);
    for (nt_interval step = nt_series_first_step(reported->span, NT_SECOND);
         step.from <= reported->span.until; step = nt_series_next_step(step))
        tabulate_step(reported, state, section, step);
    remark(reported, state, section);
}

const nt_view nt_view_requests = {
    .name = "requests",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .topic = NT_TOPIC_REQUESTS,
    .things = "requests",
    .cure = "use the profile 'default'",
    .caveat =
        "Failed counts requests whose exception reached ASP.NET Core's exception handler or left "
        "the application, whatever the answer was. 0 does not rule out a 500 that the application "
        "returns by itself, which takes the profile 'trace-ids'. A call has failed if it "
        "threw, or is known to have got status 500 or more.",
    .none = "ASP.NET Core, HttpClient, Npgsql and SqlClient told of nothing in",
    .state_size = sizeof(struct state),
    .release = release,
    .wanted = NT_WANT_REQUESTS,
    .notice = notice,
    .take = take,
    .review = review,
    .tabulate = tabulate,
};
