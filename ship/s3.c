#include "ship/s3.h"

#include "ship/http.h"

#define DEFAULT_REGION "us-east-1"

/* Older ones may sign an upload as an empty body even when they are given its hash. */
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

static void identify(const conf_ship *settings, nt_buf *out) {
    ship_url_base(out, settings->url);
    ship_url_base(out, locate(settings).endpoint ?: "");
}

/* Few other stores have wildcard DNS, and a dot in the name would not match AWS's certificate. */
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
        nt_buf_printf(url, "s3.%s.amazonaws.com", bucket->region);
    if (*path != '/')
        nt_buf_put_u8(url, '/');
    ship_url_escape(url, path);
    if (url->size && url->data[url->size - 1] != '/')
        nt_buf_put_u8(url, '/');
    ship_url_escape(url, key);
}

/* The rest of an error document can repeat the request's headers. */
static void explain(const char *body, nt_buf *out) {
    static const char *const tags[] = {"<Code>", "<Message>"};

    for (size_t i = 0; i < NT_COUNT(tags); i++) {
        const char *text = strstr(body, tags[i]);

        if (text) {
            text += strlen(tags[i]);
            nt_buf_put_text(out, out->size ? ": " : "");
            nt_buf_put(out, text, strcspn(text, "<"));
        }
    }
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

static ship_outcome deliver(ship_link *link, const ship_parcel *parcel) {
    NT_CLEANUP(ship_request_deinit)
    ship_request request = {.explain = explain, .ca_file = ship_getenv("AWS_CA_BUNDLE")};
    ship_bucket bucket = locate(link->settings);
    char sha256[SHIP_SHA256_HEX_SIZE];

    if (check_bucket(&bucket, &link->error) < 0 ||
        ship_secrets_find_aws(link->settings, &request.secrets, &link->error) < 0 ||
        ship_request_describe(&request, parcel, sha256, &link->error) < 0)
        return SHIP_FAILED;
    ship_s3_url(&bucket, parcel->key, &request.url);
    nt_buf_printf(&request.sigv4, "aws:amz:%s:s3", bucket.region);

    /* S3 requires this header, and libcurl does not add it. */
    ship_request_header(&request, "x-amz-content-sha256", "", sha256);
    if (request.secrets.token)
        ship_request_header(&request, "x-amz-security-token", "", request.secrets.token);
    return ship_request_send(&request, link, parcel->fd, parcel->size);
}

const ship_transport ship_s3 = {deliver, identify, .compressed = true};
