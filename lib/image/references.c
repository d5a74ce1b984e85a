#include "lib/image/references.h"

#include "lib/base/text.h"

#define CORE_LIBRARY "System.Private.CoreLib"

/* These bound the work of following one reference. */
#define MAX_NESTING 8
#define MAX_FORWARDS 4
#define MAX_METHODS 65535
#define MAX_OVERLOADS 256

static int find_assembly(const nt_references *from, nt_span name, nt_span mvid,
                         const nt_ecma **out) {
    const nt_ecma *own = &from->image->own;

    if (!name.size)
        return -EBADMSG;
    if (nt_span_equal(name, nt_ecma_assembly_name(own)))
        *out = own;
    else
        *out = from->resolver->find(from->resolver->context, name, mvid);
    return *out && (!mvid.size || nt_span_equal(mvid, nt_ecma_mvid(*out))) ? 0 : -ESRCH;
}

int nt_references_core_library(const nt_references *from, const nt_ecma **out) {
    return find_assembly(from, nt_span_of(CORE_LIBRARY), (nt_span){0}, out);
}

int nt_references_manifest_row(const nt_references *from, uint32_t row, const nt_ecma **out) {
    static const uint8_t unknown[NT_GUID_SIZE];
    nt_cursor mvids = nt_cursor_over(from->image->mvids.data, from->image->mvids.size);
    nt_span mvid;

    nt_cursor_take(&mvids, (size_t)(row - 1) * NT_GUID_SIZE);
    mvid = nt_cursor_take(&mvids, NT_GUID_SIZE);
    if (nt_span_equal(mvid, (nt_span){unknown, sizeof(unknown)}))
        mvid.size = 0;
    return find_assembly(from, nt_ecma_assembly_ref_name(&from->image->manifest, row), mvid, out);
}

/* Indexes count the image's own AssemblyRefs, then the manifest, then its AssemblyRefs. */
int nt_references_module(const nt_references *from, uint32_t index, const nt_ecma **out) {
    const nt_image_assemblies *image = from->image;
    uint32_t own_rows = nt_ecma_rows(&image->own, NT_ECMA_ASSEMBLY_REF);

    if (index == 0) {
        *out = &image->own;
        return image->composite ? nt_references_core_library(from, out) : 0;
    }
    if (index <= own_rows)
        return find_assembly(from, nt_ecma_assembly_ref_name(&image->own, index), (nt_span){0},
                             out);
    index -= own_rows + image->manifest_has_index;
    *out = &image->manifest;
    return index ? nt_references_manifest_row(from, index, out) : 0;
}

/*
 * The manifest's types give their assembly as a ModuleRef. Its name is the core library's, or
 * "#NAME:INDEX": the assembly NAME as the module INDEX sees it, or without a NAME that module.
 */
static int find_by_module_ref(const nt_references *from, nt_span text, const nt_ecma **out) {
    nt_cursor cursor = nt_cursor_over(text.data, text.size);
    uint64_t index;
    nt_span name;

    if (nt_span_is(text, CORE_LIBRARY))
        return nt_references_core_library(from, out);
    if (nt_cursor_u8(&cursor) != '#')
        return -EBADMSG;
    name = nt_cursor_until(&cursor, ':');
    if (name.size)
        return find_assembly(from, name, (nt_span){0}, out);
    if (!nt_text_to_number(nt_cursor_take(&cursor, nt_cursor_left(&cursor)), &index) ||
        index > UINT32_MAX)
        return -EBADMSG;
    return nt_references_module(from, (uint32_t)index, out);
}

/* Finds the TypeDef of a type that is not nested. `out->ecma` starts as the one that has `type`. */
static int find_outermost(const nt_references *from, nt_ecma_type type, nt_reference *out) {
    for (unsigned forwards = 0; forwards <= MAX_FORWARDS; forwards++) {
        const nt_ecma *ecma = out->ecma;
        uint32_t forwarder;
        int r = 0;

        if (type.module_ref)
            r = find_by_module_ref(from, nt_ecma_module_ref_name(ecma, type.module_ref), &ecma);
        else if (type.assembly_ref)
            r = find_assembly(from, nt_ecma_assembly_ref_name(ecma, type.assembly_ref),
                              (nt_span){0}, &ecma);
        if (r < 0)
            return r;
        *out = (nt_reference){ecma, nt_ecma_find_type(ecma, NT_ECMA_TYPE_DEF, &type)};
        if (out->token)
            return 0;
        forwarder = nt_ecma_find_type(ecma, NT_ECMA_EXPORTED_TYPE, &type);
        if (nt_ecma_get_type(ecma, forwarder, &type) < 0)
            return -EBADMSG;
    }
    return -E2BIG;
}

int nt_references_type(const nt_references *from, nt_reference *type) {
    nt_ecma_type nesting[MAX_NESTING];
    uint32_t token = type->token;
    size_t depth = 0;
    int r;

    if (NT_TOKEN_TABLE(token) == NT_ECMA_TYPE_DEF)
        return 0;
    do {
        if (depth == MAX_NESTING)
            return -E2BIG;
        if (nt_ecma_get_type(type->ecma, token, &nesting[depth]) < 0)
            return -EBADMSG;
        token = nesting[depth++].enclosing;
    } while (token);

    r = find_outermost(from, nesting[--depth], type);
    while (r == 0 && depth--) {
        nesting[depth].enclosing = type->token;
        type->token = nt_ecma_find_type(type->ecma, NT_ECMA_TYPE_DEF, &nesting[depth]);
        r = type->token ? 0 : -EBADMSG;
    }
    return r;
}

/*
 * The two signatures have different tokens, so their spellings are compared. Overloads can be
 * spelled alike, and then neither is chosen.
 */
int nt_references_method(nt_reference type, nt_reference *method) {
    NT_CLEANUP(nt_named_method_deinit) nt_named_method wanted = {0}, candidate = {0};
    uint32_t token, found = 0, overloads = 0;
    int r = nt_spell_method(&wanted, method->ecma, method->token);

    if (r < 0)
        return r;
    for (uint32_t i = 0; (token = nt_ecma_type_method(type.ecma, type.token, i)); i++) {
        nt_ecma_method row;

        if (i == MAX_METHODS || overloads == MAX_OVERLOADS)
            return -E2BIG;
        if (nt_ecma_get_method(type.ecma, token, &row) < 0)
            return -EBADMSG;
        if (!nt_span_equal(row.name, nt_buf_span(&wanted.name)))
            continue;
        overloads++;
        r = nt_spell_method(&candidate, type.ecma, token);
        if (r < 0)
            return r;
        if (!nt_span_equal(nt_buf_span(&candidate.signature), nt_buf_span(&wanted.signature)))
            continue;
        if (found)
            return -ENOENT;
        found = token;
    }
    *method = (nt_reference){type.ecma, found};
    return found ? 0 : -EBADMSG;
}
