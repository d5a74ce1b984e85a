#include "lib/export/v5-writer.h"

#include "lib/base/text.h"

#define BLOCK_SIZE (64 * NT_KIB)

struct nt_v5_thread {
    uint64_t tid;
    uint32_t sequence;
    uint32_t lost; /* This many lost events do not show in `sequence` yet. */
};

void nt_v5_writer_deinit(nt_v5_writer *writer) {
    nt_buf_deinit(&writer->metadata.bytes);
    nt_buf_deinit(&writer->events.bytes);
    nt_buf_deinit(&writer->stacks);
    nt_buf_deinit(&writer->scratch);
    nt_side_table_deinit(&writer->metadata_ids);
    nt_side_table_deinit(&writer->stack_ids);
    nt_map_deinit(&writer->positions);
    free(writer->threads.items);
}

static void put_counted(nt_buf *out, const char *text) {
    nt_buf_put_u32(out, (uint32_t)strlen(text));
    nt_buf_put_text(out, text);
}

/* The object's type is itself an object, whose type is null. */
static void begin_object(nt_buf *out, const char *type, uint32_t version) {
    nt_buf_put_u8(out, NT_V5_TAG_BEGIN_OBJECT);
    nt_buf_put_u8(out, NT_V5_TAG_BEGIN_OBJECT);
    nt_buf_put_u8(out, NT_V5_TAG_NULL);
    nt_buf_put_u32(out, version);
    nt_buf_put_u32(out, version); /* the oldest reader that will do */
    put_counted(out, type);
    nt_buf_put_u8(out, NT_V5_TAG_END_OBJECT);
}

static uint32_t number_or(const nt_header *header, const char *key, uint64_t number) {
    const char *text = nt_header_get(header, key);

    if (text)
        nt_text_to_number(nt_span_of(text), &number);
    return (uint32_t)number;
}

void nt_v5_writer_begin(nt_v5_writer *writer, nt_buf *out, const nt_header *header, uint64_t pid) {
    size_t start = out->size;

    writer->out = out;
    writer->pointer_size = header->pointer_size;
    nt_buf_put_text(out, NT_MAGIC);
    put_counted(out, NT_V5_SIGNATURE);
    begin_object(out, "Trace", NT_V5_TRACE_VERSION);
    nt_header_write_clock(out, header);
    nt_buf_put_u32(out, (uint32_t)pid);
    nt_buf_put_u32(out, number_or(header, NT_KEY_PROCESSORS, 1));
    nt_buf_put_u32(out, number_or(header, NT_KEY_SAMPLING_RATE, NT_MILLISECOND));
    nt_buf_put_u8(out, NT_V5_TAG_END_OBJECT);
    writer->offset = out->size - start;
}

/* The block is `scratch` followed by `rest`, which may be NULL. Clears both. */
static void write_block(nt_v5_writer *writer, const char *type, nt_buf *rest) {
    static const uint8_t padding[NT_V5_ALIGNMENT];
    nt_buf *out = writer->out;
    size_t start = out->size;

    begin_object(out, type, NT_V5_BLOCK_VERSION);
    nt_buf_put_u32(out, (uint32_t)(writer->scratch.size + (rest ? rest->size : 0)));
    nt_buf_put(out, padding, (0 - (writer->offset + out->size - start)) % NT_V5_ALIGNMENT);
    nt_buf_put_span(out, nt_buf_span(&writer->scratch));
    out->failed |= writer->scratch.failed;
    nt_buf_clear(&writer->scratch);
    if (rest) {
        nt_buf_put_span(out, nt_buf_span(rest));
        nt_buf_clear(rest);
    }
    nt_buf_put_u8(out, NT_V5_TAG_END_OBJECT);
    writer->offset += out->size - start;
}

static void flush_rows(nt_v5_writer *writer, const char *type, nt_v5_rows *rows) {
    if (!rows->bytes.size)
        return;
    nt_buf_put_u16(&writer->scratch, NT_EVENT_BLOCK_HEADER_SIZE);
    nt_buf_put_u16(&writer->scratch, NT_EVENT_BLOCK_COMPRESSED);
    nt_buf_put_u64(&writer->scratch, (uint64_t)rows->first_time);
    nt_buf_put_u64(&writer->scratch, (uint64_t)rows->previous.time);
    write_block(writer, type, &rows->bytes);
    rows->previous = (nt_v5_head){0};
}

static void flush(nt_v5_writer *writer) {
    flush_rows(writer, "MetadataBlock", &writer->metadata);
    if (writer->stacks.size) {
        nt_buf_put_u32(&writer->scratch, writer->flushed_stack + 1);
        nt_buf_put_u32(&writer->scratch, writer->last_stack - writer->flushed_stack);
        write_block(writer, "StackBlock", &writer->stacks);
        writer->flushed_stack = writer->last_stack;
    }
    flush_rows(writer, "EventBlock", &writer->events);
}

