/* Each test lays out code and a stack by hand. The stack pointer is at STACK. */
#include "lib/base/array.h"
#include "lib/native/thread.h"
#include "lib/native/unwinder.h"
#include "lib/runtime/symbols.h"
#include "tests/unit/lib/native/toy.h"
#include "tests/unit/test.h"

#define STACK UINT64_C(0x7ffc00000000)
#define AT(word) (STACK + NT_WORD * (word))
#define LIBRARY UINT64_C(0x7f0000000000)
#define LIBC UINT64_C(0x7f1000000000)
#define MANAGED UINT64_C(0x7f2000000000)
#define METHOD_SIZE 64
#define METHODS_MAX 16
#define JUNK UINT64_C(0x1234)

#define NO_RULES ((nt_span){0})
#define WORDS(...)                                                                                 \
    ((nt_span){(const uint8_t *)(const uint32_t[]){__VA_ARGS__},                                   \
               sizeof((const uint32_t[]){__VA_ARGS__})})
#define STACK_OF(s, ...)                                                                           \
    set_stack(s, (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}))

/* push rbp; mov rbp, rsp; call; pop rbp; ret */
#define FRAMED BYTES("\x55\x48\x89\xe5\xe8\0\0\0\0\x5d\xc3")
#define FRAMED_RULES BYTES("\x41\x0e\x10\x86\x02\x43\x0d\x06\x46\x0c\x07\x08")
#define FRAMED_RETURN 9

/* push rbp; call; pop rbp; ret */
#define UNFRAMED BYTES("\x55\xe8\0\0\0\0\x5d\xc3")
#define UNFRAMED_RULES BYTES("\x41\x0e\x10\x86\x02\x46\x0e\x08")
#define UNFRAMED_RETURN 6

/* stp x29, x30, [sp, -32]!; mov x29, sp; bl; ldp x29, x30, [sp], 32; ret */
#define ARM64_FRAMED WORDS(0xa9be7bfd, 0x910003fd, 0x94000000, 0xa8c27bfd, 0xd65f03c0)
#define ARM64_RULES BYTES("\x44\x2d\x0e\x20\x9d\x04\x9e\x03") /* The return address is signed. */
#define ARM64_RETURN 12

struct scene {
    uint16_t machine;
    nt_unwinder *unwinder;
    toy library, libc;
    const char *methods[METHODS_MAX]; /* NULL for a stub */
    uint8_t code[METHODS_MAX + 8][METHOD_SIZE];
    size_t method_count;
    uint64_t root; /* a return address in the outermost function */

    uint64_t fp, link, rax;
    uint64_t stack[512];
    size_t stack_size;
    NT_ARRAY(uint64_t) chain;
    nt_buf text;
};

static void scene_free(struct scene **s) {
    free((*s)->unwinder);
    free((*s)->chain.items);
    nt_buf_deinit(&(*s)->text);
    free(*s);
}

static struct scene *scene_new(uint16_t machine) {
    struct scene *s = calloc(1, sizeof(*s));

    if (!s)
        abort();
    s->machine = machine;
    s->unwinder = nt_unwinder_new();
    toy_init(&s->library, machine, "/lib/libtoy.so");
    toy_init(&s->libc, machine, "/lib/ld-musl-x86_64.so.1");
    s->root = LIBRARY + 4 +
              toy_add(&s->library, "root", BYTES("\xcc\xcc\xcc\xcc"),
                      machine == EM_X86_64 ? BYTES("\x07\x10") : BYTES("\x07\x1e"));
    return s;
}

static uint64_t add_method(struct scene *s, const char *name, nt_span code) {
    memcpy(s->code[s->method_count], code.data, code.size);
    s->methods[s->method_count] = name;
    return MANAGED + METHOD_SIZE * s->method_count++;
}

static void set_stack(struct scene *s, const uint64_t *words, size_t size) {
    memcpy(s->stack, words, size);
    s->stack_size = size;
}

static bool find_code(void *context, uint64_t address, nt_code *code) {
    struct scene *s = context;

    *code = (nt_code){.address = (uint32_t)address};
    if (address - LIBRARY < sizeof(toy_file))
        code->library = &s->library.library;
    else if (address - LIBC < sizeof(toy_file))
        code->library = &s->libc.library;
    else
        return address - MANAGED < s->method_count * METHOD_SIZE;
    return true;
}

