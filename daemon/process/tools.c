#include "daemon/process/tools.h"

#include "lib/decode/ids.h"

/*
 * Our session of the Meters stays off this long, so that the tool that was refused can try again.
 */
#define STEP_ASIDE_PAUSE (30 * NT_SECOND)

/* Each restart but the first waits, or two recorders of one process would keep each other busy. */
#define RESTART_PAUSE NT_SECOND

/*
 * dotnet-gcdump stops one short session, and then starts the one that dumps. So a reset waits after
 * most stops, and twice as long each time, since it looks like a tool's stop to a second recorder.
 */
#define RESET_DELAY (3 * NT_SECOND)
#define RESET_DOUBLINGS_MAX 8
#define DUMP_TIME_MAX NT_MINUTE

/* The collection that a stop forces begins within this time of its stream's end. */
#define LAST_COLLECTION NT_SECOND

/* One event reaches each stream with a time of its own, up to about this far apart. */
#define SAME_STOP (20 * NT_MILLISECOND)

/*
 * A process that makes its first Meter after our session has begun runs our command twice in a row,
 * and refuses the second unless the session is a shared one. No other tool is there.
 */
#define SAME_COMMAND (100 * NT_MILLISECOND)

/* Counters that come within this time after a tool has left may be what it has left behind. */
#define COUNTERS_INTERVAL_MAX (70 * NT_SECOND)

enum tools_sign tools_sign_of(const nt_metadata *metadata) {
    if (metadata->known_provider == NT_PROVIDER_EVENTPIPE &&
        metadata->event_id == NT_EVENTPIPE_PROCESS_INFO)
        return TOOLS_STOP;
    if (metadata->known_provider == NT_PROVIDER_RUNTIME &&
        metadata->event_id == NT_CLR_GC_TRIGGERED)
        return TOOLS_COLLECTION;
    if (strcmp(metadata->name, NT_NAME_EVENT_COUNTERS) == 0)
        return TOOLS_COUNTERS;
    if (strcmp(metadata->provider, NT_NAME_METRICS) != 0)
        return TOOLS_NO_SIGN;
    if (strcmp(metadata->name, "InitialInstrumentEnumerationComplete") == 0)
        return TOOLS_METERS_BEGUN;
    if (nt_span_starts_with(nt_span_of(metadata->name), "MultipleSessions"))
        return TOOLS_METERS_REFUSED;
    return TOOLS_NO_SIGN;
}

/*
 * Returns whether the stop that `receiver` tells of was one of ours. Each of those accounts for one
 * event in each stream, written while that stop was under way.
 */
static bool claim_stop(struct scheduler *scheduler, const struct stream *receiver,
                       int64_t written) {
    uint64_t bit = UINT64_C(1) << (receiver->serial % 64);

    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link) {
        if (!stream_is_cpu(stream) && stream->covered.from && written >= stream->stopped.from &&
            written < stream->stopped.until && !(stream->stop_seen & bit)) {
            stream->stop_seen |= bit;
            return true;
        }
    }
    return false;
}

static int64_t reset_delay(const struct tools *tools) {
    return RESET_DELAY << NT_MIN(tools->resets, RESET_DOUBLINGS_MAX);
}

static void see_stop(struct tools *tools, struct scheduler *scheduler, int64_t written,
                     int64_t time) {
    static const char reason[] = "another session of the process ended, which may have silenced it";

    /* The event does not say whose session it was: a runtime that exits ends ours one by one. */
    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link) {
        if (stream->state != STREAM_RUNNING || stream->requested > written ||
            !stream_shares_state(stream, &stream->asked))
            continue;

        struct session *session = stream->sessions[0];
        if (session->state != SESSION_RUNNING)
            continue;
        scheduler_silenced(scheduler, session, reason, NT_MAX(written, stream->covered.from));
        scheduler_pause(scheduler, session, SESSION_OTHER_TOOL,
                        session_set_back(session, RESTART_PAUSE, time) - RESTART_PAUSE, reason,
                        time);
    }
    if (written - tools->last_stop < SAME_STOP)
        return;
    if (tools->dump_began || written - tools->last_stop > 4 * reset_delay(tools))
        tools->resets = 0;
    tools->last_stop = written;
    tools->reset_at = tools->dump_began ? time : time + reset_delay(tools);
    tools->dump_began = scheduler->held_until = 0;
}

