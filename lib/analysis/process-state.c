#include "lib/analysis/process-state.h"

/* This is a little more than the time between two readings of a process's usage. */
#define QUIET_MAX (15 * NT_SECOND)

/* A file begins only with its first record, so the silence before that may be longer. */
#define SILENCE_MAX (35 * NT_SECOND)

/* The end of a recording is known to about this much: a runtime holds events back for a while. */
#define END_PRECISION NT_SECOND

static const struct {
    nt_topic topic;
    unsigned kinds;
} open_topics[] = {
    {NT_TOPIC_GC, NT_WANT(NT_GC_PAUSE)},
    {NT_TOPIC_LOCKS, NT_WANT(NT_LOCK_WAIT)},
    {NT_TOPIC_HANDLE_WAITS, NT_WANT(NT_HANDLE_WAIT)},
};

int nt_process_state_init(nt_process_state *state, const nt_record *first, const nt_clock *clock) {
    *state = (nt_process_state){
        .own = nt_process_thread(nt_record_process(first), 0),
        .clock = clock,
        .adopt_until = INT64_MAX,
        .heard = first->time,
        .covered = first->time,
        .tracker.first = first->time,
    };
    return state->own ? 0 : -ENOMEM;
}

void nt_process_state_deinit(nt_process_state *state) {
    nt_tracker_deinit(&state->tracker);
    nt_sessions_deinit(&state->sessions);
    nt_thread_unref(state->own);
}

static int publish_loss(nt_process_state *state, int64_t time, nt_loss_kind kind, uint64_t count) {
    nt_derived derived = nt_derived_over(NT_LOSS, state->own, time, time);

    derived.loss.kind = kind;
    derived.loss.count = count;
    return nt_observer_notice(state->tracker.observer, &derived);
}

static int publish_cpu_loss(nt_process_state *state, const nt_recorder_event *event, int64_t time) {
    nt_derived derived =
        nt_derived_over(NT_CPU_LOSS, state->own, nt_clock_from_utc(*state->clock, event->since),
                        NT_MIN(nt_clock_from_utc(*state->clock, event->until), time));

    derived.loss.kind = NT_LOSS_COUNTED;
    derived.loss.count = (uint64_t)NT_MIN(NT_MAX(event->count, 0), UINT32_MAX);
    return nt_observer_notice(state->tracker.observer, &derived);
}

static int cover(nt_process_state *state, int64_t time) {
    if ((!state->attached && !state->has_events) || state->exited || time <= state->covered)
        return 0;

    nt_derived derived = nt_derived_over(NT_COVERAGE, state->own, state->covered, time);
    derived.coverage.stated = state->attached;
    derived.coverage.topics = nt_sessions_topics(&state->sessions);
    derived.coverage.unavailable = state->sessions.asked & state->sessions.unable;
    state->covered = time;
    return nt_observer_notice(state->tracker.observer, &derived);
}

int nt_process_state_advance(nt_process_state *state, int64_t time) {
    const nt_sweep sweep = {NT_WANT(NT_GC_PAUSE) | NT_WANT(NT_LOCK_WAIT), NT_ONGOING, time, true,
                            .observer = state->tracker.observer};
    int r = cover(state, time);

    return r < 0 ? r : nt_tracker_sweep(&state->tracker, &sweep, NULL);
}

/* These kinds are no longer recorded, nor is what comes from providers that no session has. */
static int stop_following(nt_process_state *state, unsigned kinds, int64_t time) {
    /* A pause that began just before the end was most likely over in a moment. */
    const nt_sweep sweep = {kinds | NT_WANT_CUSTOM,
                            NT_STILL_OPEN,
                            time,
                            .observer = state->tracker.observer,
                            .pause_min = END_PRECISION,
                            .switched_off = kinds != NT_WANT_ALL};

    return nt_tracker_sweep(&state->tracker, &sweep, &state->sessions);
}

