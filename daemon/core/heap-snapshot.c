#include "daemon/core/heap-snapshot.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/base/host.h"
#include "daemon/base/log.h"
#include "lib/base/units.h"
#include "lib/decode/ids.h"
#include "lib/store/file.h"
#include "os/now.h"

#define SNAPSHOTS_SINCE 6

/* A process that is not recorded is attached with this session, so that a trace has the pause. */
#define GROUP "heap on request"
#define LISTENER "heap"
#define WALKER "heap walk"

#define MEASURE_TIMEOUT (5 * NT_SECOND)
#define START_TIMEOUT (15 * NT_SECOND)
#define CLEAR_TIMEOUT NT_MINUTE

/*
 * A stop makes the runtime send the rest under a lock that the application may need. So it waits
 * until less than this has come for a while: the runtime sleeps 100 ms between its writes.
 */
#define QUIET_BYTES (32 * NT_KIB)
#define QUIET_TIME (190 * NT_MILLISECOND)

/*
 * With more than this waiting to be written, the rest stays in the process's buffer, which has room
 * for it. That would delay the process's exit, so it may not last long.
 */
#define QUEUE_MAX (64 * NT_MIB)
#define HOLD_MAX (30 * NT_SECOND)

struct heap_size {
    uint64_t serial;
    uint64_t resident; /* This is the latest reading. */
    struct heap_collected collected;
};

static int note_heap_size(void *context, void **state, const nt_derived *derived) {
    struct heap_snapshots *snapshots = context;
    struct heap_size *size = *state;

    if (!size) {
        if (!(*state = size = calloc(1, sizeof(*size))))
            return -ENOMEM;
        size->serial = nt_derived_process(derived)->serial;

        nt_map_entry *entry = nt_map_insert(&snapshots->heap_sizes, size->serial);
        if (!entry)
            return -ENOMEM;
        entry->pointer = size;
    }
    if (derived->kind == NT_HEAP)
        size->collected =
            (struct heap_collected){derived->heap.bytes, derived->heap.budget, size->resident};
    else if (!derived->memory.is_peak)
        size->resident = derived->memory.rss;
    return 0;
}

static void forget_heap_size(void *context, void *size) {
    nt_map_remove(&((struct heap_snapshots *)context)->heap_sizes,
                  ((struct heap_size *)size)->serial);
    free(size);
}

void heap_snapshots_init(struct heap_snapshots *snapshots, uv_loop_t *loop,
                         struct processes *processes, struct maintenance *maintenance) {
    *snapshots = (struct heap_snapshots){
        .loop = loop,
        .processes = processes,
        .maintenance = maintenance,
        .subscriber = {.wanted = NT_WANT(NT_HEAP) | NT_WANT(NT_MEMORY),
                       .context = snapshots,
                       .notice = note_heap_size,
                       .forget = forget_heap_size},
    };
    nt_analysis_subscribe(&processes->recorder->analysis, &snapshots->subscriber);
}

void heap_snapshots_deinit(struct heap_snapshots *snapshots) {
    heap_sink_deinit(&snapshots->sink);
    nt_map_deinit(&snapshots->heap_sizes);
}

/* Returns NULL once its recording has ended. */
static struct process *process_of(const struct heap_snapshots *snapshots) {
    struct process *process = nt_map_get(&snapshots->processes->by_number, snapshots->number);

    return process && process->recording ? process : NULL;
}

static struct session *find_session(const struct process *process, enum session_kind kind) {
    return scheduler_find_kind(&process->recording->scheduler, kind);
}

static bool is_over(const struct session *session) {
    return !session || (session->retired && session->state == SESSION_WAITING);
}

static void enter(struct heap_snapshots *snapshots, enum heap_phase phase, int64_t time) {
    snapshots->phase = phase;
    snapshots->since = time;
}

static nt_recorder_event event_for(const struct heap_snapshots *snapshots, const char *state) {
    return (nt_recorder_event){.kind = NT_RECORDER_HEAP_SNAPSHOT,
                               .state = state,
                               .what = snapshots->order.cause,
                               .reason = snapshots->order.reason,
                               .name = snapshots->name,
                               .count = (int64_t)snapshots->outcome.objects,
                               .details = snapshots->outcome.error.message};
}

static nt_recorder_event ending_of(const struct heap_snapshots *snapshots) {
    return event_for(snapshots,
                     snapshots->outcome.status < 0 ? NT_HEAP_INCOMPLETE : NT_HEAP_COMPLETE);
}

