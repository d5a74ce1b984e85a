/*
 * CPU samples and requests each travel through profiles and unions as one provider, so that
 * triggers, duty cycles and the budget need nothing more for them. Here the one for requests
 * becomes a session of the real providers. Those never mix with the same providers asked for by
 * name, which have stacks and no budget.
 */
#include "daemon/process/plan.h"

#include <stdio.h>

#include "lib/decode/ids.h"

/* Loads carry a method's name only at level 5, and do not come at all below it. */
#define NAMES_KEYWORDS (NT_KEYWORD_LOADER | NT_KEYWORD_JIT)

/* OMIT_VERBOSE lists what level 5 adds to these. */
#define DEFAULT_KEYWORDS                                                                           \
    (NT_KEYWORD_GC | NT_KEYWORD_CONTENTION | NT_KEYWORD_EXCEPTION | NT_KEYWORD_THREADING)

/* Every new thread writes events under each of these. */
#define THREAD_KEYWORDS (NT_KEYWORD_THREADING | NT_KEYWORD_CONTENTION)

/* The keywords that can have a session of their own, so that they can be shed alone. */
static const struct {
    uint64_t keyword;
    const char *name;
} keyword_parts[] = {
    {NT_KEYWORD_EXCEPTION, "exceptions"},
    {NT_KEYWORD_THREADING, "threads"},
    {NT_KEYWORD_CONTENTION, "contention"},
    {NT_KEYWORD_GC, "gc"},
};

/* One choice of providers, while it is split into sessions. */
struct split {
    struct planner *planner;
    struct session_plan plan; /* What its sessions have in common. */
    int64_t time;
    bool group_name_taken;
    conf_provider shared; /* The runtime's keywords and level in the sessions that share. */
};

/* The first session of that kind that is not retired, or NULL. */
static struct session *find_of_kind(const struct scheduler *scheduler, enum session_kind kind) {
    NT_LIST_FOR_EACH (struct session, session, &scheduler->sessions, link)
        if (session->plan.kind == kind && !session->retired)
            return session;
    return NULL;
}

static bool is_runtime_alone(const conf_providers *providers) {
    return providers->count == 1 && conf_providers_find(providers, NT_NAME_RUNTIME);
}

/* The first part goes by the name of the group, unless it has its `own_name`. */
static int want_part(struct split *split, const conf_providers *providers, const char *part,
                     bool own_name) {
    const conf_decision *decision = split->planner->decision;
    const conf_provider *runtime = conf_providers_find(providers, NT_NAME_RUNTIME);
    struct session_plan plan = split->plan;
    bool baseline = plan.kind == SESSION_BASELINE;
    bool exceptions = is_runtime_alone(providers) && runtime->keywords == NT_KEYWORD_EXCEPTION;

    if (!providers->count)
        return 0;
    if (own_name && baseline)
        snprintf(plan.name, sizeof(plan.name), "%s", part);
    else if (own_name || split->group_name_taken)
        snprintf(plan.name, sizeof(plan.name), "%.52s %.42s", plan.group, part);
    else
        memcpy(plan.name, plan.group, sizeof(plan.name));
    split->group_name_taken |= !own_name;

    plan.providers = *providers;
    plan.rate = exceptions ? decision->exception_rate : decision->rate;
    plan.has_exception_rate = exceptions;
    plan.omissions = exceptions ? OMIT_HANDLING : 0;
    plan.shares = baseline && is_runtime_alone(providers);
    /* Only the default profile is filtered. Keywords that were asked for by name are not. */
    if (baseline && (decision->budgeted_keywords & THREAD_KEYWORDS) == THREAD_KEYWORDS)
        plan.omissions |= OMIT_THREADS;
    if (plan.shares) {
        split->shared.keywords |= runtime->keywords;
        split->shared.level = runtime->level;
    }
    return scheduler_want(split->planner->scheduler, &plan, split->time);
}

/*
 * CPU samples at the normal rate come with a choice that is mainly about other things, so that goes
 * on where they are off or cannot be had. Any others were asked for by name, and fail aloud.
 */
static bool wants_cpu(struct planner *planner, const conf_providers *providers,
                      const conf_provider *cpu) {
    if (conf_provider_is_fast_cpu(cpu) || providers->count == 1)
        return true;
    planner->cpu_left_out |= planner->decision->cpu_samples && planner->no_cpu;
    return planner->decision->cpu_samples && !planner->no_cpu;
}

bool plan_has_requests(const struct planner *planner, const conf_providers *choice) {
    const conf_provider *asked = conf_providers_find(choice, CONF_REQUESTS_PROVIDER);

    return asked && !planner->no_requests && (!asked->budgeted || planner->decision->requests);
}

