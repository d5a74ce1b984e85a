#include "daemon/process/scheduler.h"

#include <stdarg.h>
#include <stdio.h>
#include <syslog.h>

#include "lib/base/units.h"
#include "lib/decode/ids.h"

#define PAUSE_AFTER_FAILURE NT_SECOND
#define PAUSE_AFTER_SHEDDING (10 * NT_SECOND)

/* The time of a session that expires counts from its start, unless that does not come. */
#define START_WAIT_MAX (30 * NT_SECOND)

#define RUNDOWN_TIMEOUT NT_MINUTE
#define UNWANTED_RUNDOWN_TIMEOUT NT_SECOND

/* The stops of a heap snapshot's streams wait behind full collections. */
#define HEAP_STOP_TIMEOUT NT_MINUTE

/* A reading of the free memory is good for this long, and a start waits as long for a new one. */
#define ROOM_LIFETIME NT_SECOND

/* The other streams have delivered their copies of an ended stream's events by then. */
#define ENDED_STREAM_LIFETIME (10 * NT_SECOND)

#define TOO_LATE "its last events did not come in time"

static NT_PRINTF(3, 4) void log_message(struct scheduler *scheduler, int priority,
                                        const char *format, ...) {
    char message[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    scheduler->ops->log(scheduler, priority, message);
}

static void emit(struct scheduler *scheduler, struct session *session, nt_recorder_event event,
                 int64_t time) {
    NT_CLEANUP(nt_buf_deinit) nt_buf providers = {0};

    if (!session_records(session))
        return;
    if (event.kind != NT_RECORDER_TRUNCATED)
        session->last_emitted = event.kind;
    /* An event that is dated back must still follow the session's earlier ones. */
    time = session->last_emitted_at = NT_MAX(time, session->last_emitted_at);
    conf_providers_format(&session->plan.providers, &providers);
    event.session = session->plan.name;
    event.providers = nt_buf_text(&providers);
    event.since = event.since ? event.since : time;
    scheduler->ops->emit(scheduler, &event, time);
}

static void emit_off(struct scheduler *scheduler, struct session *session, const char *reason,
                     int64_t time) {
    if (session->last_emitted == NT_RECORDER_SESSION_START)
        emit(scheduler, session,
             (nt_recorder_event){.kind = NT_RECORDER_SESSION_STOP, .reason = reason}, time);
}

static void emit_shed(struct scheduler *scheduler, struct session *session, int64_t time) {
    bool by_rate = session->hindrance == SESSION_OVER_RATE;

    emit(scheduler, session,
         (nt_recorder_event){.kind = NT_RECORDER_SHED,
                             .rate = by_rate ? session->shed_rate : 0,
                             .budget = by_rate ? (int64_t)session->plan.rate : 0,
                             .reason = session->reason},
         time);
}

/* Loss is counted by a stream's sequence numbers, so nobody knows how much followed its last. */
static void emit_truncated(struct scheduler *scheduler, struct session *session, int64_t delivered,
                           const char *reason, int64_t time) {
    emit(scheduler, session,
         (nt_recorder_event){.kind = NT_RECORDER_TRUNCATED, .since = delivered, .reason = reason},
         time);
}

static int64_t after(int64_t time, int64_t pause) {
    return pause == SESSION_NEVER ? SESSION_NEVER : time + pause;
}

static bool is_wanted_on(const struct session *session) {
    return session->state == SESSION_STARTING || session->state == SESSION_RUNNING;
}

static bool is_live(const struct stream *stream) {
    return stream->state == STREAM_STARTING || stream->state == STREAM_RUNNING;
}

/* A session is in two streams while it moves from one to the next. */
static struct stream *newest_stream(const struct scheduler *scheduler,
                                    const struct session *session) {
    struct stream *newest = NULL;

    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link)
        if (stream_carries(stream, session) && (!newest || stream->serial > newest->serial))
            newest = stream;
    return newest;
}

static bool is_delivered(const struct scheduler *scheduler, const struct session *session) {
    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link)
        if (stream_carries(stream, session) && stream->covered.from)
            return true;
    return false;
}