static int end_recording(nt_process_state *state, int64_t time) {
    int r = cover(state, time);

    nt_sessions_deinit(&state->sessions);
    return r < 0 ? r : stop_following(state, NT_WANT_ALL, time);
}

int nt_process_state_cut_off(nt_process_state *state) {
    int r = state->closed ? 0 : end_recording(state, state->heard);

    state->attached = state->has_events = state->is_steady = false;
    state->adopt_until = INT64_MAX;
    state->usage = (nt_usage){0};
    return r;
}

int nt_process_state_close(nt_process_state *state, int64_t time) {
    const nt_sweep sweep = {NT_WANT_ALL, NT_STILL_OPEN, time, .observer = state->tracker.observer};
    int r = cover(state, time);

    state->closed = true;
    return r < 0 ? r : nt_tracker_sweep(&state->tracker, &sweep, NULL);
}

bool nt_process_state_is_recorded(const nt_process_state *state, int64_t time) {
    return state->attached && (!state->usage.known || time - state->heard < QUIET_MAX);
}

/*
 * While the disk is out, the daemon keeps its own events and discards the others, which it says
 * only afterwards. It also drops the readings of the usage, and their absence gives that away.
 */
static bool shows_outage(const nt_process_state *state, const nt_record *record,
                         const nt_recorder_event *event) {
    if (!event || !state->attached || !state->sessions.asked ||
        nt_process_state_is_recorded(state, record->time))
        return false;
    switch (event->kind) {
    case NT_RECORDER_USAGE:
    case NT_RECORDER_RESOURCES:
    case NT_RECORDER_DISCARDED:
    case NT_RECORDER_STILL_OPEN:
    case NT_RECORDER_LATE:
    case NT_RECORDER_ATTACH:
        return false;
    default:
        return !nt_process_is_active_state(nt_record_process(record), record->metadata,
                                           nt_record_payload(record));
    }
}

/* Returns whether this Attach shows that the recording broke off after the record before it. */
static bool shows_break(const nt_process_state *state, const nt_recorder_event *event,
                        int64_t time) {
    if (!event || event->kind != NT_RECORDER_ATTACH || !state->attached)
        return false;
    return event->since != state->since ||
           (state->usage.known && time - state->heard >= SILENCE_MAX);
}

/* Files of the first release do not say, but only a process that exits sends its last events. */
static bool lacks_last_events(const nt_recorder_event *exit) {
    if (*exit->last_events)
        return strcmp(exit->last_events, NT_LAST_EVENTS_MISSING) == 0;
    return strcmp(exit->reason, NT_EXIT_EXITED) != 0;
}

static void take_attach(nt_process_state *state, const nt_recorder_event *event, int64_t time) {
    state->adopt_until = state->attached ? INT64_MIN : INT64_MAX;
    if (state->attached)
        return;
    state->attached = true;
    state->exited = false;
    state->since = event->since;
    if (event->started > 0)
        nt_pool_started(&state->tracker.pool, nt_clock_from_utc(*state->clock, event->started));
    state->covered = time;
}

static int take_session_change(nt_process_state *state, const nt_recorder_event *event,
                               int64_t time) {
    unsigned before = nt_sessions_topics(&state->sessions);
    unsigned kinds = 0;

    if (nt_sessions_take(&state->sessions, event) < 0)
        return -ENOMEM;
    nt_tracker_see_sessions(&state->tracker, &state->sessions);
    for (size_t i = 0; i < NT_COUNT(open_topics); i++)
        if (before & ~nt_sessions_topics(&state->sessions) & NT_TOPIC(open_topics[i].topic))
            kinds |= open_topics[i].kinds;
    if (event->kind != NT_RECORDER_SESSION_START)
        return stop_following(state, kinds, time);

    /* The sampler may have been off, and its next round must not stand for that time. */
    state->tracker.sampler.interval = 0;
    return kinds ? stop_following(state, kinds, time) : 0;
}

