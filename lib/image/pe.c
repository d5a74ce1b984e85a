#include "lib/image/pe.h"

#include <errno.h>

#define DOS_MAGIC 0x5a4d
#define DOS_PE_OFFSET 0x3c
#define PE_MAGIC 0x4550
#define PE32_MAGIC 0x10b
#define PE64_MAGIC 0x20b
#define IMAGE_SIZE_OFFSET 56
#define PE32_DIRECTORIES_OFFSET 96
#define PE64_DIRECTORIES_OFFSET 112
#define SECTION_SIZE 40
#define SECTION_NAME_SIZE 8
#define MAX_SECTIONS 96

#define MACHINE_X64 0x8664
#define MACHINE_ARM64 0xaa64
/* Precompiled code for Linux has its machine XORed with this, so that Windows refuses it. */
#define MACHINE_LINUX 0x7b79

#define DIRECTORY_SIZE 8
#define DIRECTORY_EXPORT 0
#define DIRECTORY_DEBUG 6
#define DIRECTORY_CLI 14

#define CLI_METADATA_OFFSET 8
#define CLI_ENTRY_POINT_OFFSET 20
#define CLI_NATIVE_HEADER_OFFSET 64
#define EXPORT_NAME_COUNT_OFFSET 24
#define MAX_EXPORTS 4096

#define DEBUG_ENTRY_SIZE 28
#define DEBUG_CODEVIEW 2
#define DEBUG_EMBEDDED_PDB 17
#define MAX_DEBUG_ENTRIES 64
#define CODEVIEW_MAGIC 0x53445352
#define EMBEDDED_PDB_MAGIC 0x4244504d
#define MAX_PDB_PATH 4096

typedef struct section {
    uint32_t rva;
    uint32_t offset;
    uint32_t size; /* Of the part that is both in the file and in memory. */
} section;

static bool next_section(nt_cursor *sections, section *out) {
    nt_cursor row = nt_cursor_child(sections, SECTION_SIZE);
    uint32_t mapped_size, flat_size;

    nt_cursor_take(&row, SECTION_NAME_SIZE);
    mapped_size = nt_cursor_u32(&row);
    out->rva = nt_cursor_u32(&row);
    flat_size = nt_cursor_u32(&row);
    out->offset = nt_cursor_u32(&row);
    out->size = NT_MIN(mapped_size, flat_size);
    out->size = NT_MIN(out->size, UINT32_MAX - NT_MAX(out->rva, out->offset));
    return !row.failed;
}

static nt_pe_machine machine_of(uint16_t machine) {
    if (machine == MACHINE_X64 || machine == (MACHINE_X64 ^ MACHINE_LINUX))
        return NT_PE_X64;
    if (machine == MACHINE_ARM64 || machine == (MACHINE_ARM64 ^ MACHINE_LINUX))
        return NT_PE_ARM64;
    return NT_PE_OTHER;
}

int nt_pe_init(nt_pe *pe, nt_span bytes, nt_pe_layout layout) {
    nt_cursor cursor = nt_cursor_at(bytes, 0), optional;
    uint16_t section_count, optional_size, magic;
    size_t directory_count;
    nt_span header;
    section each;

    *pe = (nt_pe){.bytes = bytes, .layout = layout};
    if (nt_cursor_u16(&cursor) != DOS_MAGIC)
        return -EBADMSG;
    cursor = nt_cursor_at(bytes, DOS_PE_OFFSET);
    cursor = nt_cursor_at(bytes, nt_cursor_u32(&cursor));
    if (nt_cursor_u32(&cursor) != PE_MAGIC)
        return -EBADMSG;
    pe->machine = machine_of(nt_cursor_u16(&cursor));
    section_count = nt_cursor_u16(&cursor);
    nt_cursor_take(&cursor, 3 * sizeof(uint32_t)); /* The time and the symbol table. */
    optional_size = nt_cursor_u16(&cursor);
    nt_cursor_u16(&cursor); /* The characteristics. */
    header = nt_cursor_take(&cursor, optional_size);
    if (section_count > MAX_SECTIONS)
        return -EBADMSG;
    pe->sections = nt_cursor_take(&cursor, section_count * SECTION_SIZE);

    optional = nt_cursor_at(header, 0);
    magic = nt_cursor_u16(&optional);
    optional = nt_cursor_at(header, IMAGE_SIZE_OFFSET);
    pe->image_size = nt_cursor_u32(&optional);
    optional = nt_cursor_at(
        header, (magic == PE32_MAGIC ? PE32_DIRECTORIES_OFFSET : PE64_DIRECTORIES_OFFSET) -
                    sizeof(uint32_t));
    directory_count = nt_cursor_u32(&optional);
    pe->directories = nt_cursor_take(&optional, directory_count * DIRECTORY_SIZE);
    if (cursor.failed || optional.failed || (magic != PE32_MAGIC && magic != PE64_MAGIC))
        return -EBADMSG;

    for (cursor = nt_cursor_at(pe->sections, 0); next_section(&cursor, &each);)
        pe->file_size = NT_MAX(pe->file_size, each.offset + each.size);
    return 0;
}

