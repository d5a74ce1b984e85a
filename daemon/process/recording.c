#include "daemon/process/recording.h"

#include <stdarg.h>
#include <stdio.h>

#include "daemon/base/log.h"
#include "lib/base/units.h"
#include "lib/decode/ids.h"
#include "os/now.h"

/* A reading of usage that comes this soon after the start of an interval is dated at that start. */
#define USAGE_SLACK (50 * NT_MILLISECOND)

/* A detach waits this long for its last reading. */
#define USAGE_TIMEOUT NT_SECOND

/* No two processes begin a rundown within this time. */
#define RUNDOWN_STAGGER (50 * NT_MILLISECOND)

/* A thread that has been in I/O at every look for this long is stuck there. */
#define DISK_WAIT_MIN (900 * NT_MILLISECOND)

#define FROZEN_INTERVAL_MAX (5 * NT_SECOND)

/* A recording that rests is ticked after this long, for what depends on time or on others alone. */
#define REST_MAX NT_SECOND

/* Many short sessions have crashed older runtimes. */
#define STACK_SNAPSHOTS_SINCE 6

/* Requests need short sessions too. Before .NET 9, a runtime walks stacks for every stream. */
#define REQUESTS_SINCE 6
#define STACKLESS_SINCE 9

void recording_log(const struct recording *recording, int priority, const char *format, ...) {
    unsigned long pid = recording->merged->identity.pid;
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    log_write(priority, pid, "%s (pid %lu): %s",
              recording->process.labels->values[NT_PROCESS_SERVICE], pid, text);
}

/* NativeAOT sends no stacks, so there is nothing to name. */
static bool is_native(const struct recording *recording) {
    return recording->process.facts->numbers.build_options & BUILD_NATIVE_AOT;
}

static struct recording *recording_of(struct scheduler *scheduler) {
    return NT_CONTAINER_OF(scheduler, struct recording, scheduler);
}

static void revise_feeds(struct recording *recording) {
    NT_LIST_FOR_EACH (struct stream, stream, &recording->scheduler.streams, link)
        if (stream->feed)
            feed_revise(stream->feed);
}

static int start_stream(struct scheduler *scheduler, struct stream *stream, nt_error *error) {
    if (stream_is_cpu(stream))
        return cpu_feed_start(&recording_of(scheduler)->cpu, stream, error);
    return feed_open(&recording_of(scheduler)->feeds, stream, error);
}

static void stop_stream(struct scheduler *scheduler, struct stream *stream, int64_t timeout) {
    const struct processes *processes = recording_of(scheduler)->process.processes;

    if (stream_is_cpu(stream)) {
        cpu_feed_stop(&recording_of(scheduler)->cpu, stream);
        return;
    }
    /* A daemon that is stopping gives even a rundown no longer than it was told to. */
    if (!timeout || (processes->stop_by && timeout > processes->config->limits->stop_timeout))
        timeout = processes->config->limits->stop_timeout;
    feed_stop(stream->feed, timeout);
}

static void on_coverage_changed(struct scheduler *scheduler) {
    revise_feeds(recording_of(scheduler));
}

static void emit(struct scheduler *scheduler, nt_recorder_event *event, int64_t time) {
    struct recording *recording = recording_of(scheduler);

    event->since = nt_clock_to_utc(now_pair(), event->since);
    recorder_emit_at(recording->process.processes->recorder, recording->merged, time, event);
}

static void emit_reading(struct readings *readings, const nt_recorder_event *event, int64_t time) {
    struct recording *recording = NT_CONTAINER_OF(readings, struct recording, readings);

    recording->usage_written = time;
    recorder_emit_at(recording->process.processes->recorder, recording->merged, time, event);
}

static void log_message(struct scheduler *scheduler, int priority, const char *message) {
    recording_log(recording_of(scheduler), priority, "%s", message);
}

