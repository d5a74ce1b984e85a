/* What the inspector reads for CPU samples: libraries, stacks, code and the kernel's symbols. */
#include "lib/native/kernel.h"
#include "lib/native/unwinder.h"
#include "lib/runtime/symbols.h"
#include "tests/fuzz/fuzz.h"

#define LOADED_AT UINT64_C(0x7f0000000000)
#define MANAGED UINT64_C(0x7f1000000000)
#define STACK UINT64_C(0x7ffc00000000)

#define STEPS_MAX 32
#define STACK_WORDS 64

struct process {
    nt_span bytes; /* They are both the library and the managed code. */
    nt_library library;
};

static bool read_file(void *context, uint64_t position, void *out, size_t size) {
    nt_cursor cursor = nt_cursor_at(((const struct process *)context)->bytes, position);

    nt_cursor_copy(&cursor, out, size);
    return !cursor.failed;
}

static bool find_code(void *context, uint64_t address, nt_code *code) {
    const struct process *process = context;

    *code = (nt_code){0};
    if (address - LOADED_AT < process->bytes.size &&
        nt_elf_code_address(&process->library.elf, address - LOADED_AT, &code->address))
        code->library = &process->library;
    return code->library || address - MANAGED < process->bytes.size;
}

/* Zeros follow the code, so that a small input can be read too. */
static bool read_code(void *context, uint64_t address, void *out, size_t size) {
    nt_cursor cursor = nt_cursor_at(((const struct process *)context)->bytes, (uint32_t)address);

    memset(out, 0, size);
    nt_cursor_copy(&cursor, out, NT_MIN(size, nt_cursor_left(&cursor)));
    return !cursor.failed;
}

static uint64_t find_start(void *context NT_UNUSED, uint64_t address) {
    return address % 3 ? address : 0;
}

/* Two bytes from the end of the input stand for a word that is likely to lead somewhere. */
static uint64_t word_at(nt_span input, size_t index) {
    static const uint64_t bases[] = {LOADED_AT, MANAGED, STACK, 0};
    nt_cursor cursor = nt_cursor_at(input, input.size - 2 * (index + 1));
    uint16_t value = nt_cursor_u16(&cursor);

    return bases[value % NT_COUNT(bases)] + value / NT_COUNT(bases);
}

static void unwind(nt_unwinder *unwinder, struct process *process, uint64_t pc) {
    bool is_x64 = process->library.elf.machine == EM_X86_64;
    uint64_t registers[33], stack[STACK_WORDS], chain[8] = {(uint64_t)PERF_CONTEXT_USER, pc};
    nt_sample_frames frames = {0};
    size_t used = 0;
    nt_code code;

    for (size_t i = 0; i < NT_COUNT(registers); i++)
        registers[i] = word_at(process->bytes, used++);
    for (size_t i = 0; i < NT_COUNT(stack); i++)
        stack[i] = word_at(process->bytes, used++);
    for (size_t i = 2; i < NT_COUNT(chain); i++)
        chain[i] = word_at(process->bytes, used++);
    registers[is_x64 ? 7 : 31] = STACK;
    registers[is_x64 ? 8 : 32] = pc;
    nt_unwind(unwinder,
              &(nt_unwind_source){find_code, read_code, find_start, process, process->library.key,
                                  process->library.elf.machine},
              &(nt_sample){.chain = {(uint8_t *)chain, sizeof(chain)},
                           .registers = {(uint8_t *)registers, sizeof(registers)},
                           .stack = {(uint8_t *)stack, sizeof(stack)}},
              &frames);
    REQUIRE(frames.count > 0 && frames.count <= NT_SAMPLE_FRAMES_MAX);
    for (size_t i = 0; i < frames.count; i++) {
        uint64_t address = frames.addresses[i];

        REQUIRE(address - NT_LIBRARY_FIRST < NT_LIBRARY_SPAN ||
                find_code(process, address, &code) || find_code(process, address - 1, &code) ||
                (address == NT_ADDRESS_CUT && i + 1 == frames.count));
    }
}

static void require_function(const nt_native_function *function, uint64_t address, nt_span name) {
    REQUIRE(function->mapping_start <= function->start && function->start <= address);
    REQUIRE(address < function->end && function->end <= function->mapping_end);
    REQUIRE(name.size > 0);
}

FUZZ(native) {
    static nt_unwinder *unwinder;
    static uint64_t keys;
    struct process process = {input, {.base = NT_LIBRARY_FIRST, .path = "/lib/libc.so.6"}};
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
    nt_cursor record = nt_cursor_over(input.data, input.size);
    nt_native_function function;
    nt_sample sample;
    uint32_t address;

    unwinder = unwinder ?: nt_unwinder_new();
    nt_sample_read(&sample, &record);
    for (uint64_t loaded_at = 0; loaded_at <= LOADED_AT; loaded_at += LOADED_AT) {
        process.library.key = ++keys;
        if (nt_elf_init(&process.library.elf, (nt_elf_source){read_file, &process, loaded_at}) < 0)
            return;
        nt_elf_put_debug_link(&process.library.elf, &name, &address);

        /* The entry point says where to begin, so a seed can point at its code. */
        nt_cursor entry = nt_cursor_at(input, offsetof(Elf64_Ehdr, e_entry));
        uint64_t offset = nt_cursor_u16(&entry);
        for (size_t i = 0; i < STEPS_MAX; i++, offset += 4 * (1 + i % 3)) {
            nt_buf_clear(&name);
            if (nt_elf_code_address(&process.library.elf, offset, &address) &&
                nt_library_find(&process.library, address, &function, &name))
                require_function(&function, NT_LIBRARY_FIRST + address, nt_buf_span(&name));
            unwind(unwinder, &process, (loaded_at ? MANAGED : LOADED_AT) + offset);
        }
    }
}

FUZZ(kallsyms) {
    NT_CLEANUP(nt_kernel_deinit) nt_kernel kernel = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
    nt_native_function function;
    bool is_lasting;

    for (nt_cursor lines = nt_cursor_over(input.data, input.size); nt_cursor_left(&lines);)
        REQUIRE(nt_kernel_add_line(&kernel, nt_cursor_until(&lines, '\n')) != -ENOMEM);
    nt_kernel_finish(&kernel);
    for (nt_cursor lines = nt_cursor_over(input.data, input.size); nt_cursor_left(&lines);) {
        char *line = fuzz_text(nt_cursor_until(&lines, '\n'));
        uint64_t address = strtoull(line, NULL, 16) + strlen(line);
        uint64_t rebased = nt_kernel_rebase(&kernel, address, &is_lasting);

        free(line);
        nt_buf_clear(&name);
        nt_kernel_find(&kernel, address, &function, &name);
        REQUIRE(rebased >= NT_KERNEL_UNKNOWN && nt_kernel_find(&kernel, rebased, &function, &name));
        require_function(&function, rebased, nt_buf_span(&name));
    }
}
