#include "lib/base/text.h"
#include "lib/decode/redact.h"
#include "lib/decode/table.h"
#include "tests/unit/test.h"

#define BUF(name) NT_CLEANUP(nt_buf_deinit) nt_buf name = {0}
#define LOGGING "Microsoft-Extensions-Logging"
#define TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const nt_field logged[] = {TEXT("ExceptionJson"), TEXT("ArgumentsJson"),
                                  TEXT("FormattedMessage")};

static nt_metadata event(const char *provider, const char *name, nt_fields fields) {
    return (nt_metadata){.provider = provider, .name = name, .fields = fields};
}

static void put_texts(nt_buf *out, const char *const *texts) {
    for (; *texts; texts++)
        nt_text_to_utf16(out, nt_span_of(*texts));
}

/* For events that hold only strings. */
static void check_texts(nt_metadata metadata, const char *const *from, const char *const *to) {
    BUF(payload);
    BUF(expected);
    BUF(out);

    put_texts(&payload, from);
    put_texts(&expected, to);
    CHECK(nt_redact_applies(&metadata));
    nt_redact(&out, &metadata, nt_buf_span(&payload));
    CHECK_BYTES(nt_buf_span(&out), nt_buf_span(&expected));
}

TEST(redact, other_events_are_left_alone) {
    static const nt_field fields[] = {TEXT("message"), FIELD(I32, "exception")};
    nt_metadata metadata = event("Acme", "RequestFailed", (nt_fields)LIST(fields));

    CHECK(!nt_redact_applies(&metadata));
}

TEST(redact, a_field_is_known_by_its_name_in_any_provider) {
    static const nt_field fields[] = {TEXT("Order"), TEXT("ExceptionMessage"), TEXT("Shop")};

    check_texts(event("Acme", "Failed", (nt_fields)LIST(fields)), TEXTS("7", "secret", "north"),
                TEXTS("7", "", "north"));
}

TEST(redact, a_logged_text_is_cut_where_it_quotes_a_message) {
    static const char *const cases[][6] = {
        {"{}", "{\"A\": \"b\"}", "all is well", "{}", "{\"A\": \"b\"}", "all is well"},
        {"{}", "{\"LastError\":\"x1\"}", "got x1 again", "{}", "{\"LastError\":\"\"}", "got "},
        {"{}", "{}", "a.SocketException (111): x", "{}", "{}", "a.SocketException"},
        {"{\"Message\":\"\\u00E9\\n x2\"}", "{\"Why\":\"a x2\"}", "b \u00e9 x2",
         "{\"Message\":\"\"}", "{\"Why\":\"a \"}", "b "},
        {"{\"VerboseMessage\":\"A: x\\n ---> (Inner Exception #1) B: y\\nz<---\\n   at F()\"}",
         "{\"C\":\"1 y\"}", "2 z", "{\"VerboseMessage\":\"   at F()\"}", "{\"C\":\"1 \"}", "2 "},
        {"{\"Message\":\"x\\n   at G()\",\"VerboseMessage\":\"AException: x\\n   at G()\"}", "{}",
         "", "{\"Message\":\"\",\"VerboseMessage\":\"AException\"}", "{}", ""},
        {"{\"Message\":\"cut off", "{\"A\":\"b\"}", "cut off", "{}", "{\"A\":\"\"}", ""},
        {"{}", "{\"A\":[\"x\"]}", "", "{}", "{}", ""},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++)
        check_texts(event(LOGGING, "MessageJson", (nt_fields)LIST(logged)),
                    TEXTS(cases[i][0], cases[i][1], cases[i][2]),
                    TEXTS(cases[i][3], cases[i][4], cases[i][5]));
}

TEST(redact, what_does_not_fit_its_layout_becomes_zeros) {
    static const nt_field renamed[] = {TEXT("why")};
    nt_metadata metadata = event(LOGGING, "MessageJson", (nt_fields)LIST(logged));

    check_texts(metadata, TEXTS("x"), TEXTS("", "", ""));
    check_texts(metadata, TEXTS("", "", "", "x"), TEXTS("", "", "", "", ""));
    check_texts(event("System.Net.Http", "RequestFailed", (nt_fields){0}), TEXTS("x"),
                TEXTS("", ""));
    check_texts(event("System.Net.Http", "RequestFailed", (nt_fields)LIST(renamed)), TEXTS("x"),
                TEXTS("", ""));
}

TEST(redact, no_failed_allocation_lets_a_message_through) {
    nt_metadata metadata = event(LOGGING, "MessageJson", (nt_fields)LIST(logged));
    BUF(payload);

    put_texts(&payload, TEXTS("{\"Message\":\"#\"}", "{\"A\":\"#\"}", "a #"));
    for (long successes = 0, failed = true; failed; successes++) {
        BUF(out);

        test_fail_allocation_after(successes);
        nt_redact(&out, &metadata, nt_buf_span(&payload));
        failed = test_allocation_failed();
        test_fail_allocation_after(-1);
        CHECK(out.size == 0 || !memchr(out.data, '#', out.size));
    }
}
