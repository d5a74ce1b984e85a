#include "lib/native/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

/* Every linker writes the index this way: its version, and the encodings of its three parts. */
static const uint8_t index_format[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                       DW_EH_PE_datarel | DW_EH_PE_sdata4};

struct index_header {
    uint8_t format[sizeof(index_format)];
    int32_t frames;
    uint32_t count;
};

/* Both are relative to the index. */
struct index_row {
    int32_t start, entry;
};

struct entry_header {
    uint32_t length; /* of all that follows it */
    uint32_t common; /* how far the CIE lies before this field */
    int32_t start;   /* relative to this field */
    uint32_t size;
};

/* An entry takes a few bytes for each push and return. A CIE takes about thirty. */
#define ENTRY_LENGTH_MAX (16 * NT_KIB)
#define COMMON_LENGTH_MAX 256

static const uint8_t x64_preserved[] = {NT_X64_LINK, NT_X64_FP, 3, 12, 13, 14, 15};
static const uint8_t arm64_preserved[] = {NT_ARM64_LINK, NT_ARM64_FP};

static bool read_row(const nt_elf *elf, uint32_t number, uint32_t *start, uint32_t *entry) {
    uint64_t rows = (uint64_t)elf->frame_index + sizeof(struct index_header);
    struct index_row row;

    if (!nt_elf_read(elf, rows + number * sizeof(row), &row, sizeof(row)))
        return false;
    *start = elf->frame_index + (uint32_t)row.start;
    *entry = elf->frame_index + (uint32_t)row.entry;
    return true;
}

/* libdw searches this index too, but does not tell the bounds of what it finds. */
nt_cfi_function nt_cfi_find_function(const nt_elf *elf, uint32_t address) {
    nt_cfi_function found = {.end = UINT32_MAX};
    struct index_header index;
    struct entry_header header;

    if (!elf->frame_index || !nt_elf_read(elf, elf->frame_index, &index, sizeof(index)) ||
        memcmp(index.format, index_format, sizeof(index_format)) != 0)
        return found;
    for (uint32_t low = 0, high = index.count, start, entry; low < high;) {
        uint32_t middle = low + (high - low) / 2;

        if (!read_row(elf, middle, &start, &entry))
            return (nt_cfi_function){.end = UINT32_MAX};
        if (start <= address) {
            found.start = start;
            found.entry = entry;
            low = middle + 1;
        } else {
            found.end = start;
            high = middle;
        }
    }

    /* If the entry's own start reads the same, it has the encoding that all compilers use. */
    if (!found.entry || !nt_elf_read(elf, found.entry, &header, sizeof(header)) ||
        found.entry + (uint32_t)offsetof(struct entry_header, start) + (uint32_t)header.start !=
            found.start)
        header.size = 0;
    if (address - found.start >= header.size)
        return (nt_cfi_function){.start = found.start + header.size, .end = found.end};
    found.end = found.start + NT_MIN(header.size, found.end - found.start);
    return found;
}

/*
 * An ELF file that holds just one entry and its CIE. libdw gets this in place of the library, since
 * it trusts its input not to change, and keeps all that it has parsed.
 */
struct excerpt {
    Elf64_Ehdr header;
    Elf64_Shdr sections[3];
    char names[16];
    uint8_t frames[COMMON_LENGTH_MAX + ENTRY_LENGTH_MAX + 2 * sizeof(uint32_t)];
};

/* Returns the size of the excerpt, or zero. */
static size_t make_excerpt(struct excerpt *excerpt, const nt_elf *elf, uint32_t entry) {
    const size_t field = sizeof(uint32_t);
    struct entry_header header;
    uint32_t common_length;

    if (!nt_elf_read(elf, entry, &header, sizeof(header)))
        return 0;

    uint64_t common = (uint64_t)entry + field - header.common;
    if (!nt_elf_read(elf, common, &common_length, field) || common_length > COMMON_LENGTH_MAX ||
        header.length > ENTRY_LENGTH_MAX || header.length < sizeof(header) - field)
        return 0;

    size_t common_size = field + common_length, size = common_size + field + header.length;
    if (!nt_elf_read(elf, common, excerpt->frames, common_size) ||
        !nt_elf_read(elf, entry, excerpt->frames + common_size, size - common_size))
        return 0;
    header.common = (uint32_t)(common_size + field);
    memcpy(excerpt->frames, &common_length, field);
    memcpy(excerpt->frames + common_size, &header, sizeof(header));

    excerpt->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = elf->machine,
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct excerpt, sections),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = NT_COUNT(excerpt->sections),
        .e_shstrndx = 1,
    };
    strncpy(excerpt->names, ".eh_frame", sizeof(excerpt->names));
    excerpt->sections[0] = (Elf64_Shdr){0};
    excerpt->sections[1] = (Elf64_Shdr){.sh_name = sizeof(excerpt->names) - 1,
                                        .sh_type = SHT_STRTAB,
                                        .sh_offset = offsetof(struct excerpt, names),
                                        .sh_size = sizeof(excerpt->names)};
    /* The entry keeps its address, to which its function's is relative. */
    excerpt->sections[2] = (Elf64_Shdr){.sh_type = SHT_PROGBITS,
                                        .sh_addr = entry - common_size,
                                        .sh_offset = offsetof(struct excerpt, frames),
                                        .sh_size = size};
    return offsetof(struct excerpt, frames) + size;
}

