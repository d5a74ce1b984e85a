#include "daemon/watch/triggers.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/base/log.h"
#include "daemon/base/now.h"
#include "daemon/process/session.h"
#include "lib/base/units.h"
#include "lib/decode/layout.h"

/* Processes choose their own names, so the number of services is not ours to trust. */
#define STATES_MAX 4096

/* For a burst to start and to drain, so that the snapshot holds its end. */
#define BURST_MARGIN NT_SECOND

/* A snapshot lasts at least this much longer, so that it holds the event that tells of it. */
#define TELLING_MARGIN (100 * NT_MILLISECOND)

struct state {
    int64_t cool_at;
    int64_t second; /* when the one began in which `count` occurrences came */
    uint64_t count;
};

struct firing {
    char *name;
    char *reason;
    nt_process *process;
    int64_t start, end;
};

static void firing_deinit(struct firing *firing) {
    free(firing->name);
    free(firing->reason);
    nt_process_unref(firing->process);
}

void triggers_deinit(struct triggers *triggers) {
    for (size_t i = 0; i < triggers->due.count; i++)
        firing_deinit(&triggers->due.items[i]);
    free(triggers->due.items);
    nt_dict_deinit(&triggers->states);
}

static struct state *state_of(struct triggers *triggers, const char *trigger, const char *service) {
    NT_CLEANUP(nt_buf_deinit) nt_buf key = {0};

    nt_buf_printf(&key, "%s\n%s", trigger, service);
    if (triggers->states.count >= STATES_MAX && !nt_dict_find(&triggers->states, nt_buf_span(&key)))
        nt_dict_remove(&triggers->states, nt_dict_next(&triggers->states, NULL));
    return key.failed ? NULL
                      : nt_dict_insert(&triggers->states, nt_buf_span(&key), sizeof(struct state));
}

/* It goes to the log, which more people can read than the traces: so no message or field. */
static char *reason_for(const conf_trigger *trigger, const struct occurrence *occurrence) {
    nt_buf reason = {0};

    if (occurrence->on == CONF_ON_EXCEPTION && trigger->rate > 1) {
        nt_buf_printf(&reason, "%" PRIu64 " exceptions in a second, the last ", trigger->rate);
        nt_buf_put_span(&reason, occurrence->happening->exception.type);
    } else if (occurrence->on == CONF_ON_EXCEPTION) {
        nt_buf_put_span(&reason, occurrence->happening->exception.type);
    } else if (occurrence->on == CONF_ON_EVENT || occurrence->on == CONF_ON_LOG) {
        nt_buf_printf(&reason, "%s/", occurrence->record->metadata->provider);
        nt_layout_put_name(&reason, occurrence->record->metadata);
    } else {
        occurrence_describe(occurrence, &reason);
    }
    return nt_buf_steal_text(&reason);
}

void triggers_notice(struct triggers *triggers, const conf_trigger *trigger,
                     const struct occurrence *occurrence) {
    nt_process *process = nt_record_process(occurrence->record);
    struct state *state = state_of(triggers, trigger->section.name, nt_process_name(process));
    int64_t time = occurrence->record->time;

    if (!state || time < state->cool_at)
        return;
    if (time - state->second >= NT_SECOND)
        *state = (struct state){.second = time};
    if (++state->count < trigger->rate)
        return;
    *state = (struct state){.cool_at = time + NT_MAX(trigger->cooldown, NT_SECOND)};

    struct firing firing = {strdup(trigger->section.name), reason_for(trigger, occurrence),
                            nt_process_ref(process), occurrence_start(occurrence), time};
    if (!firing.name || !firing.reason || !NT_ARRAY_PUSH(&triggers->due, firing))
        firing_deinit(&firing);
}

/* Returns whether the burst has begun. */
static bool start_burst(struct apps *apps, const conf_trigger *trigger, const nt_process *process,
                        nt_buf *action) {
    char name[SESSION_NAME_SIZE];
    char text[NT_UNITS_TEXT_SIZE];
    nt_error error;

    snprintf(name, sizeof(name), "trigger %s", trigger->section.name);
    NT_LIST_FOR_EACH (struct app, app, &apps->list, link) {
        if (app->process != process)
            continue;
        if (app_overlay(app, name, &trigger->providers, trigger->duration, &error) < 0) {
            nt_buf_printf(action, "no burst (%s)", error.message);
            return false;
        }
        nt_buf_printf(action, "burst of %s", nt_format_duration(trigger->duration, text));
        return true;
    }
    nt_buf_put_text(action, "no burst (the process is gone)");
    return false;
}

static void fire(struct apps *apps, struct keeper *keeper, const conf_trigger *trigger,
                 const struct firing *firing) {
    NT_CLEANUP(nt_buf_deinit) nt_buf action = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf title = {0};
    int64_t until = firing->end + trigger->after;

    nt_buf_printf(&title, "trigger %s: %s (pid %" PRIu64 "): %s", firing->name,
                  nt_process_name(firing->process), firing->process->identity.pid, firing->reason);
    if (trigger->providers.count && start_burst(apps, trigger, firing->process, &action))
        until = NT_MAX(until, now() + trigger->duration + BURST_MARGIN);
    if (trigger->snapshot) {
        int r =
            keeper_snapshot(keeper, firing->start - trigger->before,
                            NT_MAX(until, now() + TELLING_MARGIN), nt_buf_text(&title), NULL, NULL);
        nt_buf_printf(&action, "%s%s", action.size ? ", " : "",
                      r < 0 ? "no snapshot (too many are under way)" : "snapshot");
    }
    log_write(LOG_NOTICE, firing->process->identity.pid, "%s; %s", nt_buf_text(&title),
              nt_buf_text(&action));
    recorder_tell(apps->recorder, firing->process,
                  &(nt_story){.kind = NT_STORY_TRIGGER,
                              .name = firing->name,
                              .reason = firing->reason,
                              .action = nt_buf_text(&action)});
}

void triggers_act(struct triggers *triggers, struct apps *apps, struct keeper *keeper) {
    for (size_t i = 0; i < triggers->due.count; i++) {
        struct firing *firing = &triggers->due.items[i];
        const conf_trigger *trigger = conf_find(apps->config, &conf_trigger_kind, firing->name);

        if (trigger) {
            fire(apps, keeper, trigger, firing);
            triggers->fired++;
        }
        firing_deinit(firing);
    }
    triggers->due.count = 0;
}
