#include "tests/unit/lib/clr/memory.h"

#include <assert.h>
#include <elf.h>
#include <stdio.h>

#include "tests/unit/lib/image/assembly.h"
#include "tests/unit/lib/image/precompiled.h"
#include "tests/unit/test.h"

/* The offsets that differ between versions. The others are written where they are used. */
typedef struct offsets {
    unsigned token_bits, section_flags, section_heap, section_module;
    unsigned name, file, assembly, snapshot, flat, loaded;
    unsigned method_size; /* What kinds of method add comes after this. */
} offsets;

static const char descriptor[] =
    "{\"version\":2,\"types\":{"
    "\"RangeSectionMap\":{\"TopLevelData\":0},"
    "\"RangeSectionFragment\":{\"Next\":0,\"RangeSection\":24},"
    "\"RangeSection\":{\"RangeBegin\":0,\"RangeEndOpen\":8,\"Flags\":[56,\"uint32\"],"
    "\"HeapList\":16,\"R2RModule\":32},"
    "\"CodeHeapListNode\":{\"EndAddress\":24,\"MapBase\":32,\"HeaderMap\":40},"
    "\"RealCodeHeader\":{\"MethodDesc\":24,\"NumUnwindInfos\":32,\"UnwindInfos\":36},"
    "\"MethodDesc\":{\"!\":24,\"Flags3AndTokenRemainder\":0,\"ChunkIndex\":2,\"Flags\":6},"
    "\"MethodDescChunk\":{\"!\":24,\"MethodTable\":0,\"FlagsAndTokenRange\":18},"
    "\"InstantiatedMethodDesc\":{\"!\":48,\"PerInstInfo\":32,\"Flags2\":40},"
    "\"StoredSigMethodDesc\":{\"Sig\":24,\"cSig\":32},\"DynamicMethodDesc\":{\"MethodName\":40},"
    "\"NonVtableSlot\":{\"!\":8},\"MethodImpl\":{\"!\":16},\"NativeCodeSlot\":{\"!\":8},"
    "\"AsyncMethodData\":{\"Signature\":8},"
    "\"Signature\":{\"SignaturePointer\":0,\"SignatureLength\":8},"
    "\"MethodTable\":{\"MTFlags\":0,\"MTFlags2\":8,\"Module\":24,\"PerInstInfo\":48},"
    "\"GenericsDictInfo\":{\"NumDicts\":4,\"NumTypeArgs\":6},"
    "\"Module\":{\"Path\":8,\"SimpleName\":32,\"PEAssembly\":48,\"Assembly\":56,"
    "\"DynamicMetadata\":72},\"DynamicMetadata\":{\"Size\":0,\"Data\":4},"
    "\"PEAssembly\":{\"PEImage\":8},\"PEImage\":{\"FlatImageLayout\":32,\"LoadedImageLayout\":40},"
    "\"PEImageLayout\":{\"Base\":8,\"Size\":16,\"Flags\":20}},"
    "\"globals\":{\"StubCodeBlockLast\":\"0xf\",\"MethodDescAlignment\":8,"
    "\"MethodDescTokenRemainderBitCount\":[\"0x1\",\"uint8\"],"
    "\"ExecutionManagerCodeRangeMapAddress\":[[1],\"pointer\"]},"
    "\"contracts\":{\"ExecutionManager\":2,\"Loader\":\"c1\",\"RuntimeTypeSystem\":1,\"GC\":9}}";

static const offsets *offsets_of(const memory *m) {
    static const offsets x64[] = {
        {14, 40, 48, 48, 8, 16, 40, 1736, 96, 112, 8},
        {13, 40, 48, 48, 256, 264, 288, 1688, 104, 112, 8},
        {12, 16, 40, 32, 264, 272, 296, 1688, 112, 120, 8},
    };
    static const offsets arm64[] = {
        {14, 40, 48, 48, 8, 16, 40, 1904, 96, 112, 8},
        {13, 40, 48, 48, 280, 288, 312, 1856, 104, 112, 8},
        {12, 16, 40, 32, 272, 280, 304, 1744, 112, 120, 8},
    };
    static const offsets described = {1, 56, 16, 32, 32, 48, 56, 72, 32, 40, 24};

    return m->major > 8 ? &described : &(m->arm64 ? arm64 : x64)[m->major - 6];
}

static uint64_t allocate(memory *m, size_t size) {
    uint64_t address = MEMORY_BASE + m->used;

    m->used += (size + 7) & ~(size_t)7;
    assert(m->used <= MEMORY_SIZE);
    return address;
}

