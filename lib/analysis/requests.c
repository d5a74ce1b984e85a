#include "lib/analysis/requests.h"

#include "lib/analysis/activity-path.h"
#include "lib/base/text.h"
#include "lib/decode/catch.h"

/* After a gap, Stops of what began in it or was given up may come for about this long. */
#define UNSURE_FOR (5 * NT_SECOND)

/* A search for what a thread has just begun looks at this many of the newest. */
#define GUESSES_MAX 8

/* A failure's Stop follows at once, so only a forged trace has more threads between the two. */
#define FAILING_MAX 1024

#define NPGSQL_TYPES "Npgsql."
#define UNKNOWN_DEPENDENCY "[unknown]"

static const nt_guid no_id;

static const nt_guid *id_of(const nt_record *record) {
    return record->labels ? &record->labels->activity : &no_id;
}

static const nt_guid *related_id_of(const nt_record *record) {
    return record->labels ? &record->labels->related_activity : &no_id;
}

/* The parent's key is zero for the group of those that have none, or no id. */
static uint64_t group_key(const nt_origin *origin, uint64_t parent) {
    return (parent + (uint64_t)(origin - nt_origins) + 1) ?: 1;
}

/* The key of an id is a hash, so it is as good as certain to differ from this. */
static uint64_t object_key(uint64_t object) {
    return object + 1;
}

static nt_underway *older_in_group(const nt_underway *underway) {
    return NT_CONTAINER_OF(underway->in_group.previous, nt_underway, in_group);
}

/* It goes by what else is open, so a missing event could make it go with the wrong Stop. */
static bool needs_group(const nt_underway *underway) {
    return !underway->key || underway->origin->pairing == NT_PAIRED_BY_PARENT;
}

static void drop(nt_requests *requests, nt_underway *underway, const nt_derived *last) {
    nt_map_entry *newest = underway->group ? nt_map_find(&requests->groups, underway->group) : NULL;

    if (newest && nt_list_empty(&underway->in_group))
        nt_map_remove(&requests->groups, underway->group);
    else if (newest && newest->pointer == underway)
        newest->pointer = older_in_group(underway);
    if (underway->key)
        nt_map_remove(&requests->by_key, underway->key);
    nt_list_remove(&underway->in_group);
    nt_list_remove(&underway->by_age);
    nt_underway_finish(underway, last);
}

void nt_requests_init(nt_requests *requests, const nt_collections *collections,
                      const nt_pool *pool) {
    *requests = (nt_requests){.shared = {collections, pool}, .unsure_until = INT64_MIN};
    nt_list_init(&requests->open);
}

void nt_requests_deinit(nt_requests *requests) {
    if (!requests->open.next)
        return;
    NT_LIST_FOR_EACH (nt_underway, underway, &requests->open, by_age)
        drop(requests, underway, NULL);
    nt_map_deinit(&requests->by_key);
    nt_map_deinit(&requests->groups);
    nt_map_deinit(&requests->failing);
    nt_step_reader_deinit(&requests->reader);
}

static int give_up(nt_requests *requests, nt_underway *underway, nt_observer observer) {
    nt_derived derived = nt_open_describe(&underway->open, underway->origin->kind, NT_END_LOST, 0);

    nt_underway_describe(underway, &derived);

    int r = nt_observer_notice(observer, &derived);
    drop(requests, underway, &derived);
    return r;
}

/* Returns the open request that has this id, or a call with it, or else an ancestor of it. */
static nt_underway *request_around(const nt_requests *requests, const nt_guid *id) {
    uint64_t key = requests->by_key.count ? nt_activity_key(id) : 0;
    nt_underway *found = key ? nt_map_get(&requests->by_key, key) : NULL;

    if (key && !found) {
        nt_activity_path path = nt_activity_path_of(id);

        for (size_t i = 0; !found && i < path.ancestors; i++)
            found = nt_map_get(&requests->by_key, nt_activity_ancestor(&path, i));
    }
    if (found && found->origin->kind == NT_CALL)
        found = found->request;
    return found && !found->finished ? found : NULL;
}

