#include "daemon/watch/watch.h"

#include "lib/analysis/tracker.h"

#define OCCASION(on) (1U << (on))
#define ANY_EVENT (OCCASION(CONF_ON_EVENT) | OCCASION(CONF_ON_LOG))

/* As many as `watched.rules` in an nt_metadata has bits. */
#define RULES_REMEMBERED 64

const int64_t watch_pause_bounds[WATCH_PAUSE_BOUNDS] = {
    NT_MILLISECOND,      5 * NT_MILLISECOND,   10 * NT_MILLISECOND,  25 * NT_MILLISECOND,
    50 * NT_MILLISECOND, 100 * NT_MILLISECOND, 250 * NT_MILLISECOND, 500 * NT_MILLISECOND,
    NT_SECOND,           5 * NT_SECOND,
};

/* One of the last two is set. */
struct rule {
    const conf_condition *when;
    const conf_trigger *trigger;
    const conf_forward *forward;
};

/* From a process's Attach to its Detach. */
struct subject {
    struct watch *watch;
    struct service_totals *totals;
    nt_tracker tracker;
};

/* Names are matched once for each type of event, unless there are very many rules. */
static bool asks_for(const struct watch *watch, size_t index, nt_metadata *metadata) {
    const struct rule *rules = watch->rules.items;

    if (index >= RULES_REMEMBERED)
        return occurrence_is_event_of(metadata, rules[index].when);
    if (metadata->watched.revision != watch->revision) {
        metadata->watched.revision = watch->revision;
        metadata->watched.rules = 0;
        for (size_t i = 0; i < NT_MIN(watch->rules.count, RULES_REMEMBERED); i++)
            metadata->watched.rules |= (uint64_t)occurrence_is_event_of(metadata, rules[i].when)
                                       << i;
    }
    return metadata->watched.rules >> index & 1;
}

static void announce(struct watch *watch, struct occurrence occurrence) {
    if (!(watch->occasions & OCCASION(occurrence.on)))
        return;
    occurrence.record = watch->record;
    for (size_t i = 0; i < watch->rules.count; i++) {
        const struct rule *rule = &watch->rules.items[i];

        if (rule->when->on != occurrence.on ||
            (occurrence.on == CONF_ON_EVENT && !asks_for(watch, i, watch->record->metadata)) ||
            !occurrence_matches(&occurrence, rule->when))
            continue;
        if (rule->trigger)
            triggers_notice(&watch->triggers, rule->trigger, &occurrence);
        else
            forwards_send(&watch->forwards, rule->forward, &occurrence,
                          watch->recorder->spool.clock);
    }
}

/* A process states its own durations, so their sum can be anything. */
static void add_time(int64_t *total, int64_t duration) {
    if (__builtin_add_overflow(*total, duration, total))
        *total = INT64_MAX;
}

static void count_pause(struct service_totals *totals, int64_t duration) {
    size_t bucket = 0;

    while (bucket < WATCH_PAUSE_BOUNDS && duration > watch_pause_bounds[bucket])
        bucket++;
    totals->pause_buckets[bucket]++;
    add_time(&totals->paused, duration);
}

static int notice(void *context, const nt_happening *happening) {
    struct subject *subject = context;
    struct service_totals *totals = subject->totals;
    struct occurrence occurrence = {.happening = happening};

    if (happening->kind == NT_LOCK_WAIT) {
        totals->lock_waits++;
        add_time(&totals->lock_waited, happening->duration);
        return 0;
    }
    if (happening->kind == NT_GC_PAUSE) {
        occurrence.on = CONF_ON_GC_PAUSE;
        count_pause(totals, happening->duration);
    } else if (happening->kind == NT_EXCEPTION) {
        occurrence.on = CONF_ON_EXCEPTION;
        totals->exceptions++;
    } else {
        occurrence.on = CONF_ON_STARVATION;
        totals->starvations++;
    }
    announce(subject->watch, occurrence);
    return 0;
}

static struct service_totals *totals_of(struct watch *watch, const char *service) {
    struct service_totals *totals = nt_dict_find(&watch->services, nt_span_of(service));

    if (totals)
        return totals;
    if (watch->services.count >= WATCH_SERVICES_MAX)
        service = WATCH_OTHER_SERVICES;
    return nt_dict_insert(&watch->services, nt_span_of(service), sizeof(*totals));
}

static void subject_free(struct subject *subject) {
    if (subject)
        nt_tracker_deinit(&subject->tracker);
    free(subject);
}