static bool is_small(Dwarf_Word number) {
    return (Dwarf_Word)(int64_t)(int32_t)number == number;
}

/* False for one that frames are not known to need. */
static bool take_operation(const Dwarf_Op *from, nt_cfi_operation *to) {
    Dwarf_Word base = 0, number = from->number;
    uint8_t code = from->atom;

    if (code >= DW_OP_breg0 && code <= DW_OP_breg31) {
        base = code - DW_OP_breg0;
        code = DW_OP_bregx;
    } else if (code == DW_OP_bregx) {
        base = from->number;
        number = from->number2;
    } else if (code >= DW_OP_lit0 && code <= DW_OP_lit31) {
        number = code - DW_OP_lit0;
        code = DW_OP_consts;
    } else if (code >= DW_OP_const1u && code <= DW_OP_consts) {
        code = DW_OP_consts;
    } else if (code == DW_OP_plus || code == DW_OP_mul || code == DW_OP_deref) {
        number = 0;
    } else if (code != DW_OP_plus_uconst) {
        return false;
    }
    *to = (nt_cfi_operation){code, (uint8_t)base, (int32_t)number};
    return base < NT_REGISTERS && is_small(number);
}

static nt_cfi_place take_place(Dwarf_Frame *frame, uint8_t of, bool is_link) {
    nt_cfi_place place = {.kind = NT_CFI_UNKNOWN, .of = of};
    Dwarf_Op room[3], *operations;
    nt_cfi_operation last;
    size_t count;

    if (dwarf_frame_register(frame, of, room, &operations, &count) < 0)
        return place;
    if (count == 0) {
        /* libdw calls rbx undefined unless a rule speaks of it, though it is preserved. */
        place.kind = operations && is_link ? NT_CFI_NOWHERE : NT_CFI_SAME;
    } else if (count == 1 && operations[0].atom == DW_OP_regx &&
               operations[0].number < NT_REGISTERS) {
        place.kind = NT_CFI_IN_REGISTER;
        place.base = (uint8_t)operations[0].number;
    } else if (count == 1 && operations[0].atom == DW_OP_call_frame_cfa) {
        place.kind = NT_CFI_AT_CFA;
    } else if (count == 2 && operations[0].atom == DW_OP_call_frame_cfa &&
               take_operation(&operations[1], &last) &&
               (last.code == DW_OP_plus_uconst || last.code == DW_OP_bregx)) {
        place.kind = last.code == DW_OP_bregx ? NT_CFI_AT_REGISTER : NT_CFI_AT_CFA;
        place.base = last.base;
        place.offset = last.number;
    }
    return place;
}

static nt_cfi_rule take_rule(Dwarf_Frame *frame, uint16_t machine) {
    bool x64 = machine == EM_X86_64;
    const uint8_t *preserved = x64 ? x64_preserved : arm64_preserved;
    nt_cfi_rule rule = {.place_count = x64 ? sizeof(x64_preserved) : sizeof(arm64_preserved)};
    int link = dwarf_frame_info(frame, NULL, NULL, NULL);
    Dwarf_Op *operations;
    size_t count;

    if (link < 0 || link >= NT_REGISTERS || dwarf_frame_cfa(frame, &operations, &count) < 0 ||
        count == 0 || count > NT_CFI_OPERATIONS_MAX)
        return (nt_cfi_rule){0};
    for (; rule.operation_count < count; rule.operation_count++)
        if (!take_operation(operations++, &rule.operations[rule.operation_count]))
            return (nt_cfi_rule){0};
    for (size_t i = 0; i < rule.place_count; i++)
        rule.places[i] = take_place(frame, i == 0 ? (uint8_t)link : preserved[i], i == 0);
    return rule;
}

