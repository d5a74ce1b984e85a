#include "daemon/core/actions.h"

#include <stdio.h>

#include "daemon/base/log.h"
#include "daemon/process/process.h"
#include "os/now.h"

static struct process *find_recorded(struct core *core, const nt_process *merged) {
    return nt_map_get(&core->processes.recorded, merged->serial);
}

static int burst(void *core, const conf_trigger *trigger, const nt_process *merged,
                 nt_error *error) {
    struct process *process = find_recorded(core, merged);
    char name[SESSION_NAME_SIZE];

    if (!process)
        return nt_fail(error, -ESRCH, "the process is gone");
    snprintf(name, sizeof(name), "trigger %s", trigger->section.name);
    return process_add(process, SESSION_TRIGGER, name, &trigger->providers, trigger->duration,
                       error);
}

static int take_heap(void *context, const conf_trigger *trigger, const nt_process *merged,
                     nt_error *error) {
    struct core *core = context;
    struct process *process = find_recorded(core, merged);
    struct heap_order order = {NT_CAUSE_TRIGGER, .socket = -1, .pin = trigger->snapshot};

    if (!process || !process_is_attached(process))
        return nt_fail(error, -ESRCH, "the process is gone");
    if (process->history.heap_taken && now() - process->history.heap_taken < trigger->heap_cooldown)
        return nt_fail(error, -EAGAIN, "the last was within heap_cooldown");
    snprintf(order.reason, sizeof(order.reason), "trigger %s", trigger->section.name);
    return heap_snapshots_begin(&core->heap_snapshots, process, &order, error);
}

static int pin(void *context, nt_interval window, const char *title) {
    struct core *core = context;

    return maintenance_snapshot(&core->maintenance, window.from, window.until, title, NULL, NULL);
}

static void announce(void *context, nt_process *process, const nt_recorder_event *event,
                     const char *title) {
    struct core *core = context;

    log_write(LOG_NOTICE, process->identity.pid, "%s; %s", title, event->action);
    recorder_emit(&core->recorder, process, event);
}

static void note_stall(void *core, const nt_process *merged, enum stall stall, const char *reason) {
    struct process *process = find_recorded(core, merged);

    if (process)
        recording_note_stall(process->recording, stall, reason);
}

static void note_memory(void *core, const nt_process *merged, enum burst_cause cause,
                        const char *reason) {
    struct process *process = find_recorded(core, merged);

    if (process)
        recording_note_memory(process->recording, cause, reason);
}

void actions_run(struct core *core) {
    watch_advance(&core->watch, core->recorder.watermark);
    stalls_act(&core->watch.stalls, note_stall, core);
    heaps_act(&core->watch.heaps, note_memory, core);
    triggers_act(&core->watch.triggers, core->config,
                 (struct trigger_actions){burst, take_heap, pin, announce, core}, now());
}
