/* Writes metadata rows in the form of v6. */
#include <stdio.h>

#include "lib/nettrace/format.h"
#include "lib/nettrace/metadata-codec.h"

/* A row has this much room left after the widest id. */
#define ROW_ROOM (NT_V6_ROW_SIZE_MAX - NT_VARUINT_MAX_SIZE)

static size_t begin_sized(nt_buf *out) {
    nt_buf_put_u16(out, 0);
    return out->size;
}

/* A size that overflows here makes the whole row too long, and the row is written again. */
static void end_sized(nt_buf *out, size_t start) {
    uint16_t size = (uint16_t)(out->size - start);
    nt_buf_patch(out, start - sizeof(size), &size, sizeof(size));
}

static void write_type(nt_buf *out, const nt_field *field) {
    /* TraceEvent 3.1.23 refuses a whole file for one Boolean8. */
    nt_buf_put_u8(out, field->type == NT_TYPE_BOOL8 ? NT_TYPE_U8 : (uint8_t)field->type);
    if (field->type == NT_TYPE_OBJECT)
        nt_metadata_write_fields(out, field->children);
    else if (nt_type_has_element(field->type))
        write_type(out, field->children.items);
    if (field->type == NT_TYPE_FIXED_ARRAY)
        nt_buf_put_u16(out, field->length);
}

void nt_metadata_write_fields(nt_buf *out, nt_fields fields) {
    nt_buf_put_u16(out, (uint16_t)fields.count);
    for (size_t i = 0; i < fields.count; i++) {
        size_t start = begin_sized(out);

        nt_buf_put_string(out, nt_span_of(fields.items[i].name));
        write_type(out, &fields.items[i]);
        end_sized(out, start);
    }
}

static void write_key_value(nt_buf *out, const char *key, nt_span value) {
    nt_buf_put_u8(out, NT_OPTION_KEY_VALUE);
    nt_buf_put_string(out, nt_span_of(key));
    nt_buf_put_string(out, value);
}

static void write_number(nt_buf *out, const char *key, uint32_t number) {
    char text[16];

    snprintf(text, sizeof(text), "%u", number);
    write_key_value(out, key, nt_span_of(text));
}

static void flag_boolean(nt_field *field, void *flags) {
    if (field->type == NT_TYPE_BOOL8 || field->type == NT_TYPE_U8)
        nt_buf_put_u8(flags, field->type == NT_TYPE_BOOL8 ? '1' : '0');
}

/* Writes a digit for each field that is declared Byte, which is 1 if it is really a boolean. */
static void write_booleans(nt_buf *out, nt_fields fields) {
    NT_CLEANUP(nt_buf_deinit) nt_buf flags = {0};

    nt_fields_visit(fields, flag_boolean, &flags);
    out->failed |= flags.failed;
    if (flags.size && memchr(flags.data, '1', flags.size))
        write_key_value(out, NT_OPTION_KEY_BOOLEANS, nt_buf_span(&flags));
}

static void write_row(nt_buf *out, const nt_metadata *metadata, uint32_t event_id, nt_fields fields,
                      nt_span options) {
    nt_buf_put_string(out, nt_span_of(metadata->provider));
    nt_buf_put_varuint(out, event_id);
    nt_buf_put_string(out, nt_span_of(metadata->name));
    nt_metadata_write_fields(out, fields);

    size_t start = begin_sized(out);
    if (metadata->opcode != NT_NO_OPCODE) {
        nt_buf_put_u8(out, NT_OPTION_OPCODE);
        nt_buf_put_u8(out, (uint8_t)metadata->opcode);
    }
    nt_buf_put_u8(out, NT_OPTION_KEYWORDS);
    nt_buf_put_u64(out, metadata->keywords);
    nt_buf_put_u8(out, NT_OPTION_LEVEL);
    nt_buf_put_u8(out, metadata->level);
    nt_buf_put_u8(out, NT_OPTION_VERSION);
    nt_buf_put_u8(out, metadata->version);
    if (event_id != metadata->event_id)
        write_number(out, NT_OPTION_KEY_EVENT_ID, metadata->event_id);
    if (metadata->value_unit)
        write_number(out, NT_OPTION_KEY_VALUE_UNIT, metadata->value_unit);
    write_booleans(out, fields);
    nt_buf_put_span(out, options);
    end_sized(out, start);
}

void nt_metadata_write_v6(nt_buf *out, const nt_metadata *metadata, uint32_t event_id) {
    size_t start = out->size;

    write_row(out, metadata, event_id, metadata->fields, nt_buf_span(&metadata->options));
    if (out->size - start <= ROW_ROOM)
        return;
    /* A v5 layout can be longer than a v6 row. Its events stay, as bytes. */
    out->size = start;
    write_row(out, metadata, event_id, (nt_fields){0}, (nt_span){0});
}
