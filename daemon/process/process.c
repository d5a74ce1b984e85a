#include "daemon/process/process.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/host.h"
#include "daemon/base/log.h"
#include "daemon/base/share.h"
#include "daemon/process/unsupported.h"
#include "lib/analysis/crash.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/runtime/command-line.h"
#include "os/now.h"

#define SEND_RATE_INTERVAL (2 * NT_SECOND)
#define PROBE_RETRY_MIN (100 * NT_MILLISECOND)
#define PROBE_DOUBLINGS_MAX 12

/* A runtime that is only starting or ending fails a probe or two, which is not worth a warning. */
#define PROBE_FAILURES_QUIET 4

/*
 * A process in a container is probed once its labels are known, so that its target is the right one
 * from the start. It waits this long for the connector, and this long for a file that is missing.
 */
#define CONTAINER_ANSWER_MAX (30 * NT_SECOND)
#define CONTAINER_FILE_MAX (500 * NT_MILLISECOND)

/* Processes that we cannot see get pids from here on, clear of the composer's substitutes. */
#define HIDDEN_PID_FIRST (2 * NT_ID_LIMIT)

/* Older runtimes can deadlock when a collector dies without stopping its sessions. */
#define SAFE_MAJOR_MIN 6

/* A runtime that waits for the diagnostic port has come to it by this time after it opens. */
#define PORT_RETRY_MAX (2 * NT_SECOND)

static NT_PRINTF(3, 4) void log_process(const struct process *process, int priority,
                                        const char *format, ...) {
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    log_write(priority, process->pid, "%s (pid %lu): %s", process_name(process),
              (unsigned long)process->pid, text);
}

/*
 * A process whose pid we cannot see is found twice if it comes to the port and has a socket too.
 * Returns the other entry for it, if that one is attached.
 */
static const struct process *find_duplicate(const struct process *process) {
    static const uint8_t none[IPC_COOKIE_SIZE];

    if (process->facts.numbers.pid || memcmp(process->cookie, none, sizeof(none)) == 0)
        return NULL;
    NT_LIST_FOR_EACH (struct process, other, &process->processes->list, link)
        if (other != process && other->recording && !other->facts.numbers.pid &&
            other->facts.numbers.uid == process->facts.numbers.uid &&
            memcmp(other->cookie, process->cookie, sizeof(none)) == 0)
            return other;
    return NULL;
}

static int set_if_known(char **member, const char *text) {
    return text ? nt_process_set(member, nt_span_of(text)) : 0;
}

/* Gives the merger's process what files say about it. */
static int describe(const struct process *process, nt_process *merged) {
    const conf *config = process->processes->config;
    int r = 0;

    merged->live = true;
    merged->local_pid = process->facts.numbers.local_pid;
    merged->symbols.memory_limit = NT_MAX((size_t)config->limits->source_memory, 64 * NT_MIB);
    for (nt_process_label label = 0; r >= 0 && label < NT_PROCESS_LABELS; label++)
        r = nt_process_labels_set(&merged->labels, label,
                                  nt_span_of(nt_process_labels_get(&process->labels, label)));
    r = NT_MIN(r, 0);
    if (r == 0 && config->output->command_lines == CONF_KEEP)
        r = set_if_known(&merged->arguments, process->facts.texts[FACT_COMMAND_LINE]);
    if (r == 0)
        r = set_if_known(&merged->os, process->os);
    if (r == 0)
        r = set_if_known(&merged->architecture, process->architecture);
    if (r == 0 && !merged->symbols.runtime_info.size)
        nt_runtime_info_write(&merged->symbols.runtime_info,
                              process->labels.values[NT_PROCESS_RUNTIME]);
    return r < 0 ? r : nt_buf_status(&merged->symbols.runtime_info);
}

/* Emits an Attach or a Relabel. A user without a name goes by its number there. */
static void emit_with_labels(struct process *process, nt_recorder_event event) {
    char uid[24];

    snprintf(uid, sizeof(uid), "%lu", (unsigned long)process->facts.numbers.uid);
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        event.labels[label] = process->labels.values[label];
    if (!event.labels[NT_PROCESS_USER])
        event.labels[NT_PROCESS_USER] = uid;
    recorder_emit(process->processes->recorder, process->recording->merged, &event);
    process->relabelled = false;
}

