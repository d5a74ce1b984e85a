/* Any bytes as what S3, STS or a credential process answers, a profile, and a command line. */
#include <ctype.h>

#include "lib/base/clock.h"
#include "ship/aws-answer.h"
#include "ship/aws-source.h"
#include "tests/fuzz/fuzz.h"

static void require_fit_for_a_header(const ship_secrets *keys) {
    const char *const texts[] = {keys->key_id, keys->password, keys->token};

    for (size_t i = 0; i < NT_COUNT(texts); i++)
        for (const char *at = texts[i]; at && *at; at++)
            REQUIRE(!iscntrl((unsigned char)*at));
}

static void read_lease(nt_span input, int (*read)(nt_span, ship_lease *, nt_error *)) {
    ship_lease lease = {0};
    nt_error error;

    if (read(input, &lease, &error) >= 0) {
        REQUIRE(lease.keys.key_id && lease.keys.password);
        REQUIRE(lease.expires == nt_time_clamp(lease.expires));
        require_fit_for_a_header(&lease.keys);
    }
    ship_secrets_deinit(&lease.keys);
}

/* Words that are written back, with a backslash before each character, must be read the same. */
static void split(const char *line) {
    NT_CLEANUP(nt_strings_deinit) nt_strings words = {0};
    NT_CLEANUP(nt_strings_deinit) nt_strings again = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf quoted = {0};

    if (conf_ship_split_process(line, &words, NULL) < 0)
        return;
    for (size_t i = 0; i < words.count; i++) {
        nt_buf_put_text(&quoted, " ''");
        for (const char *at = words.items[i]; *at; at++)
            nt_buf_put(&quoted, (char[]){'\\', *at}, 2);
    }
    REQUIRE(conf_ship_split_process(nt_buf_text(&quoted), &again, NULL) == 0);
    REQUIRE(again.count == words.count);
    for (size_t i = 0; i < words.count; i++)
        REQUIRE(strcmp(words.items[i], again.items[i]) == 0);
}

FUZZ(aws) {
    NT_CLEANUP(ship_aws_refusal_deinit) ship_aws_refusal refusal = {0};
    NT_CLEANUP(ship_aws_source_deinit) ship_aws_source source = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf reason = {0};

    read_lease(input, ship_aws_read_sts);
    read_lease(input, ship_aws_read_process);
    ship_aws_read_refusal(input, &refusal);
    ship_aws_put_refusal(&refusal, &reason);
    ship_redact_likely(&reason);
    ship_aws_parse_profile(input, "default", &source, NULL);
    require_fit_for_a_header(&source.keys);
    if (source.process)
        split(source.process);
}
