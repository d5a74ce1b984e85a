/* S3's keys: profiles, the answers of STS and of a process, and when to ask again. */
#include "lib/base/clock.h"
#include "ship/aws-answer.h"
#include "ship/aws-keys.h"
#include "ship/sts.h"
#include "tests/unit/lib/store/scratch.h"
#include "tests/unit/test.h"

#include <stdlib.h>

#define SOURCE NT_CLEANUP(ship_aws_source_deinit) ship_aws_source
#define LEASE NT_CLEANUP(clear_lease) ship_lease

#define KEYS "\"AccessKeyId\": \"id\", \"SecretAccessKey\": \"hunter2\""
#define XML_KEYS "<AccessKeyId>id</AccessKeyId><SecretAccessKey>hunter2</SecretAccessKey>"

/* 2026-12-25T03:12:00Z */
#define SOME_TIME (INT64_C(1798168320) * NT_SECOND)

static void clear_lease(ship_lease *lease) {
    ship_secrets_deinit(&lease->keys);
}

TEST(ship_aws, keys_are_read_from_a_profile_or_from_variables) {
    static const char *const files[] = {
        "[default]\naws_access_key_id=no\naws_session_token=no\n"
        "[ profile prod ]\n# aws_access_key_id = no\naws_access_key_id = id\n"
        "aws_secret_access_key = a/b=\n[test] # for tests\naws_access_key_id = no\n",
        "export AWS_ACCESS_KEY_ID=\"id\"\r\n  AWS_SECRET_ACCESS_KEY='a/b='\r\nAWS_SESSION_TOKEN=",
    };

    for (size_t i = 0; i < NT_COUNT(files); i++) {
        SOURCE source = {0};

        CHECK_INT(ship_aws_parse_profile(nt_span_of(files[i]), "prod", &source, NULL), 0);
        CHECK_TEXT(source.keys.key_id, "id");
        CHECK_TEXT(source.keys.password, "a/b=");
        CHECK(!source.keys.token);
    }
}

TEST(ship_aws, a_profile_can_name_a_token_and_a_process) {
    SOURCE source = {0};
    nt_span file = BYTES("[profile \"a b\"]\nweb_identity_token_file = /t\nrole_arn = arn:r\n"
                         "role_session_name = s\ncredential_process = \"/my bin/p\" \"x=y\"\r\n");

    CHECK_INT(ship_aws_parse_profile(file, "a b", &source, NULL), 0);
    CHECK_TEXT(source.token_file, "/t");
    CHECK_TEXT(source.role_arn, "arn:r");
    CHECK_TEXT(source.session_name, "s");
    CHECK_TEXT(source.process, "\"/my bin/p\" \"x=y\"");
    CHECK_INT(ship_aws_parse_profile(BYTES("AWS_SESSION_TOKEN=a\rX: b"), "a", &source, NULL),
              -EBADMSG);
}

/* Looks in AWS's two files, either of which is missing if it is NULL. */
static int find_in(const char *credentials, const char *config, ship_aws_source *source,
                   nt_error *error) {
    static const char *const variables[] = {"AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"};
    static const char *const others[] = {"AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_ROLE_ARN",
                                         "AWS_WEB_IDENTITY_TOKEN_FILE", "CREDENTIALS_DIRECTORY"};
    const char *const names[] = {"credentials", "config"}, *const texts[] = {credentials, config};
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    const conf_ship settings = {.section.name = (char *)"unit-test"};

    for (size_t i = 0; i < NT_COUNT(others); i++)
        unsetenv(others[i]);
    for (size_t i = 0; i < NT_COUNT(names); i++) {
        char path[2 * PATH_MAX];

        snprintf(path, sizeof(path), "%s/%s", folder.path, names[i]);
        setenv(variables[i], path, true);
        if (texts[i])
            scratch_write(&folder, names[i], nt_span_of(texts[i]));
    }

    int r = ship_aws_find(&settings, source, error);
    for (size_t i = 0; i < NT_COUNT(variables); i++)
        unsetenv(variables[i]);
    return r;
}