/* A session emits nothing until the one that it replaces has ended, since they share a name. */
static bool has_predecessor(const struct scheduler *scheduler, const struct session *session) {
    NT_LIST_FOR_EACH (struct session, other, &scheduler->sessions, link)
        if (other->state != SESSION_WAITING && strcmp(other->plan.name, session->plan.name) == 0)
            return true;
    return false;
}

/* Whether a stream that is stopping will, as it ends, turn off one of these providers for all. */
static bool would_be_silenced(const struct scheduler *scheduler, const conf_providers *providers) {
    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link)
        if (stream->state == STREAM_STOPPING && stream_shares_state(stream, providers))
            return true;
    return false;
}

/* Returns the stream that receives a heap snapshot, or after its end the one that forced it. */
static const struct stream *find_heap_stream(const struct scheduler *scheduler) {
    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link)
        if ((stream->kind == SESSION_HEAP || stream->kind == SESSION_HEAP_WALK) &&
            stream->state != STREAM_ENDED)
            return stream;
    return NULL;
}

static bool may_stop(const struct scheduler *scheduler, const struct stream *stream) {
    const struct stream *heap = find_heap_stream(scheduler);

    return !heap || heap == stream || stream_is_cpu(stream);
}

void scheduler_init(struct scheduler *scheduler, const struct scheduler_ops *ops, uint32_t seed) {
    *scheduler = (struct scheduler){.ops = ops, .seed = seed, .room = UINT64_MAX};
    nt_list_init(&scheduler->sessions);
    nt_list_init(&scheduler->streams);
}

void scheduler_deinit(struct scheduler *scheduler) {
    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link)
        stream_free(stream);
    NT_LIST_FOR_EACH (struct session, session, &scheduler->sessions, link)
        session_free(session);
}

struct session *scheduler_find(const struct scheduler *scheduler, const char *name) {
    NT_LIST_FOR_EACH (struct session, session, &scheduler->sessions, link)
        if (!session->retired && strcmp(session->plan.name, name) == 0)
            return session;
    return NULL;
}

struct session *scheduler_find_kind(const struct scheduler *scheduler, enum session_kind kind) {
    NT_LIST_FOR_EACH (struct session, session, &scheduler->sessions, link)
        if (session->plan.kind == kind)
            return session;
    return NULL;
}

bool scheduler_is_recording(const struct scheduler *scheduler) {
    NT_LIST_FOR_EACH (struct session, session, &scheduler->sessions, link)
        if (session_records(session) && !session->retired)
            return true;
    return false;
}

bool scheduler_is_steady(const struct scheduler *scheduler) {
    NT_LIST_FOR_EACH (struct session, session, &scheduler->sessions, link)
        if (session->state != SESSION_RUNNING || session->stop_at != SESSION_NEVER)
            return false;
    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link)
        if (stream->state != STREAM_ENDED && (stream->state != STREAM_RUNNING || stream->outdated))
            return false;
    return !nt_list_empty(&scheduler->sessions) && !scheduler->reset_owed;
}

void scheduler_pause(struct scheduler *scheduler, struct session *session,
                     enum session_hindrance hindrance, int64_t pause, const char *reason,
                     int64_t time) {
    bool was_shed = session_is_shed(session);
    bool was_off = !is_wanted_on(session);

    if (session->state == SESSION_WAITING && after(time, pause) <= session->start_at)
        return;
    if (session->state == SESSION_STOPPING && (pause <= session->pause || session->retired))
        return;
    session->hindrance = hindrance;
    session->pause = pause;
    snprintf(session->reason, sizeof(session->reason), "%s", reason);
    if (session_is_shed(session) && !(was_off && was_shed)) {
        session->shed_count++;
        scheduler->sheds++;
    }
    if (session->state != SESSION_WAITING) {
        session->state = SESSION_STOPPING;
        return;
    }
    session->start_at = after(time, pause);
    if (session_is_shed(session) && !has_predecessor(scheduler, session))
        emit_shed(scheduler, session, time);
}

