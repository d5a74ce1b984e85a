#include "lib/native/elf.h"

#include <limits.h>

#define PROGRAM_HEADERS_MAX 64
#define SECTIONS_MAX 256
#define NOTES_SIZE_MAX 512
#define DYNAMIC_ENTRIES_MAX 256
#define NAME_SIZE_MAX 1024

/* The largest libraries have a few hundred thousand symbols. */
#define SYMBOLS_MAX (UINT32_C(1) << 20)
#define SYMBOLS_PER_READ 512

#define HASH_BUCKETS_PER_READ 1024
#define HASH_CHAIN_MAX 1024

/* Assembly may give a function no size. It is taken to reach the next only if that is near. */
#define UNSIZED_REACH 512

#define DEBUG_LINK ".gnu_debuglink"

static bool read_at(const nt_elf *elf, uint64_t position, void *out, size_t size) {
    return position <= UINT32_MAX && elf->source.read(elf->source.context, position, out, size);
}

const nt_elf_segment *nt_elf_segment_at(const nt_elf *elf, uint64_t address) {
    for (size_t i = 0; i < elf->segment_count; i++)
        if (address - elf->segments[i].address < elf->segments[i].size)
            return &elf->segments[i];
    return NULL;
}

bool nt_elf_code_address(const nt_elf *elf, uint64_t offset, uint32_t *address) {
    for (size_t i = 0; i < elf->segment_count; i++) {
        const nt_elf_segment *segment = &elf->segments[i];

        if (segment->executable && offset - segment->offset < segment->size) {
            *address = segment->address + (uint32_t)(offset - segment->offset);
            return true;
        }
    }
    return false;
}

static uint64_t header_address(const nt_elf *elf) {
    return (uint64_t)elf->segments[0].address - elf->segments[0].offset;
}

/* Where the source has these bytes, or a position that read_at() refuses. */
static uint64_t position_of(const nt_elf *elf, uint64_t address, uint64_t size) {
    const nt_elf_segment *segment = nt_elf_segment_at(elf, address);

    if (!segment || size > segment->size - (address - segment->address))
        return UINT64_MAX;
    return elf->source.loaded_at ? address - header_address(elf)
                                 : segment->offset + (address - segment->address);
}

bool nt_elf_read(const nt_elf *elf, uint64_t address, void *out, size_t size) {
    return read_at(elf, position_of(elf, address, size), out, size);
}

/* Reads text up to a zero byte, which must come within `room`. */
static bool put_text(const nt_elf *elf, uint64_t position, size_t room, nt_buf *out) {
    char text[NAME_SIZE_MAX];

    room = NT_MIN(room, sizeof(text));
    if (!read_at(elf, position, text, room) || !memchr(text, 0, room) || !text[0])
        return false;
    nt_buf_put_text(out, text);
    return true;
}

static nt_elf_symbols symbols_at(uint64_t position, uint64_t count, uint64_t names, uint64_t size) {
    if (position > UINT32_MAX || names > UINT32_MAX || size > UINT32_MAX - names)
        return (nt_elf_symbols){0};
    return (nt_elf_symbols){(uint32_t)position, (uint32_t)NT_MIN(count, SYMBOLS_MAX),
                            (uint32_t)names, (uint32_t)size};
}

static void read_notes(nt_elf *elf, uint64_t position, uint64_t size, uint64_t alignment) {
    uint8_t bytes[NOTES_SIZE_MAX] = {0};
    nt_cursor notes = nt_cursor_over(bytes, NT_MIN(size, sizeof(bytes)));

    if (elf->build_id_size || !read_at(elf, position, bytes, nt_cursor_left(&notes)))
        return;
    if (alignment != sizeof(uint64_t))
        alignment = sizeof(uint32_t);
    while (nt_cursor_left(&notes)) {
        Elf64_Nhdr note;

        nt_cursor_copy(&notes, &note, sizeof(note));

        nt_span name = nt_cursor_take(&notes, note.n_namesz);
        nt_cursor_take(&notes, -(size_t)(notes.at - bytes) % alignment);

        nt_span value = nt_cursor_take(&notes, note.n_descsz);
        if (note.n_type == NT_GNU_BUILD_ID && name.size == sizeof(ELF_NOTE_GNU) &&
            nt_span_starts_with(name, ELF_NOTE_GNU) && value.size <= NT_ELF_BUILD_ID_MAX) {
            nt_copy(elf->build_id, value.data, value.size);
            elf->build_id_size = (uint8_t)value.size;
        }
        nt_cursor_take(&notes, -(size_t)(notes.at - bytes) % alignment);
    }
}