static void emit_attach(struct process *process, const conf_providers *providers) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const struct processes *processes = process->processes;
    nt_clock clock = now_pair();
    int64_t started =
        process->facts.numbers.pid ? nt_clock_to_utc(clock, process->facts.numbers.started) : 0;

    conf_providers_format(providers, &text);
    emit_with_labels(process, (nt_recorder_event){.kind = NT_RECORDER_ATTACH,
                                                  .providers = nt_buf_text(&text),
                                                  .started = started,
                                                  .since = clock.utc});
    for (const struct unsupported *lack = NULL;
         (lack = unsupported_next(&process->facts, process->major, lack));)
        recorder_emit(processes->recorder, process->recording->merged,
                      &(nt_recorder_event){.kind = NT_RECORDER_UNSUPPORTED,
                                           .feature = lack->feature,
                                           .reason = lack->reason,
                                           .action = lack->advice});
    if (process->was_attached || started >= processes->started)
        return;
    if (processes->recorder->follows_crash)
        tools_clear_abandoned(&process->recording->tools, now());
    if (processes->last_recorded)
        recorder_emit(processes->recorder, process->recording->merged,
                      &(nt_recorder_event){.kind = NT_RECORDER_GAP,
                                           .since = NT_MAX(processes->last_recorded, started),
                                           .until = clock.utc,
                                           .reason = "the daemon was not running"});
}

bool process_is_too_old(const struct process *process) {
    return process->major < SAFE_MAJOR_MIN && !process->decision.old_runtimes;
}

/* Whether [limits] processes leaves room for it, and for its user. */
static bool is_within_limit(const struct process *process) {
    const struct processes *processes = process->processes;
    const nt_map_entry *own = nt_map_find(&processes->attached_by_uid, process->facts.numbers.uid);

    return share_allows(processes->attached, own ? own->number : 0,
                        processes->config->limits->processes);
}

static int check_allowed(const struct process *process, nt_error *error) {
    const struct processes *processes = process->processes;
    const struct process *duplicate = find_duplicate(process);

    if (process->gone || processes->stop_by)
        return nt_fail(error, -ESRCH,
                       process->gone ? "the process ended" : "the daemon is stopping");
    if (!process->probed)
        return nt_fail(error, -EAGAIN, "%s", process->reason);
    if (duplicate)
        return nt_fail(error, -EEXIST, "it is already known as pid %lu",
                       (unsigned long)duplicate->pid);
    if (process_is_too_old(process))
        return nt_fail(error, -EPERM,
                       ".NET %s can deadlock if the daemon crashes; to record it anyway, use "
                       "--old-runtimes or set old_runtimes = yes",
                       process->labels.values[NT_PROCESS_RUNTIME]);
    if (process->recording || is_within_limit(process))
        return 0;
    if (processes->attached < processes->config->limits->processes)
        return nt_fail(error, -EUSERS,
                       "the room that is left is kept for other users; raise [limits] processes");
    return nt_fail(error, -EUSERS, "%zu %s recorded already; raise [limits] processes",
                   processes->attached,
                   nt_plural(processes->attached, "process is", "processes are"));
}

/* When the process started, or zero if that is unknown. */
static int64_t start_time_of(const struct process *process) {
    const struct facts_numbers *numbers = &process->facts.numbers;

    if (numbers->pid)
        return numbers->started;
    /*
     * The name of a hidden process's socket has its start time, which is right unless the process
     * is in a time namespace.
     */
    if (numbers->start_time && numbers->start_time <= INT64_MAX) {
        int64_t started = now() - now_on(CLOCK_BOOTTIME) +
                          nt_time_from_ticks((int64_t)numbers->start_time, sysconf(_SC_CLK_TCK));
        return started <= process->found ? started : 0;
    }
    /*
     * One that came to the port long after it opened has just started, or would have come sooner.
     */
    if (process->probed_early ||
        nt_clock_to_utc(now_pair(), process->found) - process->processes->started > PORT_RETRY_MAX)
        return process->found;
    return 0;
}

