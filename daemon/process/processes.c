#include "daemon/process/processes.h"

#include "daemon/base/log.h"
#include "daemon/process/process.h"
#include "daemon/process/tables.h"
#include "lib/store/file.h"
#include "os/now.h"

/* However far behind a session is, the others wait for it no longer than the hold-back and this. */
#define LAG_MAX (3 * NT_SECOND)

static void on_copy(void *context, const struct message *message, int fd) {
    struct processes *processes = context;
    struct process *process = nt_map_get(&processes->by_number, message->process_number);
    uv_loop_t *loop = processes->usage_timer.loop;

    if (process && message->type == MESSAGE_CONTAINER)
        container_search_take(&process->container, loop, fd);
    else if (process && process->crash)
        crash_search_take(process->crash, loop, message, fd);
    else
        nt_file_close(&fd);
}

/* The sampler runs for a few milliseconds, which a tick would miss by far. */
static void on_sampler_due(uv_timer_t *timer) {
    struct processes *processes = NT_CONTAINER_OF(timer, struct processes, sampler_alarm.timer);

    NT_LIST_FOR_EACH (struct process, process, &processes->list, link) {
        if (!process->recording || !process->recording->snapshot.burst_ends)
            continue;
        scheduler_tick(&process->recording->scheduler, now());
        recording_run(process->recording);
    }
}

int processes_init(struct processes *processes, uv_loop_t *loop, const conf *config,
                   struct link *link, struct recorder *recorder, struct namer *namer) {
    *processes = (struct processes){
        .config = config,
        .link = link,
        .recorder = recorder,
        .namer = namer,
        .crashes.link = link,
        .hub = ipc_hub_new(loop),
        .started = now_utc(),
        .last_recorded = recorder->last_recorded,
    };
    link->on_copy = on_copy;
    link->copy_context = processes;
    nt_list_init(&processes->list);
    if (!processes->hub)
        return -ENOMEM;
    alarm_init(&processes->sampler_alarm, loop, on_sampler_due);
    uv_timer_init(loop, &processes->usage_timer);
    uv_unref((uv_handle_t *)&processes->usage_timer);
    return cpu_sampler_init(&processes->cpu, namer);
}

void processes_deinit(struct processes *processes) {
    if (!processes->hub)
        return;
    NT_LIST_FOR_EACH (struct process, process, &processes->list, link)
        process_free(process);
    crashes_deinit(&processes->crashes);
    worker_close(&processes->container_reader.worker);
    cpu_sampler_deinit(&processes->cpu);
    nt_map_deinit(&processes->by_number);
    nt_map_deinit(&processes->recorded);
    nt_map_deinit(&processes->streams_by_uid);
    nt_map_deinit(&processes->attached_by_uid);
    uv_close((uv_handle_t *)&processes->usage_timer, NULL);
    uv_close((uv_handle_t *)&processes->sampler_alarm.timer, NULL);
    ipc_hub_free(processes->hub);
    processes->hub = NULL;
}

void processes_handle(struct processes *processes, const struct message *message) {
    struct process *process = nt_map_get(&processes->by_number, message->process_number);
    struct ending ending;
    struct usage usage;

    if (message->type == MESSAGE_CPU_STATUS)
        cpu_sampler_take_status(&processes->cpu, message);
    if (message->type == MESSAGE_FOUND && !process && !processes->stop_by &&
        process_new(processes, message->process_number, message->body) < 0)
        log_error("out of memory for a new process, which is not recorded");
    if (!process)
        return;
    if (process->recording)
        recording_wake(process->recording);
    if (message->type == MESSAGE_WAITING)
        process_on_waiting(process);
    else if (message->type == MESSAGE_GONE && message_body(message, &ending, sizeof(ending)))
        process_on_gone(process, &ending);
    else if (message->type == MESSAGE_STDERR_PLACE)
        stderr_place_decode(message, &process->stderr_place);
    else if (message->type == MESSAGE_CPU_COUNT && process->recording)
        recording_on_cpu_count(process->recording, message);
    else if (message->type == MESSAGE_THREADS && process->recording)
        recording_on_threads(process->recording, message->body);
    else if (message->type == MESSAGE_THREAD_STATES && process->recording)
        recording_on_thread_states(process->recording, message->body, message->request);
    else if (message->type == MESSAGE_THREAD_NAME && process->recording)
        recording_on_thread_name(process->recording, message->request, message->body);
    else if (message->type == MESSAGE_USAGE && process->recording &&
             message_body(message, &usage, sizeof(usage)))
        recording_on_usage(process->recording, &usage);
}

static void on_usage_due(uv_timer_t *timer) {
    struct processes *processes = NT_CONTAINER_OF(timer, struct processes, usage_timer);

    NT_LIST_FOR_EACH (struct process, process, &processes->list, link)
        if (process->recording)
            recording_run(process->recording);
}

/* Usage is read at the start of each interval. A tick would be up to 100 ms late for that. */
static void schedule_usage(struct processes *processes, int64_t time) {
    int64_t wait = processes_usage_interval(processes, time).until - time;

    if (!processes->attached || uv_is_active((uv_handle_t *)&processes->usage_timer))
        return;
    /* The loop's clock is rounded down, and so is the wait. Neither may make the timer early. */
    uv_update_time(processes->usage_timer.loop);
    uv_timer_start(&processes->usage_timer, on_usage_due, (uint64_t)(wait / NT_MILLISECOND) + 2, 0);
}

int64_t processes_tick(struct processes *processes) {
    int64_t hold_back = processes->config->limits->hold_back;
    int64_t swept = ipc_hub_swept(processes->hub);
    int64_t time = now();
    int64_t sampled = cpu_sampler_tick(&processes->cpu, hold_back, time);
    int64_t watermark = NT_MIN(time, sampled);

    schedule_usage(processes, time);
    tables_enforce(processes, time);
    NT_LIST_FOR_EACH (struct process, process, &processes->list, link) {
        int64_t reached = INT64_MAX;

        if (process->recording && recording_rests(process->recording, time))
            reached = NT_MAX(process->recording->rest.watermark, swept - hold_back);
        else if (process_tick(process, time))
            reached = process_end_tick(process, swept, time);
        else
            process_free(process);
        watermark = NT_MIN(watermark, reached);
    }
    return NT_MAX(watermark, time - hold_back - LAG_MAX);
}

void processes_configure(struct processes *processes, const conf *config) {
    processes->config = config;
    NT_LIST_FOR_EACH (struct process, process, &processes->list, link)
        process_decide(process);
}

void processes_stop(struct processes *processes) {
    processes->stop_by = now() + processes->config->limits->stop_timeout;
    NT_LIST_FOR_EACH (struct process, process, &processes->list, link) {
        ipc_client_leave(process->client, processes->config->limits->stop_timeout);
        process_detach(process, "the daemon stopped");
    }
}
