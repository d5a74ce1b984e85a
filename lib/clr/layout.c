#include "lib/clr/layout.h"

#include "lib/clr/descriptor.h"

#define OLDEST 6
#define NEWEST 11
#define VERSIONS (NEWEST - OLDEST + 1)
#define FIRST_DESCRIBED 9

/* In the tables: this version has no such field, or else its descriptor says where it is. */
#define NO NT_CLR_ABSENT

typedef struct field {
    const char *type; /* As a descriptor calls it. NULL for a constant. */
    const char *name;
    uint16_t built_in[VERSIONS]; /* For .NET 6 to 11. */
    bool optional;
} field;

/*
 * These hold for the release builds of every patch that was tried, with glibc or musl. Debug builds
 * and those with FEATURE_GDBJIT differ, and then the checks on each method leave it unnamed.
 */
/* clang-format off */
static const field fields[NT_CLR_FIELDS] = {
    /* The map leads from an address to a list of fragments, each of which is part of a section. */
    [NT_CLR_MAP_TOP] = {"RangeSectionMap", "TopLevelData", {0, 0, 0, 0, NO, NO}},
    [NT_CLR_FRAGMENT_NEXT] = {"RangeSectionFragment", "Next", {0, 0, 0, 0, NO, NO}},
    [NT_CLR_FRAGMENT_SECTION] = {"RangeSectionFragment", "RangeSection", {24, 24, 24, 24, NO, NO}},

    /* A section is a heap of JIT code, a precompiled image, or a range of stubs. */
    [NT_CLR_SECTION_BEGIN] = {"RangeSection", "RangeBegin", {0, 0, 0, 0, NO, NO}},
    [NT_CLR_SECTION_END] = {"RangeSection", "RangeEndOpen", {8, 8, 8, 8, NO, NO}},
    [NT_CLR_SECTION_NEXT] = {"RangeSection", "Next", {24, 24, NO, NO, NO, NO}, true},
    [NT_CLR_SECTION_FLAGS] = {"RangeSection", "Flags", {40, 40, 16, 16, NO, NO}},
    [NT_CLR_SECTION_HEAP] = {"RangeSection", "HeapList", {48, 48, 40, 40, NO, NO}},
    [NT_CLR_SECTION_MODULE] = {"RangeSection", "R2RModule", {48, 48, 32, 32, NO, NO}},

    /* The end is that of the part in use. The nibble map marks where each block of code starts. */
    [NT_CLR_HEAP_END] = {"CodeHeapListNode", "EndAddress", {24, 24, 24, 24, NO, NO}},
    [NT_CLR_HEAP_MAP_BASE] = {"CodeHeapListNode", "MapBase", {32, 32, 32, 32, NO, NO}},
    [NT_CLR_HEAP_MAP] = {"CodeHeapListNode", "HeaderMap", {40, 40, 40, 40, NO, NO}},

    /* Ahead of a block is the address of its header, or for stubs a small number. */
    [NT_CLR_LAST_STUB_KIND] = {NULL, "StubCodeBlockLast", {15, 15, 15, 15, NO, NO}},
    [NT_CLR_HEADER_METHOD] = {"RealCodeHeader", "MethodDesc", {24, 24, 24, 24, NO, NO}},
    [NT_CLR_HEADER_UNWIND_COUNT] = {"RealCodeHeader", "NumUnwindInfos", {32, 32, 32, 32, NO, NO}},
    [NT_CLR_HEADER_UNWIND] = {"RealCodeHeader", "UnwindInfos", {36, 36, 36, 36, NO, NO}},

    /*
     * A MethodDesc's address is the MethodID. It holds the low bits of its row in the metadata. The
     * chunk in which it lies holds the high bits, and the type.
     */
    [NT_CLR_METHOD_TOKEN] = {"MethodDesc", "Flags3AndTokenRemainder", {0, 0, 0, NO, NO, NO}},
    [NT_CLR_METHOD_TOKEN_BITS] =
        {NULL, "MethodDescTokenRemainderBitCount", {14, 13, 12, NO, NO, NO}},
    [NT_CLR_METHOD_CHUNK_INDEX] = {"MethodDesc", "ChunkIndex", {2, 2, 2, NO, NO, NO}},
    [NT_CLR_METHOD_ALIGNMENT] = {NULL, "MethodDescAlignment", {8, 8, 8, NO, NO, NO}},
    [NT_CLR_METHOD_FLAGS] = {"MethodDesc", "Flags", {6, 6, 6, NO, NO, NO}},
    [NT_CLR_CHUNK_SIZE] = {"MethodDescChunk", "!", {24, 24, 24, NO, NO, NO}},
    [NT_CLR_CHUNK_TYPE] = {"MethodDescChunk", "MethodTable", {0, 0, 0, NO, NO, NO}},
    [NT_CLR_CHUNK_TOKEN] = {"MethodDescChunk", "FlagsAndTokenRange", {18, 18, 18, NO, NO, NO}},

    /* A generic method. Events do not spell its own arguments, but flag that it has some. */
    [NT_CLR_GENERIC_ARGUMENTS] =
        {"InstantiatedMethodDesc", "PerInstInfo", {16, 16, 16, NO, NO, NO}},
    [NT_CLR_GENERIC_FLAGS] = {"InstantiatedMethodDesc", "Flags2", {24, 24, 24, NO, NO, NO}},
    [NT_CLR_GENERIC_SIZE] = {"InstantiatedMethodDesc", "!", {NO, NO, NO, NO, NO, NO}, true},

    /* A DynamicMethod or an IL stub has no row, and points to its own name and signature. */
    [NT_CLR_DYNAMIC_NAME] = {"DynamicMethodDesc", "MethodName", {24, 24, 24, NO, NO, NO}},
    [NT_CLR_DYNAMIC_SIGNATURE] = {"StoredSigMethodDesc", "Sig", {8, 8, 8, NO, NO, NO}},
    [NT_CLR_DYNAMIC_SIGNATURE_SIZE] = {"StoredSigMethodDesc", "cSig", {16, 16, 16, NO, NO, NO}},

    /*
     * From 11 on, an async method has a twin with the same row and another signature. That is the
     * last of four optional parts after the MethodDesc.
     */
    [NT_CLR_PLAIN_METHOD_SIZE] = {"MethodDesc", "!", {NO, NO, NO, NO, NO, NO}, true},
    [NT_CLR_ENTRY_SLOT_SIZE] = {"NonVtableSlot", "!", {NO, NO, NO, NO, NO, NO}, true},
    [NT_CLR_OVERRIDES_SIZE] = {"MethodImpl", "!", {NO, NO, NO, NO, NO, NO}, true},
    [NT_CLR_CODE_SLOT_SIZE] = {"NativeCodeSlot", "!", {NO, NO, NO, NO, NO, NO}, true},
    [NT_CLR_ASYNC_SIGNATURE] = {"AsyncMethodData", "Signature", {NO, NO, NO, NO, NO, NO}, true},
    [NT_CLR_SIGNATURE_BYTES] = {"Signature", "SignaturePointer", {NO, NO, NO, NO, NO, NO}, true},
    [NT_CLR_SIGNATURE_SIZE] = {"Signature", "SignatureLength", {NO, NO, NO, NO, NO, NO}, true},

    /*
     * A type. Before 9 its module is the one that loaded it, which for List<Mine> is not the one
     * that defines it. A generic type has a dictionary for each generic ancestor and then its own,
     * which starts with its arguments. The two counts are in the word ahead of the dictionaries.
     */
    [NT_CLR_TYPE_FLAGS] = {"MethodTable", "MTFlags", {0, 0, 0, NO, NO, NO}},
    [NT_CLR_TYPE_FLAGS2] = {"MethodTable", "MTFlags2", {8, 8, 8, NO, NO, NO}},
    [NT_CLR_TYPE_VIRTUALS] = {"MethodTable", "NumVirtuals", {12, 12, 12, NO, NO, NO}, true},
    [NT_CLR_TYPE_MODULE] = {"MethodTable", "Module", {24, 24, 24, NO, NO, NO}},
    [NT_CLR_TYPE_CANONICAL] = {"MethodTable", "EEClassOrCanonMT", {40, 40, 40, NO, NO, NO}, true},
    [NT_CLR_TYPE_DICTIONARIES] = {"MethodTable", "PerInstInfo", {48, 48, 48, NO, NO, NO}},
    [NT_CLR_DICTIONARY_COUNT] = {"GenericsDictInfo", "NumDicts", {4, 4, 4, 4, NO, NO}},
    [NT_CLR_ARGUMENT_COUNT] = {"GenericsDictInfo", "NumTypeArgs", {6, 6, 6, NO, NO, NO}},

    /*
     * A module's address is the ModuleID. These are for x64; see also `arm64_fields`, and
     * place_by_path() for 9 and 10. The path is empty in a single-file application.
     */
    [NT_CLR_MODULE_NAME] = {"Module", "SimpleName", {8, 256, 264, NO, NO, NO}},
    [NT_CLR_MODULE_PATH] = {"Module", "Path", {NO, NO, NO, NO, NO, NO}, true},
    [NT_CLR_MODULE_FILE] = {"Module", "PEAssembly", {16, 264, 272, NO, NO, NO}},
    [NT_CLR_MODULE_ASSEMBLY] = {"Module", "Assembly", {40, 288, 296, NO, NO, NO}},

    /*
     * An AssemblyBuilder's module has no image. For the sake of debuggers, the runtime saves a new
     * snapshot of its metadata, and frees the last, whenever it loads one of its types.
     */
    [NT_CLR_MODULE_SNAPSHOT] = {"Module", "DynamicMetadata", {1736, 1688, 1688, NO, NO, NO}},
    [NT_CLR_SNAPSHOT_SIZE] = {"DynamicMetadata", "Size", {0, 0, 0, NO, NO, NO}},
    [NT_CLR_SNAPSHOT_DATA] = {"DynamicMetadata", "Data", {16, 16, 16, NO, NO, NO}},

    /* An image has the path that events give, and up to two views: as in the file, and loaded. */
    [NT_CLR_FILE_IMAGE] = {"PEAssembly", "PEImage", {8, 8, 8, 8, NO, NO}},
    [NT_CLR_IMAGE_PATH] = {"PEImage", "Path", {0, 0, 0, 0, 0, 0}, true},
    [NT_CLR_IMAGE_FLAT] = {"PEImage", "FlatImageLayout", {96, 104, 112, 112, 120, NO}, true},
    [NT_CLR_IMAGE_LOADED] = {"PEImage", "LoadedImageLayout", {112, 112, 120, 120, NO, NO}},
    [NT_CLR_VIEW_BASE] = {"PEImageLayout", "Base", {8, 8, 8, 8, NO, NO}},
    [NT_CLR_VIEW_SIZE] = {"PEImageLayout", "Size", {16, 16, 16, 16, NO, NO}},
    [NT_CLR_VIEW_FLAGS] = {"PEImageLayout", "Flags", {20, 20, 20, 20, NO, NO}},
};

