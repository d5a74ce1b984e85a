#include "lib/decode/render.h"

#include "lib/base/json.h"
#include "lib/decode/scalar.h"
#include "lib/decode/values.h"
#include "lib/nettrace/format.h"

struct render {
    nt_buf *out;
    bool json;
    nt_json writer;  /* Text has the same brackets as JSON, and a space where a comma is due. */
    uint64_t arrays; /* Each open bracket has a bit, set for an array. The innermost is lowest. */
    nt_buf scratch;
};

_Static_assert(NT_LIMIT_NESTING < 63, "`arrays` has a bit for every level");

/* Most UTF-16 is plain ASCII, and skips the decoding and the escaping. */
static bool put_plain_utf16(nt_buf *out, nt_span text) {
    uint8_t *room = nt_buf_reserve(out, text.size / 2 + 2);
    size_t size = 0;

    if (!room)
        return true;
    room[size++] = '"';
    for (size_t i = 0; i + 1 < text.size; i += 2) {
        if (!nt_text_is_plain(text.data[i]) || text.data[i + 1])
            return false;
        room[size++] = text.data[i];
    }
    room[size++] = '"';
    out->size += size;
    return true;
}

static void put_name(struct render *render, const char *name) {
    bool named = !(render->arrays & 1);

    if (render->json) {
        if (named)
            nt_json_key(&render->writer, nt_span_of(name));
        return;
    }
    nt_buf_put(render->out, " ", render->writer.comma_due);
    render->writer.comma_due = false;
    if (named) {
        nt_text_printable(render->out, nt_span_of(name));
        nt_buf_put_u8(render->out, '=');
    }
}

static void put_quoted(struct render *render, const nt_value *value) {
    nt_buf_clear(&render->scratch);
    nt_scalar_put(&render->scratch, value);
    nt_text_json(render->out, nt_buf_span(&render->scratch));
    render->out->failed |= render->scratch.failed;
}

static bool put_styled(nt_buf *out, const nt_value *value) {
    nt_style style = nt_field_style(value->field);
    const char *name = nt_style_name(style, value->number);

    if (name)
        nt_buf_put_text(out, name);
    else if (style == NT_STYLE_HEX)
        nt_scalar_put_hex(out, value->number);
    return name || style == NT_STYLE_HEX;
}

static void put_scalar(struct render *render, const nt_value *value) {
    size_t start = nt_json_value(&render->writer, NULL)->size;

    if (value->kind == NT_VALUE_UTF16 || value->kind == NT_VALUE_UTF8) {
        if (value->kind == NT_VALUE_UTF8 || !put_plain_utf16(render->out, value->bytes))
            put_quoted(render, value);
    } else if (!render->json) {
        if (!put_styled(render->out, value))
            nt_scalar_put(render->out, value);
    } else if (!nt_scalar_put(render->out, value)) {
        render->out->size = start;
        put_quoted(render, value);
    }
}

static int visit(void *context, const nt_value *value) {
    struct render *render = context;
    bool array = value->kind == NT_VALUE_BEGIN_ARRAY || value->kind == NT_VALUE_END_ARRAY;

    if (value->kind == NT_VALUE_END_OBJECT || value->kind == NT_VALUE_END_ARRAY) {
        nt_json_close(&render->writer, array ? ']' : '}');
        render->arrays >>= 1;
    } else if (array || value->kind == NT_VALUE_BEGIN_OBJECT) {
        put_name(render, value->field->name);
        nt_json_open(&render->writer, NULL, array ? '[' : '{');
        render->arrays = render->arrays << 1 | array;
    } else if (render->json || nt_field_style(value->field) != NT_STYLE_INSTANCE) {
        put_name(render, value->field->name);
        put_scalar(render, value);
    }
    return 0;
}

static void put_bytes(struct render *render, const char *name, nt_span bytes) {
    const char *quote = render->json ? "\"" : "";

    if (!bytes.size)
        return;
    put_name(render, name);
    nt_buf_put_text(nt_json_value(&render->writer, NULL), quote);
    nt_scalar_put_bytes(render->out, bytes);
    nt_buf_put_text(render->out, quote);
}

static void put_payload(nt_buf *out, nt_fields fields, nt_span payload, bool json) {
    struct render render = {.out = out, .json = json, .writer.out = out};
    size_t start = out->size;
    int used = nt_payload_walk(fields, payload, NT_LAYOUT_POINTER_SIZE, visit, &render);

    if (used < 0 || !fields.count) {
        out->size = start;
        render.writer.comma_due = false;
        render.arrays = 0;
        put_bytes(&render, NT_RENDER_PAYLOAD, payload);
    } else if ((size_t)used < payload.size) {
        put_bytes(&render, NT_RENDER_REST,
                  (nt_span){payload.data + used, payload.size - (size_t)used});
    }
    nt_buf_deinit(&render.scratch);
}

void nt_render_json(nt_buf *out, nt_fields fields, nt_span payload) {
    nt_buf_put_u8(out, '{');
    put_payload(out, fields, payload, true);
    nt_buf_put_u8(out, '}');
}

void nt_render_text(nt_buf *out, nt_fields fields, nt_span payload) {
    put_payload(out, fields, payload, false);
}