/* The session that a verdict is about, which is made to stand alone. NULL if there is none. */
static struct session *find_culprit(struct recording *recording, const struct cost_verdict *verdict,
                                    int64_t time) {
    if (verdict->source == COST_REQUESTS)
        return plan_set_requests_apart(&recording->planner, time);
    if (verdict->source == COST_SAMPLES)
        return scheduler_find(&recording->scheduler, PLAN_CPU_SESSION);
    return plan_set_apart(&recording->planner, verdict->keyword, time);
}

static void keep_to_budget(struct recording *recording, int64_t time) {
    struct cost_verdict verdict;
    char pause[NT_UNITS_TEXT_SIZE];

    if (!recording->planner.names_apart &&
        cost_wants_names_apart(&recording->process.history->cost))
        plan_set_names_apart(&recording->planner, time);
    if (!recording->planner.requests_apart && recording->process.major >= STACKLESS_SINCE &&
        cost_wants_requests_apart(&recording->process.history->cost))
        plan_set_requests_apart(&recording->planner, time);
    if (cost_wants_pool_back(&recording->process.history->cost, time)) {
        struct session *pool = plan_set_apart(&recording->planner, NT_KEYWORD_THREADING, time);

        if (pool && pool->hindrance == SESSION_OVER_BUDGET)
            session_end_pause(pool);
    }
    while (cost_judge(&recording->process.history->cost, time, &verdict)) {
        struct session *session = find_culprit(recording, &verdict, time);
        uint64_t sheds = recording->scheduler.sheds;

        if (session)
            scheduler_pause(&recording->scheduler, session, SESSION_OVER_BUDGET, verdict.pause,
                            verdict.reason, time);
        if (!session || recording->scheduler.sheds == sheds)
            continue;

        /* Events that are still on their way can lengthen the pause. */
        bool forever = verdict.pause == SESSION_NEVER;
        recording_log(recording, LOG_WARNING, "session '%s' is off for %s%s, since %s",
                      session->plan.name,
                      forever                 ? "good"
                      : verdict.may_end_early ? "up to "
                                              : "at least ",
                      forever ? "" : nt_format_duration(verdict.pause, pause), verdict.reason);
    }
}

static void run_request_ids(struct recording *recording, int64_t time) {
    struct history *history = recording->process.history;
    bool was_withheld = history->ids.withheld;
    /* The budget takes time to work out, and matters only once there are requests. */
    bool budgeted = history->cost.limits.requests_droppable && history->ids.starts;

    request_ids_run(&history->ids, &recording->scheduler,
                    budgeted ? cost_figures(&history->cost, time).cpu_budget : 0, time);
    if (history->ids.withheld && !was_withheld)
        recording_log(recording, LOG_WARNING,
                      "its requests get no activity ids while they are so many, since those could "
                      "not be switched off again and would cost more than cpu_budget");
}

struct unsupported recording_cpu_lack(const struct recording *recording) {
    bool asked = recording->planner.cpu_left_out;

    NT_LIST_FOR_EACH (struct session, session, &recording->scheduler.sessions, link)
        asked |= session_is_cpu(session);
    return asked ? cpu_sampler_lack(&recording->process.processes->cpu, recording->process.facts)
                 : (struct unsupported){0};
}

static void emit_cpu_lack(struct recording *recording) {
    struct processes *processes = recording->process.processes;
    struct unsupported lack = recording_cpu_lack(recording);

    if (!lack.feature || lack.feature == recording->cpu_lack)
        return;
    recording->cpu_lack = lack.feature;
    recorder_emit(processes->recorder, recording->merged,
                  &(nt_recorder_event){.kind = NT_RECORDER_UNSUPPORTED,
                                       .feature = lack.feature,
                                       .reason = lack.reason,
                                       .action = lack.advice});
    cpu_sampler_log_cause(&processes->cpu);
}

