#include "lib/export/heph-packet.h"

#include <endian.h>

#include "lib/base/text.h"

#define METADATA_MAGIC UINT32_C(0x75D11D4D)
#define EVENT_MAGIC UINT32_C(0xC1FC1FB7)
#define SIZE_OFFSET 4
#define ARRAY_MARKER 0x80
#define ELLIPSIS "\u2026"

static size_t begin(nt_buf *out, uint32_t magic) {
    size_t start = out->size;

    nt_buf_put_u32(out, htobe32(magic));
    nt_buf_put_u32(out, 0);
    return start;
}

void nt_heph_end(nt_buf *out, size_t start) {
    uint32_t size = htobe32((uint32_t)(out->size - start));
    nt_buf_patch(out, start + SIZE_OFFSET, &size, sizeof(size));
}

void nt_heph_put_number(nt_buf *out, uint64_t number) {
    nt_buf_put_u64(out, htobe64(number));
}

void nt_heph_put_real(nt_buf *out, double real) {
    uint64_t bits;

    memcpy(&bits, &real, sizeof(bits));
    nt_heph_put_number(out, bits);
}

void nt_heph_put_string(nt_buf *out, nt_span text) {
    nt_span ending = nt_span_of(text.size > NT_HEPH_LENGTH_MAX ? ELLIPSIS : "");

    text = nt_text_prefix(text, NT_HEPH_LENGTH_MAX - ending.size);
    nt_buf_put_u16(out, htobe16((uint16_t)(text.size + ending.size)));
    nt_buf_put_span(out, text);
    nt_buf_put_span(out, ending);
}

void nt_heph_put_epoch(nt_buf *out, uint64_t epoch) {
    size_t start = begin(out, METADATA_MAGIC);

    nt_heph_put_string(out, nt_span_of("epoch"));
    nt_heph_put_number(out, epoch);
    nt_heph_end(out, start);
}

size_t nt_heph_begin_event(nt_buf *out, const nt_heph_event *event) {
    size_t start = begin(out, EVENT_MAGIC);

    nt_buf_put_u32(out, htobe32(event->stream));
    nt_buf_put_u32(out, htobe32(event->counter));
    nt_heph_put_number(out, event->substream);
    nt_heph_put_number(out, event->start);
    nt_heph_put_number(out, event->end);
    nt_heph_put_string(out, event->description);
    return start;
}

void nt_heph_begin_attribute(nt_buf *out, nt_span name, nt_heph_type type) {
    nt_heph_put_string(out, name);
    nt_buf_put_u8(out, (uint8_t)type);
}

void nt_heph_begin_array(nt_buf *out, nt_span name, nt_heph_type type, uint16_t count) {
    nt_heph_put_string(out, name);
    nt_buf_put_u8(out, (uint8_t)(type | ARRAY_MARKER));
    nt_buf_put_u16(out, htobe16(count));
}
