#include "tests/unit/lib/nettrace/stream.h"

#include <stdio.h>

#include "lib/base/text.h"
#include "tests/unit/test.h"

static void put_name(const stream *out, nt_buf *buf, const char *name) {
    if (out->version == 6)
        nt_buf_put_string(buf, nt_span_of(name ? name : ""));
    else
        nt_text_to_utf16(buf, nt_span_of(name ? name : ""));
}

static void put_sized(nt_buf *buf, nt_buf *part) {
    nt_buf_put_u16(buf, (uint16_t)part->size);
    nt_buf_put_span(buf, nt_buf_span(part));
    nt_buf_deinit(part);
}

static void open_object(stream *out, unsigned kind, size_t size) {
    static const char *const names[] = {"",        "Trace",     "EventBlock", "MetadataBlock",
                                        "SPBlock", "StackBlock"};
    const char *name = kind < NT_COUNT(names) ? names[kind] : "FutureBlock";

    nt_buf_put_span(&out->bytes, BYTES("\5\5\1"));
    nt_buf_put_u32(&out->bytes, kind == NT_BLOCK_TRACE ? 4 : 2);
    nt_buf_put_u32(&out->bytes, kind == NT_BLOCK_TRACE ? 4 : 2);
    nt_buf_put_u32(&out->bytes, (uint32_t)strlen(name));
    nt_buf_put_text(&out->bytes, name);
    nt_buf_put_u8(&out->bytes, 6);
    if (kind == NT_BLOCK_TRACE)
        return;
    nt_buf_put_u32(&out->bytes, (uint32_t)size);
    while (out->bytes.size % 4)
        nt_buf_put_u8(&out->bytes, 0);
}

void stream_block(stream *out, unsigned kind, nt_span body) {
    if (out->version == 6)
        nt_buf_put_u32(&out->bytes, (uint32_t)body.size | kind << 24);
    else
        open_object(out, kind, body.size);
    nt_buf_put_span(&out->bytes, body);
    if (out->version < 6)
        nt_buf_put_u8(&out->bytes, 6);
    CHECK(NT_ARRAY_PUSH(&out->block_ends, out->bytes.size));
}

static void put_block(stream *out, unsigned kind, nt_buf *body) {
    stream_block(out, kind, nt_buf_span(body));
    nt_buf_deinit(body);
}

static void put_trace(stream *out) {
    nt_date date = nt_date_from_utc(out->utc);
    const int parts[] = {date.year, date.month,  date.weekday, date.day,
                         date.hour, date.minute, date.second,  date.nanosecond / 1000000};
    nt_buf body = {0};
    char pid[24];

    for (size_t i = 0; i < NT_COUNT(parts); i++)
        nt_buf_put_u16(&body, (uint16_t)parts[i]);
    nt_buf_put_u64(&body, (uint64_t)out->ticks);
    nt_buf_put_u64(&body, (uint64_t)out->frequency);
    nt_buf_put_u32(&body, out->pointer_size);
    if (out->version == 6) {
        snprintf(pid, sizeof(pid), "%llu", (unsigned long long)out->pid);
        nt_buf_put_u32(&body, 1);
        put_name(out, &body, "ProcessId");
        put_name(out, &body, pid);
    } else {
        nt_buf_put_u32(&body, (uint32_t)out->pid);
        nt_buf_put_u32(&body, out->pointer_size); /* as the count of processors */
        nt_buf_put_u32(&body, 1000);
    }
    put_block(out, NT_BLOCK_TRACE, &body);
}

void stream_begin(stream *out) {
    out->pointer_size = out->pointer_size ?: 8;
    out->pid = out->pid ?: 100;
    out->frequency = out->frequency ?: NT_SECOND;
    out->utc = out->utc ?: STREAM_UTC;
    nt_buf_put_span(&out->bytes, out->version == 6
                                     ? BYTES("Nettrace\0\0\0\0\6\0\0\0\0\0\0\0")
                                     : BYTES("Nettrace\x14\0\0\0!FastSerialization.1"));
    put_trace(out);
}

void stream_deinit(stream *out) {
    nt_buf_deinit(&out->bytes);
    nt_buf_deinit(&out->rows);
    nt_map_deinit(&out->sequences);
    free(out->event_ends.items);
    free(out->block_ends.items);
}

