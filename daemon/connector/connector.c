#include "daemon/connector/connector.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/privileges.h"
#include "daemon/connector/answers.h"
#include "daemon/connector/cgroup.h"
#include "daemon/connector/diagnosis.h"
#include "daemon/connector/proc.h"
#include "daemon/connector/runtime-socket.h"
#include "daemon/connector/scan.h"
#include "daemon/connector/supervisor.h"
#include "daemon/connector/supply.h"
#include "lib/store/file.h"

/* A process takes up to six descriptors here, and four in the main process for its sessions. */
#define DESCRIPTORS_PER_PROCESS 7
#define DESCRIPTORS_PER_CPU 2
#define DESCRIPTORS_SPARE 96

/* The control socket has as many clients, so more pile up only if one of these jobs is stuck. */
#define DIAGNOSE_JOBS_MAX 64

struct connector {
    uv_loop_t loop;
    struct wire wire;
    const conf_discovery *discovery;
    bool started;
    int status;

    struct cpu_events cpu;
    struct blocking_jobs jobs;
    struct stderr_logs logs;
    struct registry registry;
    struct supervisor supervisor;
    struct scan_folders *folders;
    struct scan_host *host;
    struct port *port;
    size_t diagnose_jobs;
};

struct diagnose_job {
    struct blocking_job job;
    struct connector *connector;
    uint64_t request;
    struct diagnoses diagnoses;
};

static void shut_down(struct connector *connector, int status) {
    connector->status = status;
    registry_close(&connector->registry);
    port_free(connector->port);
    scan_folders_free(connector->folders);
    scan_host_free(connector->host);
    supervisor_close(&connector->supervisor);
    wire_close(&connector->wire);
    if (!blocking_jobs_close(&connector->jobs) || !stderr_logs_close(&connector->logs))
        _exit(status);
}

static void start(struct connector *connector) {
    const conf_discovery *discovery = connector->discovery;
    struct registry *registry = &connector->registry;
    struct port_options port = {discovery->diagnostic_port, registry->capacity,
                                registry_accept_at_port, registry};
    nt_error error;

    connector->started = true;
    registry_send_cpu_status(registry);
    supervisor_open(&connector->supervisor, &connector->loop, &connector->wire, &connector->cpu);
    registry_await_first_search(registry);
    registry_begin_search(registry);

    int r = port.path ? port_new(&connector->port, &connector->loop, port, &error) : 0;
    if (r == 0 && discovery->socket_dir.count)
        r = scan_folders_new(&connector->folders, registry, &discovery->socket_dir, &error);
    else if (r == 0)
        r = scan_host_new(&connector->host, registry, &error);
    if (r < 0) {
        log_error("%s", error.message);
        shut_down(connector, EXIT_FAILURE);
        return;
    }
    registry_end_search(registry);
}

static void answer(struct connector *connector, enum message_type type, uint64_t request,
                   nt_span body) {
    wire_send(&connector->wire, &(struct message){type, 0, request, body}, -1);
}

static void run_diagnose_job(struct blocking_job *job) {
    diagnoses_collect(&NT_CONTAINER_OF(job, struct diagnose_job, job)->diagnoses);
}

static void on_diagnosed(struct blocking_job *blocking) {
    struct diagnose_job *job = NT_CONTAINER_OF(blocking, struct diagnose_job, job);
    uint8_t complete = !job->diagnoses.incomplete;

    for (size_t i = 0; i < job->diagnoses.list.count; i++)
        answer(job->connector, MESSAGE_DIAGNOSIS, job->request,
               BODY_OF(job->diagnoses.list.items[i]));
    answer(job->connector, MESSAGE_DIAGNOSED, job->request, BODY_OF(complete));
    job->connector->diagnose_jobs--;
    diagnoses_deinit(&job->diagnoses);
    free(job);
}

/* The request is always answered with MESSAGE_DIAGNOSED. */
static void diagnose(struct connector *connector, uint64_t request, uint64_t pid) {
    struct diagnose_job *job =
        connector->diagnose_jobs < DIAGNOSE_JOBS_MAX ? malloc(sizeof(*job)) : NULL;
    uint8_t complete = false;
    struct statx status;

    if (!job) {
        answer(connector, MESSAGE_DIAGNOSED, request, BODY_OF(complete));
        return;
    }
    *job = (struct diagnose_job){
        .job = {.run = run_diagnose_job, .done = on_diagnosed, .uid = BLOCKING_JOB_NO_UID},
        .connector = connector,
        .request = request,
        .diagnoses = {.folders = &connector->discovery->socket_dir,
                      .only_pid = connector->registry.only_pid,
                      .pid = pid},
    };

    /* A known process that is missed here for lack of memory is only looked at needlessly. */
    NT_LIST_FOR_EACH (struct found_process, process, &connector->registry.processes, link) {
        if (!process->announced)
            continue;
        nt_map_insert(&job->diagnoses.known_pids, process->pid);
        if (runtime_socket_stat(process->delivery->socket_fd, "", &status))
            nt_map_insert(&job->diagnoses.known_inodes, status.stx_ino);
    }
    blocking_jobs_list_stuck(&connector->jobs, &job->diagnoses.stuck_pids,
                             &job->diagnoses.stuck_uids);
    connector->diagnose_jobs++;
    if (blocking_jobs_add(&connector->jobs, &job->job) < 0) {
        job->diagnoses.incomplete = true;
        on_diagnosed(&job->job);
    }
}

