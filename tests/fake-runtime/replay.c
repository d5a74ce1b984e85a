/*
 * Sends a stream recorded on Linux again. Within a block, each timestamp is relative to the one
 * before, so moving a stream in time changes only each block's range and first event.
 */
#include "lib/base/clock.h"
#include "tests/fake-runtime/fake.h"

#define TRACE_DATE_SIZE 16
#define TRACE_TAIL_SIZE 16 /* pointer size, pid, processors and sampling interval */

typedef struct recording {
    const uint8_t *start;
    nt_cursor rest;
    int64_t began;
} recording;

typedef struct block {
    nt_span type;
    nt_cursor body;
} block;

static void expect_tag(nt_cursor *in, uint8_t tag) {
    if (nt_cursor_u8(in) != tag)
        fake_die("the recording is not a whole NetTrace v4 or v5 stream");
}

static nt_span take_type(nt_cursor *in) {
    nt_span type;

    expect_tag(in, TAG_BEGIN_OBJECT);
    expect_tag(in, TAG_BEGIN_OBJECT);
    expect_tag(in, TAG_NULL);
    nt_cursor_u64(in); /* its version, and the oldest reader's */
    type = nt_cursor_take(in, nt_cursor_u32(in));
    expect_tag(in, TAG_END_OBJECT);
    return type;
}

static recording open_recording(nt_span bytes) {
    recording r = {.start = bytes.data, .rest = nt_cursor_over(bytes.data, bytes.size)};

    nt_cursor_take(&r.rest, STREAM_MAGIC_SIZE);
    take_type(&r.rest);
    nt_cursor_take(&r.rest, TRACE_DATE_SIZE);
    r.began = (int64_t)nt_cursor_u64(&r.rest);
    if (nt_cursor_u64(&r.rest) != NT_SECOND)
        fake_die("the recording's ticks are not nanoseconds");
    nt_cursor_take(&r.rest, TRACE_TAIL_SIZE);
    expect_tag(&r.rest, TAG_END_OBJECT);
    return r;
}

static bool next_block(recording *r, block *b) {
    size_t size;

    if (nt_cursor_left(&r->rest) > 0 && *r->rest.at == TAG_NULL)
        return false;
    b->type = take_type(&r->rest);
    size = nt_cursor_u32(&r->rest);
    nt_cursor_take(&r->rest, (0 - (size_t)(r->rest.at - r->start)) % BLOCK_ALIGNMENT);
    b->body = nt_cursor_child(&r->rest, size);
    expect_tag(&r->rest, TAG_END_OBJECT);
    return true;
}

static void take_range(nt_cursor *body, int64_t *first, int64_t *last) {
    if (nt_cursor_u16(body) != BLOCK_HEADER_SIZE || nt_cursor_u16(body) != BLOCK_COMPRESSED)
        fake_die("the recording's event headers are not compressed");
    *first = (int64_t)nt_cursor_u64(body);
    *last = (int64_t)nt_cursor_u64(body);
}

/* The latest time that a block speaks of, or 0. */
static int64_t block_time(block b) {
    int64_t first, last = 0;

    if (nt_span_is(b.type, "EventBlock"))
        take_range(&b.body, &first, &last);
    else if (nt_span_is(b.type, "SPBlock"))
        last = (int64_t)nt_cursor_u64(&b.body);
    return last;
}

static void copy_up_to_timestamp(nt_buf *out, nt_cursor *event) {
    uint8_t flags = nt_cursor_u8(event);
    int numbers = !!(flags & EVENT_HAS_METADATA) + 3 * !!(flags & EVENT_HAS_CAPTURE) +
                  !!(flags & EVENT_HAS_THREAD) + !!(flags & EVENT_HAS_STACK);

    nt_buf_put_u8(out, flags);
    while (numbers-- > 0)
        nt_buf_put_varuint(out, nt_cursor_varuint(event));
}

static void put_block(session *s, block b, int64_t shift) {
    size_t mark = stream_begin_block(s, b.type);
    int64_t first, last;

    if (nt_span_is(b.type, "EventBlock") || nt_span_is(b.type, "MetadataBlock")) {
        take_range(&b.body, &first, &last);
        stream_put_range(s, first + shift, last + shift);
        copy_up_to_timestamp(&s->out, &b.body);
        nt_buf_put_varuint(&s->out, nt_cursor_varuint(&b.body) + (uint64_t)shift);
    } else if (nt_span_is(b.type, "SPBlock")) {
        nt_buf_put_u64(&s->out, nt_cursor_u64(&b.body) + (uint64_t)shift);
    }
    nt_buf_put(&s->out, b.body.at, nt_cursor_left(&b.body));
    stream_end_block(s, mark);
}

static int64_t end_time(recording r) {
    int64_t end = r.began;

    for (block b; next_block(&r, &b);)
        end = NT_MAX(end, block_time(b));
    return end;
}

void replay_send(session *s, nt_span bytes, bool paced) {
    recording r = open_recording(bytes);
    int64_t shift = fake_now() - (paced ? r.began : end_time(r));
    uint64_t blocks = 0;

    for (block b; next_block(&r, &b); blocks++) {
        if (paced && !session_sleep_until(s, block_time(b) ? block_time(b) + shift : 0))
            break;
        put_block(s, b, shift);
        session_flush(s);
    }
    if (paced)
        session_report("blocks", blocks);
}