static void announce(struct recording *recording) {
    bool any = false;

    NT_LIST_FOR_EACH (struct session, session, &recording->scheduler.sessions, link) {
        if (session->state == SESSION_STARTING && !session_policy(session)->momentary)
            return;
        /* CPU samples start even if the runtime refuses everything else. */
        any |= session->has_run && !session->retired && !session_policy(session)->momentary &&
               !session_is_cpu(session);
    }
    if (!any || request_ids_are_due(&recording->process.history->ids, &recording->scheduler))
        return;

    unsigned long pid = recording->merged->identity.pid;
    log_write(LOG_INFO, pid, "recording %s (pid %lu), .NET %s",
              recording->process.labels->values[NT_PROCESS_SERVICE], pid,
              recording->process.labels->values[NT_PROCESS_RUNTIME]);
    recording->announced = true;
}

/*
 * The file gets a reading when recording begins, at the start of each interval, and when it ends.
 */
static void ask_for_usage(struct recording *recording, int64_t time) {
    const struct recorded_process *process = &recording->process;
    bool on = scheduler_is_recording(&recording->scheduler);
    bool due = on ? time >= recording->usage_due : recording->usage_due != 0;

    if (!due || recording->exited || !process->facts->numbers.pid)
        return;
    recording->usage_due = on ? processes_usage_interval(process->processes, time).until : 0;
    recording->usage_asked = time;
    link_ask(process->processes->link, MESSAGE_ASK_USAGE, process->number);
}

static void finish_snapshot(struct recording *recording, int64_t time) {
    struct stack_snapshot *snapshot = &recording->snapshot;
    struct history *history = recording->process.history;
    struct recorder *recorder = recording->process.processes->recorder;

    if (stack_snapshot_emit(snapshot, &recorder->merger, recording->merged,
                            (nt_interval){recorder->watermark, time}) < 0)
        recording_log(recording, LOG_ERR, "out of memory for a stack snapshot");
    if (snapshot->bursts && strcmp(snapshot->cause, NT_CAUSE_REQUEST) != 0)
        pace_note_cost(
            &history->pace, snapshot->sampled.until - snapshot->sampled.from,
            cost_charge_snapshot(&history->cost, snapshot->samples, snapshot->frames, time), time);
    stack_snapshot_deinit(snapshot);
}

static void run_snapshot(struct recording *recording, int64_t time) {
    struct stack_snapshot *snapshot = &recording->snapshot;
    struct processes *processes = recording->process.processes;

    if (stack_snapshot_run(snapshot, &recording->scheduler, time))
        link_ask(processes->link, MESSAGE_ASK_THREAD_STATES, recording->process.number);
    if (snapshot->phase == STACK_SNAPSHOT_DONE)
        finish_snapshot(recording, time);
    if (snapshot->burst_ends)
        alarm_set(&processes->sampler_alarm, snapshot->burst_ends);
}

void recording_run(struct recording *recording) {
    const struct recorded_process *process = &recording->process;
    struct scheduler *scheduler = &recording->scheduler;
    struct feeds *feeds = &recording->feeds;
    bool visible = process->facts->numbers.pid != 0;
    int64_t time = now();

    recording_wake(recording);
    if (!visible)
        scheduler_set_room(scheduler, process->facts->numbers.memory_room, time);
    keep_to_budget(recording, time);
    tools_tick(&recording->tools, scheduler, time);
    run_request_ids(recording, time);
    run_snapshot(recording, time);
    allocation_burst_run(&recording->burst, time);
    scheduler_run(scheduler, time);
    process->processes->sheds += scheduler->sheds;
    scheduler->sheds = 0;

    ask_for_usage(recording, time);
    if (scheduler->room_wanted && !recording->room_asked)
        link_ask(process->processes->link, MESSAGE_ASK_USAGE, process->number);
    recording->room_asked = scheduler->room_wanted;
    if (feeds->threads_unknown && !recording->threads_asked && visible) {
        link_ask(process->processes->link, MESSAGE_ASK_THREADS, process->number);
        recording->threads_asked = time;
        feeds->threads_unknown = false;
    }
    if (feeds->loads_missed) {
        naming_rescan(feeds->naming);
        /* A loss among the last events must not bring a second rundown at the end. */
        process->history->rundowns.needed |= scheduler_is_recording(scheduler);
        feeds->loads_missed = false;
    }
    if (!recording->announced)
        announce(recording);
}

