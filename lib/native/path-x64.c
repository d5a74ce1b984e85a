/*
 * Finds the length of any x86-64 instruction, and applies those that change the flow, rsp or rbp.
 */
#include "lib/native/path.h"

/*
 * What follows each opcode, in rows of sixteen:
 *
 *     .  nothing       b  one byte              z  two or four bytes    v  two, four or eight
 *     m  a ModRM       B  a ModRM and a byte    Z  a ModRM and `z`      q  eight bytes
 *     p  It is a prefix.                        x  It traps, or compilers do not use it.
 */
/* clang-format off */
static const char one_byte[] =
    "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
    "xxxxxxxxxxxxxxxx" "................" "xxxmppppzZbBxxxx" "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm" "..........x....." "qqqq....bz......" "bbbbbbbbvvvvvvvv"
    "BBx.xxBZx.xxxxxx" "mmmmxxx.mmmmmmmm" "bbbbxxxxzzxbxxxx" "pxppx.mm..xx..mm";
static const char two_bytes[] =
    "mmmmx.xxxxxxxmxx" "mmmmmmmmmmmmmmmm" "xxxxxxxxmmmmmmmm" "x.x.xxxxxxxxxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
    "zzzzzzzzzzzzzzzz" "mmmmmmmmmmmmmmmm" "xx.mBmxxxxxmBmmm" "mmmmmmmmmxBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmx";
/* clang-format on */

enum map {
    MAP_PLAIN,
    MAP_0F,
    MAP_0F38,
    MAP_0F3A
};

enum {
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8
};

/* Registers go by their numbers in instructions here. */
enum {
    RSP = 4,
    RBP = 5,
    OTHER_BASE = 16
};

struct instruction {
    unsigned map, rex;
    uint8_t opcode;
    bool is_vector; /* It has a VEX or EVEX prefix. */
    bool is_short;  /* It has the prefix for 16 bits. */

    bool in_memory;       /* Its second operand is. */
    bool from_pc;         /* That is at a distance from the instruction. */
    unsigned reg, base;   /* the first operand; the second, or the one register in its address */
    int64_t displacement; /* of that address */
    int64_t immediate;
};

static int64_t take_signed(nt_cursor *code, size_t size) {
    return size == 1   ? (int8_t)nt_cursor_u8(code)
           : size == 2 ? (int16_t)nt_cursor_u16(code)
           : size == 4 ? (int32_t)nt_cursor_u32(code)
           : size == 8 ? (int64_t)nt_cursor_u64(code)
                       : 0;
}

/* Reads the prefixes and the opcode. Returns the letter for what follows. */
static char take_opcode(nt_cursor *code, struct instruction *in) {
    uint8_t byte = nt_cursor_u8(code);

    for (; one_byte[byte] == 'p'; byte = nt_cursor_u8(code))
        in->is_short |= byte == 0x66;
    if ((byte & 0xf0) == 0x40) {
        in->rex = byte;
        byte = nt_cursor_u8(code);
    }
    if (byte == 0xc5 || byte == 0xc4 || byte == 0x62) { /* the two forms of VEX, and EVEX */
        uint8_t first = nt_cursor_u8(code);

        in->is_vector = true;
        in->map = byte == 0xc5 ? MAP_0F : first & 7;
        nt_cursor_take(code, byte == 0xc5 ? 0 : byte == 0xc4 ? 1 : 2);
        byte = nt_cursor_u8(code);
    } else if (byte == 0x0f) {
        byte = nt_cursor_u8(code);
        in->map = byte == 0x38 ? MAP_0F38 : byte == 0x3a ? MAP_0F3A : MAP_0F;
        if (in->map != MAP_0F)
            byte = nt_cursor_u8(code);
    }
    in->opcode = byte;
    if (in->map == MAP_PLAIN)
        return (char)(in->is_vector ? 'x' : one_byte[byte]);
    return (char)(in->map == MAP_0F ? two_bytes[byte] : in->map == MAP_0F3A ? 'B' : 'm');
}

static void take_operands(nt_cursor *code, struct instruction *in) {
    uint8_t modrm = nt_cursor_u8(code);
    unsigned mode = modrm >> 6, base = modrm & 7;
    bool is_indexed = false;

    in->reg = (modrm >> 3 & 7) | (in->rex & REX_R ? 8 : 0);
    in->in_memory = mode != 3;
    in->from_pc = mode == 0 && base == RBP;
    if (in->in_memory && base == RSP) {
        uint8_t sib = nt_cursor_u8(code);

        is_indexed = (sib >> 3 & 7) != RSP || (in->rex & REX_X);
        base = sib & 7;
    }

    bool lacks_base = mode == 0 && base == RBP;
    in->base = is_indexed || lacks_base ? OTHER_BASE : base | (in->rex & REX_B ? 8 : 0);
    in->displacement = take_signed(code, mode == 1 ? 1 : mode == 2 || lacks_base ? 4 : 0);
}

