#include "tests/unit/lib/native/toy.h"

#include "tests/unit/test.h"

#define FUNCTION_ALIGNMENT 16

/* Both count code in bytes and data in steps of -8, and encode addresses as compilers do. */
#define X64_COMMON BYTES("\x14\0\0\0\0\0\0\0\1zR\0\1\x78\x10\1\x1b\x0c\x07\x08\x90\1\0\0")
#define ARM64_COMMON BYTES("\x10\0\0\0\0\0\0\0\1zR\0\1\x78\x1e\1\x1b\x0c\x1f\0")

static bool read_file(void *context, uint64_t position, void *out, size_t size) {
    nt_cursor cursor = nt_cursor_at((nt_span){context, sizeof(toy_file)}, position);

    nt_cursor_copy(&cursor, out, size);
    return !cursor.failed;
}

static void put_frames(toy *t, const void *data, size_t size) {
    CHECK(t->frames + size <= sizeof(t->file.frames));
    nt_copy(t->file.frames + t->frames, data, size);
    t->frames += size;
}

void toy_init(toy *t, uint16_t machine, const char *path) {
    nt_span common = machine == EM_X86_64 ? X64_COMMON : ARM64_COMMON;
    static uint64_t count;

    memset(t, 0, sizeof(*t));
    t->file.header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_machine = machine,
        .e_phoff = offsetof(toy_file, programs),
        .e_shoff = offsetof(toy_file, sections),
        .e_phnum = NT_COUNT(t->file.programs),
        .e_shnum = NT_COUNT(t->file.sections)};
    t->file.programs[0] =
        (Elf64_Phdr){.p_type = PT_LOAD, .p_flags = PF_X, .p_filesz = sizeof(toy_file)};
    t->file.programs[1] =
        (Elf64_Phdr){.p_type = PT_GNU_EH_FRAME, .p_vaddr = offsetof(toy_file, index)};
    t->file.sections[1] = (Elf64_Shdr){.sh_type = SHT_SYMTAB,
                                       .sh_offset = offsetof(toy_file, symbols),
                                       .sh_size = sizeof(t->file.symbols),
                                       .sh_link = 2};
    t->file.sections[2] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                       .sh_offset = offsetof(toy_file, names),
                                       .sh_size = sizeof(t->file.names)};
    memcpy(t->file.index.format, (uint8_t[]){1, 0x1b, 0x03, 0x3b}, sizeof(t->file.index.format));
    put_frames(t, common.data, common.size);
    t->names = 1;
    count++;
    t->library = (nt_library){
        .key = count, .base = NT_LIBRARY_FIRST + count * NT_LIBRARY_SPAN, .path = path};
}

static void add_entry(toy *t, uint32_t address, size_t size, nt_span rules) {
    uint32_t entry = (uint32_t)(offsetof(toy_file, frames) + t->frames);
    uint32_t header[] = {(uint32_t)(13 + rules.size), (uint32_t)t->frames + 4, address - entry - 8,
                         (uint32_t)size};
    int32_t *row = t->file.index.rows[t->file.index.count++];

    row[0] = (int32_t)(address - offsetof(toy_file, index));
    row[1] = (int32_t)(entry - offsetof(toy_file, index));
    put_frames(t, header, sizeof(header));
    put_frames(t, "", 1);
    put_frames(t, rules.data, rules.size);
}

uint32_t toy_add(toy *t, const char *name, nt_span code, nt_span rules) {
    uint32_t address = (uint32_t)(offsetof(toy_file, code) + t->code);

    CHECK(t->code + code.size <= sizeof(t->file.code) && t->symbols < TOY_FUNCTIONS_MAX &&
          t->file.index.count < TOY_FUNCTIONS_MAX);
    memcpy(t->file.code + t->code, code.data, code.size);
    t->code += (code.size + FUNCTION_ALIGNMENT - 1) / FUNCTION_ALIGNMENT * FUNCTION_ALIGNMENT;
    if (rules.data)
        add_entry(t, address, code.size, rules);
    if (name) {
        CHECK(t->names + strlen(name) < sizeof(t->file.names));
        t->file.symbols[t->symbols++] = (Elf64_Sym){.st_name = (uint32_t)t->names,
                                                    .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                                                    .st_shndx = 1,
                                                    .st_value = address,
                                                    .st_size = code.size};
        memcpy(t->file.names + t->names, name, strlen(name) + 1);
        t->names += strlen(name) + 1;
    }
    CHECK_INT(nt_elf_init(&t->library.elf, (nt_elf_source){read_file, &t->file, 0}), 0);
    return address;
}