TEST(ship_aws, the_credentials_file_wins_and_is_the_one_to_be_blamed) {
    SOURCE both = {0};
    SOURCE empty = {0};
    SOURCE missing = {0};
    nt_error error;

    CHECK_INT(find_in("role_arn = arn:ours", "role_arn = arn:other\nweb_identity_token_file = /t",
                      &both, &error),
              0);
    CHECK_TEXT(both.role_arn, "arn:ours");
    CHECK_TEXT(both.token_file, "/t");
    CHECK_INT(find_in("", NULL, &empty, &error), -ENODATA);
    CHECK_CONTAINS(error.message, "/credentials: it needs aws_access_key_id");
    CHECK_INT(find_in(NULL, "", &missing, &error), -ENOENT);
    CHECK_CONTAINS(error.message, "/credentials: ");
}

TEST(ship_aws, a_command_line_is_split_as_aws_splits_it) {
    static const char *const cases[][2] = {
        {" p\t a  ", "p|a|"},
        {"\"/my bin/p\" --name \"a b\" '' c", "/my bin/p|--name|a b||c|"},
        {"p a\\ b \\\"c 'd\\' \"e\\f\\\"\\\\\"", "p|a b|\"c|d\\|e\\f\"\\|"},
        {"p $HOME ~ #a ; `b` x\"y z\"'\"'", "p|$HOME|~|#a|;|`b`|xy z\"|"},
        {"p \"a", NULL},
        {"p a\\", NULL},
        {"'' a", NULL},
        {"~/p", NULL},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        NT_CLEANUP(nt_strings_deinit) nt_strings words = {0};
        NT_CLEANUP(nt_buf_deinit) nt_buf joined = {0};

        CHECK_INT(conf_ship_split_process(cases[i][0], &words, NULL), cases[i][1] ? 0 : -EINVAL);
        for (size_t word = 0; word < words.count; word++)
            nt_buf_printf(&joined, "%s|", words.items[word]);
        if (cases[i][1])
            CHECK_TEXT(nt_buf_text(&joined), cases[i][1]);
    }
}

TEST(ship_aws, a_process_says_when_its_keys_expire) {
    static const struct {
        const char *expiration;
        int64_t expires;
    } cases[] = {
        {"\"2026-12-25T03:12:00Z\"", SOME_TIME},
        {"\"2026-12-25T03:12:00.123456789+00:00\"", SOME_TIME},
        {"\"2026-12-24 21:42:00-05:30\"", SOME_TIME},
        {"\"2026-12-25T04:12:00+0100\"", SOME_TIME},
        {"\"9999-12-31T23:59:59Z\"", NT_TIME_MAX},
        {"null", NT_TIME_MAX},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf json = {0};
        LEASE lease = {0};

        nt_buf_printf(&json, "{\"Version\": 1, " KEYS ", \"AccountId\": 1, \"Expiration\": %s}\n",
                      cases[i].expiration);
        CHECK_INT(ship_aws_read_process(nt_buf_span(&json), &lease, NULL), 0);
        CHECK_TEXT(lease.keys.password, "hunter2");
        CHECK(!lease.keys.token);
        CHECK_INT(lease.expires, cases[i].expires);
    }
}

TEST(ship_aws, the_answer_of_sts_is_read_as_xml) {
    LEASE lease = {0};
    nt_span xml = BYTES("\n<?xml version='1.0'?><s:R xmlns:s='urn:sts'><!-- <AccessKeyId>no -->"
                        "<s:Credentials>" XML_KEYS "<s:SessionToken>\n a&#43;b<![CDATA[&]]>\n"
                        "</s:SessionToken><Expiration>2026-12-25T03:12:00Z</Expiration>"
                        "</s:Credentials></s:R>");

    CHECK_INT(ship_aws_read_sts(xml, &lease, NULL), 0);
    CHECK_TEXT(lease.keys.key_id, "id");
    CHECK_TEXT(lease.keys.token, "a+b&");
    CHECK_INT(lease.expires, SOME_TIME);
}