static void forget(struct watch *watch, const nt_process *process) {
    subject_free(nt_map_get(&watch->subjects, process->serial));
    nt_map_remove(&watch->subjects, process->serial);
}

static int meet(struct watch *watch, const nt_process *process) {
    struct subject *subject = calloc(1, sizeof(*subject));
    struct service_totals *totals = totals_of(watch, nt_process_name(process));

    forget(watch, process);

    nt_map_entry *entry =
        subject && totals ? nt_map_insert(&watch->subjects, process->serial) : NULL;
    if (!entry) {
        free(subject);
        return -ENOMEM;
    }
    subject->watch = watch;
    subject->totals = totals;
    subject->tracker.wanted = NT_WANT(NT_GC_PAUSE) | NT_WANT(NT_EXCEPTION) | NT_WANT(NT_LOCK_WAIT) |
                              NT_WANT(NT_STARVATION);
    subject->tracker.observer = (nt_observer){notice, subject};
    entry->pointer = subject;
    return 0;
}

static int take_story(struct watch *watch, const nt_record *record) {
    nt_story story;
    int r = nt_story_read(record->metadata, nt_record_payload(record), &watch->texts, &story);

    if (r <= 0)
        return r;
    if (story.kind == NT_STORY_ATTACH)
        return meet(watch, nt_record_process(record));
    if (story.kind == NT_STORY_DETACH)
        forget(watch, nt_record_process(record));
    if (story.kind == NT_STORY_EXIT && (story.code || strcmp(story.reason, NT_EXIT_EXITED) != 0))
        announce(watch, (struct occurrence){.on = CONF_ON_EXIT, .exit = &story});
    return 0;
}

static void take_event(struct watch *watch, const nt_metadata *metadata) {
    /* A trigger's own event must not fire it again. */
    if (metadata->known_provider != NT_PROVIDER_NETTRACED || metadata->event_id != NT_STORY_TRIGGER)
        announce(watch, (struct occurrence){.on = CONF_ON_EVENT});
    if ((watch->occasions & OCCASION(CONF_ON_LOG)) && occurrence_is_log(metadata))
        announce(watch, (struct occurrence){.on = CONF_ON_LOG});
}

static NT_NOINLINE int look_at(struct watch *watch, const nt_record *record, nt_error *error) {
    const nt_metadata *metadata = record->metadata;

    watch->record = record;
    if (metadata && (watch->occasions & ANY_EVENT))
        take_event(watch, metadata);
    if (nt_record_is_custom(record))
        return 0;

    struct subject *subject = nt_map_get(&watch->subjects, nt_record_process(record)->serial);
    int r = subject ? nt_tracker_take(&subject->tracker, record) : 0;
    if (r >= 0 && nt_record_is_story(record))
        r = take_story(watch, record);
    return r < 0 ? nt_fail_memory(error) : 0;
}

static int take(void *context, const nt_record *record, nt_error *error) {
    struct watch *watch = context;

    if (nt_record_is_custom(record) && !(watch->occasions & ANY_EVENT))
        return 0;
    return look_at(watch, record, error);
}

static bool add_rule(struct watch *watch, struct rule rule) {
    watch->occasions |= OCCASION(rule.when->on);
    return NT_ARRAY_PUSH(&watch->rules, rule);
}

int watch_configure(struct watch *watch, const conf *config) {
    bool ok = true;

    watch->rules.count = 0;
    watch->revision++;
    watch->occasions = 0;
    for (const conf_trigger *at = NULL; ok && (at = conf_next(config, &conf_trigger_kind, at));)
        ok = add_rule(watch, (struct rule){.when = &at->when, .trigger = at});
    for (const conf_forward *at = NULL; ok && (at = conf_next(config, &conf_forward_kind, at));)
        ok = add_rule(watch, (struct rule){.when = &at->when, .forward = at});
    if (!ok)
        watch->occasions = 0;
    return ok ? 0 : -ENOMEM;
}

int watch_init(struct watch *watch, struct recorder *recorder, const conf *config) {
    *watch = (struct watch){.recorder = recorder};
    recorder->observer = (nt_consumer){take, watch};
    return watch_configure(watch, config);
}

void watch_deinit(struct watch *watch) {
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&watch->subjects, entry));)
        subject_free(entry->pointer);
    nt_map_deinit(&watch->subjects);
    nt_dict_deinit(&watch->services);
    triggers_deinit(&watch->triggers);
    forwards_deinit(&watch->forwards);
    free(watch->rules.items);
    nt_buf_deinit(&watch->texts);
}
