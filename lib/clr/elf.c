#include "lib/clr/elf.h"

#include <elf.h>
#include <inttypes.h>

/* A runtime has about a dozen segments, forty dynamic entries and a few symbols in a chain. */
#define MAX_SEGMENTS 64
#define MAX_DYNAMIC_ENTRIES 256
#define MAX_CHAIN 4096
#define MAX_NOTES_SIZE 512
#define MAX_SYMBOL_NAME 64

#define GNU_HASH_SEED 5381
#define GNU_HASH_FACTOR 33
#define GNU_HASH_END 1u /* Set in the last hash of a chain. */
#define NOTE_ALIGNMENT 4

typedef struct dynamic_tables {
    uint64_t bias; /* What loading added to the file's addresses. */
    uint64_t symbols;
    uint64_t names;
    uint64_t gnu_hash;
    uint64_t hash;
} dynamic_tables;

static void read_build_id(nt_clr_reader *reader, uint64_t address, size_t size, nt_clr_info *info) {
    uint8_t notes[MAX_NOTES_SIZE] = {0};
    nt_cursor cursor = nt_cursor_over(notes, NT_MIN(size, sizeof(notes)));

    nt_clr_read(reader, address, notes, nt_cursor_left(&cursor));
    while (nt_cursor_left(&cursor)) {
        uint32_t name_size = nt_cursor_u32(&cursor);
        uint32_t value_size = nt_cursor_u32(&cursor);
        uint32_t type = nt_cursor_u32(&cursor);
        nt_span name = nt_cursor_take(&cursor, name_size);
        nt_span value;

        nt_cursor_take(&cursor, -name_size % NOTE_ALIGNMENT);
        value = nt_cursor_take(&cursor, value_size);
        if (type == NT_GNU_BUILD_ID && nt_span_starts_with(name, ELF_NOTE_GNU)) {
            info->build_id_size = NT_MIN(value.size, sizeof(info->build_id));
            memcpy(info->build_id, value.data, info->build_id_size);
        }
        nt_cursor_take(&cursor, -value_size % NOTE_ALIGNMENT);
    }
}

static void read_dynamic(nt_clr_reader *reader, uint64_t address, dynamic_tables *tables) {
    for (size_t i = 0; i < MAX_DYNAMIC_ENTRIES; i++) {
        Elf64_Dyn entry;
        uint64_t table;

        nt_clr_read(reader, address + i * sizeof(entry), &entry, sizeof(entry));
        /* glibc adds the bias to these entries in place, and musl leaves them as in the file. */
        table = entry.d_un.d_ptr + (entry.d_un.d_ptr < tables->bias ? tables->bias : 0);
        if (entry.d_tag == DT_NULL)
            break;
        if (entry.d_tag == DT_SYMTAB)
            tables->symbols = table;
        else if (entry.d_tag == DT_STRTAB)
            tables->names = table;
        else if (entry.d_tag == DT_GNU_HASH)
            tables->gnu_hash = table;
        else if (entry.d_tag == DT_HASH)
            tables->hash = table;
    }
}

/* The address of symbol number `index` if it is defined here and called `name`, or else 0. */
static uint64_t match_symbol(nt_clr_reader *reader, const dynamic_tables *tables, uint64_t index,
                             const char *name) {
    char found[MAX_SYMBOL_NAME];
    size_t size = strlen(name) + 1;
    Elf64_Sym symbol;

    nt_clr_read(reader, tables->symbols + index * sizeof(symbol), &symbol, sizeof(symbol));
    nt_clr_read(reader, tables->names + symbol.st_name, found, size);
    if (symbol.st_shndx == SHN_UNDEF || memcmp(found, name, size) != 0)
        return 0;
    return tables->bias + symbol.st_value;
}

static uint64_t find_symbol(nt_clr_reader *reader, const dynamic_tables *tables, const char *name) {
    struct {
        uint32_t buckets, first_symbol, filter_words, filter_shift;
    } header;
    uint64_t buckets, chain, index, address = 0;
    uint32_t hash = GNU_HASH_SEED;

    /* Of the older kind of table, the count of symbols is enough: there are a few hundred. */
    if (!tables->gnu_hash) {
        uint32_t count = nt_clr_u32(reader, tables->hash + sizeof(uint32_t));

        for (index = 0; index < NT_MIN(count, MAX_CHAIN) && !address; index++)
            address = match_symbol(reader, tables, index, name);
        return address;
    }

    for (const char *at = name; *at; at++)
        hash = hash * GNU_HASH_FACTOR + (uint8_t)*at;
    nt_clr_read(reader, tables->gnu_hash, &header, sizeof(header));
    if (header.buckets == 0)
        return 0;
    buckets = tables->gnu_hash + sizeof(header) + header.filter_words * sizeof(uint64_t);
    chain = buckets + header.buckets * sizeof(uint32_t);
    index = nt_clr_u32(reader, buckets + hash % header.buckets * sizeof(uint32_t));
    if (index == STN_UNDEF || index < header.first_symbol)
        return 0;
    for (size_t steps = 0; steps < MAX_CHAIN && !address; steps++, index++) {
        uint32_t link = nt_clr_u32(reader, chain + (index - header.first_symbol) * sizeof(link));

        if ((link | GNU_HASH_END) == (hash | GNU_HASH_END))
            address = match_symbol(reader, tables, index, name);
        if (link & GNU_HASH_END)
            break;
    }
    return address;
}

int nt_clr_read_elf(nt_clr_reader *reader, uint64_t base, nt_clr_exports *exports,
                    nt_clr_info *info, nt_error *error) {
    Elf64_Phdr segments[MAX_SEGMENTS];
    dynamic_tables tables = {0};
    Elf64_Ehdr header;

    nt_clr_read(reader, base, &header, sizeof(header));
    if (reader->failed)
        return nt_fail(error, -EIO, "cannot read the memory at %#" PRIx64, base);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_ident[EI_DATA] != ELFDATA2LSB || header.e_phentsize != sizeof(Elf64_Phdr) ||
        header.e_phnum > MAX_SEGMENTS)
        return nt_fail(error, -ENOEXEC, "no 64-bit ELF file is loaded at %#" PRIx64, base);

    info->machine = NT_PE_OTHER;
    if (header.e_machine == EM_X86_64)
        info->machine = NT_PE_X64;
    else if (header.e_machine == EM_AARCH64)
        info->machine = NT_PE_ARM64;

    nt_clr_read(reader, base + header.e_phoff, segments, header.e_phnum * sizeof(*segments));
    for (size_t i = 0; i < header.e_phnum; i++) {
        if (segments[i].p_type == PT_LOAD) {
            tables.bias = base - (segments[i].p_vaddr - segments[i].p_offset);
            break;
        }
    }
    for (size_t i = 0; i < header.e_phnum; i++) {
        uint64_t address = tables.bias + segments[i].p_vaddr;

        if (segments[i].p_type == PT_DYNAMIC)
            read_dynamic(reader, address, &tables);
        else if (segments[i].p_type == PT_NOTE)
            read_build_id(reader, address, segments[i].p_filesz, info);
    }

    exports->dac_table = find_symbol(reader, &tables, "g_dacTable");
    exports->descriptor = find_symbol(reader, &tables, "DotNetRuntimeContractDescriptor");
    if (reader->failed || (!exports->dac_table && !exports->descriptor))
        return nt_fail(error, -ENOEXEC, "the file loaded at %#" PRIx64 " is no .NET runtime", base);
    return 0;
}