static uint64_t add_bytes(memory *m, const void *data, size_t size) {
    uint64_t address = allocate(m, size);

    memcpy(m->bytes + (address - MEMORY_BASE), data, size);
    return address;
}

static uint64_t add_text(memory *m, const char *text) {
    return add_bytes(m, text, strlen(text) + 1);
}

void memory_put(memory *m, uint64_t address, uint64_t value, size_t size) {
    memcpy(m->bytes + (address - MEMORY_BASE), &value, size);
}

uint64_t memory_get(const memory *m, uint64_t address) {
    uint64_t value;

    memcpy(&value, m->bytes + (address - MEMORY_BASE), sizeof(value));
    return value;
}

char *memory_find(memory *m, const char *text) {
    return memmem(m->bytes, m->used, text, strlen(text));
}

static bool read_memory(void *context, uint64_t address, void *out, size_t size) {
    memory *m = context;

    if (m->before_read)
        m->before_read(m, address);
    m->reads++;
    if (m->ended || size > MEMORY_SIZE || address - MEMORY_BASE > MEMORY_SIZE - size)
        return false;
    memcpy(out, m->bytes + (address - MEMORY_BASE), size);
    return true;
}

static const void *file_bytes(void *context, uint64_t address, size_t size) {
    const memory *m = context;

    if (!m->file || size > MEMORY_SIZE || address - MEMORY_BASE > MEMORY_SIZE - size)
        return NULL;
    return m->file + (address - MEMORY_BASE);
}

nt_clr_source memory_source(memory *m) {
    return (nt_clr_source){read_memory, file_bytes, m};
}

int memory_open(memory *m, nt_clr **clr, nt_error *error) {
    nt_clr_source source = memory_source(m);
    char version[32];

    snprintf(version, sizeof(version), "%u.0.1", m->major);
    return nt_clr_open(&source, MEMORY_BASE, version, clr, error);
}

static uint32_t gnu_hash(const char *name) {
    uint32_t hash = 5381;

    for (; *name; name++)
        hash = hash * 33 + (uint8_t)*name;
    return hash;
}

/* Fills in the start of memory. The runtime has no descriptor if `described` is 0. */
static void put_elf(memory *m, uint64_t dac_table, uint64_t described) {
    static const char names[] = "\0g_dacTable\0DotNetRuntimeContractDescriptor";
    static const char note[] = "\4\0\0\0\4\0\0\0\3\0\0\0GNU\0\xb1\xd2\xd3\xd4";
    const Elf64_Sym symbols[] = {
        {0},
        {.st_name = 1, .st_info = STT_OBJECT, .st_shndx = 1, .st_value = dac_table - MEMORY_BASE},
        {.st_name = 12,
         .st_info = STT_OBJECT,
         .st_shndx = described ? 1 : SHN_UNDEF,
         .st_value = described - MEMORY_BASE},
    };
    const uint32_t gnu[] = {
        1, 1, 1, 0, 0, 0, 1, gnu_hash(names + 1) & ~1u, gnu_hash(names + 12) | 1};
    const uint32_t old[] = {1, NT_COUNT(symbols)};
    uint64_t unrelocated = m->musl ? MEMORY_BASE : 0;
    Elf64_Dyn dynamic[] = {
        {DT_SYMTAB, {0}}, {DT_STRTAB, {0}}, {DT_GNU_HASH, {0}}, {DT_STRSZ, {sizeof(names)}}};
    Elf64_Phdr segments[] = {{.p_type = PT_LOAD, .p_filesz = MEMORY_SIZE},
                             {.p_type = PT_DYNAMIC, .p_filesz = sizeof(dynamic)},
                             {.p_type = PT_NOTE, .p_filesz = 20}};
    Elf64_Ehdr header = {.e_ident = ELFMAG "\2\1",
                         .e_machine = m->arm64 ? EM_AARCH64 : EM_X86_64,
                         .e_phentsize = sizeof(*segments),
                         .e_phnum = NT_COUNT(segments)};

    dynamic[0].d_un.d_ptr = add_bytes(m, symbols, sizeof(symbols)) - unrelocated;
    dynamic[1].d_un.d_ptr = add_bytes(m, names, sizeof(names)) - unrelocated;
    if (m->musl)
        dynamic[2] = (Elf64_Dyn){DT_HASH, {add_bytes(m, old, sizeof(old)) - unrelocated}};
    else
        dynamic[2].d_un.d_ptr = add_bytes(m, gnu, sizeof(gnu));
    segments[1].p_vaddr = add_bytes(m, dynamic, sizeof(dynamic)) - MEMORY_BASE;
    segments[2].p_vaddr = add_bytes(m, note, sizeof(note)) - MEMORY_BASE;
    header.e_phoff = add_bytes(m, segments, sizeof(segments)) - MEMORY_BASE;
    memcpy(m->bytes, &header, sizeof(header));
}

