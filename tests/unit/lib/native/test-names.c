#include <inttypes.h>

#include "lib/native/kernel.h"
#include "tests/unit/lib/native/toy.h"
#include "tests/unit/test.h"

#define CODE BYTES("12345678")
#define RULES BYTES("")
#define NO_RULES ((nt_span){0})

static const char *name_at(const toy *t, uint32_t address, nt_native_function *function) {
    static nt_buf name;

    nt_buf_clear(&name);
    CHECK(nt_library_find(&t->library, address, function, &name));
    CHECK(function->start <= t->library.base + address &&
          t->library.base + address < function->end);
    return nt_buf_text(&name);
}

TEST(library, names_are_demangled_and_lose_their_parameters_and_versions) {
    nt_native_function function;
    toy t;

    toy_init(&t, EM_X86_64, "/lib/libtoy.so");

    uint32_t method = toy_add(&t, "_ZN3WKS7gc_heap10mark_phaseEii.cold", CODE, RULES);
    uint32_t plain = toy_add(&t, "read@@GLIBC_2.2.5", CODE, NO_RULES);
    CHECK_TEXT(name_at(&t, method + 3, &function), "WKS::gc_heap::mark_phase");
    CHECK_TEXT(name_at(&t, plain + 7, &function), "read");
    CHECK_INT(function.start, t.library.base + plain);
    CHECK_INT(function.end - function.start, CODE.size);
}

TEST(library, a_name_that_would_grow_without_end_stays_mangled) {
    NT_CLEANUP(nt_buf_deinit) nt_buf bomb = {0};
    nt_native_function function;
    toy t;

    /* Each argument of the template holds the one before it twice. */
    nt_buf_put_text(&bomb, "_Z1fI1pIiiE");
    for (const char *last = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *last; last++)
        nt_buf_printf(&bomb, "S0_IS%c_S%c_E", *last, *last);
    nt_buf_put_text(&bomb, "Evv");
    toy_init(&t, EM_X86_64, "libtoy.so");
    CHECK_TEXT(name_at(&t, toy_add(&t, nt_buf_text(&bomb), CODE, RULES), &function),
               nt_buf_text(&bomb));
}

TEST(library, a_stripped_function_is_not_named_after_the_exported_one_before_it) {
    NT_CLEANUP(nt_buf_deinit) nt_buf expected = {0};
    nt_native_function function;
    toy t;

    toy_init(&t, EM_X86_64, "/lib/libtoy.so");
    toy_add(&t, "exported", CODE, RULES);

    uint32_t hidden = toy_add(&t, NULL, CODE, RULES);
    uint32_t unknown = toy_add(&t, NULL, CODE, NO_RULES);
    uint32_t last = toy_add(&t, "last", CODE, NO_RULES);
    nt_buf_printf(&expected, "libtoy.so+0x%" PRIx32, hidden);
    CHECK_TEXT(name_at(&t, hidden + 5, &function), nt_buf_text(&expected));
    CHECK_INT(function.end - function.start, CODE.size);

    CHECK_CONTAINS(name_at(&t, unknown + 5, &function), "libtoy.so+0x");
    CHECK_INT(function.start, t.library.base + hidden + CODE.size);
    CHECK_INT(function.end, t.library.base + last);
}

static void read_kernel(nt_kernel *kernel, uint64_t text, uint64_t module) {
    NT_CLEANUP(nt_buf_deinit) nt_buf lines = {0};

    nt_buf_printf(&lines,
                  "%016" PRIx64 " T _stext\n%016" PRIx64 " t __pfx_vfs_read\n"
                  "%016" PRIx64 " T vfs_read\n%016" PRIx64 " T _etext\n%016" PRIx64 " D jiffies\n"
                  "%016" PRIx64 " t xfs_write\t[xfs]\n%016" PRIx64 " t xfs_read\t[xfs]\n"
                  "%016" PRIx64 " t bpf_prog_1234\t[bpf]\n",
                  text, text ? text + 0xf0 : 0, text ? text + 0x100 : 0, text ? text + 0x200 : 0,
                  text ? text + 0x8000 : 0, module ? module + 0x40 : 0, module,
                  module ? module + 0x2000 : 0);
    for (nt_cursor cursor = nt_cursor_over(lines.data, lines.size); nt_cursor_left(&cursor);)
        CHECK_INT(nt_kernel_add_line(kernel, nt_cursor_until(&cursor, '\n')), 0);
    nt_kernel_finish(kernel);
}

/* Gives all that a file would tell of the address. */
static const char *describe(const nt_kernel *kernel, uint64_t address, nt_buf *out) {
    nt_native_function function;
    bool is_lasting;
    uint64_t rebased = nt_kernel_rebase(kernel, address, &is_lasting);

    nt_buf_clear(out);
    CHECK(nt_kernel_find(kernel, rebased, &function, out));
    CHECK_INT(function.start, rebased);
    nt_buf_printf(out, " in %.*s: %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64,
                  (int)function.path.size, (const char *)function.path.data, function.start,
                  function.end, function.mapping_start, function.mapping_end);
    return nt_buf_text(out);
}

TEST(kernel, nothing_that_it_gives_depends_on_where_it_is_loaded) {
    const uint64_t text[] = {0xffffffff81000000, 0xffffffff9a400000};
    const uint64_t module[] = {0xffffffffc0123000, 0xffffffffc0abc000};
    NT_CLEANUP(nt_kernel_deinit) nt_kernel first = {0};
    NT_CLEANUP(nt_kernel_deinit) nt_kernel second = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf a = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf b = {0};

    read_kernel(&first, text[0], module[0]);
    read_kernel(&second, text[1], module[1]);
    CHECK_CONTAINS(describe(&first, text[0] + 0x123, &a), "vfs_read in vmlinux");
    CHECK_TEXT(describe(&second, text[1] + 0x123, &b), nt_buf_text(&a));
    CHECK_CONTAINS(describe(&first, module[0] + 0x50, &a), "xfs_write in [xfs]");
    CHECK_TEXT(describe(&second, module[1] + 0x50, &b), nt_buf_text(&a));
}

TEST(kernel, code_without_a_symbol_is_not_named_after_a_neighbour) {
    const uint64_t text = 0xffffffff81000000, module = 0xffffffffc0123000;
    const uint64_t outside[] = {text - 1, text + 0x8000, module + 0x1000, module + 0x2000};
    NT_CLEANUP(nt_kernel_deinit) nt_kernel kernel = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf text_of = {0};

    read_kernel(&kernel, text, module);
    for (size_t i = 0; i < NT_COUNT(outside); i++)
        CHECK_CONTAINS(describe(&kernel, outside[i], &text_of), "[kernel] in [kernel]");
}

TEST(kernel, hidden_addresses_name_nothing) {
    NT_CLEANUP(nt_kernel_deinit) nt_kernel kernel = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    read_kernel(&kernel, 0, 0);
    CHECK_CONTAINS(describe(&kernel, 0xffffffff81000123, &text), "[kernel] in [kernel]");
}
