#include "conf/ship.h"
#include "lib/store/receipts.h"
#include "tests/unit/test.h"

#include <stdio.h>

#define LOADED NT_CLEANUP(free_config) conf *

static void free_config(conf **config) {
    conf_free(*config);
}

static conf *parse(const char *keys, nt_error *error) {
    char text[512];
    conf *config = NULL;

    snprintf(text, sizeof(text), "[output]\ndirectory = /data/traces/\n[ship a]\n%s\n", keys);
    conf_parse(&config, "/etc/t.conf", nt_span_of(text), NULL, 0, error);
    return config;
}

static const conf_ship *load(conf **config, const char *keys) {
    nt_error error = {""};

    *config = parse(keys, &error);
    CHECK_TEXT(error.message, "");
    return conf_next(*config, &conf_ship_kind, NULL);
}

TEST(conf_ship, a_destination_reads_as_typed) {
    LOADED config = NULL;
    const conf_ship *ship = load(&config, "url = S3://traces/prod/\nsend = Snapshots, summaries\n"
                                          "ca_file = ca.pem\ncredentials_file = credential:aws");

    CHECK_INT(ship->transport, CONF_SHIP_S3);
    CHECK_INT(ship->send, NT_TAKES_SUMMARIES | NT_TAKES_SNAPSHOTS);
    CHECK_TEXT(ship->ca_file, "/etc/ca.pem");
    CHECK_TEXT(ship->credentials_file, "credential:aws");
    CHECK_TEXT(config->output->receipts, "/data/traces-ship");
}

TEST(conf_ship, clickhouse_takes_summaries) {
    LOADED config = NULL;

    CHECK_INT(load(&config, "clickhouse = http://[::1]:8123")->send, NT_TAKES_SUMMARIES);
}

TEST(conf_ship, otlp_takes_signals_and_owes_traces) {
    LOADED both = NULL;
    LOADED one = NULL;
    const conf_ship *ship = load(&one, "otlp = http://a:4318/\nsend = Metrics");

    CHECK_INT(ship->signals, CONF_SENDS_METRICS);
    CHECK_INT(ship->send, NT_TAKES_TRACES);
    CHECK_INT(load(&both, "otlp = http://a")->signals, CONF_SENDS_SIGNALS);
}

TEST(conf_ship, a_command_is_cut_into_words) {
    static const char *const words[] = {"/my bin/up", "", "--to=a \"b\"; |", "{key}", "it's"};
    LOADED config = NULL;
    const conf_ship *ship =
        load(&config, "command = \"/my bin/up\"  ''\t--to='a \"b\"; |' {key} \"it's\"");

    CHECK_INT(ship->command.count, NT_COUNT(words));
    for (size_t i = 0; i < NT_COUNT(words); i++)
        CHECK_TEXT(ship->command.items[i], words[i]);
}

TEST(conf_ship, mistakes_are_named_and_secrets_are_not) {
    static const char *const cases[][2] = {
        {"", "t.conf:3: [ship a] needs exactly one of"},
        {"url = s3://a\ncommand = b {key}", "exactly one of"},
        {"url = ftp://a", "t.conf:4: url must start with s3://"},
        {"url = s3://", "write s3://BUCKET/PREFIX"},
        {"url = s3://me:hunter2@b/c", "write s3://BUCKET/PREFIX"},
        {"url = s3://a/b/../c", "no part of the prefix"},
        {"url = s3://a//c", "no part of the prefix"},
        {"url = https://me:hunter2@a/", "keep secrets out"},
        {"url = https://a/?sig=hunter2", "takes no ? or #"},
        {"url = https://", "names no host"},
        {"url = https://a/b c", "percent-encode"},
        {"url = s3://a\nendpoint = s3.example.com", "t.conf:5: the address must start with"},
        {"url = s3://a\nregion = eu:west", "is not a region"},
        {"url = s3://a\ntoken_file = t", "token_file does not go with an s3:// url"},
        {"url = s3://a\ncredential_process = p 'hunter2", "a quote is not closed"},
        {"url = s3://a\ncredential_process = $HOME/p hunter2", "whole path"},
        {"url = s3://a\ncredential_process = p\ncredentials_file = f", "keep either"},
        {"url = s3://a\ncredential_process = p\nweb_identity_token_file = t", "keep one of"},
        {"url = s3://a\ncredentials_file = f\nrole_arn = arn:r", "goes with a web identity"},
        {"url = s3://a\nrole_arn = shipper", "write the whole ARN"},
        {"url = s3://a\nrole_session_name = a b", "STS takes 2 to 64"},
        {"url = s3://a\nsts_endpoint = sts", "t.conf:5: the address must start with"},
        {"url = http://a\nrole_arn = arn:r", "role_arn does not go with"},
        {"url = s3://a\nsend = pinned", "'pinned' is not one of"},
        {"url = s3://a\nretry_min = 1h", "longer than retry_max"},
        {"url = http://a\npassword_file = p", "needs a user"},
        {"clickhouse = http://a\ntable = a b", "write DATABASE.TABLE"},
        {"clickhouse = http://a\nsend = traces", "only summaries"},
        {"otlp = collector:4318", "the address must start with"},
        {"otlp = http://a/v1/logs/", "base address; leave out /v1/logs"},
        {"otlp = http://a\nsend = traces", "otlp takes only logs and metrics"},
        {"url = http://a\nsend = logs", "go only to otlp"},
        {"url = http://a\nheaders_file = h", "headers_file does not go with"},
        {"otlp = http://a\nheaders_file = x-api-key: a/b", "put the header in a file"},
        {"otlp = http://a\nheaders_file = x-api-key=ab", "put the header in a file"},
        {"command = upload", "add {file}"},
        {"command = upload {path}", "{path} is not one of"},
        {"command = cat {file} | upload", "no shell"},
        {"command = upload '{file}", "not closed"},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        nt_error error = {""};
        LOADED config = parse(cases[i][0], &error);

        CHECK_CONTAINS(error.message, cases[i][1]);
        CHECK(!config && !strstr(error.message, "hunter2"));
    }
}