static bool find_section(const nt_pe *pe, uint32_t rva, section *out) {
    for (nt_cursor sections = nt_cursor_at(pe->sections, 0); next_section(&sections, out);)
        if (rva - out->rva < out->size)
            return true;
    return false;
}

bool nt_pe_rva_to_offset(const nt_pe *pe, uint32_t rva, uint64_t *offset) {
    section found;

    if (!find_section(pe, rva, &found))
        return false;
    *offset = found.offset + (rva - found.rva);
    return true;
}

bool nt_pe_offset_to_rva(const nt_pe *pe, uint64_t offset, uint32_t *rva) {
    section each;

    for (nt_cursor sections = nt_cursor_at(pe->sections, 0); next_section(&sections, &each);) {
        if (offset - each.offset < each.size) {
            *rva = each.rva + (uint32_t)(offset - each.offset);
            return true;
        }
    }
    return false;
}

nt_cursor nt_pe_at(const nt_pe *pe, uint32_t rva) {
    nt_cursor cursor = nt_cursor_at(pe->bytes, 0);
    section found;
    size_t size;

    if (!rva || !find_section(pe, rva, &found)) {
        nt_cursor_fail(&cursor);
        return cursor;
    }
    nt_cursor_take(&cursor, pe->layout == NT_PE_MAPPED ? rva : found.offset + (rva - found.rva));
    size = found.size - (rva - found.rva);
    return nt_cursor_child(&cursor, NT_MIN(size, nt_cursor_left(&cursor)));
}

nt_span nt_pe_read_range(const nt_pe *pe, nt_cursor *cursor) {
    nt_cursor range = nt_pe_at(pe, nt_cursor_u32(cursor));

    return nt_cursor_take(&range, nt_cursor_u32(cursor));
}

static nt_span directory(const nt_pe *pe, size_t index) {
    nt_cursor entry = nt_cursor_at(pe->directories, index * DIRECTORY_SIZE);

    return nt_pe_read_range(pe, &entry);
}

nt_span nt_pe_cli_header(const nt_pe *pe) {
    return directory(pe, DIRECTORY_CLI);
}

uint32_t nt_pe_entry_point(const nt_pe *pe) {
    nt_cursor entry = nt_cursor_at(directory(pe, DIRECTORY_CLI), CLI_ENTRY_POINT_OFFSET);

    return nt_cursor_u32(&entry);
}

nt_span nt_pe_metadata(const nt_pe *pe) {
    nt_cursor entry = nt_cursor_at(directory(pe, DIRECTORY_CLI), CLI_METADATA_OFFSET);

    return nt_pe_read_range(pe, &entry);
}

uint32_t nt_pe_native_header(const nt_pe *pe) {
    nt_cursor entry = nt_cursor_at(directory(pe, DIRECTORY_CLI), CLI_NATIVE_HEADER_OFFSET);
    uint32_t rva = nt_cursor_u32(&entry);

    return rva ? rva : nt_pe_export(pe, "RTR_HEADER");
}