/* A module holds locks, which are larger on arm64. */
static const struct {
    nt_clr_field field;
    uint16_t built_in[FIRST_DESCRIBED - OLDEST];
} arm64_fields[] = {
    {NT_CLR_MODULE_NAME, {8, 280, 272}},
    {NT_CLR_MODULE_FILE, {16, 288, 280}},
    {NT_CLR_MODULE_ASSEMBLY, {40, 312, 304}},
    {NT_CLR_MODULE_SNAPSHOT, {1904, 1856, 1744}},
};
/* clang-format on */

bool nt_clr_layout_is_known(unsigned major) {
    return major >= OLDEST && major <= NEWEST;
}

static void use_tables(nt_clr_layout *layout, unsigned major) {
    bool known = nt_clr_layout_is_known(major);

    for (size_t i = 0; i < NT_CLR_FIELDS; i++)
        layout->at[i] = known ? fields[i].built_in[major - OLDEST] : NT_CLR_ABSENT;
    if (!known || major >= FIRST_DESCRIBED)
        return;

    layout->section_list = layout->padded_handles = layout->kinds_from_zero = major < 8;
    layout->old_types = layout->indirect_snapshot = true;
    for (size_t i = 0; layout->machine == NT_PE_ARM64 && i < NT_COUNT(arm64_fields); i++)
        layout->at[arm64_fields[i].field] = arm64_fields[i].built_in[major - OLDEST];
}