void scheduler_retire(struct scheduler *scheduler, struct session *session, const char *reason,
                      int64_t time) {
    struct stream *stream = newest_stream(scheduler, session);

    if (session->retired)
        return;
    /* Without a SessionOff, every later file would repeat the session's Shed event. */
    if (session->last_emitted == NT_RECORDER_SHED)
        emit(scheduler, session,
             (nt_recorder_event){.kind = NT_RECORDER_SESSION_STOP, .reason = reason}, time);
    if (is_wanted_on(session))
        scheduler_pause(scheduler, session, SESSION_UNHINDERED, 0, reason, time);
    session->retired = true;
    if (stream && stream->state == STREAM_STOPPING && session_policy(session)->rundown_keywords)
        scheduler->ops->stop(scheduler, stream, UNWANTED_RUNDOWN_TIMEOUT);
}

void scheduler_silenced(struct scheduler *scheduler, struct session *session, const char *reason,
                        int64_t time) {
    if (!is_wanted_on(session))
        return;
    session->hindrance = SESSION_OTHER_TOOL;
    snprintf(session->reason, sizeof(session->reason), "%s", reason);
    emit_off(scheduler, session, reason, time);
}

/* Processes are spread over the period, so that forty of them are not sampled at once. */
static int64_t cycle_offset(const struct scheduler *scheduler, const struct session_plan *plan) {
    uint32_t fraction = scheduler->seed * UINT32_C(0x9e3779b9);

    return (int64_t)((double)(plan->every - plan->duration) * fraction / UINT32_MAX);
}

static int add_session(struct scheduler *scheduler, const struct session_plan *plan, int64_t time) {
    struct session *session = session_new(plan);
    nt_list *before = &scheduler->sessions;

    if (!session)
        return -ENOMEM;
    while (before->previous != &scheduler->sessions &&
           NT_CONTAINER_OF(before->previous, struct session, link)->plan.kind > plan->kind)
        before = before->previous;
    nt_list_append(before, &session->link);
    session->start_at = time;
    if (session_policy(session)->expires)
        session->stop_at = time + NT_MAX(plan->duration, START_WAIT_MAX);
    if (session_policy(session)->repeats)
        session->start_at += cycle_offset(scheduler, plan);
    return 0;
}

int scheduler_want(struct scheduler *scheduler, const struct session_plan *plan, int64_t time) {
    struct session *session = scheduler_find(scheduler, plan->name);

    if (!session)
        return add_session(scheduler, plan, time);

    struct stream *stream = newest_stream(scheduler, session);
    bool same = conf_providers_equal(&session->plan.providers, &plan->providers) &&
                session->plan.omissions == plan->omissions;
    bool movable = plan->shares && session->plan.shares && is_wanted_on(session);
    if (session->plan.every != plan->every || (!same && !movable)) {
        scheduler_retire(scheduler, session, "its providers changed", time);
        return add_session(scheduler, plan, time);
    }

    conf_providers providers = {0};
    if (conf_providers_merge(&providers, &plan->providers) < 0) {
        conf_providers_deinit(&providers);
        return -ENOMEM;
    }
    if (stream && stream_can_hand_over(stream))
        stream->outdated |= !same || plan->shares != session->plan.shares;
    if (session->hindrance == SESSION_OVER_RATE && session->plan.rate != plan->rate)
        session_end_pause(session);
    conf_providers_deinit(&session->plan.providers);
    session->plan = *plan;
    session->plan.providers = providers;
    session->changed |= !same;
    session->wanted = true;
    if (session_policy(session)->expires)
        session->stop_at = time + plan->duration;
    return 0;
}

void scheduler_spend(struct scheduler *scheduler, struct session *session, size_t bytes,
                     int64_t time) {
    char rate[NT_UNITS_TEXT_SIZE];
    char duration[NT_UNITS_TEXT_SIZE];

    if (session->state != SESSION_RUNNING || !session->plan.rate ||
        rate_limit_spend(&session->limit, session->plan.rate, bytes, time))
        return;

    int64_t pause = session_set_back(session, PAUSE_AFTER_SHEDDING, time);
    session->shed_rate = rate_limit_burst_rate(&session->limit);
    log_message(scheduler, LOG_WARNING,
                "session '%s' is over its budget of %s/s, and is off for %s", session->plan.name,
                nt_format_size(session->plan.rate, rate), nt_format_duration(pause, duration));
    scheduler_pause(scheduler, session, SESSION_OVER_RATE, pause, "it was over its rate budget",
                    time);
}

