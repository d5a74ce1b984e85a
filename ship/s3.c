#include "ship/s3.h"

#include <stdio.h>

#include "ship/aws-answer.h"
#include "ship/aws-keys.h"
#include "ship/http.h"

#define DEFAULT_REGION "us-east-1"
#define REGION_SIZE 64
#define REGION_FORMAT "%63s"

/* An older libcurl may sign an upload as an empty body even when it is given the hash. */
#define CURL_WITH_PAYLOAD_HASH CURL_VERSION_BITS(7, 88, 0)

static ship_bucket locate(const conf_ship *settings) {
    const char *endpoint = ship_getenv("AWS_ENDPOINT_URL_S3") ?: ship_getenv("AWS_ENDPOINT_URL");
    const char *region = ship_getenv("AWS_REGION") ?: ship_getenv("AWS_DEFAULT_REGION");

    return (ship_bucket){
        .path = settings->url + strlen(CONF_S3_SCHEME),
        .endpoint = settings->endpoint ?: endpoint,
        .region = settings->region ?: region ?: DEFAULT_REGION,
        .addressing = settings->addressing,
    };
}

static void put_address(const conf_ship *settings, nt_buf *out) {
    ship_url_base(out, settings->url);
    ship_url_base(out, locate(settings).endpoint ?: "");
}

/*
 * Only AWS gets the bucket in the host's name by default, since few other stores have wildcard DNS.
 * A bucket with a dot would not match its certificate.
 */
static bool named_in_host(const ship_bucket *bucket) {
    if (bucket->addressing != CONF_ADDRESSING_AUTO)
        return bucket->addressing == CONF_ADDRESSING_VIRTUAL;
    return !bucket->endpoint && !memchr(bucket->path, '.', strcspn(bucket->path, "/"));
}

/* libcurl signs the path as it is given, so it has to be in the form in which S3 signs it. */
void ship_s3_url(const ship_bucket *bucket, const char *key, nt_buf *url) {
    const char *endpoint = bucket->endpoint ?: "https://";
    const char *host = strstr(endpoint, "://") + strlen("://");
    const char *path = bucket->path;

    nt_buf_put(url, endpoint, (size_t)(host - endpoint));
    if (named_in_host(bucket)) {
        path += strcspn(path, "/");
        nt_buf_printf(url, "%.*s.", (int)(path - bucket->path), bucket->path);
    }
    if (bucket->endpoint)
        ship_url_base(url, host);
    else
        nt_buf_printf(url, "s3.%s.%s", bucket->region, ship_aws_domain(bucket->region));
    if (*path != '/')
        nt_buf_put_u8(url, '/');
    ship_url_escape(url, path);
    if (url->size && url->data[url->size - 1] != '/')
        nt_buf_put_u8(url, '/');
    ship_url_escape(url, key);
}

static void explain(ship_request *request, nt_buf *out) {
    NT_CLEANUP(ship_aws_refusal_deinit) ship_aws_refusal refusal = {0};
    const ship_bucket *bucket = request->context;
    char region[REGION_SIZE];

    /* AWS answers a request for the wrong region with a redirect, and only this header says why. */
    if (sscanf(nt_buf_text(&request->wanted_value), REGION_FORMAT, region) == 1 &&
        conf_ship_check_region(region, NULL) == 0 && strcmp(region, bucket->region) != 0) {
        nt_buf_printf(out, "the bucket is not in %s; set region = %s", bucket->region, region);
        return;
    }
    ship_aws_read_refusal(nt_buf_span(&request->answer), &refusal);
    ship_aws_put_refusal(&refusal, out);
    if (request->secrets.from_systemd && nt_span_is(nt_buf_span(&refusal.code), "ExpiredToken"))
        nt_buf_put_text(out, " (systemd reads a credential only when the service starts)");
}

/* The configuration's values were checked when it was read; these may be the environment's. */
static int check_bucket(const ship_bucket *bucket, nt_error *error) {
    const curl_version_info_data *curl = curl_version_info(CURLVERSION_NOW);
    int r = bucket->endpoint ? conf_ship_check_url(bucket->endpoint, error) : 0;

    if (r < 0)
        return nt_error_prefix(error, r, "AWS_ENDPOINT_URL");
    r = conf_ship_check_region(bucket->region, error);
    if (r < 0)
        return nt_error_prefix(error, r, "AWS_REGION");
    if (curl->version_num < CURL_WITH_PAYLOAD_HASH)
        return nt_fail(error, -ENOTSUP, "S3 needs libcurl 7.88, not %s: use command = rclone",
                       curl->version);
    return 0;
}

static ship_outcome deliver(ship_destination *destination, const ship_upload *upload) {
    ship_bucket bucket = locate(destination->settings);
    NT_CLEANUP(ship_request_deinit)
    ship_request request = {
        .ca_file = ship_getenv("AWS_CA_BUNDLE"),
        .explain = explain,
        .context = &bucket,
        .wanted_header = "x-amz-bucket-region",
    };
    NT_CLEANUP(ship_aws_refusal_deinit) ship_aws_refusal refusal = {0};
    char sha256[SHIP_SHA256_HEX_SIZE];

    if (check_bucket(&bucket, &destination->error) < 0 ||
        ship_aws_get_keys(destination, &bucket, &request.secrets) < 0 ||
        ship_request_describe(&request, upload, sha256, &destination->error) < 0)
        return SHIP_FAILED;
    ship_s3_url(&bucket, upload->key, &request.url);
    nt_buf_printf(&request.sigv4, "aws:amz:%s:s3", bucket.region);

    /* S3 requires this header, and libcurl does not add it. */
    ship_request_header(&request, "x-amz-content-sha256", "", sha256);
    if (request.secrets.token)
        ship_request_header(&request, "x-amz-security-token", "", request.secrets.token);

    ship_outcome outcome = ship_request_send(&request, destination, upload->fd, upload->size);
    if (outcome != SHIP_OK) {
        ship_aws_read_refusal(nt_buf_span(&request.answer), &refusal);
        ship_aws_note_refusal(&destination->lease, nt_buf_span(&refusal.code));
    }
    return outcome;
}

const ship_transport ship_s3 = {deliver, put_address, .compressed = true};