/*
 * Most processes have no requests, so those of the default begin in the stream that is there
 * anyway. Nobody needs their stacks, but they get them there. `plan` has all else that the session
 * needs.
 */
static int want_requests(const struct planner *planner, struct session_plan plan,
                         const conf_providers *choice, int64_t time) {
    NT_CLEANUP(conf_providers_deinit) conf_providers providers = {0};
    const conf_provider *asked = conf_providers_find(choice, CONF_REQUESTS_PROVIDER);

    if (!plan_has_requests(planner, choice))
        return 0;
    if (conf_providers_parse(&providers, conf_request_providers, NULL) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < providers.count; i++)
        providers.items[i].no_stacks = true;
    if (plan.kind == SESSION_BASELINE)
        snprintf(plan.name, sizeof(plan.name), PLAN_REQUESTS_SESSION);
    else if (choice->count > 1)
        snprintf(plan.name, sizeof(plan.name), "%.80s " PLAN_REQUESTS_SESSION, plan.group);
    else
        memcpy(plan.name, plan.group, sizeof(plan.name));
    plan.providers = providers;
    plan.rate = planner->decision->rate;
    plan.omissions = OMIT_REQUEST_DETAILS;
    plan.priced_requests = plan.kind == SESSION_BASELINE && asked->budgeted;
    plan.shares = plan.priced_requests && !planner->requests_apart;
    return scheduler_want(planner->scheduler, &plan, time);
}

/*
 * Exceptions go apart, so that a storm can be shed alone. So does each provider that keeps one
 * state for the process, since it has to be restarted after other tools, and those without stacks.
 */
static int want_split(struct split *split, const conf_providers *providers, uint64_t apart) {
    NT_CLEANUP(conf_providers_deinit) conf_providers with_stacks = {0};
    NT_CLEANUP(conf_providers_deinit) conf_providers without_stacks = {0};
    const conf_provider *runtime = conf_providers_find(providers, NT_NAME_RUNTIME);
    conf_provider *cpu = conf_providers_find(providers, NT_NAME_UNIVERSAL_EVENTS);
    int r = 0;

    apart = runtime ? (apart | NT_KEYWORD_EXCEPTION) & runtime->keywords : 0;
    for (size_t i = 0; i < providers->count && r >= 0; i++) {
        conf_provider provider = providers->items[i];

        if (&providers->items[i] == runtime && apart && !(provider.keywords &= ~apart))
            continue;
        if (!conf_provider_is_shared(&provider) && !conf_provider_is_cpu(&provider) &&
            !conf_provider_is_requests(&provider))
            r = conf_providers_merge(provider.no_stacks ? &without_stacks : &with_stacks,
                                     &(conf_providers){&provider, 1, 1});
    }
    if (r >= 0)
        r = want_part(split, &with_stacks, "", false);
    if (r >= 0)
        r = want_part(split, &without_stacks, "without stacks", false);
    for (size_t i = 0; i < providers->count && r >= 0; i++)
        if (conf_provider_is_shared(&providers->items[i]))
            r = want_part(split, &(conf_providers){&providers->items[i], 1, 1},
                          providers->items[i].name, false);
    for (size_t i = 0; i < NT_COUNT(keyword_parts) && r >= 0; i++) {
        if (!runtime || !(apart & keyword_parts[i].keyword))
            continue;

        conf_provider part = *runtime;
        part.keywords = keyword_parts[i].keyword;
        r = want_part(split, &(conf_providers){&part, 1, 1}, keyword_parts[i].name, true);
    }
    if (r >= 0)
        r = want_requests(split->planner, split->plan, providers, split->time);
    if (r >= 0 && cpu && wants_cpu(split->planner, providers, cpu))
        r = want_part(split, &(conf_providers){cpu, 1, 1}, PLAN_CPU_SESSION,
                      providers->count > 1 || split->plan.kind == SESSION_BASELINE);
    return r;
}

/*
 * A stream has one level for all its keywords, and level 5 adds events that nobody wants. Those of
 * the default keywords are filtered where the runtime can, and elsewhere are paid for until
 * cost_wants_names_apart() says that they have cost enough.
 */
static int want_names(const struct planner *planner, const conf_provider *shared, int64_t time) {
    static char runtime[] = NT_NAME_RUNTIME;
    conf_provider provider = {
        .name = runtime, .keywords = NAMES_KEYWORDS, .level = NT_LEVEL_VERBOSE};
    struct session_plan plan = {
        SESSION_NAMES, "names", "names", {&provider, 1, 1}, .rate = planner->decision->rate};

    plan.shares =
        shared->level == NT_LEVEL_VERBOSE ||
        (shared->level == NT_LEVEL_INFORMATIONAL &&
         !(shared->keywords & ~(planner->names_apart ? NT_KEYWORD_EXCEPTION : DEFAULT_KEYWORDS)));
    return scheduler_want(planner->scheduler, &plan, time);
}

