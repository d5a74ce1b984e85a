/*
 * An event's labels: its activity ids, its true time if it was written late, and whatever else a
 * v6 writer attached. Reference-counted, and unchanging while shared.
 */
#pragma once

#include "lib/nettrace/format.h"
#include "lib/nettrace/metadata.h"

typedef struct nt_guid {
    uint8_t bytes[NT_GUID_SIZE];
} nt_guid;

/* v6 lets labels override these parts of the metadata. The parser applies them. */
typedef struct nt_overrides {
    uint64_t keywords;
    uint8_t opcode, level, version;
    bool has_keywords, has_opcode, has_level, has_version;
    bool any;
} nt_overrides;

typedef struct nt_labels {
    size_t refs;
    nt_hold hold;
    nt_mark mark;
    nt_guid activity; /* all zero for none */
    nt_guid related_activity;
    bool late;
    int64_t original_time; /* if late: on the timeline of the stream that held the label */
    nt_overrides overrides;
    nt_buf others; /* encoded, none of them marked as last */
} nt_labels;

/* Both return NULL when out of memory. */
nt_labels *nt_labels_new(void);
nt_labels *nt_labels_clone(const nt_labels *labels);
void nt_labels_free(nt_labels *labels);

static inline nt_labels *nt_labels_ref(nt_labels *labels) {
    if (labels)
        labels->refs++;
    return labels;
}

static inline void nt_labels_unref(nt_labels *labels) {
    if (labels && --labels->refs == 0)
        nt_labels_free(labels);
}

static inline bool nt_guid_equal(const nt_guid *a, const nt_guid *b) {
    return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool nt_guid_is_zero(const nt_guid *guid) {
    uint64_t halves[2];

    memcpy(halves, guid, sizeof(halves));
    return !(halves[0] | halves[1]);
}

/* Reads one v6 label list, whose ticks run at `frequency`. -EBADMSG, -E2BIG or -ENOMEM. */
int nt_labels_read(nt_cursor *cursor, int64_t frequency, nt_labels *labels);

/* Appends a v6 label list, or nothing if it would be empty. Overrides are left out. */
void nt_labels_write(nt_buf *out, const nt_labels *labels);

/*
 * EventSource's activity ids end in a checksum that includes the pid, and readers ignore those
 * that fail it. A pid of zero stands for the older checksum, which includes none.
 */
bool nt_guid_is_activity_of(const nt_guid *id, uint64_t pid);

/* Moves the ids that pass under the pid `from` to the pid `to`. */
void nt_labels_change_pid(nt_labels *labels, uint64_t from, uint64_t to);
