#include "lib/nettrace/format.h"
#include "lib/nettrace/metadata-codec.h"
#include "lib/nettrace/writer.h"
#include "lib/runtime/symbols.h"
#include "lib/runtime/universal.h"
#include "tests/unit/lib/nettrace/heard.h"
#include "tests/unit/test.h"

struct fixture {
    nt_name_pool pool;
    nt_symbols symbols;
    nt_buf text;
};

static void begin(struct fixture *it) {
    *it = (struct fixture){0};
    nt_symbols_init(&it->symbols, &it->pool);
}

static void end(struct fixture *it) {
    nt_symbols_clear(&it->symbols);
    CHECK_INT(it->pool.names.count + it->pool.module_bytes, 0);
    nt_name_pool_deinit(&it->pool);
    nt_buf_deinit(&it->text);
}

/* Applies a ProcessSymbol event with just these two addresses. */
static void symbol(struct fixture *it, uint64_t start, uint64_t end, const char *name) {
    nt_metadata *metadata = nt_role_metadata(NT_ROLE_SYMBOL, 0);

    nt_buf_clear(&it->text);
    nt_buf_put_u16(&it->text, 0);
    nt_buf_put_varuint(&it->text, start);
    nt_buf_put_varuint(&it->text, end);
    nt_buf_put_u16(&it->text, (uint16_t)strlen(name));
    nt_buf_put_text(&it->text, name);
    CHECK_INT(nt_symbols_apply(&it->symbols, metadata, nt_buf_span(&it->text)), 0);
    nt_metadata_unref(metadata);
}

static void map(struct fixture *it, uint64_t start, uint64_t end, uint64_t offset,
                const char *path) {
    CHECK_INT(
        nt_symbols_add_mapping(&it->symbols, start, end, offset, nt_span_of(path), BYTES("\xab")),
        0);
}

static const char *frame(struct fixture *it, uint64_t address) {
    nt_stack *stack = nt_stack_new(1);

    stack->frames[0] = address;
    nt_buf_clear(&it->text);
    nt_symbols_put_frame(&it->text, &it->symbols, stack, 0);
    nt_stack_unref(stack);
    return nt_buf_text(&it->text);
}

TEST(universal, a_symbols_end_may_be_its_last_byte_or_the_one_after) {
    for (uint64_t after = 0; after <= 1; after++) {
        NT_CLEANUP(end) struct fixture it;

        begin(&it);
        for (size_t pass = 0; pass < 2; pass++) {
            symbol(&it, 0x110, 0x11f + after, "b");
            symbol(&it, 0x100, 0x10f + after, "a");
            symbol(&it, 0x120, 0x120 + after, "c");
            CHECK_TEXT(frame(&it, 0x10f), "a");
            CHECK_TEXT(frame(&it, 0x110), "b");
            CHECK_TEXT(frame(&it, 0x11f), "b");
            CHECK_TEXT(frame(&it, 0x120), "c");
        }
    }
}

TEST(universal, symbols_of_a_kernel_that_hid_its_addresses_name_nothing) {
    NT_CLEANUP(end) struct fixture it;

    begin(&it);
    symbol(&it, 0, UINT64_MAX, "hidden");
    symbol(&it, 0x200, 0x100, "backwards");
    CHECK_INT(it.symbols.methods.count, 0);
    symbol(&it, UINT64_C(0xffffffffc0000000), UINT64_MAX, "highest");
    CHECK_TEXT(frame(&it, UINT64_C(0xffffffffc0001000)), "highest");
}

TEST(universal, a_perf_maps_name_becomes_a_managed_method) {
    static const char *const names[][3] = {
        {"void [Shop.Core] Shop.Cart::Add(int32)[OptimizedTier1]", "Shop.Cart.Add(int32)",
         "Shop.Core"},
        {"instance class [Lib]Lib.Sum [Shop] Shop.Cart+<>c::<Sum>b__0(class [Lib]Lib.Item[])",
         "Shop.Cart+<>c.<Sum>b__0(class [Lib]Lib.Item[])", "Shop"},
        {"uint8[] [Shop] Shop.Box`1[System.__Canon]::Get()[PreJIT]",
         "Shop.Box`1[System.__Canon].Get()", "Shop"},
        {"stub<3> AllocateTemporaryEntryPoints<PRECODE_FIXUP>"},
        {"std::string [abi:cxx11] a::b(int) [clone .cold]"},
        {"<[T] as core::fmt::Debug>::fmt()"},
        {"] "},
    };

    for (size_t i = 0; i < NT_COUNT(names); i++) {
        NT_CLEANUP(end) struct fixture it;

        begin(&it);
        symbol(&it, 0x100, 0x110, names[i][0]);
        CHECK_TEXT(frame(&it, 0x100), names[i][1] ?: names[i][0]);

        const nt_method *method = nt_symbols_find(&it.symbols, 0x100);
        CHECK_INT(nt_method_is_native(method), !names[i][1]);
        if (names[i][2])
            CHECK_TEXT(nt_symbols_module(&it.symbols, method->module_id)->name, names[i][2]);
    }
}

