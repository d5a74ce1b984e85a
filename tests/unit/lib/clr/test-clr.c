#include <elf.h>

#include "lib/runtime/method.h"
#include "tests/unit/lib/clr/memory.h"
#include "tests/unit/lib/image/assembly.h"
#include "tests/unit/test.h"

#define DESCRIBED 12

static const unsigned majors[] = {6, 7, 8, DESCRIBED};

typedef struct fixture {
    memory m;
    sample s;
    nt_clr *clr;
    nt_clr_method method;
    nt_buf text;
    nt_error error;
    size_t count;   /* Of the methods visited. */
    size_t skipped; /* By the last scan. */
    size_t steps;
    size_t change_at; /* The read ahead of which change_once() calls `change`. */
    void (*change)(struct fixture *f);
} fixture;

static void free_fixture(fixture **f) {
    nt_clr_free((*f)->clr);
    nt_named_method_deinit(&(*f)->method.named);
    nt_buf_deinit(&(*f)->text);
    free(*f);
}

static fixture *build(unsigned major, bool arm64, bool musl) {
    fixture *f = calloc(1, sizeof(*f));

    f->m.major = major;
    f->m.arm64 = arm64;
    f->m.musl = musl;
    f->m.context = f;
    memory_init(&f->m);
    memory_add_sample(&f->m, &f->s);
    return f;
}

static fixture *open_sample(unsigned major, bool arm64) {
    fixture *f = build(major, arm64, false);

    CHECK_INT(memory_open(&f->m, &f->clr, NULL), 0);
    return f;
}

#define FIXTURE(name, ...) NT_CLEANUP(free_fixture) fixture *name = (__VA_ARGS__)

static int put_name(void *context, const nt_clr_method *method) {
    const nt_named_method *named = &method->named;
    fixture *f = context;

    nt_buf_printf(&f->text, "%.*s::%.*s;", (int)named->type.size, named->type.data,
                  (int)named->name.size, named->name.data);
    f->count++;
    return 0;
}

/* "Type::Method;", or "absent", or "unsure". */
static const char *name_at(fixture *f, uint64_t address) {
    int status = nt_clr_lookup(f->clr, address, &f->method);

    nt_buf_clear(&f->text);
    if (status < 0) {
        CHECK(status == -ENOENT || status == -EAGAIN);
        return status == -ENOENT ? "absent" : "unsure";
    }
    put_name(f, &f->method);
    return nt_buf_text(&f->text);
}

static int scan_all(fixture *f) {
    nt_clr_scan *scan = nt_clr_scan_new(f->clr);
    int status = scan ? 1 : -ENOMEM;

    nt_buf_clear(&f->text);
    for (f->count = f->steps = 0; status > 0; f->steps++)
        status = nt_clr_scan_step(scan, put_name, f);
    f->skipped = scan ? nt_clr_scan_skipped(scan) : 0;
    nt_clr_scan_free(scan);
    return status;
}

/* Both have the same length. */
static void replace(fixture *f, const char *old, const char *with) {
    char *at = memory_find(&f->m, old);

    CHECK(at && strlen(old) == strlen(with));
    for (; *with; with++)
        *at++ = *with;
}

TEST(clr, names_each_kind_of_method_on_each_layout) {
    for (size_t i = 0; i < 2 * NT_COUNT(majors); i++) {
        FIXTURE(f, open_sample(majors[i / 2], i % 2));
        nt_named_method *named = &f->method.named;

        CHECK_TEXT(name_at(f, f->s.add), "Shop.Cart::Add;");
        CHECK_TEXT(nt_buf_text(&named->signature), "instance void  (int32)");
        CHECK_INT(named->start, f->s.add);
        CHECK_INT(named->size, 1000);
        CHECK_INT(named->token, 0x06000001);
        CHECK_INT(named->flags, NT_METHOD_JITTED);
        CHECK_INT(f->method.id, f->s.add_id);
        CHECK_INT(f->method.module_id, f->s.shop);
        CHECK(!f->method.unloadable);

        CHECK_TEXT(name_at(f, f->s.sort), "System.Pair`2[Shop.Cart+Item,System.__Canon]::Sort;");
        CHECK_INT(named->size, 16);
        CHECK_INT(named->flags, NT_METHOD_JITTED | NT_METHOD_GENERIC | NT_METHOD_SHARED);
        CHECK_INT(f->method.module_id, f->s.library);

        CHECK_TEXT(name_at(f, f->s.find), "Shop.Cart::Find;");
        CHECK_INT(named->token, 0x06000002);
        CHECK_INT(named->flags, NT_METHOD_JITTED | NT_METHOD_GENERIC | NT_METHOD_SHARED);

        CHECK_TEXT(name_at(f, f->s.made), "Built.Proxy::Made;");
        CHECK_TEXT(name_at(f, f->s.run), "PlugIn.Task::RunFirst;");
        CHECK(f->method.unloadable);

        CHECK_TEXT(name_at(f, f->s.lambda), "dynamicClass::lambda_one;");
        CHECK_TEXT(nt_buf_text(&named->signature),
                   f->m.major < 8 ? "void  (pMT: 000000000000ABC0,class Shop.Cart)"
                                  : "void  (pMT: 0xabc0,class Shop.Cart)");
        CHECK_INT(named->token, 0);
        CHECK_INT(named->flags, NT_METHOD_JITTED | NT_METHOD_DYNAMIC);
    }
}

