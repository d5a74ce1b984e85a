#include <time.h>

#include "lib/base/clock.h"
#include "tests/fake-runtime/fake.h"

#define TRACE_VERSION 4
#define BLOCK_VERSION 2
#define PROCESSORS 2

static void begin_object(nt_buf *out, nt_span type, uint32_t version) {
    nt_buf_put_u8(out, TAG_BEGIN_OBJECT);
    nt_buf_put_u8(out, TAG_BEGIN_OBJECT);
    nt_buf_put_u8(out, TAG_NULL);
    nt_buf_put_u32(out, version);
    nt_buf_put_u32(out, version); /* the oldest reader that understands it */
    nt_buf_put_u32(out, (uint32_t)type.size);
    nt_buf_put_span(out, type);
    nt_buf_put_u8(out, TAG_END_OBJECT);
}

static void put_date(nt_buf *out, nt_date date) {
    const int fields[] = {
        date.year, date.month,  date.weekday, date.day,
        date.hour, date.minute, date.second,  (int)(date.nanosecond / NT_MILLISECOND),
    };

    for (size_t i = 0; i < NT_COUNT(fields); i++)
        nt_buf_put_u16(out, (uint16_t)fields[i]);
}

void stream_put_header(session *s) {
    nt_buf *out = &s->out;
    int64_t now = fake_now();
    struct timespec utc;

    clock_gettime(CLOCK_REALTIME, &utc);
    nt_buf_put(out, STREAM_MAGIC, STREAM_MAGIC_SIZE);
    begin_object(out, nt_span_of("Trace"), TRACE_VERSION);
    put_date(out, nt_date_from_utc(utc.tv_sec * NT_SECOND + utc.tv_nsec));
    nt_buf_put_u64(out, (uint64_t)now);
    nt_buf_put_u64(out, NT_SECOND);        /* ticks a second */
    nt_buf_put_u32(out, sizeof(uint64_t)); /* pointer size */
    nt_buf_put_u32(out, (uint32_t)fake_pid(s->options));
    nt_buf_put_u32(out, PROCESSORS);
    nt_buf_put_u32(out, NT_MILLISECOND); /* the sampler's interval */
    nt_buf_put_u8(out, TAG_END_OBJECT);
}

static size_t padding_at(const session *s, size_t position) {
    return (size_t)((0 - (s->offset + position)) % BLOCK_ALIGNMENT);
}

size_t stream_begin_block(session *s, nt_span type) {
    static const uint8_t zeros[sizeof(uint32_t) + BLOCK_ALIGNMENT];
    size_t mark;

    begin_object(&s->out, type, BLOCK_VERSION);
    mark = s->out.size;
    nt_buf_put(&s->out, zeros, sizeof(uint32_t) + padding_at(s, mark));
    return mark;
}

void stream_end_block(session *s, size_t mark) {
    uint32_t size = (uint32_t)(s->out.size - mark - sizeof(size) - padding_at(s, mark));

    nt_buf_patch(&s->out, mark, &size, sizeof(size));
    nt_buf_put_u8(&s->out, TAG_END_OBJECT);
}

void stream_put_range(session *s, int64_t first, int64_t last) {
    nt_buf_put_u16(&s->out, BLOCK_HEADER_SIZE);
    nt_buf_put_u16(&s->out, BLOCK_COMPRESSED);
    nt_buf_put_u64(&s->out, (uint64_t)first);
    nt_buf_put_u64(&s->out, (uint64_t)last);
}
