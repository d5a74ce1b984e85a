/*
 * One HTTP upload through libcurl, for the transports that need it: TLS, the bandwidth limit, the
 * timeout, and what a status means. Redirects are not followed, so a secret reaches one host only.
 */
#pragma once

#include "ship/digest.h"
#include "ship/secrets.h"
#include "ship/transport.h"

/* Start from a zeroed request. A failure to allocate is reported by ship_request_send(). */
typedef struct ship_request {
    const char *method; /* NULL for PUT */
    nt_buf url;
    const char *user; /* for Basic authentication, with secrets.password */
    nt_buf sigv4;     /* libcurl's provider:provider:region:service, to sign with `secrets` */
    ship_secrets secrets;
    const char *ca_file; /* used where the configuration names none */
    struct curl_slist *headers;
    bool out_of_memory;

    /* Appends what a refusal says was wrong. Without this, nothing of the answer is quoted. */
    void (*explain)(struct ship_request *request, nt_buf *out);
    const void *context;       /* for `explain` */
    const char *wanted_header; /* the name of one header of the answer to keep, or NULL */
    size_t answer_max; /* If set, this much of the body is kept, and more ends the transfer. */

    /* Sending fills these in. If the server refuses, any secret in them is overwritten. */
    nt_buf answer; /* the start of the body */
    nt_buf wanted_value;
    long status; /* zero if no answer came */
    bool answer_too_long;
} ship_request;

void ship_request_deinit(ship_request *request);
void ship_request_header(ship_request *request, const char *name, const char *prefix,
                         const char *value);

/* Adds the bearer token, or the user and the password, if the settings have those. */
int ship_request_authorize(ship_request *request, const conf_ship *settings, nt_error *error);

/* Adds the upload's type and Content-MD5, and gives its SHA-256 if `sha256` is not NULL. */
int ship_request_describe(ship_request *request, const ship_upload *upload,
                          char sha256[SHIP_SHA256_HEX_SIZE], nt_error *error);

/* Sends the first `size` bytes of `fd`. */
ship_outcome ship_request_send(ship_request *request, ship_destination *destination, int fd,
                               uint64_t size);

/* Sends `body` by POST. */
ship_outcome ship_request_post(ship_request *request, ship_destination *destination,
                               const char *type, const nt_buf *body);

/* Appends `text` with everything but unreserved characters and slashes percent-encoded. */
void ship_url_escape(nt_buf *url, const char *text);

/* Appends `base` without its trailing slashes. */
void ship_url_base(nt_buf *url, const char *base);
