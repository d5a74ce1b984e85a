#include "lib/image/spell.h"

#include <inttypes.h>

#include "lib/base/text.h"

#define CALL_KIND_MASK 0x0f
#define CALL_GENERIC 0x10
#define CALL_HAS_THIS 0x20
#define MAX_RANK 32

static const struct {
    const char *full_name;
    const char *in_signature;
} primitives[] = {
    [0x01] = {"System.Void", "void"},
    [0x02] = {"System.Boolean", "bool"},
    [0x03] = {"System.Char", "wchar"},
    [0x04] = {"System.SByte", "int8"},
    [0x05] = {"System.Byte", "unsigned int8"},
    [0x06] = {"System.Int16", "int16"},
    [0x07] = {"System.UInt16", "unsigned int16"},
    [0x08] = {"System.Int32", "int32"},
    [0x09] = {"System.UInt32", "unsigned int32"},
    [0x0a] = {"System.Int64", "int64"},
    [0x0b] = {"System.UInt64", "unsigned int64"},
    [0x0c] = {"System.Single", "float32"},
    [0x0d] = {"System.Double", "float64"},
    [0x0e] = {"System.String", "class System.String"},
    [0x16] = {"System.TypedReference", "refany"},
    [0x18] = {"System.IntPtr", "int"},
    [0x19] = {"System.UIntPtr", "unsigned int"},
    [0x1c] = {"System.Object", "class System.Object"},
    [NT_ELEMENT_CANON] = {"System.__Canon", "class System.__Canon"},
};

static const char *const call_kinds[CALL_KIND_MASK + 1] = {
    [0x1] = "unmanaged cdecl ",
    [0x2] = "unmanaged stdcall ",
    [0x3] = "unmanaged thiscall ",
    [0x4] = "unmanaged fastcall ",
    [0x5] = "vararg ",
    [0xb] = "native vararg ",
};

/* Every type appends something, so the limit on the output also bounds the work. */
typedef struct printer {
    nt_buf *out;
    const nt_ecma *ecma;
    const nt_spell_handles *handles;
} printer;

void nt_named_method_deinit(nt_named_method *method) {
    nt_buf_deinit(&method->type);
    nt_buf_deinit(&method->name);
    nt_buf_deinit(&method->signature);
}

void nt_named_method_clear(nt_named_method *method) {
    method->start = method->size = method->token = method->flags = 0;
    nt_buf_clear(&method->type);
    nt_buf_clear(&method->name);
    nt_buf_clear(&method->signature);
}

int nt_spell_status(const nt_buf *out) {
    return out->size > NT_SPELL_MAX_SIZE ? -E2BIG : nt_buf_status(out);
}

int nt_spell_text(nt_buf *out, nt_span text) {
    if (text.size > NT_SPELL_MAX_SIZE)
        return -E2BIG;
    if (text.size)
        nt_text_clean(out, text);
    return nt_spell_status(out);
}

/* A backslash goes before each character that has a meaning in a type's full name. */
static void put_escaped(nt_buf *out, nt_span text) {
    static const char reserved[] = ",[]&*+\\";
    size_t done = 0;

    for (size_t i = 0; i < text.size; i++) {
        if (memchr(reserved, text.data[i], sizeof(reserved) - 1)) {
            nt_text_clean(out, (nt_span){text.data + done, i - done});
            nt_buf_put_u8(out, '\\');
            done = i;
        }
    }
    nt_text_clean(out, (nt_span){text.data + done, text.size - done});
}

int nt_spell_type(nt_buf *out, const nt_ecma *ecma, uint32_t token) {
    nt_ecma_type nesting[NT_SPELL_MAX_DEPTH];
    size_t depth = 0;
    int r;

    do {
        if (depth == NT_COUNT(nesting))
            return -E2BIG;
        r = nt_ecma_get_type(ecma, token, &nesting[depth]);
        token = nesting[depth++].enclosing;
    } while (r == 0 && token);

    while (r == 0 && depth--) {
        put_escaped(out, nesting[depth].space);
        nt_buf_put_text(out, nesting[depth].space.size ? "." : "");
        put_escaped(out, nesting[depth].name);
        nt_buf_put_text(out, depth ? "+" : "");
        r = nt_spell_status(out);
    }
    return r;
}

