#include "daemon/watch/triggers.h"

#include <inttypes.h>

#include "lib/base/units.h"
#include "lib/decode/layout.h"

/* Processes choose their own names, so there could be any number of services. */
#define STATES_MAX 4096

/* A burst takes up to this long to start and to drain, and the snapshot must hold its end. */
#define BURST_MARGIN NT_SECOND

/* A snapshot lasts at least this much longer, so that it holds its own Trigger event. */
#define EVENT_MARGIN (100 * NT_MILLISECOND)

struct state {
    int64_t cool_at;
    int64_t second; /* There have been `count` occurrences in the second from this time. */
    uint64_t count;
    bool routine;  /* It last fired for no more than the usual starvation of a start-up. */
    int64_t began; /* This is when the cause of that firing began. */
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

/* The reason has no message or field, since more people can read the log than the traces. */
static char *reason_for(const conf_trigger *trigger, const struct occurrence *occurrence) {
    nt_buf reason = {0};

    if (occurrence->on == CONF_ON_EXCEPTION && trigger->rate > 1) {
        nt_buf_printf(&reason, "%" PRIu64 " exceptions in a second, the last ", trigger->rate);
        nt_buf_put_span(&reason, occurrence->derived->exception.type);
    } else if (occurrence->on == CONF_ON_EXCEPTION) {
        nt_buf_put_span(&reason, occurrence->derived->exception.type);
    } else if (occurrence->on == CONF_ON_EVENT || occurrence->on == CONF_ON_LOG) {
        nt_buf_printf(&reason, "%s/", occurrence->derived->record->metadata->provider);
        nt_layout_put_name(&reason, occurrence->derived->record->metadata);
    } else {
        occurrence_describe(occurrence, &reason);
    }
    return nt_buf_steal_text(&reason);
}

void triggers_notice(struct triggers *triggers, const conf_trigger *trigger,
                     const struct occurrence *occurrence) {
    nt_process *process = nt_derived_process(occurrence->derived);
    struct state *state = state_of(triggers, trigger->section.name, nt_process_name(process));
    int64_t time = nt_derived_end(occurrence->derived);
    int64_t began = occurrence->derived->began;
    bool routine = occurrence->on == CONF_ON_STARVATION && occurrence->derived->pool.routine;

    if (!state)
        return;

    /* The usual starvation of a start-up must not put a later, real one in its cooldown. */
    if (state->routine && !routine) {
        state->routine = false;
        state->cool_at = began == state->began ? state->cool_at : time;
    }
    if (time < state->cool_at)
        return;
    if (time - state->second >= NT_SECOND)
        *state = (struct state){.second = time};
    if (++state->count < trigger->rate)
        return;
    *state = (struct state){
        .cool_at = time + NT_MAX(trigger->cooldown, NT_SECOND), .routine = routine, .began = began};

    struct firing firing = {strdup(trigger->section.name), reason_for(trigger, occurrence),
                            nt_process_ref(process), began, time};
    if (!firing.name || !firing.reason || !NT_ARRAY_PUSH(&triggers->due, firing))
        firing_deinit(&firing);
}

static void fire(const conf_trigger *trigger, const struct firing *firing,
                 struct trigger_actions actions, int64_t time) {
    NT_CLEANUP(nt_buf_deinit) nt_buf action = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf title = {0};
    nt_interval window = {firing->start - trigger->before,
                          NT_MAX(firing->end + trigger->after, time + EVENT_MARGIN)};
    char text[NT_UNITS_TEXT_SIZE];
    nt_error error;

    nt_buf_printf(&title, "trigger %s: %s (pid %" PRIu64 "): %s", firing->name,
                  nt_process_name(firing->process), firing->process->identity.pid, firing->reason);
    if (trigger->providers.count &&
        actions.burst(actions.context, trigger, firing->process, &error) < 0) {
        nt_buf_printf(&action, "no burst (%s)", error.message);
    } else if (trigger->providers.count) {
        nt_buf_printf(&action, "burst of %s", nt_format_duration(trigger->duration, text));
        window.until = NT_MAX(window.until, time + trigger->duration + BURST_MARGIN);
    }
    if (trigger->heap_snapshot) {
        nt_buf_put_text(&action, action.size ? ", " : "");
        if (actions.take_heap(actions.context, trigger, firing->process, &error) < 0)
            nt_buf_printf(&action, "no heap snapshot (%s)", error.message);
        else
            nt_buf_put_text(&action, "heap snapshot if there is room");
    }
    if (trigger->snapshot) {
        int r = actions.pin(actions.context, window, nt_buf_text(&title));

        nt_buf_printf(&action, "%s%s", action.size ? ", " : "",
                      r < 0 ? "no snapshot (too many are under way)" : "snapshot");
    }
    actions.announce(actions.context, firing->process,
                     &(nt_recorder_event){.kind = NT_RECORDER_TRIGGER,
                                          .name = firing->name,
                                          .reason = firing->reason,
                                          .action = nt_buf_text(&action)},
                     nt_buf_text(&title));
}

void triggers_act(struct triggers *triggers, const conf *config, struct trigger_actions actions,
                  int64_t time) {
    for (size_t i = 0; i < triggers->due.count; i++) {
        struct firing *firing = &triggers->due.items[i];
        const conf_trigger *trigger = conf_find(config, &conf_trigger_kind, firing->name);

        if (trigger) {
            fire(trigger, firing, actions, time);
            triggers->fired++;
        }
        firing_deinit(firing);
    }
    triggers->due.count = 0;
}