/* Gives a probed process its recording, unless it has one. Explains a refusal. */
static int attach(struct process *process, const conf_providers *providers, nt_error *error) {
    nt_identity identity = {.pid = process->pid, .start_time = process->facts.numbers.start_time};
    int r = check_allowed(process, error);

    if (r < 0 || process->recording)
        return r;
    snprintf(identity.boot_id, sizeof(identity.boot_id), "%s", host_boot_id());
    /* Substitute pids start afresh with each daemon, so they need something else to differ in. */
    if (!process->facts.numbers.pid && !identity.start_time)
        identity.start_time = (uint64_t)(process->facts.numbers.started / (10 * NT_MILLISECOND));

    nt_process *merged = nt_merger_process(&process->processes->recorder->merger, &identity);
    nt_map_entry *own =
        nt_map_insert(&process->processes->attached_by_uid, process->facts.numbers.uid);
    struct recorded_process recorded = {
        .processes = process->processes,
        .number = process->number,
        .client = process->client,
        .facts = &process->facts,
        .found = process->found,
        .started = start_time_of(process),
        .labels = &process->labels,
        .major = process->major,
        .decision = &process->decision,
        .history = &process->history,
    };
    nt_map_entry *entry =
        merged ? nt_map_insert(&process->processes->recorded, merged->serial) : NULL;

    if (entry && own && describe(process, merged) == 0)
        process->recording = recording_new(&recorded, merged);
    if (process->recording)
        entry->pointer = process;
    else if (entry && !entry->pointer)
        nt_map_remove(&process->processes->recorded, merged->serial);
    nt_process_unref(merged);
    if (!process->recording)
        return nt_fail_memory(error);
    own->number++;
    process->processes->attached++;
    process->processes->attached_ever++;
    emit_attach(process, providers);
    process->was_attached = true;
    return 0;
}

/* The log does not get the exception's message, since more people can read it than the traces. */
static void emit_crash(const struct process *process, int64_t time) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    nt_recorder_event event = {.kind = NT_RECORDER_CRASH};

    if (!process->crash || !crash_search_result(process->crash, &event.crash))
        return;
    if (nt_crash_kind_of(&event.crash) != NT_CRASH_UNCONFIRMED) {
        nt_crash_describe(&text, &event.crash, false);
        log_process(process, LOG_WARNING, "crashed: %s", nt_buf_text(&text));
    }
    recorder_emit_at(process->processes->recorder, process->recording->merged, time, &event);
}

static nt_oom_kill oom_kill_of(const struct process *process) {
    nt_oom_kill kill = process->ending.oom.kill;

    /*
     * A runtime that ended its streams was probably not the member of its cgroup that was killed.
     */
    if (kill == NT_OOM_LIKELY && process->ending.status < 0 &&
        recording_has_last_events(process->recording))
        return NT_OOM_POSSIBLE;
    return kill < NT_OOM_KILLS ? kill : NT_OOM_UNKNOWN;
}

static void emit_exit(const struct process *process, int64_t time) {
    static const char *const remarks[NT_OOM_KILLS] = {
        [NT_OOM_POSSIBLE] = ", perhaps for lack of memory",
        [NT_OOM_LIKELY] = ", and its cgroup was out of memory",
        [NT_OOM_CONFIRMED] = ", as the kernel's victim when out of memory",
    };
    const struct oom_ending *oom = &process->ending.oom;
    const struct usage *usage = &process->ending.usage;
    int64_t tightest = usage->time ? usage->resources.memory_limit : -1;
    const char *remark = remarks[oom_kill_of(process)] ?: "";
    int status = process->ending.status;
    nt_recorder_event event = {
        .kind = NT_RECORDER_EXIT,
        .reason = NT_EXIT_UNKNOWN,
        .last_events = recording_has_last_events(process->recording) ? NT_LAST_EVENTS_RECEIVED
                                                                     : NT_LAST_EVENTS_MISSING,
        .oom_kills = oom->kills,
        .oom_kill = nt_oom_kill_word(oom_kill_of(process)),
        .oom_scope = oom->by_host ? NT_OOM_OF_HOST
                     : oom->limit ? NT_OOM_OF_CGROUP
                                  : "",
        .cgroup = oom->group,
        .resources.memory_limit = oom->limit ?: tightest,
    };

    if (status < 0) {
        log_process(process, LOG_INFO, "ended%s", remark);
    } else if (WIFSIGNALED(status)) {
        event.reason = NT_EXIT_KILLED;
        event.code = WTERMSIG(status);
        log_process(process, LOG_INFO, "ended by signal %d%s", WTERMSIG(status), remark);
    } else {
        event.reason = NT_EXIT_EXITED;
        event.code = WEXITSTATUS(status);
        log_process(process, LOG_INFO, "ended with status %d", WEXITSTATUS(status));
    }
    recorder_emit_at(process->processes->recorder, process->recording->merged, time, &event);
}

