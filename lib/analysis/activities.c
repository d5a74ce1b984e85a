#include "lib/analysis/activities.h"

#include "lib/decode/layout.h"
#include "lib/decode/render.h"

#define PAYLOAD_KEPT_MAX (4 * NT_KIB)

/* Kinds with nothing open are kept, to save making them again, while there are this few. */
#define IDLE_KINDS_MAX 64

struct kind {
    nt_list open;
    size_t count;
    uint64_t before_stray; /* Those up to this number were open at a Stop that matched none. */
};

struct place_key {
    const struct kind *kind;
    uint64_t thread;
    nt_guid id;
};

struct activity {
    nt_open open;
    nt_list by_age;
    nt_list of_kind;
    nt_list in_place;
    nt_list on_thread; /* This is a ring with no head, of those without an id. */
    struct kind *kind;
    nt_list *place; /* This lists the activities that nest there, outermost first. */
    uint64_t number;
    nt_guid id;
    nt_metadata *metadata;
    size_t size;
    uint8_t payload[];
};

static size_t size_of(const struct activity *activity) {
    const nt_stack *stack = activity->open.stack;

    return sizeof(*activity) + activity->size + (stack ? stack->count * sizeof(*stack->frames) : 0);
}

static void drop(nt_activities *activities, struct activity *activity) {
    uint64_t thread = activity->open.thread->local_tid;
    nt_map_entry *oldest =
        nt_guid_is_zero(&activity->id) ? nt_map_find(&activities->threads, thread) : NULL;

    if (oldest && nt_list_empty(&activity->on_thread))
        nt_map_remove(&activities->threads, thread);
    else if (oldest && oldest->pointer == activity)
        oldest->pointer = NT_CONTAINER_OF(activity->on_thread.next, struct activity, on_thread);
    nt_list_remove(&activity->on_thread);
    nt_list_remove(&activity->by_age);
    nt_list_remove(&activity->of_kind);
    nt_list_remove(&activity->in_place);
    if (nt_list_empty(activity->place))
        nt_dict_remove(&activities->places, activity->place);
    if (--activity->kind->count == 0 && activities->kinds.count > IDLE_KINDS_MAX)
        nt_dict_remove(&activities->kinds, activity->kind);
    activities->open_count--;
    activities->bytes -= size_of(activity);
    nt_metadata_unref(activity->metadata);
    nt_open_deinit(&activity->open);
    free(activity);
}

void nt_activities_deinit(nt_activities *activities) {
    if (activities->open_count)
        NT_LIST_FOR_EACH (struct activity, activity, &activities->open, by_age)
            drop(activities, activity);
    nt_dict_deinit(&activities->kinds);
    nt_dict_deinit(&activities->places);
    nt_map_deinit(&activities->threads);
    nt_buf_deinit(&activities->key);
}

static nt_derived describe(const nt_activities *activities, const struct activity *activity,
                           nt_ending ending, int64_t time) {
    nt_derived derived = nt_open_describe(&activity->open, NT_ACTIVITY, ending, time);
    nt_span key = nt_dict_key(activity->kind); /* It is the provider, a zero byte and the name. */
    size_t size = strlen((const char *)key.data) + 1;

    derived.activity.provider = (const char *)key.data;
    derived.activity.name = (nt_span){key.data + size, key.size - size};
    derived.activity.metadata = activity->metadata;
    derived.activity.payload = (nt_span){activity->payload, activity->size};
    derived.activity.id = activity->id;
    derived.activity.doubtful =
        activity->number <= activities->before_loss ||
        (nt_guid_is_zero(&activity->id) && activity->number <= activity->kind->before_stray);
    return derived;
}

static int give_up(nt_activities *activities, struct activity *activity, nt_observer observer) {
    nt_derived derived = describe(activities, activity, NT_END_LOST, 0);
    int r = nt_observer_notice(observer, &derived);

    drop(activities, activity);
    return r;
}

static struct place_key place_of(const struct kind *kind, const nt_record *record) {
    if (record->labels && !nt_guid_is_zero(&record->labels->activity))
        return (struct place_key){.kind = kind, .id = record->labels->activity};
    return (struct place_key){.kind = kind, .thread = record->thread->local_tid};
}

static nt_span span_of(const struct place_key *key) {
    return (nt_span){(const uint8_t *)key, sizeof(*key)};
}

static void append(nt_list *head, nt_list *link) {
    if (!head->next)
        nt_list_init(head);
    nt_list_append(head, link);
}

