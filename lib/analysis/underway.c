#include "lib/analysis/underway.h"

#include <xxhash.h>

/* A request tells this many dependencies and operations apart, and then forgets the rarest. */
#define CALLEES_MAX 16

struct callee_count {
    uint64_t hash;
    uint32_t calls;
    int64_t time;
};

struct nt_callee_counts {
    struct callee_count items[CALLEES_MAX];
    nt_underway *heaviest; /* It holds a reference on a finished call to what took most time. */
    int64_t heaviest_time;
};

nt_underway *nt_underway_new(nt_underway_shared *shared, const nt_origin *origin, nt_open open,
                             nt_span name, nt_span operation) {
    size_t size = sizeof(nt_underway) + name.size + operation.size + 2;
    nt_underway *underway = malloc(size);

    if (!underway) {
        nt_open_deinit(&open);
        return NULL;
    }
    nt_stack_unref(open.stack);
    open.stack = NULL;
    *underway = (nt_underway){
        .refs = 1,
        .size = (uint32_t)size,
        .shared = shared,
        .origin = origin,
        .open = open,
        .paused = nt_collections_paused(shared->collections, open.start),
        .callee = {origin->call_kind, underway->name, underway->name + name.size + 1},
        .mark = open.began,
    };
    nt_copy(underway->name, name.data, name.size);
    underway->name[name.size] = 0;
    nt_copy(underway->name + name.size + 1, operation.data, operation.size);
    underway->name[name.size + 1 + operation.size] = 0;
    nt_list_init(&underway->in_group);
    nt_list_init(&underway->in_request);
    nt_list_init(&underway->open_calls);
    shared->bytes += size;
    return underway;
}

void nt_underway_unref(nt_underway *underway) {
    if (!underway || --underway->refs)
        return;
    underway->shared->bytes -= underway->size;
    nt_open_deinit(&underway->open);
    free(underway);
}

static int64_t between(int64_t from, int64_t until) {
    return until > from ? nt_time_clamp(until - from) : 0;
}

/* Shares out the time since the mark. This comes before each change of what it waits for. */
static void settle(nt_underway *request, int64_t time) {
    int64_t elapsed = between(request->mark, time);

    if (!elapsed)
        return;

    int64_t paused = nt_collections_paused(request->shared->collections, time);
    int64_t in_pause = NT_MIN(between(request->paused, paused), elapsed);
    request->spent[NT_SPENT_GC] += in_pause;
    if (request->lock_waits)
        request->spent[NT_SPENT_LOCKS] += elapsed - in_pause;
    else if (!nt_list_empty(&request->open_calls))
        request->spent[NT_SPENT_CALLS] += elapsed - in_pause;
    request->mark = time;
    request->paused = paused;
}

static struct callee_count *count_of(struct nt_callee_counts *counts, uint64_t hash) {
    struct callee_count *rarest = counts->items;

    for (struct callee_count *count = rarest; count < counts->items + CALLEES_MAX; count++) {
        if (count->hash == hash)
            return count;
        if (count->calls < rarest->calls)
            rarest = count;
    }
    *rarest = (struct callee_count){.hash = hash};
    return rarest;
}

static uint64_t dependency_hash(const nt_callee *callee) {
    return XXH3_64bits(callee->dependency, strlen(callee->dependency)) + callee->kind;
}

uint32_t nt_underway_count_part(const nt_underway *call, const nt_callee *part) {
    struct nt_callee_counts *counts = call->request ? call->request->counts : NULL;

    return counts ? ++count_of(counts, dependency_hash(part))->calls : 0;
}

int nt_underway_join(nt_underway *call, nt_underway *request) {
    const nt_callee *callee = &call->callee;
    uint64_t hash = dependency_hash(callee);

    if (!request->counts) {
        request->counts = calloc(1, sizeof(*request->counts));
        if (!request->counts)
            return -ENOMEM;
        request->shared->bytes += sizeof(*request->counts);
    }
    settle(request, call->open.began);
    nt_list_append(&request->open_calls, &call->in_request);
    request->calls += callee->kind <= NT_CALL_DATABASE;
    request->refs++;
    call->request = request;
    call->operation_hash = XXH3_64bits_withSeed(callee->operation, strlen(callee->operation), hash);
    call->nth_to_dependency = ++count_of(request->counts, hash)->calls;
    call->nth_of_operation = ++count_of(request->counts, call->operation_hash)->calls;
    return 0;
}

