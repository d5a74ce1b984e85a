#include "lib/clr/methods.h"

#include <inttypes.h>

#include "lib/runtime/method.h"

/* A MethodDesc's flags: its kind, and which optional parts follow it. */
#define METHOD_KIND 0x7
#define METHOD_PLAIN 0
#define METHOD_GENERIC 5
#define METHOD_DYNAMIC 7
#define METHOD_HAS_ENTRY_SLOT 0x8
#define METHOD_HAS_OVERRIDES 0x10
#define METHOD_HAS_CODE_SLOT 0x20
#define METHOD_HAS_ASYNC_DATA 0x40

#define GENERIC_KIND 0x7
#define GENERIC_SHARED 3

/* A type's first flags. In an array's or a string's, the low half is an element's size instead. */
#define TYPE_HAS_ELEMENTS 0x80000000
#define TYPE_GENERIC_KIND 0x30
#define TYPE_SHARED 0x20
#define TYPE_ROW_SHIFT 8

/* Before 9, the second flags have the row in their top half, and say which optional slots exist. */
#define OLD_TYPE_ROW_SHIFT 16
#define OLD_TYPE_ROW_ELSEWHERE 0xffff
#define SLOT_INTERFACES 0x2
#define SLOT_MODULE 0x10
#define FIXED_SLOTS 2
#define VIRTUALS_IN_CHUNK 8

/* A type's handle is tagged if it is a pointer or a variable, and so is a link to another type. */
#define HANDLE_TAGS UINT64_C(0x3)

#define MAX_SIGNATURE_SIZE (4 * NT_KIB)
#define MAX_TYPE_METHODS 65536 /* The runtime loads no type with more. */

typedef struct context {
    nt_clr_reader *reader;
    const nt_clr_layout *layout;
    nt_clr_modules *modules;
    bool permanent;
} context;

typedef struct type {
    uint64_t address;
    uint64_t module_id;
    uint32_t token;
    bool generic;
    bool shared;
} type;

/* Before 9, a generic type's canonical form has a slot for its module, unless that loaded it. */
static uint64_t old_generic_module(const context *c, uint64_t address) {
    const uint16_t *at = c->layout->at;
    uint64_t canonical = nt_clr_u64(c->reader, address + at[NT_CLR_TYPE_CANONICAL]);
    uint32_t flags, before;
    uint64_t slot;

    if (canonical & HANDLE_TAGS)
        address = canonical & ~HANDLE_TAGS;
    flags = nt_clr_u32(c->reader, address + at[NT_CLR_TYPE_FLAGS2]);
    if (!(flags & SLOT_MODULE))
        return nt_clr_u64(c->reader, address + at[NT_CLR_TYPE_MODULE]);

    /* Interfaces always take the second slot. Those after it follow the table of virtuals. */
    before = flags & (SLOT_MODULE - 1);
    slot = before == SLOT_INTERFACES ? 0 : (uint64_t)__builtin_popcount(before);
    if (slot >= FIXED_SLOTS) {
        uint64_t virtuals = nt_clr_u16(c->reader, address + at[NT_CLR_TYPE_VIRTUALS]);

        slot += (virtuals + VIRTUALS_IN_CHUNK - 1) / VIRTUALS_IN_CHUNK;
    }
    return nt_clr_u64(c->reader,
                      address + at[NT_CLR_TYPE_DICTIONARIES] + slot * NT_CLR_POINTER_SIZE);
}

static type read_type(const context *c, uint64_t address) {
    const uint16_t *at = c->layout->at;
    uint32_t flags = nt_clr_u32(c->reader, address + at[NT_CLR_TYPE_FLAGS]);
    uint32_t row = nt_clr_u32(c->reader, address + at[NT_CLR_TYPE_FLAGS2]);
    uint32_t kind = flags & TYPE_HAS_ELEMENTS ? 0 : flags & TYPE_GENERIC_KIND;
    type found = {.address = address, .generic = kind != 0, .shared = kind == TYPE_SHARED};

    row >>= c->layout->old_types ? OLD_TYPE_ROW_SHIFT : TYPE_ROW_SHIFT;
    if (c->layout->old_types && row == OLD_TYPE_ROW_ELSEWHERE)
        row = 0;
    found.token = NT_TOKEN(NT_ECMA_TYPE_DEF, row);
    if (c->layout->old_types && found.generic)
        found.module_id = old_generic_module(c, address);
    else
        found.module_id = nt_clr_u64(c->reader, address + at[NT_CLR_TYPE_MODULE]);
    return found;
}

static int get_metadata(const context *c, uint64_t module_id, const nt_ecma **ecma) {
    return nt_clr_modules_metadata(c->modules, c->reader, c->layout, module_id, c->permanent, ecma);
}

