#include "tests/unit/lib/image/assembly.h"

#include "tests/unit/test.h"

#define NESTED_PUBLIC 2

/* `widths` has a character for each column: '2', '4', or 'i' for an index. */
static uint32_t add_row(assembly *made, unsigned table, const char *widths, const uint32_t *cells) {
    for (size_t i = 0; widths[i]; i++)
        nt_buf_put(&made->tables[table], &cells[i], widths[i] == '4' ? 4 : 2);
    return NT_TOKEN(table, ++made->rows[table]);
}

#define ADD_ROW(made, table, widths, ...) add_row(made, table, widths, (uint32_t[]){__VA_ARGS__})

static uint32_t string(assembly *made, const char *text) {
    size_t offset = made->strings.size;

    nt_buf_put(&made->strings, text, strlen(text) + 1);
    return (uint32_t)offset;
}

static uint32_t blob(assembly *made, nt_span bytes) {
    size_t offset = made->blobs.size;

    nt_buf_put_u16(&made->blobs, __builtin_bswap16((uint16_t)(0x8000 | bytes.size)));
    nt_buf_put_span(&made->blobs, bytes);
    return (uint32_t)offset;
}

void assembly_init(assembly *made, const char *name) {
    nt_buf_put_u8(&made->strings, 0);
    nt_buf_put_u8(&made->blobs, 0);
    memcpy(made->mvid, name, NT_MIN(strlen(name), sizeof(made->mvid)));
    ADD_ROW(made, NT_ECMA_MODULE, "2iiii", 0, string(made, "module.dll"), 1, 0, 0);
    ADD_ROW(made, NT_ECMA_ASSEMBLY, "4444iii", 0, 0, 0, 0, 0, string(made, name), 0);
}

void assembly_deinit(assembly *made) {
    for (size_t i = 0; i < NT_ECMA_TABLES; i++)
        nt_buf_deinit(&made->tables[i]);
    nt_buf_deinit(&made->strings);
    nt_buf_deinit(&made->blobs);
    nt_buf_deinit(&made->bytes);
}

uint32_t assembly_add_type(assembly *made, const char *space, const char *name,
                           uint32_t enclosing) {
    uint32_t token =
        ADD_ROW(made, NT_ECMA_TYPE_DEF, "4iiiii", enclosing ? NESTED_PUBLIC : 0, string(made, name),
                string(made, space), 0, 1, made->rows[NT_ECMA_METHOD_DEF] + 1);

    if (enclosing)
        ADD_ROW(made, NT_ECMA_NESTED_CLASS, "ii", NT_TOKEN_ROW(token), NT_TOKEN_ROW(enclosing));
    return token;
}

uint32_t assembly_add_method(assembly *made, const char *name, nt_span signature) {
    return ADD_ROW(made, NT_ECMA_METHOD_DEF, "422iii", 0, 0, 0, string(made, name),
                   blob(made, signature), 1);
}

uint32_t assembly_add_method_ptr(assembly *made, uint32_t method) {
    return ADD_ROW(made, NT_ECMA_METHOD_PTR, "i", NT_TOKEN_ROW(method));
}

uint32_t assembly_add_type_spec(assembly *made, nt_span signature) {
    return ADD_ROW(made, NT_ECMA_TYPE_SPEC, "i", blob(made, signature));
}

uint32_t assembly_add_member_ref(assembly *made, const char *name, nt_span signature) {
    return ADD_ROW(made, NT_ECMA_MEMBER_REF, "iii", 0, string(made, name), blob(made, signature));
}

uint32_t assembly_add_assembly_ref(assembly *made, const char *name) {
    return ADD_ROW(made, NT_ECMA_ASSEMBLY_REF, "444iiii", 0, 0, 0, 0, string(made, name), 0, 0);
}

uint32_t assembly_add_module_ref(assembly *made, const char *name) {
    return ADD_ROW(made, NT_ECMA_MODULE_REF, "i", string(made, name));
}