/* 9 and 10 describe a module's path but not its neighbours, which move with it between builds. */
static void place_by_path(nt_clr_layout *layout, unsigned major) {
    uint16_t path = layout->at[NT_CLR_MODULE_PATH];

    if ((major != 9 && major != 10) || path == NT_CLR_ABSENT)
        return;
    if (layout->at[NT_CLR_MODULE_NAME] == NT_CLR_ABSENT)
        layout->at[NT_CLR_MODULE_NAME] = (uint16_t)(path - NT_CLR_POINTER_SIZE);
    if (layout->at[NT_CLR_MODULE_FILE] == NT_CLR_ABSENT && major == 9)
        layout->at[NT_CLR_MODULE_FILE] = (uint16_t)(path + NT_CLR_POINTER_SIZE);
}

static int use_descriptor(nt_clr_layout *layout, nt_clr_reader *reader, uint64_t address,
                          nt_error *error) {
    NT_CLEANUP(nt_clr_descriptor_deinit) nt_clr_descriptor descriptor = {0};
    int status = nt_clr_descriptor_init(&descriptor, reader, address, error);
    uint64_t value;

    if (status < 0)
        return status;
    for (size_t i = 0; i < NT_CLR_FIELDS; i++) {
        const field *row = &fields[i];

        if (row->type ? nt_clr_descriptor_field(&descriptor, row->type, row->name, &value)
                      : nt_clr_descriptor_global(&descriptor, reader, row->name, &value))
            layout->at[i] = (uint16_t)NT_MIN(value, NT_CLR_ABSENT);
    }
    if (nt_clr_descriptor_global(&descriptor, reader, "ExecutionManagerCodeRangeMapAddress",
                                 &value))
        layout->root = value;
    return 0;
}

