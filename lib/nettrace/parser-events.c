#include <assert.h>
#include <inttypes.h>

#include "lib/nettrace/parser-private.h"

#define HEAD_SIZE_MIN 2 /* Even the smallest header has its flags and its time. */
#define HEAD_ALL 0xff
#define HEAD_ACTIVITIES (NT_HEAD_LABELS | NT_HEAD_V5_RELATED_ACTIVITY)
#define HEAD_REFERENCES                                                                            \
    (NT_HEAD_METADATA | NT_HEAD_CAPTURE | NT_HEAD_THREAD | NT_HEAD_STACK | HEAD_ACTIVITIES)

/* This is a row's header. A compressed one holds only what changed since the previous row's. */
struct head {
    uint32_t metadata_id;
    uint32_t sequence;
    uint64_t capture;
    uint64_t thread;
    uint32_t processor;
    uint32_t stack_id;
    uint64_t ticks;
    uint32_t labels_id;
    uint32_t size;
    nt_activity_ids ids;
};

/* These two return NT_HEAD_ flags. The loop that calls them is the parser's hot path. */
static NT_ALWAYS_INLINE unsigned read_compressed(nt_cursor *rows, bool v6, struct head *head) {
    unsigned flags = nt_cursor_u8(rows);

    if (flags & NT_HEAD_METADATA)
        head->metadata_id = nt_cursor_varuint32(rows);
    if (flags & NT_HEAD_CAPTURE) {
        head->sequence += nt_cursor_varuint32(rows);
        head->capture = nt_cursor_varuint(rows);
        head->processor = (uint32_t)nt_cursor_varuint(rows);
    }
    head->sequence++;
    if (flags & NT_HEAD_THREAD)
        head->thread = v6 ? nt_cursor_varuint(rows) : nt_cursor_uneven_varuint(rows);
    if (flags & NT_HEAD_STACK)
        head->stack_id = nt_cursor_varuint32(rows);
    head->ticks += nt_cursor_uneven_varuint(rows);
    if (flags & HEAD_ACTIVITIES) {
        if (v6 && (flags & NT_HEAD_LABELS))
            head->labels_id = nt_cursor_varuint32(rows);
        if (!v6 && (flags & NT_HEAD_LABELS))
            nt_cursor_copy(rows, &head->ids.activity, NT_GUID_SIZE);
        if (!v6 && (flags & NT_HEAD_V5_RELATED_ACTIVITY))
            nt_cursor_copy(rows, &head->ids.related_activity, NT_GUID_SIZE);
    }
    if (flags & NT_HEAD_SIZE)
        head->size = nt_cursor_varuint32(rows);
    return flags;
}

static NT_ALWAYS_INLINE unsigned read_plain(nt_cursor *rows, bool v6, struct head *head) {
    nt_cursor_u32(rows); /* This is the row's size, which follows from the payload's. */

    uint32_t word = nt_cursor_u32(rows);
    head->metadata_id = word & ~NT_PLAIN_SORTED;
    head->sequence = nt_cursor_u32(rows);
    head->thread = nt_cursor_u64(rows);
    head->capture = nt_cursor_u64(rows);
    head->processor = nt_cursor_u32(rows);
    head->stack_id = nt_cursor_u32(rows);
    head->ticks = nt_cursor_u64(rows);
    if (v6) {
        head->labels_id = nt_cursor_u32(rows);
    } else {
        nt_cursor_copy(rows, &head->ids.activity, NT_GUID_SIZE);
        nt_cursor_copy(rows, &head->ids.related_activity, NT_GUID_SIZE);
    }
    head->size = nt_cursor_u32(rows);
    return word & NT_PLAIN_SORTED ? HEAD_ALL : HEAD_ALL & ~NT_HEAD_SORTED;
}

static NT_ALWAYS_INLINE unsigned read_row(nt_cursor *rows, bool v6, bool compressed,
                                          struct head *head, nt_span *payload) {
    unsigned flags = compressed ? read_compressed(rows, v6, head) : read_plain(rows, v6, head);

    *payload = nt_cursor_take(rows, head->size);
    if (!compressed && !v6) {
        /* Blocks and plain headers are multiples of the alignment, so only payloads need any. */
        size_t padding = (0U - head->size) % NT_V5_ALIGNMENT;
        nt_cursor_take(rows, NT_MIN(padding, nt_cursor_left(rows)));
    }
    return flags;
}

static int read_block_header(nt_parser *parser, nt_cursor *block, bool *compressed,
                             nt_interval *times) {
    size_t size = nt_cursor_u16(block);

    *compressed = nt_cursor_u16(block) & NT_EVENT_BLOCK_COMPRESSED;
    times->from = nt_time_from_ticks((int64_t)nt_cursor_u64(block), parser->header.frequency);
    times->until = nt_time_from_ticks((int64_t)nt_cursor_u64(block), parser->header.frequency);
    nt_cursor_take(block, size - NT_EVENT_BLOCK_HEADER_SIZE);
    if (block->failed)
        return nt_parser_fail_row(parser, -EBADMSG, parser->unit, "the header of a block");
    return 0;
}

