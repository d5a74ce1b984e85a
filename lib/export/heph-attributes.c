#include "lib/export/heph-attributes.h"

#include "lib/decode/layout.h"
#include "lib/decode/render.h"
#include "lib/decode/scalar.h"
#include "lib/export/heph-packet.h"

/* Each element of an array repeats its name. A payload that swells too much is written as bytes. */
#define SIZE_AT_LEAST (64 * NT_KIB)
#define SIZE_PER_BYTE 64

#define BYTES_PER_STRING (NT_HEPH_LENGTH_MAX / 2)

/* A type that is not here, and has no children, is written as a string. */
static const nt_heph_type number_types[NT_TYPE_COUNTED_ARRAY + 1] = {
    [NT_TYPE_BOOL8] = NT_HEPH_UNSIGNED,   [NT_TYPE_BOOL32] = NT_HEPH_UNSIGNED,
    [NT_TYPE_U8] = NT_HEPH_UNSIGNED,      [NT_TYPE_U16] = NT_HEPH_UNSIGNED,
    [NT_TYPE_U32] = NT_HEPH_UNSIGNED,     [NT_TYPE_U64] = NT_HEPH_UNSIGNED,
    [NT_TYPE_VARUINT] = NT_HEPH_UNSIGNED, [NT_TYPE_POINTER] = NT_HEPH_UNSIGNED,
    [NT_TYPE_I8] = NT_HEPH_SIGNED,        [NT_TYPE_I16] = NT_HEPH_SIGNED,
    [NT_TYPE_I32] = NT_HEPH_SIGNED,       [NT_TYPE_I64] = NT_HEPH_SIGNED,
    [NT_TYPE_VARINT] = NT_HEPH_SIGNED,    [NT_TYPE_F32] = NT_HEPH_REAL,
    [NT_TYPE_F64] = NT_HEPH_REAL,
};

void nt_heph_attributes_deinit(nt_heph_attributes *attributes) {
    nt_buf_deinit(&attributes->name);
    nt_buf_deinit(&attributes->text);
}

static nt_heph_type type_of(const nt_field *field) {
    return number_types[field->type] ? number_types[field->type] : NT_HEPH_STRING;
}

static void put_value(nt_heph_attributes *attributes, const nt_value *value) {
    nt_heph_type type = type_of(value->field);

    if (type == NT_HEPH_STRING) {
        attributes->text.size = 0;
        nt_scalar_put(&attributes->text, value);
        nt_heph_put_string(attributes->out, nt_buf_span(&attributes->text));
    } else if (type == NT_HEPH_REAL) {
        nt_heph_put_real(attributes->out, value->real);
    } else {
        nt_heph_put_number(attributes->out,
                           value->kind == NT_VALUE_BOOL ? value->number != 0 : value->number);
    }
}

static nt_span name_next(nt_heph_attributes *attributes, const char *name) {
    attributes->name.size = attributes->levels[attributes->depth].name_size;
    if (attributes->levels[attributes->depth].is_array)
        nt_buf_put_decimal(&attributes->name, attributes->levels[attributes->depth].index++);
    else
        nt_buf_put_text(&attributes->name, name);
    return nt_buf_span(&attributes->name);
}

static int descend(nt_heph_attributes *attributes, bool is_array) {
    if (++attributes->depth == NT_COUNT(attributes->levels))
        return -E2BIG;
    nt_buf_put_u8(&attributes->name, '.');
    attributes->levels[attributes->depth].name_size = attributes->name.size;
    attributes->levels[attributes->depth].is_array = is_array;
    attributes->levels[attributes->depth].index = 0;
    return 0;
}

static bool is_plain_array(const nt_value *value) {
    return value->kind == NT_VALUE_BEGIN_ARRAY && value->number <= NT_HEPH_LENGTH_MAX &&
           value->field->children.items->type != NT_TYPE_OBJECT &&
           !nt_type_has_element(value->field->children.items->type);
}

static int visit(void *context, const nt_value *value) {
    nt_heph_attributes *attributes = context;

    if (value->kind == NT_VALUE_END_ARRAY || value->kind == NT_VALUE_END_OBJECT) {
        attributes->depth -= !attributes->in_plain_array;
        attributes->in_plain_array = false;
    } else if (attributes->in_plain_array) {
        put_value(attributes, value);
    } else if (is_plain_array(value)) {
        nt_heph_begin_array(attributes->out, name_next(attributes, value->field->name),
                            type_of(value->field->children.items), (uint16_t)value->number);
        attributes->in_plain_array = true;
    } else if (value->kind == NT_VALUE_BEGIN_ARRAY || value->kind == NT_VALUE_BEGIN_OBJECT) {
        name_next(attributes, value->field->name);
        return descend(attributes, value->kind == NT_VALUE_BEGIN_ARRAY);
    } else {
        nt_heph_begin_attribute(attributes->out, name_next(attributes, value->field->name),
                                type_of(value->field));
        put_value(attributes, value);
    }
    return attributes->out->size > attributes->limit ? -E2BIG : 0;
}

/* Bytes that do not fit in one string are written as an array of strings. */
static void put_bytes(nt_heph_attributes *attributes, const char *name, nt_span bytes) {
    size_t pieces = (bytes.size + BYTES_PER_STRING - 1) / BYTES_PER_STRING;
    nt_cursor cursor = nt_cursor_over(bytes.data, bytes.size);

    attributes->depth = 0;
    if (pieces == 1)
        nt_heph_begin_attribute(attributes->out, name_next(attributes, name), NT_HEPH_STRING);
    else if (pieces)
        nt_heph_begin_array(attributes->out, name_next(attributes, name), NT_HEPH_STRING,
                            (uint16_t)pieces);
    for (size_t left; (left = nt_cursor_left(&cursor));) {
        attributes->text.size = 0;
        nt_scalar_put_bytes(&attributes->text,
                            nt_cursor_take(&cursor, NT_MIN(left, BYTES_PER_STRING)));
        nt_heph_put_string(attributes->out, nt_buf_span(&attributes->text));
    }
}

void nt_heph_attributes_put(nt_heph_attributes *attributes, nt_buf *out, const char *prefix,
                            const nt_metadata *metadata, nt_span payload) {
    nt_fields fields = nt_layout_of(metadata).fields;
    size_t start = out->size;

    attributes->out = out;
    attributes->limit = start + SIZE_AT_LEAST + payload.size * SIZE_PER_BYTE;
    attributes->name.size = 0;
    nt_buf_put_text(&attributes->name, prefix);
    attributes->levels[0].name_size = attributes->name.size;
    attributes->depth = 0;
    attributes->in_plain_array = false;

    int used = nt_payload_walk(fields, payload, NT_LAYOUT_POINTER_SIZE, visit, attributes);
    if (used < 0 || !fields.count) {
        out->size = start;
        put_bytes(attributes, NT_RENDER_PAYLOAD, payload);
    } else {
        put_bytes(attributes, NT_RENDER_REST,
                  (nt_span){payload.data + used, payload.size - (size_t)used});
    }
    out->failed |= attributes->name.failed || attributes->text.failed;
}