int nt_clr_layout_init(nt_clr_layout *layout, nt_clr_reader *reader, uint64_t base,
                       const nt_clr_exports *exports, const nt_clr_info *info, nt_error *error) {
    unsigned major = info->major;
    bool described = major == 0 || major >= FIRST_DESCRIBED;

    if (described && !exports->descriptor)
        return nt_fail(error, -ENOTSUP, "the runtime is an unknown build, and has no descriptor");
    if (!described && exports->descriptor)
        return nt_fail(error, -ENOTSUP, "the runtime is newer than the .NET %u it claims", major);

    *layout = (nt_clr_layout){.machine = info->machine};
    use_tables(layout, major);
    if (described) {
        int status = use_descriptor(layout, reader, exports->descriptor, error);

        if (status < 0)
            return status;
        place_by_path(layout, major);
    }

    /* The root is the first of the variables in the table for debuggers. 6 gives an offset. */
    if (major == 6)
        layout->root = base + nt_clr_u32(reader, exports->dac_table);
    else if (!layout->root && major >= 7 && major <= 9)
        layout->root = nt_clr_u64(reader, exports->dac_table);
    if (!layout->root || reader->failed)
        return nt_fail(error, -ENOTSUP, "the runtime does not say where its code is");

    for (size_t i = 0; i < NT_CLR_FIELDS; i++) {
        const field *row = &fields[i];

        if (layout->at[i] == NT_CLR_ABSENT && !row->optional)
            return nt_fail(error, -ENOTSUP, "the runtime does not describe %s.%s",
                           row->type ? row->type : "globals", row->name);
    }
    if (layout->at[NT_CLR_METHOD_TOKEN_BITS] > 16)
        return nt_fail(error, -ENOTSUP, "the runtime describes tokens that cannot be");
    return 0;
}
