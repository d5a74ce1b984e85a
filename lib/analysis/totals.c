#include "lib/analysis/totals.h"

#include "lib/analysis/topics.h"
#include "lib/base/text.h"

const int64_t nt_pause_bounds[NT_PAUSE_BOUNDS] = {
    NT_MILLISECOND,      5 * NT_MILLISECOND,   10 * NT_MILLISECOND,  25 * NT_MILLISECOND,
    50 * NT_MILLISECOND, 100 * NT_MILLISECOND, 250 * NT_MILLISECOND, 500 * NT_MILLISECOND,
    NT_SECOND,           5 * NT_SECOND,
};

/* A process states its own durations, so their sum can be anything. */
static void add_time(int64_t *total, int64_t duration) {
    if (__builtin_add_overflow(*total, duration, total))
        *total = INT64_MAX;
}

static void count_pause(nt_service_totals *service, const nt_derived *pause) {
    size_t bucket = 0;

    while (bucket < NT_PAUSE_BOUNDS && nt_derived_age(pause) > nt_pause_bounds[bucket])
        bucket++;
    service->pause_buckets[bucket] += pause->ending != NT_ONGOING;
    add_time(&service->paused, pause->duration);
}

/* Returns whether a name that has no entry gets one now, or -ENOMEM. */
static int admit(const nt_totals *totals, nt_traffic_totals *traffic, nt_span name) {
    if (traffic->parts.count >= NT_TOTALS_PARTS_MAX || totals->parts >= NT_TOTALS_ALL_PARTS_MAX)
        return 0;
    return nt_traffic_admit(&traffic->waiting, traffic->parts.count, name);
}

static int count_traffic(nt_totals *totals, nt_service_totals *service, const nt_derived *derived) {
    nt_traffic_totals *traffic = &service->traffic[nt_traffic_of(derived)];
    const char *name = nt_traffic_name(derived);

    if (!name)
        return 0;

    /* Two names that print alike must be one entry, since a repeated series spoils all metrics. */
    nt_buf_clear(&totals->name);
    nt_text_printable(&totals->name, nt_span_of(name));
    if (totals->name.failed)
        return -ENOMEM;

    nt_span key = nt_span_of(nt_buf_text(&totals->name));
    nt_latencies *part = nt_dict_find(&traffic->parts, key);
    if (!part) {
        size_t before = traffic->parts.count;
        int r = admit(totals, traffic, key);

        if (r < 0 || !(part = nt_dict_insert(
                           &traffic->parts, r ? key : nt_span_of(NT_TOTALS_OTHERS), sizeof(*part))))
            return -ENOMEM;
        totals->parts += traffic->parts.count - before;
    }
    nt_traffic_count(part, derived);
    nt_traffic_count(&totals->all[nt_traffic_of(derived)], derived);
    return 0;
}

static void count_coverage(nt_service_totals *service, const nt_derived *coverage) {
    add_time(&service->attached, coverage->duration);
    if (coverage->coverage.topics & NT_TOPIC(NT_TOPIC_EXCEPTIONS))
        add_time(&service->exceptions_recorded, coverage->duration);
    if (coverage->coverage.topics & NT_TOPIC(NT_TOPIC_REQUESTS))
        add_time(&service->traffic[NT_TRAFFIC_REQUESTS].recorded, coverage->duration);
    if (coverage->coverage.topics & NT_TOPIC(NT_TOPIC_CALLS))
        add_time(&service->traffic[NT_TRAFFIC_CALLS].recorded, coverage->duration);
}

static void remove_service(nt_totals *totals, nt_service_totals *service) {
    for (nt_traffic kind = 0; kind < NT_TRAFFIC_KINDS; kind++) {
        totals->parts -= service->traffic[kind].parts.count;
        nt_dict_deinit(&service->traffic[kind].parts);
        nt_dict_deinit(&service->traffic[kind].waiting);
    }
    nt_dict_remove(&totals->services, service);
}

/* Moves the process to the entry of its present name. A name that a rename leaves unused goes. */
static nt_service_totals *join(nt_totals *totals, nt_service_totals *old, const char *name) {
    bool fits = totals->services.count < NT_TOTALS_SERVICES_MAX ||
                nt_dict_find(&totals->services, nt_span_of(name));
    nt_service_totals *service = nt_dict_insert(
        &totals->services, nt_span_of(fits ? name : NT_TOTALS_OTHERS), sizeof(*service));

    if (!service)
        return NULL;
    service->processes++;
    if (old && --old->processes == 0 && strcmp(nt_service_totals_name(old), NT_TOTALS_OTHERS) != 0)
        remove_service(totals, old);
    return service;
}

static int notice(void *context, void **state, const nt_derived *derived) {
    nt_service_totals *service = *state;
    const nt_recorder_event *event = derived->kind == NT_RECORDER ? derived->recorder : NULL;

    if (event && event->kind != NT_RECORDER_ATTACH && event->kind != NT_RECORDER_RELABEL)
        return 0;
    if (event || !service) {
        service = join(context, service,
                       event ? event->labels[NT_PROCESS_SERVICE]
                             : nt_process_name(nt_derived_process(derived)));
        if (!service)
            return -ENOMEM;
        *state = service;
    }
    if (derived->kind == NT_GC_PAUSE) {
        count_pause(service, derived);
    } else if (derived->kind == NT_LOCK_WAIT) {
        service->lock_waits += !derived->repeated;
        add_time(&service->lock_waited, derived->duration);
    } else if (derived->kind == NT_EXCEPTION) {
        service->exceptions++;
    } else if (derived->kind == NT_STARVATION) {
        service->starvations++;
    } else if (derived->kind == NT_CRASH) {
        service->crashes += derived->crash.kind != NT_CRASH_UNCONFIRMED;
    } else if (derived->kind == NT_COVERAGE) {
        count_coverage(service, derived);
    } else if (derived->kind == NT_REQUEST || derived->kind == NT_CALL) {
        return count_traffic(context, service, derived);
    }
    return 0;
}

static void forget(void *context NT_UNUSED, void *state) {
    ((nt_service_totals *)state)->processes--;
}

void nt_totals_init(nt_totals *totals, nt_analysis *analysis) {
    *totals = (nt_totals){
        .subscriber = {.wanted = NT_WANT(NT_GC_PAUSE) | NT_WANT(NT_LOCK_WAIT) |
                                 NT_WANT(NT_EXCEPTION) | NT_WANT(NT_STARVATION) |
                                 NT_WANT(NT_CRASH) | NT_WANT(NT_RECORDER) | NT_WANT(NT_COVERAGE) |
                                 NT_WANT_REQUESTS,
                       .in_parts = true,
                       .context = totals,
                       .notice = notice,
                       .forget = forget},
    };
    nt_analysis_subscribe(analysis, &totals->subscriber);
}

void nt_totals_deinit(nt_totals *totals) {
    while (totals->services.count)
        remove_service(totals, nt_dict_next(&totals->services, NULL));
    nt_dict_deinit(&totals->services);
    nt_buf_deinit(&totals->name);
}