static unsigned changes(const nt_v5_head *head, const nt_v5_head *previous) {
    /* Only a row with a metadata id steps the sequence number by itself. */
    bool capture = head->capture != previous->capture || head->processor != previous->processor ||
                   head->sequence != previous->sequence + (head->metadata != 0);
    bool activity = memcmp(&head->activity, &previous->activity, NT_GUID_SIZE) != 0;
    bool related = memcmp(&head->related_activity, &previous->related_activity, NT_GUID_SIZE) != 0;

    return (head->metadata != previous->metadata ? NT_HEAD_METADATA : 0U) |
           (capture ? NT_HEAD_CAPTURE : 0U) |
           (head->thread != previous->thread ? NT_HEAD_THREAD : 0U) |
           (head->stack != previous->stack ? NT_HEAD_STACK : 0U) |
           (activity ? NT_HEAD_LABELS : 0U) | (related ? NT_HEAD_V5_RELATED_ACTIVITY : 0U) |
           (head->size != previous->size ? NT_HEAD_SIZE : 0U);
}

/* Every row is marked IsSorted: only then does TraceEvent notice a change of capture thread. */
static void add_row(nt_v5_writer *writer, nt_v5_rows *rows, const nt_v5_head *head,
                    const void *payload) {
    unsigned flags = changes(head, &rows->previous);
    nt_buf *out = &rows->bytes;

    if (!out->size)
        rows->first_time = head->time;
    nt_buf_put_u8(out, (uint8_t)(flags | NT_HEAD_SORTED));
    if (flags & NT_HEAD_METADATA)
        nt_buf_put_varuint(out, head->metadata);
    if (flags & NT_HEAD_CAPTURE) {
        nt_buf_put_varuint(out, head->sequence - rows->previous.sequence - 1);
        nt_buf_put_varuint(out, head->capture);
        nt_buf_put_varuint(out, head->processor);
    }
    if (flags & NT_HEAD_THREAD)
        nt_buf_put_varuint(out, head->thread);
    if (flags & NT_HEAD_STACK)
        nt_buf_put_varuint(out, head->stack);
    nt_buf_put_varuint(out, (uint64_t)(head->time - rows->previous.time));
    if (flags & NT_HEAD_LABELS)
        nt_buf_put(out, &head->activity, NT_GUID_SIZE);
    if (flags & NT_HEAD_V5_RELATED_ACTIVITY)
        nt_buf_put(out, &head->related_activity, NT_GUID_SIZE);
    if (flags & NT_HEAD_SIZE)
        nt_buf_put_varuint(out, head->size);
    nt_buf_put(out, payload, head->size);
    rows->previous = *head;
    writer->out->failed |= out->failed;
}

/* This says which version of the format it takes to describe a layout. */
enum demand {
    DEMAND_V4,
    DEMAND_ARRAYS,
    DEMAND_V6,
};

static void note_demand(nt_field *field, void *context) {
    enum demand *demand = context;

    if (field->type == NT_TYPE_ARRAY)
        *demand = NT_MAX(*demand, DEMAND_ARRAYS);
    else if (field->type > NT_TYPE_ARRAY && field->type != NT_TYPE_BOOL8)
        *demand = DEMAND_V6;
}

static void patch_size(nt_buf *out, size_t offset, size_t since) {
    uint32_t size = (uint32_t)(out->size - since);
    nt_buf_patch(out, offset, &size, sizeof(size));
}

static void put_fields(nt_buf *out, nt_fields fields, bool tagged);

static void put_type(nt_buf *out, const nt_field *field, bool tagged) {
    nt_buf_put_u32(out, field->type == NT_TYPE_BOOL8 ? NT_TYPE_U8 : field->type);
    if (field->type == NT_TYPE_OBJECT)
        put_fields(out, field->children, tagged);
    else if (field->type == NT_TYPE_ARRAY)
        put_type(out, field->children.items, tagged);
}

/* In the tag that v5 added, a field has a size that counts itself, and its name comes first. */
static void put_fields(nt_buf *out, nt_fields fields, bool tagged) {
    nt_buf_put_u32(out, (uint32_t)fields.count);
    for (size_t i = 0; i < fields.count; i++) {
        size_t start = out->size;

        if (tagged) {
            nt_buf_put_u32(out, 0);
            nt_text_to_utf16(out, nt_span_of(fields.items[i].name));
        }
        put_type(out, &fields.items[i], tagged);
        if (tagged)
            patch_size(out, start, start);
        else
            nt_text_to_utf16(out, nt_span_of(fields.items[i].name));
    }
}

/* A layout with types that only v6 has is left out, and its events keep their bytes. */
static void put_metadata(nt_buf *out, const nt_metadata *metadata, uint32_t id) {
    enum demand demand = DEMAND_V4;

    nt_fields_visit(metadata->fields, note_demand, &demand);
    nt_buf_put_u32(out, id);
    nt_text_to_utf16(out, nt_span_of(metadata->provider));
    nt_buf_put_u32(out, metadata->event_id);
    nt_text_to_utf16(out, nt_span_of(metadata->name));
    nt_buf_put_u64(out, metadata->keywords);
    nt_buf_put_u32(out, metadata->version);
    nt_buf_put_u32(out, metadata->level);
    put_fields(out, demand == DEMAND_V4 ? metadata->fields : (nt_fields){0}, false);
    if (metadata->opcode != NT_NO_OPCODE) {
        nt_buf_put_u32(out, sizeof(uint8_t));
        nt_buf_put_u8(out, NT_V5_METADATA_TAG_OPCODE);
        nt_buf_put_u8(out, (uint8_t)metadata->opcode);
    }
    if (demand == DEMAND_ARRAYS) {
        size_t tag = out->size;

        nt_buf_put_u32(out, 0);
        nt_buf_put_u8(out, NT_V5_METADATA_TAG_FIELDS);

        size_t start = out->size;
        put_fields(out, metadata->fields, true);
        patch_size(out, tag, start);
    }
}