/* Nothing states how many symbols are exported: the last ends the hash table's last chain. */
static uint32_t count_by_gnu_hash(const nt_elf *elf, uint64_t table) {
    struct {
        uint32_t buckets, first, filter_words, shift;
    } header;
    uint32_t words[HASH_BUCKETS_PER_READ], last = 0;

    if (!nt_elf_read(elf, table, &header, sizeof(header)) || header.buckets > SYMBOLS_MAX)
        return 0;
    table += sizeof(header) + header.filter_words * sizeof(uint64_t);
    for (uint32_t left = header.buckets, count; left; left -= count) {
        count = NT_MIN(left, HASH_BUCKETS_PER_READ);
        if (!nt_elf_read(elf, table, words, count * sizeof(*words)))
            return 0;
        table += count * sizeof(*words);
        for (uint32_t i = 0; i < count; i++)
            last = NT_MAX(last, words[i]);
    }
    for (uint32_t i = 0; last >= header.first && i < HASH_CHAIN_MAX; i++, last++) {
        if (!nt_elf_read(elf, table + (last - header.first) * sizeof(*words), words,
                         sizeof(*words)))
            break;
        if (words[0] & 1)
            return last + 1;
    }
    return 0;
}

static void read_dynamic(nt_elf *elf, const Elf64_Phdr *header) {
    Elf64_Dyn entries[DYNAMIC_ENTRIES_MAX];
    size_t count = NT_MIN(header->p_filesz / sizeof(*entries), DYNAMIC_ENTRIES_MAX);
    uint64_t symbols = 0, names = 0, names_size = 0;
    uint32_t symbol_count = 0;
    uint64_t hash = 0, gnu_hash = 0;

    if (!nt_elf_read(elf, header->p_vaddr, entries, count * sizeof(*entries)))
        return;
    for (size_t i = 0; i < count && entries[i].d_tag != DT_NULL; i++) {
        uint64_t value = entries[i].d_un.d_val;

        /* glibc's loader turns these into addresses of the process, and musl's does not. */
        if (elf->source.loaded_at && value >= elf->source.loaded_at)
            value -= elf->source.loaded_at - header_address(elf);
        if (entries[i].d_tag == DT_SYMTAB)
            symbols = value;
        else if (entries[i].d_tag == DT_STRTAB)
            names = value;
        else if (entries[i].d_tag == DT_STRSZ)
            names_size = entries[i].d_un.d_val;
        else if (entries[i].d_tag == DT_HASH)
            hash = value;
        else if (entries[i].d_tag == DT_GNU_HASH)
            gnu_hash = value;
    }
    if (gnu_hash)
        symbol_count = count_by_gnu_hash(elf, gnu_hash);
    else if (!nt_elf_read(elf, hash + sizeof(uint32_t), &symbol_count, sizeof(symbol_count)))
        return;
    elf->exported = symbols_at(position_of(elf, symbols, symbol_count * sizeof(Elf64_Sym)),
                               symbol_count, position_of(elf, names, names_size), names_size);
}

static void read_sections(nt_elf *elf, const Elf64_Ehdr *header) {
    Elf64_Shdr sections[SECTIONS_MAX];
    size_t count = header->e_shnum;

    if (count > SECTIONS_MAX || header->e_shstrndx >= count ||
        !read_at(elf, header->e_shoff, sections, count * sizeof(*sections)))
        return;
    for (size_t i = 0; i < count; i++) {
        const Elf64_Shdr *section = &sections[i];
        char name[sizeof(DEBUG_LINK)];

        /* The segments of a debug file need not be true. */
        if (section->sh_type == SHT_NOTE)
            read_notes(elf, section->sh_offset, section->sh_size, section->sh_addralign);
        if (section->sh_type == SHT_SYMTAB && section->sh_link < count)
            elf->all = symbols_at(section->sh_offset, section->sh_size / sizeof(Elf64_Sym),
                                  sections[section->sh_link].sh_offset,
                                  sections[section->sh_link].sh_size);
        if (section->sh_type == SHT_PROGBITS && !(section->sh_flags & SHF_ALLOC) &&
            section->sh_offset <= UINT32_MAX && section->sh_size <= UINT16_MAX &&
            read_at(elf, sections[header->e_shstrndx].sh_offset + section->sh_name, name,
                    sizeof(name)) &&
            memcmp(name, DEBUG_LINK, sizeof(name)) == 0) {
            elf->debug_link = (uint32_t)section->sh_offset;
            elf->debug_link_size = (uint16_t)section->sh_size;
        }
    }
}