static int publish_thread(nt_process_state *state, const nt_record *record,
                          const nt_recorder_event *event) {
    nt_derived derived = nt_derived_until(NT_THREAD_STACK, record->time, record);
    nt_derived wait;

    derived.stack = record->stack;
    derived.seen.event = event;
    if (nt_waits_find_lock(&state->tracker.waits, record->thread->local_tid, record->time, &wait))
        derived.seen.wait = &wait;
    return nt_observer_notice(state->tracker.observer, &derived);
}

static int publish_crash(nt_process_state *state, const nt_record *record, const nt_crash *crash) {
    nt_derived derived = nt_derived_until(NT_CRASH, record->time, record);

    derived.crash.kind = nt_crash_kind_of(crash);
    derived.crash.details = crash;
    return nt_observer_notice(state->tracker.observer, &derived);
}

static int apply(nt_process_state *state, const nt_record *record, const nt_recorder_event *event) {
    int64_t time = record->time;
    int r;

    switch (event->kind) {
    case NT_RECORDER_ATTACH:
        take_attach(state, event, time);
        return nt_sessions_take(&state->sessions, event);
    case NT_RECORDER_UNSUPPORTED:
        return nt_sessions_take(&state->sessions, event);
    case NT_RECORDER_SESSION_START:
    case NT_RECORDER_SESSION_STOP:
    case NT_RECORDER_SHED:
        return take_session_change(state, event, time);
    case NT_RECORDER_USAGE:
        state->adopt_until = INT64_MIN;
        r = nt_process_state_advance(state, time);
        return r < 0 ? r
                     : nt_usage_take(&state->usage, record, event, *state->clock,
                                     state->tracker.observer);
    case NT_RECORDER_RESOURCES:
        nt_usage_take_resources(&state->usage, event);
        return 0;
    case NT_RECORDER_STILL_OPEN:
        if (time > state->adopt_until)
            return 0;
        state->adopt_until = time;
        return nt_tracker_adopt(&state->tracker, record, event,
                                nt_clock_from_utc(*state->clock, event->since));
    case NT_RECORDER_DISCARDED:
        state->adopt_until = INT64_MAX;
        return nt_tracker_interrupt(&state->tracker, 0, time);
    case NT_RECORDER_THREAD_STACK:
        return publish_thread(state, record, event);
    case NT_RECORDER_HEAP_SNAPSHOT:
        state->tracker.collections.in_heap_snapshot = strcmp(event->state, NT_HEAP_BEGUN) == 0;
        return 0;
    case NT_RECORDER_TRUNCATED:
        return publish_loss(state, time, NT_LOSS_TRUNCATED, 0);
    case NT_RECORDER_SAMPLES_LOST:
        return publish_cpu_loss(state, event, time);
    case NT_RECORDER_CRASH:
        return publish_crash(state, record, &event->crash);
    case NT_RECORDER_EXIT:
        r = end_recording(state, time);
        state->exited = true;
        return r < 0 || !lacks_last_events(event)
                   ? r
                   : publish_loss(state, time, NT_LOSS_END_MISSING, 0);
    case NT_RECORDER_DETACH:
        r = end_recording(state, time);
        state->attached = state->has_events = false;
        return r;
    default:
        return 0;
    }
}

static int take_recorder_event(nt_process_state *state, const nt_record *record,
                               const nt_recorder_event *event, bool in_outage) {
    nt_derived derived = nt_derived_until(NT_RECORDER, record->time, record);
    int r = shows_break(state, event, record->time) ? nt_process_state_cut_off(state)
                                                    : cover(state, record->time);

    if (r >= 0 && in_outage)
        r = publish_loss(state, record->time, NT_LOSS_SUSPECTED, 0);
    if (r >= 0 && in_outage &&
        (event->kind == NT_RECORDER_SESSION_STOP || event->kind == NT_RECORDER_SHED))
        r = nt_tracker_interrupt(&state->tracker, 0, record->time);
    if (r >= 0)
        r = apply(state, record, event);
    if (r < 0 || nt_process_is_active_state(nt_record_process(record), record->metadata,
                                            nt_record_payload(record)))
        return r;
    derived.recorder = event;
    return nt_observer_notice(state->tracker.observer, &derived);
}