/*
 * Code is compiled for a type's canonical form, in which System.__Canon stands for every class and
 * array. So each argument has a row of its own. The limit on the text's size bounds the work.
 */
static int spell_type(const context *c, nt_buf *out, const type *spelled, unsigned depth) {
    const uint16_t *at = c->layout->at;
    uint64_t dictionaries, counts, last, arguments;
    const nt_ecma *ecma;
    uint16_t count;
    int status = get_metadata(c, spelled->module_id, &ecma);

    if (status == 0)
        status = nt_spell_type(out, ecma, spelled->token);
    if (status < 0 || !spelled->generic)
        return status;

    dictionaries = nt_clr_u64(c->reader, spelled->address + at[NT_CLR_TYPE_DICTIONARIES]);
    counts = dictionaries - NT_CLR_POINTER_SIZE;
    count = nt_clr_u16(c->reader, counts + at[NT_CLR_ARGUMENT_COUNT]);
    last = nt_clr_u16(c->reader, counts + at[NT_CLR_DICTIONARY_COUNT]) - UINT64_C(1);
    arguments = nt_clr_u64(c->reader, dictionaries + last * NT_CLR_POINTER_SIZE);
    if (count == 0 || last == UINT64_MAX || depth >= NT_SPELL_MAX_DEPTH)
        return -EAGAIN;

    for (uint64_t i = 0; i < count && status == 0; i++) {
        uint64_t handle = nt_clr_u64(c->reader, arguments + i * NT_CLR_POINTER_SIZE);
        type argument = read_type(c, handle);

        nt_buf_put_u8(out, i == 0 ? '[' : ',');
        status = handle & HANDLE_TAGS ? -EAGAIN : spell_type(c, out, &argument, depth + 1);
    }
    nt_buf_put_u8(out, ']');
    return status < 0 ? status : nt_spell_status(out);
}

static int spell_handle(void *padded, nt_buf *out, uint64_t handle) {
    if (*(const bool *)padded)
        nt_buf_printf(out, "pMT: %016" PRIX64, handle);
    else
        nt_buf_printf(out, "pMT: %#" PRIx64, handle);
    return nt_spell_status(out);
}

/* Spells a signature that is in the runtime's memory, instead of in metadata. */
static int spell_stored_signature(const context *c, nt_clr_method *method, uint64_t address,
                                  uint32_t size) {
    bool padded = c->layout->padded_handles;
    nt_spell_handles handles = {spell_handle, &padded};
    nt_buf *out = &method->named.signature;
    uint8_t bytes[MAX_SIGNATURE_SIZE];
    const nt_ecma *ecma;
    int status;

    if (size > sizeof(bytes))
        return -EAGAIN;
    nt_clr_read(c->reader, address, bytes, size);

    /* Most have no tokens, and so are spelled even if their module's metadata cannot be had. */
    nt_buf_clear(out);
    status = nt_spell_signature(out, (nt_span){bytes, size}, NULL, &handles);
    if (status != -EBADMSG)
        return status;
    nt_buf_clear(out);
    status = get_metadata(c, method->module_id, &ecma);
    return status < 0 ? status : nt_spell_signature(out, (nt_span){bytes, size}, ecma, &handles);
}

static int name_dynamic(const context *c, nt_clr_method *method) {
    const uint16_t *at = c->layout->at;
    uint64_t name = nt_clr_u64(c->reader, method->id + at[NT_CLR_DYNAMIC_NAME]);
    uint64_t signature = nt_clr_u64(c->reader, method->id + at[NT_CLR_DYNAMIC_SIGNATURE]);
    uint32_t size = nt_clr_u32(c->reader, method->id + at[NT_CLR_DYNAMIC_SIGNATURE_SIZE]);
    uint8_t room[NT_ECMA_MAX_NAME];
    int status;

    method->named.flags |= NT_METHOD_DYNAMIC;
    status = nt_spell_text(&method->named.type, nt_span_of("dynamicClass"));
    if (status == 0)
        status = nt_spell_text(&method->named.name,
                               nt_clr_read_text(c->reader, name, 1, room, sizeof(room)));
    return status < 0 ? status : spell_stored_signature(c, method, signature, size);
}

