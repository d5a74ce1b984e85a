#include "rules/matcher.h"

#define OCCASION(on) (1U << (on))

/* This many rules are matched once for each type of event, and the others for each event. */
#define RULES_REMEMBERED 64

#define PEEK_INTERVAL (250 * NT_MILLISECOND)

/* This is kept for each process that a rule on its CPU or its memory has seen. */
struct levels {
    uint64_t generation;
    struct level by_rule[];
};

struct rule {
    const conf_section *section;
    const conf_condition *when;
};

static bool asks_for(struct matcher *matcher, size_t index, nt_metadata *metadata) {
    const struct rule *rules = matcher->rules.items;
    typeof(*matcher->types) *type =
        &matcher->types[(uintptr_t)metadata / sizeof(*metadata) % MATCHER_TYPES_KEPT];

    if (index >= RULES_REMEMBERED)
        return occurrence_is_event_of(metadata, rules[index].when);
    if (type->metadata != metadata) {
        nt_metadata_unref(type->metadata);
        type->metadata = nt_metadata_ref(metadata);
        type->rules = 0;
        for (size_t i = 0; i < NT_MIN(matcher->rules.count, RULES_REMEMBERED); i++)
            type->rules |= (uint64_t)occurrence_is_event_of(metadata, rules[i].when) << i;
    }
    return type->rules >> index & 1;
}

static void announce(struct matcher *matcher, conf_occasion on, const nt_derived *derived) {
    bool crashed = on == CONF_ON_EXIT && matcher->crashed == nt_derived_process(derived)->serial &&
                   matcher->crash.kind == NT_RECORDER_CRASH;
    const struct occurrence occurrence = {on, derived, crashed ? &matcher->crash.crash : NULL};

    if (!(matcher->occasions & OCCASION(on)))
        return;
    for (size_t i = 0; i < matcher->rules.count; i++) {
        const struct rule *rule = &matcher->rules.items[i];

        if (rule->when->on != on ||
            (on == CONF_ON_EVENT && !asks_for(matcher, i, derived->record->metadata)) ||
            !occurrence_matches(&occurrence, rule->when))
            continue;
        matcher->on_match(matcher->context, rule->section, &occurrence);
    }
}

static int watch_level(struct matcher *matcher, void **state, conf_occasion on,
                       nt_derived reading) {
    const struct occurrence occurrence = {on, &reading, NULL};
    struct levels *levels = *state;

    if (!(matcher->occasions & OCCASION(on)))
        return 0;
    if (!levels || levels->generation != matcher->generation) {
        free(levels);
        *state = levels = calloc(1, sizeof(*levels) + matcher->rules.count * sizeof(struct level));
        if (!levels)
            return -ENOMEM;
        levels->generation = matcher->generation;
    }
    /* The host's memory stands in for a limit that is unknown, since the true one is no higher. */
    if (on == CONF_ON_MEMORY &&
        (!reading.memory.limit || reading.memory.limit > matcher->host_memory))
        reading.memory.limit = matcher->host_memory;
    for (size_t i = 0; i < matcher->rules.count; i++) {
        const struct rule *rule = &matcher->rules.items[i];

        if (rule->when->on == on && occurrence_matches(&occurrence, rule->when) &&
            occurrence_reaches_level(&reading, rule->when, &levels->by_rule[i]))
            matcher->on_match(matcher->context, rule->section, &occurrence);
    }
    return 0;
}

static void forget(void *context NT_UNUSED, void *state) {
    free(state);
}

/* Keeps a crash for the Exit that comes next. */
static int keep_crash(struct matcher *matcher, const nt_record *record) {
    int r = nt_recorder_event_read(record->metadata, nt_record_payload(record),
                                   &matcher->crash_texts, &matcher->crash);

    matcher->crashed = nt_record_process(record)->serial;
    if (r <= 0)
        matcher->crash = (nt_recorder_event){0};
    return NT_MIN(r, 0);
}