static int take_loss(nt_process_state *state, const nt_record *record) {
    int r = publish_loss(state, record->time, NT_LOSS_COUNTED, record->lost);

    if (record->thread->local_tid == 0)
        state->adopt_until = INT64_MAX;
    return r < 0 ? r
                 : nt_tracker_interrupt(&state->tracker, record->thread->local_tid, record->time);
}

int nt_process_state_doubt(nt_process_state *state, int64_t time) {
    int r = publish_loss(state, time, NT_LOSS_SUSPECTED, 0);

    return r < 0 ? r : nt_tracker_interrupt(&state->tracker, 0, time);
}

/* A file introduces a process ahead of its Attach, which may yet show a break before that. */
static bool is_bookkeeping(const nt_record *record) {
    return record->thread->local_tid == 0 && record->metadata &&
           !nt_record_is_from_recorder(record);
}

int nt_process_state_take(nt_process_state *state, const nt_record *record,
                          const nt_recorder_event *event) {
    bool is_rundown = record->metadata && nt_event_names_code(record->metadata);
    bool in_outage = shows_outage(state, record, event);
    int r = 0;

    if (NT_UNLIKELY(event)) {
        r = take_recorder_event(state, record, event, in_outage);
    } else if (NT_UNLIKELY(!record->metadata)) {
        r = take_loss(state, record);
    } else if (!is_rundown) {
        if (!is_bookkeeping(record))
            state->adopt_until = INT64_MIN;
        state->has_events = true;
        r = nt_tracker_take(&state->tracker, record);
    }

    /* The rundown with which dotnet-trace ends can take seconds, in which nothing is recorded. */
    if (!is_bookkeeping(record) && !in_outage && (!is_rundown || !state->in_rundown))
        state->heard = NT_MAX(state->heard, record->time);
    state->in_rundown = is_rundown;
    state->is_steady = state->has_events && state->adopt_until == INT64_MIN && !is_rundown;
    return r;
}

int nt_process_state_look_ahead(nt_process_state *state, const nt_record *record,
                                const nt_recorder_event *event, int64_t until) {
    if (is_bookkeeping(record))
        return 0;

    bool in_outage = !state->closed && shows_outage(state, record, event);
    int r = shows_break(state, event, record->time) ? nt_process_state_cut_off(state) : 0;
    if (r >= 0 && !state->closed)
        r = nt_process_state_close(state, until);
    state->heard = NT_MAX(state->heard, record->time);
    if (r < 0 || (!state->attached && !state->has_events))
        return r;

    /* A loss shows only with the thread's next event, or at the runtime's next sequence point. */
    if (in_outage || !record->metadata ||
        (event && event->kind == NT_RECORDER_TRUNCATED &&
         nt_clock_from_utc(*state->clock, event->since) < until))
        return publish_loss(state, until - 1, NT_LOSS_SUSPECTED, 0);
    if (event && event->kind == NT_RECORDER_EXIT && lacks_last_events(event) &&
        record->time - until < END_PRECISION)
        return publish_loss(state, until - 1, NT_LOSS_END_MISSING, 0);
    if (event && event->kind == NT_RECORDER_SAMPLES_LOST)
        return publish_cpu_loss(state, event, record->time);
    if (event && event->kind == NT_RECORDER_RESOURCES)
        nt_usage_take_resources(&state->usage, event);
    if (event && event->kind == NT_RECORDER_USAGE && state->usage.known)
        return nt_usage_take(&state->usage, record, event, *state->clock, state->tracker.observer);
    return 0;
}