nt_underway *nt_requests_find(const nt_requests *requests, const nt_record *record) {
    return record->labels ? request_around(requests, id_of(record)) : NULL;
}

/*
 * Gives a new one its keys, and returns the id to look for its request by. The related id is that
 * which its thread had before. A thread keeps the id of earlier work while it does something that
 * has none, so the path is believed wherever it is whole.
 */
static const nt_guid *assign_keys(nt_underway *underway, const nt_record *record) {
    const nt_origin *origin = underway->origin;
    uint64_t key = nt_activity_key(id_of(record));
    bool has_parent = key && origin->kind == NT_CALL;
    nt_activity_path path = has_parent ? nt_activity_path_of(id_of(record)) : (nt_activity_path){0};
    uint64_t parent = 0;

    underway->id = *id_of(record);
    underway->related = nt_activity_key(related_id_of(record));
    if (path.overflowed && underway->related)
        parent = underway->related;
    else if (path.ancestors)
        parent = nt_activity_ancestor(&path, 0);
    underway->key = origin->pairing == NT_PAIRED_BY_OBJECT ? object_key(underway->object) : key;

    /* A call loses its id when the same provider begins another within it, as for a token. */
    if (origin->pairing != NT_PAIRED_BY_OBJECT && (needs_group(underway) || parent))
        underway->group = group_key(origin, parent);
    return path.overflowed && underway->related ? related_id_of(record) : id_of(record);
}

/* EF Core announces a command, and its thread goes on to call the driver. */
static nt_underway *announcement_of(const nt_requests *requests, const nt_underway *command,
                                    const nt_underway *request) {
    nt_list *link = requests->open.previous;

    if (!requests->has_ef_core || command->origin->is_general ||
        command->callee.kind != NT_CALL_DATABASE)
        return NULL;
    for (size_t i = 0; i < GUESSES_MAX && link != &requests->open; i++, link = link->previous) {
        nt_underway *other = NT_CONTAINER_OF(link, nt_underway, by_age);

        if (other->origin->is_general && other->open.thread == command->open.thread &&
            other->request == request)
            return other;
    }
    return NULL;
}

static int add_to_group(nt_requests *requests, nt_underway *underway) {
    nt_map_entry *newest = nt_map_insert(&requests->groups, underway->group);

    if (!newest)
        return -ENOMEM;
    if (newest->pointer)
        nt_list_append(((nt_underway *)newest->pointer)->in_group.next, &underway->in_group);
    newest->pointer = underway;
    return 0;
}

/* Takes over `underway`, also when it fails. */
static int begin(nt_requests *requests, nt_underway *underway, const nt_record *record,
                 nt_observer observer) {
    const nt_guid *within = assign_keys(underway, record);
    nt_underway *same = underway->key ? nt_map_get(&requests->by_key, underway->key) : NULL;
    int r = same ? give_up(requests, same, observer) : 0;
    nt_underway *request =
        underway->origin->kind == NT_CALL ? request_around(requests, within) : NULL;
    nt_underway *announcement = announcement_of(requests, underway, request);

    /* The parent is then EF Core's activity, which ends before the rows have been read. */
    if (announcement && underway->group)
        underway->group = group_key(underway->origin, request ? request->key : 0);
    if (announcement)
        drop(requests, announcement, NULL);
    requests->has_ef_core |= underway->origin->is_general;
    nt_list_append(&requests->open, &underway->by_age);
    if (r >= 0 && request)
        r = nt_underway_join(underway, request);
    if (r >= 0 && underway->key) {
        nt_map_entry *entry = nt_map_insert(&requests->by_key, underway->key);

        if (entry)
            entry->pointer = underway;
        r = entry ? 0 : -ENOMEM;
    }
    if (r >= 0 && underway->group)
        r = add_to_group(requests, underway);
    if (r < 0) {
        underway->group = 0;
        drop(requests, underway, NULL);
        return r;
    }

    NT_LIST_FOR_EACH (nt_underway, oldest, &requests->open, by_age) {
        if (r < 0 || requests->shared.bytes <= requests->memory_limit)
            break;
        if (needs_group(oldest))
            requests->unsure_until = nt_time_clamp(record->time + UNSURE_FOR);
        r = give_up(requests, oldest, observer);
    }
    return r;
}