static void follow_convoy(struct recording *recording, int64_t time);

static void on_changed(struct feeds *feeds) {
    struct recording *recording = NT_CONTAINER_OF(feeds, struct recording, feeds);

    follow_convoy(recording, now());
    recording_run(recording);
}

/* Streams are restarted only at the next tick, by when it is known if the process has exited. */
static void on_ended(struct feeds *feeds, const struct stream *stream, bool whole) {
    struct recording *recording = NT_CONTAINER_OF(feeds, struct recording, feeds);

    recording_wake(recording);
    if (stream->kind == SESSION_STACKS) {
        stack_snapshot_ended(&recording->snapshot, whole);
        run_snapshot(recording, now());
    }
    if (stream->kind != SESSION_RUNDOWN)
        return;
    rundown_end(&recording->process.history->rundowns, whole, now());
    recording->has_rundown |= whole;
    recorder_catch_up(feeds->processes->recorder, recording->merged);
}

struct recording *recording_new(const struct recorded_process *process, nt_process *merged) {
    static const struct scheduler_ops ops = {start_stream, stop_stream, on_coverage_changed, emit,
                                             log_message};
    struct recording *recording = malloc(sizeof(*recording));
    struct naming *naming = recording
                                ? naming_new(process->processes->namer, process->number, merged,
                                             process->labels->values[NT_PROCESS_RUNTIME])
                                : NULL;

    if (!naming) {
        free(recording);
        return NULL;
    }
    *recording = (struct recording){
        .process = *process,
        .merged = nt_process_ref(merged),
        .planner = {&recording->scheduler, process->decision,
                    .names_apart = cost_wants_names_apart(&process->history->cost),
                    .no_requests = process->major < REQUESTS_SINCE,
                    .no_cpu = cpu_lack_is_total(
                        cpu_sampler_lack(&process->processes->cpu, process->facts))},
        .cpu = {.feeds = &recording->feeds, .number = process->number},
        .feeds = {.processes = process->processes,
                  .client = process->client,
                  .number = process->number,
                  .facts = process->facts,
                  .major = process->major,
                  .process = merged,
                  .naming = naming,
                  .scheduler = &recording->scheduler,
                  .cost = &process->history->cost,
                  .tools = &recording->tools,
                  .ids = &process->history->ids,
                  .decision = process->decision,
                  .snapshot = &recording->snapshot,
                  .totals = &process->history->totals,
                  .changed = on_changed,
                  .ended = on_ended},
        .burst = {&recording->scheduler, &recording->tools, process->decision,
                  &process->history->cost, &process->history->burst_pace, .major = process->major},
        .readings = {.emit = emit_reading},
        .usage_written = now(),
        .names_awaited = INT64_MAX,
    };
    process->history->ids.is_web_server = process->facts->numbers.build_options & BUILD_ASP_NET;
    if (is_native(recording))
        naming_set_native(naming);
    scheduler_init(&recording->scheduler, &ops, (uint32_t)process->number);
    scheduler_set_room(&recording->scheduler, process->facts->numbers.memory_room, process->found);
    recording_configure(recording);
    return recording;
}

void recording_free(struct recording *recording) {
    if (!recording)
        return;
    NT_LIST_FOR_EACH (struct stream, stream, &recording->scheduler.streams, link)
        feed_free(stream->feed);
    cpu_feed_deinit(&recording->cpu);
    scheduler_deinit(&recording->scheduler);
    stack_snapshot_deinit(&recording->snapshot);
    naming_free(recording->feeds.naming);
    nt_dict_deinit(&recording->feeds.heard);
    nt_process_unref(recording->merged);
    free(recording);
}