/* Begins one of the kind in activities->key. Takes over `open`, also when it fails. */
static int begin(nt_activities *activities, nt_open open, const nt_record *record,
                 nt_observer observer) {
    size_t size = record->size <= PAYLOAD_KEPT_MAX ? record->size : 0;
    struct kind *kind =
        activities->key.failed
            ? NULL
            : nt_dict_insert(&activities->kinds, nt_buf_span(&activities->key), sizeof(*kind));
    struct activity *activity = kind ? malloc(sizeof(*activity) + size) : NULL;
    struct place_key key = place_of(kind, record);
    nt_list *place =
        activity ? nt_dict_insert(&activities->places, span_of(&key), sizeof(*place)) : NULL;

    if (!place) {
        free(activity);
        nt_open_deinit(&open);
        return -ENOMEM;
    }
    *activity = (struct activity){.open = open,
                                  .kind = kind,
                                  .place = place,
                                  .number = ++activities->begun,
                                  .id = key.id,
                                  .metadata = nt_metadata_ref(record->metadata),
                                  .size = size};
    memcpy(activity->payload, record->payload, size);
    append(&activities->open, &activity->by_age);
    append(&kind->open, &activity->of_kind);
    append(place, &activity->in_place);
    kind->count++;
    activities->open_count++;
    activities->bytes += size_of(activity);
    nt_list_init(&activity->on_thread);
    if (nt_guid_is_zero(&key.id)) {
        nt_map_entry *first = nt_map_insert(&activities->threads, key.thread);

        if (!first) {
            drop(activities, activity);
            return -ENOMEM;
        }
        if (first->pointer)
            nt_list_append(&((struct activity *)first->pointer)->on_thread, &activity->on_thread);
        else
            first->pointer = activity;
    }

    NT_LIST_FOR_EACH (struct activity, oldest, &activities->open, by_age) {
        if (activities->bytes + activities->kinds.bytes + activities->places.bytes <=
            activities->memory_limit)
            break;

        int r = give_up(activities, oldest, observer);
        if (r < 0)
            return r;
    }
    return 0;
}

static struct activity *partner_of(const nt_activities *activities, const struct kind *kind,
                                   const nt_record *record) {
    struct place_key key = place_of(kind, record);
    nt_list *place = nt_dict_find(&activities->places, span_of(&key));

    if (place)
        return NT_CONTAINER_OF(place->previous, struct activity, in_place);
    if (!kind || kind->count != 1 || !nt_guid_is_zero(&key.id))
        return NULL;

    /* After a loss, the only one that seems open may have ended, and another begun. */
    struct activity *only = NT_CONTAINER_OF(kind->open.next, struct activity, of_kind);
    return nt_guid_is_zero(&only->id) && only->number > activities->before_loss ? only : NULL;
}

static int end(nt_activities *activities, const nt_record *record, nt_span name,
               nt_observer observer) {
    struct kind *kind = nt_dict_find(&activities->kinds, nt_buf_span(&activities->key));
    struct activity *activity = partner_of(activities, kind, record);

    if (!activity) {
        nt_derived stray = nt_derived_until(NT_ACTIVITY, record->time, record);

        if (kind)
            kind->before_stray = activities->begun;
        stray.ending = NT_END_LOST;
        stray.activity.provider = record->metadata->provider;
        stray.activity.name = name;
        return nt_observer_notice(observer, &stray);
    }

    nt_derived derived = describe(activities, activity, NT_ENDED, record->time);
    derived.thread = record->thread;
    derived.record = record;

    int r = nt_observer_notice(observer, &derived);
    drop(activities, activity);
    return r;
}

static void set_key(nt_activities *activities, const char *provider, nt_span name) {
    nt_buf_clear(&activities->key);
    nt_buf_put(&activities->key, provider, strlen(provider) + 1);
    nt_buf_put_span(&activities->key, name);
}

int nt_activities_take(nt_activities *activities, const nt_record *record, nt_layout layout,
                       nt_observer observer) {
    /* The name is "Request" for "RequestStart", "Request/Start", and "Request" with an opcode. */
    const char *suffix = layout.opcode == NT_OPCODE_START ? "Start" : "Stop";
    nt_span name = nt_span_of(layout.name);
    if (nt_span_ends_with(name, suffix))
        name.size -= strlen(suffix);
    if (name.size && strchr("/._", name.data[name.size - 1]))
        name.size--;
    set_key(activities, record->metadata->provider, name);
    if (layout.opcode == NT_OPCODE_START)
        return begin(activities, nt_open_begin(record), record, observer);
    return activities->key.failed ? -ENOMEM : end(activities, record, name, observer);
}

int nt_activities_adopt(nt_activities *activities, nt_open open, const nt_record *record,
                        const nt_recorder_event *event, nt_observer observer) {
    set_key(activities, event->provider, nt_span_of(event->name));
    return begin(activities, open, record, observer);
}

int nt_activities_interrupt(nt_activities *activities, uint64_t local_tid, nt_observer observer) {
    int r = 0;

    activities->before_loss = activities->begun;
    for (struct activity *oldest; r >= 0 && (oldest = nt_map_get(&activities->threads, local_tid));)
        r = give_up(activities, oldest, observer);
    return r;
}

int nt_activities_sweep(nt_activities *activities, const nt_sweep *sweep,
                        const nt_sessions *sessions) {
    if (!activities->open_count || !(sweep->kinds & NT_WANT(NT_ACTIVITY)))
        return 0;
    NT_LIST_FOR_EACH (struct activity, activity, &activities->open, by_age) {
        nt_derived derived = describe(activities, activity, sweep->ending, sweep->time);

        if (sessions && nt_sessions_include_activities(sessions, derived.activity.provider))
            continue;

        int r = nt_open_publish(&activity->open, &derived, sweep);
        if (!sweep->keeps)
            drop(activities, activity);
        if (r < 0)
            return r;
    }
    return 0;
}

void nt_activity_put_details(nt_buf *out, const nt_derived *activity) {
    const nt_metadata *metadata = activity->activity.metadata;
    nt_span payload = activity->activity.payload;

    if (payload.size && metadata->known_provider == NT_PROVIDER_NETTRACED)
        nt_values_text(nt_layout_of(metadata).fields, payload, "Details", out);
    else if (payload.size)
        nt_render_text(out, nt_layout_of(metadata).fields, payload);
}
