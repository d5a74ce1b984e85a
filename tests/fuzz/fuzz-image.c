/* What the inspector reads from an application's files: images, metadata, PDBs and bundles. */
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/inspector/identify.h"
#include "lib/base/text.h"
#include "lib/image/bundle.h"
#include "lib/image/pdb.h"
#include "lib/image/r2r.h"
#include "lib/image/version.h"
#include "tests/fuzz/fuzz.h"

#define MAX_ASSEMBLIES 4
#define MAX_ROWS 64
#define MAX_LOOKUPS 1024
#define LOOKUP_STEP 16

typedef struct assemblies {
    nt_ecma items[MAX_ASSEMBLIES];
    size_t count;
} assemblies;

static void require_within(nt_span part, nt_span input) {
    REQUIRE(part.size == 0 ||
            (part.data >= input.data && part.data + part.size <= input.data + input.size));
}

static void require_name(const nt_buf *text) {
    NT_CLEANUP(nt_buf_deinit) nt_buf clean = {0};

    nt_text_clean(&clean, nt_buf_span(text));
    REQUIRE(text->size <= NT_SPELL_MAX_SIZE);
    REQUIRE(nt_span_equal(nt_buf_span(&clean), nt_buf_span(text)));
}

/* No input holds the real core library, so the last assembly stands in for any that is missing. */
static const nt_ecma *find_assembly(void *context, nt_span name, NT_UNUSED nt_span mvid) {
    const assemblies *known = context;

    for (size_t i = 0; i < known->count; i++)
        if (i + 1 == known->count || nt_span_equal(nt_ecma_assembly_name(&known->items[i]), name))
            return &known->items[i];
    return NULL;
}

static void look_up(const nt_r2r *r2r, uint32_t rva, assemblies *known) {
    NT_CLEANUP(nt_named_method_deinit) nt_named_method method = {0};
    nt_r2r_resolver resolver = {find_assembly, known};
    const nt_ecma *owner = NULL;
    nt_ecma_method row;
    int r = nt_r2r_lookup(r2r, rva, &resolver, &method, &owner);

    REQUIRE(r == 0 || r == -ENOENT || r == -ESRCH || r == -EBADMSG || r == -E2BIG);
    if (r < 0)
        return;
    REQUIRE(rva >= method.start && rva - method.start < method.size);
    REQUIRE(NT_TOKEN_TABLE(method.token) == NT_ECMA_METHOD_DEF);
    REQUIRE(nt_ecma_get_method(owner, method.token, &row) == 0);
    require_name(&method.type);
    require_name(&method.name);
    require_name(&method.signature);
}

static void read_image(nt_span input, nt_pe_layout layout, assemblies *known) {
    nt_pe_pdb managed, native;
    uint64_t offset;
    uint32_t size;
    nt_r2r *r2r;
    nt_pe pe;

    if (nt_pe_init(&pe, input, layout) < 0)
        return;
    nt_pe_pdbs(&pe, &managed, &native);
    require_within(managed.path, input);
    require_within(native.path, input);
    require_within(nt_pe_embedded_pdb(&pe, &size), input);
    REQUIRE(!nt_pe_debug_offset(&pe, &offset) || offset <= UINT32_MAX);
    require_within(nt_pe_metadata(&pe), input);
    if (nt_r2r_new(&pe, &r2r) < 0)
        return;
    for (uint64_t i = 0; i < MAX_LOOKUPS && i * LOOKUP_STEP < input.size; i++) {
        uint32_t rva;

        if (nt_pe_offset_to_rva(&pe, i * LOOKUP_STEP, &rva))
            look_up(r2r, rva, known);
    }
    nt_r2r_free(r2r);
}

/* The input is all the memory of a process, and maps a file that has been deleted. */
static void identify_from_memory(nt_span input, nt_span name) {
    NT_CLEANUP(nt_buf_deinit) nt_buf version = {0};
    struct mapping mapping = {.range.end = input.size,
                              .source = calloc(1, sizeof(struct source) + 1)};
    struct inspected inspected = {.memory_fd = memfd_create("memory", MFD_CLOEXEC),
                                  .space.mappings = {.items = &mapping, .count = 1}};

    REQUIRE(mapping.source && inspected.memory_fd >= 0);
    REQUIRE(!input.size || write(inspected.memory_fd, input.data, input.size) > 0);
    mapping.source->inode = 1;
    identify_application(&inspected, name, &version);
    REQUIRE(version.size <= NT_VERSION_TEXT_MAX + strlen("@12345678"));
    close(inspected.memory_fd);
    free(mapping.source);
}