static bool is_of_own_snapshot(const struct scheduler *scheduler, int64_t written) {
    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link)
        if (stream->kind == SESSION_HEAP_WALK && written >= stream->requested &&
            (stream->state != STREAM_ENDED || written - stream->stopped.until < LAST_COLLECTION))
            return true;
    return false;
}

/*
 * A collection that the serving thread triggers is forced by a session that has just started. The
 * stop of a dump can force one too, but by then the reset is already due.
 */
static void see_collection(struct tools *tools, struct scheduler *scheduler, uint64_t thread,
                           int64_t written, int64_t time) {
    if (thread != tools->server_thread || written < tools->last_stop || time >= tools->reset_at ||
        tools->dump_began || is_of_own_snapshot(scheduler, written))
        return;
    tools->dump_began = time;
    tools->reset_at = scheduler->held_until = time + DUMP_TIME_MAX;
}

static void see_refusal(struct scheduler *scheduler, struct stream *stream, int64_t written,
                        int64_t time) {
    if (!stream->session_count || stream->state == STREAM_STARTING ||
        !conf_providers_find(&stream->asked, NT_NAME_METRICS))
        return;

    /* The refused tool leaves at once, and another stream may tell of that first. */
    struct session *session = stream->sessions[0];
    bool restarting =
        session->state == SESSION_STOPPING && session->hindrance == SESSION_OTHER_TOOL;
    if (!restarting &&
        (stream->state != STREAM_RUNNING || session->hindrance != SESSION_UNHINDERED))
        return;

    /* If our session was the one refused, it stays on: its stop would end the other's readings. */
    if (written < stream->covered.from)
        scheduler_silenced(scheduler, session, "another tool is reading the Meters", time);
    else
        scheduler_pause(scheduler, session, SESSION_OTHER_TOOL, STEP_ASIDE_PAUSE,
                        "it stepped aside for another tool", time);
}

static void see_counters(struct tools *tools, struct scheduler *scheduler, struct stream *stream,
                         int64_t written, int64_t time) {
    int64_t since_stop = written - tools->last_stop;

    if (tools->counters_cleared == tools->last_stop || since_stop < SAME_STOP ||
        since_stop > COUNTERS_INTERVAL_MAX)
        return;
    for (size_t i = 0; i < stream->session_count; i++) {
        if (!session_is_requests(stream->sessions[i]) ||
            stream->sessions[i]->state != SESSION_RUNNING)
            continue;
        tools->counters_cleared = tools->last_stop;
        scheduler_pause(scheduler, stream->sessions[i], SESSION_OTHER_TOOL, 0,
                        "it restarted to end the counters that another tool had left on", time);
    }
}

void tools_see(struct tools *tools, struct scheduler *scheduler, struct stream *stream,
               enum tools_sign sign, uint64_t thread, int64_t written, int64_t time) {
    if (sign == TOOLS_STOP) {
        tools->server_thread = thread;
        if (!claim_stop(scheduler, stream, written))
            see_stop(tools, scheduler, written, time);
    } else if (sign == TOOLS_COLLECTION) {
        see_collection(tools, scheduler, thread, written, time);
    } else if (sign == TOOLS_COUNTERS) {
        see_counters(tools, scheduler, stream, written, time);
    } else if (sign == TOOLS_METERS_BEGUN) {
        tools->meters_thread = thread;
        tools->meters_began = written;
    } else if (sign == TOOLS_METERS_REFUSED &&
               (thread != tools->meters_thread || written - tools->meters_began > SAME_COMMAND)) {
        see_refusal(scheduler, stream, written, time);
    }
}

void tools_clear_abandoned(struct tools *tools, int64_t time) {
    tools->reset_at = time + RESET_DELAY;
}

void tools_tick(struct tools *tools, struct scheduler *scheduler, int64_t time) {
    if (!tools->reset_at || time < tools->reset_at)
        return;
    tools->reset_at = tools->dump_began = 0;
    tools->resets++;
    scheduler->reset_owed = true;
}

bool tools_may_dump_soon(const struct tools *tools, int64_t time) {
    return tools->last_stop && time - tools->last_stop < RESET_DELAY;
}
