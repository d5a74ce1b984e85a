#include "tests/unit/lib/runtime/code.h"

#include "lib/base/text.h"

static void put_names(nt_buf *out, const char *name) {
    nt_text_to_utf16(out, nt_span_of("Shop"));
    nt_text_to_utf16(out, nt_span_of(name));
    nt_text_to_utf16(out, nt_span_of("void  (int32)"));
}

nt_span code_method(nt_buf *out, uint64_t start, uint32_t size, const char *name) {
    nt_buf_clear(out);
    nt_buf_put_u64(out, start / 2);
    nt_buf_put_u64(out, CODE_MODULE);
    nt_buf_put_u64(out, start);
    nt_buf_put_u32(out, size);
    nt_buf_put_u32(out, 0); /* token */
    nt_buf_put_u32(out, 0); /* flags */
    put_names(out, name);
    nt_buf_put_u16(out, 0);
    return nt_buf_span(out);
}

nt_span code_entry_point(nt_buf *out, uint64_t start, const char *name) {
    nt_buf_clear(out);
    nt_buf_put_u64(out, start / 2);
    put_names(out, name);
    nt_buf_put_u64(out, start);
    nt_buf_put_u16(out, 0);
    return nt_buf_span(out);
}

nt_span code_module(nt_buf *out, const char *path) {
    nt_buf_clear(out);
    nt_buf_put_u64(out, CODE_MODULE);
    nt_buf_put_u64(out, 1); /* assembly */
    nt_buf_put_u64(out, 0); /* flags */
    nt_text_to_utf16(out, nt_span_of(path));
    nt_buf_put_u32(out, 0);
    return nt_buf_span(out);
}

nt_span code_built_module(nt_buf *out, const char *path, uint8_t build) {
    code_module(out, path);
    nt_buf_put(out, (uint8_t[16]){build}, 16);
    return nt_buf_span(out);
}

nt_span code_location(nt_buf *out, uint8_t build, uint32_t token, uint32_t line) {
    nt_buf_clear(out);
    nt_buf_put(out, (uint8_t[16]){build}, 16);
    nt_buf_put_u32(out, token);
    nt_buf_put_u32(out, line);
    nt_text_to_utf16(out, nt_span_of("Shop.cs"));
    return nt_buf_span(out);
}
