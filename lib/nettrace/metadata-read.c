/* Reads metadata rows of every version. */
#include <stdlib.h>

#include "lib/base/text.h"
#include "lib/nettrace/format.h"
#include "lib/nettrace/metadata-codec.h"

/* A list of fields has one of three encodings. */
enum dialect {
    DIALECT_V4,
    DIALECT_V5_TAG,
    DIALECT_V6,
};

static int read_fields(nt_cursor *cursor, enum dialect dialect, unsigned depth, nt_fields *fields);

static int read_name(nt_cursor *cursor, enum dialect dialect, const char **name) {
    nt_span text = dialect == DIALECT_V6 ? nt_cursor_string(cursor) : nt_cursor_utf16(cursor);
    nt_buf buf = {0};

    if (cursor->failed)
        return -EBADMSG;
    if (dialect == DIALECT_V6)
        nt_text_clean(&buf, text);
    else
        nt_text_from_utf16(&buf, text);
    if (buf.size > NT_LIMIT_NAME) {
        nt_buf_deinit(&buf);
        return -E2BIG;
    }
    *name = nt_buf_steal_text(&buf);
    return *name ? 0 : -ENOMEM;
}

static bool type_exists(uint32_t code, enum dialect dialect) {
    static const nt_type last[] = {
        [DIALECT_V4] = NT_TYPE_STRING16,
        [DIALECT_V5_TAG] = NT_TYPE_ARRAY,
        [DIALECT_V6] = NT_TYPE_BOOL8,
    };
    return code == NT_TYPE_OBJECT || (code >= NT_TYPE_BOOL32 && code <= last[dialect]);
}

static bool has_fixed_size(const nt_field *field) {
    if (field->type == NT_TYPE_STRING16 || field->type == NT_TYPE_ARRAY ||
        field->type == NT_TYPE_VARINT || field->type == NT_TYPE_VARUINT ||
        field->type == NT_TYPE_REL_LOC || field->type == NT_TYPE_DATA_LOC)
        return false;
    for (size_t i = 0; i < field->children.count; i++)
        if (!has_fixed_size(&field->children.items[i]))
            return false;
    return true;
}

static int read_type(nt_cursor *cursor, enum dialect dialect, unsigned depth, nt_field *field) {
    uint32_t code = dialect == DIALECT_V6 ? nt_cursor_u8(cursor) : nt_cursor_u32(cursor);

    if (depth > NT_LIMIT_NESTING)
        return -E2BIG;
    if (!type_exists(code, dialect))
        return -EBADMSG;
    field->type = (nt_type)code;
    if (code == NT_TYPE_OBJECT)
        return read_fields(cursor, dialect, depth + 1, &field->children);
    if (!nt_type_has_element(field->type))
        return 0;

    nt_field *element = calloc(1, sizeof(*element));
    if (!element)
        return -ENOMEM;
    field->children = (nt_fields){element, 1};
    element->name = strdup("");

    int r = element->name ? read_type(cursor, dialect, depth + 1, element) : -ENOMEM;
    if (code == NT_TYPE_FIXED_ARRAY)
        field->length = nt_cursor_u16(cursor);
    if (r == 0 && (code == NT_TYPE_REL_LOC || code == NT_TYPE_DATA_LOC) && !has_fixed_size(element))
        return -EBADMSG;
    return r == 0 && cursor->failed ? -EBADMSG : r;
}

static int read_field(nt_cursor *cursor, enum dialect dialect, unsigned depth, nt_field *field) {
    int r;

    if (dialect == DIALECT_V4) {
        r = read_type(cursor, dialect, depth, field);
        return r < 0 ? r : read_name(cursor, dialect, &field->name);
    }

    /* The v5 document omits this size, which counts itself, and puts the name last. */
    size_t size = dialect == DIALECT_V6 ? nt_cursor_u16(cursor)
                                        : (size_t)nt_cursor_u32(cursor) - sizeof(uint32_t);
    nt_cursor description = nt_cursor_child(cursor, size);
    r = read_name(&description, dialect, &field->name);
    return r < 0 ? r : read_type(&description, dialect, depth, field);
}

static int read_fields(nt_cursor *cursor, enum dialect dialect, unsigned depth, nt_fields *fields) {
    size_t count = dialect == DIALECT_V6 ? nt_cursor_u16(cursor) : nt_cursor_u32(cursor);

    /* In every dialect a field takes at least four bytes. */
    if (cursor->failed || count > nt_cursor_left(cursor) / 4 || count > UINT16_MAX)
        return -EBADMSG;
    if (!count)
        return 0;

    nt_field *items = calloc(count, sizeof(*items));
    if (!items)
        return -ENOMEM;
    *fields = (nt_fields){items, count};
    for (size_t i = 0; i < count; i++) {
        int r = read_field(cursor, dialect, depth, &items[i]);
        if (r < 0)
            return r;
    }
    return 0;
}

static int read_layout(nt_cursor *cursor, enum dialect dialect, nt_metadata *metadata) {
    nt_fields_free(&metadata->fields);

    int r = read_fields(cursor, dialect, 0, &metadata->fields);
    if (r < 0)
        nt_fields_free(&metadata->fields);
    if (r == -EBADMSG)
        nt_cursor_fail(cursor);
    return r == -EBADMSG ? 0 : r;
}

