/*
 * [trigger NAME]. A trigger has its own count and cooldown for each service. It is noticed while
 * the merger hands out a record, when nothing may be queued, so it acts at the next tick. It reads
 * no clock, and its owner carries out the actions.
 *
 * The pauses of the runtime's sampler and of a heap snapshot are no GC pauses to a trigger. One on
 * CPU or memory counts once for each stay above its threshold.
 */
#pragma once

#include "conf/trigger.h"
#include "lib/base/dict.h"
#include "rules/occurrence.h"

/* Zeroed, it is ready. */
struct triggers {
    nt_dict states; /* They go by the names of trigger and service, to outlast a reload. */
    NT_ARRAY(struct firing) due;
    uint64_t fired;
};

void triggers_deinit(struct triggers *triggers);

/* `occurrence` matches the trigger's condition. */
void triggers_notice(struct triggers *triggers, const conf_trigger *trigger,
                     const struct occurrence *occurrence);

struct trigger_actions {
    /* Records the trigger's providers too, for its duration. Explains a refusal. */
    int (*burst)(void *context, const conf_trigger *trigger, const nt_process *process,
                 nt_error *error);
    /* Has a heap snapshot taken if there turns out to be room. Explains any other refusal. */
    int (*take_heap)(void *context, const conf_trigger *trigger, const nt_process *process,
                     nt_error *error);
    /* Pins the files of that time. */
    int (*pin)(void *context, nt_interval window, const char *title);
    /* Says what was done, to the file and to the log. */
    void (*announce)(void *context, nt_process *process, const nt_recorder_event *event,
                     const char *title);
    void *context;
};

void triggers_act(struct triggers *triggers, const conf *config, struct trigger_actions actions,
                  int64_t time);
