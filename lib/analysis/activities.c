#include "lib/analysis/activities.h"

#include "lib/decode/layout.h"

#define PAYLOAD_KEPT_MAX (4 * NT_KIB)

/* Kinds with nothing open are kept, to save making them again, while there are this few. */
#define IDLE_KINDS_MAX 64

struct kind {
    nt_list open;
    size_t count;
};

struct place_key {
    const struct kind *kind;
    uint64_t thread;
    nt_guid id;
};

struct activity {
    nt_list by_age;
    nt_list of_kind;
    nt_list in_place;
    struct kind *kind;
    nt_list *place; /* the activities that nest there, outermost first */
    int64_t start;
    nt_guid id;
    nt_metadata *metadata;
    size_t size;
    uint8_t payload[];
};

static void drop(nt_activities *activities, struct activity *activity) {
    nt_list_remove(&activity->by_age);
    nt_list_remove(&activity->of_kind);
    nt_list_remove(&activity->in_place);
    if (nt_list_empty(activity->place))
        nt_dict_remove(&activities->places, activity->place);
    if (--activity->kind->count == 0 && activities->kinds.count > IDLE_KINDS_MAX)
        nt_dict_remove(&activities->kinds, activity->kind);
    activities->open_count--;
    activities->bytes -= sizeof(*activity) + activity->size;
    nt_metadata_unref(activity->metadata);
    free(activity);
}

static void give_up_beyond(nt_activities *activities, size_t limit) {
    if (!activities->open_count)
        return;
    NT_LIST_FOR_EACH (struct activity, oldest, &activities->open, by_age) {
        if (activities->bytes + activities->kinds.bytes + activities->places.bytes <= limit)
            break;
        drop(activities, oldest);
        activities->unpaired++;
    }
}

void nt_activities_deinit(nt_activities *activities) {
    give_up_beyond(activities, 0);
    nt_dict_deinit(&activities->kinds);
    nt_dict_deinit(&activities->places);
    nt_buf_deinit(&activities->key);
}

/* "Request" for "RequestStart", "Request/Start", and a plain "Request" with an opcode. */
static nt_span name_of(nt_layout layout) {
    const char *suffix = layout.opcode == NT_OPCODE_START ? "Start" : "Stop";
    nt_span name = nt_span_of(layout.name);

    if (nt_span_ends_with(name, suffix))
        name.size -= strlen(suffix);
    if (name.size && strchr("/._", name.data[name.size - 1]))
        name.size--;
    return name;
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

static int begin(nt_activities *activities, const nt_record *record) {
    size_t size = record->size <= PAYLOAD_KEPT_MAX ? record->size : 0;
    struct kind *kind =
        nt_dict_insert(&activities->kinds, nt_buf_span(&activities->key), sizeof(*kind));
    struct activity *activity = kind ? malloc(sizeof(*activity) + size) : NULL;
    struct place_key key = place_of(kind, record);
    nt_list *place =
        activity ? nt_dict_insert(&activities->places, span_of(&key), sizeof(*place)) : NULL;

    if (!place) {
        free(activity);
        return -ENOMEM;
    }
    *activity = (struct activity){.kind = kind,
                                  .place = place,
                                  .start = record->time,
                                  .id = key.id,
                                  .metadata = nt_metadata_ref(record->metadata),
                                  .size = size};
    memcpy(activity->payload, record->payload, size);
    append(&activities->open, &activity->by_age);
    append(&kind->open, &activity->of_kind);
    append(place, &activity->in_place);
    kind->count++;
    activities->open_count++;
    activities->bytes += sizeof(*activity) + size;
    give_up_beyond(activities, NT_ACTIVITIES_MEMORY_MAX);
    return 0;
}

static struct activity *partner_of(const nt_activities *activities, const nt_record *record) {
    struct kind *kind = nt_dict_find(&activities->kinds, nt_buf_span(&activities->key));
    struct place_key key = place_of(kind, record);
    nt_list *place = nt_dict_find(&activities->places, span_of(&key));

    if (place)
        return NT_CONTAINER_OF(place->previous, struct activity, in_place);
    if (!kind || kind->count != 1 || !nt_guid_is_zero(&key.id))
        return NULL;

    struct activity *only = NT_CONTAINER_OF(kind->open.next, struct activity, of_kind);
    return nt_guid_is_zero(&only->id) ? only : NULL;
}

static int end(nt_activities *activities, const nt_record *record, nt_span name,
               nt_observer observer) {
    struct activity *activity = partner_of(activities, record);

    if (!activity) {
        activities->unpaired++;
        return 0;
    }

    nt_happening happening = nt_happening_until(NT_ACTIVITY, activity->start, record);
    happening.activity.name = name;
    happening.activity.metadata = activity->metadata;
    happening.activity.payload = (nt_span){activity->payload, activity->size};
    happening.activity.id = activity->id;

    int r = observer.notice(observer.context, &happening);
    drop(activities, activity);
    return r;
}

int nt_activities_take(nt_activities *activities, const nt_record *record, nt_observer observer) {
    nt_layout layout = nt_layout_of(record->metadata);

    if (layout.opcode != NT_OPCODE_START && layout.opcode != NT_OPCODE_STOP)
        return 0;

    nt_span name = name_of(layout);
    nt_buf_clear(&activities->key);
    nt_buf_put_string(&activities->key, nt_span_of(record->metadata->provider));
    nt_buf_put_span(&activities->key, name);
    if (activities->key.failed)
        return -ENOMEM;
    return layout.opcode == NT_OPCODE_START ? begin(activities, record)
                                            : end(activities, record, name, observer);
}
