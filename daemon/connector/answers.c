#include "daemon/connector/answers.h"

#include "daemon/connector/container-files.h"
#include "daemon/connector/proc.h"
#include "lib/store/file.h"

#define STATES_PER_MESSAGE (64 * NT_KIB / sizeof(struct thread_state))

struct states_job {
    struct process_job job;
    nt_buf states;
};

struct container_job {
    struct process_job job;
    int fd;
};

static void answer_usage(struct found_process *process) {
    if (!found_process_read_usage(process))
        return;
    registry_send(process, MESSAGE_USAGE, BODY_OF(process->meter.usage));
    found_process_count(process, process->registry->jobs);
}

static void answer_threads(struct found_process *process) {
    NT_CLEANUP(nt_buf_deinit) nt_buf body = {0};

    found_process_read_threads(process, &body);
    registry_send(process, MESSAGE_THREADS, nt_buf_span(&body));
}

static void answer_thread_name(const struct found_process *process,
                               const struct message *question) {
    struct proc_status status;
    uint32_t tid;

    if (process->pid && message_body(question, &tid, sizeof(tid)) &&
        proc_read_thread_status(process->proc_fd, tid, &status) == 0)
        wire_send(process->registry->wire,
                  &(struct message){MESSAGE_THREAD_NAME, process->number, question->request,
                                    nt_span_of(status.name)},
                  -1);
}

static void send_states(const struct found_process *process, nt_span states) {
    nt_cursor left = nt_cursor_over(states.data, states.size);

    do {
        nt_span part = nt_cursor_take(
            &left, NT_MIN(nt_cursor_left(&left), STATES_PER_MESSAGE * sizeof(struct thread_state)));

        wire_send(
            process->registry->wire,
            &(struct message){MESSAGE_THREAD_STATES, process->number, !nt_cursor_left(&left), part},
            -1);
    } while (nt_cursor_left(&left));
}

static void read_states(struct process_job *job) {
    tasks_read_states(job->process->proc_fd, &NT_CONTAINER_OF(job, struct states_job, job)->states);
}

static void on_states_read(struct process_job *job) {
    nt_buf *states = &NT_CONTAINER_OF(job, struct states_job, job)->states;

    if (!job->blocking.cancelled)
        send_states(job->process, states->failed ? nt_span_of("") : nt_buf_span(states));
    job->process->reading_states = false;
    nt_buf_deinit(states);
}

/* The job overtakes the others, which may hang on the very disk that the process waits for. */
static void answer_thread_states(struct found_process *process) {
    struct states_job states = {.job = {read_states, on_states_read, process, .overtakes = true}};

    if (process->pid && !process->reading_states)
        process->reading_states =
            process_job_start(process->registry->jobs, &states.job, sizeof(states)) == 0;
    if (!process->reading_states)
        send_states(process, nt_span_of(""));
}

static void copy_container(struct process_job *job) {
    NT_CONTAINER_OF(job, struct container_job, job)->fd =
        container_files_copy(job->process->proc_fd, job->process->cgroup);
}

static void on_container_copied(struct process_job *job) {
    struct found_process *process = job->process;
    int fd = NT_CONTAINER_OF(job, struct container_job, job)->fd;

    if (job->blocking.cancelled)
        nt_file_close(&fd);
    else
        wire_send(process->registry->wire,
                  &(struct message){.type = MESSAGE_CONTAINER, .process_number = process->number},
                  fd);
    process->copying_container = false;
}

static void answer_container(struct found_process *process) {
    struct container_job copy = {
        {.run = copy_container, .done = on_container_copied, .process = process}, .fd = -1};

    if (process->pid && !process->copying_container)
        process->copying_container =
            process_job_start(process->registry->jobs, &copy.job, sizeof(copy)) == 0;
    if (!process->copying_container)
        registry_send(process, MESSAGE_CONTAINER, (nt_span){0});
}

void answers_give(struct found_process *process, const struct message *question) {
    switch (question->type) {
    case MESSAGE_ASK_USAGE:
        answer_usage(process);
        break;
    case MESSAGE_ASK_THREADS:
        answer_threads(process);
        break;
    case MESSAGE_ASK_THREAD_NAME:
        answer_thread_name(process, question);
        break;
    case MESSAGE_ASK_THREAD_STATES:
        answer_thread_states(process);
        break;
    case MESSAGE_ASK_CONTAINER:
        answer_container(process);
        break;
    default:
        break;
    }
}
