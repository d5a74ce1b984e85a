/* The text that the shipper reads and composes: summaries and addresses. */
#include "ship/rows.h"
#include "ship/s3.h"
#include "tests/unit/test.h"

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
        {{"b", NULL, "cn-north-1", CONF_ADDRESSING_AUTO},
         "https://b.s3.cn-north-1.amazonaws.com.cn/k%3D1"},
        {{"b", NULL, "eusc-de-east-1", CONF_ADDRESSING_PATH},
         "https://s3.eusc-de-east-1.amazonaws.eu/b/k%3D1"},
        {{"b", NULL, "us-isob-east-1", CONF_ADDRESSING_AUTO},
         "https://b.s3.us-isob-east-1.sc2s.sgov.gov/k%3D1"},
        {{"b", NULL, "us-gov-west-1", CONF_ADDRESSING_AUTO},
         "https://b.s3.us-gov-west-1.amazonaws.com/k%3D1"},
        {{"b/", "http://h:9/", "r", CONF_ADDRESSING_AUTO}, "http://h:9/b/k%3D1"},
        {{"b/p", "http://h:9", "r", CONF_ADDRESSING_VIRTUAL}, "http://b.h:9/p/k%3D1"},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf url = {0};

        ship_s3_url(&cases[i].bucket, "k=1", &url);
        CHECK_TEXT(nt_buf_text(&url), cases[i].url);
    }
}
