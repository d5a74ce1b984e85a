/*
 * A 64-bit ELF file for x86-64 or arm64, read piece by piece: from the file itself, or as it is
 * loaded in a process. An nt_elf only notes where the tables are, and owns nothing. Every piece is
 * copied before it is looked at, so bytes that are hostile or changing can only spoil an answer.
 *
 * Addresses are the file's own, as its symbols have them. Only the first 4 GiB of them count.
 */
#pragma once

#include <elf.h>

#include "lib/base/buf.h"

#define NT_ELF_SEGMENTS_MAX 8
#define NT_ELF_BUILD_ID_MAX 32

typedef struct nt_elf_source {
    /* Reads all `size` bytes at this distance from the ELF header, or returns false. */
    bool (*read)(void *context, uint64_t position, void *out, size_t size);
    void *context;
    uint64_t loaded_at; /* The header's address in a process, or zero if this is a file. */
} nt_elf_source;

typedef struct nt_elf_segment {
    uint32_t address, size, offset;
    bool executable;
} nt_elf_segment;

/* A symbol table and its names, by their positions in the source. */
typedef struct nt_elf_symbols {
    uint32_t position, count;
    uint32_t names, names_size;
} nt_elf_symbols;

typedef struct nt_elf {
    nt_elf_source source;
    uint16_t machine; /* EM_X86_64 or EM_AARCH64 */
    uint8_t segment_count;
    uint8_t build_id_size; /* zero if it has none */
    uint8_t build_id[NT_ELF_BUILD_ID_MAX];
    nt_elf_segment segments[NT_ELF_SEGMENTS_MAX];
    uint32_t frame_index; /* the address of .eh_frame_hdr, or zero */
    uint32_t debug_link;  /* the position of .gnu_debuglink */
    uint16_t debug_link_size;
    nt_elf_symbols exported; /* .dynsym */
    nt_elf_symbols all;      /* .symtab, which a stripped or loaded file lacks */
} nt_elf;

/* The function that covers an address, or else the stretch between two that does. */
typedef struct nt_elf_function {
    uint32_t start, end;
    /* These are the position of its name and the most that the name can take, or zeros. */
    uint32_t name, name_room;
} nt_elf_function;

/* Fails with -ENOEXEC. */
int nt_elf_init(nt_elf *elf, nt_elf_source source);

/* The segment that holds `address`, or NULL. */
const nt_elf_segment *nt_elf_segment_at(const nt_elf *elf, uint64_t address);

/* The address of the byte at this offset of the file. False unless it is in a segment of code. */
bool nt_elf_code_address(const nt_elf *elf, uint64_t offset, uint32_t *address);

/* False unless all the bytes are in one segment. */
bool nt_elf_read(const nt_elf *elf, uint64_t address, void *out, size_t size);

/* Goes through the fuller symbol table, which takes about 5 ns for each symbol. */
nt_elf_function nt_elf_find_function(const nt_elf *elf, uint32_t address);

/* Returns where a loaded file's exported variable is in the process, or zero if it has none. */
uint64_t nt_elf_find_variable(const nt_elf *elf, const char *name);

/* Appends the function's name as the file has it. False if it has none, or one too long. */
bool nt_elf_put_name(const nt_elf *elf, const nt_elf_function *function, nt_buf *out);

/* Appends the name of its debug file, and gives that file's CRC-32. False if it names none. */
bool nt_elf_put_debug_link(const nt_elf *elf, nt_buf *out, uint32_t *checksum);

static inline nt_span nt_elf_build_id(const nt_elf *elf) {
    return (nt_span){elf->build_id, elf->build_id_size};
}
