/* The C library of the test's own process serves as real code, and is read as it is loaded. */
#include <dlfcn.h>

#include "lib/native/cfi.h"
#include "lib/native/follow.h"
#include "lib/native/library.h"
#include "lib/native/path.h"
#include "tests/unit/test.h"

#define STACK_BASE 0x10000000
#define EVERY_FUNCTION 16

static bool read_loaded(void *header, uint64_t position, void *out, size_t size) {
    memcpy(out, (const uint8_t *)header + position, size);
    return true;
}

/* Returns the address in it of gnu_get_libc_version(). */
static uint32_t open_libc(nt_library *library) {
    Dl_info info;

    CHECK(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &info));
    *library = (nt_library){.path = info.dli_fname};
    CHECK_INT(nt_elf_init(&library->elf,
                          (nt_elf_source){read_loaded, info.dli_fbase, (uintptr_t)info.dli_fbase}),
              0);
    return (uint32_t)((uintptr_t)info.dli_saddr - (uintptr_t)info.dli_fbase);
}

TEST(library, one_without_a_file_has_its_build_id_and_exported_names) {
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
    nt_native_function function;
    nt_library libc;
    uint32_t address = open_libc(&libc);

    CHECK(nt_library_find(&libc, address + 4, &function, &name));
    CHECK_TEXT(nt_buf_text(&name), "gnu_get_libc_version");
    CHECK_INT(function.start, address);
    CHECK(function.build_id.size > 0);
    CHECK(nt_library_is_libc(&libc));
}

static bool read_code(void *elf, uint64_t address, void *out, size_t size) {
    return nt_elf_read(elf, address, out, size);
}

static bool is_caller(void *context NT_UNUSED, uint64_t address NT_UNUSED) {
    return true;
}

struct tally {
    size_t tried, found, wrong;
};

static void compare(nt_elf *elf, const nt_cfi_function *function, const nt_thread *thread,
                    struct tally *tally) {
    nt_registers frame = {0}, by_rule, by_code;
    uint8_t bytes[16];
    size_t cost = 0;

    frame.values[thread->sp] = STACK_BASE;
    frame.values[thread->fp] = frame.values[thread->link] = 1;
    for (nt_path path = {.pc = function->start};
         path.pc < function->end && nt_elf_read(elf, path.pc, bytes, sizeof(bytes));) {
        nt_cfi_rule rule = nt_cfi_read_rule(elf, function, (uint32_t)path.pc);
        nt_cursor code = nt_cursor_over(bytes, sizeof(bytes));
        uint64_t target;

        frame.pc = path.pc;
        if ((elf->machine == EM_X86_64 ? nt_path_step_x64 : nt_path_step_arm64)(
                &path, thread, &code, &target) == NT_FLOW_STOP)
            return;
        /* The made-up frame pointer fits no frame that has set it. */
        if (rule.operations[0].base != thread->sp || !nt_cfi_step(&rule, thread, &frame, &by_rule))
            continue;
        tally->tried++;
        if (nt_follow(&(nt_follow_source){read_code, is_caller, elf}, thread, NT_FOLLOW_INTERRUPTED,
                      &frame, &by_code, &cost)) {
            tally->found++;
            tally->wrong += by_code.values[thread->sp] != by_rule.values[thread->sp];
        }
    }
}

/* The few differences are in padding, and in assembly whose information is wrong. */
TEST(follow, finds_the_frames_that_call_frame_information_does) {
    static uint8_t stack[64 * NT_KIB];
    struct tally tally = {0};
    nt_library libc;
    const nt_elf_segment *code = nt_elf_segment_at(&libc.elf, open_libc(&libc));
    nt_thread thread =
        libc.elf.machine == EM_X86_64
            ? (nt_thread){EM_X86_64, NT_X64_SP, NT_X64_FP, NT_X64_LINK, 0, {0}}
            : (nt_thread){EM_AARCH64, NT_ARM64_SP, NT_ARM64_FP, NT_ARM64_LINK, 0, {0}};

    memset(stack, 1, sizeof(stack));
    thread.stack_base = STACK_BASE;
    thread.stack = (nt_span){stack, sizeof(stack)};
    for (uint32_t address = code->address, count = 0; address < code->address + code->size;) {
        nt_cfi_function function = nt_cfi_find_function(&libc.elf, address);

        if (function.entry && ++count % EVERY_FUNCTION == 0)
            compare(&libc.elf, &function, &thread, &tally);
        address = function.end;
    }
    CHECK(tally.tried > 1000);
    CHECK(tally.found > tally.tried * 3 / 4);
    CHECK(tally.wrong < tally.found / 50);
}