TEST(ship_aws, a_bad_answer_is_explained_without_being_quoted) {
    static const char *const cases[][2] = {
        {" \n", "printed nothing"},
        {"{\"Version\": 1, \"SecretAccessKey\": hunter2}", "not JSON, at line 1"},
        {"{" KEYS "}", "\"Version\": 1"},
        {"{\"Version\": 2, " KEYS "}", "\"Version\": 1"},
        {"[\"hunter2\"]", "\"Version\": 1"},
        {"{\"Version\": 1, \"SecretAccessKey\": \"hunter2\"}", "no AccessKeyId"},
        {"{\"Version\": 1, " KEYS ", \"SessionToken\": \"hunter2\\r\\nX: y\"}", "one line"},
        {"{\"Version\": 1, " KEYS ", \"Expiration\": 1798168320}", "Expiration is not a string"},
        {"{\"Version\": 1, " KEYS ", \"Expiration\": \"2026-12-25T03:12:00\"}", "not a time"},
        {"<R>" XML_KEYS "<SessionToken>t</SessionToken></R>", "no Expiration"},
        {"<R>" XML_KEYS, "not the XML"},
        {"<!DOCTYPE R [<!ENTITY a 'hunter2'>]><R>&a;</R>", "not the XML"},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        LEASE lease = {0};
        nt_error error;
        int r = (*cases[i][0] == '<' ? ship_aws_read_sts : ship_aws_read_process)(
            nt_span_of(cases[i][0]), &lease, &error);

        CHECK_INT(r, -EBADMSG);
        CHECK_CONTAINS(error.message, cases[i][1]);
        CHECK(!strstr(error.message, "hunter2"));
    }
}

TEST(ship_aws, what_looks_like_a_key_is_left_out) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    nt_buf_put_text(&text, "UnrecognizedClientException: ASIA0000000000000000 in /etc/keys");
    ship_redact_likely(&text);
    CHECK_TEXT(nt_buf_text(&text),
               "UnrecognizedClientException: ******************** in /etc/keys");
}

TEST(ship_aws, keys_are_renewed_a_quarter_of_an_hour_early_or_at_half_time) {
    CHECK_INT(ship_aws_renewal_time(SOME_TIME, SOME_TIME + NT_HOUR), SOME_TIME + 45 * NT_MINUTE);
    CHECK_INT(ship_aws_renewal_time(SOME_TIME, SOME_TIME + NT_MINUTE), SOME_TIME + 30 * NT_SECOND);
}

TEST(ship_aws, sts_is_in_the_region_unless_it_is_set) {
    static const struct {
        const char *variable, *value, *key, *s3_endpoint, *region, *url;
    } cases[] = {
        {NULL, NULL, NULL, NULL, "eu-west-1", "https://sts.eu-west-1.amazonaws.com/"},
        {NULL, NULL, NULL, NULL, "cn-north-1", "https://sts.cn-north-1.amazonaws.com.cn/"},
        {"AWS_REGION", "us-east-2", NULL, NULL, "eu-west-1",
         "https://sts.us-east-2.amazonaws.com/"},
        {"AWS_ENDPOINT_URL", "http://all:9/", NULL, "http://all:9/", "r", "http://all:9/"},
        {"AWS_ENDPOINT_URL_STS", "http://sts", NULL, "http://s3", "r", "http://sts/"},
        {"AWS_ENDPOINT_URL_STS", "http://sts", "http://ours/sts", NULL, "r", "http://ours/sts/"},
        {"AWS_ENDPOINT_URL_STS", "sts", NULL, NULL, "r", ""},
        {"AWS_REGION", "a.example/", NULL, NULL, "r", ""},
        {NULL, NULL, NULL, "http://s3", "r", ""},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf url = {0};
        conf_ship settings = {.sts_endpoint = (char *)cases[i].key};
        ship_bucket bucket = {.endpoint = cases[i].s3_endpoint, .region = cases[i].region};

        unsetenv("AWS_REGION");
        unsetenv("AWS_ENDPOINT_URL");
        unsetenv("AWS_ENDPOINT_URL_STS");
        if (cases[i].variable)
            setenv(cases[i].variable, cases[i].value, true);
        CHECK_INT(ship_sts_url(&settings, &bucket, &url, NULL), *cases[i].url ? 0 : -EINVAL);
        CHECK_TEXT(nt_buf_text(&url), cases[i].url);
    }
}