nt_cfi_rule nt_cfi_read_rule(const nt_elf *elf, const nt_cfi_function *function, uint32_t address) {
    struct excerpt excerpt;
    size_t size = function->entry ? make_excerpt(&excerpt, elf, function->entry) : 0;
    Elf *file = size && elf_version(EV_CURRENT) ? elf_memory((char *)&excerpt, size) : NULL;
    Dwarf_CFI *cfi = file ? dwarf_getcfi_elf(file) : NULL;
    Dwarf_Frame *frame = NULL;
    nt_cfi_rule rule = {0};

    if (cfi && dwarf_cfi_addrframe(cfi, address, &frame) == 0) {
        rule = take_rule(frame, elf->machine);
        free(frame);
    }
    dwarf_cfi_end(cfi);
    elf_end(file);
    return rule;
}

/* Whether the two are saved side by side, as a frame pointer's record has them. */
static bool saves_record(const nt_cfi_rule *rule) {
    const nt_cfi_place *link = &rule->places[0], *fp = &rule->places[1];

    return link->kind == NT_CFI_AT_CFA && fp->kind == NT_CFI_AT_CFA &&
           (int64_t)link->offset - fp->offset == (int64_t)NT_WORD;
}

/* On arm64, GCC sets the frame pointer without saying so. */
bool nt_cfi_keeps_frame_pointer(const nt_cfi_rule *rule, const nt_thread *thread) {
    const nt_cfi_operation *first = &rule->operations[0];

    return saves_record(rule) &&
           (thread->machine == EM_AARCH64 ||
            (rule->operation_count == 1 && first->code == DW_OP_bregx &&
             first->base == thread->fp && (int64_t)first->number + rule->places[1].offset == 0));
}

/* Returns zero if it cannot be worked out. */
static uint64_t compute_cfa(const nt_cfi_rule *rule, const nt_thread *thread,
                            const nt_registers *frame) {
    uint64_t values[NT_CFI_OPERATIONS_MAX];
    size_t count = 0;

    for (size_t i = 0; i < rule->operation_count; i++) {
        const nt_cfi_operation *operation = &rule->operations[i];
        uint64_t number = (uint64_t)(int64_t)operation->number;

        if (operation->code == DW_OP_bregx && frame->values[operation->base]) {
            values[count++] = frame->values[operation->base] + number;
        } else if (operation->code == DW_OP_consts) {
            values[count++] = number;
        } else if (operation->code == DW_OP_plus_uconst && count >= 1) {
            values[count - 1] += number;
        } else if (operation->code == DW_OP_plus && count >= 2) {
            count--;
            values[count - 1] += values[count];
        } else if (operation->code == DW_OP_mul && count >= 2) {
            count--;
            values[count - 1] *= values[count];
        } else if (operation->code != DW_OP_deref || count == 0 ||
                   !nt_thread_read(thread, values[count - 1], &values[count - 1])) {
            return 0;
        }
    }
    return count ? values[count - 1] : 0;
}

static uint64_t value_at(const nt_cfi_place *place, const nt_thread *thread,
                         const nt_registers *frame, uint64_t cfa) {
    uint64_t base = place->kind == NT_CFI_AT_CFA ? cfa : frame->values[place->base];
    uint64_t address = base + (uint64_t)(int64_t)place->offset, word;

    if (place->kind == NT_CFI_SAME)
        return frame->values[place->of];
    if (place->kind == NT_CFI_IN_REGISTER)
        return base;
    if ((place->kind != NT_CFI_AT_CFA && place->kind != NT_CFI_AT_REGISTER) || !base)
        return 0;

    /* An epilogue has popped it, which compilers do not always record. */
    if (address < thread->stack_base)
        return frame->values[place->of];
    return nt_thread_read(thread, address, &word) ? word : 0;
}

bool nt_cfi_step(const nt_cfi_rule *rule, const nt_thread *thread, const nt_registers *frame,
                 nt_registers *caller) {
    uint64_t cfa = compute_cfa(rule, thread, frame);

    /* A walk along arm64's frame pointers loses the stack pointer. This finds it again. */
    if (!frame->values[thread->sp] && frame->values[thread->fp] && saves_record(rule))
        cfa = frame->values[thread->fp] - (uint64_t)(int64_t)rule->places[1].offset;
    if (!cfa || cfa < frame->values[thread->sp])
        return false;
    *caller = (nt_registers){
        .pc = nt_thread_code_address(thread, value_at(&rule->places[0], thread, frame, cfa))};
    for (size_t i = 1; i < rule->place_count; i++)
        caller->values[rule->places[i].of] = value_at(&rule->places[i], thread, frame, cfa);
    caller->values[thread->sp] = cfa;
    return caller->pc;
}