void recording_configure(struct recording *recording) {
    const conf_decision *decision = recording->process.decision;
    struct cost_limits limits = {decision->cpu_budget, decision->memory_budget,
                                 .priced = decision->budgeted_keywords};

    /* A rate that is off says that those events are never shed. */
    if (decision->rate)
        limits.droppable |= limits.priced & ~NT_KEYWORD_EXCEPTION;
    if (decision->exception_rate)
        limits.droppable |= limits.priced & NT_KEYWORD_EXCEPTION;
    limits.samples_droppable = decision->rate && limits.priced;

    const conf_provider *requests =
        conf_providers_find(&decision->providers, CONF_REQUESTS_PROVIDER);
    limits.requests_droppable = decision->rate && requests && requests->budgeted;
    if (cost_set_limits(&recording->process.history->cost, limits))
        NT_LIST_FOR_EACH (struct session, session, &recording->scheduler.sessions, link)
            if (session->hindrance == SESSION_OVER_BUDGET)
                session_end_pause(session);
    scheduler_set_buffer_size(&recording->scheduler, decision->buffer_size, now());
    revise_feeds(recording);
}

void recording_retire(struct recording *recording, bool configured_only, const char *reason) {
    bool final_rundown = recording->process.decision->rundown == CONF_RUNDOWN_END;

    NT_LIST_FOR_EACH (struct session, session, &recording->scheduler.sessions, link) {
        if (configured_only ? !session_policy(session)->configured
                            : session->plan.kind == SESSION_RUNDOWN && final_rundown)
            continue;
        scheduler_retire(&recording->scheduler, session, reason, now());
    }
    /* It may be attached again before its last streams have ended. */
    recording->announced &= configured_only;
}

static int64_t age_at(const struct recording *recording, int64_t time) {
    return recording->process.started ? time - recording->process.started : INT64_MAX;
}

static void consider_rundown(struct recording *recording, int64_t time) {
    const struct recorded_process *process = &recording->process;
    struct rundowns *rundowns = &process->history->rundowns;
    enum naming_reach reach = naming_status(recording->feeds.naming).reach;
    int64_t age = age_at(recording, time);
    bool ending = !scheduler_is_recording(&recording->scheduler);
    bool full = recording->merged->symbols.full;

    /* A stream that could not be started has no feed to report its end. */
    if (rundowns->under_way && !scheduler_has(&recording->scheduler, SESSION_RUNDOWN))
        rundown_end(rundowns, false, time);
    rundowns->needed |= naming_take_unnamed(recording->feeds.naming) > 0 && !full && !ending;
    if (reach == NAMING_PENDING || reach == NAMING_MEMORY || is_native(recording) ||
        recording->exited ||
        (!ending && (!recording->announced || time < process->processes->next_rundown)) ||
        !rundown_is_due(rundowns, process->decision->rundown, age, ending, time))
        return;
    if (rundown_begin(rundowns, &recording->scheduler, time) == 0)
        process->processes->next_rundown = time + RUNDOWN_STAGGER;
}

bool recording_tick(struct recording *recording, int64_t time) {
    bool full = recording->merged->symbols.full;

    recording->feeds.has_news = false;
    if (full && !recording->warned_full)
        recording_log(
            recording, LOG_WARNING,
            "it has more methods than [limits] source_memory allows, so some stay unnamed");
    recording->warned_full |= full;
    emit_cpu_lack(recording);
    cpu_feed_tick(&recording->cpu, time);
    if (time - recording->usage_asked > USAGE_TIMEOUT && !recording->usage_due)
        recording->usage_asked = 0;
    consider_rundown(recording, time);
    follow_convoy(recording, time);
    recording_run(recording);
    recording->names_awaited = naming_tick(recording->feeds.naming, time);
    return !nt_list_empty(&recording->scheduler.sessions) || recording->usage_asked ||
           !naming_settled(recording->feeds.naming);
}