void scheduler_recycle(struct scheduler *scheduler, struct stream *stream, int64_t time) {
    for (size_t i = 0; i < stream->session_count; i++) {
        struct session *session = stream->sessions[i];

        if (session->state != SESSION_RUNNING)
            continue;
        log_message(scheduler, LOG_INFO,
                    "session '%s' is recycled, since its tables have grown large",
                    session->plan.name);
        scheduler_pause(scheduler, session, SESSION_UNHINDERED,
                        session_set_back(session, PAUSE_AFTER_FAILURE, time) - PAUSE_AFTER_FAILURE,
                        "it was recycled", time);
    }
}

static void ask_to_stop(struct scheduler *scheduler, struct stream *stream, int64_t timeout,
                        int64_t time) {
    if (is_live(stream)) {
        stream->state = STREAM_STOPPING;
        stream->stopped = (nt_interval){time, INT64_MAX};
        stream->covered.until = NT_MIN(stream->covered.until, time);
        scheduler->ops->coverage_changed(scheduler);
    }
    scheduler->ops->stop(scheduler, stream, timeout);
}

static struct stream *find_silenced(const struct scheduler *scheduler) {
    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link)
        if (is_live(stream) && would_be_silenced(scheduler, &stream->asked))
            return stream;
    return NULL;
}

/* The streams that its end would silence are stopped too, and their sessions start afresh. */
static void stop_stream(struct scheduler *scheduler, struct stream *stream, int64_t timeout,
                        int64_t time) {
    ask_to_stop(scheduler, stream, timeout, time);
    for (struct stream *other; (other = find_silenced(scheduler));) {
        for (size_t i = 0; i < other->session_count; i++)
            scheduler_pause(scheduler, other->sessions[i], SESSION_UNHINDERED, 0,
                            "another session of its provider ended", time);
        ask_to_stop(scheduler, other, 0, time);
    }
}

void scheduler_cut_off(struct scheduler *scheduler, struct stream *stream, struct stream_end end,
                       int64_t time) {
    for (size_t i = 0; i < stream->session_count; i++) {
        struct session *session = stream->sessions[i];

        log_message(scheduler, LOG_WARNING, "session '%s' ends, since %s", session->plan.name,
                    end.failure);
        emit_truncated(scheduler, session, end.delivered, end.failure, time);
        emit_off(scheduler, session, end.failure, time);
        if (is_wanted_on(session))
            scheduler_pause(scheduler, session, SESSION_FAILED,
                            session_set_back(session, PAUSE_AFTER_SHEDDING, time), end.failure,
                            time);
    }
    stream->cut_off = true;
    /* Its bytes are dropped, so it gets no more time even if it is a rundown. */
    if (may_stop(scheduler, stream))
        stop_stream(scheduler, stream, 0, time);
}

static uint64_t buffer_size_for(const struct scheduler *scheduler, enum session_kind kind) {
    const struct session_policy *policy = &session_policies[kind];
    uint64_t size = policy->buffer_size ? policy->buffer_size : scheduler->buffer_size;

    return NT_MAX(NT_MIN(size, session_share_of(policy, scheduler->room)), NT_MIB);
}

static void replace_stream(struct scheduler *scheduler, struct stream *stream, const char *reason,
                           int64_t time) {
    if (!is_live(stream) || session_policies[stream->kind].momentary || stream_is_cpu(stream))
        return;
    stream->outdated = stream_can_hand_over(stream);
    for (size_t i = 0; i < stream->session_count && !stream->outdated; i++)
        scheduler_pause(scheduler, stream->sessions[i], SESSION_UNHINDERED, 0, reason, time);
}

void scheduler_set_buffer_size(struct scheduler *scheduler, uint64_t size, int64_t time) {
    if (size == scheduler->buffer_size)
        return;
    scheduler->buffer_size = size;
    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link)
        replace_stream(scheduler, stream, "its buffer's size changed", time);
}

/*
 * A new buffer is an eighth of the room. It is replaced when the room has halved, since a process
 * has several, and all can fill at once. It grows only once the room is four times as large.
 */