TEST(clr, a_method_covers_its_own_bytes_and_no_others) {
    for (size_t i = 0; i < NT_COUNT(majors); i++) {
        FIXTURE(f, open_sample(majors[i], false));

        for (uint64_t offset = 0; offset < 1000; offset += 37)
            CHECK_TEXT(name_at(f, f->s.add + offset), "Shop.Cart::Add;");
        CHECK_TEXT(name_at(f, f->s.add + 1000), "absent");
        CHECK_TEXT(name_at(f, f->s.add - 1), "absent");
        CHECK_TEXT(name_at(f, f->s.sort - 1), "absent");
        CHECK_TEXT(name_at(f, f->s.stubs + 8), "absent");
        CHECK_TEXT(name_at(f, f->s.precompiled), "absent");
        CHECK_TEXT(name_at(f, 0), "absent");
        CHECK_TEXT(name_at(f, UINT64_MAX), "absent");
    }
}

TEST(clr, an_async_twin_has_its_own_signature) {
    FIXTURE(f, open_sample(DESCRIBED, false));
    uint64_t data = f->s.add_id + 24 + 8 + 8;

    memory_put(&f->m, f->s.add_id + 6, 0x40 | 0x20, 2);
    CHECK_TEXT(name_at(f, f->s.add), "Shop.Cart::Add;");
    CHECK_TEXT(nt_buf_text(&f->method.named.signature), "instance void  (int32)");

    memory_put(&f->m, f->s.precompiled, 0x020020, 3);
    memory_put(&f->m, data, f->s.precompiled, 8);
    memory_put(&f->m, data + 8, 3, 4);
    CHECK_TEXT(name_at(f, f->s.add), "Shop.Cart::Add;");
    CHECK_TEXT(nt_buf_text(&f->method.named.signature), "instance bool  ()");
}

TEST(clr, a_scan_lists_each_method_once_in_steps) {
    for (size_t i = 0; i < NT_COUNT(majors); i++) {
        FIXTURE(f, open_sample(majors[i], false));
        code_heap heap;
        size_t steps;

        CHECK_INT(scan_all(f), 0);
        CHECK_TEXT(nt_buf_text(&f->text),
                   "Shop.Cart::Add;System.Pair`2[Shop.Cart+Item,System.__Canon]::Sort;"
                   "Shop.Cart::Find;Built.Proxy::Made;PlugIn.Task::RunFirst;"
                   "dynamicClass::lambda_one;");
        steps = f->steps;

        heap = memory_add_heap(&f->m, 20 * NT_KIB, false);
        for (size_t n = 0; n < 600; n++)
            memory_add_code(&f->m, &heap, f->s.add_id, 16);
        CHECK_INT(scan_all(f), 0);
        CHECK_INT(f->count, 606);
        CHECK_INT(f->skipped, 0);
        CHECK_INT(f->steps, steps + 3);
    }
}

static int trim_and_refuse(void *context, NT_UNUSED const nt_clr_method *method) {
    fixture *f = context;

    nt_clr_trim(f->clr);
    return ++f->count == 2 ? -ENOSPC : 0;
}

TEST(clr, a_visitor_can_trim_and_can_end_a_step) {
    FIXTURE(f, open_sample(8, false));
    nt_clr_scan *scan = nt_clr_scan_new(f->clr);

    CHECK_INT(nt_clr_scan_step(scan, trim_and_refuse, f), 1);
    CHECK_INT(nt_clr_scan_step(scan, trim_and_refuse, f), -ENOSPC);
    CHECK_INT(f->count, 2);
    nt_clr_scan_free(scan);
}