int nt_elf_init(nt_elf *elf, nt_elf_source source) {
    Elf64_Phdr programs[PROGRAM_HEADERS_MAX];
    const Elf64_Phdr *dynamic = NULL;
    Elf64_Ehdr header;

    *elf = (nt_elf){.source = source};
    if (!read_at(elf, 0, &header, sizeof(header)) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
        (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64) ||
        header.e_phnum > PROGRAM_HEADERS_MAX ||
        !read_at(elf, header.e_phoff, programs, header.e_phnum * sizeof(*programs)))
        return -ENOEXEC;
    elf->machine = header.e_machine;

    for (const Elf64_Phdr *program = programs; program < programs + header.e_phnum; program++) {
        if (program->p_vaddr > UINT32_MAX || program->p_offset > UINT32_MAX ||
            program->p_filesz > UINT32_MAX - program->p_vaddr)
            continue;
        if (program->p_type == PT_LOAD && elf->segment_count < NT_ELF_SEGMENTS_MAX)
            elf->segments[elf->segment_count++] =
                (nt_elf_segment){(uint32_t)program->p_vaddr, (uint32_t)program->p_filesz,
                                 (uint32_t)program->p_offset, program->p_flags & PF_X};
        else if (program->p_type == PT_GNU_EH_FRAME)
            elf->frame_index = (uint32_t)program->p_vaddr;
        else if (program->p_type == PT_DYNAMIC)
            dynamic = program;
    }
    for (const Elf64_Phdr *program = programs; program < programs + header.e_phnum; program++)
        if (program->p_type == PT_NOTE)
            read_notes(elf, position_of(elf, program->p_vaddr, program->p_filesz),
                       program->p_filesz, program->p_align);
    if (dynamic)
        read_dynamic(elf, dynamic);
    if (!source.loaded_at)
        read_sections(elf, &header);
    return 0;
}

static bool is_function(const Elf64_Sym *symbol) {
    unsigned type = ELF64_ST_TYPE(symbol->st_info);

    return (type == STT_FUNC || type == STT_GNU_IFUNC) && symbol->st_shndx != SHN_UNDEF &&
           symbol->st_value <= UINT32_MAX && symbol->st_size <= UINT32_MAX - symbol->st_value;
}

/* Of several names for one function, an exported one without underscores is the best known. */
static int rank(const nt_elf *elf, const nt_elf_symbols *table, const Elf64_Sym *symbol) {
    char first = '_';

    read_at(elf, (uint64_t)table->names + symbol->st_name, &first, sizeof(first));
    return 4 * (symbol->st_size > 0) + 2 * (ELF64_ST_BIND(symbol->st_info) != STB_LOCAL) +
           (first != '_');
}

/* A name is wanted once for each function and process, which is too seldom to repay an index. */
nt_elf_function nt_elf_find_function(const nt_elf *elf, uint32_t address) {
    const nt_elf_symbols *table = elf->all.count ? &elf->all : &elf->exported;
    Elf64_Sym symbols[SYMBOLS_PER_READ], best = {0};
    uint64_t next = UINT32_MAX;

    for (uint32_t done = 0, count; done < table->count; done += count) {
        count = NT_MIN(table->count - done, SYMBOLS_PER_READ);
        if (!read_at(elf, table->position + done * sizeof(*symbols), symbols,
                     count * sizeof(*symbols)))
            break;
        for (const Elf64_Sym *symbol = symbols; symbol < symbols + count; symbol++) {
            if (symbol->st_value < best.st_value || symbol->st_value >= next ||
                !is_function(symbol))
                continue;
            if (symbol->st_value > address)
                next = symbol->st_value;
            else if (symbol->st_value > best.st_value ||
                     rank(elf, table, symbol) > rank(elf, table, &best))
                best = *symbol;
        }
    }

    uint64_t end = best.st_size ? NT_MIN(best.st_value + best.st_size, next)
                   : next - best.st_value <= UNSIZED_REACH ? next
                                                           : best.st_value;
    if (address >= end)
        return (nt_elf_function){.start = (uint32_t)end, .end = (uint32_t)next};

    nt_elf_function function = {.start = (uint32_t)best.st_value, .end = (uint32_t)end};
    if (best.st_name && best.st_name < table->names_size) {
        function.name = table->names + best.st_name;
        function.name_room = table->names_size - best.st_name;
    }
    return function;
}

uint64_t nt_elf_find_variable(const nt_elf *elf, const char *name) {
    const nt_elf_symbols *table = &elf->exported;
    size_t size = strlen(name) + 1;
    char found[NAME_SIZE_MAX];
    Elf64_Sym symbol;

    for (uint32_t i = 0; i < table->count && size <= sizeof(found); i++) {
        if (!read_at(elf, table->position + i * sizeof(symbol), &symbol, sizeof(symbol)))
            break;
        if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx != SHN_UNDEF &&
            symbol.st_name + size <= table->names_size &&
            read_at(elf, (uint64_t)table->names + symbol.st_name, found, size) &&
            memcmp(found, name, size) == 0)
            return elf->source.loaded_at + symbol.st_value - header_address(elf);
    }
    return 0;
}

bool nt_elf_put_name(const nt_elf *elf, const nt_elf_function *function, nt_buf *out) {
    return put_text(elf, function->name, function->name_room, out);
}

/* The section holds the name, padded to four bytes, and then the checksum. */
bool nt_elf_put_debug_link(const nt_elf *elf, nt_buf *out, uint32_t *checksum) {
    if (elf->debug_link_size <= sizeof(*checksum))
        return false;

    size_t room = elf->debug_link_size - sizeof(*checksum);
    return read_at(elf, (uint64_t)elf->debug_link + room, checksum, sizeof(*checksum)) &&
           put_text(elf, elf->debug_link, NT_MIN(room, NAME_MAX + 1), out);
}