static int on_start(nt_requests *requests, const nt_origin *origin, const nt_record *record,
                    nt_observer observer) {
    const nt_step_facts *facts = &requests->reader.facts;
    nt_underway *underway =
        nt_underway_new(&requests->shared, origin, nt_open_begin(record), nt_buf_span(&facts->name),
                        nt_buf_span(&facts->operation));

    if (!underway)
        return -ENOMEM;
    underway->object = facts->object;
    underway->followed = nt_activity_key(id_of(record));
    return begin(requests, underway, record, observer);
}

/* Marks a whole group as doubtful, and returns the member that a Stop most likely belongs to. */
static nt_underway *guess(nt_underway *newest, const nt_thread *thread) {
    nt_underway *member = newest;

    /* Those before a doubtful one have been marked with it. */
    for (; !member->doubtful; member = older_in_group(member))
        member->doubtful = true;
    member = newest;
    for (size_t i = 0; i < GUESSES_MAX; i++, member = older_in_group(member))
        if (member->open.thread == thread)
            return member;
    return newest;
}

static nt_underway *partner_of(nt_requests *requests, const nt_origin *origin,
                               const nt_record *record) {
    bool by_object = origin->pairing == NT_PAIRED_BY_OBJECT;
    uint64_t key =
        by_object ? object_key(requests->reader.facts.object) : nt_activity_key(id_of(record));
    nt_underway *found = key ? nt_map_get(&requests->by_key, key) : NULL;

    if (found && found->origin == origin) {
        found->doubtful = false;
        return found;
    }

    nt_underway *sibling = key ? nt_map_get(&requests->groups, group_key(origin, key)) : NULL;
    const nt_underway *request =
        !sibling && requests->has_ef_core ? nt_requests_find(requests, record) : NULL;
    if (request)
        sibling = nt_map_get(&requests->groups, group_key(origin, request->key));
    found = sibling ?: nt_map_get(&requests->groups, group_key(origin, 0));
    if (!found)
        return NULL;

    /* Without a parent, it has no id or else the stale one that its thread had at the Start. */
    bool fits =
        sibling || ((!key || key == found->related) && record->time >= requests->unsure_until);
    return fits && nt_list_empty(&found->in_group) ? found : guess(found, record->thread);
}

/* Returns whether the thread has just told of a failure of this origin. */
static bool take_failure(nt_requests *requests, const nt_origin *origin, const nt_record *record) {
    uint64_t thread = record->thread->local_tid;

    if (NT_LIKELY(!requests->failing.count) || nt_map_get(&requests->failing, thread) != origin)
        return false;
    nt_map_remove(&requests->failing, thread);
    return true;
}

static int on_failure(nt_requests *requests, const nt_origin *origin, const nt_record *record) {
    if (requests->failing.count >= FAILING_MAX)
        nt_map_deinit(&requests->failing);

    nt_map_entry *entry = nt_map_insert(&requests->failing, record->thread->local_tid);
    if (!entry)
        return -ENOMEM;
    entry->pointer = (void *)origin;
    return 0;
}

static int on_stop(nt_requests *requests, const nt_origin *origin, const nt_record *record,
                   nt_observer observer) {
    bool failed = take_failure(requests, origin, record) || requests->reader.facts.failed;
    nt_underway *underway = partner_of(requests, origin, record);

    if (!underway)
        return 0;
    underway->failed |= failed;
    if (origin->kind == NT_CALL)
        underway->status = requests->reader.facts.status;

    nt_derived derived = nt_open_describe(&underway->open, origin->kind, NT_ENDED, record->time);
    nt_underway_describe(underway, &derived);
    derived.record = record;

    int r = nt_observer_notice(observer, &derived);

    /* A connect may go on for the pool, but a Stop that needs this request's id cannot come. */
    NT_LIST_FOR_EACH (nt_underway, call, &underway->open_calls, in_request)
        if (r >= 0 && needs_group(call))
            r = give_up(requests, call, observer);
    drop(requests, underway, &derived);
    return r;
}