void memory_init(memory *m) {
    uint64_t dac_table, described = 0, root;

    allocate(m, sizeof(Elf64_Ehdr));
    dac_table = allocate(m, 16);
    if (m->major > 8)
        described = allocate(m, 40);
    put_elf(m, dac_table, described);
    if (described) {
        uint64_t json = allocate(m, sizeof(descriptor));

        memcpy(m->bytes + (json - MEMORY_BASE), descriptor, sizeof(descriptor));
        memcpy(m->bytes + (described - MEMORY_BASE), "DNCCDAC", 8);
        memory_put(m, described + 12, sizeof(descriptor), 4);
        memory_put(m, described + 16, json, 8);
        memory_put(m, described + 24, 2, 4);
        memory_put(m, described + 32, dac_table, 8);
    }

    /* All of this memory belongs to one entry of the map's last level. */
    root = m->list = allocate(m, m->major < 8 ? 8 : 2048);
    for (unsigned shift = 49; m->major >= 8 && shift >= 17; shift -= 8) {
        uint64_t entry = m->list + (MEMORY_BASE >> shift & 0xff) * 8;

        m->list = shift == 17 ? entry : allocate(m, 2048);
        memory_put(m, entry, shift == 17 ? 0 : m->list | 1, 8);
    }
    memory_put(m, dac_table + (described ? 8 : 0), m->major == 6 ? root - MEMORY_BASE : root, 8);
}

/* Returns its node in the list. `owner` is a heap's record, or a precompiled module. */
static uint64_t add_section(memory *m, uint64_t begin, size_t size, unsigned flags,
                            uint64_t owner) {
    const offsets *at = offsets_of(m);
    uint64_t section = allocate(m, 64), node = section;

    memory_put(m, section, begin, 8);
    memory_put(m, section + 8, begin + size, 8);
    memory_put(m, section + at->section_flags, flags, 4);
    memory_put(m, section + (flags & 2 ? at->section_heap : at->section_module), owner, 8);
    if (m->major >= 8) {
        node = allocate(m, 32);
        memory_put(m, node + 24, section, 8);
    }
    memory_put(m, node + (m->major < 8 ? 24 : 0), memory_get(m, m->list), 8);
    memory_put(m, m->list, node | (m->major >= 8 && (flags & 1)), 8);
    return node;
}

code_heap memory_add_heap(memory *m, size_t size, bool collectible) {
    uint64_t record = allocate(m, 48);
    code_heap heap = {.map = allocate(m, size / 64)};

    m->used = (m->used + 255) & ~(size_t)255;
    heap.begin = heap.next = allocate(m, size);
    memory_put(m, record + 24, heap.begin + size, 8);
    memory_put(m, record + 32, heap.begin, 8);
    memory_put(m, record + 40, heap.map, 8);
    heap.node = add_section(m, heap.begin, size, 2 | collectible, record);
    return heap;
}

static void put_nibble(memory *m, const code_heap *heap, uint64_t start, uint64_t value) {
    uint64_t offset = start - heap->begin, word = heap->map + offset / 256 * 4;
    unsigned shift = 28 - offset / 32 % 8 * 4;

    memory_put(m, word, (memory_get(m, word) & ~(UINT64_C(0xf) << shift)) | value << shift, 4);
}

uint64_t memory_add_code(memory *m, code_heap *heap, uint64_t id, uint32_t size) {
    uint64_t start = heap->next + 12, offset = start - heap->begin;
    uint64_t header = id ? allocate(m, 64) : 3, entries = header + 36;

    heap->next = (start + size + 31) & ~UINT64_C(31);
    memory_put(m, start - 8, header, 8);
    put_nibble(m, heap, start, offset % 32 / 4 + 1);
    for (uint64_t word = offset / 256 + 1; m->major > 8 && word < (offset + size) / 256; word++)
        memory_put(m, heap->map + word * 4, (offset & ~UINT64_C(15)) + offset % 16 / 4 + 9, 4);
    if (!id)
        return start;

    memory_put(m, header + 24, id, 8);
    memory_put(m, header + 32, 2, 4);
    memory_put(m, entries, offset, 4);
    if (!m->arm64) {
        memory_put(m, entries + 16, offset + size, 4);
    } else {
        /* The funclet is the last two instructions. Its length is packed, or in the code. */
        memory_put(m, entries + 8, offset + size - 8, 4);
        memory_put(m, entries + 12, size > 32 ? offset : 2 << 2 | 1, 4);
        memory_put(m, start, 0x100000 | 2, 4);
    }
    return start;
}