TEST(universal, parts_of_one_file_are_joined_and_another_file_ends_them) {
    NT_CLEANUP(end) struct fixture it;

    begin(&it);
    map(&it, 0x2000, 0x4000, 0x1000, "/lib/a.so");
    symbol(&it, 0x3000, 0x300f, "f");
    symbol(&it, 0x3010, 0x301f, "a.so+0x2010");
    symbol(&it, 0x3020, 0x302f, "void [Shop] Cart::Add()");
    map(&it, 0x1000, 0x3000, 0, "/lib/a.so");
    CHECK_INT(it.symbols.mappings.sorted.count, 1);
    CHECK_TEXT(frame(&it, 0x3000), "a.so!f");
    CHECK_TEXT(frame(&it, 0x3014), "a.so+0x2010");
    CHECK_TEXT(frame(&it, 0x3fff), "a.so+0x2fff");
    CHECK_TEXT(frame(&it, 0x4000), "0x4000");
    CHECK_TEXT(nt_mappings_find(&it.symbols.mappings, 0x1000)->build_id, "ab");

    uint64_t revision = it.symbols.revision;
    map(&it, 0x2000, 0x4000, 0x1000, "/lib/a.so");
    CHECK_INT(it.symbols.revision, revision);
    map(&it, 0x1000, 0x2000, 0, "/lib/b.so");
    CHECK(it.symbols.revision != revision);
    CHECK_TEXT(frame(&it, 0x3000), "0x3000");
    CHECK_TEXT(frame(&it, 0x3020), "Cart.Add()");
}

TEST(universal, mappings_are_bounded_and_one_without_room_still_ends_another) {
    NT_CLEANUP(end) struct fixture it;

    begin(&it);
    for (uint64_t i = 1; i <= NT_MAPPINGS_MAX + 1; i++)
        map(&it, i * 0x1000, (i + 1) * 0x1000, 0, "a.so");
    CHECK_INT(it.symbols.mappings.sorted.count, NT_MAPPINGS_MAX);
    it.symbols.memory_limit = nt_symbols_memory(&it.symbols);
    map(&it, 0x1000, 0x2000, 0, "b.so");
    CHECK(it.symbols.full);
    CHECK_TEXT(frame(&it, 0x1000), "0x1000");
}

/* Returns what a sample with the Value 3 stands for, in a file with this sampling rate. */
static int64_t time_in_file(const char *rate, uint32_t unit) {
    NT_CLEANUP(nt_header_deinit) nt_header header = {.pointer_size = 8};
    NT_CLEANUP(nt_writer_deinit) nt_writer writer = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf row = {0};
    NT_CLEANUP(heard_deinit) heard file = {0};
    nt_metadata *metadata = nt_cpu_sample_metadata();
    nt_writer_event event = {.sequence = 1, .size = 1};

    if (rate)
        CHECK_INT(nt_header_set(&header, nt_span_of(NT_KEY_SAMPLING_RATE), nt_span_of(rate)), 0);
    metadata->value_unit = unit;
    nt_metadata_write_v6(&row, metadata, 1);
    nt_metadata_unref(metadata);
    nt_writer_begin(&writer, &header);
    event.metadata = nt_writer_add_metadata(&writer, nt_buf_span(&row));
    event.thread = event.capture = nt_writer_add_thread(&writer, BYTES("\2\1"));
    nt_writer_add_event(&writer, &event, "\3");
    nt_writer_end(&writer);
    heard_valid(&file, nt_buf_span(&writer.out));
    return nt_cpu_sample_time(file.events.items->metadata, BYTES("\3"));
}

TEST(universal, a_value_counts_in_its_rows_unit_or_else_in_the_files_interval) {
    nt_metadata *metadata = nt_cpu_sample_metadata();

    CHECK_INT(time_in_file("250000", 0), 750000);
    CHECK_INT(time_in_file("250000", NT_MILLISECOND), 3 * NT_MILLISECOND);
    CHECK_INT(time_in_file(NULL, 250000), 750000);
    CHECK_INT(time_in_file(NULL, 0), 3 * NT_MILLISECOND);
    CHECK_INT(time_in_file("0", 0), 3 * NT_MILLISECOND);
    CHECK_INT(nt_cpu_sample_time(metadata, BYTES("\x80")), 0);
    CHECK_INT(nt_cpu_sample_time(metadata, BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\x7f")),
              NT_MINUTE);
    nt_metadata_unref(metadata);
}