TEST(clr, a_process_that_ends_fails_its_scan) {
    FIXTURE(f, open_sample(8, false));
    nt_clr_scan *scan = nt_clr_scan_new(f->clr);

    CHECK_INT(nt_clr_scan_step(scan, put_name, f), 1);
    f->m.ended = true;
    CHECK_INT(nt_clr_scan_step(scan, put_name, f), -EIO);
    nt_clr_scan_free(scan);
    CHECK_INT(scan_all(f), -EIO);
}

TEST(clr, modules_are_described_as_in_events) {
    for (size_t i = 0; i < 2 * NT_COUNT(majors); i++) {
        FIXTURE(f, open_sample(majors[i / 2], i % 2));
        nt_clr_module module = {0};

        CHECK_INT(nt_clr_precompiled_base(f->clr, f->s.precompiled + 8), f->s.precompiled);
        CHECK_INT(nt_clr_precompiled_base(f->clr, f->s.add), 0);

        CHECK_INT(nt_clr_describe_module(f->clr, f->s.library, &module), 0);
        CHECK_TEXT(nt_buf_text(&module.path), "/lib/System.dll");
        CHECK(!module.dynamic && !module.in_memory && module.layout == NT_PE_MAPPED);
        CHECK_INT((uint16_t)memory_get(&f->m, module.base), 'M' | 'Z' << 8);
        CHECK_INT(module.assembly_id, f->s.library + 1);

        CHECK_INT(nt_clr_describe_module(f->clr, f->s.plug_in, &module), 0);
        CHECK_TEXT(nt_buf_text(&module.path), "PlugIn");
        CHECK(!module.dynamic && module.in_memory && module.layout == NT_PE_FLAT);

        CHECK_INT(nt_clr_describe_module(f->clr, f->s.built, &module), 0);
        CHECK_TEXT(nt_buf_text(&module.path), "Built");
        CHECK(module.dynamic && !module.in_memory && module.base == 0);

        CHECK_INT(nt_clr_describe_module(f->clr, f->s.heap.begin, &module), -ENOENT);
        CHECK_INT(nt_clr_describe_module(f->clr, 0, &module), -ENOENT);
        nt_buf_deinit(&module.path);
    }
}

TEST(clr, the_build_is_identified_with_either_c_library) {
    for (int musl = 0; musl < 2; musl++) {
        FIXTURE(f, build(musl ? DESCRIBED : 8, musl, musl));
        const nt_clr_info *info;

        CHECK_INT(memory_open(&f->m, &f->clr, NULL), 0);
        info = nt_clr_get_info(f->clr);
        CHECK_INT(info->major, f->m.major);
        CHECK_INT(info->machine, musl ? NT_PE_ARM64 : NT_PE_X64);
        CHECK_INT(info->tested, !musl);
        CHECK_BYTES(((nt_span){info->build_id, info->build_id_size}), BYTES("\xb1\xd2\xd3\xd4"));
        CHECK_TEXT(name_at(f, f->s.add), "Shop.Cart::Add;");
    }
}

TEST(clr, each_reason_not_to_open_has_its_own_error) {
    FIXTURE(f, build(8, false, false));
    nt_clr_source source = memory_source(&f->m);

    CHECK_INT(nt_clr_open(&source, MEMORY_BASE, "3.1.32", &f->clr, NULL), -EPROTONOSUPPORT);
    CHECK_INT(nt_clr_open(&source, MEMORY_BASE, "5.0.17", &f->clr, NULL), -EPROTONOSUPPORT);
    CHECK_INT(nt_clr_open(&source, MEMORY_BASE, "", &f->clr, NULL), -ENOTSUP);
    CHECK_INT(nt_clr_open(&source, MEMORY_BASE, "10.0.1", &f->clr, NULL), -ENOTSUP);
    CHECK_INT(nt_clr_open(&source, MEMORY_BASE / 2, "8.0.1", &f->clr, NULL), -EIO);
    CHECK_INT(nt_clr_open(&source, f->s.heap.begin, "8.0.1", &f->clr, NULL), -ENOEXEC);

    CHECK_INT(nt_clr_open(&source, MEMORY_BASE, "8.0.0-preview.3", &f->clr, NULL), 0);
    CHECK(!nt_clr_get_info(f->clr)->tested);

    replace(f, "g_dacTable", "g_notThere");
    CHECK_INT(memory_open(&f->m, &f->clr, &f->error), -ENOEXEC);
    CHECK_CONTAINS(f->error.message, "no .NET runtime");
    memory_put(&f->m, MEMORY_BASE + offsetof(Elf64_Ehdr, e_machine), EM_RISCV, 2);
    CHECK_INT(memory_open(&f->m, &f->clr, &f->error), -ENOEXEC);
    CHECK_CONTAINS(f->error.message, "for x64 or arm64");
}