/* Call it once its sessions are gone. It does nothing to a process that is not attached. */
static void end_recording(struct process *process) {
    if (!process->recording)
        return;
    if (process->gone) {
        int64_t time = NT_MAX(process->drained ?: now(), process->processes->recorder->watermark);

        emit_crash(process, time);
        emit_exit(process, time);
    } else if (!process->processes->stop_by) {
        log_process(process, LOG_INFO, "detached: %s", process->reason);
    }
    recorder_emit(process->processes->recorder, process->recording->merged,
                  &(nt_recorder_event){.kind = NT_RECORDER_DETACH, .reason = process->reason});
    uint64_t serial = process->recording->merged->serial;
    if (nt_map_get(&process->processes->recorded, serial) == process)
        nt_map_remove(&process->processes->recorded, serial);
    recording_free(process->recording);
    process->recording = NULL;
    process->processes->attached--;

    nt_map_entry *own =
        nt_map_find(&process->processes->attached_by_uid, process->facts.numbers.uid);
    if (own && --own->number == 0)
        nt_map_remove(&process->processes->attached_by_uid, own->key);
}

static void send_command(void *context, nt_span message, ipc_channel *channel) {
    const struct process *process = context;
    link_send(process->processes->link, process->number, message, channel);
}

/* The resume queues behind the sessions that are starting, so that they miss nothing. */
static void resume_if_owed(struct process *process) {
    if (!process->resume_owed || (!process->probed && !process->probe_failures))
        return;

    if (process->recording && process->recording->scheduler.room_wanted)
        return;

    /* A duplicate's sessions are in another queue, so they must be running first. */
    const struct process *duplicate = find_duplicate(process);
    if ((duplicate && !duplicate->recording->announced) ||
        ipc_client_resume(process->client, NULL, NULL) < 0)
        return;
    process->resume_owed = false;
    if (process->recording)
        naming_started(process->recording->feeds.naming);
}

static int set_label(struct process *process, nt_process_label label, nt_span text) {
    int r = nt_process_labels_set(&process->labels, label, text);

    process->relabelled |= r > 0;
    return NT_MIN(r, 0);
}

static int take_info(struct process *process, const ipc_process_info *info) {
    nt_span assembly = nt_span_of(info->assembly);
    nt_span runtime = {(const uint8_t *)info->runtime_version, strcspn(info->runtime_version, "+")};

    /* Early in start-up a runtime knows no assembly yet, and the name from /proc stays. */
    if (!assembly.size && !process->labels.values[NT_PROCESS_ASSEMBLY])
        assembly = nt_command_line_application(info->command_line);
    if (!runtime.size)
        runtime = nt_span_of(info->version ? "5.0" : "3.1");
    memcpy(process->cookie, info->cookie, sizeof(process->cookie));
    process->probed_early = info->version >= 2 && !*info->assembly;
    process->major = ipc_process_info_major(info);

    int r = set_label(process, NT_PROCESS_ASSEMBLY, assembly);
    if (r == 0)
        r = set_label(process, NT_PROCESS_RUNTIME, runtime);
    if (r == 0)
        r = nt_process_set(&process->os, nt_span_of(info->os));
    return r < 0 ? r : nt_process_set(&process->architecture, nt_span_of(info->architecture));
}

