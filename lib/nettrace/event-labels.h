/*
 * An event's labels are its activity ids, its true time if it was written late, and whatever else a
 * v6 writer attached. They are reference-counted, and do not change while they are shared.
 */
#pragma once

#include "lib/nettrace/format.h"
#include "lib/nettrace/metadata.h"

typedef struct nt_guid {
    uint8_t bytes[NT_GUID_SIZE];
} nt_guid;

typedef struct nt_activity_ids {
    nt_guid activity;
    nt_guid related_activity;
} nt_activity_ids;

/* v6 lets labels override these parts of the metadata. The parser applies them. */
typedef struct nt_overrides {
    uint64_t keywords;
    uint8_t opcode, level, version;
    bool has_keywords, has_opcode, has_level, has_version;
    bool any;
} nt_overrides;

typedef struct nt_event_labels {
    uint64_t refs;
    nt_hold hold;
    nt_guid activity; /* Each id is all zero if there is none. */
    nt_guid related_activity;
    bool late;
    int64_t original_time; /* This is on the timeline of the stream that held the label. */
    nt_overrides overrides;
    nt_buf others; /* They are still encoded, and none is marked as the last. */
} nt_event_labels;

/* Both return NULL when out of memory. */
nt_event_labels *nt_event_labels_new(void);
nt_event_labels *nt_event_labels_clone(const nt_event_labels *labels);
void nt_event_labels_free(void *labels);

static inline nt_event_labels *nt_event_labels_ref(nt_event_labels *labels) {
    if (labels)
        labels->refs++;
    return labels;
}

static inline void nt_event_labels_unref(nt_event_labels *labels) {
    if (labels && --labels->refs == 0)
        nt_event_labels_free(labels);
}

static inline size_t nt_event_labels_memory(const nt_event_labels *labels) {
    return sizeof(*labels) + labels->others.capacity;
}

/* Returns whether they tell a consumer nothing but activity ids. */
static inline bool nt_event_labels_are_ids(const nt_event_labels *labels) {
    return !labels->late && !labels->others.size;
}

static inline bool nt_guid_equal(const nt_guid *a, const nt_guid *b) {
    return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool nt_guid_is_zero(const nt_guid *guid) {
    uint64_t halves[2];

    memcpy(halves, guid, sizeof(halves));
    return !(halves[0] | halves[1]);
}

/*
 * Reads one v6 label list, whose ticks run at `frequency`. Fails with -EBADMSG, -E2BIG or -ENOMEM.
 */
int nt_event_labels_read(nt_cursor *cursor, int64_t frequency, nt_event_labels *labels);

/*
 * Reads a v6 label list that has an activity id, perhaps a related one, and nothing else, as nearly
 * all do. For any other it returns false, and leaves the cursor where it was.
 */
static inline bool nt_event_labels_read_ids(nt_cursor *cursor, nt_activity_ids *ids) {
    nt_cursor list = *cursor;
    uint8_t kind = nt_cursor_u8(&list);
    nt_guid activity, related_activity = {0};

    nt_cursor_copy(&list, &activity, NT_GUID_SIZE);
    if (kind == NT_LABEL_ACTIVITY &&
        nt_cursor_u8(&list) == (NT_LABEL_RELATED_ACTIVITY | NT_LABEL_LAST))
        nt_cursor_copy(&list, &related_activity, NT_GUID_SIZE);
    else if (kind != (NT_LABEL_ACTIVITY | NT_LABEL_LAST))
        return false;
    if (list.failed || nt_guid_is_zero(&activity))
        return false;
    *ids = (nt_activity_ids){activity, related_activity};
    *cursor = list;
    return true;
}

/* Appends a v6 label list, or nothing if it would be empty. Overrides are left out. */
void nt_event_labels_write(nt_buf *out, const nt_event_labels *labels);

/*
 * EventSource's activity ids end in a checksum that includes the pid, and readers ignore those
 * that fail it. A pid of zero stands for the older checksum, which includes none.
 */
bool nt_guid_is_activity_of(const nt_guid *id, uint64_t pid);

/* Returns the pid under which the id passes that checksum. */
uint32_t nt_guid_activity_pid(const nt_guid *id);

/* These move the ids that pass under the pid `from` to the pid `to`. */
void nt_guid_change_pid(nt_guid *id, uint64_t from, uint64_t to);
void nt_event_labels_change_pid(nt_event_labels *labels, uint64_t from, uint64_t to);