TEST(clr, a_descriptor_that_is_not_understood_is_refused) {
    static const char *const cases[][3] = {
        {"\"ExecutionManager\":2", "\"ExecutionManager\":3", "its ExecutionManager contract"},
        {"\"c1\"", "\"c2\"", "its Loader contract"},
        {"HeaderMap", "HeaderMop", "CodeHeapListNode.HeaderMap"},
        {"[[1],", "[[2],", "where its code is"},
        {"[\"0x1\",", "[\"099\",", "tokens"},
        {"{\"version\"", "?\"version\"", "JSON"},
        {"DNCCDAC", "DNCCDAD", "header"},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        FIXTURE(f, build(DESCRIBED, false, false));

        replace(f, cases[i][0], cases[i][1]);
        CHECK_INT(memory_open(&f->m, &f->clr, &f->error), -ENOTSUP);
        CHECK_CONTAINS(f->error.message, cases[i][2]);
    }
}

TEST(clr, metadata_comes_from_the_callers_files_if_they_match) {
    static uint8_t file[MEMORY_SIZE];
    FIXTURE(f, open_sample(8, false));
    size_t empty = nt_clr_memory(f->clr);

    memcpy(file, f->m.bytes, sizeof(file));
    f->m.file = file;
    CHECK_TEXT(name_at(f, f->s.run), "PlugIn.Task::RunFirst;");
    CHECK_INT(nt_clr_memory(f->clr), empty);

    /* Another build takes the plug-in's place. Its MVID, like the name, starts with "PlugIn". */
    replace(f, "RunFirst", "RunAfter");
    while (memory_find(&f->m, "PlugIn"))
        replace(f, "PlugIn", "PlugUp");
    CHECK_TEXT(name_at(f, f->s.run), "PlugUp.Task::RunAfter;");
    CHECK(nt_clr_memory(f->clr) > empty);

    nt_clr_trim(f->clr);
    CHECK_INT(nt_clr_memory(f->clr), empty);
}

TEST(clr, the_file_of_another_build_is_refused_for_a_permanent_module_too) {
    static uint8_t file[MEMORY_SIZE];
    FIXTURE(f, open_sample(8, false));

    memcpy(file, f->m.bytes, sizeof(file));
    f->m.file = file;
    while (memory_find(&f->m, "Shop"))
        replace(f, "Shop", "Mall");
    CHECK_CONTAINS(name_at(f, f->s.add), "Mall");
}

TEST(clr, a_copy_does_not_outlive_its_collectible_module) {
    FIXTURE(f, open_sample(8, false));

    CHECK_TEXT(name_at(f, f->s.run), "PlugIn.Task::RunFirst;");
    replace(f, "RunFirst", "RunAfter");
    CHECK_TEXT(name_at(f, f->s.run), "PlugIn.Task::RunAfter;");
}

TEST(clr, a_module_that_is_being_built_is_followed) {
    for (size_t i = 0; i < NT_COUNT(majors); i++) {
        FIXTURE(f, open_sample(majors[i], false));
        NT_CLEANUP(assembly_deinit) assembly made = {0};
        uint64_t type = memory_add_type(&f->m, f->s.built, 2), snapshot;
        uint64_t code = memory_add_code(&f->m, &f->s.heap, memory_add_method(&f->m, type, 1), 16);

        CHECK_TEXT(name_at(f, f->s.made), "Built.Proxy::Made;");
        CHECK_TEXT(name_at(f, code), "unsure");

        /* The rows are out of order: the first is now the second type's. */
        assembly_init(&made, "Built");
        assembly_add_type(&made, "Built", "Proxy", 0);
        assembly_add_type(&made, "Built", "Later", 0);
        assembly_add_method_ptr(&made, assembly_add_method(&made, "Added", BYTES("\0\0\1")));
        assembly_finish(&made);
        memory_set_snapshot(&f->m, f->s.built, nt_buf_span(&made.bytes));
        CHECK_TEXT(name_at(f, code), "Built.Later::Added;");
        CHECK_TEXT(name_at(f, f->s.made), "unsure");

        /* While the next snapshot cannot be read, the last one still serves. */
        snapshot = memory_set_snapshot(&f->m, f->s.built, nt_buf_span(&made.bytes));
        memory_put(&f->m, snapshot, 0, 4);
        CHECK_TEXT(name_at(f, code), "Built.Later::Added;");
    }
}