static void put_fields(const stream *out, nt_buf *buf, nt_fields fields, unsigned dialect);

static void put_type(const stream *out, nt_buf *buf, const nt_field *field, unsigned dialect) {
    nt_buf_put(buf, &(uint32_t){field->type}, dialect == 6 ? 1 : 4);
    if (field->type == NT_TYPE_OBJECT)
        put_fields(out, buf, field->children, dialect);
    else if (field->children.count)
        put_type(out, buf, field->children.items, dialect);
    if (field->type == NT_TYPE_FIXED_ARRAY)
        nt_buf_put_u16(buf, field->length);
}

static void put_fields(const stream *out, nt_buf *buf, nt_fields fields, unsigned dialect) {
    nt_buf_put(buf, &(uint32_t){(uint32_t)fields.count}, dialect == 6 ? 2 : 4);
    for (size_t i = 0; i < fields.count; i++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf field = {0};

        if (dialect != 4)
            put_name(out, &field, fields.items[i].name);
        put_type(out, &field, &fields.items[i], dialect);
        if (dialect == 4)
            put_name(out, &field, fields.items[i].name);
        else if (dialect == 5)
            nt_buf_put_u32(buf, (uint32_t)field.size + 4);
        else
            nt_buf_put_u16(buf, (uint16_t)field.size);
        nt_buf_put_span(buf, nt_buf_span(&field));
    }
}

static void put_block_header(const stream *out, nt_buf *body, int64_t first, int64_t last) {
    nt_buf_put_u16(body, 20);
    nt_buf_put_u16(body, !out->plain);
    nt_buf_put_u64(body, (uint64_t)first);
    nt_buf_put_u64(body, (uint64_t)last);
}

static void put_plain(const stream *out, nt_buf *rows, const stream_event *event,
                      uint32_t sequence) {
    nt_buf_put_u32(rows, (uint32_t)event->payload.size + (out->version == 6 ? 48 : 76));
    nt_buf_put_u32(rows, event->metadata | (uint32_t)event->sorted << 31);
    nt_buf_put_u32(rows, sequence);
    nt_buf_put_u64(rows, event->thread);
    nt_buf_put_u64(rows, event->capture);
    nt_buf_put_u32(rows, event->processor);
    nt_buf_put_u32(rows, event->stack);
    nt_buf_put_u64(rows, (uint64_t)event->ticks);
    if (out->version == 6) {
        nt_buf_put_u32(rows, event->labels);
    } else {
        nt_buf_put(rows, &event->activity, NT_GUID_SIZE);
        nt_buf_put(rows, &event->related_activity, NT_GUID_SIZE);
    }
    nt_buf_put_u32(rows, (uint32_t)event->payload.size);
}

static unsigned put_changed(nt_buf *rows, uint64_t value, uint64_t previous, unsigned flag) {
    if (value != previous)
        nt_buf_put_varuint(rows, value);
    return value != previous ? flag : 0;
}

static unsigned put_changed_id(nt_buf *rows, const nt_guid *id, const nt_guid *previous,
                               unsigned flag) {
    if (memcmp(id, previous, sizeof(*id)) == 0)
        return 0;
    nt_buf_put(rows, id, sizeof(*id));
    return flag;
}

static void put_compressed(const stream *out, nt_buf *rows, const stream_event *event,
                           const stream_event *previous, uint32_t step) {
    size_t start = rows->size;
    unsigned flags = event->sorted ? 64 : 0;

    nt_buf_put_u8(rows, 0);
    flags |= put_changed(rows, event->metadata, previous->metadata, 1);
    if (step != 1 || event->capture != previous->capture ||
        event->processor != previous->processor) {
        flags |= 2;
        nt_buf_put_varuint(rows, step - 1);
        nt_buf_put_varuint(rows, event->capture);
        nt_buf_put_varuint(rows, event->processor);
    }
    flags |= put_changed(rows, event->thread, previous->thread, 4);
    flags |= put_changed(rows, event->stack, previous->stack, 8);
    nt_buf_put_varuint(rows, (uint64_t)event->ticks - (uint64_t)previous->ticks);
    if (out->version == 6) {
        flags |= put_changed(rows, event->labels, previous->labels, 16);
    } else {
        flags |= put_changed_id(rows, &event->activity, &previous->activity, 16);
        flags |= put_changed_id(rows, &event->related_activity, &previous->related_activity, 32);
    }
    flags |= put_changed(rows, event->payload.size, previous->payload.size, 128);
    rows->data[start] = (uint8_t)flags;
}