uint32_t assembly_add_type_ref(assembly *made, const char *space, const char *name,
                               uint32_t scope) {
    static const uint8_t tags[NT_ECMA_TABLES] = {
        [NT_ECMA_MODULE_REF] = 1, [NT_ECMA_ASSEMBLY_REF] = 2, [NT_ECMA_TYPE_REF] = 3};

    return ADD_ROW(made, NT_ECMA_TYPE_REF, "iii",
                   NT_TOKEN_ROW(scope) << 2 | tags[NT_TOKEN_TABLE(scope)], string(made, name),
                   string(made, space));
}

uint32_t assembly_add_forwarder(assembly *made, const char *space, const char *name,
                                uint32_t scope) {
    return ADD_ROW(made, NT_ECMA_EXPORTED_TYPE, "44iii", 0, 0, string(made, name),
                   string(made, space), NT_TOKEN_ROW(scope) << 2 | 1);
}

void assembly_add_document(assembly *made, char separator, const char *const *parts) {
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};

    nt_buf_put_u8(&name, (uint8_t)separator);
    for (; *parts; parts++)
        nt_buf_put_u16(&name,
                       __builtin_bswap16((uint16_t)(0x8000 | blob(made, nt_span_of(*parts)))));
    ADD_ROW(made, NT_ECMA_DOCUMENT, "iiii", blob(made, nt_buf_span(&name)), 0, 0, 0);
}

void assembly_add_points(assembly *made, uint32_t document, nt_span points) {
    ADD_ROW(made, NT_ECMA_METHOD_DEBUG, "ii", document, blob(made, points));
}

void assembly_add_state_machine(assembly *made, uint32_t body, uint32_t stub) {
    ADD_ROW(made, NT_ECMA_STATE_MACHINE, "ii", body, stub);
}

static void put_tables(const assembly *made, nt_buf *out) {
    nt_buf_put_span(out, BYTES("\0\0\0\0\2\0\0\1"));
    nt_buf_put_u64(out, (UINT64_C(1) << NT_ECMA_TABLES) - 1);
    nt_buf_put_u64(out, made->unsorted ? 0 : UINT64_C(1) << NT_ECMA_NESTED_CLASS);
    nt_buf_put(out, made->rows, sizeof(made->rows));
    for (size_t i = 0; i < NT_ECMA_TABLES; i++)
        nt_buf_put_span(out, nt_buf_span(&made->tables[i]));
}

const nt_ecma *assembly_finish(assembly *made) {
    NT_CLEANUP(nt_buf_deinit) nt_buf tables = {0};
    const nt_span names[] = {BYTES("#~\0\0"), BYTES("#Strings\0\0\0\0"), BYTES("#Blob\0\0\0"),
                             BYTES("#GUID\0\0\0")};
    nt_span streams[] = {
        {0}, nt_buf_span(&made->strings), nt_buf_span(&made->blobs), {made->mvid, NT_GUID_SIZE}};
    nt_buf *out = &made->bytes;
    size_t offset;

    put_tables(made, &tables);
    streams[0] = nt_buf_span(&tables);
    nt_buf_clear(out);
    nt_buf_put_span(out, BYTES("BSJB\1\0\1\0\0\0\0\0\4\0\0\0v4\0\0\0\0\4\0"));
    offset = out->size;
    for (size_t i = 0; i < NT_COUNT(streams); i++)
        offset += 2 * sizeof(uint32_t) + names[i].size;
    for (size_t i = 0; i < NT_COUNT(streams); i++) {
        nt_buf_put_u32(out, (uint32_t)offset);
        nt_buf_put_u32(out, (uint32_t)streams[i].size);
        nt_buf_put_span(out, names[i]);
        offset += streams[i].size;
    }
    for (size_t i = 0; i < NT_COUNT(streams); i++)
        nt_buf_put_span(out, streams[i]);
    CHECK_INT(nt_ecma_init(&made->ecma, nt_buf_span(out)), 0);
    return &made->ecma;
}