static void conclude(struct heap_snapshots *snapshots) {
    struct process *process = process_of(snapshots);
    const struct heap_outcome *outcome = &snapshots->outcome;
    unsigned long pid = snapshots->merged->identity.pid;
    const char *name = nt_process_name(snapshots->merged);

    if (outcome->status < 0 && !snapshots->order.estimate_only)
        log_write(LOG_WARNING, pid, "%s (pid %lu): %s: %s", name, pid,
                  outcome->written ? "the heap snapshot is incomplete" : "no heap snapshot",
                  outcome->error.message);
    else if (outcome->written)
        log_write(LOG_INFO, pid, "%s (pid %lu): a heap snapshot of %" PRIu64 " objects went to %s",
                  name, pid, outcome->objects, *outcome->path ? outcome->path : "the client");
    if (process)
        process_retire_group(process, GROUP, "nothing more is asked about its heap");
    nt_file_close(&snapshots->order.socket);
    nt_process_unref(snapshots->merged);
    snapshots->merged = NULL;
    snapshots->phase = HEAP_IDLE;
    if (snapshots->order.done)
        snapshots->order.done(snapshots->order.context, outcome);
}

static void fail(struct heap_snapshots *snapshots, int status, const char *message) {
    snapshots->outcome.status = nt_fail(&snapshots->outcome.error, status, "%s", message);
    conclude(snapshots);
}

int heap_snapshots_begin(struct heap_snapshots *snapshots, struct process *process,
                         const struct heap_order *order, nt_error *error) {
    static char runtime[] = NT_NAME_RUNTIME;
    conf_provider gc = {
        .name = runtime, .keywords = NT_KEYWORD_GC, .level = NT_LEVEL_INFORMATIONAL};

    if (!heap_snapshots_idle(snapshots))
        return nt_fail(error, -EBUSY, "a heap snapshot of pid %" PRIu64 " is under way",
                       snapshots->merged->identity.pid);
    if (heap_snapshots_stalled(snapshots))
        return nt_fail(error, -EBUSY, "the disk has stalled on an earlier heap snapshot");
    if (!process->probed)
        return nt_fail(error, -EAGAIN, "its runtime does not answer; is it stopped or frozen?");
    if (process->major < SNAPSHOTS_SINCE)
        return nt_fail(error, -ENOTSUP, "heap snapshots take .NET 6 or later");
    if (process->facts.numbers.build_options & BUILD_NATIVE_AOT)
        return nt_fail(error, -ENOTSUP, "it is compiled with NativeAOT, and cannot name its types");

    int r = process_is_attached(process)
                ? 0
                : process_add(process, SESSION_REQUEST, GROUP, &(conf_providers){&gc, 1, 1},
                              2 * HEAP_SNAPSHOT_TIME_MAX, error);
    if (r < 0)
        return r;
    snapshots->order = *order;
    snapshots->outcome = (struct heap_outcome){0};
    snapshots->number = process->number;
    snapshots->merged = nt_process_ref(process->recording->merged);
    *snapshots->name = *snapshots->interruption = 0;
    enter(snapshots, HEAP_MEASURING, now());
    if (process->facts.numbers.pid)
        link_ask(snapshots->processes->link, MESSAGE_ASK_USAGE, process->number);
    return 0;
}

static struct heap_estimate estimate(const struct heap_snapshots *snapshots,
                                     const struct process *process) {
    const struct heap_size *size = nt_map_get(&snapshots->heap_sizes, snapshots->merged->serial);
    const struct inventory *inventory = &snapshots->maintenance->inventory;
    const conf_output *output = snapshots->processes->config->output;
    struct heap_situation situation = {
        .major = process->major,
        .collected = size ? size->collected : (struct heap_collected){0},
        .resident = (uint64_t)NT_MAX(process->recording->answer.rss, 0),
        .room = process->recording->scheduler.room,
        .limit_hidden = process->facts.numbers.cgroup_hidden,
        .disk_room = UINT64_MAX,
        .spool_size = UINT64_MAX,
    };

    if (!snapshots->order.for_client) {
        situation.spool_size = output->keep_size ?: UINT64_MAX;
        if (inventory->taken)
            situation.disk_room =
                inventory->free_bytes - NT_MIN(output->min_free, inventory->free_bytes);
    }
    return heap_estimate(&situation);
}