/* An image. Any metadata in the input is that of another assembly in the same process. */
FUZZ(image) {
    nt_cursor rest = nt_cursor_over(input.data, input.size);
    assemblies known = {0};
    const uint8_t *root;

    while (known.count < MAX_ASSEMBLIES &&
           (root = memmem(rest.at, nt_cursor_left(&rest), "BSJB", strlen("BSJB")))) {
        nt_span metadata = {root, (size_t)(rest.end - root)};

        known.count += nt_ecma_init(&known.items[known.count], metadata) == 0;
        rest.at = root + 1;
    }
    read_image(input, NT_PE_FLAT, &known);
    read_image(input, NT_PE_MAPPED, &known);
    identify_from_memory(input, known.count ? nt_ecma_assembly_name(known.items) : nt_span_of(""));
}

static int spell_handle(NT_UNUSED void *context, nt_buf *out, uint64_t handle) {
    nt_buf_put_text(out, "handle");
    return handle ? 0 : -EBADMSG;
}

static void read_metadata(const nt_ecma *ecma, nt_span input) {
    static const uint8_t type_tables[] = {NT_ECMA_TYPE_DEF, NT_ECMA_TYPE_REF,
                                          NT_ECMA_EXPORTED_TYPE};
    NT_CLEANUP(nt_named_method_deinit) nt_named_method method = {0};

    require_within(nt_ecma_assembly_name(ecma), input);

    NT_CLEANUP(nt_buf_deinit) nt_buf version = {0};
    nt_version_put(&version, ecma);
    REQUIRE(version.size <= NT_VERSION_TEXT_MAX + strlen("@12345678"));
    require_within(nt_ecma_module_name(ecma), input);
    require_within(nt_ecma_mvid(ecma), input);
    if (nt_spell_signature(&method.signature, input, ecma, &(nt_spell_handles){spell_handle, 0}) ==
        0)
        require_name(&method.signature);

    for (uint32_t row = 0; row < MAX_ROWS; row++) {
        uint32_t token = NT_TOKEN(NT_ECMA_METHOD_DEF, row);
        nt_ecma_type type;

        require_within(nt_ecma_assembly_ref_name(ecma, row), input);
        require_within(nt_ecma_module_ref_name(ecma, row), input);
        if (nt_spell_method(&method, ecma, token) == 0) {
            require_name(&method.name);
            require_name(&method.signature);
        }
        token = nt_ecma_type_method(ecma, nt_ecma_method_owner(ecma, token), 0);
        REQUIRE(NT_TOKEN_ROW(token) <= nt_ecma_rows(ecma, NT_ECMA_METHOD_DEF));
        for (size_t i = 0; i < NT_COUNT(type_tables); i++) {
            token = NT_TOKEN(type_tables[i], row);
            nt_buf_clear(&method.type);
            if (nt_spell_type(&method.type, ecma, token) == 0)
                require_name(&method.type);
            if (type_tables[i] != NT_ECMA_TYPE_REF && nt_ecma_get_type(ecma, token, &type) == 0)
                REQUIRE(nt_ecma_find_type(ecma, type_tables[i], &type) <= token);
        }
    }
}

/* Metadata, and the same bytes as a signature. Metadata that was refused reads as empty. */
FUZZ(metadata) {
    nt_ecma ecma;

    if (nt_ecma_init(&ecma, input) < 0)
        REQUIRE(nt_ecma_rows(&ecma, NT_ECMA_TYPE_DEF) == 0);
    read_metadata(&ecma, input);
}

FUZZ(pdb) {
    NT_CLEANUP(nt_buf_deinit) nt_buf path = {0};
    nt_ecma pdb;

    nt_ecma_init(&pdb, input);
    require_within(pdb.pdb_id, input);
    REQUIRE(!nt_pdb_matches(&pdb, &(nt_pe_pdb){0}) || pdb.pdb_id.size);
    for (uint32_t row = 0; row < MAX_ROWS; row++) {
        nt_buf_clear(&path);

        uint32_t line = nt_pdb_locate(&pdb, NT_TOKEN(NT_ECMA_METHOD_DEF, row), &path);
        REQUIRE(!line || (path.size && path.size <= NT_PDB_MAX_PATH));
    }
}

FUZZ(bundle) {
    nt_bundle_entry entry;
    nt_bundle bundle;

    if (nt_bundle_init(&bundle, input) < 0)
        return;
    while (nt_bundle_next(&bundle, &entry) > 0) {
        REQUIRE(entry.offset <= input.size && entry.size <= input.size - entry.offset);
        require_within(entry.path, input);
    }
    REQUIRE(nt_bundle_next(&bundle, &entry) == 0);
}