static int read_rest_v5(nt_cursor *row, nt_metadata *metadata) {
    metadata->keywords = nt_cursor_u64(row);
    metadata->version = (uint8_t)nt_cursor_u32(row);
    metadata->level = (uint8_t)nt_cursor_u32(row);
    if (row->failed)
        return -EBADMSG;

    int r = read_layout(row, DIALECT_V4, metadata);
    while (r == 0 && nt_cursor_left(row)) {
        uint32_t size = nt_cursor_u32(row);
        uint8_t kind = nt_cursor_u8(row);
        nt_cursor tag = nt_cursor_child(row, size);

        if (kind == NT_V5_METADATA_TAG_OPCODE && nt_cursor_left(&tag))
            metadata->opcode = nt_cursor_u8(&tag);
        else if (kind == NT_V5_METADATA_TAG_FIELDS)
            r = read_layout(&tag, DIALECT_V5_TAG, metadata);
    }
    metadata->unsettled = metadata->fields.count > 0;
    return r;
}

static void restore_boolean(nt_field *field, void *context) {
    nt_cursor *flags = context;

    if (field->type == NT_TYPE_U8 && nt_cursor_u8(flags) == '1')
        field->type = NT_TYPE_BOOL8;
}

static void keep_option(nt_metadata *metadata, uint8_t kind, const nt_span *texts, size_t count) {
    nt_buf_put_u8(&metadata->options, kind);
    for (size_t i = 0; i < count; i++)
        nt_text_put_string(&metadata->options, texts[i]);
}

static void read_key_value(nt_cursor *options, nt_metadata *metadata) {
    nt_span pair[2];
    uint64_t number;

    pair[0] = nt_cursor_string(options);
    pair[1] = nt_cursor_string(options);
    if (nt_span_is(pair[0], NT_OPTION_KEY_EVENT_ID) && nt_text_to_number(pair[1], &number)) {
        metadata->event_id = (uint32_t)number;
    } else if (nt_span_is(pair[0], NT_OPTION_KEY_VALUE_UNIT) &&
               nt_text_to_number(pair[1], &number)) {
        metadata->value_unit = (uint32_t)number;
    } else if (nt_span_is(pair[0], NT_OPTION_KEY_BOOLEANS)) {
        nt_cursor flags = nt_cursor_over(pair[1].data, pair[1].size);
        nt_fields_visit(metadata->fields, restore_boolean, &flags);
    } else {
        keep_option(metadata, NT_OPTION_KEY_VALUE, pair, 2);
    }
}

static void read_option(nt_cursor *options, nt_metadata *metadata) {
    uint8_t kind = nt_cursor_u8(options);
    nt_span text;

    switch (kind) {
    case NT_OPTION_OPCODE:
        metadata->opcode = nt_cursor_u8(options);
        break;
    case NT_OPTION_KEYWORDS:
        metadata->keywords = nt_cursor_u64(options);
        break;
    case NT_OPTION_LEVEL:
        metadata->level = nt_cursor_u8(options);
        break;
    case NT_OPTION_VERSION:
        metadata->version = nt_cursor_u8(options);
        break;
    case NT_OPTION_MESSAGE_TEMPLATE:
    case NT_OPTION_DESCRIPTION:
        text = nt_cursor_string(options);
        keep_option(metadata, kind, &text, 1);
        break;
    case NT_OPTION_KEY_VALUE:
        read_key_value(options, metadata);
        break;
    case NT_OPTION_PROVIDER_GUID: /* Readers derive it from the name. */
        nt_cursor_take(options, NT_GUID_SIZE);
        break;
    default: /* An option has no size of its own, so an unknown one ends the list. */
        nt_cursor_take(options, nt_cursor_left(options));
    }
}

static int read_rest_v6(nt_cursor *row, nt_metadata *metadata) {
    nt_cursor layout = *row;

    for (unsigned count = nt_cursor_u16(row); count && !row->failed; count--)
        nt_cursor_take(row, nt_cursor_u16(row));

    nt_cursor options = nt_cursor_child(row, nt_cursor_u16(row));
    int r = read_layout(&layout, DIALECT_V6, metadata);
    while (r == 0 && nt_cursor_left(&options))
        read_option(&options, metadata);
    if (r == 0 && options.failed)
        return -EBADMSG;
    return r < 0 ? r : nt_buf_status(&metadata->options);
}

int nt_metadata_read(nt_cursor row, bool v6, uint32_t *id, nt_metadata **result) {
    enum dialect dialect = v6 ? DIALECT_V6 : DIALECT_V4;
    const char *provider = NULL;
    const char *name = NULL;
    nt_metadata *metadata = NULL;

    *id = v6 ? nt_cursor_varuint32(&row) : nt_cursor_u32(&row);

    int r = read_name(&row, dialect, &provider);
    uint32_t event_id = v6 ? nt_cursor_varuint32(&row) : nt_cursor_u32(&row);
    if (r == 0)
        r = read_name(&row, dialect, &name);
    if (r == 0 && !(metadata = nt_metadata_new(provider, event_id, name, (nt_fields){0})))
        r = -ENOMEM;
    free((char *)provider);
    free((char *)name);
    if (r == 0)
        r = v6 ? read_rest_v6(&row, metadata) : read_rest_v5(&row, metadata);
    if (r < 0)
        nt_metadata_unref(metadata);
    else
        *result = metadata;
    return r;
}
