/*
 * One HTTP upload through libcurl, for the transports that need it: TLS, the bandwidth cap, the
 * timeout, and what a status means. Redirects are not followed, so a secret reaches one host only.
 */
#pragma once

#include "ship/digest.h"
#include "ship/secrets.h"
#include "ship/transport.h"

/* Start from a zeroed one. A failure to allocate is remembered, and reported when it is sent. */
typedef struct ship_request {
    const char *method; /* NULL for PUT */
    nt_buf url;
    const char *user; /* for Basic authentication, with secrets.password */
    nt_buf sigv4;     /* libcurl's provider:provider:region:service, to sign with `secrets` */
    ship_secrets secrets;
    const char *ca_file; /* used where the configuration names none */
    struct curl_slist *headers;
    bool out_of_memory;

    /* Appends what an answer's body says was wrong. Without this the body is not quoted. */
    void (*explain)(const char *body, nt_buf *out);
} ship_request;

void ship_request_deinit(ship_request *request);
void ship_request_header(ship_request *request, const char *name, const char *prefix,
                         const char *value);

/* Adds the parcel's type and Content-MD5, and gives its SHA-256 if `sha256` is not NULL. */
int ship_request_describe(ship_request *request, const ship_parcel *parcel,
                          char sha256[SHIP_SHA256_HEX_SIZE], nt_error *error);

/* Sends the first `size` bytes of `fd`. */
ship_outcome ship_request_send(ship_request *request, ship_link *link, int fd, uint64_t size);

/* Appends `text` with everything but unreserved characters and slashes percent-encoded. */
void ship_url_escape(nt_buf *url, const char *text);

/* Appends `base` without its trailing slashes. */
void ship_url_base(nt_buf *url, const char *base);
