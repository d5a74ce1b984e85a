/* The few arm64 instructions that change the flow, the stack pointer, x29 or x30. */
#include "lib/native/path.h"

#define INSTRUCTION_SIZE 4

/* Linkers' veneers and the runtime's stubs jump through these two, and switches never do. */
#define VENEER_REGISTER_LOW 16
#define VENEER_REGISTER_HIGH 17

enum addressing {
    ADDRESS_OFFSET,
    ADDRESS_AFTER = 1,
    ADDRESS_BEFORE = 3
};

static uint32_t bits(uint32_t word, unsigned lowest, unsigned count) {
    return word >> lowest & ((UINT32_C(1) << count) - 1);
}

static int64_t signed_bits(uint32_t word, unsigned lowest, unsigned count) {
    int64_t sign = INT64_C(1) << (count - 1);

    return (bits(word, lowest, count) ^ sign) - sign;
}

/* NULL for a register that is not tracked. Number 31 is the stack pointer only in some places. */
static uint64_t *tracked(nt_path *path, uint32_t number, bool may_be_sp) {
    return number == NT_ARM64_FP                ? &path->fp
           : number == NT_ARM64_LINK            ? &path->link
           : number == NT_ARM64_SP && may_be_sp ? &path->sp
                                                : NULL;
}

/* A load or a store of `count` registers. Only whole general ones are tracked. */
static void transfer(nt_path *path, const nt_thread *thread, uint32_t word, int64_t offset,
                     uint32_t addressing, unsigned count) {
    const uint32_t numbers[] = {bits(word, 0, 5), bits(word, 10, 5)};
    uint64_t *base = tracked(path, bits(word, 5, 5), true);
    uint64_t moved = base ? nt_path_add(*base, offset) : 0;
    uint64_t address = base && addressing == ADDRESS_AFTER ? *base : moved;
    bool is_load = bits(word, 22, 1);

    if (base && (addressing == ADDRESS_AFTER || addressing == ADDRESS_BEFORE))
        *base = moved;
    for (unsigned i = 0; i < count; i++, address = nt_path_add(address, NT_WORD)) {
        uint64_t *value = tracked(path, numbers[i], false);

        if (value && is_load)
            *value = nt_path_load(path, thread, address);
        else if (value)
            nt_path_store(path, address, *value);
    }
}

static void apply(nt_path *path, const nt_thread *thread, uint32_t word) {
    uint64_t *destination = tracked(path, bits(word, 0, 5), true);
    bool is_vector = bits(word, 26, 1);
    uint32_t size = bits(word, 30, 2);

    if ((word & 0xbf800000) == 0x91000000 && destination) { /* add or sub, of a constant */
        const uint64_t *from = tracked(path, bits(word, 5, 5), true);
        int64_t amount = (int64_t)bits(word, 10, 12) << (12 * bits(word, 22, 1));

        *destination = from ? nt_path_add(*from, bits(word, 30, 1) ? -amount : amount) : 0;
    } else if (((word & 0xbfe00000) == 0x8b200000 || (word & 0xff800000) == 0x92000000) &&
               destination) { /* add or sub, of a register; and */
        *destination = 0;
    } else if ((word & 0x3a000000) == 0x28000000) { /* ldp, stp */
        int64_t scale = 4 << (is_vector ? size : size / 2);

        transfer(path, thread, word, signed_bits(word, 15, 7) * scale, bits(word, 23, 2),
                 !is_vector && size == 2 ? 2 : 0);
    } else if ((word & 0x3b200000) == 0x38000000) { /* ldr, str, with a signed offset */
        transfer(path, thread, word, signed_bits(word, 12, 9), bits(word, 10, 2),
                 !is_vector && size == 3 && !bits(word, 23, 1));
    } else if ((word & 0xff800000) == 0xf9000000) { /* ldr, str, with a scaled one */
        transfer(path, thread, word, (int64_t)(bits(word, 10, 12) * NT_WORD), ADDRESS_OFFSET, 1);
    }
}

static uint64_t relative(uint64_t pc, uint32_t word, unsigned lowest, unsigned count) {
    return pc + (uint64_t)(signed_bits(word, lowest, count) * INSTRUCTION_SIZE);
}

nt_flow nt_path_step_arm64(nt_path *path, const nt_thread *thread, nt_cursor *code,
                           uint64_t *target) {
    uint32_t word = nt_cursor_u32(code), through = bits(word, 5, 5);
    uint64_t pc = path->pc;

    path->pc += INSTRUCTION_SIZE;
    if ((word & 0xfc000000) == 0x14000000) { /* b */
        *target = relative(pc, word, 0, 26);
        return NT_FLOW_JUMP;
    }
    if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) { /* b.cond, cbz */
        *target = relative(pc, word, 5, 19);
        return NT_FLOW_BRANCH;
    }
    if ((word & 0x7e000000) == 0x36000000) { /* tbz */
        *target = relative(pc, word, 5, 14);
        return NT_FLOW_BRANCH;
    }
    if (word == 0xd65f03c0 || (word & 0xfffffbff) == 0xd65f0bff) /* ret, retaa */
        return NT_FLOW_LEAVE;
    if ((word & 0xfe9f0000) == 0xd61f0000 && !bits(word, 21, 1)) /* br, and ret to another */
        return through == VENEER_REGISTER_LOW || through == VENEER_REGISTER_HIGH ? NT_FLOW_LEAVE
                                                                                 : NT_FLOW_INDIRECT;
    if ((word & 0xffe00000) == 0xd4200000 || !bits(word, 16, 16)) /* brk, udf */
        return NT_FLOW_STOP;
    if ((word & 0xfc000000) == 0x94000000 || (word & 0xfeff0000) == 0xd63f0000) /* bl, blr */
        return NT_FLOW_CALL;
    apply(path, thread, word);
    return NT_FLOW_ON;
}