void memory_free_code(memory *m, const code_heap *heap, uint64_t start) {
    put_nibble(m, heap, start, 0);
}

uint64_t memory_set_snapshot(memory *m, uint64_t module, nt_span metadata) {
    uint64_t record = allocate(m, (m->major > 8 ? 4 : 24) + metadata.size);
    uint64_t bytes = record + (m->major > 8 ? 4 : 24);

    memory_put(m, record, metadata.size, 4);
    if (m->major <= 8)
        memory_put(m, record + 16, bytes, 8);
    memcpy(m->bytes + (bytes - MEMORY_BASE), metadata.data, metadata.size);
    memory_put(m, module + offsets_of(m)->snapshot, record, 8);
    return bytes;
}

/* Takes the assembly. `path` is "" for one in memory, and NULL for an AssemblyBuilder's. */
static uint64_t add_module(memory *m, assembly *made, const char *path, nt_pe_layout layout) {
    const offsets *at = offsets_of(m);
    uint64_t module = allocate(m, at->snapshot + 8), file = allocate(m, 16);
    nt_span name = nt_ecma_assembly_name(assembly_finish(made));
    uint64_t metadata;

    memory_put(m, module + at->file, file, 8);
    memory_put(m, module + at->assembly, module + 1, 8);
    if (path) {
        uint64_t image = allocate(m, 128), view = allocate(m, 24);
        uint64_t characters = allocate(m, 2 * strlen(path) + 2), base;
        precompiled pe = {.major = 9, .layout = layout};

        precompiled_init(&pe);
        precompiled_finish(&pe, nt_buf_span(&made->bytes));
        base = add_bytes(m, pe.bytes.data, pe.bytes.size);
        metadata = base + (uint64_t)(nt_pe_metadata(&pe.pe).data - pe.bytes.data);
        memory_put(m, file + 8, image, 8);
        memory_put(m, image + at->loaded, view, 8);
        memory_put(m, image + at->flat, layout == NT_PE_FLAT ? view : 0, 8);
        memory_put(m, view + 8, base, 8);
        memory_put(m, view + 16, pe.bytes.size, 4);
        memory_put(m, view + 20, layout == NT_PE_MAPPED, 4);
        for (size_t i = 0; path[i]; i++)
            memory_put(m, characters + 2 * i, (uint8_t)path[i], 2);
        memory_put(m, image, 2 * strlen(path) + 2, 4);
        memory_put(m, image + 8, 4, 4);
        memory_put(m, m->major > 8 ? module + 8 : image + 16, characters, 8);
        precompiled_deinit(&pe);
    } else {
        metadata = memory_set_snapshot(m, module, nt_buf_span(&made->bytes));
    }
    memory_put(m, module + at->name, metadata + (uint64_t)(name.data - made->bytes.data), 8);
    assembly_deinit(made);
    *made = (assembly){0};
    return module;
}

uint64_t memory_add_type(memory *m, uint64_t module, uint32_t token) {
    uint64_t type = allocate(m, 96);

    memory_put(m, type + 8, NT_TOKEN_ROW(token) << (m->major > 8 ? 8 : 16), 4);
    memory_put(m, type + 24, module, 8);
    return type;
}

/* Makes `type` generic, after a generic ancestor. Returns where its first argument is. */
static uint64_t instantiate(memory *m, uint64_t type, uint64_t loader,
                            const uint64_t arguments[2]) {
    uint64_t dictionaries = allocate(m, 24) + 8, own = add_bytes(m, arguments, 16);

    memory_put(m, type, 0x20, 4);
    memory_put(m, type + 48, dictionaries, 8);
    memory_put(m, dictionaries - 4, 2, 2);
    memory_put(m, dictionaries - 2, 2, 2);
    memory_put(m, dictionaries + 8, own, 8);
    if (m->major <= 8) {
        /* The module's slot follows those of the dictionaries and interfaces, and nine virtuals. */
        memory_put(m, type + 8, 0x13, 2);
        memory_put(m, type + 12, 9, 2);
        memory_put(m, type + 80, memory_get(m, type + 24), 8);
        memory_put(m, type + 24, loader, 8);
    }
    return own;
}