int64_t recording_watermark(struct recording *recording, int64_t swept) {
    int64_t watermark = INT64_MAX;

    NT_LIST_FOR_EACH (struct stream, stream, &recording->scheduler.streams, link) {
        int64_t reached = stream->feed ? feed_watermark(stream->feed, swept) : INT64_MAX;

        watermark = NT_MIN(watermark, reached);
    }
    naming_see_watermark(recording->feeds.naming, NT_MIN(watermark, now()));

    /* A thread keeps the id under which it enters a file, so the host's must be there first. */
    if (recording->threads_asked && !recording->exited)
        watermark = NT_MIN(watermark, recording->process.processes->recorder->watermark);
    watermark = NT_MIN(watermark, stack_snapshot_watermark(&recording->snapshot, now()));
    return NT_MIN(watermark, recording->names_awaited);
}

size_t recording_parser_bytes(const struct recording *recording) {
    size_t bytes = 0;

    NT_LIST_FOR_EACH (struct stream, stream, &recording->scheduler.streams, link)
        bytes += stream->feed ? feed_memory(stream->feed) : 0;
    return bytes;
}

size_t recording_table_bytes(const struct recording *recording) {
    return recording_parser_bytes(recording) +
           recording->merged->symbols.methods.count * sizeof(nt_method);
}

/* Whether some part waits for a time or for an answer, and so needs every tick. */
static bool is_waiting(const struct recording *recording, int64_t time) {
    const struct recorded_process *process = &recording->process;
    bool may_take_rundown = !is_native(recording) &&
                            rundown_is_near(&process->history->rundowns, process->decision->rundown,
                                            age_at(recording, time), time) &&
                            naming_status(recording->feeds.naming).reach != NAMING_MEMORY;

    NT_LIST_FOR_EACH (struct stream, stream, &recording->scheduler.streams, link)
        if (stream->feed && !feed_is_drained(stream->feed))
            return true;
    return may_take_rundown || !recording->announced || recording->usage_asked ||
           recording->threads_asked || recording->snapshot.phase != STACK_SNAPSHOT_IDLE ||
           recording->burst.under_way || recording->feeds.convoy.noticed ||
           recording->tools.reset_at || process->history->ids.look_at > time ||
           !cpu_feed_is_idle(&recording->cpu) || !scheduler_is_steady(&recording->scheduler);
}

void recording_try_rest(struct recording *recording, int64_t watermark, int64_t time) {
    if (!naming_is_idle(recording->feeds.naming) || is_waiting(recording, time))
        return;
    recording->rest.until = time + REST_MAX;
    recording->rest.watermark = watermark;
    recording->rest.table_bytes = recording_table_bytes(recording);
}

const char *recording_names_way(const struct recording *recording) {
    enum naming_reach reach = naming_status(recording->feeds.naming).reach;

    if (is_native(recording))
        return "none";
    if (reach == NAMING_PENDING || reach == NAMING_MEMORY)
        return reach == NAMING_MEMORY ? "memory" : "pending";
    if (recording->has_rundown || recording->process.history->rundowns.under_way)
        return "rundown";
    return reach == NAMING_FILES ? "files" : "events";
}

static void begin_snapshot(struct recording *recording, struct stack_snapshot_order order) {
    if (is_native(recording))
        order.obstacle = "it is compiled with NativeAOT";
    else if (recording->process.major < STACK_SNAPSHOTS_SINCE)
        order.obstacle = "they take .NET 6 or later";
    stack_snapshot_begin(&recording->snapshot, order, now());
    recording_run(recording);
}