static void on_probed(void *context, int status, const ipc_process_info *info,
                      const nt_error *error) {
    struct process *process = context;

    if (status == 0 && take_info(process, info) == 0) {
        process->probed = true;
        process_decide(process);
    } else {
        snprintf(process->reason, sizeof(process->reason), "it does not answer: %.200s",
                 error ? error->message : "out of memory");
        process->probe_at =
            now() + (PROBE_RETRY_MIN << NT_MIN(process->probe_failures, PROBE_DOUBLINGS_MAX));
        if (process->probe_failures++ == PROBE_FAILURES_QUIET)
            log_process(process, LOG_WARNING, "%s", process->reason);
    }
    resume_if_owed(process);
}

static void probe(struct process *process) {
    process->probe_at = 0;
    if (!process->gone && !process->processes->stop_by)
        ipc_client_probe(process->client, on_probed, process);
}

static void on_container_labels(struct container_search *search, const nt_process_labels *labels,
                                bool is_last, bool is_whole) {
    struct process *process = NT_CONTAINER_OF(search, struct process, container);
    bool awaited = process->probe_at && !process->probe_failures;
    bool changed = false;

    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        changed |= nt_process_labels_set(&process->labels, label,
                                         nt_span_of(nt_process_labels_get(labels, label))) > 0;
    process->relabelled |= changed;
    if (is_last && !is_whole)
        log_process(process, LOG_INFO,
                    "some labels of its container are unknown: its engine's files were not found");
    if (awaited && is_last)
        probe(process);
    else if (awaited)
        process->probe_at = NT_MIN(process->probe_at, process->found + CONTAINER_FILE_MAX);
    else if (changed)
        process_decide(process);
}

static void begin(struct process *process) {
    if (process->facts.numbers.has_monitor) {
        process->probe_at = process->found + CONTAINER_ANSWER_MAX;
        process->container = (struct container_search){
            .link = process->processes->link,
            .reader = &process->processes->container_reader,
            .number = process->number,
            .on_labels = on_container_labels,
        };
        container_search_begin(&process->container);
        return;
    }
    if (process->labels.values[NT_PROCESS_CONTAINER])
        log_process(process, LOG_INFO,
                    "its container's name is unknown: the daemon may not look at any ancestor "
                    "that is conmon or a shim of containerd");
    probe(process);
}

int process_new(struct processes *processes, uint64_t number, nt_span facts) {
    struct process *process = calloc(1, sizeof(*process));

    if (!process)
        return -ENOMEM;
    process->processes = processes;
    process->number = number;
    nt_list_append(&processes->list, &process->link);
    process->client = ipc_client_new(processes->hub, (ipc_transport){send_command, process});

    nt_map_entry *entry = nt_map_insert(&processes->by_number, number);
    if (!entry || !process->client || facts_decode(facts, &process->facts) < 0) {
        process_free(process);
        return -ENOMEM;
    }
    entry->pointer = process;
    process->pid = process->facts.numbers.pid ? process->facts.numbers.pid
                                              : HIDDEN_PID_FIRST + ++processes->hidden;
    process->found = now();
    process->labels = process->facts.labels;
    process->facts.labels = (nt_process_labels){0};
    if (process->facts.texts[FACT_COMMAND_LINE])
        set_label(process, NT_PROCESS_ASSEMBLY,
                  nt_command_line_application(process->facts.texts[FACT_COMMAND_LINE]));
    snprintf(process->reason, sizeof(process->reason), "it has not answered yet");
    begin(process);
    return 0;
}

void process_free(struct process *process) {
    end_recording(process);
    container_search_deinit(&process->container);
    crash_search_free(process->crash);
    if (process->gone)
        link_ask(process->processes->link, MESSAGE_RELEASE_STDERR, process->number);
    cost_deinit(&process->history.cost);
    nt_list_remove(&process->link);
    nt_map_remove(&process->processes->by_number, process->number);
    ipc_client_free(process->client);
    conf_decision_deinit(&process->decision);
    facts_deinit(&process->facts);
    nt_process_labels_deinit(&process->labels);
    free(process->os);
    free(process->architecture);
    free(process);
}

