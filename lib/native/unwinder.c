#include "lib/native/unwinder.h"

#include "lib/native/cfi.h"
#include "lib/native/follow.h"
#include "lib/runtime/symbols.h"

#define SITE_BITS 12
#define FRAMED_BITS 14

/*
 * A sample may spend this much on following code. Later samples check the frames that it could not.
 */
#define COST_MAX (4 * NT_FOLLOW_COST_MAX)

/* What differs between the machines. The lists hold DWARF's numbers, and PC for the pc. */
#define PC NT_REGISTERS
struct machine {
    nt_thread thread;
    nt_span sampled;       /* the order of the registers in a sample */
    nt_span saved;         /* and in a signal's frame, */
    uint32_t saved_offset; /* where they begin this far above the stack pointer */
    nt_span signal_return; /* the code that a handler returns to */
};

#define LIST(...)                                                                                  \
    { (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}) }
#define ARM64_ORDER                                                                                \
    LIST(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, \
         25, 26, 27, 28, 29, 30, 31, PC)

static const struct machine x64 = {
    .thread = {.machine = EM_X86_64, .sp = NT_X64_SP, .fp = NT_X64_FP, .link = NT_X64_LINK},
    .sampled = LIST(0, 3, 2, 1, 4, 5, 6, 7, PC, 8, 9, 10, 11, 12, 13, 14, 15),
    .saved = LIST(8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, PC),
    .saved_offset = 40,
    .signal_return = LIST(0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05), /* mov rax, 15; syscall */
};

static const struct machine arm64 = {
    .thread = {.machine = EM_AARCH64, .sp = NT_ARM64_SP, .fp = NT_ARM64_FP, .link = NT_ARM64_LINK},
    .sampled = ARM64_ORDER,
    .saved = ARM64_ORDER,
    .saved_offset = 312,
    .signal_return = LIST(0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4), /* mov x8, 139; svc 0 */
};

/* One address in a library. */
struct site {
    uint64_t key;
    uint32_t address;
    uint32_t function; /* its start */
    bool precedes_signal_return;
    nt_cfi_rule rule;
};

/* In both tables a newer entry takes the place of an older one. */
struct nt_unwinder {
    struct site sites[1 << SITE_BITS];

    /*
     * Return addresses in managed code where the frame pointer serves. If other code has taken the
     * place of one since, that is still the best guess.
     */
    uint64_t framed[1 << FRAMED_BITS];
};

struct walk {
    nt_unwinder *unwinder;
    const nt_unwind_source *source;
    const struct machine *machine;
    nt_thread thread;
    nt_sample_frames *frames;
    size_t cost;

    /* The rest of the kernel's walk, from the first frame pointer that is not in the copy. */
    nt_cursor chain;
    uint64_t chain_fp;
    bool on_chain;

    nt_registers registers; /* of the present frame */
    bool interrupted;       /* Its pc is no return address. */
    bool below_libc;        /* It has called code outside the C library. */
};

enum step {
    STEP_ON,
    STEP_ROOT,
    STEP_CUT,
};

nt_unwinder *nt_unwinder_new(void) {
    return calloc(1, sizeof(nt_unwinder));
}

static uint64_t mix(uint64_t key, uint64_t address) {
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);

    return (key * golden + address) * golden;
}

static const struct site *find_site(const struct walk *walk, const nt_code *code) {
    const nt_library *library = code->library;
    struct site *site =
        &walk->unwinder->sites[mix(library->key, code->address) >> (64 - SITE_BITS)];
    nt_span expected = walk->machine->signal_return;
    uint8_t next[2 * NT_WORD];

    if (site->key == library->key && site->address == code->address)
        return site;

    nt_cfi_function bounds = nt_cfi_find_function(&library->elf, code->address);
    nt_native_function function = {.start = library->base + code->address};
    nt_library_find(library, code->address, &function, NULL);
    *site = (struct site){
        .key = library->key,
        .address = code->address,
        .function = (uint32_t)(function.start - library->base),
        .precedes_signal_return =
            nt_elf_read(&library->elf, (uint64_t)code->address + 1, next, expected.size) &&
            memcmp(next, expected.data, expected.size) == 0,
        .rule = nt_cfi_read_rule(&library->elf, &bounds, code->address),
    };
    return site;
}