static int open_sink(struct heap_snapshots *snapshots, int64_t utc) {
    const conf *config = snapshots->processes->config;
    struct spool_status spool = recorder_status(snapshots->processes->recorder);
    struct heap_destination to = {.socket = snapshots->order.socket};

    if (!snapshots->order.for_client) {
        /* Two snapshots within one second would otherwise get the same name. */
        to.stem = host_stem(config, utc, spool.sequence);
        if (to.stem.sequence == snapshots->stem.sequence)
            to.stem.opened = NT_MAX(to.stem.opened, snapshots->stem.opened + NT_SECOND);
        to.stem.heap = true;
        to.size_max = snapshots->order.force ? 0 : snapshots->outcome.estimate.file_size_max;
        snapshots->stem = to.stem;
        snprintf(snapshots->outcome.path, sizeof(snapshots->outcome.path), "%s/%s", spool.directory,
                 nt_spool_name(&to.stem, NT_SPOOL_TRACE, snapshots->name));
        snprintf(to.pin, sizeof(to.pin), "%s", snapshots->order.pin ? snapshots->order.reason : "");
        if (!(to.directory = strdup(config->output->directory)))
            return -ENOMEM;
    }

    int r = heap_sink_begin(&snapshots->sink, snapshots->loop, &to);
    if (r < 0)
        free(to.directory);
    else
        snapshots->order.socket = -1;
    return r;
}

static int want_sessions(struct scheduler *scheduler, int64_t time) {
    static char runtime[] = NT_NAME_RUNTIME;
    conf_provider heap = {
        .name = runtime,
        .keywords = NT_KEYWORD_GC | NT_KEYWORD_TYPE | NT_KEYWORD_HEAP_DUMP | NT_KEYWORD_TYPE_NAMES,
        .level = NT_LEVEL_INFORMATIONAL,
    };
    conf_provider force = {
        .name = runtime, .keywords = NT_KEYWORD_FORCE_GC, .level = NT_LEVEL_INFORMATIONAL};
    const struct session_plan plans[] = {
        {SESSION_HEAP, LISTENER, .providers = {&heap, 1, 1}, .duration = HEAP_SNAPSHOT_TIME_MAX},
        {SESSION_HEAP_WALK, WALKER, .providers = {&force, 1, 1},
         .duration = HEAP_SNAPSHOT_TIME_MAX},
    };

    /* The runtime leaves out the names of types that it has sent to anyone since the last reset. */
    scheduler->reset_owed = true;
    for (size_t i = 0; i < NT_COUNT(plans); i++)
        if (scheduler_want(scheduler, &plans[i], time) < 0)
            return -ENOMEM;
    return 0;
}

static void start_taking(struct heap_snapshots *snapshots, struct process *process, int64_t time) {
    struct recording *recording = process->recording;
    nt_clock clock = now_pair();

    if (open_sink(snapshots, clock.utc) < 0) {
        fail(snapshots, -ENOMEM, "the daemon is out of memory or threads");
        return;
    }

    nt_recorder_event begun = event_for(snapshots, NT_HEAP_BEGUN);
    nt_recorder_event attach = {
        .kind = NT_RECORDER_ATTACH,
        .since = clock.utc,
        .started =
            process->facts.numbers.pid ? nt_clock_to_utc(clock, process->facts.numbers.started) : 0,
    };
    recorder_emit(snapshots->processes->recorder, snapshots->merged, &begun);
    if (heap_file_begin(&snapshots->file, &snapshots->sink, snapshots->processes->config, clock,
                        snapshots->merged, attach, &begun) < 0 ||
        want_sessions(&recording->scheduler, time) < 0)
        heap_sink_fail(&snapshots->sink, -ENOMEM, "the daemon is out of memory");
    recording->feeds.heap_file = &snapshots->file;
    process->history.heap_taken = time;
    snapshots->received = 0;
    snapshots->held = 0;
    snapshots->heard = snapshots->ticked = time;
    enter(snapshots, HEAP_TAKING, time);
    if (snapshots->sink.status == 0)
        process_run(process);
}