static void on_message(struct wire *wire, const struct message *message, int fd) {
    struct connector *connector = NT_CONTAINER_OF(wire, struct connector, wire);
    struct found_process *process =
        nt_map_get(&connector->registry.by_number, message->process_number);
    uint64_t pid;
    uint8_t rate;

    nt_file_close(&fd);
    switch (message->type) {
    case MESSAGE_START:
        if (!connector->started)
            start(connector);
        break;
    case MESSAGE_PING:
        answer(connector, MESSAGE_PING, 0, (nt_span){0});
        break;
    case MESSAGE_SEND:
        if (!ipc_command_allowed(message->body)) {
            log_error("the connector refused a command that is not on its list");
            delivery_answer(wire, message->request, -EPERM);
        } else if (!process) {
            delivery_answer(wire, message->request, -ESRCH);
        } else {
            delivery_add(process->delivery, message->request, message->body);
        }
        break;
    case MESSAGE_SET_CPU_RATE:
        if (process && process->announced && message_body(message, &rate, sizeof(rate)) &&
            rate < CPU_RATES)
            registry_set_cpu_rate(process, (enum cpu_rate)rate, message->request);
        break;
    case MESSAGE_READ_STDERR:
        stderr_logs_read(&connector->logs, message->process_number, message->request);
        break;
    case MESSAGE_RELEASE_STDERR:
        if (!process)
            stderr_logs_remove(&connector->logs, message->process_number, true);
        break;
    case MESSAGE_INSPECT:
        supply_begin(wire, &connector->jobs,
                     connector->supervisor.pid ? connector->supervisor.supply_fd : -1, process,
                     message);
        break;
    case MESSAGE_REPLACE_INSPECTOR:
        supervisor_replace(&connector->supervisor, message->request);
        break;
    case MESSAGE_DIAGNOSE:
        if (message_body(message, &pid, sizeof(pid)))
            diagnose(connector, message->request, pid);
        break;
    default:
        if (process)
            answers_give(process, message);
        break;
    }
}

static void on_broken(struct wire *wire, int status) {
    bool hung_up = status == -EPIPE || status == -ECONNRESET;

    if (!hung_up)
        log_error("the connector cannot talk to the main process: %s", strerror(-status));
    shut_down(NT_CONTAINER_OF(wire, struct connector, wire), hung_up ? EXIT_SUCCESS : EXIT_FAILURE);
}

static size_t affordable_processes(const struct cpu_events *cpu) {
    size_t spare = DESCRIPTORS_SPARE + DESCRIPTORS_PER_CPU * cpu->rings.count;
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur < spare + DESCRIPTORS_PER_PROCESS)
        return 1;
    return (size_t)(limit.rlim_cur - spare) / DESCRIPTORS_PER_PROCESS;
}

static void find_cgroup_mounts(void) {
    NT_CLEANUP(nt_buf_deinit) nt_buf mounts = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf groups = {0};

    proc_read(AT_FDCWD, "/proc/self/mountinfo", &mounts);
    proc_read(AT_FDCWD, "/proc/self/cgroup", &groups);
    cgroup_use_mounts(nt_buf_text(&mounts), nt_buf_text(&groups));
}

int connector_run(int fd, const conf *config, uint64_t only_pid) {
    struct connector *connector = calloc(1, sizeof(*connector));
    int r = connector ? uv_loop_init(&connector->loop) : -ENOMEM;

    if (r < 0) {
        log_error("cannot start the connector: %s", strerror(-r));
        free(connector);
        return EXIT_FAILURE;
    }
    connector->discovery = config->discovery;
    cpu_events_open(&connector->cpu, config->cpu);
    connector->registry = (struct registry){
        .loop = &connector->loop,
        .wire = &connector->wire,
        .jobs = &connector->jobs,
        .cpu = &connector->cpu,
        .logs = &connector->logs,
        .only_pid = only_pid,
        .capacity = affordable_processes(&connector->cpu),
    };
    connector->logs =
        (struct stderr_logs){.wire = &connector->wire, .capacity = connector->registry.capacity};
    registry_open(&connector->registry);
    r = wire_init(&connector->wire, &connector->loop, fd, on_message, on_broken);
    /* This comes before the first thread, and before the first look at any process. */
    if (r == 0)
        r = privileges_drop_sampling(true);
    find_cgroup_mounts();
    if (r == 0)
        r = blocking_jobs_open(&connector->jobs, &connector->loop);
    if (r == 0)
        r = stderr_logs_open(&connector->logs, &connector->loop);
    if (r < 0) {
        log_error("cannot start the connector: %s", strerror(-r));
        shut_down(connector, EXIT_FAILURE);
    }
    uv_run(&connector->loop, UV_RUN_DEFAULT);
    uv_loop_close(&connector->loop);
    cpu_events_close(&connector->cpu);

    int status = connector->status;
    free(connector);
    return status;
}
