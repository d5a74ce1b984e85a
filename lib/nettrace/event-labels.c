#include "lib/nettrace/event-labels.h"

#include <stdlib.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"

#define CHECKSUM_OFFSET 12
#define CHECKSUM_SEED UINT32_C(0x599d99ad)
#define TRACE_ID_SIZE 16

/* This is one label, as it lies in a list. */
typedef struct nt_label {
    uint8_t kind;
    bool last;
    nt_span key;   /* Only texts and numbers have one. */
    nt_span value; /* A number has `number` instead. */
    int64_t number;
} nt_label;

static const uint8_t value_sizes[] = {
    [NT_LABEL_ACTIVITY] = NT_GUID_SIZE,
    [NT_LABEL_RELATED_ACTIVITY] = NT_GUID_SIZE,
    [NT_LABEL_TRACE_ID] = TRACE_ID_SIZE,
    [NT_LABEL_SPAN_ID] = sizeof(uint64_t),
    [NT_LABEL_OPCODE] = 1,
    [NT_LABEL_KEYWORDS] = sizeof(uint64_t),
    [NT_LABEL_LEVEL] = 1,
    [NT_LABEL_VERSION] = 1,
};

nt_event_labels *nt_event_labels_new(void) {
    nt_event_labels *labels = malloc(sizeof(*labels));

    if (labels)
        *labels = (nt_event_labels){.refs = 1};
    return labels;
}

nt_event_labels *nt_event_labels_clone(const nt_event_labels *labels) {
    nt_event_labels *clone = nt_event_labels_new();

    if (!clone)
        return NULL;
    clone->activity = labels->activity;
    clone->related_activity = labels->related_activity;
    clone->late = labels->late;
    clone->original_time = labels->original_time;
    nt_buf_put_span(&clone->others, nt_buf_span(&labels->others));
    if (clone->others.failed) {
        nt_event_labels_free(clone);
        return NULL;
    }
    return clone;
}

void nt_event_labels_free(void *labels) {
    free(((nt_event_labels *)labels)->others.data);
    free(labels);
}

/* Returns false at the end of the cursor, and for a malformed label, which also fails it. */
static bool next_label(nt_cursor *cursor, nt_label *label) {
    if (!nt_cursor_left(cursor))
        return false;

    uint8_t first = nt_cursor_u8(cursor);
    *label = (nt_label){.kind = first & (NT_LABEL_LAST - 1), .last = first & NT_LABEL_LAST};
    if (label->kind == NT_LABEL_TEXT || label->kind == NT_LABEL_NUMBER)
        label->key = nt_cursor_string(cursor);
    if (label->kind == NT_LABEL_TEXT)
        label->value = nt_cursor_string(cursor);
    else if (label->kind == NT_LABEL_NUMBER)
        label->number = nt_cursor_varint(cursor);
    else if (label->kind < NT_COUNT(value_sizes) && value_sizes[label->kind])
        label->value = nt_cursor_take(cursor, value_sizes[label->kind]);
    else
        nt_cursor_fail(cursor); /* An unknown label has no size, so it cannot be skipped. */
    return !cursor->failed;
}

static void write_label(nt_buf *out, const nt_label *label) {
    nt_buf_put_u8(out, label->kind);
    if (label->kind == NT_LABEL_TEXT || label->kind == NT_LABEL_NUMBER)
        nt_text_put_string(out, label->key);
    if (label->kind == NT_LABEL_TEXT)
        nt_text_put_string(out, label->value);
    else if (label->kind == NT_LABEL_NUMBER)
        nt_buf_put_varint(out, label->number);
    else
        nt_buf_put_span(out, label->value);
}

