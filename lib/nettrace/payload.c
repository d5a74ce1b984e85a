#include "lib/nettrace/payload.h"

/* Arrays of empty objects take no bytes, so the payload's size alone does not bound the work. */
#define VALUES_PER_BYTE 8
#define VALUES_AT_LEAST 65536

/* A counted array finds its count among this many leading fields of its object. */
#define COUNT_FIELDS_MAX 32

struct walk {
    nt_span payload;
    unsigned pointer_size;
    nt_value_visitor visit;
    void *context;
    size_t budget;
    const uint8_t *furthest; /* The data that RelLoc and DataLoc fields point to ends here. */
};

/* These types have a fixed size and no children. */
static const struct {
    uint8_t size;
    nt_value_kind kind;
} scalars[NT_TYPE_COUNTED_ARRAY + 1] = {
    [NT_TYPE_BOOL32] = {4, NT_VALUE_BOOL},       [NT_TYPE_BOOL8] = {1, NT_VALUE_BOOL},
    [NT_TYPE_CHAR16] = {2, NT_VALUE_UTF16},      [NT_TYPE_CHAR8] = {1, NT_VALUE_UTF8},
    [NT_TYPE_I8] = {1, NT_VALUE_SIGNED},         [NT_TYPE_U8] = {1, NT_VALUE_UNSIGNED},
    [NT_TYPE_I16] = {2, NT_VALUE_SIGNED},        [NT_TYPE_U16] = {2, NT_VALUE_UNSIGNED},
    [NT_TYPE_I32] = {4, NT_VALUE_SIGNED},        [NT_TYPE_U32] = {4, NT_VALUE_UNSIGNED},
    [NT_TYPE_I64] = {8, NT_VALUE_SIGNED},        [NT_TYPE_U64] = {8, NT_VALUE_UNSIGNED},
    [NT_TYPE_F32] = {4, NT_VALUE_REAL},          [NT_TYPE_F64] = {8, NT_VALUE_REAL},
    [NT_TYPE_DECIMAL] = {16, NT_VALUE_DECIMAL},  [NT_TYPE_GUID] = {16, NT_VALUE_GUID},
    [NT_TYPE_DATETIME] = {8, NT_VALUE_FILETIME}, [NT_TYPE_POINTER] = {8, NT_VALUE_UNSIGNED},
};

static int walk_field(struct walk *walk, nt_cursor *cursor, const nt_field *field,
                      uint64_t *number);

static int emit(struct walk *walk, const nt_value *value) {
    if (walk->budget-- == 0)
        return -EBADMSG;
    return walk->visit ? walk->visit(walk->context, value) : 0;
}

static int emit_bracket(struct walk *walk, const nt_field *field, nt_value_kind kind,
                        uint64_t count) {
    return emit(walk, &(nt_value){.field = field, .kind = kind, .number = count});
}

static void read_fixed(nt_cursor *cursor, size_t size, nt_value *value) {
    value->bytes = nt_cursor_take(cursor, size);
    if (cursor->failed || size > sizeof(value->number))
        return;

    nt_cursor bytes = nt_cursor_over(value->bytes.data, size);
    value->number = size == sizeof(uint64_t)   ? nt_cursor_u64(&bytes)
                    : size == sizeof(uint32_t) ? nt_cursor_u32(&bytes)
                    : size == sizeof(uint16_t) ? nt_cursor_u16(&bytes)
                                               : nt_cursor_u8(&bytes);
    if (value->kind == NT_VALUE_SIGNED) {
        uint64_t sign = UINT64_C(1) << (size * 8 - 1);
        value->number = (value->number ^ sign) - sign;
    } else if (value->field->type == NT_TYPE_F32) {
        float single;
        memcpy(&single, value->bytes.data, sizeof(single));
        value->real = single;
    }
}

static void read_scalar(const struct walk *walk, nt_cursor *cursor, nt_value *value) {
    nt_type type = value->field->type;
    const uint8_t *start = cursor->at;

    if (scalars[type].size) {
        value->kind = scalars[type].kind;
        read_fixed(cursor, type == NT_TYPE_POINTER ? walk->pointer_size : scalars[type].size,
                   value);
    } else if (type == NT_TYPE_STRING16) {
        value->kind = NT_VALUE_UTF16;
        value->bytes = nt_cursor_utf16(cursor);
    } else if (type == NT_TYPE_STRING8) {
        value->kind = NT_VALUE_UTF8;
        value->bytes = nt_cursor_take(cursor, strnlen((const char *)start, nt_cursor_left(cursor)));
        nt_cursor_u8(cursor);
    } else {
        value->kind = type == NT_TYPE_VARINT ? NT_VALUE_SIGNED : NT_VALUE_UNSIGNED;
        value->number =
            type == NT_TYPE_VARINT ? (uint64_t)nt_cursor_varint(cursor) : nt_cursor_varuint(cursor);
        value->bytes = (nt_span){start, (size_t)(cursor->at - start)};
    }
}