/* The runtime's providers of a cycle have one session, whatever they are. */
static int want_cycle(struct planner *planner, const conf_cycle *cycle, int64_t time) {
    NT_CLEANUP(conf_providers_deinit) conf_providers events = {0};
    conf_provider *cpu = conf_providers_find(&cycle->providers, NT_NAME_UNIVERSAL_EVENTS);
    struct session_plan plan = {.kind = SESSION_CYCLE,
                                .rate = planner->decision->rate,
                                .duration = cycle->duration,
                                .every = cycle->every};
    int r = 0;

    snprintf(plan.name, sizeof(plan.name), "profile %s", cycle->name);
    memcpy(plan.group, plan.name, sizeof(plan.group));
    for (size_t i = 0; r >= 0 && i < cycle->providers.count; i++)
        if (&cycle->providers.items[i] != cpu &&
            !conf_provider_is_requests(&cycle->providers.items[i]))
            r = conf_providers_merge(&events, &(conf_providers){&cycle->providers.items[i], 1, 1});
    plan.providers = events;
    if (r >= 0 && events.count)
        r = scheduler_want(planner->scheduler, &plan, time);
    if (r >= 0)
        r = want_requests(planner, plan, &cycle->providers, time);
    if (r < 0 || !cpu || !wants_cpu(planner, &cycle->providers, cpu))
        return r;
    if (events.count)
        snprintf(plan.name, sizeof(plan.name), "profile %s " PLAN_CPU_SESSION, cycle->name);
    plan.providers = (conf_providers){cpu, 1, 1};
    return scheduler_want(planner->scheduler, &plan, time);
}

int plan_configured(struct planner *planner, int64_t time) {
    const conf_decision *decision = planner->decision;
    struct split split = {planner, {.kind = SESSION_BASELINE, .group = "baseline"}, .time = time};

    NT_LIST_FOR_EACH (struct session, session, &planner->scheduler->sessions, link)
        session->wanted = false;
    planner->cpu_left_out = false;

    int r = want_split(&split, &decision->providers, planner->apart);
    if (r >= 0)
        r = want_names(planner, &split.shared, time);
    for (size_t i = 0; r >= 0 && i < decision->cycles.count; i++)
        r = want_cycle(planner, &decision->cycles.items[i], time);
    NT_LIST_FOR_EACH (struct session, session, &planner->scheduler->sessions, link)
        if (!session->wanted && session_policy(session)->configured)
            scheduler_retire(planner->scheduler, session, "the configuration changed", time);
    return NT_MIN(r, 0);
}

int plan_added(struct planner *planner, enum session_kind kind, const char *group,
               const conf_providers *providers, int64_t duration, int64_t time) {
    struct split split = {planner, {.kind = kind, .duration = duration}, .time = time};

    snprintf(split.plan.group, sizeof(split.plan.group), "%s", group);

    int r = want_split(&split, providers, 0);
    if (r >= 0 && !find_of_kind(planner->scheduler, SESSION_NAMES))
        r = want_names(planner, &split.shared, time);
    return NT_MIN(r, 0);
}

static struct session *find_alone(const struct scheduler *scheduler, uint64_t keyword) {
    NT_LIST_FOR_EACH (struct session, session, &scheduler->sessions, link)
        if (session->plan.kind == SESSION_BASELINE && !session->retired &&
            is_runtime_alone(&session->plan.providers) &&
            session->plan.providers.items[0].keywords == keyword)
            return session;
    return NULL;
}

struct session *plan_set_apart(struct planner *planner, uint64_t keyword, int64_t time) {
    struct session *session = find_alone(planner->scheduler, keyword);

    /* Without a baseline, the configured sessions have been retired and must not come back. */
    if (session || !find_of_kind(planner->scheduler, SESSION_BASELINE))
        return session;
    planner->apart |= keyword;
    plan_configured(planner, time);
    return find_alone(planner->scheduler, keyword);
}

void plan_set_names_apart(struct planner *planner, int64_t time) {
    const struct session *names = find_of_kind(planner->scheduler, SESSION_NAMES);

    planner->names_apart = true;
    if (names && names->plan.shares)
        want_names(planner, &(conf_provider){0}, time);
}

struct session *plan_set_requests_apart(struct planner *planner, int64_t time) {
    const struct session *requests = scheduler_find(planner->scheduler, PLAN_REQUESTS_SESSION);

    planner->requests_apart = true;
    if (requests && requests->plan.shares)
        want_requests(planner, requests->plan, &planner->decision->providers, time);
    return scheduler_find(planner->scheduler, PLAN_REQUESTS_SESSION);
}