int nt_event_labels_read(nt_cursor *cursor, int64_t frequency, nt_event_labels *labels) {
    nt_overrides *overrides = &labels->overrides;

    for (nt_label label = {0}; !label.last;) {
        if (!next_label(cursor, &label))
            return -EBADMSG;

        nt_cursor value = nt_cursor_over(label.value.data, label.value.size);
        overrides->any |= label.kind >= NT_LABEL_OPCODE;
        if (label.kind == NT_LABEL_ACTIVITY) {
            nt_cursor_copy(&value, &labels->activity, NT_GUID_SIZE);
        } else if (label.kind == NT_LABEL_RELATED_ACTIVITY) {
            nt_cursor_copy(&value, &labels->related_activity, NT_GUID_SIZE);
        } else if (label.kind == NT_LABEL_KEYWORDS) {
            overrides->has_keywords = true;
            overrides->keywords = nt_cursor_u64(&value);
        } else if (label.kind == NT_LABEL_OPCODE) {
            overrides->has_opcode = true;
            overrides->opcode = nt_cursor_u8(&value);
        } else if (label.kind == NT_LABEL_LEVEL) {
            overrides->has_level = true;
            overrides->level = nt_cursor_u8(&value);
        } else if (label.kind == NT_LABEL_VERSION) {
            overrides->has_version = true;
            overrides->version = nt_cursor_u8(&value);
        } else if (label.kind == NT_LABEL_NUMBER &&
                   nt_span_is(label.key, NT_LABEL_KEY_ORIGINAL_TIME)) {
            labels->late = true;
            labels->original_time = nt_time_from_ticks(label.number, frequency);
        } else {
            write_label(&labels->others, &label);
        }
        if (labels->others.size > NT_LIMIT_LABEL_LIST)
            return -E2BIG;
    }
    return nt_buf_status(&labels->others);
}

static void write_activity(nt_buf *out, uint8_t kind, const nt_guid *id, size_t *last) {
    if (nt_guid_is_zero(id))
        return;
    *last = out->size;
    nt_buf_put_u8(out, kind);
    nt_buf_put(out, id->bytes, NT_GUID_SIZE);
}

void nt_event_labels_write(nt_buf *out, const nt_event_labels *labels) {
    nt_cursor others = nt_cursor_over(labels->others.data, labels->others.size);
    size_t last = SIZE_MAX;

    write_activity(out, NT_LABEL_ACTIVITY, &labels->activity, &last);
    write_activity(out, NT_LABEL_RELATED_ACTIVITY, &labels->related_activity, &last);
    for (nt_label label; next_label(&others, &label);) {
        last = out->size;
        write_label(out, &label);
    }
    /*
     * This avoids write_label(), which cleans the key, since an overloaded daemon writes millions.
     */
    if (labels->late) {
        last = out->size;
        nt_buf_put_u8(out, NT_LABEL_NUMBER);
        nt_buf_put_string(out, nt_span_of(NT_LABEL_KEY_ORIGINAL_TIME));
        nt_buf_put_varint(out, labels->original_time);
    }
    if (last != SIZE_MAX && !out->failed)
        out->data[last] |= NT_LABEL_LAST;
}

uint32_t nt_guid_activity_pid(const nt_guid *id) {
    uint32_t words[NT_GUID_SIZE / sizeof(uint32_t)];

    memcpy(words, id, sizeof(words));
    return (words[0] + words[1] + words[2] + CHECKSUM_SEED) ^ words[3];
}

bool nt_guid_is_activity_of(const nt_guid *id, uint64_t pid) {
    return nt_guid_activity_pid(id) == (uint32_t)pid;
}

void nt_guid_change_pid(nt_guid *id, uint64_t from, uint64_t to) {
    uint32_t sum;

    if (!nt_guid_is_activity_of(id, from) || nt_guid_is_zero(id))
        return;
    memcpy(&sum, id->bytes + CHECKSUM_OFFSET, sizeof(sum));
    sum ^= (uint32_t)(from ^ to);
    memcpy(id->bytes + CHECKSUM_OFFSET, &sum, sizeof(sum));
}

void nt_event_labels_change_pid(nt_event_labels *labels, uint64_t from, uint64_t to) {
    if (from == to)
        return;
    nt_guid_change_pid(&labels->activity, from, to);
    nt_guid_change_pid(&labels->related_activity, from, to);
}
