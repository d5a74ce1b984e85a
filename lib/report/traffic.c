#include "lib/report/traffic.h"

/* Each route has its own series, so they are kept short. A table has at most 20 steps of time. */
#define POINTS_MAX 40

void nt_traffic_deinit(nt_traffic *traffic) {
    nt_series_deinit(&traffic->begun);
    nt_series_deinit(&traffic->failed);
    nt_series_deinit(&traffic->timed);
    nt_histogram_deinit(&traffic->latencies);
}

static void limit_points(nt_traffic *traffic) {
    traffic->begun.points_max = traffic->failed.points_max = traffic->timed.points_max = POINTS_MAX;
}

int nt_traffic_add(nt_traffic *traffic, const nt_reported *reported, const nt_derived *derived) {
    const nt_outcome *outcome = nt_outcome_of(derived);
    int64_t time = nt_reported_utc(reported, derived->start);
    uint64_t age = (uint64_t)nt_derived_age(derived);

    limit_points(traffic);
    if (!derived->repeated && nt_series_add(&traffic->begun, time, 1) < 0)
        return -ENOMEM;
    if (derived->ending != NT_ENDED)
        return 0;
    traffic->finished++;
    if (outcome->failed && nt_series_add(&traffic->failed, time, 1) < 0)
        return -ENOMEM;
    if (!outcome->certain)
        return 0;
    return nt_series_add(&traffic->timed, time, age) < 0
               ? -ENOMEM
               : nt_histogram_add(&traffic->latencies, age);
}

int nt_traffic_merge(nt_traffic *traffic, const nt_traffic *more) {
    limit_points(traffic);
    traffic->finished += more->finished;
    if (nt_series_merge(&traffic->begun, &more->begun) < 0 ||
        nt_series_merge(&traffic->failed, &more->failed) < 0 ||
        nt_series_merge(&traffic->timed, &more->timed) < 0)
        return -ENOMEM;
    return nt_histogram_merge(&traffic->latencies, &more->latencies);
}

void nt_callee_put(nt_buf *out, const nt_callee *callee) {
    static const char *const openings[NT_CALL_KINDS] = {
        [NT_CALL_DNS] = "the lookup of ",
        [NT_CALL_CONNECT] = "a connection to ",
        [NT_CALL_CONNECTION_WAIT] = "a connection to ",
    };

    nt_buf_put_text(out, openings[callee->kind] ?: "");
    nt_buf_put_text(out, callee->dependency);
    if (callee->kind == NT_CALL_DATABASE && *callee->operation)
        nt_buf_put_text(out, ": ");
    nt_buf_put_text(out, callee->operation);
}

static int slice_call(nt_reported *reported, const nt_derived *call, nt_amount amount) {
    const nt_callee *callee = &call->call.callee;
    nt_buf *name = &reported->shared->scratch;

    if (nt_callee_is_part(callee))
        return 0;
    nt_buf_clear(name);
    nt_callee_put(name, callee);
    if (nt_reported_slice(reported, NT_SLICE_OPERATIONS, nt_buf_text(name), call, amount) < 0 ||
        name->failed)
        return -ENOMEM;
    return nt_reported_slice(reported, NT_SLICE_DEPENDENCIES, callee->dependency, call, amount);
}

int nt_traffic_slice(nt_reported *reported, const nt_derived *derived) {
    const nt_outcome *outcome = nt_outcome_of(derived);
    bool timed = derived->ending == NT_ENDED && outcome->certain;
    uint64_t age = timed ? (uint64_t)nt_derived_age(derived) : 0;
    nt_amount amount = {age, age, .count = !derived->repeated, .timed = timed,
                        .failed = derived->ending == NT_ENDED && outcome->failed};

    if (!reported->shared->sliced)
        return 0;
    if (derived->kind == NT_CALL)
        return slice_call(reported, derived, amount);
    if ((amount.count && nt_reported_plot(reported, NT_TRACK_REQUESTS, derived, 1) < 0) ||
        (amount.failed && nt_reported_plot(reported, NT_TRACK_FAILURES, derived, 1) < 0) ||
        (timed && nt_reported_plot(reported, NT_TRACK_LATENCY, derived, age) < 0))
        return -ENOMEM;
    return nt_reported_slice(reported, NT_SLICE_ROUTES, derived->route, derived, amount);
}

nt_cell nt_traffic_percentile(const nt_traffic *traffic, unsigned percent) {
    return nt_cell_if(traffic->latencies.count,
                      nt_cell_number(nt_histogram_percentile(&traffic->latencies, percent)));
}

static int64_t recorded_in(const nt_reported *reported, nt_topic topic, nt_interval span) {
    span = (nt_interval){NT_MAX(span.from, reported->span.from),
                         NT_MIN(span.until, reported->span.until)};
    return span.from < span.until ? nt_coverage_time(&reported->coverage, topic, span) : 0;
}

nt_cell nt_traffic_rate(const nt_traffic *traffic, const nt_reported *reported, nt_topic topic,
                        nt_interval span) {
    int64_t time = recorded_in(reported, topic, span);
    uint64_t count = nt_series_over(&traffic->begun, span).count;

    return nt_cell_if(time, nt_cell_real(time ? (double)count * NT_SECOND / (double)time : 0));
}

void nt_traffic_step(const nt_traffic *traffic, const nt_reported *reported, nt_topic topic,
                     nt_interval step, nt_cell *cells) {
    uint64_t count = nt_series_over(&traffic->begun, step).count;
    bool recorded = count || recorded_in(reported, topic, step);
    nt_point timed = nt_series_over(&traffic->timed, step);
    const nt_cell filled[NT_TRAFFIC_STEP_CELLS] = {
        nt_cell_time(step.from),
        nt_cell_if(recorded, nt_cell_number(count)),
        nt_traffic_rate(traffic, reported, topic, step),
        nt_cell_if(recorded, nt_cell_number(nt_series_over(&traffic->failed, step).count)),
        nt_cell_if(timed.count, nt_cell_number(timed.sum / NT_MAX(timed.count, 1))),
        nt_cell_if(timed.count, nt_cell_number(timed.max)),
    };

    memcpy(cells, filled, sizeof(filled));
}