static int fail_undefined(nt_parser *parser, const uint8_t *at, const char *what, uint32_t id) {
    return nt_parser_fail(parser, -EBADMSG, at, "%s %" PRIu32 " is not defined", what, id);
}

static NT_ALWAYS_INLINE int find_activities(nt_parser *parser, const nt_activity_ids *ids,
                                            nt_event_labels **result) {
    nt_event_labels *labels = parser->activities;

    *result = NULL;
    if (nt_guid_is_zero(&ids->activity) && nt_guid_is_zero(&ids->related_activity))
        return 0;
    /* Ids change with almost every event of a service, so reuse labels that nobody kept. */
    if (!labels || labels->refs > 1) {
        if (labels && nt_guid_equal(&labels->activity, &ids->activity) &&
            nt_guid_equal(&labels->related_activity, &ids->related_activity)) {
            *result = labels;
            return 0;
        }
        nt_event_labels_unref(labels);
        if (!(labels = parser->activities = nt_event_labels_new()))
            return nt_fail_memory(parser->error);
    }
    labels->activity = ids->activity;
    labels->related_activity = ids->related_activity;
    *result = labels;
    return 0;
}

static NT_ALWAYS_INLINE int find_labels(nt_parser *parser, uint32_t id, const uint8_t *at,
                                        nt_event_labels **result) {
    *result = id ? nt_idmap_get(&parser->labels, id) : NULL;
    if (!id || *result)
        return 0;
    if (id > parser->activity_ids.count)
        return fail_undefined(parser, at, "label list", id);
    return find_activities(parser, &parser->activity_ids.items[id - 1], result);
}

/* Before v6 the key is a thread id, which only a hash table can find. */
static NT_ALWAYS_INLINE int find_thread(nt_parser *parser, bool v6, uint64_t key, const uint8_t *at,
                                        nt_thread_row **result) {
    nt_thread_row **recent = &parser->recent_threads[key % NT_PARSER_RECENT_THREADS];
    nt_thread_row *row = v6 ? nt_idmap_get(&parser->threads, key) : *recent;

    if (NT_UNLIKELY(!row || (!v6 && row->tid != key))) {
        int r = nt_parser_find_thread(parser, key, at, result);

        if (r < 0)
            return r;
        row = *recent = *result;
    }
    row->active = true;
    *result = row;
    return 0;
}

/* Looks up what the row refers to, but only the references that `changed` names. */
static NT_ALWAYS_INLINE int resolve(nt_parser *parser, bool v6, const struct head *head,
                                    unsigned changed, const uint8_t *at, nt_event *event) {
    int r;

    if (changed & HEAD_ACTIVITIES) {
        r = v6 ? find_labels(parser, head->labels_id, at, &event->labels)
               : find_activities(parser, &head->ids, &event->labels);
        if (r < 0)
            return r;
    }

    /* The labels of v6 can override parts of the metadata. */
    if (changed & (NT_HEAD_METADATA | (v6 ? HEAD_ACTIVITIES : 0))) {
        event->metadata = nt_idmap_get(&parser->metadata, head->metadata_id);
        if (!event->metadata)
            return fail_undefined(parser, at, "metadata id", head->metadata_id);
        if (NT_UNLIKELY(event->metadata->unsettled))
            nt_metadata_settle(event->metadata, event->payload);
        if (v6 && NT_UNLIKELY(event->labels && event->labels->overrides.any) &&
            (r = nt_parser_apply_overrides(parser, &event->metadata, &event->labels->overrides,
                                           at)) < 0)
            return r;
    }

    /* Other readers take a stale stack id as no stack, so only a strict parser minds. */
    if (changed & NT_HEAD_STACK) {
        nt_stack *stack = head->stack_id ? nt_idmap_get(&parser->stacks, head->stack_id) : NULL;

        if (head->stack_id && !stack && v6 && parser->options.strict)
            return fail_undefined(parser, at, "stack id", head->stack_id);
        event->stack = stack && stack->count ? stack : NULL;
    }
    if ((changed & NT_HEAD_THREAD) &&
        (r = find_thread(parser, v6, head->thread, at, &event->thread)) < 0)
        return r;
    if (changed & NT_HEAD_CAPTURE) {
        if ((r = find_thread(parser, v6, head->capture, at, &event->capture)) < 0)
            return r;
        event->processor = head->processor;
    }
    return 0;
}

static NT_NOINLINE int bridge_gap(nt_parser *parser, const nt_event *event, uint32_t sequence,
                                  const uint8_t *at) {
    int r = nt_parser_checkpoint(parser, event->capture, sequence - 1, nt_event_true_time(event));

    if (r == 0 && parser->v6 && parser->options.strict && event->capture->sequence != sequence - 1)
        return nt_parser_fail(parser, -EBADMSG, at,
                              "a thread's sequence number goes back to %" PRIu32, sequence);
    return r;
}

