#include "daemon/inspector/protocol.h"

void record_encode(nt_buf *out, enum record_kind kind, nt_span payload) {
    nt_buf_put_u8(out, (uint8_t)kind);
    nt_buf_put_string(out, payload);
}

bool record_next(nt_cursor *cursor, enum record_kind *kind, nt_span *payload) {
    if (!nt_cursor_left(cursor))
        return false;

    uint8_t byte = nt_cursor_u8(cursor);
    *payload = nt_cursor_string(cursor);
    *kind = (enum record_kind)byte;
    if (byte >= RECORD_KINDS)
        nt_cursor_fail(cursor);
    return !cursor->failed;
}

void native_encode(nt_buf *out, const nt_native_function *function, nt_span name) {
    nt_buf_put_u64(out, function->start);
    nt_buf_put_u64(out, function->end);
    nt_buf_put_u64(out, function->mapping_start);
    nt_buf_put_u64(out, function->mapping_end);
    nt_buf_put_u64(out, function->mapping_offset);
    nt_buf_put_string(out, function->path);
    nt_buf_put_string(out, function->build_id);
    nt_buf_put_string(out, name);
}

bool native_decode(nt_span payload, nt_native_function *function, nt_span *name) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);

    function->start = nt_cursor_u64(&cursor);
    function->end = nt_cursor_u64(&cursor);
    function->mapping_start = nt_cursor_u64(&cursor);
    function->mapping_end = nt_cursor_u64(&cursor);
    function->mapping_offset = nt_cursor_u64(&cursor);
    function->path = nt_cursor_string(&cursor);
    function->build_id = nt_cursor_string(&cursor);
    *name = nt_cursor_string(&cursor);
    return !cursor.failed && function->mapping_start >= NT_LIBRARY_FIRST &&
           function->mapping_start <= function->start && function->start < function->end &&
           function->end <= function->mapping_end && function->build_id.size <= NT_ELF_BUILD_ID_MAX;
}

void sample_encode(nt_buf *out, const struct sample_head *head, nt_span frames) {
    nt_buf_put(out, head, sizeof(*head));
    nt_buf_put_string(out, frames);
}

bool sample_next(nt_cursor *cursor, struct sample_head *head, nt_span *frames) {
    if (!nt_cursor_left(cursor))
        return false;
    nt_cursor_copy(cursor, head, sizeof(*head));
    *frames = nt_cursor_string(cursor);
    if (frames->size % sizeof(uint64_t) || frames->size > NT_SAMPLE_FRAMES_MAX * sizeof(uint64_t))
        nt_cursor_fail(cursor);
    return !cursor->failed;
}
