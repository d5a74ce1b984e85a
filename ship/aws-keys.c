#include "ship/aws-keys.h"

#include <fcntl.h>

#include "lib/base/units.h"
#include "lib/store/file.h"
#include "ship/aws-answer.h"
#include "ship/child.h"
#include "ship/sts.h"
#include "ship/system.h"

/* S3 lets a client's clock be off by this much, so keys may well end this much sooner for it. */
#define RENEWAL_MARGIN (15 * NT_MINUTE)

/* While the old keys last, a failed renewal is repeated no sooner than this. */
#define RENEWAL_PAUSE (30 * NT_SECOND)

static const struct {
    const char *code;
    bool expired; /* otherwise the keys may yet work, as when a store has not heard of them */
} faults_of_keys[] = {
    {"ExpiredToken", true},  {"TokenRefreshRequired", true}, {"InvalidAccessKeyId", false},
    {"InvalidToken", false}, {"InvalidTokenId", false},      {"SignatureDoesNotMatch", false},
};

static void end_lease(ship_lease *lease) {
    ship_secrets_deinit(&lease->keys);
    *lease = (ship_lease){0};
}

void ship_aws_note_refusal(ship_lease *lease, nt_span code) {
    for (size_t i = 0; i < NT_COUNT(faults_of_keys); i++) {
        if (!nt_span_is(code, faults_of_keys[i].code))
            continue;
        lease->renew_at = 0;
        if (faults_of_keys[i].expired)
            end_lease(lease);
    }
}

int64_t ship_aws_renewal_time(int64_t time, int64_t expires) {
    return expires - NT_MIN(RENEWAL_MARGIN, (expires - time) / 2);
}

static int run_process(ship_destination *destination, const char *line, ship_lease *lease) {
    NT_CLEANUP(nt_strings_deinit) nt_strings words = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf output = {0};
    NT_CLEANUP(nt_file_close) int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    ship_child child = {&words, nothing, destination->settings->timeout, &output};
    nt_error *error = &destination->error;
    int r = nothing < 0 ? nt_fail_errno(error, -errno, "cannot open /dev/null") : 0;

    if (r >= 0)
        r = conf_ship_split_process(line, &words, error);
    if (r >= 0)
        r = ship_child_run(&child, destination);
    if (r >= 0 && output.failed)
        r = nt_fail_memory(error);
    if (r >= 0)
        r = ship_aws_read_process(nt_buf_span(&output), lease, error);
    return r < 0 ? nt_error_prefix(error, r, "credential_process") : 0;
}

/* Replaces the destination's lease, unless it fails. */
static int renew(ship_destination *destination, const ship_bucket *bucket,
                 const ship_aws_source *source) {
    NT_CLEANUP(end_lease) ship_lease fresh = {0};
    int r = source->token_file ? ship_sts_assume_role(destination, bucket, source, &fresh)
                               : run_process(destination, source->process, &fresh);
    int64_t time = now_utc();
    char text[NT_UNITS_TEXT_SIZE];

    if (r < 0)
        return r;
    if (fresh.expires <= time)
        return nt_fail(&destination->error, -ESTALE,
                       "%s gave keys that expired %s ago by this host's clock",
                       source->token_file ? "STS" : "credential_process",
                       nt_format_duration(time - fresh.expires, text));
    fresh.renew_at = ship_aws_renewal_time(time, fresh.expires);
    end_lease(&destination->lease);
    destination->lease = fresh;
    fresh = (ship_lease){0};
    return 0;
}

/* After a failed renewal, returns whether the old keys are still good. */
static bool keep_lease(ship_destination *destination) {
    ship_lease *lease = &destination->lease;
    int64_t time = now_utc();
    bool forever = lease->expires == NT_TIME_MAX;
    char text[NT_UNITS_TEXT_SIZE];

    if (!lease->keys.key_id || lease->expires <= time || !destination->wait(destination, 0))
        return false;
    lease->renew_at =
        NT_MIN(time + NT_MAX(RENEWAL_PAUSE, destination->retry_after), lease->expires);
    destination->retry_after = 0;
    ship_log(LOG_WARNING, "%s: cannot renew the keys, which %s%s: %s",
             destination->settings->section.name, forever ? "do not expire" : "expire in ",
             forever ? "" : nt_format_duration(lease->expires - time, text),
             destination->error.message);
    return true;
}

static int copy_keys(const ship_secrets *from, ship_secrets *to, nt_error *error) {
    const char *const values[] = {from->key_id, from->password, from->token};
    char **const fields[] = {&to->key_id, &to->password, &to->token};

    to->from_systemd = from->from_systemd;
    for (size_t i = 0; i < NT_COUNT(values); i++)
        if (values[i] && !(*fields[i] = strdup(values[i])))
            return nt_fail_memory(error);
    return 0;
}

int ship_aws_get_keys(ship_destination *destination, const ship_bucket *bucket,
                      ship_secrets *keys) {
    NT_CLEANUP(ship_aws_source_deinit) ship_aws_source source = {0};
    ship_lease *lease = &destination->lease;
    nt_error *error = &destination->error;

    if (lease->keys.key_id && now_utc() < lease->renew_at)
        return copy_keys(&lease->keys, keys, error);

    int r = ship_aws_find(destination->settings, &source, error);
    if (r >= 0 && source.keys.key_id) {
        end_lease(lease);
        return copy_keys(&source.keys, keys, error);
    }
    if (r >= 0)
        r = renew(destination, bucket, &source);
    if (r < 0 && !keep_lease(destination))
        return r;
    return copy_keys(&lease->keys, keys, error);
}