void nt_underway_block(nt_underway *request, int64_t time) {
    settle(request, time);
    request->lock_waits++;
    request->refs++;
}

void nt_underway_unblock(nt_underway *request, int64_t time) {
    settle(request, time);
    request->followed &= time != INT64_MIN;
    request->lock_waits--;
    nt_underway_unref(request);
}

static void describe_request(nt_underway *underway, nt_derived *derived) {
    const nt_underway *call = NT_LIST_FIRST(&underway->open_calls, nt_underway, in_request);
    nt_request *request = &derived->request;
    int64_t left = between(derived->began, nt_derived_end(derived));

    settle(underway, nt_derived_end(derived));
    for (nt_spent part = 0; part < NT_SPENT_STARVED; part++) {
        request->spent[part] = NT_MIN(underway->spent[part], left);
        left -= request->spent[part];
    }

    nt_interval life = {derived->began, nt_derived_end(derived)};
    int64_t starved = nt_pool_starved_in(underway->shared->pool, life);
    request->spent[NT_SPENT_STARVED] = NT_MIN(starved, left);
    request->spent[NT_SPENT_REST] = left - request->spent[NT_SPENT_STARVED];

    if (derived->ending == NT_ENDED)
        call = underway->counts ? underway->counts->heaviest : NULL;
    for (size_t i = 0; call && i < CALLEES_MAX; i++)
        if (underway->counts->items[i].hash == call->operation_hash)
            request->callee_calls = underway->counts->items[i].calls;
    request->callee_calls = call ? NT_MAX(request->callee_calls, call->nth_of_operation) : 0;
    request->callee = call ? &call->callee : NULL;
    request->followed = underway->followed;
    request->in_lock_wait = derived->ending != NT_ENDED && underway->lock_waits;
    request->calls = underway->calls;
    request->exceptions = underway->exceptions;
}

void nt_underway_describe(nt_underway *underway, nt_derived *derived) {
    /* A handler may answer with a 4xx, so the status decides where it is known. */
    bool failed = underway->failed || (underway->handled && !underway->status);
    nt_outcome outcome = {.certain = !underway->doubtful && derived->ending != NT_END_LOST,
                          .failed = failed,
                          .status = underway->status};

    derived->underway = underway;
    if (derived->kind == NT_REQUEST) {
        derived->route = underway->name;
        derived->request.outcome = outcome;
        describe_request(underway, derived);
        return;
    }

    int64_t paused = nt_collections_paused(underway->shared->collections, nt_derived_end(derived));
    derived->route = underway->request ? underway->request->name : NULL;
    derived->call = (nt_call){
        .outcome = outcome,
        .callee = underway->callee,
        .paused = NT_MIN(between(underway->paused, paused), derived->duration),
        .nth_to_dependency = underway->nth_to_dependency,
        .nth_of_operation = underway->nth_of_operation,
    };
}

static void weigh(nt_underway *call, struct nt_callee_counts *counts, int64_t age) {
    struct callee_count *count = count_of(counts, call->operation_hash);

    count->time = nt_time_clamp(count->time + nt_time_clamp(age));
    if (counts->heaviest && count->time <= counts->heaviest_time)
        return;
    nt_underway_unref(counts->heaviest);
    counts->heaviest = call;
    counts->heaviest_time = count->time;
    call->refs++;
}

void nt_underway_finish(nt_underway *underway, const nt_derived *last) {
    nt_underway *request = underway->request;

    if (request && !last) {
        request->calls--;
    } else if (request && !request->finished) {
        bool ended = last->ending == NT_ENDED;

        settle(request, nt_derived_end(last));
        request->followed &= ended;
        if (ended && last->call.outcome.certain)
            weigh(underway, request->counts, nt_derived_age(last));
    }
    if (underway->counts) {
        underway->shared->bytes -= sizeof(*underway->counts);
        nt_underway_unref(underway->counts->heaviest);
        free(underway->counts);
    }
    nt_list_remove(&underway->in_request);
    nt_underway_unref(request);
    underway->request = NULL;
    underway->counts = NULL;
    underway->finished = true;
    nt_underway_unref(underway);
}
