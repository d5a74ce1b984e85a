#include "daemon/connector/build-options.h"
#include "tests/unit/test.h"

#define SWITCH "\"System.Diagnostics.Tracing.EventSource.IsSupported\""

TEST(build_options, only_a_switch_that_is_false_and_no_comment_disables_event_source) {
    static const struct {
        const char *config;
        bool disables;
    } cases[] = {
        {"{" SWITCH ":false}", true},
        {"{\r\n" SWITCH " :\r\n \"False\"}", true},
        {"{// " SWITCH ": true\n" SWITCH ": false}", true},
        {"{" SWITCH ": true, \"Other\": false}", false},
        {"{\n  // " SWITCH ": false\n}", false},
        {"{\n  /* " SWITCH ": false */\n}", false},
        {"{/*\n" SWITCH ": false\n*/}", false},
        {"{\"Url\": \"http://a/\\\"/*\", " SWITCH ": false}", true},
        {SWITCH ": fals", false},
        {"", false},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++)
        CHECK_INT(build_options_disable_event_source(nt_span_of(cases[i].config)),
                  cases[i].disables);
}

TEST(build_options, a_bundled_configuration_is_known_by_its_entry_and_not_by_its_name) {
    NT_CLEANUP(nt_buf_deinit) nt_buf tail = {0};
    uint64_t offset, size;

    nt_buf_put_text(&tail, "a text that only mentions Shop.runtimeconfig.json");
    CHECK(!build_options_find_bundled_config(nt_buf_span(&tail), &offset, &size));
    nt_buf_put_u64(&tail, 70000);
    nt_buf_put_u64(&tail, 500);
    nt_buf_put_u64(&tail, 0);
    nt_buf_put_u8(&tail, 4);
    nt_buf_put_string(&tail, nt_span_of("Shop.runtimeconfig.json"));
    CHECK(build_options_find_bundled_config(nt_buf_span(&tail), &offset, &size));
    CHECK_INT(offset, 70000);
    CHECK_INT(size, 500);
}