void scheduler_set_room(struct scheduler *scheduler, uint64_t room, int64_t time) {
    scheduler->room = room;
    scheduler->room_until = time + ROOM_LIFETIME;
    scheduler->room_wanted = false;
    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link) {
        uint64_t size = buffer_size_for(scheduler, stream->kind);

        if (size < stream->buffer_size && stream->buffer_size > room / 4)
            replace_stream(scheduler, stream, "its buffer no longer fits the free memory", time);
        else if (size >= 4 * stream->buffer_size && stream_can_hand_over(stream))
            stream->outdated = true;
    }
}

bool scheduler_started(struct scheduler *scheduler, struct stream *stream, int64_t time) {
    bool names_began = false;

    stream->covered = (nt_interval){time, stream->state == STREAM_STARTING ? INT64_MAX : time};
    if (stream->state == STREAM_STARTING)
        stream->state = STREAM_RUNNING;
    scheduler->ops->coverage_changed(scheduler);
    for (size_t i = 0; i < stream->session_count; i++) {
        struct session *session = stream->sessions[i];

        if (session->changed && !stream->outdated) {
            emit_off(scheduler, session, "its providers changed", time);
            session->changed = false;
        }
        if (session->last_emitted != NT_RECORDER_SESSION_START)
            emit(scheduler, session, (nt_recorder_event){.kind = NT_RECORDER_SESSION_START}, time);
        if (session->state != SESSION_STARTING)
            continue;

        const struct session_policy *policy = session_policy(session);
        if ((policy->expires || policy->momentary) && !session->has_run)
            session->stop_at = time + session->plan.duration;
        session->state =
            policy->momentary && !session->plan.duration ? SESSION_STOPPING : SESSION_RUNNING;
        session->hindrance = SESSION_UNHINDERED;
        session->has_run = true;
        names_began |= session->plan.kind == SESSION_NAMES;
    }
    return names_began;
}

static void fail_session(struct scheduler *scheduler, struct session *session, const char *failure,
                         int64_t time) {
    /* Only the second failure is logged, since the first is most often the process exiting. */
    if (session->failures == 1)
        log_message(scheduler, LOG_WARNING, "session '%s' is retried: %s", session->plan.name,
                    failure);
    scheduler_pause(scheduler, session, SESSION_FAILED,
                    session_set_back(session, PAUSE_AFTER_FAILURE, time), failure, time);
    session->failures++;
}

static void begin_waiting(struct session *session, int64_t time) {
    const struct session_policy *policy = session_policy(session);

    session->state = SESSION_WAITING;
    session->retired |= policy->momentary;
    session->start_at = after(time, session->pause);
    /* However its turn ended, a cycle gets only one in each period. */
    if (policy->repeats) {
        session->start_at = NT_MAX(session->start_at, session->requested + session->plan.every);
        session->stop_at = SESSION_NEVER;
    }
}

/*
 * Returns the time that the file gives for a stream's end. The sessions of a recording that ends as
 * a whole last until its Detach, or a short one would seem to have been recorded only in part.
 */
static int64_t date_end(const struct scheduler *scheduler, const struct stream *stream,
                        int64_t time) {
    if (stream->state != STREAM_STOPPING || stream_is_cpu(stream) ||
        !scheduler_is_recording(scheduler))
        return time;
    return NT_MIN(stream_on_until(stream), time);
}

