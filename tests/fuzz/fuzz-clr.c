/*
 * A made-up runtime, changed by the input, and then opened, scanned and asked about addresses and
 * modules. The first byte picks the runtime. Each change after it is the number of the read ahead
 * of which it happens, a 16-bit place, a length, and that many bytes; or with a length of zero,
 * another place, whose address is stored. Changes happen in order.
 */
#include "lib/base/text.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/lib/clr/memory.h"
#include "tests/unit/test.h"

#define PICK_MAJOR 0x3
#define PICK_ARM64 0x4
#define PICK_MUSL 0x8
#define PICK_FILES 0x10
#define MAX_CHANGE 16

/* A heap can claim 4 GB, which is a thousand steps. */
#define MAX_STEPS 100000

/* The builders of assemblies are shared with the unit tests, and check their own work. */
void test_check_int(const char *file, int line, const char *what, int64_t actual,
                    int64_t expected) {
    if (actual != expected)
        fuzz_fail(file, line, what);
}

static void apply_changes(memory *m, NT_UNUSED uint64_t address) {
    nt_cursor *changes = m->context;

    while (nt_cursor_left(changes) && *changes->at <= m->reads) {
        size_t place, size;

        nt_cursor_u8(changes);
        place = nt_cursor_u16(changes) % m->used;
        size = nt_cursor_u8(changes) % (MAX_CHANGE + 1);
        if (size)
            nt_cursor_copy(changes, m->bytes + place, size);
        else
            memory_put(m, MEMORY_BASE + (place & ~(size_t)7),
                       MEMORY_BASE + nt_cursor_u16(changes) % m->used, sizeof(uint64_t));
    }
}

static void require_text(const nt_buf *text) {
    NT_CLEANUP(nt_buf_deinit) nt_buf clean = {0};

    nt_text_clean(&clean, nt_buf_span(text));
    REQUIRE(nt_span_equal(nt_buf_span(&clean), nt_buf_span(text)));
}

static void check_module(nt_clr *clr, uint64_t id) {
    nt_clr_module module = {0};

    if (nt_clr_describe_module(clr, id, &module) == 0)
        require_text(&module.path);
    nt_buf_deinit(&module.path);
}

static int check_method(void *clr, const nt_clr_method *method) {
    const nt_buf *texts[] = {&method->named.type, &method->named.name, &method->named.signature};

    REQUIRE(method->named.size > 0);
    for (size_t i = 0; i < NT_COUNT(texts); i++) {
        REQUIRE(texts[i]->size <= NT_SPELL_MAX_SIZE);
        require_text(texts[i]);
    }
    check_module(clr, method->module_id);
    return 0;
}

FUZZ(clr) {
    static const unsigned majors[] = {6, 7, 8, 12};
    static memory m, file;
    nt_cursor changes = nt_cursor_over(input.data, input.size);
    uint8_t pick = nt_cursor_u8(&changes);
    nt_clr_method method = {0};
    nt_clr_scan *scan;
    nt_error error = {0};
    size_t steps = 0;
    nt_clr *clr;
    sample s;

    memset(&m, 0, sizeof(m));
    m.major = majors[pick & PICK_MAJOR];
    m.arm64 = pick & PICK_ARM64;
    m.musl = pick & PICK_MUSL;
    memory_init(&m);
    memory_add_sample(&m, &s);
    if (pick & PICK_FILES) {
        file = m;
        m.file = file.bytes;
    }
    m.context = &changes;
    m.before_read = apply_changes;
    if (memory_open(&m, &clr, &error) < 0) {
        REQUIRE(error.message[0]);
        return;
    }

    scan = nt_clr_scan_new(clr);
    while (nt_clr_scan_step(scan, check_method, clr) > 0)
        REQUIRE(++steps < MAX_STEPS);
    nt_clr_scan_free(scan);

    for (size_t i = 0; i < 4; i++) {
        uint64_t address = (uint64_t[]){s.add + 600, s.sort, s.run, s.lambda}[i];

        if (nt_clr_lookup(clr, address, &method) == 0) {
            REQUIRE(address - method.named.start < method.named.size);
            check_method(clr, &method);
        }
    }
    check_module(clr, s.library);
    REQUIRE(nt_clr_precompiled_base(clr, s.precompiled) <= s.precompiled);
    REQUIRE(nt_clr_memory(clr) < NT_CLR_MAX_COPIES + NT_MIB);
    nt_named_method_deinit(&method.named);
    nt_clr_free(clr);
}