TEST(clr, records_that_disagree_leave_a_method_unnamed) {
    FIXTURE(f, open_sample(8, false));
    uint64_t header = memory_get(&f->m, f->s.find - 8);

    /* The token is of another type's method, and the unwind entry is of other code. */
    memory_put(&f->m, f->s.add_id, 3, 2);
    memory_put(&f->m, header + 36, 4, 4);
    CHECK_TEXT(name_at(f, f->s.add), "unsure");
    CHECK_TEXT(name_at(f, f->s.find), "unsure");
    CHECK_INT(scan_all(f), 0);
    CHECK_INT(f->count, 4);
    CHECK_INT(f->skipped, 2);
}

static void change_once(memory *m, NT_UNUSED uint64_t address) {
    fixture *f = m->context;

    if (m->reads == f->change_at)
        f->change(f);
}

static void free_lambda(fixture *f) {
    memory_free_code(&f->m, &f->s.collectible, f->s.lambda);
    replace(f, "lambda_one", "#freed####");
}

TEST(clr, a_method_freed_at_any_moment_is_right_or_absent) {
    for (int scanning = 0; scanning < 2; scanning++) {
        size_t caught = 0;
        bool reached = true;

        for (size_t moment = 0; reached; moment++) {
            FIXTURE(f, open_sample(8, false));
            const char *names;

            /* The name moves to a block of its own, so that it can be read after the map. */
            uint64_t id = memory_get(&f->m, memory_get(&f->m, f->s.lambda - 8) + 24);
            replace(f, "lambda_one", "moved_away");
            f->m.used = MEMORY_SIZE;
            memcpy(f->m.bytes + MEMORY_SIZE - 16, "lambda_one", sizeof("lambda_one"));
            memory_put(&f->m, id + 24, MEMORY_BASE + MEMORY_SIZE - 16, 8);

            f->change = free_lambda;
            f->change_at = f->m.reads + moment;
            f->m.before_read = change_once;
            if (scanning)
                CHECK_INT(scan_all(f), 0);
            names = scanning ? nt_buf_text(&f->text) : name_at(f, f->s.lambda);
            CHECK(!strchr(names, '#'));
            caught += scanning ? f->skipped : strcmp(names, "unsure") == 0;
            reached = f->m.reads > f->change_at;
            if (!reached)
                CHECK_CONTAINS(names, "lambda_one");
        }
        CHECK(caught > 0);
    }
}

TEST(clr, cycles_end) {
    for (size_t i = 0; i < NT_COUNT(majors); i++) {
        FIXTURE(f, open_sample(majors[i], false));

        memory_put(&f->m, f->s.list_argument, f->s.list, 8);
        memory_put(&f->m, f->s.list_argument + 8, f->s.list, 8);
        CHECK_TEXT(name_at(f, f->s.sort), "unsure");

        memory_put(&f->m, f->s.heap.node + (f->m.major < 8 ? 24 : 0), f->s.collectible.node, 8);
        CHECK_TEXT(name_at(f, f->s.precompiled), "absent");
        CHECK_INT(scan_all(f), -E2BIG);
    }
}

TEST(clr, metadata_of_an_impossible_size_leaves_only_its_methods_unnamed) {
    FIXTURE(f, open_sample(DESCRIBED, false));

    memory_put(&f->m, memory_get(&f->m, f->s.built + 72), UINT32_MAX, 4);
    CHECK_TEXT(name_at(f, f->s.made), "unsure");
    CHECK_INT(scan_all(f), 0);
    CHECK_INT(f->count, 5);
}

TEST(clr, running_out_of_memory_is_reported) {
    bool failed = true;

    for (long successes = 0; failed; successes++) {
        FIXTURE(f, build(DESCRIBED, false, false));
        nt_clr_module module = {0};
        int status;

        nt_buf_reserve(&f->text, NT_KIB);
        test_fail_allocation_after(successes);
        status = memory_open(&f->m, &f->clr, NULL);
        if (status == 0)
            status = nt_clr_lookup(f->clr, f->s.sort, &f->method);
        if (status == 0)
            status = nt_clr_describe_module(f->clr, f->s.shop, &module);
        if (status == 0)
            status = scan_all(f);
        failed = test_allocation_failed();
        test_fail_allocation_after(-1);
        nt_buf_deinit(&module.path);
        CHECK_INT(status, failed ? -ENOMEM : 0);
    }
}
