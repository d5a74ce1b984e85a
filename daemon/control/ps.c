/* The commands ps and doctor. For both, the connector adds the processes that it cannot use. */
#include "daemon/control/describe.h"
#include "daemon/control/diagnosis.h"
#include "daemon/core/core.h"
#include "os/now.h"

/* A process that is stuck in the kernel can hold up whoever reads its files in /proc. */
#define DIAGNOSES_WAIT (20 * NT_SECOND)

static uint64_t pid_of(const json_t *process) {
    return (uint64_t)json_integer_value(json_object_get(process, "pid"));
}

static int compare_pids(const void *a, const void *b) {
    uint64_t first = pid_of(*(json_t *const *)a);
    uint64_t second = pid_of(*(json_t *const *)b);

    return (first > second) - (first < second);
}

/*
 * Sorts the answer's processes, of which the first `diagnoses` are the connector's. Those whose
 * pid has been `found` since are out of date, and are dropped.
 */
static void sort_processes(struct request *request, const nt_map *found, size_t diagnoses) {
    json_t *processes = json_incref(json_object_get(request->answer, "processes"));
    json_t **items = calloc(json_array_size(processes) + 1, sizeof(json_t *));
    size_t count = 0;

    for (size_t i = 0; items && i < json_array_size(processes); i++)
        if (i >= diagnoses || !nt_map_find(found, pid_of(json_array_get(processes, i))))
            items[count++] = json_array_get(processes, i);
    if (items) {
        json_t *sorted = request_set_array(request, request->answer, "processes");

        qsort(items, count, sizeof(json_t *), compare_pids);
        for (size_t i = 0; i < count; i++)
            request_append(request, sorted, json_incref(items[i]));
    }
    request->incomplete |= !items;
    json_decref(processes);
    free(items);
}

static const struct process *find_process(const struct request *request, uint64_t pid) {
    NT_LIST_FOR_EACH (struct process, process, &request->core->processes.list, link)
        if (process->pid == pid && !process->gone)
            return process;
    return NULL;
}

static int list_processes(struct request *request) {
    NT_CLEANUP(nt_map_deinit) nt_map found = {0};
    json_t *processes = json_object_get(request->answer, "processes");
    size_t diagnoses = json_array_size(processes);
    uint64_t pid = 0;

    request_pid(request, &pid);
    NT_LIST_FOR_EACH (struct process, process, &request->core->processes.list, link) {
        if (process->gone)
            continue;
        request->incomplete |= !nt_map_insert(&found, process->pid);
        if (!pid || process->pid == pid)
            request_append(request, processes, describe_process(request, process));
    }
    sort_processes(request, &found, diagnoses);
    return 0;
}

static void hear(struct request *request, const struct message *message) {
    struct diagnosis diagnosis;
    uint8_t complete;

    if (message->type == MESSAGE_DIAGNOSIS && diagnosis_decode(message, &diagnosis))
        diagnosis_add_to_answer(request, &diagnosis);
    if (message->type == MESSAGE_DIAGNOSED && message_body(message, &complete, sizeof(complete))) {
        request_set(request, request->answer, "complete", json_boolean(complete));
        request->hear = NULL;
    }
}

static int await_diagnoses(struct request *request) {
    if (request->hear && request->core->phase == CORE_RUNNING &&
        now() - request->began < DIAGNOSES_WAIT)
        return REQUEST_WAIT;
    return list_processes(request);
}

static int list_with_diagnoses(struct request *request, uint64_t pid) {
    bool known = pid && find_process(request, pid);

    request_set_array(request, request->answer, "processes");
    request_set(request, request->answer, "complete", json_boolean(known));
    if (known)
        return list_processes(request);
    request->ticket = link_diagnose(&request->core->link, pid);
    request->hear = hear;
    return request_then(request, await_diagnoses);
}

static int ps(struct request *request) {
    return list_with_diagnoses(request, 0);
}

static int doctor(struct request *request) {
    uint64_t pid = 0;
    int r = request_pid(request, &pid);

    if (r < 0)
        return r;
    describe_problems(request, request_set_array(request, request->answer, "problems"));
    request_set_array(request, request->answer, "stale_sockets");
    return list_with_diagnoses(request, pid);
}

const struct command command_ps = {.name = "ps", .run = ps};

const struct command command_doctor = {
    .name = "doctor",
    .keys = (const char *const[]){"pid", NULL},
    .run = doctor,
};