void scheduler_ended(struct scheduler *scheduler, struct stream *stream, struct stream_end end,
                     int64_t time) {
    size_t count = stream->session_count;
    bool truncated = end.truncated && !stream->cut_off;
    int64_t off = date_end(scheduler, stream, time);

    /*
     * While other streams run, a runtime goes on preparing the events of one that has stopped,
     * until the next start of a stream that names its provider. After an exception storm was shed,
     * that left .NET 10 at 39% of its throughput.
     */
    if (!end.failure && stream->covered.from && stream->kind != SESSION_RESET &&
        conf_providers_find(&stream->asked, NT_NAME_RUNTIME))
        scheduler->reset_owed = true;
    stream->state = STREAM_ENDED;
    stream->session_count = 0;
    stream->covered.until = NT_MIN(stream->covered.until, time);
    stream->stopped = (nt_interval){stream->stopped.from ? stream->stopped.from : time, time};
    scheduler->ops->coverage_changed(scheduler);
    for (size_t i = 0; i < count; i++) {
        struct session *session = stream->sessions[i];
        char reason[sizeof(session->reason) + sizeof("; " TOO_LATE)];

        if (end.failure && is_wanted_on(session))
            fail_session(scheduler, session, end.failure, time);
        if (truncated && session_records(session)) {
            log_message(scheduler, LOG_WARNING,
                        "session '%s' is truncated, since " TOO_LATE "; see [limits] stop_timeout",
                        session->plan.name);
            emit_truncated(scheduler, session, end.delivered, TOO_LATE, time);
        }
        snprintf(reason, sizeof(reason), "%s%s", session->reason, truncated ? "; " TOO_LATE : "");
        if (!is_delivered(scheduler, session))
            emit_off(scheduler, session, reason, off);
        if (newest_stream(scheduler, session))
            continue;
        begin_waiting(session, time);
        if (session_is_shed(session) && !session->retired)
            emit_shed(scheduler, session, off);
    }
}

/* Whether a waiting session may start. */
static bool is_due(const struct scheduler *scheduler, const struct session *session, int64_t time) {
    if (session->state != SESSION_WAITING || session->retired || time < session->start_at)
        return false;
    return !has_predecessor(scheduler, session) &&
           !would_be_silenced(scheduler, &session->plan.providers);
}

static bool needs_stream(const struct scheduler *scheduler, const struct session *session,
                         int64_t time) {
    const struct stream *stream = newest_stream(scheduler, session);

    if (!is_wanted_on(session) || !stream)
        return is_due(scheduler, session, time);
    if (stream->state != STREAM_RUNNING)
        return false;
    for (size_t i = 0; i < stream->session_count; i++)
        if (!is_wanted_on(stream->sessions[i]))
            return true;
    return stream->outdated;
}

/* Lists the sessions for a new stream of `first`. Returns 0 while one of them is still moving. */
static size_t gather(const struct scheduler *scheduler, struct session *first, int64_t time,
                     struct session *sessions[STREAM_SESSIONS_MAX]) {
    size_t count = 0;

    NT_LIST_FOR_EACH (struct session, session, &scheduler->sessions, link) {
        const struct stream *stream = newest_stream(scheduler, session);

        if (session != first && !(first->plan.shares && session->plan.shares))
            continue;
        if (stream && stream->state == STREAM_STARTING)
            return 0;
        if (count < STREAM_SESSIONS_MAX &&
            (is_wanted_on(session) || is_due(scheduler, session, time)))
            sessions[count++] = session;
    }
    return count;
}

/* A heap snapshot begins when no other stream is about to start or stop, and then has its turn. */
static bool has_turn(const struct scheduler *scheduler, const struct session *session) {
    const struct stream *heap = find_heap_stream(scheduler);

    if (session->plan.kind == SESSION_HEAP_WALK)
        return heap && heap->kind == SESSION_HEAP && heap->state == STREAM_RUNNING;
    if (session->plan.kind != SESSION_HEAP)
        return !heap || session_is_cpu(session);
    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link)
        if (stream->state != STREAM_ENDED && !stream_is_cpu(stream) &&
            (stream->state != STREAM_RUNNING || session_policies[stream->kind].momentary))
            return false;
    return !scheduler->reset_owed;
}

/* A start waits for a heap dump to end, and for a fresh reading of the free memory. */
static bool may_start(struct scheduler *scheduler, const struct session *session, int64_t time) {
    if (!has_turn(scheduler, session))
        return false;
    if (time < scheduler->held_until &&
        (session->plan.shares || conf_providers_find(&session->plan.providers, NT_NAME_RUNTIME)))
        return false;
    if (time < scheduler->room_until)
        return !scheduler->room_wanted;
    /* The first call asks for a reading. If none has come a second later, the old one has to do. */
    scheduler->room_wanted = !scheduler->room_wanted;
    scheduler->room_until = time + ROOM_LIFETIME;
    return !scheduler->room_wanted;
}