static bool read_registers(nt_cursor *cursor, nt_span order, nt_registers *registers) {
    *registers = (nt_registers){0};
    for (size_t i = 0; i < order.size; i++)
        *(order.data[i] == PC ? &registers->pc : &registers->values[order.data[i]]) =
            nt_cursor_u64(cursor);
    return !cursor->failed;
}

/* A frame pointer points at its caller's, and the return address follows. */
static bool read_record(const nt_thread *thread, uint64_t fp, nt_registers *caller) {
    *caller = (nt_registers){0};
    if (!nt_thread_read(thread, fp, &caller->values[thread->fp]) ||
        !nt_thread_read(thread, fp + NT_WORD, &caller->pc))
        return false;
    caller->pc = nt_thread_code_address(thread, caller->pc);

    /* On arm64 the record can be anywhere in its frame. */
    if (thread->machine == EM_X86_64)
        caller->values[thread->sp] = fp + 2 * NT_WORD;
    return true;
}

/*
 * The kernel's walk may have gone astray in code that uses the frame pointer for something else. So
 * it is repeated here, to learn which frame pointer it had come to when it left the copy.
 */
static void find_chain(struct walk *walk, const nt_sample *sample) {
    nt_cursor chain = nt_cursor_over(sample->chain.data, sample->chain.size);
    uint64_t fp = walk->registers.values[walk->thread.fp];
    nt_registers caller;

    while (nt_cursor_u64(&chain) != (uint64_t)PERF_CONTEXT_USER && !chain.failed)
        continue;
    if (nt_cursor_u64(&chain) != walk->registers.pc)
        return;
    for (; read_record(&walk->thread, fp, &caller); fp = caller.values[walk->thread.fp])
        if (nt_thread_code_address(&walk->thread, nt_cursor_u64(&chain)) != caller.pc ||
            chain.failed)
            return;
    walk->chain = chain;
    walk->chain_fp = fp;
}

static bool is_caller(void *context, uint64_t address) {
    const nt_unwind_source *source = ((const struct walk *)context)->source;
    nt_code code;

    return source->find_code(source->context, address - 1, &code);
}

static bool read_code(void *context, uint64_t address, void *out, size_t size) {
    const nt_unwind_source *source = ((const struct walk *)context)->source;

    return source->read(source->context, address, out, size);
}

static enum step go_to(struct walk *walk, const nt_registers *caller) {
    walk->registers = *caller;
    walk->interrupted = false;
    return STEP_ON;
}

static bool can_follow(const struct walk *walk) {
    return walk->registers.values[walk->thread.sp] && walk->cost + NT_FOLLOW_COST_MAX <= COST_MAX;
}

static bool follow(struct walk *walk, bool in_stub, nt_registers *caller) {
    nt_follow_start start = in_stub             ? NT_FOLLOW_IN_STUB
                            : walk->interrupted ? NT_FOLLOW_INTERRUPTED
                                                : NT_FOLLOW_AFTER_CALL;

    return can_follow(walk) &&
           nt_follow(&(nt_follow_source){read_code, is_caller, walk}, &walk->thread, start,
                     &walk->registers, caller, &walk->cost);
}

static enum step step_by_frame_pointer(struct walk *walk) {
    const uint64_t *values = walk->registers.values;
    uint64_t fp = values[walk->thread.fp];
    nt_registers caller = {0};

    if (!walk->on_chain && (!fp || fp < values[walk->thread.sp]))
        return STEP_CUT;
    if (!walk->on_chain && read_record(&walk->thread, fp, &caller))
        return caller.values[walk->thread.fp] == fp ? STEP_CUT : go_to(walk, &caller);
    walk->on_chain |= fp == walk->chain_fp;
    if (!walk->on_chain || !nt_cursor_left(&walk->chain))
        return STEP_CUT;
    caller =
        (nt_registers){.pc = nt_thread_code_address(&walk->thread, nt_cursor_u64(&walk->chain))};
    return go_to(walk, &caller);
}

static void add_frame(struct walk *walk, uint64_t address) {
    walk->frames->addresses[walk->frames->count++] = address;
}

/*
 * The frame pointer alone would skip a caller where a method has not yet set it, has restored it,
 * is too small to need one, or has replaced its slower self in the middle of a loop.
 */