const char *nt_spell_primitive(uint8_t element) {
    return element < NT_COUNT(primitives) ? primitives[element].full_name : NULL;
}

int nt_spell_suffix(nt_buf *out, uint8_t element, uint32_t rank) {
    switch (element) {
    case NT_ELEMENT_POINTER:
        return nt_spell_text(out, nt_span_of("*"));
    case NT_ELEMENT_BYREF:
        return nt_spell_text(out, nt_span_of("&"));
    case NT_ELEMENT_VECTOR:
        return nt_spell_text(out, nt_span_of("[]"));
    case NT_ELEMENT_ARRAY:
        if (rank < 1 || rank > MAX_RANK)
            return -EBADMSG;
        nt_buf_put_text(out, rank == 1 ? "[*" : "[");
        while (--rank)
            nt_buf_put_u8(out, ',');
        return nt_spell_text(out, nt_span_of("]"));
    default:
        return -EBADMSG;
    }
}

static int print_type(const printer *to, nt_cursor *cursor, unsigned depth);

/* Unlike a full name, this has no escapes and leaves out the enclosing types. */
static int print_token(const printer *to, nt_cursor *cursor, unsigned depth) {
    uint32_t token = nt_ecma_read_token(cursor);
    nt_ecma_type type;

    if (!to->ecma)
        return -EBADMSG;
    if (NT_TOKEN_TABLE(token) == NT_ECMA_TYPE_SPEC) {
        nt_span spec = nt_ecma_type_spec(to->ecma, NT_TOKEN_ROW(token));
        nt_cursor inner = nt_cursor_over(spec.data, spec.size);

        return print_type(to, &inner, depth + 1);
    }
    if (nt_ecma_get_type(to->ecma, token, &type) < 0)
        return -EBADMSG;
    nt_text_clean(to->out, type.space);
    nt_buf_put_text(to->out, type.space.size ? "." : "");
    return nt_spell_text(to->out, type.name);
}

static int print_handle(const printer *to, nt_cursor *cursor) {
    uint64_t handle = nt_cursor_u64(cursor);

    if (!to->handles || cursor->failed)
        return -EBADMSG;
    return to->handles->spell(to->handles->context, to->out, handle);
}

/* The runtime shows only bounds that are not zero, and takes their encoding to be unsigned. */
static int print_dimensions(nt_buf *out, nt_cursor *cursor) {
    uint32_t rank = nt_ecma_read_number(cursor);
    uint32_t sizes[MAX_RANK] = {0}, bounds[MAX_RANK] = {0};
    uint32_t *lists[] = {sizes, bounds};

    if (rank < 1 || rank > MAX_RANK)
        return -EBADMSG;
    for (size_t list = 0; list < NT_COUNT(lists); list++) {
        uint32_t count = nt_ecma_read_number(cursor);

        if (count > rank)
            return -EBADMSG;
        for (uint32_t i = 0; i < count; i++)
            lists[list][i] = nt_ecma_read_number(cursor);
    }
    for (uint32_t i = 0; i < rank; i++) {
        nt_buf_put_u8(out, i ? ',' : '[');
        if (sizes[i] && bounds[i])
            nt_buf_printf(out, "%" PRIu32 "...%" PRIu32, bounds[i], bounds[i] + sizes[i] + 1);
    }
    nt_buf_put_u8(out, ']');
    return 0;
}

static int print_list(const printer *to, nt_cursor *cursor, uint32_t count, const char brackets[2],
                      unsigned depth) {
    int r = 0;

    nt_buf_put(to->out, &brackets[0], 1);
    for (uint32_t i = 0; i < count && r >= 0; i++) {
        nt_buf_put_text(to->out, i ? "," : "");
        r = print_type(to, cursor, depth + 1);
    }
    nt_buf_put(to->out, &brackets[1], 1);
    return r;
}

/* `gap` stands where the method's name would. */
static int print_method(const printer *to, nt_cursor *cursor, const char *gap, unsigned depth) {
    uint32_t call = nt_ecma_read_number(cursor), count;
    int r;

    if (call & CALL_HAS_THIS)
        nt_buf_put_text(to->out, "instance ");
    if (call & CALL_GENERIC) {
        nt_buf_put_text(to->out, "generic ");
        nt_ecma_read_number(cursor);
    }
    if (call_kinds[call & CALL_KIND_MASK])
        nt_buf_put_text(to->out, call_kinds[call & CALL_KIND_MASK]);
    count = nt_ecma_read_number(cursor);
    r = print_type(to, cursor, depth + 1);
    nt_buf_put_text(to->out, gap);
    return r < 0 ? r : print_list(to, cursor, count, "()", depth);
}

