#include "daemon/connector/registry.h"

#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/share.h"
#include "daemon/connector/runtime-socket.h"
#include "lib/store/file.h"
#include "os/now.h"

/* The daemon is ready after this, even if some process holds up the first search. */
#define FIRST_SEARCH_MS 3000

/* Checking the timers interrupts every CPU, so it is done only once in this many rounds. */
#define ROUNDS_PER_CPU_CHECK 10

/* This job reads a new process's facts, which announce it to the main process. */
struct announcement {
    struct process_job job;
    struct facts facts;
    bool traceable;
    int status;
};

void registry_send(const struct found_process *process, enum message_type type, nt_span body) {
    wire_send(process->registry->wire, &(struct message){type, process->number, 0, body}, -1);
}

void registry_send_cpu_status(const struct registry *registry) {
    wire_send(registry->wire,
              &(struct message){.type = MESSAGE_CPU_STATUS, .body = BODY_OF(registry->cpu->status)},
              -1);
}

static void send_cpu_count(const struct found_process *process, uint64_t request, uint64_t taken,
                           int status) {
    struct cpu_count count = {now(), taken, -status};

    if (request || taken)
        wire_send(process->registry->wire,
                  &(struct message){MESSAGE_CPU_COUNT, process->number, request, BODY_OF(count)},
                  -1);
}

void registry_set_cpu_rate(struct found_process *process, enum cpu_rate rate, uint64_t request) {
    uint64_t taken = 0;
    int r = process->pid ? cpu_events_set_rate(process->registry->cpu, &process->sampling,
                                               process->pidfd, process->proc_fd, rate, &taken)
                         : -ENXIO;

    send_cpu_count(process, request, taken, r);
}

static void send_ready(uv_timer_t *timer) {
    uv_timer_stop(timer);
    wire_send(NT_CONTAINER_OF(timer, struct registry, first_search)->wire,
              &(struct message){.type = MESSAGE_READY}, -1);
}

void registry_begin_search(struct registry *registry) {
    registry->searches++;
}

void registry_end_search(struct registry *registry) {
    if (--registry->searches == 0 && uv_is_active((uv_handle_t *)&registry->first_search))
        send_ready(&registry->first_search);
}

static void on_poll_closed(uv_handle_t *handle) {
    found_process_unref(handle->data);
}

static void remove_process(struct found_process *process) {
    struct registry *registry = process->registry;

    blocking_jobs_cancel(registry->jobs, process->uid, process);
    stderr_logs_remove(registry->logs, process->number, false);
    delivery_free(process->delivery);
    nt_list_remove(&process->link);
    nt_map_remove(&registry->by_number, process->number);
    nt_map_remove(&registry->by_pid, process->pid);
    if (process->exit_poll.data)
        uv_close((uv_handle_t *)&process->exit_poll, on_poll_closed);
    else
        found_process_unref(process);
}

void registry_end(struct found_process *process) {
    struct ending ending = found_process_read_ending(process);

    if (process->announced)
        stderr_logs_end(process->registry->logs, process->number, ending.status);
    registry_set_cpu_rate(process, CPU_OFF, 0);
    registry_send(process, MESSAGE_GONE, BODY_OF(ending));
    remove_process(process);
}

static void on_exit_poll(uv_poll_t *poll, int status NT_UNUSED, int events NT_UNUSED) {
    registry_end(poll->data);
}

static void on_unreachable(void *process) {
    registry_end(process);
}

static void track_usage(uv_timer_t *timer) {
    struct registry *registry = NT_CONTAINER_OF(timer, struct registry, usage_timer);

    NT_LIST_FOR_EACH (struct found_process, process, &registry->processes, link) {
        int64_t time = now();

        if (meter_track(&process->meter, registry->by_number.count, time))
            registry_send(process, MESSAGE_USAGE, BODY_OF(process->meter.usage));
        found_process_count(process, registry->jobs);
        if (meter_found_still(&process->meter, time))
            continue;
        send_cpu_count(process, 0,
                       cpu_events_take_count(registry->cpu, &process->sampling, process->pidfd), 0);
    }
    if (registry->usage_rounds++ % ROUNDS_PER_CPU_CHECK == 0 && cpu_events_check(registry->cpu))
        registry_send_cpu_status(registry);
    if (nt_list_empty(&registry->processes))
        uv_timer_stop(timer);
}

static void read_facts(struct process_job *job) {
    struct announcement *announcement = NT_CONTAINER_OF(job, struct announcement, job);

    announcement->status =
        found_process_read_facts(job->process, &announcement->facts, &announcement->traceable);
}

static void announce(struct process_job *job) {
    struct announcement *announcement = NT_CONTAINER_OF(job, struct announcement, job);
    struct found_process *process = job->process;
    NT_CLEANUP(nt_buf_deinit) nt_buf body = {0};

    facts_encode(&body, &announcement->facts);
    if (!job->blocking.cancelled && (announcement->status < 0 || body.failed)) {
        remove_process(process);
    } else if (!job->blocking.cancelled) {
        process->announced = true;
        process->traceable = announcement->traceable;
        registry_send(process, MESSAGE_FOUND, nt_buf_span(&body));
        stderr_logs_send_place(process->registry->logs, process->number);
        if (process->delivery->came_to_port)
            registry_send(process, MESSAGE_WAITING, (nt_span){0});
    }
    registry_end_search(process->registry);
    facts_deinit(&announcement->facts);
}