const nt_list *process_sessions(const struct process *process) {
    static nt_list none = {&none, &none};

    return process->recording ? &process->recording->scheduler.sessions : &none;
}

void process_retire(struct process *process, struct session *session, const char *reason) {
    scheduler_retire(&process->recording->scheduler, session, reason, now());
}

void process_run(struct process *process) {
    if (!process->recording)
        return;
    /* A process that is let go keeps the name that it was recorded under. */
    if (!process_is_attached(process))
        recording_retire(process->recording, false, process->reason);
    else if (process->relabelled)
        emit_with_labels(process, (nt_recorder_event){.kind = NT_RECORDER_RELABEL});
    recording_run(process->recording);
}

void process_retire_group(struct process *process, const char *group, const char *reason) {
    NT_LIST_FOR_EACH (struct session, session, process_sessions(process), link)
        if (strcmp(session->plan.group, group) == 0)
            process_retire(process, session, reason);
    process_run(process);
}

void process_detach(struct process *process, const char *reason) {
    snprintf(process->reason, sizeof(process->reason), "%s", reason);
    if (process->recording)
        recording_retire(process->recording, false, reason);
    process_run(process);
}

static int take_decision(struct process *process) {
    char uid[24];
    conf_decision decision;
    conf_process known = {
        .name = process->labels.values[NT_PROCESS_ASSEMBLY],
        .unit = process->labels.values[NT_PROCESS_UNIT],
        .user = process->labels.values[NT_PROCESS_USER],
        .uid = uid,
        .container = process->labels.values[NT_PROCESS_CONTAINER],
        .container_name = process->labels.values[NT_PROCESS_CONTAINER_NAME],
        .image = process->labels.values[NT_PROCESS_IMAGE],
        .pod = process->labels.values[NT_PROCESS_POD],
        .namespace = process->labels.values[NT_PROCESS_NAMESPACE],
        .workload = process->labels.values[NT_PROCESS_WORKLOAD],
        .command_line = process->facts.texts[FACT_COMMAND_LINE],
        .profile_variable = process->facts.texts[FACT_PROFILE],
    };

    snprintf(uid, sizeof(uid), "%lu", (unsigned long)process->facts.numbers.uid);
    if (conf_decide(process->processes->config, &known, &decision) < 0)
        return -ENOMEM;
    conf_decision_deinit(&process->decision);
    process->decision = decision;

    int r = set_label(process, NT_PROCESS_SERVICE, nt_span_of(decision.service));
    if (decision.warning)
        log_process(process, LOG_WARNING, "%s", decision.warning);
    if (process->recording)
        recording_configure(process->recording);
    return r;
}

void process_decide(struct process *process) {
    nt_error error;

    if (!process->probed || process->gone || process->processes->stop_by)
        return;
    if (take_decision(process) < 0) {
        log_process(process, LOG_ERR, "out of memory while deciding what to record");
        return;
    }

    int r;
    if (process->detached_by_operator)
        r = nt_fail(&error, -EPERM, "%s", process->reason);
    else if (process->decision.verdict != CONF_RECORD)
        r = nt_fail(&error, -EPERM, "%s", process->decision.reason);
    else
        r = attach(process, &process->decision.providers, &error);
    if (r == 0 && plan_configured(&process->recording->planner, now()) < 0)
        r = nt_fail_memory(&error);

    process->over_limit = r == -EUSERS;
    if (r < 0 && strncmp(process->reason, error.message, sizeof(process->reason) - 1) != 0)
        log_process(process, LOG_INFO, "not recorded: %s", error.message);
    snprintf(process->reason, sizeof(process->reason), "%.*s", (int)sizeof(process->reason) - 1,
             r < 0 ? error.message : "nothing is configured for it");
    if (r < 0 && process->recording)
        recording_retire(process->recording, true, "the configuration changed");
    process_run(process);
}

int process_add(struct process *process, enum session_kind kind, const char *group,
                const conf_providers *providers, int64_t duration, nt_error *error) {
    int r = attach(process, providers, error);

    if (r == 0 &&
        plan_added(&process->recording->planner, kind, group, providers, duration, now()) < 0)
        r = nt_fail_memory(error);
    process_run(process);
    return r;
}