static uint32_t metadata_id(nt_v5_writer *writer, nt_metadata *metadata, int64_t time) {
    nt_side_entry *entry = nt_metadata_entry(&writer->metadata_ids, metadata);
    nt_buf *row = &writer->scratch;

    writer->out->failed |= !entry;
    if (!entry || entry->number)
        return entry ? (uint32_t)entry->number : 0;
    entry->number = ++writer->last_metadata;
    put_metadata(row, metadata, writer->last_metadata);
    add_row(writer, &writer->metadata, &(nt_v5_head){.time = time, .size = (uint32_t)row->size},
            row->data);
    writer->out->failed |= row->failed;
    nt_buf_clear(row);
    return writer->last_metadata;
}

/* An event without a stack gets an empty one, since for id 0 older readers repeat the last. */
static uint32_t stack_id(nt_v5_writer *writer, nt_stack *stack) {
    nt_side_entry *entry = stack ? nt_stack_entry(&writer->stack_ids, stack) : NULL;
    uint64_t *id = entry ? &entry->number : &writer->empty_stack;
    size_t count = stack ? stack->count : 0;

    writer->out->failed |= stack && !entry;
    if (*id)
        return (uint32_t)*id;
    nt_buf_put_u32(&writer->stacks, (uint32_t)(count * writer->pointer_size));
    for (size_t i = 0; i < count; i++)
        nt_buf_put(&writer->stacks, &stack->frames[i], writer->pointer_size);
    writer->out->failed |= writer->stacks.failed;
    *id = ++writer->last_stack;
    return writer->last_stack;
}

static struct nt_v5_thread *find_thread(nt_v5_writer *writer, uint64_t tid) {
    nt_map_entry *position = nt_map_insert(&writer->positions, tid);

    if (position && !position->number &&
        NT_ARRAY_PUSH(&writer->threads, (struct nt_v5_thread){.tid = tid}))
        position->number = writer->threads.count;
    if (position && position->number)
        return &writer->threads.items[position->number - 1];
    writer->out->failed = true;
    return NULL;
}

static void show_loss(struct nt_v5_thread *thread) {
    thread->sequence += thread->lost;
    thread->lost = 0;
}

void nt_v5_writer_add(nt_v5_writer *writer, const nt_event *event) {
    struct nt_v5_thread *capture = find_thread(writer, event->capture->tid);

    if (!capture)
        return;
    /* Older readers overlook a gap ahead of a thread's first event, so it is shown after that. */
    if (capture->sequence)
        show_loss(capture);

    nt_v5_head head = {
        .metadata = metadata_id(writer, event->metadata, event->time),
        .sequence = ++capture->sequence,
        .processor = event->processor,
        .stack = stack_id(writer, event->stack),
        .size = (uint32_t)event->payload.size,
        .capture = event->capture->tid,
        .thread = event->thread->tid,
        .time = event->time,
    };
    if (event->labels) {
        head.activity = event->labels->activity;
        head.related_activity = event->labels->related_activity;
    }
    add_row(writer, &writer->events, &head, event->payload.data);
    if (writer->events.bytes.size + writer->stacks.size + writer->metadata.bytes.size >= BLOCK_SIZE)
        flush(writer);
}

void nt_v5_writer_lose(nt_v5_writer *writer, uint64_t tid, uint32_t count) {
    struct nt_v5_thread *thread = find_thread(writer, tid);

    if (thread)
        thread->lost += count;
}

/* It lists no thread or all of them: one that is missing from a list counts as ended. */
void nt_v5_writer_sequence_point(nt_v5_writer *writer, int64_t time) {
    size_t count = 0;

    for (size_t i = 0; i < writer->threads.count; i++)
        if (writer->threads.items[i].lost)
            count = writer->threads.count;
    flush(writer);
    nt_buf_put_u64(&writer->scratch, (uint64_t)time);
    nt_buf_put_u32(&writer->scratch, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        show_loss(&writer->threads.items[i]);
        nt_buf_put_u64(&writer->scratch, writer->threads.items[i].tid);
        nt_buf_put_u32(&writer->scratch, writer->threads.items[i].sequence);
    }
    write_block(writer, "SPBlock", NULL);
    writer->last_stack = writer->flushed_stack = 0;
    writer->empty_stack = 0;
    nt_side_table_deinit(&writer->stack_ids);
}

void nt_v5_writer_end(nt_v5_writer *writer) {
    nt_buf_put_u8(writer->out, NT_V5_TAG_NULL);
}
