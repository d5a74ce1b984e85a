#include "lib/report/request-findings.h"

#include <inttypes.h>

#include "lib/base/units.h"
#include "lib/report/traffic.h"

#define SLOW NT_SECOND

/* An episode of failures needs this many. */
#define FAILURES_MIN 5

/* A request that makes the same call this often has most likely put it in a loop. */
#define REPEATS_MIN 20

enum {
    SLOW_REQUESTS,
    LASTING_REQUESTS,
    OPEN_REQUESTS,
    OPEN_CALLS,
    FAILED_REQUESTS,
    FAILED_CALLS,
    REPEATED_CALLS,
    UNNAMED_CALLS, /* Their paths or statements were dropped, so they may all differ. */
};

/* In all of these, `about` is a text that nt_reported_keep() holds. */

static bool describe_slow(const nt_episode *episode, nt_buf *text) {
    char duration[NT_UNITS_TEXT_SIZE];

    nt_format_duration((int64_t)episode->max, duration);
    if (episode->count == 1)
        nt_buf_printf(text, "A request took %s: ", duration);
    else
        nt_buf_printf(text,
                      "%" PRIu64 " requests took from 1 s to %s. The slowest: ", episode->count,
                      duration);
    nt_buf_put_text(text, episode->about);
    return true;
}

static void put_open(nt_buf *text, const nt_episode *episode, const char *thing) {
    char duration[NT_UNITS_TEXT_SIZE];

    nt_format_duration((int64_t)episode->max, duration);
    if (episode->count == 1)
        nt_buf_printf(text, "A %s was still open after %s: ", thing, duration);
    else
        nt_buf_printf(text, "%" PRIu64 " %ss were still open, after up to %s. The oldest: ",
                      episode->count, thing, duration);
    nt_buf_put_text(text, episode->about);
}

static bool describe_open_requests(const nt_episode *episode, nt_buf *text) {
    put_open(text, episode, "request");
    return true;
}

static bool describe_open_calls(const nt_episode *episode, nt_buf *text) {
    put_open(text, episode, "call");
    return true;
}

