#include "daemon/process/cost.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/units.h"
#include "lib/decode/ids.h"
#include "lib/runtime/events.h"

/* Recent figures fade over this time, and so much of the CPU budget can be saved up. */
#define MEMORY_SPAN (30 * NT_SECOND)
#define MILLION 1e6

#define CPU_PAUSE_MIN (10 * NT_SECOND)
#define CPU_PAUSE_MAX (5 * NT_MINUTE)
#define CHURN_PAUSE_FIRST NT_MINUTE
#define CHURN_DOUBLINGS_MAX 6

/*
 * If a process keeps this much of a core busy, and all its requests would cost so many budgets,
 * then only a few of them can be had, and a short burst shows them well. Such requests are
 * rationed: they count several times, which leaves most of the budget for the costs that have no
 * price. It must also have been that busy for minutes, or a CPU burn would cut the evidence of
 * itself.
 */
#define BUSY_MIN 0.25
#define USUAL_SPAN (10 * NT_MINUTE)
#define RATIONED_BUDGETS_MIN 3
#define RATIONED_WEIGHT 4

/* A starved pool begins no request for SILENCE_MAX, or gets two new threads within GROWTH_SPAN. */
#define SILENCE_MAX (600 * NT_MILLISECOND)
#define GROWTH_SPAN (2 * NT_SECOND)

/*
 * The prices are in nanoseconds of the application's CPU, and docs/budget.md has their method.
 * Those of requests are rough.
 */
#define EVENT_PRICE 1500
#define FRAME_PRICE 230
#define METHOD_NAME_PRICE 6000
#define FIRST_EVENT_PRICE 70000
#define SAMPLE_PRICE 45000

/* An event of a request is written by managed code, which also keeps its activity id. */
#define REQUEST_EVENT_PRICE 500
#define REQUEST_STACK_PRICE 4000
#define FILTERED_CALL_PRICE 12000

/* A snapshot starts and ends a session and two threads. Its samples have the prices of events. */
#define SNAPSHOT_PRICE 2300000

/* An allocation burst does as much, with the reset after it. It may cost the budget of this long.
 */
#define BURST_PRICE SNAPSHOT_PRICE
#define BURST_SPAN (5 * NT_SECOND)

/* After this long without an event, the runtime's code for writing one has left the caches. */
#define COLD_AFTER (2 * NT_MILLISECOND)
#define COLD_PRICE 8000

/*
 * A throw's event runs much more code, so it matters more how much of that has left the caches. In
 * a service it costs this much times the root of the milliseconds since the last, up to a limit.
 */
#define THROW_PRICE 30000
#define THROW_GAP_MAX (20 * NT_MILLISECOND)

#define LEAK_PER_THREAD 700

/*
 * Past this many writers, each event costs the square of the excess times this price as well. It is
 * fitted to the slowdown of 200 and 400 threads that throw together.
 */
#define CROWD_MIN 64
#define CROWD_PRICE 1.5
#define WINDOW (100 * NT_MILLISECOND)

/* Linux may reuse a thread id after 32,768 others, so far fewer than that are remembered. */
#define THREADS_MAX 4096

/* A thread's entry holds a bit for each source that it has written, under its latest window. */
#define SOURCE_BITS 16

static const struct {
    uint64_t keywords;
    double leak_limit; /* The share of the memory budget at which it is dropped for good. */
} sources[COST_SOURCES] = {
    [COST_REQUESTS] = {0, 0.75},
    [COST_THREADS] = {NT_KEYWORD_THREADING, 0.75},
    [COST_CONTENTION] = {NT_KEYWORD_CONTENTION, 0.75},
    [COST_EXCEPTIONS] = {NT_KEYWORD_EXCEPTION, 0.875},
    [COST_GC] = {NT_KEYWORD_GC, 1},
    [COST_NAMES] = {NT_KEYWORD_LOADER | NT_KEYWORD_JIT, 0},
};

