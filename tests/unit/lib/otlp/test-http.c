#include "lib/otlp/http.h"
#include "tests/unit/test.h"

/* Gives "name|value|" for each header, or the error. */
static const char *headers_of(nt_span text) {
    static nt_buf out;
    NT_CLEANUP(nt_strings_deinit) nt_strings headers = {0};
    nt_error error;

    nt_buf_clear(&out);
    if (nt_otlp_parse_headers(text, &headers, &error) < 0)
        nt_buf_put_text(&out, error.message);
    else
        for (size_t i = 0; i < headers.count; i++)
            nt_buf_printf(&out, "%s|", headers.items[i]);
    return nt_buf_text(&out);
}

TEST(otlp_http, headers_are_read_as_people_save_them) {
    static const char *const forms[] = {
        "Authorization: Basic YQ==\nX-Tenant: 7",
        "\xef\xbb\xbf# keys\r\n\r\n  Authorization :\tBasic YQ==  \r\nX-Tenant:7\r\n",
        "Authorization: Basic YQ==\rX-Tenant: 7\r",
        "Authorization: \"Basic YQ==\"\n'X-Tenant: 7'\n",
        "Authorization = Basic YQ==  # prod\nX-Tenant='7' # ours\n",
        "Authorization=Basic%20YQ%3d%3D, X-Tenant=7\n",
        "export OTEL_EXPORTER_OTLP_HEADERS=\"Authorization=Basic%20YQ==,X-Tenant=7\"\n",
    };

    for (size_t i = 0; i < NT_COUNT(forms); i++)
        CHECK_TEXT(headers_of(nt_span_of(forms[i])), "Authorization|Basic YQ==|X-Tenant|7|");
    CHECK_TEXT(headers_of(BYTES("Key: 'a #b'")), "Key|a #b|");
    CHECK_TEXT(headers_of(BYTES("Key: a=%20,b#c")), "Key|a=%20,b#c|");
}

TEST(otlp_http, mistakes_in_headers_are_named_and_secrets_are_not) {
    static const char *const cases[][2] = {
        {"# none\n", "it has no header"},
        {"A: b\nBearer hunter2", "line 2: write 'Name: value'"},
        {"hunter2==", "has no value"},
        {"a=hunter2%0d%0aHost: b", "printable ASCII"},
        {"A: hunter2\xc2\xa0", "printable ASCII"},
        {"a=b,hunter2", "between the commas"},
        {"A: hunter2\na: b", "given twice"},
        {"content-type: hunter2", "sets Content-Type itself"},
        {"OTEL_EXPORTER_OTLP_ENDPOINT=hunter2", "only OTEL_EXPORTER_OTLP_HEADERS"},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        const char *message = headers_of(nt_span_of(cases[i][0]));

        CHECK_CONTAINS(message, cases[i][1]);
        CHECK(!strstr(message, "hunter2"));
    }
    CHECK_CONTAINS(headers_of(BYTES("\xff\xfe"
                                    "A\0:\0b\0")),
                   "UTF-16");
}

TEST(otlp_http, only_the_whole_port_is_taken_for_that_of_grpc) {
    CHECK(nt_otlp_has_grpc_port("http://collector:4317"));
    CHECK(nt_otlp_has_grpc_port("https://[::1]:4317/otlp"));
    CHECK(!nt_otlp_has_grpc_port("http://collector:43170"));
    CHECK(!nt_otlp_has_grpc_port("http://[2001:db8::4317]:4318"));
    CHECK(!nt_otlp_has_grpc_port("http://proxy/collector:4317"));
}

TEST(otlp_http, only_four_statuses_are_retried) {
    for (long status = 100; status < 600; status++)
        CHECK_INT(nt_otlp_is_retryable(status), status == 429 || (status >= 502 && status <= 504));
}

TEST(otlp_http, answers_say_what_was_rejected_and_why) {
    nt_otlp_answer answer;

    CHECK(nt_otlp_parse_answer(BYTES(""), true, &answer) && !answer.rejected);
    CHECK(nt_otlp_parse_answer(BYTES("\n\x07\x08\x02\x12\x03old\x18\x01"), true, &answer));
    CHECK_INT(answer.rejected, 2);
    CHECK_BYTES(answer.message, BYTES("old"));
    CHECK(nt_otlp_parse_answer(BYTES("\x08\x03\x12\x02no"), false, &answer));
    CHECK_BYTES(answer.message, BYTES("no"));
    CHECK(!nt_otlp_parse_answer(BYTES("\n\x07\x08\x02\x12\x04old"), true, &answer));
    CHECK(!answer.rejected && !nt_otlp_parse_answer(BYTES("<html>"), true, &answer));
}