/* The event comes within the HTTP call, once that has its connection. */
static int on_left_queue(nt_requests *requests, const nt_origin *origin, const nt_record *record,
                         nt_observer observer) {
    uint64_t key = nt_activity_key(id_of(record));
    const nt_underway *call = key ? nt_map_get(&requests->by_key, key)
                                  : nt_map_get(&requests->groups, group_key(origin, 0));
    bool is_known = call && call->origin == origin &&
                    (key || (!call->doubtful && nt_list_empty(&call->in_group)));
    nt_derived derived = nt_derived_until(
        NT_CALL, nt_time_clamp(record->time - requests->reader.facts.waited), record);

    derived.route = is_known && call->request ? call->request->name : NULL;
    derived.call = (nt_call){
        .outcome.certain = true,
        .callee = {NT_CALL_CONNECTION_WAIT, is_known ? call->name : UNKNOWN_DEPENDENCY, ""},
    };
    if (is_known)
        derived.call.nth_to_dependency = derived.call.nth_of_operation =
            nt_underway_count_part(call, &derived.call.callee);
    return nt_observer_notice(observer, &derived);
}

static void on_response(nt_requests *requests, const nt_record *record) {
    nt_underway *request = nt_requests_find(requests, record);

    if (request) {
        request->status = requests->reader.facts.status;
        request->failed |= requests->reader.facts.failed;
    }
}

int nt_requests_take(nt_requests *requests, const nt_request_event *event, const nt_record *record,
                     nt_observer observer) {
    const nt_origin *origin = &nt_origins[event->origin];

    if (nt_step_reader_read(&requests->reader, event, record) < 0)
        return -ENOMEM;
    if (requests->reader.facts.irrelevant)
        return 0;
    switch (event->step) {
    case NT_STEP_START:
        return on_start(requests, origin, record, observer);
    case NT_STEP_FAILURE:
        return on_failure(requests, origin, record);
    case NT_STEP_STOP:
        return on_stop(requests, origin, record, observer);
    case NT_STEP_RESPONSE:
        on_response(requests, record);
        return 0;
    default:
        return on_left_queue(requests, origin, record, observer);
    }
}

void nt_requests_note_exception(nt_requests *requests, nt_derived *exception) {
    const nt_origin *npgsql = &nt_origins[NT_ORIGIN_NPGSQL];
    nt_underway *request = nt_requests_find(requests, exception->record);

    if (request) {
        request->exceptions++;
        exception->route = request->name;
    }

    /* Npgsql has no event for a failure, but throws within the command. */
    if (!nt_span_starts_with(exception->exception.type, NPGSQL_TYPES))
        return;

    uint64_t key = nt_activity_key(id_of(exception->record));
    nt_underway *command = key ? nt_map_get(&requests->by_key, key)
                               : nt_map_get(&requests->groups, group_key(npgsql, 0));
    if (command && command->origin == npgsql &&
        (key || (!command->key && nt_list_empty(&command->in_group))))
        command->failed = true;
}

void nt_requests_note_catch(nt_requests *requests, const nt_record *record) {
    if (nt_list_empty(&requests->open) ||
        !nt_catch_is_by_middleware(record->metadata, nt_record_payload(record)))
        return;

    nt_underway *request = nt_requests_find(requests, record);

    /* Without ids, any open request that has not failed yet keeps the count right. */
    if (!request && !nt_activity_key(id_of(record))) {
        request = nt_map_get(&requests->groups, group_key(&nt_origins[NT_ORIGIN_HOSTING], 0));
        for (size_t i = 0; request && request->handled && i < GUESSES_MAX; i++)
            request = older_in_group(request);
    }
    if (request)
        request->handled = true;
}