bool recording_take_stacks(struct recording *recording, const char *reason, bool force) {
    if (recording->snapshot.phase != STACK_SNAPSHOT_IDLE || recording->feeds.heap_file)
        return false;
    begin_snapshot(recording,
                   (struct stack_snapshot_order){NT_CAUSE_REQUEST, reason, .force = force});
    return true;
}

static void snapshot_stall(struct recording *recording, enum stall stall, const char *reason) {
    static const char *const causes[STALL_KINDS] = {[STALL_STARVATION] = NT_CAUSE_STARVATION,
                                                    [STALL_OPEN_WAIT] = NT_CAUSE_OPEN_WAIT,
                                                    [STALL_CONVOY] = NT_CAUSE_CONVOY,
                                                    [STALL_DISK_WAIT] = NT_CAUSE_DISK_WAIT,
                                                    [STALL_SLOW_REQUESTS] = NT_CAUSE_SLOW_REQUESTS};
    const conf_decision *decision = recording->process.decision;
    struct pace *pace = &recording->process.history->pace;

    /* During a heap dump, the runtime is suspended and could give no stacks. */
    if (!decision->stack_snapshots || !scheduler_has(&recording->scheduler, SESSION_BASELINE) ||
        !scheduler_is_recording(&recording->scheduler) || recording->tools.dump_began ||
        recording->feeds.heap_file || recording->snapshot.phase != STACK_SNAPSHOT_IDLE ||
        !pace_allows(pace, stall, decision->memory_budget, now()))
        return;
    recording_log(recording, LOG_INFO, "taking a stack snapshot, since %s%s", reason,
                  pace_is_spent(pace, decision->memory_budget)
                      ? "; it is the last that memory_budget allows"
                      : "");
    begin_snapshot(recording, (struct stack_snapshot_order){causes[stall], .reason = reason});
}

static void follow_convoy(struct recording *recording, int64_t time) {
    if (convoy_take_due(&recording->feeds.convoy, time))
        snapshot_stall(recording, STALL_CONVOY, recording->feeds.convoy.reason);
}

void recording_note_stall(struct recording *recording, enum stall stall, const char *reason) {
    if (stall != STALL_CONVOY) {
        snapshot_stall(recording, stall, reason);
        return;
    }
    recording_wake(recording);
    convoy_note(&recording->feeds.convoy, reason, now());
    follow_convoy(recording, now());
}

void recording_note_memory(struct recording *recording, enum burst_cause cause,
                           const char *reason) {
    /* NativeAOT sends neither types nor stacks with its samples. */
    if (is_native(recording) || !allocation_burst_begin(&recording->burst, cause, reason, now()))
        return;
    recording_log(recording, LOG_INFO, "sampling allocations, since %s", reason);
    recording_run(recording);
}

void recording_on_thread_states(struct recording *recording, nt_span states, bool is_last) {
    stack_snapshot_take_states(&recording->snapshot, states, is_last, now());
    recording_run(recording);
}

void recording_on_threads(struct recording *recording, nt_span ids) {
    nt_cursor cursor = nt_cursor_over(ids.data, ids.size);

    cpu_feed_take_threads(&recording->cpu, ids, recording->threads_asked);
    recording->threads_asked = 0;
    while (nt_cursor_left(&cursor)) {
        struct thread_ids pair;

        nt_cursor_copy(&cursor, &pair, sizeof(pair));

        nt_thread *thread = pair.local ? nt_map_get(&recording->merged->threads, pair.local) : NULL;
        if (thread && thread->tid != pair.host) {
            thread->tid = pair.host;
            feeds_ask_for_name(&recording->feeds, thread);
        }
    }
}

void recording_on_thread_name(struct recording *recording, uint64_t local_tid, nt_span name) {
    nt_thread *thread = local_tid ? nt_map_get(&recording->merged->threads, local_tid) : NULL;

    if (thread && name.size)
        nt_process_set(&thread->name, name);
}

void recording_on_cpu_count(struct recording *recording, const struct message *message) {
    cpu_feed_take_count(&recording->cpu, message, now());
    if (message->request)
        recording_run(recording);
}