static bool read_code(void *context, uint64_t address, void *out, size_t size) {
    struct scene *s = context;
    nt_cursor cursor =
        address >= MANAGED
            ? nt_cursor_at((nt_span){s->code[0], sizeof(s->code)}, address - MANAGED)
            : nt_cursor_at((nt_span){(uint8_t *)(address >= LIBC ? &s->libc : &s->library),
                                     sizeof(toy_file)},
                           (uint32_t)address);

    memset(out, 0, size);
    nt_cursor_copy(&cursor, out, NT_MIN(size, nt_cursor_left(&cursor)));
    return !cursor.failed;
}

static uint64_t find_start(void *context, uint64_t address) {
    const struct scene *s = context;

    return s->methods[(address - MANAGED) / METHOD_SIZE] ? address - address % METHOD_SIZE : 0;
}

/* Returns the names of the frames, innermost first. */
static const char *unwind(struct scene *s, uint64_t pc) {
    const uint64_t x64[17] = {s->rax, [6] = s->fp, STACK, pc};
    const uint64_t arm64[33] = {[29] = s->fp, s->link, STACK, pc};
    nt_sample sample = {
        .chain = {(const uint8_t *)s->chain.items, s->chain.count * NT_WORD},
        .registers = s->machine == EM_X86_64 ? (nt_span){(const uint8_t *)x64, sizeof(x64)}
                                             : (nt_span){(const uint8_t *)arm64, sizeof(arm64)},
        .stack = {(const uint8_t *)s->stack, s->stack_size},
    };
    nt_sample_frames frames = {0};
    nt_native_function function;

    nt_unwind(s->unwinder, &(nt_unwind_source){find_code, read_code, find_start, s, 1, s->machine},
              &sample, &frames);
    nt_buf_clear(&s->text);
    for (size_t i = 0; i < frames.count; i++) {
        uint64_t address = frames.addresses[i];
        const toy *t = address >= s->libc.library.base ? &s->libc : &s->library;

        nt_buf_put_text(&s->text, i ? " " : "");
        if (address == NT_ADDRESS_CUT)
            nt_buf_put_text(&s->text, "cut");
        else if (address < NT_LIBRARY_FIRST)
            nt_buf_put_text(&s->text, s->methods[(address - MANAGED) / METHOD_SIZE] ?: "stub");
        else
            CHECK(nt_library_find(&t->library, (uint32_t)address, &function, &s->text) &&
                  function.start == address);
    }
    return nt_buf_text(&s->text);
}

static void set_chain(struct scene *s, const uint64_t *addresses, size_t count) {
    s->chain.count = 0;
    CHECK(NT_ARRAY_PUSH(&s->chain, (uint64_t)PERF_CONTEXT_USER));
    for (size_t i = 0; i < count; i++)
        CHECK(NT_ARRAY_PUSH(&s->chain, addresses[i]));
}

TEST(unwinder, a_method_has_its_caller_at_every_instruction) {
    NT_CLEANUP(scene_free) struct scene *s = scene_new(EM_X86_64);
    uint64_t leaf = add_method(s, "Leaf", FRAMED);
    uint64_t caller = add_method(s, "Caller", FRAMED) + FRAMED_RETURN;

    s->fp = AT(1);
    STACK_OF(s, caller, 0, s->root);
    CHECK_TEXT(unwind(s, leaf), "Leaf Caller root");
    CHECK_TEXT(unwind(s, leaf + FRAMED_RETURN + 1), "Leaf Caller root");
    s->fp = AT(2);
    STACK_OF(s, AT(2), caller, 0, s->root);
    CHECK_TEXT(unwind(s, leaf + 1), "Leaf Caller root");
    s->fp = AT(0);
    CHECK_TEXT(unwind(s, leaf + 4), "Leaf Caller root");
}

TEST(unwinder, a_stub_counts_as_its_caller_and_a_method_without_a_frame_hides_none) {
    NT_CLEANUP(scene_free) struct scene *s = scene_new(EM_X86_64);
    uint64_t stub = add_method(s, NULL, BYTES("\x48\x8b\x07\xff\xe0")); /* mov; jmp rax */
    uint64_t small = add_method(s, "Small", BYTES("\x50\xe8\0\0\0\0\x48\x83\xc4\x08\xc3")) + 6;
    uint64_t caller = add_method(s, "Caller", FRAMED) + FRAMED_RETURN;

    s->fp = AT(3);
    STACK_OF(s, small, JUNK, caller, 0, s->root);
    CHECK_TEXT(unwind(s, stub), "Small Caller root");
    CHECK_TEXT(unwind(s, stub), "Small Caller root");
}