static void measure(struct heap_snapshots *snapshots, struct process *process, int64_t time) {
    struct heap_outcome *outcome = &snapshots->outcome;

    if (*snapshots->interruption) {
        fail(snapshots, -ECANCELED, snapshots->interruption);
        return;
    }
    if (!process || !process_is_attached(process)) {
        fail(snapshots, -EIO, process ? process->reason : "the process ended");
        return;
    }
    if (process->facts.numbers.pid && process->recording->answer.time < snapshots->since) {
        if (time - snapshots->since > MEASURE_TIMEOUT)
            fail(snapshots, -EIO, "reading its memory use hangs");
        return;
    }
    outcome->estimate = estimate(snapshots, process);
    outcome->estimated = true;
    if (snapshots->order.estimate_only) {
        conclude(snapshots);
    } else if (*outcome->estimate.refusal.message && !snapshots->order.force) {
        nt_recorder_event refused = event_for(snapshots, NT_HEAP_REFUSED);

        refused.details = outcome->estimate.refusal.message;
        recorder_emit(snapshots->processes->recorder, snapshots->merged, &refused);
        fail(snapshots, -ENOSPC, refused.details);
    } else {
        start_taking(snapshots, process, time);
    }
}

/* Only the first cause is reported. */
static void interrupt(struct heap_snapshots *snapshots, const char *cause) {
    if (!*snapshots->interruption)
        snprintf(snapshots->interruption, sizeof(snapshots->interruption), "%.*s",
                 (int)sizeof(snapshots->interruption) - 1, cause);
}

/* Leaves the stream unread while too much waits to be written. Returns whether it is quiet. */
static bool pace_stream(struct heap_snapshots *snapshots, const struct process *process,
                        int64_t time) {
    bool hold = snapshots->sink.queued > QUEUE_MAX && snapshots->sink.status == 0;

    snapshots->held += hold ? time - snapshots->ticked : 0;
    snapshots->ticked = time;
    if (snapshots->held > NT_MIN(HOLD_MAX, snapshots->processes->config->limits->stall_timeout))
        heap_sink_fail(&snapshots->sink, -EIO,
                       snapshots->order.for_client ? "the client does not read it"
                                                   : "the disk does not keep up");
    NT_LIST_FOR_EACH (struct stream, stream, &process->recording->scheduler.streams, link)
        if (stream->kind == SESSION_HEAP && stream->feed)
            feed_hold(stream->feed, hold);
    if (hold || snapshots->file.received - snapshots->received >= QUIET_BYTES) {
        snapshots->received = snapshots->file.received;
        snapshots->heard = time;
    }
    return time - snapshots->heard >= QUIET_TIME;
}

/* Retires both sessions once the walk has been read, or is no longer to be had. */
static void watch_sessions(struct heap_snapshots *snapshots, struct process *process,
                           struct session *const sessions[2], int64_t time) {
    const struct session *walker = sessions[1];
    bool quiet = pace_stream(snapshots, process, time);

    for (size_t i = 0; i < 2; i++)
        if (sessions[i] && (sessions[i]->retired || sessions[i]->state == SESSION_STOPPING))
            interrupt(snapshots, *sessions[i]->reason ? sessions[i]->reason : process->reason);
    if (snapshots->sink.status < 0)
        interrupt(snapshots, snapshots->sink.error.message);
    if (walker && walker->state == SESSION_WAITING && time - snapshots->since > START_TIMEOUT)
        interrupt(snapshots, process->recording->tools.dump_began
                                 ? "another tool seems to be dumping its heap"
                                 : "its runtime does not answer; is it stopped or frozen?");
    if (time - snapshots->since > HEAP_SNAPSHOT_TIME_MAX)
        interrupt(snapshots, "its runtime took too long");

    /* The runtime accepts the second session only when the walk is over. */
    if (!walker || !walker->has_run)
        snapshots->heard = time;
    else if (quiet || snapshots->file.walk.ended)
        interrupt(snapshots, "its runtime did not send all of it");
    for (size_t i = 0; i < 2 && *snapshots->interruption; i++)
        if (sessions[i])
            process_retire(process, sessions[i], snapshots->interruption);
    process_run(process);
}

