#include "ship/sts.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#include "ship/aws-answer.h"
#include "ship/http.h"

#define ACTION "Action=AssumeRoleWithWebIdentity&Version=2011-06-15"
#define FORM_TYPE "application/x-www-form-urlencoded"
#define SESSION_PREFIX "nettrace-ship@"

int ship_sts_url(const conf_ship *settings, const ship_bucket *bucket, nt_buf *url,
                 nt_error *error) {
    const char *variable =
        ship_getenv("AWS_ENDPOINT_URL_STS") ? "AWS_ENDPOINT_URL_STS" : "AWS_ENDPOINT_URL";
    const char *endpoint = settings->sts_endpoint ?: ship_getenv(variable);

    /* A host is most likely to reach the STS of its own region, wherever the bucket is. */
    const char *region = ship_getenv("AWS_REGION") ?: bucket->region;
    int r = endpoint ? conf_ship_check_url(endpoint, error) : conf_ship_check_region(region, error);

    if (r < 0)
        return nt_error_prefix(error, r, "%s", endpoint ? variable : "AWS_REGION");

    /* Whoever is sent the token can use it, so there is no guessing whom it is meant for. */
    if (!endpoint && bucket->endpoint)
        return nt_fail(error, -EINVAL,
                       "S3 has an endpoint of its own, so set sts_endpoint too; "
                       "for MinIO and Ceph it is the same address");
    if (endpoint)
        ship_url_base(url, endpoint);
    else
        nt_buf_printf(url, "https://sts.%s.%s", region, ship_aws_domain(region));
    nt_buf_put_u8(url, '/');
    return 0;
}

/* The name shows in the store's audit log, so it says which host this is. */
static const char *default_session_name(char out[CONF_SESSION_NAME_MAX + 1]) {
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, HOST_NAME_MAX);
    for (char *at = host; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '.')
            *at = '-';
    snprintf(out, CONF_SESSION_NAME_MAX + 1, SESSION_PREFIX "%.*s",
             (int)(CONF_SESSION_NAME_MAX - strlen(SESSION_PREFIX)), host);
    return out;
}

static void put_form(const ship_aws_source *source, const char *token, nt_buf *form) {
    char session[CONF_SESSION_NAME_MAX + 1];
    const char *const fields[][2] = {
        {"RoleArn", source->role_arn},
        {"RoleSessionName", source->session_name ?: default_session_name(session)},
        {"WebIdentityToken", token},
    };

    nt_buf_put_text(form, ACTION);
    for (size_t i = 0; i < NT_COUNT(fields); i++) {
        if (fields[i][1]) {
            nt_buf_printf(form, "&%s=", fields[i][0]);
            ship_url_escape(form, fields[i][1]);
        }
    }
}

static void explain(ship_request *request, nt_buf *out) {
    NT_CLEANUP(ship_aws_refusal_deinit) ship_aws_refusal refusal = {0};

    /* The message may repeat just a part of the token. */
    ship_aws_read_refusal(nt_buf_span(&request->answer), &refusal);
    ship_redact_likely(&refusal.message);
    ship_aws_put_refusal(&refusal, out);
}

int ship_sts_assume_role(ship_destination *destination, const ship_bucket *bucket,
                         const ship_aws_source *source, ship_lease *lease) {
    NT_CLEANUP(ship_request_deinit)
    ship_request request = {.ca_file = ship_getenv("AWS_CA_BUNDLE"), .explain = explain};
    NT_CLEANUP(nt_buf_deinit) nt_buf form = {0};
    nt_error *error = &destination->error;
    int r = ship_sts_url(destination->settings, bucket, &request.url, error);

    if (r >= 0)
        r = ship_secret_read(source->token_file, &request.secrets.token, error);
    if (r < 0)
        return nt_error_prefix(error, r, "web identity");
    put_form(source, request.secrets.token, &form);
    r = ship_request_post(&request, destination, FORM_TYPE, &form) == SHIP_OK
            ? ship_aws_read_sts(nt_buf_span(&request.answer), lease, error)
            : -EIO;
    return r < 0 ? nt_error_prefix(error, r, "STS") : 0;
}