void process_on_waiting(struct process *process) {
    process->resume_owed = true;
    resume_if_owed(process);
}

static void begin_crash_search(struct process *process) {
    struct crashed_process crashed = {
        .number = process->number,
        .pid = process->pid,
        .place = &process->stderr_place,
        .labels = &process->labels,
        .found = process->found,
        .is_certain = process->ending.status >= 0,
        .keep_messages = process->processes->config->output->exception_messages == CONF_KEEP,
    };

    if (process->recording && !process->crash && process->facts.numbers.pid)
        process->crash = crash_search_new(&process->processes->crashes, crashed, now());
}

/* Call it once its sessions are gone. Returns whether its Exit must wait for a crash's cause. */
static bool awaits_crash(struct process *process, int64_t time) {
    if (!process->gone || !process->recording)
        return false;

    /* Without an exit status, only a runtime that failed to end its streams may have crashed. */
    if (process->ending.status < 0 && oom_kill_of(process) < NT_OOM_LIKELY &&
        !recording_has_last_events(process->recording))
        begin_crash_search(process);
    if (!process->crash || !crash_search_tick(process->crash, time))
        return false;
    process->drained = process->drained ?: now();
    return true;
}

void process_on_gone(struct process *process, const struct ending *ending) {
    process->gone = true;
    process->ending = *ending;
    process->ending.oom.group[GROUP_NAME_SIZE - 1] = 0;
    if (ending->status >= 0 && ending_is_crash(ending->status))
        begin_crash_search(process);
    ipc_client_exited(process->client);
    if (process->recording)
        recording_on_exit(process->recording, &ending->usage);
    process_detach(process, "the process ended");
}

static void update_send_rate(struct process *process, int64_t time) {
    const struct send_rate *last = &process->send_rate;
    const struct totals *totals = &process->history.totals;
    double seconds = (double)(time - last->since) / NT_SECOND;

    if (time - last->since >= SEND_RATE_INTERVAL)
        process->send_rate = (struct send_rate){
            .since = time,
            .events = totals->events,
            .bytes = totals->bytes,
            .event_rate = (uint64_t)((double)(totals->events - last->events) / seconds + 0.5),
            .byte_rate = (uint64_t)((double)(totals->bytes - last->bytes) / seconds + 0.5),
        };
}

/* The inspector learns the application's version a moment after the attach. */
static void take_version(struct process *process) {
    set_label(process, NT_PROCESS_VERSION,
              nt_span_of(naming_version(process->recording->feeds.naming)));
    if (process->relabelled && process_is_attached(process))
        emit_with_labels(process, (nt_recorder_event){.kind = NT_RECORDER_RELABEL});
}

bool process_tick(struct process *process, int64_t time) {
    int64_t stop_by = process->processes->stop_by;

    update_send_rate(process, time);
    container_search_tick(&process->container, time);
    if (process->probe_at && time >= process->probe_at)
        probe(process);
    if (process->over_limit && is_within_limit(process))
        process_decide(process);
    resume_if_owed(process);
    if (process->crash)
        crash_search_tick(process->crash, time);
    if (process->recording && !process->drained) {
        take_version(process);
        scheduler_tick(&process->recording->scheduler, time);
        if (!process_is_attached(process))
            recording_retire(process->recording, false, process->reason);
        if (recording_tick(process->recording, time))
            return true;
    }
    if (awaits_crash(process, time))
        return true;
    end_recording(process);
    if (process->gone)
        return false;
    /* A probe that is never answered, as by a stopped process, is no reason to keep the daemon. */
    return !stop_by || (process->probed && time < stop_by && !ipc_client_idle(process->client));
}

int64_t process_end_tick(struct process *process, int64_t swept, int64_t time) {
    if (!process->recording)
        return process->drained ?: INT64_MAX;

    int64_t watermark = recording_watermark(process->recording, swept);
    if (!process->resume_owed && container_search_is_idle(&process->container))
        recording_try_rest(process->recording, watermark, time);
    return NT_MIN(watermark, process->drained ?: INT64_MAX);
}