static void finish_file(struct heap_snapshots *snapshots, int64_t time) {
    struct heap_outcome *outcome = &snapshots->outcome;
    struct heap_file *file = &snapshots->file;
    bool complete = heap_file_drain(file);

    outcome->objects = file->walk.objects;
    outcome->lost = file->walk.lost;
    outcome->pause = file->walk.ended ? file->walk.span.until - file->walk.span.from : 0;
    if (!outcome->objects && !outcome->lost)
        heap_sink_fail(&snapshots->sink, -EIO, snapshots->interruption);
    if (snapshots->sink.status < 0)
        outcome->status = nt_fail(&outcome->error, -EIO, "%s", snapshots->sink.error.message);
    else if (outcome->lost)
        outcome->status = nt_fail(&outcome->error, -EIO,
                                  "its runtime dropped %" PRIu64 " %s for want of free memory",
                                  outcome->lost, nt_plural(outcome->lost, "event", "events"));
    else if (!complete)
        outcome->status = nt_fail(&outcome->error, -EIO, "%s", snapshots->interruption);

    nt_recorder_event ended = ending_of(snapshots);
    if (snapshots->sink.status == 0)
        heap_file_end(file, &ended, time);
    heap_file_deinit(file);
    heap_sink_end(&snapshots->sink);
}

static void take(struct heap_snapshots *snapshots, struct process *process, int64_t time) {
    struct session *const sessions[] = {find_session(process, SESSION_HEAP),
                                        find_session(process, SESSION_HEAP_WALK)};

    watch_sessions(snapshots, process, sessions, time);
    if (!is_over(sessions[0]) || !is_over(sessions[1]))
        return;
    process->recording->feeds.heap_file = NULL;
    finish_file(snapshots, time);
    enter(snapshots, HEAP_CLEARING, time);
}

/*
 * Waits for the collections that the stops have forced. The runtime serves the reset session that
 * follows any stream only after the last of them.
 */
static void clear(struct heap_snapshots *snapshots, const struct process *process, int64_t time) {
    nt_recorder_event ended = ending_of(snapshots);

    if (process && process_is_attached(process) && time - snapshots->since < CLEAR_TIMEOUT) {
        const struct session *reset = find_session(process, SESSION_RESET);

        if (process->recording->scheduler.reset_owed || (reset && !reset->has_run))
            return;
    }
    recorder_emit(snapshots->processes->recorder, snapshots->merged, &ended);
    snapshots->received = snapshots->sink.written;
    enter(snapshots, HEAP_WRITING, time);
}

static void await_sink(struct heap_snapshots *snapshots, int64_t time) {
    struct heap_outcome *outcome = &snapshots->outcome;
    struct heap_sink *sink = &snapshots->sink;

    if (!heap_sink_idle(sink)) {
        if (sink->written != snapshots->received && !snapshots->processes->stop_by)
            snapshots->since = time;
        snapshots->received = sink->written;
        if (time - snapshots->since < snapshots->processes->config->limits->stall_timeout)
            return;

        /* A thread that only waits for a client gives up in a moment, so it gets a second wait. */
        bool waits_for_client = snapshots->order.for_client && sink->status == 0;
        heap_sink_fail(sink, -EIO,
                       waits_for_client ? "the client does not read it" : "the disk has stalled");
        if (waits_for_client) {
            snapshots->since = time;
            return;
        }
    }
    outcome->written = sink->status == 0;
    outcome->bytes = sink->written;
    if (!outcome->written)
        outcome->status = nt_fail(&outcome->error, -EIO, "%s", sink->error.message);
    if (outcome->written && !snapshots->order.for_client)
        maintenance_run_soon(snapshots->maintenance);
    conclude(snapshots);
}

/* take() can rely on the process's recording, which is freed a tick after its sessions end. */
void heap_snapshots_tick(struct heap_snapshots *snapshots, int64_t time) {
    if (snapshots->phase == HEAP_MEASURING)
        measure(snapshots, process_of(snapshots), time);
    if (snapshots->phase == HEAP_TAKING)
        take(snapshots, process_of(snapshots), time);
    if (snapshots->phase == HEAP_CLEARING)
        clear(snapshots, process_of(snapshots), time);
    if (snapshots->phase == HEAP_WRITING)
        await_sink(snapshots, time);
}

void heap_snapshots_abandon(struct heap_snapshots *snapshots) {
    static const char cause[] = "the client has left";
    const struct process *process = process_of(snapshots);
    const struct session *walker = process ? find_session(process, SESSION_HEAP_WALK) : NULL;

    snapshots->order.done = NULL;
    if (snapshots->phase == HEAP_MEASURING || (walker && walker->state == SESSION_WAITING))
        interrupt(snapshots, cause);
    if (snapshots->phase != HEAP_MEASURING && snapshots->order.for_client)
        heap_sink_fail(&snapshots->sink, -ECANCELED, cause);
}