static enum step step_managed(struct walk *walk) {
    const nt_unwind_source *source = walk->source;
    uint64_t pc = walk->registers.pc, fp = walk->registers.values[walk->thread.fp];
    uint64_t start = walk->interrupted ? source->find_start(source->context, pc) : pc;
    uint64_t key = mix(source->process, pc);
    uint64_t *framed = &walk->unwinder->framed[key >> (64 - FRAMED_BITS)];
    nt_registers by_record, caller;
    bool has_record = read_record(&walk->thread, fp, &by_record);
    bool is_doubtful = walk->interrupted || (*framed != key && has_record && can_follow(walk));
    bool found = is_doubtful && follow(walk, !start, &caller);

    if (is_doubtful && !walk->interrupted &&
        (!found || (caller.pc == by_record.pc &&
                    caller.values[walk->thread.fp] == by_record.values[walk->thread.fp])))
        *framed = key;
    if (start || !found)
        add_frame(walk, start ? start : pc);
    walk->below_libc = true;
    return found ? go_to(walk, &caller) : step_by_frame_pointer(walk);
}

static enum step step_from_signal(struct walk *walk) {
    uint64_t sp = walk->registers.values[walk->thread.sp];
    nt_cursor saved = nt_cursor_at(walk->thread.stack, sp - walk->thread.stack_base);

    nt_cursor_take(&saved, walk->machine->saved_offset);
    walk->interrupted = true;
    walk->below_libc = false;
    return read_registers(&saved, walk->machine->saved, &walk->registers) ? STEP_ON : STEP_CUT;
}

static bool chain_goes_on(struct walk *walk) {
    nt_cursor rest = walk->chain;

    return nt_cursor_left(&rest) &&
           is_caller(walk, nt_thread_code_address(&walk->thread, nt_cursor_u64(&rest)));
}

static enum step step_native(struct walk *walk, const nt_code *code) {
    const struct site *site = find_site(walk, code);
    const nt_cfi_rule *rule = &site->rule;
    bool is_libc = nt_library_is_libc(code->library);
    bool has_called_out = is_libc && walk->below_libc;
    nt_registers caller;

    add_frame(walk, code->library->base + site->function);
    walk->below_libc = !is_libc;
    if (site->precedes_signal_return && !walk->interrupted)
        return step_from_signal(walk);
    if (nt_cfi_is_outermost(rule))
        return STEP_ROOT;
    if (rule->operation_count ? nt_cfi_step(rule, &walk->thread, &walk->registers, &caller)
                              : follow(walk, false, &caller))
        return go_to(walk, &caller);
    if (nt_cfi_keeps_frame_pointer(rule, &walk->thread))
        return step_by_frame_pointer(walk);

    /*
     * Threads begin in the C library, which may keep no frame pointer there, nor ever return. Where
     * it has called out and nothing leads further, only its own start-up can be missing.
     */
    if (has_called_out && (walk->on_chain ? !chain_goes_on(walk) : !rule->operation_count))
        return STEP_ROOT;
    return STEP_CUT;
}

void nt_unwind(nt_unwinder *unwinder, const nt_unwind_source *source, const nt_sample *sample,
               nt_sample_frames *frames) {
    nt_cursor registers = nt_cursor_over(sample->registers.data, sample->registers.size);
    const struct machine *machine = source->machine == EM_AARCH64 ? &arm64 : &x64;
    struct walk walk = {.unwinder = unwinder,
                        .source = source,
                        .machine = machine,
                        .thread = machine->thread,
                        .frames = frames,
                        .interrupted = true};
    enum step step =
        read_registers(&registers, machine->sampled, &walk.registers) ? STEP_ON : STEP_CUT;

    walk.thread.stack = sample->stack;
    walk.thread.stack_base = walk.registers.values[walk.thread.sp];
    find_chain(&walk, sample);

    /* A step adds at most one frame, and room is kept for the mark. */
    for (size_t room = NT_SAMPLE_FRAMES_MAX - frames->count; step == STEP_ON && room > 1; room--) {
        nt_code code;

        /* A call can be the last instruction of its function. */
        if (!source->find_code(source->context, walk.registers.pc - !walk.interrupted, &code))
            break;
        step = code.library ? step_native(&walk, &code) : step_managed(&walk);
    }
    if (step != STEP_ROOT)
        add_frame(&walk, NT_ADDRESS_CUT);
}