void cost_deinit(struct cost *cost) {
    nt_map_deinit(&cost->threads[0]);
    nt_map_deinit(&cost->threads[1]);
}

bool cost_set_limits(struct cost *cost, struct cost_limits limits) {
    if (memcmp(&limits, &cost->limits, sizeof(limits)) == 0)
        return false;
    cost->limits = limits;
    memset(cost->overspent, 0, sizeof(cost->overspent));
    memset(&cost->requests, 0, sizeof(cost->requests));
    cost->way.until = 0;
    return true;
}

/* An event that has several keywords stops only with the last of them. */
enum cost_source cost_source_of(const nt_metadata *metadata) {
    for (int source = COST_SOURCES - 1; source >= 0; source--)
        if (metadata->keywords & sources[source].keywords)
            return (enum cost_source)source;
    return COST_SOURCES;
}

static bool is_budgeted(const struct cost *cost, enum cost_source source) {
    if (source == COST_REQUESTS)
        return cost->limits.requests_droppable;
    if (source == COST_SAMPLES)
        return cost->limits.samples_droppable;
    return source < COST_NAMES && (cost->limits.droppable & sources[source].keywords);
}

/* In cores. */
static double cpu_budget(const struct cost *cost) {
    return (double)cost->limits.cpu / MILLION * NT_MAX(cost->busy, 0.5);
}

static double fading(const struct cost *cost, int64_t time) {
    return exp(-(double)NT_MAX(time - cost->time, 0) / MEMORY_SPAN);
}

static void advance(struct cost *cost, int64_t time) {
    if (time <= cost->time)
        return;

    double factor = fading(cost, time);
    for (size_t i = 0; i < COST_SOURCES; i++) {
        cost->recent_cpu[i] *= factor;
        cost->recent_leak_by[i] *= factor;
    }
    cost->recent_leak *= factor;

    double earned = cpu_budget(cost) * (double)(time - cost->time);
    for (size_t i = 0; i < COST_NAMES; i++)
        cost->overspent[i] = NT_MAX(cost->overspent[i] - earned, 0);
    cost->time = time;
}

void cost_take_usage(struct cost *cost, int64_t used, int64_t started, int64_t time) {
    int64_t since = cost->used_at ? cost->used_at : started;

    /* A shorter time says too little about how busy the process is. */
    if (time - since < NT_SECOND)
        return;
    advance(cost, time);
    cost->busy = (double)(used - cost->used) / (double)(time - since);

    double kept = cost->used_at ? exp(-(double)(time - since) / USUAL_SPAN) : 0;
    cost->usually_busy = kept * cost->usually_busy + (1 - kept) * cost->busy;
    cost->used = used;
    cost->used_at = time;
}

/* Returns the thread's entry, which is zero if it has not written before. NULL without memory. */
static nt_map_entry *find_thread(struct cost *cost, uint64_t thread) {
    nt_map_entry *entry = nt_map_find(&cost->threads[0], thread);

    if (entry)
        return entry;

    const nt_map_entry *earlier = nt_map_find(&cost->threads[1], thread);
    uint64_t known = earlier ? earlier->number : 0;
    if (cost->threads[0].count >= THREADS_MAX) {
        nt_map_deinit(&cost->threads[1]);
        cost->threads[1] = cost->threads[0];
        cost->threads[0] = (nt_map){0};
    }
    if ((entry = nt_map_insert(&cost->threads[0], thread)))
        entry->number = known;
    return entry;
}