static bool decode(nt_cursor *code, struct instruction *in) {
    char shape = take_opcode(code, in);
    size_t word = in->is_short && !(in->rex & REX_W) ? 2 : 4, size = 0;

    if (shape == 'm' || shape == 'B' || shape == 'Z')
        take_operands(code, in);

    /* Of the groups F6 and F7, only `test` has a constant. */
    if (in->map == MAP_PLAIN && (in->opcode | 1) == 0xf7 && in->reg % 8 < 2)
        shape = in->opcode == 0xf6 ? 'B' : 'Z';
    if (shape == 'b' || shape == 'B')
        size = 1;
    else if (shape == 'q' || (shape == 'v' && (in->rex & REX_W)))
        size = 8;
    else if (shape == 'z' || shape == 'Z' || shape == 'v')
        size = word;
    in->immediate = take_signed(code, size);
    return shape != 'x' && shape != 'p';
}

static uint64_t *tracked(nt_path *path, unsigned number) {
    return number == RSP ? &path->sp : number == RBP ? &path->fp : NULL;
}

static void push_or_pop(nt_path *path, const nt_thread *thread, bool is_push, unsigned number) {
    if (is_push)
        path->sp = nt_path_add(path->sp, -(int64_t)NT_WORD);
    if (is_push && number == RBP)
        nt_path_store(path, path->sp, path->fp);
    else if (number == RBP)
        path->fp = nt_path_load(path, thread, path->sp);
    if (!is_push)
        path->sp = number == RSP ? 0 : nt_path_add(path->sp, NT_WORD);
}

/* A function that puts anything else in rbp restores it in one of these ways before it returns. */
static void move_or_add(nt_path *path, const nt_thread *thread, const struct instruction *in) {
    uint64_t *reg = tracked(path, in->reg), *base = tracked(path, in->base);
    uint64_t address = base && in->in_memory ? nt_path_add(*base, in->displacement) : 0;
    uint64_t *other = in->in_memory ? NULL : base;
    unsigned group = in->reg % 8;

    if (in->opcode == 0x8d && reg) /* lea */
        *reg = address;
    else if (in->opcode == 0x8b && reg) /* mov, to the first */
        *reg = other ? *other : nt_path_load(path, thread, address);
    else if (in->opcode == 0x89 && other) /* mov, to the second */
        *other = reg ? *reg : 0;
    else if (in->opcode == 0x89 && reg)
        nt_path_store(path, address, *reg);
    else if ((in->opcode | 2) == 0x83 && other && group != 7) /* with a constant, but for cmp */
        *other = group == 0   ? nt_path_add(*other, in->immediate)
                 : group == 5 ? nt_path_add(*other, -in->immediate)
                              : 0;
    else if ((in->opcode & 0xc7) == 0x01 && in->opcode != 0x39 && other) /* add and so on */
        *other = 0;
    else if ((in->opcode & 0xc7) == 0x03 && in->opcode != 0x3b && reg)
        *reg = 0;
}

nt_flow nt_path_step_x64(nt_path *path, const nt_thread *thread, nt_cursor *code,
                         uint64_t *target) {
    const uint8_t *start = code->at;
    struct instruction in = {.reg = OTHER_BASE, .base = OTHER_BASE};

    if (!decode(code, &in))
        return NT_FLOW_STOP;
    path->pc += (uint64_t)(code->at - start);
    *target = path->pc + (uint64_t)in.immediate;
    if (in.map != MAP_PLAIN)
        return in.map == MAP_0F && !in.is_vector && (in.opcode & 0xf0) == 0x80 ? NT_FLOW_BRANCH
                                                                               : NT_FLOW_ON;

    uint8_t opcode = in.opcode;
    unsigned group = opcode == 0xff ? in.reg % 8 : 0;
    if (opcode == 0xc3) /* ret */
        return NT_FLOW_LEAVE;
    if (opcode == 0xe9 || opcode == 0xeb) /* jmp */
        return NT_FLOW_JUMP;
    if ((opcode & 0xf0) == 0x70 || (opcode & 0xfc) == 0xe0) /* jcc, loop */
        return NT_FLOW_BRANCH;

    /* A switch never jumps through one fixed pointer, and the JIT marks its tail calls. */
    if (group == 4)
        return in.from_pc || (in.rex & REX_W) ? NT_FLOW_LEAVE : NT_FLOW_INDIRECT;

    if (opcode == 0xe8 || group == 2)
        return NT_FLOW_CALL;

    if ((opcode & 0xf0) == 0x50) { /* push and pop, of a register */
        push_or_pop(path, thread, opcode < 0x58, (opcode & 7) | (in.rex & REX_B ? 8 : 0));
    } else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
               group == 6) { /* other pushes */
        push_or_pop(path, thread, true, OTHER_BASE);
    } else if (opcode == 0x8f || opcode == 0x9d) { /* other pops */
        push_or_pop(path, thread, false, OTHER_BASE);
    } else if (opcode == 0xc9) { /* leave */
        path->sp = path->fp;
        push_or_pop(path, thread, false, RBP);
    } else if (in.rex & REX_W) {
        move_or_add(path, thread, &in);
    }
    return NT_FLOW_ON;
}