static void pad(const stream *out, nt_buf *rows) {
    while (out->plain && out->version < 6 && rows->size % 4)
        nt_buf_put_u8(rows, 0);
}

static void put_tag(nt_buf *row, uint8_t kind, nt_span contents) {
    nt_buf_put_u32(row, (uint32_t)contents.size);
    nt_buf_put_u8(row, kind);
    nt_buf_put_span(row, contents);
}

static void define_v5(const stream *out, nt_buf *body, const stream_type *type) {
    NT_CLEANUP(nt_buf_deinit) nt_buf row = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf fields = {0};

    nt_buf_put_u32(&row, type->id);
    put_name(out, &row, type->provider);
    nt_buf_put_u32(&row, type->event_id);
    put_name(out, &row, type->name);
    nt_buf_put_u64(&row, type->keywords);
    nt_buf_put_u32(&row, type->version);
    nt_buf_put_u32(&row, type->level);
    put_fields(out, &row, out->version == 4 ? type->fields : (nt_fields){0}, 4);
    nt_buf_put_span(&row, type->extra);
    if (out->version == 5 && type->opcode)
        put_tag(&row, 1, (nt_span){&type->opcode, 1});
    if (out->version == 5) {
        put_fields(out, &fields, type->fields, 5);
        put_tag(&row, 2, nt_buf_span(&fields));
    }

    stream_event event = {.payload = nt_buf_span(&row)};
    put_block_header(out, body, 0, 0);
    if (out->plain)
        put_plain(out, body, &event, 0);
    else
        put_compressed(out, body, &event, &(stream_event){0}, 1);
    nt_buf_put_span(body, event.payload);
    pad(out, body);
}

static void define_v6(const stream *out, nt_buf *body, const stream_type *type) {
    nt_buf row = {0};
    nt_buf options = {0};

    nt_buf_put_varuint(&row, type->id);
    put_name(out, &row, type->provider);
    nt_buf_put_varuint(&row, type->event_id);
    put_name(out, &row, type->name);
    put_fields(out, &row, type->fields, 6);
    if (type->opcode)
        nt_buf_put(&options, (uint8_t[]){1, type->opcode}, 2);
    nt_buf_put(&options, (uint8_t[]){8, type->level, 9, type->version, 3}, 5);
    nt_buf_put_u64(&options, type->keywords);
    nt_buf_put_span(&options, type->extra);
    put_sized(&row, &options);
    nt_buf_put_text(&row, "future");
    nt_buf_put_span(body, BYTES("\6\0future"));
    put_sized(body, &row);
}

void stream_define(stream *out, stream_type type) {
    nt_buf body = {0};

    (out->version == 6 ? define_v6 : define_v5)(out, &body, &type);
    put_block(out, NT_BLOCK_METADATA, &body);
}

void stream_stack(stream *out, uint32_t id, const uint64_t *frames, size_t count) {
    nt_buf body = {0};

    nt_buf_put_u32(&body, id);
    nt_buf_put_u32(&body, 1);
    nt_buf_put_u32(&body, (uint32_t)(count * out->pointer_size));
    for (size_t i = 0; i < count; i++)
        nt_buf_put(&body, &frames[i], out->pointer_size);
    put_block(out, NT_BLOCK_STACK, &body);
}

uint32_t stream_labels(stream *out, nt_span list) {
    nt_buf body = {0};

    nt_buf_put_u32(&body, ++out->last_labels);
    nt_buf_put_u32(&body, 1);
    nt_buf_put_span(&body, list);
    put_block(out, NT_BLOCK_LABEL_LIST, &body);
    return out->last_labels;
}