/* Of the twins of an async method, one keeps the signature that it has in the metadata. */
static int respell_async(const context *c, nt_clr_method *method, uint16_t flags) {
    const uint16_t *at = c->layout->at;
    uint64_t data = method->id + at[NT_CLR_ASYNC_SIGNATURE];
    uint64_t signature;

    if ((flags & METHOD_KIND) == METHOD_PLAIN)
        data += at[NT_CLR_PLAIN_METHOD_SIZE];
    else if ((flags & METHOD_KIND) == METHOD_GENERIC)
        data += at[NT_CLR_GENERIC_SIZE];
    else
        return -EAGAIN;
    data += flags & METHOD_HAS_ENTRY_SLOT ? at[NT_CLR_ENTRY_SLOT_SIZE] : 0;
    data += flags & METHOD_HAS_OVERRIDES ? at[NT_CLR_OVERRIDES_SIZE] : 0;
    data += flags & METHOD_HAS_CODE_SLOT ? at[NT_CLR_CODE_SLOT_SIZE] : 0;

    signature = nt_clr_u64(c->reader, data + at[NT_CLR_SIGNATURE_BYTES]);
    if (!signature)
        return 0;
    return spell_stored_signature(c, method, signature,
                                  nt_clr_u32(c->reader, data + at[NT_CLR_SIGNATURE_SIZE]));
}

static bool type_has_method(const nt_ecma *ecma, uint32_t type_token, uint32_t token) {
    if (nt_ecma_rows(ecma, NT_ECMA_METHOD_PTR) == 0)
        return nt_ecma_method_owner(ecma, token) == type_token;

    /* An AssemblyBuilder's rows may be out of order. Search the type's, and not the module's. */
    for (uint32_t i = 0, found; i < MAX_TYPE_METHODS; i++) {
        found = nt_ecma_type_method(ecma, type_token, i);
        if (found == token || found == 0)
            return found == token;
    }
    return false;
}

static int name_method(const context *c, nt_clr_method *method) {
    const uint16_t *at = c->layout->at;
    nt_clr_reader *reader = c->reader;
    nt_named_method *named = &method->named;
    uint64_t id = method->id;
    uint16_t flags = nt_clr_u16(reader, id + at[NT_CLR_METHOD_FLAGS]);
    uint64_t index = nt_clr_u8(reader, id + at[NT_CLR_METHOD_CHUNK_INDEX]);
    uint64_t chunk = id - at[NT_CLR_CHUNK_SIZE] - index * at[NT_CLR_METHOD_ALIGNMENT];
    type owner = read_type(c, nt_clr_u64(reader, chunk + at[NT_CLR_CHUNK_TYPE]));
    unsigned bits = at[NT_CLR_METHOD_TOKEN_BITS];
    uint32_t low, high, token;
    const nt_ecma *ecma;
    int status;

    method->module_id = owner.module_id;
    named->flags |= (owner.generic ? NT_METHOD_GENERIC : 0) | (owner.shared ? NT_METHOD_SHARED : 0);
    if ((flags & METHOD_KIND) == METHOD_DYNAMIC)
        return name_dynamic(c, method);

    low = nt_clr_u16(reader, id + at[NT_CLR_METHOD_TOKEN]) & ((1u << bits) - 1);
    high = nt_clr_u16(reader, chunk + at[NT_CLR_CHUNK_TOKEN]);
    token = NT_TOKEN(NT_ECMA_METHOD_DEF, NT_TOKEN_ROW(high << bits | low));
    status = get_metadata(c, owner.module_id, &ecma);
    if (status < 0)
        return status;
    /* The method and its type each have a row. If those disagree, something was misread. */
    if (!type_has_method(ecma, owner.token, token))
        return -EAGAIN;

    if ((flags & METHOD_KIND) == METHOD_GENERIC) {
        unsigned kind = nt_clr_u16(reader, id + at[NT_CLR_GENERIC_FLAGS]) & GENERIC_KIND;

        if (nt_clr_u64(reader, id + at[NT_CLR_GENERIC_ARGUMENTS]))
            named->flags |= NT_METHOD_GENERIC;
        if (kind + c->layout->kinds_from_zero == GENERIC_SHARED)
            named->flags |= NT_METHOD_SHARED;
    }

    status = nt_spell_method(named, ecma, token);
    if (status == 0 && at[NT_CLR_ASYNC_SIGNATURE] != NT_CLR_ABSENT &&
        (flags & METHOD_HAS_ASYNC_DATA))
        status = respell_async(c, method, flags);
    return status < 0 ? status : spell_type(c, &named->type, &owner, 0);
}

int nt_clr_read_method(nt_clr_reader *reader, const nt_clr_layout *layout, nt_clr_modules *modules,
                       const nt_clr_section *heap, uint64_t start, nt_clr_method *method) {
    const context c = {reader, layout, modules, !heap->unloadable};
    int status;

    nt_named_method_clear(&method->named);
    method->named.start = start;
    method->named.flags = NT_METHOD_JITTED;
    method->unloadable = heap->unloadable;
    status = nt_clr_read_block(reader, layout, heap, start, &method->id, &method->named.size);
    if (status < 0)
        return status;

    status = name_method(&c, method);
    if (status == -ENOMEM)
        return status;
    return status < 0 || reader->failed ? -EAGAIN : 0;
}