static void start_stream(struct scheduler *scheduler, struct session **sessions, size_t count,
                         int64_t time) {
    struct stream *stream = stream_new(sessions, count);
    nt_list *before = &scheduler->streams;
    nt_error error;

    if (!stream)
        return;
    stream->serial = ++scheduler->last_serial;
    stream->requested = time;
    stream->buffer_size = buffer_size_for(scheduler, stream->kind);
    while (before->previous != &scheduler->streams &&
           stream_rank(NT_CONTAINER_OF(before->previous, struct stream, link)) >
               stream_rank(stream))
        before = before->previous;
    nt_list_append(before, &stream->link);

    for (size_t i = 0; i < count; i++) {
        struct session *session = sessions[i];

        if (session->state != SESSION_WAITING)
            continue;
        rate_limit_init(&session->limit, session->hindrance == SESSION_OVER_RATE, time);
        if (session->hindrance != SESSION_FAILED)
            session->hindrance = SESSION_UNHINDERED;
        if (session_policy(session)->repeats)
            session->stop_at = time + session->plan.duration;
        session->state = SESSION_STARTING;
        session->requested = time;
        session->pause = 0;
    }
    if (scheduler->ops->start(scheduler, stream, &error) < 0)
        scheduler_ended(scheduler, stream, (struct stream_end){.failure = error.message}, time);
}

/* Whether a session that should be on has no newer stream that is running. */
static bool is_needed(const struct scheduler *scheduler, const struct stream *stream) {
    for (size_t i = 0; i < stream->session_count; i++) {
        const struct stream *newest = newest_stream(scheduler, stream->sessions[i]);

        if (is_wanted_on(stream->sessions[i]) &&
            (newest == stream || newest->state == STREAM_STARTING))
            return true;
    }
    return false;
}

static void add_reset(struct scheduler *scheduler, int64_t time) {
    static char runtime[] = NT_NAME_RUNTIME;
    conf_provider provider = {.name = runtime, .level = NT_LEVEL_CRITICAL};
    struct session_plan plan = {SESSION_RESET, "reset", .providers = {&provider, 1, 1}};
    bool lingers = false;

    /*
     * A runtime that has no stream left forgets the keywords by itself. A reset that is under way
     * may have come too early, so the next one stays owed until it has ended.
     */
    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link) {
        if (stream->kind == SESSION_RESET && stream->state != STREAM_ENDED)
            return;
        lingers |= is_live(stream) && conf_providers_find(&stream->asked, runtime);
    }
    if (!lingers || scheduler_want(scheduler, &plan, time) == 0)
        scheduler->reset_owed = false;
}

static int64_t stop_timeout(const struct scheduler *scheduler, const struct stream *stream) {
    if (stream->kind == SESSION_RUNDOWN && !stream->sessions[0]->retired)
        return RUNDOWN_TIMEOUT;
    return stream == find_heap_stream(scheduler) && stream->state == STREAM_RUNNING
               ? HEAP_STOP_TIMEOUT
               : 0;
}

void scheduler_run(struct scheduler *scheduler, int64_t time) {
    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link)
        if (is_live(stream) && !is_needed(scheduler, stream) && may_stop(scheduler, stream))
            stop_stream(scheduler, stream, stop_timeout(scheduler, stream), time);
    if (scheduler->reset_owed)
        add_reset(scheduler, time);
    NT_LIST_FOR_EACH (struct session, session, &scheduler->sessions, link) {
        struct session *sessions[STREAM_SESSIONS_MAX];
        size_t count =
            needs_stream(scheduler, session, time) ? gather(scheduler, session, time, sessions) : 0;

        if (count && may_start(scheduler, session, time))
            start_stream(scheduler, sessions, count, time);
    }
}

void scheduler_tick(struct scheduler *scheduler, int64_t time) {
    NT_LIST_FOR_EACH (struct session, session, &scheduler->sessions, link) {
        if (time >= session->stop_at && session_policy(session)->expires)
            scheduler_retire(scheduler, session, "its time was up", time);
        else if (time >= session->stop_at && is_wanted_on(session))
            scheduler_pause(scheduler, session, SESSION_UNHINDERED, 0, "its turn was over", time);
        if (session->retired && session->state == SESSION_WAITING)
            session_free(session);
    }
    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link)
        if (stream->state == STREAM_ENDED && time - stream->stopped.until > ENDED_STREAM_LIFETIME)
            stream_free(stream);
}
