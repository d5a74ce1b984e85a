#include "conf/providers.h"
#include "lib/decode/layout.h"
#include "tests/unit/test.h"

#include <stdio.h>

#define RUNTIME NT_NAME_RUNTIME

/* The set's text, or the message that refuses it. */
static const char *reformat(const char *text) {
    static nt_error result;
    NT_CLEANUP(conf_providers_deinit) conf_providers set = {0};
    NT_CLEANUP(conf_providers_deinit) conf_providers again = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    if (conf_providers_parse(&set, text, &result) < 0 ||
        conf_providers_check(&set, false, &result) < 0)
        return result.message;
    conf_providers_format(&set, &out);
    CHECK_INT(conf_providers_parse(&again, nt_buf_text(&out), NULL), 0);
    CHECK(conf_providers_equal(&set, &again));
    snprintf(result.message, sizeof(result.message), "%s", nt_buf_text(&out));
    return result.message;
}

TEST(conf_providers, read_as_dotnet_trace_does) {
    CHECK_TEXT(reformat("A"), "A:0x0:4");
    CHECK_TEXT(reformat(" A : 10 , B::verbose,"), "A:0x10:4,B:0x0:5");
    CHECK_TEXT(reformat("A:*:LogAlways"), "A:0xFFFFFFFFFFFFFFFF:5");
    CHECK_TEXT(reformat("A:0Xff:5:k = v; u=x:y;"), "A:0xFF:5:k=v;u=x:y");
    CHECK_TEXT(reformat("A:::k=\"a,b;c=d\\ne\",B"), "A:0x0:4:k=\"a,b;c=d\\ne\",B:0x0:4");
}

TEST(conf_providers, repeats_form_a_union) {
    CHECK_TEXT(reformat("A:1:0,A:2:4"), "A:0x3:5");
    CHECK_TEXT(reformat("A:1:5:x=1;xy=2,B,a:2:3:x=3"), "A:0x3:5:xy=2;x=3,B:0x0:4");
}

TEST(conf_providers, mistakes_are_named) {
    CHECK_CONTAINS(reformat("A:0xZ"), "provider A: keywords '0xZ'");
    CHECK_CONTAINS(reformat("A:0x"), "keywords '0x'");
    CHECK_CONTAINS(reformat("A:0x10000000000000000"), "64-bit");
    CHECK_CONTAINS(reformat("A:1:6"), "level '6'");
    CHECK_CONTAINS(reformat("A:1:4:flag"), "not key=value");
    CHECK_CONTAINS(reformat("A:1:4:flag\nk=v"), "not key=value");
    CHECK_CONTAINS(reformat("A:1:4:k=a=b"), "put it in quotes");
    CHECK_CONTAINS(reformat("A:1:4:k=\"a"), "not closed");
    CHECK_CONTAINS(reformat("A;B"), "separate providers with commas");
    CHECK_CONTAINS(reformat(":1"), "no name");
}

TEST(conf_providers, forcing_a_gc_is_refused) {
    CHECK_CONTAINS(reformat("microsoft-windows-dotnetruntime:800001"), "use the mask 0x1,");
    CHECK_CONTAINS(reformat(RUNTIME ":*"), "forces a full GC");
    CHECK_TEXT(reformat("Other:800000"), "Other:0x800000:4");
}

TEST(conf_providers, values_that_end_in_a_line_end_are_joined_once) {
    NT_CLEANUP(conf_providers_deinit) conf_providers set = {0};

    CHECK_INT(conf_providers_parse(&set, "A:::k=\"a\\n\",A:::k=\"b\\n\";l=1,A:::k=\"a\\n\"", NULL),
              0);
    CHECK_TEXT(set.items[0].arguments, "l=1;k=\"a\nb\n\"");
    CHECK_INT(conf_providers_parse(&set, "A:::k=\"c\"", NULL), 0);
    CHECK_TEXT(set.items[0].arguments, "l=1;k=\"c\"");
}