static bool put_failed(nt_buf *text, const nt_episode *episode, const char *things) {
    char span[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(text, "%" PRIu64 " %s failed within %s; %s %s", episode->count, things,
                  nt_format_duration(episode->span.until - episode->span.from, span),
                  episode->lead == episode->count      ? "each was"
                  : episode->lead > episode->count / 2 ? "most often"
                                                       : "among them",
                  (const char *)episode->commonest);
    return episode->count >= FAILURES_MIN;
}

static bool describe_failed_requests(const nt_episode *episode, nt_buf *text) {
    return put_failed(text, episode, "requests");
}

static bool describe_failed_calls(const nt_episode *episode, nt_buf *text) {
    return put_failed(text, episode, "calls");
}

static bool describe_repeated(const nt_episode *episode, nt_buf *text) {
    nt_buf_printf(text, "The same call was made up to %" PRIu64 " times in one request: %s",
                  episode->max, (const char *)episode->about);
    return true;
}

static bool describe_unnamed(const nt_episode *episode, nt_buf *text) {
    nt_buf_printf(text, "Up to %" PRIu64 " calls, alike or not, were made in one request: %s",
                  episode->max, (const char *)episode->about);
    return true;
}

static const nt_episode_kind kinds[NT_REQUEST_EPISODES] = {
    [SLOW_REQUESTS] = {"slow_request", SLOW, describe_slow},
    [LASTING_REQUESTS] = {"slow_request", SLOW, describe_slow},
    [OPEN_REQUESTS] = {"open_request", SLOW, describe_open_requests},
    [OPEN_CALLS] = {"open_call", SLOW, describe_open_calls},
    [FAILED_REQUESTS] = {"failed_requests", 1, describe_failed_requests},
    [FAILED_CALLS] = {"failed_calls", 1, describe_failed_calls},
    [REPEATED_CALLS] = {"repeated_calls", REPEATS_MIN, describe_repeated},
    [UNNAMED_CALLS] = {"repeated_calls", REPEATS_MIN, describe_unnamed},
};

/* Appends what an open request waits for, or what took more than half of a finished one's time. */
static void put_cause(nt_buf *text, const nt_derived *derived) {
    static const char *const causes[NT_SPENT_PARTS] = {
        [NT_SPENT_GC] = ", mostly in GC pauses",
        [NT_SPENT_LOCKS] = ", mostly waiting for a lock",
        [NT_SPENT_CALLS] = ", mostly in calls",
        [NT_SPENT_STARVED] = ", mostly while the thread pool was starved",
        [NT_SPENT_REST] = "",
    };
    const nt_request *request = &derived->request;
    nt_spent most = 0;

    while (most < NT_SPENT_REST && request->spent[most] <= nt_derived_age(derived) / 2)
        most++;
    if (derived->ending != NT_ENDED && (request->in_lock_wait || request->callee)) {
        nt_buf_put_text(text, request->in_lock_wait ? ", waiting for a lock" : ", waiting for ");
        if (!request->in_lock_wait)
            nt_callee_put(text, request->callee);
        return;
    }
    nt_buf_put_text(text, causes[most]);
    if (most == NT_SPENT_CALLS && request->callee) {
        nt_buf_put_text(text, ", above all ");
        nt_callee_put(text, request->callee);
    }
}

static int add(nt_request_findings *found, nt_reported *reported, size_t kind,
               const nt_derived *derived, uint64_t value) {
    nt_buf *text = &reported->shared->scratch;
    bool is_failure = kind == FAILED_REQUESTS || kind == FAILED_CALLS;
    bool is_loop = kind == REPEATED_CALLS || kind == UNNAMED_CALLS;
    nt_interval span = nt_reported_span(reported, derived);

    nt_buf_clear(text);
    if (derived->kind == NT_REQUEST || is_loop)
        nt_buf_printf(text, "%s%s", derived->route, is_loop ? " calls " : "");
    if (derived->kind == NT_CALL)
        nt_callee_put(text, &derived->call.callee);
    else if (!is_failure)
        put_cause(text, derived);

    const char *about = nt_reported_keep(reported, nt_buf_text(text));
    if (!about || text->failed)
        return -ENOMEM;
    if (is_failure)
        span.from = span.until;
    return nt_episodes_add(&found->episodes[kind], &kinds[kind], &reported->findings,
                           (nt_episode){span, .max = value, .about = about});
}

int nt_request_findings_add(nt_request_findings *found, nt_reported *reported,
                            const nt_derived *derived) {
    const nt_outcome *outcome = nt_outcome_of(derived);
    bool is_request = derived->kind == NT_REQUEST;
    int64_t age = outcome->certain ? nt_derived_age(derived) : 0;
    int r = 0;

    /* The parts of a call show in it, and an open call shows in its request. */
    if (!is_request && nt_callee_is_part(&derived->call.callee))
        return 0;
    if (derived->ending != NT_ENDED) {
        if (!nt_episodes_is_lasting(age, true) || (!is_request && derived->route))
            return 0;
        return add(found, reported, is_request ? OPEN_REQUESTS : OPEN_CALLS, derived,
                   (uint64_t)age);
    }
    if (outcome->failed)
        r = add(found, reported, is_request ? FAILED_REQUESTS : FAILED_CALLS, derived, 1);
    if (r >= 0 && is_request && age >= SLOW)
        r = add(found, reported,
                nt_episodes_is_lasting(age, false) ? LASTING_REQUESTS : SLOW_REQUESTS, derived,
                (uint64_t)age);
    if (r >= 0 && !is_request && derived->call.nth_of_operation >= REPEATS_MIN)
        r = add(found, reported, *derived->call.callee.operation ? REPEATED_CALLS : UNNAMED_CALLS,
                derived, derived->call.nth_of_operation);
    return r;
}

int nt_request_findings_finish(nt_request_findings *found, nt_reported *reported) {
    int r = 0;

    for (size_t i = 0; r >= 0 && i < NT_REQUEST_EPISODES; i++)
        r = nt_episodes_finish(&found->episodes[i], &kinds[i], &reported->findings);
    return r;
}
