#include "lib/explain/lookout.h"

#include "lib/explain/cause.h"
#include "lib/explain/judge.h"
#include "lib/explain/observe.h"
#include "lib/report/history.h"

/* No sign looks at samples or at the stacks of threads, which only causes need. */
#define WANTED                                                                                     \
    (NT_OBSERVE_WANTED & ~(NT_WANT(NT_SAMPLE) | NT_WANT(NT_CPU_SAMPLE) | NT_WANT(NT_THREAD_STACK)))

/* Past this, what a process has piled up is let go, and its timeline with it. */
#define MEMORY_MAX (512 * NT_KIB)

/* A process is checked with the readings of its usage, but no more often than this. */
#define CHECK_INTERVAL_MIN (4 * NT_SECOND)

/* A cause may need more evidence than its sign, so an episode raises the alarm up to this age. */
#define FRESH_FOR (30 * NT_SECOND)

/* This is kept for each process, which is the only one of its host. */
struct watched {
    nt_host host;
    int64_t checked;
    int64_t grown_until; /* No growth went further when they were last judged. */
    nt_interval
        reported[NT_KINDS]; /* This is the latest growth of each kind that has been reported. */
};

static nt_observed *observed_of(const struct watched *watched) {
    return watched->host.processes.items[0];
}

static size_t memory_of(const struct watched *watched) {
    const nt_coverage_log *coverage = &observed_of(watched)->reported->coverage;

    return watched->host.names.bytes + nt_stacks_memory(&watched->host.shared.stacks) +
           coverage->changes.count * sizeof(*coverage->changes.items);
}

static int begin_timeline(struct watched *watched, const nt_derived *derived) {
    watched->host =
        (nt_host){.shared.stacks = {.fold = true, .locate = true}, .range = {0, NT_TIME_MAX}};
    return nt_host_add(&watched->host, nt_derived_process(derived), derived->start) ? 0 : -ENOMEM;
}

/* Keeps only what is known of the process's memory, and since when it has been recorded. */
static int renew_timeline(struct watched *watched, const nt_derived *derived) {
    nt_observed *old = observed_of(watched);
    nt_growth_log growth = old->growth;
    int64_t from = old->reported->span.from;
    int64_t started = old->reported->started;

    old->growth = (nt_growth_log){0};
    nt_host_deinit(&watched->host);
    if (begin_timeline(watched, derived) < 0) {
        nt_growth_log_deinit(&growth);
        return -ENOMEM;
    }
    observed_of(watched)->growth = growth;
    observed_of(watched)->reported->span.from = from;
    observed_of(watched)->reported->started = started;
    return 0;
}

static int check_signs(nt_lookout *lookout, nt_observed *observed, int64_t time) {
    nt_sign_episodes episodes = {0};
    int r =
        nt_timeline_shrink(&observed->timeline, NT_SLOTS_MIN) ?: nt_signs_find(observed, &episodes);

    for (size_t i = 0; i < episodes.count; i++)
        lookout->alarm |= llabs(time - episodes.items[i].span.from) <= FRESH_FOR;
    free(episodes.items);
    return r;
}

static int report_growth(nt_lookout *lookout, struct watched *watched, const nt_incident *incident,
                         int64_t time) {
    nt_interval span = incident->span;
    nt_kind kind = 0;

    while (strcmp(nt_kind_name(kind), incident->kind) != 0)
        kind++;

    nt_interval *reported = &watched->reported[kind];
    if (span.until <= reported->until ||
        (span.from <= reported->until && nt_length(span) < 2 * nt_length(*reported)))
        return 0;
    *reported = span;
    if (time - span.from > NT_EXPLAIN_LOOKBACK)
        return lookout->leak(lookout->context, incident, &watched->host.shared.stacks);
    lookout->alarm = true;
    return 0;
}

/* Finishing a log changes it, so a copy stands in for it meanwhile. */
static int check_growth(nt_lookout *lookout, struct watched *watched, int64_t time) {
    NT_CLEANUP(nt_explanation_deinit) nt_explanation explanation = {0};
    nt_growth_log *log = &observed_of(watched)->growth;
    const nt_growth_log unfinished = *log;
    int r = nt_growth_log_copy(log, &unfinished) ?: nt_growth_log_finish(log);
    int64_t until = 0;

    for (size_t i = 0; i < log->found.count; i++)
        if (!nt_growth_is_routine(&log->found.items[i]))
            until = NT_MAX(until, log->found.items[i].span.until);
    if (r >= 0 && until > watched->grown_until) {
        watched->grown_until = until;
        r = nt_judge_host(&watched->host, &explanation);
    }
    nt_growth_log_deinit(log);
    *log = unfinished;
    for (size_t i = 0; r >= 0 && i < explanation.incidents.count; i++)
        if (explanation.incidents.items[i].is_growth)
            r = report_growth(lookout, watched, &explanation.incidents.items[i], time);
    return r;
}

/* The daemon takes a stack snapshot when threads seem stuck, which no finished wait may show. */
static bool is_alarming(const nt_recorder_event *event, int64_t time) {
    return (event->kind == NT_RECORDER_EXIT && !nt_history_is_clean_exit(event)) ||
           (event->kind == NT_RECORDER_FROZEN && event->since >= time - FRESH_FOR) ||
           event->kind == NT_RECORDER_STACK_SNAPSHOT;
}

static int notice(void *context, void **state, const nt_derived *derived) {
    nt_lookout *lookout = context;
    struct watched *watched = *state;
    nt_derived plain = *derived;
    int64_t time = nt_derived_end(derived);
    int r = 0;

    if (!nt_derived_process(derived)->identity.pid)
        return 0;
    if (!watched && !(watched = *state = calloc(1, sizeof(*watched))))
        return -ENOMEM;
    if (!watched->host.processes.count)
        r = begin_timeline(watched, derived);
    else if (memory_of(watched) > MEMORY_MAX)
        r = renew_timeline(watched, derived);

    /* A leak is put down to where its objects were allocated. */
    if (plain.kind != NT_ALLOCATION)
        plain.stack = NULL;
    if (r >= 0)
        r = nt_observe_any(observed_of(watched), &plain);
    if (r < 0 || derived->kind != NT_RECORDER)
        return r;
    lookout->alarm |= is_alarming(derived->recorder, time);
    if (derived->recorder->kind != NT_RECORDER_USAGE ||
        llabs(time - watched->checked) < CHECK_INTERVAL_MIN)
        return 0;
    watched->checked = time;
    return check_signs(lookout, observed_of(watched), time) ?: check_growth(lookout, watched, time);
}

static void forget(void *context NT_UNUSED, void *state) {
    nt_host_deinit(&((struct watched *)state)->host);
    free(state);
}

void nt_lookout_subscribe(nt_lookout *lookout, nt_analysis *analysis) {
    lookout->subscriber = (nt_subscriber){
        .wanted = WANTED, .in_parts = true, .context = lookout, .notice = notice, .forget = forget};
    nt_analysis_subscribe(analysis, &lookout->subscriber);
}