static int notice(void *context, void **state, const nt_derived *derived) {
    if (derived->kind == NT_USAGE || derived->kind == NT_MEMORY)
        return watch_level(context, state, derived->kind == NT_USAGE ? CONF_ON_CPU : CONF_ON_MEMORY,
                           *derived);
    if (derived->kind == NT_CRASH)
        return keep_crash(context, derived->record);
    /* A trigger must not answer the pause of a heap snapshot with another. */
    if (derived->kind == NT_GC_PAUSE && derived->gc.for_heap_snapshot)
        return 0;
    if (derived->kind == NT_GC_PAUSE)
        announce(context, CONF_ON_GC_PAUSE, derived);
    else if (derived->kind == NT_EXCEPTION)
        announce(context, CONF_ON_EXCEPTION, derived);
    else if (derived->kind == NT_STARVATION)
        announce(context, CONF_ON_STARVATION, derived);
    else if (derived->kind == NT_LOCK_WAIT)
        announce(context, CONF_ON_LOCK_WAIT, derived);
    else if (derived->kind == NT_REQUEST)
        announce(context, CONF_ON_SLOW_REQUEST, derived);
    else if (derived->recorder->kind == NT_RECORDER_EXIT &&
             (derived->recorder->code || strcmp(derived->recorder->reason, NT_EXIT_EXITED) != 0))
        announce(context, CONF_ON_EXIT, derived);
    return 0;
}

static int take(void *context, void **state NT_UNUSED, const nt_record *record,
                nt_error *error NT_UNUSED) {
    struct matcher *matcher = context;

    /* A trigger's own event must not fire it again. */
    if (!record->metadata ||
        (nt_record_is_from_recorder(record) && record->metadata->event_id == NT_RECORDER_TRIGGER))
        return 0;

    nt_derived event = nt_derived_until(NT_DERIVED_KINDS, record->time, record);
    event.stack = record->stack;
    announce(matcher, CONF_ON_EVENT, &event);
    if ((matcher->occasions & OCCASION(CONF_ON_LOG)) && occurrence_is_log(record->metadata) &&
        !occurrence_repeats_log(&matcher->recent_logs, record))
        announce(matcher, CONF_ON_LOG, &event);
    return 0;
}

bool matcher_add(struct matcher *matcher, const conf_section *section, const conf_condition *when) {
    if (!NT_ARRAY_PUSH(&matcher->rules, (struct rule){section, when}))
        return false;
    matcher->occasions |= OCCASION(when->on);
    if (when->on == CONF_ON_EVENT || when->on == CONF_ON_LOG)
        matcher->subscriber.take = take;
    return true;
}

void matcher_clear(struct matcher *matcher) {
    for (size_t i = 0; i < MATCHER_TYPES_KEPT; i++) {
        nt_metadata_unref(matcher->types[i].metadata);
        matcher->types[i].metadata = NULL;
    }
    matcher->rules.count = 0;
    matcher->occasions = 0;
    matcher->generation++;
    matcher->subscriber.take = NULL;
}

void matcher_init(struct matcher *matcher, nt_analysis *analysis, uint64_t host_memory,
                  matcher_match_fn *on_match, void *context) {
    *matcher = (struct matcher){
        .subscriber = {.wanted = NT_WANT(NT_GC_PAUSE) | NT_WANT(NT_EXCEPTION) |
                                 NT_WANT(NT_STARVATION) | NT_WANT(NT_CRASH) | NT_WANT(NT_RECORDER) |
                                 NT_WANT(NT_LOCK_WAIT) | NT_WANT(NT_USAGE) | NT_WANT(NT_MEMORY) |
                                 NT_WANT(NT_REQUEST),
                       .peeks = true,
                       .context = matcher,
                       .notice = notice,
                       .forget = forget},
        .analysis = analysis,
        .on_match = on_match,
        .context = context,
        .host_memory = host_memory,
    };
    nt_analysis_subscribe(analysis, &matcher->subscriber);
}

void matcher_deinit(struct matcher *matcher) {
    matcher_clear(matcher);
    nt_buf_deinit(&matcher->crash_texts);
    free(matcher->rules.items);
}

void matcher_advance(struct matcher *matcher, int64_t time) {
    /* The times of files can step back with the clock. */
    if (llabs(time - matcher->peeked) < PEEK_INTERVAL)
        return;
    matcher->peeked = time;
    nt_analysis_peek(matcher->analysis, time);
}