/* Returns whether this is the thread's first event. */
static bool count_thread(struct cost *cost, enum cost_source source, uint64_t thread,
                         int64_t time) {
    nt_map_entry *entry = find_thread(cost, thread);
    int64_t window = NT_MAX(time / WINDOW, cost->window);
    uint64_t bit = UINT64_C(1) << source;

    if (window > cost->window) {
        cost->crowd = window == cost->window + 1 ? cost->writers : 0;
        cost->throws.before = window == cost->window + 1 ? cost->throws.now : 0;
        cost->writers = cost->throws.now = 0;
        cost->window = window;
    }
    if (!entry)
        return false;

    bool first = !entry->number;
    if (first) {
        cost->leaked += LEAK_PER_THREAD;
        cost->recent_leak += LEAK_PER_THREAD;
    } else if ((int64_t)(entry->number >> SOURCE_BITS) != window) {
        /* Its first window does not count: threads that come one after another do not spin. */
        cost->writers++;
        cost->crowd = NT_MAX(cost->crowd, cost->writers);
    }
    if (!(entry->number & bit))
        cost->recent_leak_by[source] += LEAK_PER_THREAD;
    entry->number = (uint64_t)window << SOURCE_BITS | (uint16_t)(entry->number | bit);
    return first;
}

static void charge(struct cost *cost, enum cost_source source, double price) {
    bool is_spaced_out = source == COST_STACK_SNAPSHOTS || source == COST_BURSTS;
    bool is_rationed = source == COST_REQUESTS && cost->requests.are_rationed;

    cost->recent_cpu[source] += price;
    if (is_budgeted(cost, source) || is_spaced_out)
        for (size_t i = 0; i <= source && i < COST_NAMES; i++)
            cost->overspent[i] += is_rationed ? RATIONED_WEIGHT * price : price;
    if (source == COST_REQUESTS && cost->way.last_request >= cost->requests.since)
        cost->requests.spent += price;
    if (source == COST_BURSTS)
        cost->burst += price;
    if (source == COST_UNWANTED)
        cost->unwanted += price;
    cost->written |= 1U << source;
}

/* Events come in order only for each thread, so the time since the last throw goes by the rate. */
static double count_throw(struct cost *cost, uint64_t thread, int64_t time) {
    cost->throws.now++;

    int64_t gap = WINDOW / NT_MAX(cost->throws.now, cost->throws.before);
    if (thread == cost->throws.thread)
        gap = NT_MIN(gap, NT_MAX(time - cost->throws.time, 0));
    cost->throws.thread = thread;
    cost->throws.time = time;
    return THROW_PRICE * sqrt((double)NT_MIN(gap, THROW_GAP_MAX) / NT_MILLISECOND);
}

/* It goes by the time of the last request, since later ones may not have been delivered yet. */
static bool has_too_many_requests(const struct cost *cost) {
    double earned = cpu_budget(cost) * (double)(cost->way.last_request - cost->requests.since);

    return NT_MIN(cost->busy, cost->usually_busy) >= BUSY_MIN &&
           cost->requests.spent > RATIONED_BUDGETS_MIN * earned;
}

/* Returns the price beyond that of any event, whose stack has cost `stack_price`. */
static double count_request(struct cost *cost, double stack_price, int64_t time) {
    double walk_price = stack_price > 0 ? REQUEST_STACK_PRICE : 0;

    cost->request_stacks += stack_price + walk_price;
    cost->way.last_request = NT_MAX(cost->way.last_request, time);
    if (!cost->requests.since)
        cost->requests.since = time;
    /* If the load has fallen, the whole budget may now be enough for every request. */
    if (cost->requests.are_rationed && time - cost->requests.since >= NT_SECOND)
        cost->requests.are_rationed = has_too_many_requests(cost);
    return REQUEST_EVENT_PRICE + walk_price;
}

