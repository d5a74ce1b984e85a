/* The text that the shipper reads and composes: keys, summaries and addresses. */
#include "ship/rows.h"
#include "ship/s3.h"
#include "ship/secrets.h"
#include "tests/unit/test.h"

TEST(ship_text, keys_are_read_from_a_profile_or_from_variables) {
    static const char *const files[] = {
        "[default]\naws_access_key_id=no\naws_session_token=no\n"
        "[ profile prod ]\n# aws_access_key_id = no\naws_access_key_id = id\n"
        "aws_secret_access_key = a/b=\n",
        "\xef\xbb\xbf"
        "export AWS_ACCESS_KEY_ID=\"id\"\r\n  AWS_SECRET_ACCESS_KEY='a/b='\r\nAWS_SESSION_TOKEN=",
    };

    for (size_t i = 0; i < NT_COUNT(files); i++) {
        NT_CLEANUP(ship_secrets_deinit) ship_secrets secrets = {0};

        CHECK_INT(ship_secrets_parse_aws(nt_span_of(files[i]), "prod", &secrets, NULL), 0);
        CHECK_TEXT(secrets.key_id, "id");
        CHECK_TEXT(secrets.password, "a/b=");
        CHECK(!secrets.token);
    }
}

TEST(ship_text, bad_keys_are_refused_without_being_quoted) {
    NT_CLEANUP(ship_secrets_deinit) ship_secrets secrets = {0};
    nt_error error;

    CHECK_INT(ship_secrets_parse_aws(BYTES("id:hunter2"), "prod", &secrets, &error), -ENODATA);
    CHECK(strstr(error.message, "[prod]") && !strstr(error.message, "hunter2"));
    CHECK_INT(ship_secrets_parse_aws(BYTES("AWS_SESSION_TOKEN=a\rX: b"), "prod", &secrets, NULL),
              -EBADMSG);
}

TEST(ship_text, a_summary_line_becomes_a_row) {
    NT_CLEANUP(nt_buf_deinit) nt_buf rows = {0};
    nt_span summary = BYTES("{\"version\":1,\"time\":\"1970-01-01T00:01:00Z\","
                            "\"labels\":{\"a\":\"b\"},\"x\":0.100,\"y\":null}\n\n");

    CHECK_INT(ship_rows_convert(summary, &rows, NULL), 0);
    CHECK_TEXT(nt_buf_text(&rows), "{\"version\":1,\"time\":60,\"x\":0.1,\"y\":null,"
                                   "\"label_names\":[\"a\"],\"label_values\":[\"b\"]}\n");
    CHECK_INT(ship_rows_convert(BYTES("{\"version\":1"), &rows, NULL), -EBADMSG);
    CHECK_INT(ship_rows_convert(BYTES("{\"version\":1}"), &rows, NULL), -EBADMSG);
    CHECK_INT(ship_rows_convert(BYTES("[1]"), &rows, NULL), -EBADMSG);
}

TEST(ship_text, an_s3_address_is_in_canonical_form) {
    static const struct {
        ship_bucket bucket;
        const char *url;
    } cases[] = {
        {{"b", NULL, "eu-west-1", CONF_ADDRESSING_AUTO},
         "https://b.s3.eu-west-1.amazonaws.com/k%3D1"},
        {{"b.c/p q/", NULL, "eu-west-1", CONF_ADDRESSING_AUTO},
         "https://s3.eu-west-1.amazonaws.com/b.c/p%20q/k%3D1"},
        {{"b/", "http://h:9/", "r", CONF_ADDRESSING_AUTO}, "http://h:9/b/k%3D1"},
        {{"b/p", "http://h:9", "r", CONF_ADDRESSING_VIRTUAL}, "http://b.h:9/p/k%3D1"},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf url = {0};

        ship_s3_url(&cases[i].bucket, "k=1", &url);
        CHECK_TEXT(nt_buf_text(&url), cases[i].url);
    }
}