static int print_element(const printer *to, uint8_t element, nt_cursor *cursor, unsigned depth) {
    int r;

    switch (element) {
    case NT_ELEMENT_VALUE_TYPE:
    case NT_ELEMENT_CLASS:
        nt_buf_put_text(to->out, element == NT_ELEMENT_CLASS ? "class " : "value class ");
        return print_token(to, cursor, depth);
    case NT_ELEMENT_HANDLE:
        return print_handle(to, cursor);
    case NT_ELEMENT_REQUIRED:
    case NT_ELEMENT_OPTIONAL:
    case NT_ELEMENT_HANDLE_MODIFIER: {
        bool by_handle = element == NT_ELEMENT_HANDLE_MODIFIER;
        bool required = by_handle ? nt_cursor_u8(cursor) : element == NT_ELEMENT_REQUIRED;

        nt_buf_put_text(to->out, required ? "required_modifier " : "optional_modifier ");
        r = by_handle ? print_handle(to, cursor) : print_token(to, cursor, depth);
        nt_buf_put_u8(to->out, ' ');
        return r < 0 ? r : print_type(to, cursor, depth + 1);
    }
    case NT_ELEMENT_POINTER:
    case NT_ELEMENT_BYREF:
    case NT_ELEMENT_VECTOR:
        r = print_type(to, cursor, depth + 1);
        return r < 0 ? r : nt_spell_suffix(to->out, element, 0);
    case NT_ELEMENT_PINNED:
        r = print_type(to, cursor, depth + 1);
        nt_buf_put_text(to->out, " pinned");
        return r;
    case NT_ELEMENT_ARRAY:
        r = print_type(to, cursor, depth + 1);
        return r < 0 ? r : print_dimensions(to->out, cursor);
    case NT_ELEMENT_TYPE_VARIABLE:
    case NT_ELEMENT_METHOD_VARIABLE:
        nt_buf_printf(to->out, "%s%" PRIu32, element == NT_ELEMENT_TYPE_VARIABLE ? "!" : "!!",
                      nt_ecma_read_number(cursor));
        return 0;
    case NT_ELEMENT_GENERIC:
        r = print_type(to, cursor, depth + 1);
        return r < 0 ? r : print_list(to, cursor, nt_ecma_read_number(cursor), "<>", depth);
    case NT_ELEMENT_FUNCTION:
        nt_buf_put_text(to->out, "fnptr ");
        return print_method(to, cursor, "", depth);
    case NT_ELEMENT_SENTINEL:
        nt_buf_put_text(to->out, "...,");
        return print_type(to, cursor, depth + 1);
    default:
        if (!nt_spell_primitive(element))
            return -EBADMSG;
        nt_buf_put_text(to->out, primitives[element].in_signature);
        return 0;
    }
}

static int print_type(const printer *to, nt_cursor *cursor, unsigned depth) {
    int r;

    if (depth > NT_SPELL_MAX_DEPTH)
        return -E2BIG;
    r = print_element(to, nt_cursor_u8(cursor), cursor, depth);
    if (r < 0)
        return r;
    return cursor->failed ? -EBADMSG : nt_spell_status(to->out);
}

int nt_spell_signature(nt_buf *out, nt_span signature, const nt_ecma *ecma,
                       const nt_spell_handles *handles) {
    nt_cursor cursor = nt_cursor_over(signature.data, signature.size);
    int r = print_method(&(printer){out, ecma, handles}, &cursor, "  ", 0);

    return r < 0 ? r : nt_spell_status(out);
}

int nt_spell_method(nt_named_method *method, const nt_ecma *ecma, uint32_t token) {
    nt_ecma_method row;
    int r = nt_ecma_get_method(ecma, token, &row);

    method->token = token;
    nt_buf_clear(&method->name);
    nt_buf_clear(&method->signature);
    if (r == 0)
        r = nt_spell_text(&method->name, row.name);
    return r < 0 ? r : nt_spell_signature(&method->signature, row.signature, ecma, NULL);
}