static bool index_by(nt_map *map, uint64_t key, struct found_process *process) {
    nt_map_entry *entry = nt_map_insert(map, key);

    if (entry)
        entry->pointer = process;
    return entry;
}

/* After a failure, the process needs remove_process(). */
static int add_process(struct registry *registry, struct found_process *process,
                       const struct facts_numbers *numbers) {
    process->registry = registry;
    process->number = ++registry->last_number;
    nt_list_append(&registry->processes, &process->link);
    process->delivery = delivery_new(
        registry->loop, (struct delivery_options){registry->wire, registry->jobs, process->uid,
                                                  process->pid, on_unreachable, process});
    if (!process->delivery || !index_by(&registry->by_number, process->number, process) ||
        (process->pid && !index_by(&registry->by_pid, process->pid, process)))
        return -ENOMEM;

    int r = process->pid ? uv_poll_init(registry->loop, &process->exit_poll, process->pidfd) : 0;
    if (r == 0 && process->pid) {
        process->exit_poll.data = process;
        r = uv_poll_start(&process->exit_poll, UV_READABLE, on_exit_poll);
    }
    if (r < 0)
        return r;
    if (!uv_is_active((uv_handle_t *)&registry->usage_timer))
        uv_timer_start(&registry->usage_timer, track_usage, METER_ROUND_MS, METER_ROUND_MS);
    stderr_logs_add(registry->logs, process);

    struct announcement announcement = {{.run = read_facts, .done = announce, .process = process},
                                        .facts.numbers = *numbers};
    r = process_job_start(registry->jobs, &announcement.job, sizeof(announcement));
    if (r == 0)
        registry_begin_search(registry);
    return r;
}

/* Finds or makes the process behind `connection`. See registry_offer_socket(). */
static int admit(struct registry *registry, int connection, uint64_t claimed_pid, uint64_t key,
                 struct found_process **out) {
    struct ucred peer;
    size_t own = 0;
    int r = runtime_socket_peer(connection, &peer);

    if (r < 0)
        return r;
    if (registry->only_pid && registry->only_pid != (uint64_t)peer.pid)
        return -ESRCH;

    struct found_process *process = nt_map_get(&registry->by_pid, (uint64_t)peer.pid);
    if (process && !found_process_has_exited(process)) {
        *out = process;
        return 0;
    }
    if (process)
        registry_end(process);
    NT_LIST_FOR_EACH (struct found_process, other, &registry->processes, link)
        own += other->uid == peer.uid;
    if (!share_allows(registry->by_number.count, own, registry->capacity))
        return -EMFILE;

    struct facts_numbers numbers = {
        .pid = (uint64_t)peer.pid,
        .local_pid = claimed_pid,
        .start_time = key,
        .started = now(),
        .memory_room = UINT64_MAX,
        .uid = peer.uid,
    };
    r = found_process_new(&process, connection, &numbers);
    if (r < 0)
        return r;
    r = add_process(registry, process, &numbers);
    if (r < 0)
        remove_process(process);
    else
        *out = process;
    return r;
}

int registry_offer_socket(struct registry *registry, int socket_fd, int connection,
                          uint64_t claimed_pid, uint64_t key) {
    struct found_process *process = NULL;
    int r = connection < 0 ? connection : admit(registry, connection, claimed_pid, key, &process);

    nt_file_close(&connection);
    if (process && process->delivery->socket_fd < 0)
        process->delivery->socket_fd = socket_fd;
    else
        close(socket_fd);
    return r;
}

struct port_client *registry_accept_at_port(void *context, int fd, const ipc_advertise *greeting) {
    struct registry *registry = context;
    struct found_process *process = NULL;
    struct ucred peer;

    if (runtime_socket_peer(fd, &peer) < 0)
        return NULL;
    if (!peer.pid)
        NT_LIST_FOR_EACH (struct found_process, known, &registry->processes, link)
            if (!known->pid && known->delivery->came_to_port &&
                memcmp(known->cookie, greeting->cookie, IPC_COOKIE_SIZE) == 0)
                return &known->delivery->port;

    int r = admit(registry, fd, greeting->pid, 0, &process);
    if (r < 0 && r != -ESRCH)
        log_write(LOG_WARNING, (unsigned long)peer.pid,
                  "pid %d came to the diagnostic port, and is resumed but not recorded: %s",
                  peer.pid, r == -EPERM ? "it claims another pid" : strerror(-r));
    if (!process)
        return NULL;
    memcpy(process->cookie, greeting->cookie, IPC_COOKIE_SIZE);
    if (process->announced && !process->delivery->came_to_port)
        registry_send(process, MESSAGE_WAITING, (nt_span){0});
    return &process->delivery->port;
}

void registry_open(struct registry *registry) {
    nt_list_init(&registry->processes);
    uv_timer_init(registry->loop, &registry->usage_timer);
    uv_timer_init(registry->loop, &registry->first_search);
}

void registry_await_first_search(struct registry *registry) {
    uv_timer_start(&registry->first_search, send_ready, FIRST_SEARCH_MS, 0);
}

void registry_close(struct registry *registry) {
    uv_close((uv_handle_t *)&registry->first_search, NULL);
    uv_close((uv_handle_t *)&registry->usage_timer, NULL);
    NT_LIST_FOR_EACH (struct found_process, process, &registry->processes, link) {
        registry_set_cpu_rate(process, CPU_OFF, 0);
        remove_process(process);
    }
    nt_map_deinit(&registry->by_number);
    nt_map_deinit(&registry->by_pid);
}