int nt_requests_adopt(nt_requests *requests, nt_open open, const nt_record *record,
                      const nt_recorder_event *event, nt_observer observer) {
    const nt_origin *origin = nt_origin_find(nt_span_of(event->provider));

    if (!origin) {
        nt_open_deinit(&open);
        return 0;
    }

    /* It is never published in parts, so whichever file has its end counts it. */
    open.counted = false;

    nt_underway *underway = nt_underway_new(
        &requests->shared, origin, open, nt_text_prefix(nt_span_of(event->name), NT_ROUTE_SIZE_MAX),
        nt_text_prefix(nt_span_of(event->details), NT_OPERATION_SIZE_MAX));
    if (!underway)
        return -ENOMEM;
    underway->object = (uint64_t)event->lock & INT64_MAX;
    underway->doubtful = origin->pairing != NT_PAIRED_BY_OBJECT && !nt_activity_key(id_of(record));
    return begin(requests, underway, record, observer);
}

bool nt_requests_restate(const nt_underway *underway, nt_recorder_event *event,
                         nt_event_labels *labels) {
    event->provider = underway->origin->provider;
    event->name = underway->name;
    event->details = underway->callee.operation;
    event->lock = (int64_t)underway->object;
    labels->activity = underway->id;
    if (underway->request)
        labels->related_activity = underway->request->id;
    return !underway->doubtful || !underway->key;
}

int nt_requests_interrupt(nt_requests *requests, int64_t time, nt_observer observer) {
    nt_list *link = requests->open.previous;
    int r = 0;

    nt_map_deinit(&requests->failing);
    requests->unsure_until = nt_time_clamp(time + UNSURE_FOR);

    /* An id still pairs for certain if its Stop does come. An earlier loss has marked the rest. */
    while (r >= 0 && link != &requests->open) {
        nt_underway *underway = NT_CONTAINER_OF(link, nt_underway, by_age);

        if (underway->after_loss)
            break;
        link = link->previous;
        underway->after_loss = underway->doubtful = true;
        underway->followed = false;

        /* An object is used again, so its next Stop could be that of a later command. */
        if (needs_group(underway) || underway->origin->pairing == NT_PAIRED_BY_OBJECT)
            r = give_up(requests, underway, observer);
    }
    return r;
}

int nt_requests_sweep(nt_requests *requests, const nt_sweep *sweep, const nt_sessions *sessions) {
    bool swept[NT_ORIGINS];
    int r = 0;

    if (sweep->ending == NT_END_LOST) {
        nt_map_deinit(&requests->failing);
        requests->unsure_until = nt_time_clamp(sweep->time + UNSURE_FOR);
    }
    if (nt_list_empty(&requests->open) || !(sweep->kinds & NT_WANT_REQUESTS))
        return 0;
    for (size_t i = 0; i < NT_ORIGINS; i++)
        swept[i] = (sweep->kinds & NT_WANT(nt_origins[i].kind)) &&
                   !(sessions && nt_sessions_include(sessions, nt_origins[i].provider));
    NT_LIST_FOR_EACH (nt_underway, underway, &requests->open, by_age) {
        if (r < 0 || !swept[underway->origin - nt_origins] || (sweep->peeks && underway->doubtful))
            continue;

        nt_derived derived =
            nt_open_describe(&underway->open, underway->origin->kind, sweep->ending, sweep->time);
        nt_outcome *outcome =
            derived.kind == NT_REQUEST ? &derived.request.outcome : &derived.call.outcome;

        nt_underway_describe(underway, &derived);
        outcome->cut_off = sweep->switched_off;
        r = nt_open_publish(&underway->open, &derived, sweep);
        if (sweep->keeps)
            continue;
        if (needs_group(underway))
            requests->unsure_until = nt_time_clamp(sweep->time + UNSURE_FOR);
        drop(requests, underway, &derived);
    }
    return r;
}