TEST(unwinder, a_switch_is_not_taken_for_a_way_out) {
    NT_CLEANUP(scene_free) struct scene *s = scene_new(EM_X86_64);
    uint64_t leaf = add_method(s, "Leaf", BYTES("\xff\xe0"));
    uint64_t stale = add_method(s, "Stale", FRAMED) + FRAMED_RETURN;

    s->fp = AT(1);
    STACK_OF(s, stale, 0, s->root);
    CHECK_TEXT(unwind(s, leaf), "Leaf root");
}

TEST(unwinder, a_library_gives_back_the_frame_pointer_that_it_has_used) {
    NT_CLEANUP(scene_free) struct scene *s = scene_new(EM_X86_64);
    uint64_t hash = LIBRARY + toy_add(&s->library, "hash", UNFRAMED, UNFRAMED_RULES);
    uint64_t caller = add_method(s, "Caller", BYTES("\x90\xeb\xfe")) + 1; /* It never returns. */

    s->fp = JUNK;
    STACK_OF(s, AT(2), caller, 0, s->root);
    CHECK_TEXT(unwind(s, hash + 1), "hash Caller root");

    /* After the pop, its rule still names the place where the frame pointer was. */
    s->fp = AT(1);
    STACK_OF(s, caller, 0, s->root);
    CHECK_TEXT(unwind(s, hash + UNFRAMED_RETURN + 1), "hash Caller root");
}

TEST(unwinder, a_frame_may_be_found_by_an_expression) {
    NT_CLEANUP(scene_free) struct scene *s = scene_new(EM_X86_64);
    /* The CFA is 8 more than the word at rsp + 8 + rax * 8, as in OpenSSL's multiplication. */
    uint64_t multiply = LIBRARY + toy_add(&s->library, "multiply", BYTES("\xcc"),
                                          BYTES("\x0f\x0a\x77\x08\x70\0\x38\x1e\x22\x06\x23\x08"));

    s->rax = 1;
    STACK_OF(s, JUNK, JUNK, AT(4), JUNK, s->root);
    CHECK_TEXT(unwind(s, multiply), "multiply root");
}

TEST(unwinder, musl_is_unwound_without_information_down_to_the_start_of_a_thread) {
    NT_CLEANUP(scene_free) struct scene *s = scene_new(EM_X86_64);
    uint64_t start =
        LIBC + toy_add(&s->libc, "start",
                       BYTES("\x50\xff\xd0\xe8\0\0\0\0\x90\x90\x90\x90\x90\x90\x90\x90"), NO_RULES);
    uint64_t read = LIBC + toy_add(&s->libc, "read", UNFRAMED, NO_RULES);
    uint64_t caller = add_method(s, "Caller", FRAMED) + FRAMED_RETURN;

    /* The last call of `start` never returns, and `read` follows it. */
    s->fp = JUNK;
    STACK_OF(s, AT(2), caller, 0, start + 3, caller, 0, s->root);
    CHECK_TEXT(unwind(s, read + 1), "read Caller start");
}

TEST(unwinder, a_signal_leads_to_the_instruction_that_it_interrupted) {
    NT_CLEANUP(scene_free) struct scene *s = scene_new(EM_X86_64);
    uint64_t handler = LIBRARY + toy_add(&s->library, "handler", FRAMED, FRAMED_RULES);
    uint64_t restore =
        LIBC + toy_add(&s->libc, "restore", BYTES("\x90\x48\xc7\xc0\x0f\0\0\0\x0f\x05"), NO_RULES);
    uint64_t leaf = add_method(s, "Leaf", FRAMED);

    STACK_OF(s, restore + 1, [21] = AT(30), leaf, [30] = s->root);
    CHECK_TEXT(unwind(s, handler), "handler restore Leaf root");
}

TEST(unwinder, the_kernels_walk_goes_on_where_the_copy_ends_only_if_it_came_the_same_way) {
    NT_CLEANUP(scene_free) struct scene *s = scene_new(EM_X86_64);
    uint64_t hash = LIBRARY + toy_add(&s->library, "hash", UNFRAMED, UNFRAMED_RULES) + 1;
    uint64_t run = LIBRARY + toy_add(&s->library, "run", FRAMED, FRAMED_RULES) + FRAMED_RETURN;
    uint64_t inner = add_method(s, "Inner", FRAMED) + FRAMED_RETURN;
    uint64_t outer = add_method(s, "Outer", FRAMED) + FRAMED_RETURN;

    s->fp = AT(2);
    STACK_OF(s, AT(2), inner, AT(900), outer);
    set_chain(s, (uint64_t[]){hash, outer, run, s->root}, 4);
    CHECK_TEXT(unwind(s, hash), "hash Inner Outer run root");

    /* It has reached its limit. */
    set_chain(s, (uint64_t[]){hash, outer, run}, 3);
    CHECK_TEXT(unwind(s, hash), "hash Inner Outer run cut");

    /* It comes to a function that keeps no frame pointer, and so skips that one's caller. */
    set_chain(s, (uint64_t[]){hash, outer, hash + 5, s->root}, 4);
    CHECK_TEXT(unwind(s, hash), "hash Inner Outer hash cut");

    /* It began with something that was no frame pointer. */
    s->fp = AT(700);
    set_chain(s, (uint64_t[]){hash, run, s->root}, 3);
    CHECK_TEXT(unwind(s, hash), "hash Inner Outer cut");
}

