#include "daemon/process/cpu-sampler.h"

#include <stdio.h>

#include "daemon/base/log.h"
#include "lib/runtime/universal.h"

/* A ring holds 1.5 s at the normal rate, and wakes the inspector itself when half full. */
#define DRAIN_INTERVAL (250 * NT_MILLISECOND)

/* The merge waits this long for a round, or the hold-back if that is longer. */
#define DRAIN_PATIENCE NT_SECOND

static const struct {
    const char *word; /* It is for scripts, and never changes. */
    const char *reason;
    const char *advice;
} causes[CPU_CAUSES] = {
    [CPU_DENIED] = {"denied", "the daemon may not sample the CPUs",
                    "Start it as root or with CAP_SYS_ADMIN, as the packaged service does. In a "
                    "container, allow perf_event_open() and bpf() too."},
    [CPU_THREADS_DENIED] = {"denied", "the kernel does not let this user sample the CPUs",
                            "Run it as root, or set the sysctl kernel.perf_event_paranoid to 2. In "
                            "a container, allow perf_event_open()."},
    [CPU_NO_EVENTS] = {"no_perf_events", "this kernel has no performance events to sample with",
                       "Use a kernel with CONFIG_PERF_EVENTS, outside sandboxes such as gVisor."},
    [CPU_OLD_KERNEL] = {"old_kernel", "this kernel cannot keep CPU samples to chosen processes",
                        "That takes Linux 5.13 or later, with /sys/kernel/btf/vmlinux."},
    [CPU_LOCKED_MEMORY] =
        {"locked_memory", "the daemon may not lock memory for CPU samples",
         "Raise its limit, as with LimitMEMLOCK= or 'ulimit -l', and restart it."},
    [CPU_FAILED] = {"failed", "the daemon could not open the events for CPU samples",
                    "Remove that cause, and restart it."},
};

static void take_samples(struct cpu_sampler *sampler, nt_span body) {
    nt_cursor cursor = nt_cursor_over(body.data, body.size);
    struct sample_head head;

    for (nt_span frames; sample_next(&cursor, &head, &frames);) {
        struct cpu_client *client = nt_map_get(&sampler->clients, head.pid);

        head.time = nt_time_clamp(head.time) + sampler->status.clock_offset;
        if (client)
            client->on_sample(client, &head, frames);
    }
    recorder_relieve(sampler->namer->recorder);
}

static void on_answer(void *context, const struct message *message) {
    struct cpu_sampler *sampler = context;

    if (message->type == MESSAGE_SAMPLES) {
        take_samples(sampler, message->body);
    } else {
        sampler->drained = NT_MAX(sampler->drained, sampler->drain_asked);
        sampler->drain_asked = 0;
    }
}

int cpu_sampler_init(struct cpu_sampler *sampler, struct namer *namer) {
    *sampler = (struct cpu_sampler){.namer = namer, .metadata = nt_cpu_sample_metadata()};
    namer->on_samples = on_answer;
    namer->samples_context = sampler;
    return sampler->metadata ? 0 : -ENOMEM;
}

void cpu_sampler_deinit(struct cpu_sampler *sampler) {
    nt_map_deinit(&sampler->clients);
    nt_metadata_unref(sampler->metadata);
}

void cpu_sampler_take_status(struct cpu_sampler *sampler, const struct message *message) {
    struct cpu_status status;

    if (!message_body(message, &status, sizeof(status)) || status.cause >= CPU_CAUSES)
        return;
    status.clock_offset = nt_time_clamp(status.clock_offset);
    sampler->status = status;
    if (status.cause == CPU_FAILED)
        snprintf(sampler->reason, sizeof(sampler->reason), "%s: %s", causes[CPU_FAILED].reason,
                 strerror(status.error));
    if (status.missing_cpus)
        log_warning("%s. %s", cpu_sampler_lack(sampler, NULL).reason,
                    cpu_sampler_lack(sampler, NULL).advice);
}

int cpu_sampler_join(struct cpu_sampler *sampler, uint64_t pid, struct cpu_client *client) {
    nt_map_entry *entry = nt_map_insert(&sampler->clients, pid);

    if (entry)
        entry->pointer = client;
    return entry ? 0 : -ENOMEM;
}

void cpu_sampler_leave(struct cpu_sampler *sampler, uint64_t pid, const struct cpu_client *client) {
    if (nt_map_get(&sampler->clients, pid) == client)
        nt_map_remove(&sampler->clients, pid);
}

static void drain_if_due(struct cpu_sampler *sampler, int64_t time) {
    if (!sampler->namer->running)
        return;
    /* A new inspector gets a moment to learn the processes' maps, by which it unwinds. */
    if (sampler->generation != sampler->namer->generation) {
        sampler->generation = sampler->namer->generation;
        sampler->drain_asked = 0;
        sampler->drain_due = time + DRAIN_INTERVAL;
    }
    if (sampler->drain_asked || time < sampler->drain_due)
        return;
    sampler->drain_asked = time;
    sampler->drain_due = time + DRAIN_INTERVAL;
    namer_send(sampler->namer, MESSAGE_DRAIN, 0, (nt_span){0});
}

void cpu_sampler_hurry(struct cpu_sampler *sampler, int64_t time) {
    sampler->drain_due = time;
    drain_if_due(sampler, time);
}

int64_t cpu_sampler_tick(struct cpu_sampler *sampler, int64_t hold_back, int64_t time) {
    /* The first process to be sampled gets a moment for its maps to be learned too. */
    if (!sampler->clients.count) {
        sampler->drain_due = time + DRAIN_INTERVAL;
        return INT64_MAX;
    }
    drain_if_due(sampler, time);
    return NT_MAX(sampler->drained, time - NT_MAX(hold_back, DRAIN_PATIENCE));
}

void cpu_sampler_log_cause(struct cpu_sampler *sampler) {
    struct unsupported lack = cpu_sampler_lack(sampler, NULL);

    if (cpu_lack_is_total(lack) && !sampler->announced)
        log_warning("no CPU samples are recorded, since %s. %s", lack.reason, lack.advice);
    sampler->announced |= cpu_lack_is_total(lack);
}

const char *cpu_sampler_cause(const struct cpu_sampler *sampler) {
    return causes[sampler->status.cause].word;
}

struct unsupported cpu_sampler_lack(const struct cpu_sampler *sampler, const struct facts *facts) {
    const struct cpu_status *status = &sampler->status;

    if (status->cause != CPU_AVAILABLE)
        return (struct unsupported){NT_FEATURE_CPU,
                                    status->cause == CPU_FAILED ? sampler->reason
                                                                : causes[status->cause].reason,
                                    .advice = causes[status->cause].advice};
    if (facts && !facts->numbers.pid)
        return (struct unsupported){
            NT_FEATURE_CPU, "CPU samples need its pid, which the daemon's PID namespace hides",
            .advice = "Run the daemon on the host, or share the PID namespace with it."};
    if (!status->has_kernel)
        return (struct unsupported){NT_FEATURE_KERNEL_CPU,
                                    "this user may not sample the CPU time spent in the kernel",
                                    .advice = "Run it as root."};
    if (status->missing_cpus)
        return (struct unsupported){
            NT_FEATURE_ALL_CPUS,
            "CPUs that came online after the daemon's start, as after a suspend, are not sampled",
            .advice = "Restart the daemon."};
    return (struct unsupported){0};
}