uint64_t memory_add_method(memory *m, uint64_t type, uint32_t token) {
    unsigned bits = offsets_of(m)->token_bits;
    uint64_t chunk = allocate(m, 96), id = chunk + 24 + 16;

    /* The top bits beside each part of the row are flags. */
    memory_put(m, chunk, type, 8);
    memory_put(m, chunk + 18, (m->major > 8 ? 0 : 0x8000) | NT_TOKEN_ROW(token) >> bits, 2);
    memory_put(m, id, 0xc000 | (token & ((1u << bits) - 1)), 2);
    memory_put(m, id + 2, 2, 1);
    return id;
}

static uint64_t add_shared_method(memory *m, uint64_t type, uint32_t token) {
    uint64_t id = memory_add_method(m, type, token), rest = id + offsets_of(m)->method_size;

    memory_put(m, id + 6, 5, 2);
    memory_put(m, rest + 8, type, 8);
    memory_put(m, rest + 16, m->major < 8 ? 2 : 3, 2);
    return id;
}

static uint64_t add_dynamic(memory *m, uint64_t type, const char *name, nt_span signature) {
    uint64_t id = memory_add_method(m, type, 0), rest = id + offsets_of(m)->method_size;

    memory_put(m, id + 6, 7, 2);
    memory_put(m, rest, add_bytes(m, signature.data, signature.size), 8);
    memory_put(m, rest + 8, signature.size, 4);
    memory_put(m, rest + 16, add_text(m, name), 8);
    return id;
}

/* Starts an assembly with one type, which is row 1, and its first method. */
static void begin(assembly *made, const char *space, const char *type, const char *method) {
    assembly_init(made, space);
    assembly_add_type(made, space, type, 0);
    assembly_add_method(made, method, BYTES("\x20\x01\x01\x08"));
}

void memory_add_sample(memory *m, sample *out) {
    uint64_t arguments[2], id;
    assembly made = {0};

    begin(&made, "Shop", "Cart", "Add");
    assembly_add_method(&made, "Find", BYTES("\x10\x01\x00\x1e\x00"));
    assembly_add_type(&made, "", "Item", NT_TOKEN(NT_ECMA_TYPE_DEF, 1));
    assembly_add_method(&made, "Weigh", BYTES("\x00\x00\x01"));
    out->shop = add_module(m, &made, "/app/Shop.dll", NT_PE_FLAT);
    begin(&made, "System", "Pair`2", "Sort");
    assembly_add_type(&made, "System", "__Canon", 0);
    out->library = add_module(m, &made, "/lib/System.dll", NT_PE_MAPPED);
    begin(&made, "PlugIn", "Task", "RunFirst");
    out->plug_in = add_module(m, &made, "", NT_PE_FLAT);
    begin(&made, "Built", "Proxy", "Made");
    out->built = add_module(m, &made, NULL, NT_PE_FLAT);

    out->cart = memory_add_type(m, out->shop, 1);
    out->list = memory_add_type(m, out->library, 1);
    arguments[0] = memory_add_type(m, out->shop, 2);
    arguments[1] = memory_add_type(m, out->library, 2);
    out->list_argument = instantiate(m, out->list, out->shop, arguments);

    out->precompiled = allocate(m, 64);
    add_section(m, out->precompiled, 64, m->major < 8 ? 4 : 0, out->library);
    out->heap = memory_add_heap(m, 2 * NT_KIB, false);
    out->add_id = memory_add_method(m, out->cart, 1);
    out->add = memory_add_code(m, &out->heap, out->add_id, 1000);
    out->sort = memory_add_code(m, &out->heap, memory_add_method(m, out->list, 1), 16);
    out->find = memory_add_code(m, &out->heap, add_shared_method(m, out->cart, 2), 40);
    out->stubs = memory_add_code(m, &out->heap, 0, 64);
    id = memory_add_method(m, memory_add_type(m, out->built, 1), 1);
    out->made = memory_add_code(m, &out->heap, id, 20);

    out->collectible = memory_add_heap(m, 256, true);
    id = memory_add_method(m, memory_add_type(m, out->plug_in, 1), 1);
    out->run = memory_add_code(m, &out->collectible, id, 24);
    id = add_dynamic(m, memory_add_type(m, out->shop, 0), "lambda_one",
                     BYTES("\x00\x02\x01\x21\xc0\xab\0\0\0\0\0\0\x12\x04"));
    out->lambda = memory_add_code(m, &out->collectible, id, 28);
}
