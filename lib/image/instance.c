/*
 * A signature is its flags, then those of these that the flags announce: a module's index, the
 * owning type, the method's row (always), and the method's type arguments.
 */
#include "lib/image/instance.h"

#define HAS_TYPE_ARGUMENTS 0x04
#define IS_MEMBER_REF 0x10
#define HAS_OWNER 0x40
#define HAS_MODULE 0x80
#define KNOWN_FLAGS (HAS_TYPE_ARGUMENTS | IS_MEMBER_REF | HAS_OWNER | HAS_MODULE)

#define MAX_SIGNATURE_SIZE (64 * NT_KIB)

typedef struct reader {
    nt_cursor *cursor;
    const nt_references *references;
    nt_buf *out; /* NULL while types are only skipped. */
    bool shared;
} reader;

/* What a type is, apart from its type arguments. */
typedef struct type_head {
    nt_reference type;
    const char *primitive;
} type_head;

typedef struct signature_parts {
    uint32_t flags;
    uint32_t module;
    type_head owner;
    uint32_t row;
} signature_parts;

static int put(const reader *from, const char *text) {
    return from->out ? nt_spell_text(from->out, nt_span_of(text)) : 0;
}

static int read_type(reader *from, uint32_t module, unsigned depth, type_head *head);

/* Type arguments begin again in the image's own module, whichever the generic type is in. */
static int read_arguments(reader *from, unsigned depth) {
    uint32_t count = nt_ecma_read_number(from->cursor);
    int r = count ? 0 : -EBADMSG;

    for (uint32_t i = 0; i < count && r == 0; i++) {
        r = put(from, i ? "," : "[");
        if (r == 0)
            r = read_type(from, 0, depth + 1, &(type_head){0});
    }
    return r < 0 ? r : put(from, "]");
}

/* Returns the rank. The sizes and lower bounds are no part of the type. */
static uint32_t read_dimensions(nt_cursor *cursor) {
    uint32_t rank = nt_ecma_read_number(cursor);

    for (unsigned list = 0; list < 2; list++)
        for (uint32_t count = nt_ecma_read_number(cursor); count && !cursor->failed; count--)
            nt_ecma_read_number(cursor);
    return rank;
}

static int read_type(reader *from, uint32_t module, unsigned depth, type_head *head) {
    uint8_t element = nt_cursor_u8(from->cursor);
    uint32_t rank;
    int r;

    if (depth > NT_SPELL_MAX_DEPTH)
        return -E2BIG;
    switch (element) {
    case NT_ELEMENT_MODULE:
        return read_type(from, nt_ecma_read_number(from->cursor), depth + 1, head);
    case NT_ELEMENT_GENERIC:
        r = read_type(from, module, depth + 1, head);
        return r < 0 ? r : read_arguments(from, depth);
    case NT_ELEMENT_CLASS:
    case NT_ELEMENT_VALUE_TYPE:
        head->type.token = nt_ecma_read_token(from->cursor);
        if (!from->out)
            return 0;
        r = nt_references_module(from->references, module, &head->type.ecma);
        return r < 0 ? r : nt_spell_type(from->out, head->type.ecma, head->type.token);
    case NT_ELEMENT_POINTER:
    case NT_ELEMENT_BYREF:
    case NT_ELEMENT_VECTOR:
    case NT_ELEMENT_ARRAY:
        r = read_type(from, module, depth + 1, &(type_head){0});
        rank = r == 0 && element == NT_ELEMENT_ARRAY ? read_dimensions(from->cursor) : 0;
        return r < 0 || !from->out ? r : nt_spell_suffix(from->out, element, rank);
    default:
        from->shared |= element == NT_ELEMENT_CANON;
        head->primitive = nt_spell_primitive(element);
        if (!head->primitive)
            return from->cursor->failed ? -EBADMSG : -ENOTSUP;
        return put(from, head->primitive);
    }
}

/* The owner is spelled, but a method's name does not show its own type arguments. */
static int read_signature(reader *from, signature_parts *parts) {
    int r = 0;

    *parts = (signature_parts){.flags = nt_ecma_read_number(from->cursor)};
    if (parts->flags & ~(uint32_t)KNOWN_FLAGS)
        return -ENOTSUP;
    if (parts->flags & HAS_MODULE)
        parts->module = nt_ecma_read_number(from->cursor);
    if (parts->flags & HAS_OWNER)
        r = read_type(from, parts->module, 0, &parts->owner);
    if (r < 0)
        return r;
    parts->row = nt_ecma_read_number(from->cursor);
    from->out = NULL;
    if (parts->flags & HAS_TYPE_ARGUMENTS)
        r = read_arguments(from, 0);
    return from->cursor->failed || parts->row > NT_ECMA_MAX_ROW ? -EBADMSG : r;
}

int nt_instance_skip(nt_cursor *signature) {
    signature_parts parts;

    return read_signature(&(reader){.cursor = signature}, &parts);
}

static int find_owner(const nt_references *references, const type_head *head, nt_reference *out) {
    nt_cursor name;
    nt_ecma_type wanted = {0};
    int r;

    *out = head->type;
    if (!head->primitive)
        return out->ecma ? nt_references_type(references, out) : -EBADMSG;
    r = nt_references_core_library(references, &out->ecma);
    if (r < 0)
        return r;
    name = nt_cursor_over(head->primitive, strlen(head->primitive));
    wanted.space = nt_cursor_until(&name, '.');
    wanted.name = nt_cursor_take(&name, nt_cursor_left(&name));
    out->token = nt_ecma_find_type(out->ecma, NT_ECMA_TYPE_DEF, &wanted);
    return out->token ? 0 : -EBADMSG;
}

/* A MethodDef is in its owner's module, if the owner is given, and a MemberRef in the one given. */
static int find_method(const nt_references *references, const signature_parts *parts,
                       nt_reference *method) {
    bool by_reference = parts->flags & IS_MEMBER_REF;
    nt_reference owner;
    int r;

    method->token = NT_TOKEN(by_reference ? NT_ECMA_MEMBER_REF : NT_ECMA_METHOD_DEF, parts->row);
    if (!(parts->flags & HAS_OWNER))
        return by_reference ? -EBADMSG
                            : nt_references_module(references, parts->module, &method->ecma);
    r = find_owner(references, &parts->owner, &owner);
    if (r < 0)
        return r;
    if (by_reference) {
        r = nt_references_module(references, parts->module, &method->ecma);
        return r < 0 ? r : nt_references_method(owner, method);
    }
    method->ecma = owner.ecma;
    return nt_ecma_method_owner(owner.ecma, method->token) == owner.token ? 0 : -EBADMSG;
}

int nt_instance_name(nt_cursor signature, const nt_references *references, nt_named_method *method,
                     const nt_ecma **owner) {
    nt_cursor cursor =
        nt_cursor_child(&signature, NT_MIN(nt_cursor_left(&signature), MAX_SIGNATURE_SIZE));
    reader from = {.cursor = &cursor, .references = references, .out = &method->type};
    signature_parts parts;
    nt_reference found;
    int r = read_signature(&from, &parts);

    if (r == 0)
        r = find_method(references, &parts, &found);
    if (r == 0 && !(parts.flags & HAS_OWNER))
        r = nt_spell_type(&method->type, found.ecma, nt_ecma_method_owner(found.ecma, found.token));
    if (r < 0)
        return r == -ENOTSUP ? -EBADMSG : r;
    method->flags = NT_METHOD_GENERIC | (from.shared ? NT_METHOD_SHARED : 0);
    *owner = found.ecma;
    return nt_spell_method(method, found.ecma, found.token);
}