void cost_count(struct cost *cost, enum cost_source source, const nt_event *event, int64_t time) {
    nt_role role = nt_role_of(event->metadata);
    double stack_price = event->stack ? (double)event->stack->count * FRAME_PRICE : 0;
    double price = EVENT_PRICE + stack_price;

    if (time - cost->time > WINDOW)
        advance(cost, time);
    if (source == COST_REQUESTS)
        price += count_request(cost, stack_price, time);
    if (role == NT_ROLE_METHOD_LOAD || role == NT_ROLE_METHOD_UNLOAD)
        price += METHOD_NAME_PRICE;
    if (time - cost->last_event > COLD_AFTER)
        price += COLD_PRICE;
    cost->last_event = NT_MAX(cost->last_event, time);
    if (count_thread(cost, source, event->capture->tid, time)) {
        price += FIRST_EVENT_PRICE;
        cost->way.new_threads[1] = cost->way.new_threads[0];
        cost->way.new_threads[0] = time;
    }
    if (source == COST_EXCEPTIONS && event->metadata->event_id == NT_CLR_EXCEPTION_THROWN)
        price += count_throw(cost, event->capture->tid, time);
    if (cost->crowd > CROWD_MIN)
        price += CROWD_PRICE * (cost->crowd - CROWD_MIN) * (cost->crowd - CROWD_MIN);
    charge(cost, source, price);
}

void cost_count_filtered_call(struct cost *cost) {
    charge(cost, COST_REQUESTS, FILTERED_CALL_PRICE);
}

void cost_count_sample(struct cost *cost, int64_t time) {
    advance(cost, time);
    charge(cost, COST_SAMPLES, SAMPLE_PRICE);
}

int64_t cost_charge_snapshot(struct cost *cost, uint64_t samples, uint64_t frames, int64_t time) {
    double price = SNAPSHOT_PRICE + (double)samples * EVENT_PRICE + (double)frames * FRAME_PRICE;

    advance(cost, time);
    charge(cost, COST_STACK_SNAPSHOTS, price);
    return cost->limits.cpu ? (int64_t)NT_MIN(price / (cpu_budget(cost) / 2), (double)NT_DAY) : 0;
}

bool cost_burst_is_spent(const struct cost *cost) {
    return cost->limits.cpu && cost->burst >= cpu_budget(cost) * BURST_SPAN;
}

int64_t cost_end_burst(struct cost *cost, int64_t time) {
    advance(cost, time);
    charge(cost, COST_BURSTS, BURST_PRICE);

    double price = cost->burst;
    cost->burst = 0;
    return cost->limits.cpu ? (int64_t)NT_MIN(price / (cpu_budget(cost) / 4), (double)NT_DAY) : 0;
}

/* The events that arrive after a verdict can bring another, and say nothing of the rate. */
static void pause_requests(struct cost *cost, int64_t pause) {
    if (cost->way.last_request >= cost->requests.since)
        cost->requests.are_rationed = has_too_many_requests(cost);
    cost->requests.since = NT_MAX(cost->requests.since, cost->time + pause);
    cost->requests.spent = 0;
}

/* Whatever the others spend, a source may take a fifth of the budget. */
static bool judge_cpu(struct cost *cost, enum cost_source source, struct cost_verdict *verdict) {
    double budget = cpu_budget(cost);
    double savings = budget * MEMORY_SPAN;
    double *overspent = &cost->overspent[source];

    if (!cost->limits.cpu || *overspent <= savings || cost->recent_cpu[source] < savings / 5)
        return false;
    cost->was_over_budget = true;

    /* The pause pays back the debt and half of the savings, so that bursts meet the budget. */
    double debt_max = NT_MIN(budget * CPU_PAUSE_MAX, 5 * cost->recent_cpu[source]);
    *overspent = NT_MIN(*overspent, savings / 2 + debt_max);
    verdict->pause = NT_MAX((int64_t)((*overspent - savings / 2) / budget), CPU_PAUSE_MIN);
    if (source == COST_REQUESTS)
        pause_requests(cost, verdict->pause);
    if (source == COST_SAMPLES)
        snprintf(verdict->reason, sizeof(verdict->reason), "its samples cost more than cpu_budget");
    else if (cost->crowd > CROWD_MIN)
        snprintf(verdict->reason, sizeof(verdict->reason),
                 "%u threads wrote at once, which cost more than cpu_budget", cost->crowd);
    else
        snprintf(verdict->reason, sizeof(verdict->reason), "its events cost more than cpu_budget");
    return true;
}

