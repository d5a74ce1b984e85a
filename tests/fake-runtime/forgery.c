/* Blocks of one item each, whose every field is the caller's to choose. */
#include "lib/base/text.h"
#include "tests/fake-runtime/fake.h"

#define LEVEL_INFORMATIONAL 4
#define TYPE_OBJECT 1
#define TYPE_INT64 11

static void put_fields(nt_buf *record, unsigned depth, const char *field) {
    for (unsigned i = 0; i < depth; i++) {
        nt_buf_put_u32(record, 1);
        nt_buf_put_u32(record, TYPE_OBJECT);
    }
    nt_buf_put_u32(record, field ? 1 : 0);
    if (field) {
        nt_buf_put_u32(record, TYPE_INT64);
        nt_text_to_utf16(record, nt_span_of(field));
    }
    for (unsigned i = 0; i < depth; i++)
        nt_text_to_utf16(record, nt_span_of("inner"));
}

void forge_metadata(session *s, forged_metadata metadata) {
    NT_CLEANUP(nt_buf_deinit) nt_buf record = {0};
    int64_t now = fake_now();
    size_t mark = stream_begin_block(s, nt_span_of("MetadataBlock"));

    nt_buf_put_u32(&record, metadata.id);
    nt_text_to_utf16(&record, nt_span_of(metadata.provider));
    nt_buf_put_u32(&record, metadata.event_id);
    nt_text_to_utf16(&record, nt_span_of(metadata.name));
    nt_buf_put_u64(&record, 0); /* keywords */
    nt_buf_put_u32(&record, 0); /* version */
    nt_buf_put_u32(&record, LEVEL_INFORMATIONAL);
    put_fields(&record, metadata.depth, metadata.field);
    s->out.failed |= record.failed;

    stream_put_range(s, now, now);
    nt_buf_put_u8(&s->out, EVENT_HAS_SIZE);
    nt_buf_put_varuint(&s->out, (uint64_t)now);
    nt_buf_put_string(&s->out, nt_buf_span(&record));
    stream_end_block(s, mark);
}

void forge_stack(session *s, uint32_t id, uint32_t depth) {
    size_t mark = stream_begin_block(s, nt_span_of("StackBlock"));

    nt_buf_put_u32(&s->out, id);
    nt_buf_put_u32(&s->out, 1); /* stacks */
    nt_buf_put_u32(&s->out, depth * (uint32_t)sizeof(uint64_t));
    for (uint32_t frame = 0; frame < depth; frame++)
        nt_buf_put_u64(&s->out, (uint64_t)id << 32 | frame);
    stream_end_block(s, mark);
}

void forge_event(session *s, forged_event event) {
    int64_t time = fake_now() + event.ahead;
    size_t mark = stream_begin_block(s, nt_span_of("EventBlock"));

    stream_put_range(s, time, time);
    nt_buf_put_u8(&s->out, EVENT_HAS_METADATA | EVENT_HAS_CAPTURE | EVENT_HAS_THREAD |
                               EVENT_HAS_STACK | EVENT_IS_SORTED | EVENT_HAS_SIZE);
    nt_buf_put_varuint(&s->out, event.metadata);
    nt_buf_put_varuint(&s->out, event.earlier);
    nt_buf_put_varuint(&s->out, event.thread);
    nt_buf_put_varuint(&s->out, 0); /* processor */
    nt_buf_put_varuint(&s->out, event.thread);
    nt_buf_put_varuint(&s->out, event.stack);
    nt_buf_put_varuint(&s->out, (uint64_t)time);
    nt_buf_put_string(&s->out, event.payload);
    stream_end_block(s, mark);
}