TEST(unwinder, what_is_no_code_never_leaves_it) {
    NT_CLEANUP(scene_free) struct scene *s = scene_new(EM_X86_64);
    uint64_t leaf = add_method(s, "Leaf", FRAMED);

    s->fp = AT(0);
    STACK_OF(s, AT(2), JUNK, 0, s->root);
    CHECK_TEXT(unwind(s, leaf + 4), "Leaf cut");
    CHECK_TEXT(unwind(s, JUNK), "cut");
}

TEST(unwinder, a_stack_of_too_many_frames_is_cut) {
    NT_CLEANUP(scene_free) struct scene *s = scene_new(EM_X86_64);
    uint64_t self = LIBRARY + toy_add(&s->library, "f", BYTES("\xcc\xcc"), BYTES("")) + 1;

    for (size_t i = 0; i < NT_COUNT(s->stack); i++)
        s->stack[i] = self;
    s->stack_size = sizeof(s->stack);
    CHECK_INT(strlen(unwind(s, self)), strlen("f ") * (NT_SAMPLE_FRAMES_MAX - 1) + strlen("cut"));
}

TEST(unwinder, on_arm64_a_method_has_its_caller_at_every_instruction) {
    NT_CLEANUP(scene_free) struct scene *s = scene_new(EM_AARCH64);
    uint64_t leaf = add_method(s, "Leaf", ARM64_FRAMED);
    uint64_t stub = add_method(s, NULL, WORDS(0xd61f0160)); /* br x11 */
    uint64_t caller = add_method(s, "Caller", ARM64_FRAMED) + ARM64_RETURN;

    s->fp = AT(0);
    s->link = caller;
    STACK_OF(s, 0, s->root, JUNK, JUNK);
    CHECK_TEXT(unwind(s, leaf), "Leaf Caller root");
    CHECK_TEXT(unwind(s, leaf + 16), "Leaf Caller root");
    CHECK_TEXT(unwind(s, stub), "Caller root");

    /* The link is now that of its own call. */
    s->link = leaf + ARM64_RETURN;
    STACK_OF(s, AT(4), caller, JUNK, JUNK, 0, s->root, JUNK, JUNK);
    CHECK_TEXT(unwind(s, leaf + ARM64_RETURN), "Leaf Caller root");
}

TEST(unwinder, on_arm64_a_library_is_unwound_below_and_above_managed_code) {
    NT_CLEANUP(scene_free) struct scene *s = scene_new(EM_AARCH64);
    const uint64_t signature = UINT64_C(0x2a) << 48;
    uint64_t copy = LIBRARY + toy_add(&s->library, "copy", WORDS(0xd65f03c0), BYTES(""));
    uint64_t run = LIBRARY + toy_add(&s->library, "run", ARM64_FRAMED, ARM64_RULES) + ARM64_RETURN;

    s->link = add_method(s, "Caller", WORDS(0x94000000, 0x14000000)) + 4; /* It never returns. */
    s->fp = AT(0);
    STACK_OF(s, AT(6), run, [6] = 0, s->root | signature, JUNK, JUNK);
    CHECK_TEXT(unwind(s, copy), "copy Caller run root");
}

TEST(unwinder, on_arm64_a_signal_leads_to_the_instruction_that_it_interrupted) {
    NT_CLEANUP(scene_free) struct scene *s = scene_new(EM_AARCH64);
    uint64_t handler = LIBRARY + toy_add(&s->library, "handler", WORDS(0xd65f03c0), BYTES(""));
    uint64_t restore =
        LIBC + toy_add(&s->libc, "restore", WORDS(0xd503201f, 0xd2801168, 0xd4000001), NO_RULES);
    uint64_t leaf = add_method(s, "Leaf", ARM64_FRAMED);

    s->link = restore + 4;
    STACK_OF(s, [39 + 30] = s->root, AT(100), leaf);
    CHECK_TEXT(unwind(s, handler), "handler restore Leaf root");
}
