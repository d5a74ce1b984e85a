#include "lib/base/text.h"
#include "lib/runtime/command-line.h"
#include "lib/runtime/symbols.h"
#include "tests/unit/lib/runtime/code.h"
#include "tests/unit/test.h"

enum {
    LOAD = 143,
    UNLOAD = 144,
    MODULE_LOAD = 152,
    MODULE_UNLOAD = 153,
    ENTRY_POINT = 159
};

struct fixture {
    nt_name_pool pool;
    nt_symbols symbols;
    nt_buf payload, text;
};

static void begin(struct fixture *it) {
    *it = (struct fixture){0};
    nt_symbols_init(&it->symbols, &it->pool);
}

static void end(struct fixture *it) {
    nt_symbols_clear(&it->symbols);
    CHECK_INT(it->pool.names.count + it->pool.module_bytes, 0);
    nt_name_pool_deinit(&it->pool);
    nt_buf_deinit(&it->payload);
    nt_buf_deinit(&it->text);
}

static void apply(struct fixture *it, uint32_t id, nt_span payload) {
    const nt_metadata metadata = {.known_provider = NT_PROVIDER_RUNTIME, .event_id = id};

    CHECK_INT(nt_symbols_apply(&it->symbols, &metadata, payload), 0);
}

static void load(struct fixture *it, uint64_t start, uint32_t size, const char *name) {
    apply(it, LOAD, code_method(&it->payload, start, size, name));
}

static int rundown(struct fixture *it, uint64_t start, uint32_t size, const char *name) {
    const nt_metadata metadata = {.known_provider = NT_PROVIDER_RUNDOWN, .event_id = 144};

    return nt_symbols_preview(&it->symbols, &metadata,
                              code_method(&it->payload, start, size, name));
}

/* Ends in a question mark if it is inferred. */
static const char *name_at(struct fixture *it, uint64_t address) {
    const nt_method *method = nt_symbols_find(&it->symbols, address);

    nt_buf_clear(&it->text);
    if (method)
        nt_buf_printf(&it->text, "%s%s", nt_method_name_parts(method->name).name,
                      method->flags & NT_METHOD_INFERRED ? "?" : "");
    return nt_buf_text(&it->text);
}

TEST(symbols, each_tier_of_a_method_has_its_extent_and_all_share_the_name) {
    NT_CLEANUP(end) struct fixture it;

    begin(&it);
    load(&it, 1000, 100, "Buy");

    uint64_t revision = it.symbols.revision;
    load(&it, 5000, 40, "Buy");
    CHECK_TEXT(name_at(&it, 999), "");
    CHECK_TEXT(name_at(&it, 1099), "Buy");
    CHECK_TEXT(name_at(&it, 1100), "");
    CHECK_TEXT(name_at(&it, 5000), "Buy");
    CHECK_INT(it.pool.names.count, 1);
    CHECK_INT(it.symbols.revision, revision);
    nt_buf_clear(&it.text);
    nt_method_name_format(&it.text, nt_symbols_find(&it.symbols, 1000)->name);
    CHECK_TEXT(nt_buf_text(&it.text), "Shop.Buy(int32)");
}

TEST(symbols, a_reused_address_takes_the_new_name_with_or_without_an_unload) {
    NT_CLEANUP(end) struct fixture it;

    begin(&it);
    load(&it, 1000, 100, "A");
    load(&it, 1100, 100, "B");

    uint64_t revision = it.symbols.revision;
    load(&it, 1050, 100, "C");
    CHECK(it.symbols.revision != revision);
    CHECK_TEXT(name_at(&it, 1000), "");
    CHECK_TEXT(name_at(&it, 1120), "C");
    CHECK_TEXT(name_at(&it, 1170), "");
    apply(&it, UNLOAD, code_method(&it.payload, 1050, 100, "C"));
    CHECK_TEXT(name_at(&it, 1120), "");
}

TEST(symbols, an_entry_point_names_nothing_since_its_extent_is_unknown) {
    NT_CLEANUP(end) struct fixture it;

    begin(&it);
    apply(&it, ENTRY_POINT, code_entry_point(&it.payload, 1000, "Early"));
    CHECK_TEXT(name_at(&it, 1000), "");
    CHECK_TEXT(name_at(&it, 1050), "");
}

TEST(symbols, a_module_is_called_after_its_file_until_it_is_unloaded) {
    NT_CLEANUP(end) struct fixture it;

    begin(&it);
    apply(&it, MODULE_LOAD, code_module(&it.payload, "/srv/my shop/Shop.Core.dll"));
    CHECK_TEXT(nt_symbols_module(&it.symbols, CODE_MODULE)->name, "Shop.Core");
    apply(&it, MODULE_UNLOAD, code_module(&it.payload, "Shop.Core.dll"));
    CHECK(!nt_symbols_module(&it.symbols, CODE_MODULE));
}

TEST(symbols, a_guess_from_a_file_grows_but_never_shrinks_or_replaces_a_fact) {
    static const uint32_t sizes[] = {10, 30, 20, 200};
    NT_CLEANUP(end) struct fixture it;

    begin(&it);
    load(&it, 1100, 10, "Fact");
    for (size_t i = 0; i < NT_COUNT(sizes); i++) {
        nt_span payload = code_method(&it.payload, 1000, sizes[i], "Guess");

        nt_buf_patch(&it.payload, 32, &(uint32_t){NT_METHOD_INFERRED}, sizeof(uint32_t));
        apply(&it, LOAD, payload);
    }
    CHECK_TEXT(name_at(&it, 1029), "Guess?");
    CHECK_TEXT(name_at(&it, 1100), "Fact");
    load(&it, 1000, 30, "Guess");
    CHECK_TEXT(name_at(&it, 1029), "Guess");
}

TEST(symbols, a_preview_does_not_rename_what_is_known) {
    NT_CLEANUP(end) struct fixture it;

    begin(&it);
    load(&it, 1000, 100, "Now");
    CHECK_INT(rundown(&it, 1000, 100, "Now"), 0);
    CHECK_INT(rundown(&it, 1000, 100, "Later"), 1);
    CHECK_TEXT(name_at(&it, 1000), "Now");
}

TEST(symbols, endless_methods_stop_at_the_limit) {
    NT_CLEANUP(end) struct fixture it;

    begin(&it);
    it.symbols.memory_limit = 16 * NT_KIB;
    for (uint64_t i = 1; i <= 1000; i++)
        load(&it, i * 16, 16, "Again");
    CHECK(it.symbols.full && it.symbols.methods.count < 100);
    CHECK_TEXT(name_at(&it, 16), "Again");
}

TEST(symbols, malformed_events_are_ignored) {
    NT_CLEANUP(end) struct fixture it;

    begin(&it);
    for (nt_span payload = code_method(&it.payload, 1000, 10, "Cut"); payload.size > 3;)
        apply(&it, LOAD, (nt_span){payload.data, --payload.size - 2});
    load(&it, UINT64_MAX - 5, 10, "Wraps");
    load(&it, 0, 10, "Null");
    load(&it, 1000, 0, "Empty");
    CHECK_INT(it.symbols.methods.count, 0);
}

TEST(symbols, a_command_line_names_its_application) {
    static const char *const cases[][2] = {
        {"/usr/bin/dotnet exec /srv/Shop.dll -v", "Shop"},
        {"\"C:\\Program Files\\My App.EXE\" x.dll", "My App"},
        {"./shop", "shop"},
        {"dotnet --info", "dotnet"},
        {"", ""},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++)
        CHECK_BYTES(nt_command_line_application(cases[i][0]), nt_span_of(cases[i][1]));
}