uint32_t nt_pe_export(const nt_pe *pe, const char *name) {
    nt_cursor table = nt_cursor_at(directory(pe, DIRECTORY_EXPORT), EXPORT_NAME_COUNT_OFFSET);
    uint32_t count = nt_cursor_u32(&table);
    nt_cursor addresses = nt_pe_at(pe, nt_cursor_u32(&table));
    nt_cursor names = nt_pe_at(pe, nt_cursor_u32(&table));
    nt_cursor ordinals = nt_pe_at(pe, nt_cursor_u32(&table));
    nt_span wanted = {(const uint8_t *)name, strlen(name) + 1};

    for (uint32_t i = 0; i < NT_MIN(count, MAX_EXPORTS); i++) {
        nt_cursor text = nt_pe_at(pe, nt_cursor_u32(&names));
        uint16_t ordinal = nt_cursor_u16(&ordinals);

        if (!ordinals.failed && nt_span_equal(nt_cursor_take(&text, wanted.size), wanted)) {
            nt_cursor_take(&addresses, ordinal * sizeof(uint32_t));
            return nt_cursor_u32(&addresses);
        }
    }
    return 0;
}

static nt_cursor debug_entries(const nt_pe *pe) {
    nt_span entries = directory(pe, DIRECTORY_DEBUG);

    return nt_cursor_over(entries.data, NT_MIN(entries.size, MAX_DEBUG_ENTRIES * DEBUG_ENTRY_SIZE));
}

/* Finds the next entry of a type whose data begins with `magic`, and gives the rest of that. */
static bool next_debug_entry(const nt_pe *pe, nt_cursor *entries, uint32_t type, uint32_t magic,
                             uint32_t *stamp, nt_cursor *data) {
    while (nt_cursor_left(entries)) {
        nt_cursor entry = nt_cursor_child(entries, DEBUG_ENTRY_SIZE);

        nt_cursor_u32(&entry); /* The characteristics. */
        *stamp = nt_cursor_u32(&entry);
        nt_cursor_u32(&entry); /* The version. */
        if (nt_cursor_u32(&entry) != type)
            continue;

        uint32_t size = nt_cursor_u32(&entry);
        nt_cursor rest = nt_pe_at(pe, nt_cursor_u32(&entry));
        *data = nt_cursor_child(&rest, size);
        if (nt_cursor_u32(data) == magic)
            return true;
    }
    return false;
}

void nt_pe_pdbs(const nt_pe *pe, nt_pe_pdb *managed, nt_pe_pdb *native) {
    nt_cursor entries = debug_entries(pe), data;
    nt_pe_pdb pdb;

    *managed = *native = (nt_pe_pdb){0};
    while (next_debug_entry(pe, &entries, DEBUG_CODEVIEW, CODEVIEW_MAGIC, &pdb.stamp, &data)) {
        data = nt_cursor_child(&data, NT_MIN(nt_cursor_left(&data), MAX_PDB_PATH));
        nt_cursor_copy(&data, pdb.guid, sizeof(pdb.guid));
        pdb.age = nt_cursor_u32(&data);
        pdb.path = nt_cursor_until(&data, '\0');
        /* The runtime takes the last entry for the IL's, and the one before as the native one. */
        if (!data.failed) {
            *native = *managed;
            *managed = pdb;
        }
    }
}

nt_span nt_pe_embedded_pdb(const nt_pe *pe, uint32_t *size) {
    nt_cursor entries = debug_entries(pe), data;
    uint32_t stamp;

    *size = 0;
    if (!next_debug_entry(pe, &entries, DEBUG_EMBEDDED_PDB, EMBEDDED_PDB_MAGIC, &stamp, &data))
        return (nt_span){0};
    *size = nt_cursor_u32(&data);
    return nt_cursor_take(&data, nt_cursor_left(&data));
}

bool nt_pe_debug_offset(const nt_pe *pe, uint64_t *offset) {
    nt_cursor entry = nt_cursor_at(pe->directories, DIRECTORY_DEBUG * DIRECTORY_SIZE);
    uint32_t rva = nt_cursor_u32(&entry);

    *offset = rva;
    return rva && (pe->layout == NT_PE_MAPPED || nt_pe_rva_to_offset(pe, rva, offset));
}