void stream_thread(stream *out, uint64_t index, nt_span info) {
    nt_buf body = {0};
    nt_buf row = {0};

    nt_buf_put_varuint(&row, index);
    nt_buf_put_span(&row, info);
    put_sized(&body, &row);
    put_block(out, NT_BLOCK_THREAD, &body);
    CHECK(nt_map_insert(&out->sequences, index));
}

static uint64_t *sequence_of(stream *out, uint64_t thread) {
    uint8_t info[1 + NT_VARUINT_MAX_SIZE] = {3};

    if (out->version == 6 && !nt_map_find(&out->sequences, thread))
        stream_thread(out, thread,
                      (nt_span){info, (size_t)(nt_store_varuint(info + 1, thread) - info)});

    nt_map_entry *entry = nt_map_insert(&out->sequences, thread);
    CHECK(entry);
    return &entry->number;
}

static uint32_t define_activities(stream *out, const stream_event *event) {
    NT_CLEANUP(nt_buf_deinit) nt_buf list = {0};

    if (nt_guid_is_zero(&event->activity) && nt_guid_is_zero(&event->related_activity))
        return 0;
    nt_buf_put_u8(&list, 1);
    nt_buf_put(&list, &event->activity, NT_GUID_SIZE);
    nt_buf_put_u8(&list, 0x82);
    nt_buf_put(&list, &event->related_activity, NT_GUID_SIZE);
    return stream_labels(out, nt_buf_span(&list));
}

void stream_lose(stream *out, uint64_t thread, uint32_t count) {
    *sequence_of(out, thread) += count;
}

void stream_add(stream *out, stream_event event) {
    event.capture = event.capture ?: event.thread;
    if (out->version == 6 && !event.labels)
        event.labels = define_activities(out, &event);
    stream_lose(out, event.thread, 0);
    stream_lose(out, event.capture, event.lost + 1);

    uint32_t sequence = (uint32_t)*sequence_of(out, event.capture);
    out->first = out->rows.size ? NT_MIN(out->first, event.ticks) : event.ticks;
    out->last = out->rows.size ? NT_MAX(out->last, event.ticks) : event.ticks;
    if (out->plain)
        put_plain(out, &out->rows, &event, sequence);
    else
        put_compressed(out, &out->rows, &event, &out->previous, sequence - out->previous_sequence);
    nt_buf_put_span(&out->rows, event.payload);
    CHECK(NT_ARRAY_PUSH(&out->event_ends, out->rows.size));
    pad(out, &out->rows);
    out->previous = event;
    out->previous_sequence = sequence;
}

void stream_flush(stream *out) {
    nt_buf body = {0};

    if (!out->rows.size)
        return;
    put_block_header(out, &body, out->first, out->last);
    nt_buf_put_span(&body, nt_buf_span(&out->rows));
    put_block(out, NT_BLOCK_EVENT, &body);
    for (; out->flushed_events < out->event_ends.count; out->flushed_events++)
        out->event_ends.items[out->flushed_events] +=
            out->bytes.size - (out->version < 6) - out->rows.size;
    out->rows.size = 0;
    out->previous = (stream_event){0};
    out->previous_sequence = 0;
}

void stream_sequence_point(stream *out, int64_t ticks, uint32_t flags) {
    nt_buf body = {0};

    stream_flush(out);
    nt_buf_put_u64(&body, (uint64_t)ticks);
    if (out->version == 6)
        nt_buf_put_u32(&body, flags);
    nt_buf_put_u32(&body, (uint32_t)out->sequences.count);
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&out->sequences, entry));) {
        if (out->version == 6) {
            nt_buf_put_varuint(&body, entry->key);
            nt_buf_put_varuint(&body, (uint32_t)entry->number);
        } else {
            nt_buf_put_u64(&body, entry->key);
            nt_buf_put_u32(&body, (uint32_t)entry->number);
        }
    }
    put_block(out, NT_BLOCK_SEQUENCE_POINT, &body);
    out->last_labels = 0;
    if (out->version == 6 && (flags & NT_SEQUENCE_POINT_FLUSH_THREADS))
        nt_map_deinit(&out->sequences);
}

void stream_end(stream *out) {
    stream_flush(out);
    nt_buf_put_span(&out->bytes, out->version == 6 ? BYTES("\0\0\0\0") : BYTES("\1"));
}