static void take_reading(struct recording *recording, const struct usage *usage,
                         enum reading_need need, int64_t time) {
    readings_take(
        &recording->readings, usage, need, time,
        NT_MAX(recording->usage_written, recording->process.processes->recorder->watermark));
}

/*
 * A stop or a freeze is written when it is noticed, every few seconds after that, and at its end.
 */
static void note_stop(struct recording *recording, const struct usage *usage, int64_t time) {
    struct recorder *recorder = recording->process.processes->recorder;
    typeof(recording->frozen) *frozen = &recording->frozen;
    int64_t since = NT_MAX(NT_MIN(usage->stopped_since, time), 0);
    bool ends = frozen->since && since != frozen->since;

    if (!ends) {
        frozen->since = since;
        frozen->seen = time;
        frozen->by = usage->stopped_by == THREAD_FROZEN ? NT_FROZEN_BY_CGROUP : NT_FROZEN_BY_SIGNAL;
    }

    int64_t pause = NT_MIN(frozen->written - frozen->since, FROZEN_INTERVAL_MAX);
    if (frozen->since && frozen->seen > frozen->written &&
        (ends || time - frozen->written >= pause)) {
        frozen->written = frozen->seen;
        recorder_emit_at(
            recorder, recording->merged, NT_MAX(frozen->seen, recorder->watermark),
            &(nt_recorder_event){.kind = NT_RECORDER_FROZEN,
                                 .since = nt_clock_to_utc(recorder->clock, frozen->since),
                                 .reason = frozen->by});
    }
    if (ends)
        frozen->since = 0;
}

void recording_on_usage(struct recording *recording, const struct usage *usage) {
    const struct recorded_process *process = &recording->process;
    int64_t time = NT_MIN(nt_time_clamp(usage->time), now());
    int64_t start = processes_usage_interval(process->processes, time).from;
    char reason[STACK_SNAPSHOT_TEXT_SIZE];
    char duration[NT_UNITS_TEXT_SIZE];

    /* A reading from before this question answers an earlier one, about the free memory. */
    if (usage->asked && recording->usage_asked && time >= recording->usage_asked) {
        recording->usage_asked = 0;
        take_reading(recording, usage, recording->usage_due ? READING_DUE : READING_LAST,
                     time - start < USAGE_SLACK && start > recording->usage_written ? start : time);
    } else if (!recording->usage_asked && time < recording->usage_due) {
        take_reading(recording, usage, READING_IF_NEW, time);
    }
    note_stop(recording, usage, time);
    if (usage->io_for >= DISK_WAIT_MIN) {
        snprintf(reason, sizeof(reason), "a thread has been in I/O for %s",
                 nt_format_duration(usage->io_for, duration));
        recording_note_stall(recording, STALL_DISK_WAIT, reason);
    }
    if (!usage->asked)
        return;
    recording->answer = *usage;
    cost_take_usage(&process->history->cost, nt_time_clamp(usage->cpu), process->started, now());
    scheduler_set_room(&recording->scheduler, usage->memory_room, now());
    recording_run(recording);
}

bool recording_has_last_events(const struct recording *recording) {
    NT_LIST_FOR_EACH (struct stream, stream, &recording->scheduler.streams, link)
        if (stream->feed && stream->recorded.count)
            return false;
    return !recording->feeds.cut_short;
}

void recording_on_exit(struct recording *recording, const struct usage *last) {
    if (last->time)
        take_reading(recording, last, READING_LAST, now());
    recording->usage_asked = 0;
    recording->exited = true;
    cpu_feed_exited(&recording->cpu, now());
    naming_exited(recording->feeds.naming);
    NT_LIST_FOR_EACH (struct session, session, &recording->scheduler.sessions, link)
        scheduler_retire(&recording->scheduler, session, "the process ended", now());
}