static const uint8_t *trailing_zeros(const nt_cursor *block) {
    const uint8_t *at = block->end;

    while (at > block->at && !at[-1])
        at--;
    return at;
}

/*
 * A compressed row of zeros repeats the previous event, so the zeros that a power loss leaves would
 * read as events. They give themselves away by never reaching the time that the block promised, or
 * by following an IsSorted event in v6, where we mark every event so. The row in which they begin
 * goes with them.
 */
static bool zeros_are_damage(const nt_parser *parser, const nt_event *event, int64_t promised) {
    return event->time < promised || (parser->v6 && event->sorted);
}

static NT_ALWAYS_INLINE int read_rows(nt_parser *parser, nt_cursor *block, bool v6, bool compressed,
                                      bool picks, int64_t last_time) {
    const uint8_t *zeros = trailing_zeros(block);
    const int64_t frequency = parser->header.frequency;
    nt_cursor rows = *block;
    unsigned unknown = HEAD_REFERENCES;
    nt_event event = {.time = parser->last_time};
    struct head head = {0};
    int r = 0;

    while (r == 0 && nt_cursor_left(&rows)) {
        const uint8_t *at = rows.at;
        unsigned flags = read_row(&rows, v6, compressed, &head, &event.payload) | unknown;

        if (NT_UNLIKELY(rows.failed || head.size > NT_LIMIT_PAYLOAD)) {
            block->failed = rows.failed;
            return nt_parser_fail_row(parser, rows.failed ? -EBADMSG : -E2BIG, at, "an event");
        }
        if (picks && nt_idmap_get(&parser->unpicked, head.metadata_id)) {
            unknown = HEAD_REFERENCES;
            event.sorted = flags & NT_HEAD_SORTED;
            continue;
        }
        unknown = 0;
        if ((flags & HEAD_REFERENCES) && (r = resolve(parser, v6, &head, flags, at, &event)) < 0)
            return r;
        assert(event.capture); /* The first row resolves everything. */
        event.time = NT_LIKELY(frequency == NT_SECOND && head.ticks <= NT_TIME_MAX)
                         ? (int64_t)head.ticks
                         : nt_time_from_ticks((int64_t)head.ticks, frequency);
        if (NT_UNLIKELY(rows.at > zeros) &&
            (at >= zeros || nt_cursor_left(&rows) >= HEAD_SIZE_MIN + head.size) &&
            zeros_are_damage(parser, &event, last_time))
            return nt_parser_fail(parser, -EBADMSG, at, "zeros have replaced the rest of a block");
        event.sorted = flags & NT_HEAD_SORTED;
        if (NT_UNLIKELY(head.sequence != event.capture->sequence + 1) &&
            (r = bridge_gap(parser, &event, head.sequence, at)) < 0)
            return r;
        event.capture->sequence = head.sequence;
        r = parser->handler->event(parser->context, &event, parser->error);
    }
    parser->last_time = event.time;
    return r;
}

int nt_parser_read_events(nt_parser *parser, nt_cursor *block) {
    const nt_parser_handler *handler = parser->handler;
    nt_interval times;
    bool compressed;
    int r = read_block_header(parser, block, &compressed, &times);

    if (r == 0 && parser->options.strict && parser->v6 && !nt_cursor_left(block))
        r = nt_parser_fail(parser, -EBADMSG, parser->unit, "an event block is empty");
    if (r == 0 && handler->event_block)
        r = handler->event_block(parser->context, times.from, times.until, parser->error);
    if (r < 0 || !handler->event)
        return r;

    /* A runtime's stream often defines no type that is picked before its rundown. */
    bool picks = parser->options.picks;
    if (picks && parser->unpicked.count == parser->metadata.count)
        return 0;
    if (!compressed)
        return read_rows(parser, block, parser->v6, false, picks, times.until);
    if (picks)
        return read_rows(parser, block, parser->v6, true, true, times.until);
    return parser->v6 ? read_rows(parser, block, true, true, false, times.until)
                      : read_rows(parser, block, false, true, false, times.until);
}

/* Before v6, metadata rows travel as the payloads of event rows. */
int nt_parser_read_metadata_v5(nt_parser *parser, nt_cursor *block) {
    nt_interval times;
    bool compressed;
    struct head head = {0};
    int r = read_block_header(parser, block, &compressed, &times);

    while (r == 0 && nt_cursor_left(block)) {
        const uint8_t *at = block->at;
        nt_span payload;

        read_row(block, false, compressed, &head, &payload);
        if (block->failed)
            return nt_parser_fail_row(parser, -EBADMSG, at, "a metadata row");
        r = nt_parser_add_metadata(parser,
                                   (nt_cursor){payload.data, payload.data + payload.size, false});
    }
    return r;
}