static int walk_array(struct walk *walk, nt_cursor *cursor, const nt_field *field, uint64_t count) {
    const nt_field *element = field->children.items;
    uint64_t ignored;

    if (cursor->failed || count > walk->budget)
        return -EBADMSG;
    if (element->type == NT_TYPE_CHAR8 || element->type == NT_TYPE_CHAR16) {
        nt_value text = {.field = field, .kind = scalars[element->type].kind};

        text.bytes = nt_cursor_take(cursor, (size_t)count * scalars[element->type].size);
        return cursor->failed ? -EBADMSG : emit(walk, &text);
    }

    int r = emit_bracket(walk, field, NT_VALUE_BEGIN_ARRAY, count);
    for (uint64_t i = 0; r >= 0 && i < count; i++)
        r = walk_field(walk, cursor, element, &ignored);
    return r < 0 ? r : emit_bracket(walk, field, NT_VALUE_END_ARRAY, 0);
}

/* Saturates, since no payload is that long anyway. */
static uint64_t fixed_size(const nt_field *field) {
    uint64_t size = scalars[field->type].size;

    for (size_t i = 0; i < field->children.count; i++)
        size += fixed_size(&field->children.items[i]);
    if (field->type == NT_TYPE_FIXED_ARRAY)
        size *= field->length;
    return NT_MIN(size, UINT32_MAX);
}

static int walk_located(struct walk *walk, nt_cursor *cursor, const nt_field *field) {
    size_t position = nt_cursor_u16(cursor);
    size_t size = nt_cursor_u16(cursor);
    uint64_t element_size = fixed_size(field->children.items);
    nt_cursor whole = nt_cursor_over(walk->payload.data, walk->payload.size);

    if (cursor->failed || !element_size || size % element_size)
        return -EBADMSG;
    if (field->type == NT_TYPE_REL_LOC)
        whole.at = cursor->at;
    nt_cursor_take(&whole, position);

    nt_cursor elements = nt_cursor_child(&whole, size);
    walk->furthest = NT_MAX(walk->furthest, elements.end);
    return walk_array(walk, &elements, field, size / element_size);
}

static int walk_fields(struct walk *walk, nt_cursor *cursor, nt_fields fields) {
    uint64_t numbers[COUNT_FIELDS_MAX];
    int r = 0;

    for (size_t i = 0; r >= 0 && i < fields.count; i++) {
        const nt_field *field = &fields.items[i];
        uint64_t number = 0;

        if (field->type != NT_TYPE_COUNTED_ARRAY)
            r = walk_field(walk, cursor, field, &number);
        else if (field->length < NT_MIN(i, COUNT_FIELDS_MAX))
            r = walk_array(walk, cursor, field, numbers[field->length]);
        else
            r = -EBADMSG;
        if (i < COUNT_FIELDS_MAX)
            numbers[i] = number;
    }
    return r;
}

static int walk_field(struct walk *walk, nt_cursor *cursor, const nt_field *field,
                      uint64_t *number) {
    nt_value value = {.field = field};
    int r;

    switch (field->type) {
    case NT_TYPE_OBJECT:
        r = emit_bracket(walk, field, NT_VALUE_BEGIN_OBJECT, 0);
        if (r >= 0)
            r = walk_fields(walk, cursor, field->children);
        return r < 0 ? r : emit_bracket(walk, field, NT_VALUE_END_OBJECT, 0);
    case NT_TYPE_ARRAY:
        return walk_array(walk, cursor, field, nt_cursor_u16(cursor));
    case NT_TYPE_FIXED_ARRAY:
        return walk_array(walk, cursor, field, field->length);
    case NT_TYPE_REL_LOC:
    case NT_TYPE_DATA_LOC:
        return walk_located(walk, cursor, field);
    default:
        read_scalar(walk, cursor, &value);
        *number = value.number;
        return cursor->failed ? -EBADMSG : emit(walk, &value);
    }
}

int nt_payload_walk(nt_fields fields, nt_span payload, unsigned pointer_size,
                    nt_value_visitor visit, void *context) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);
    struct walk walk = {
        .payload = {cursor.at, payload.size},
        .pointer_size = pointer_size,
        .visit = visit,
        .context = context,
        .budget = VALUES_AT_LEAST + payload.size * VALUES_PER_BYTE,
        .furthest = cursor.at,
    };
    int r = walk_fields(&walk, &cursor, fields);

    return r < 0 ? r : (int)(NT_MAX(cursor.at, walk.furthest) - walk.payload.data);
}