static bool pool_may_starve(const struct cost *cost, int64_t time) {
    return time - cost->way.last_request > SILENCE_MAX ||
           time - cost->way.new_threads[1] < GROWTH_SPAN;
}

/*
 * The pool's events make way while half of the savings are left, so that requests have no gap.
 * Rationed ones have gaps in any case.
 */
static bool judge_pool(struct cost *cost, int64_t time, struct cost_verdict *verdict) {
    double savings = cpu_budget(cost) * MEMORY_SPAN;

    if (!cost->limits.cpu || !is_budgeted(cost, COST_REQUESTS) || cost->requests.are_rationed ||
        time < cost->way.until || time < cost->way.not_before ||
        cost->overspent[COST_REQUESTS] <= savings / 2 ||
        cost->recent_cpu[COST_THREADS] < savings / 5 ||
        cost->recent_cpu[COST_REQUESTS] < savings / 5 || pool_may_starve(cost, time))
        return false;
    verdict->pause = CPU_PAUSE_MAX;
    verdict->may_end_early = true;
    cost->way.until = time + verdict->pause;
    snprintf(verdict->reason, sizeof(verdict->reason),
             "requests need its part of cpu_budget; it comes back if the pool seems to starve");
    return true;
}

bool cost_wants_pool_back(struct cost *cost, int64_t time) {
    if (time >= cost->way.until || !pool_may_starve(cost, time))
        return false;
    cost->way.until = 0;
    cost->way.not_before = time + MEMORY_SPAN;
    return true;
}

/*
 * A burst of threads may pass, and earns a pause. It goes on leaking until its session has stopped,
 * so what has leaked lately is set aside a second time, for the next burst.
 */
static bool judge_memory(struct cost *cost, enum cost_source source, struct cost_verdict *verdict) {
    double budget = (double)cost->limits.memory;
    char leaked[NT_UNITS_TEXT_SIZE];

    if (!cost->limits.memory || cost->recent_leak_by[source] <= cost->recent_leak / 4)
        return false;
    if ((double)cost->leaked + cost->recent_leak >= budget * sources[source].leak_limit)
        verdict->pause = INT64_MAX;
    else if (cost->recent_leak >= budget / 16)
        verdict->pause = CHURN_PAUSE_FIRST
                         << NT_MIN(cost->leaked * 8 / cost->limits.memory, CHURN_DOUBLINGS_MAX);
    else
        return false;
    snprintf(verdict->reason, sizeof(verdict->reason),
             "the runtime has leaked about %s of memory_budget for new threads that wrote events",
             nt_format_size(cost->leaked, leaked));
    return true;
}

bool cost_judge(struct cost *cost, int64_t time, struct cost_verdict *verdict) {
    advance(cost, time);
    for (enum cost_source source = 0; source < COST_SOURCES; source++) {
        bool written = cost->written & (1U << source);

        cost->written &= ~(1U << source);
        *verdict = (struct cost_verdict){source, .keyword = sources[source].keywords};
        if (!written || !is_budgeted(cost, source))
            continue;
        if (judge_memory(cost, source, verdict)) {
            /* No sign of starvation ends this pause. */
            if (source == COST_THREADS)
                cost->way.until = 0;
            return true;
        }
        if (judge_cpu(cost, source, verdict))
            return true;
        if (source == COST_THREADS && judge_pool(cost, time, verdict))
            return true;
    }
    return false;
}

struct cost_figures cost_figures(const struct cost *cost, int64_t time) {
    struct cost_figures figures = {
        .cpu_budget = cpu_budget(cost),
        .memory = cost->leaked,
        .memory_budget = cost->limits.memory,
        .writing_threads = time - cost->window * WINDOW < NT_SECOND ? cost->crowd : 0,
    };

    for (size_t i = 0; i < COST_SOURCES; i++)
        figures.cpu += cost->recent_cpu[i] * fading(cost, time) / MEMORY_SPAN;
    return figures;
}
