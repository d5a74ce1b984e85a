/*
 * Tokens, passwords and S3 keys. Their files are read again for every attempt, and no error quotes
 * what such a file holds.
 */
#pragma once

#include <limits.h>

#include "conf/ship.h"
#include "lib/base/buf.h"
#include "lib/base/error.h"

/* The strings may be NULL, and ship_secrets_deinit() frees them. */
typedef struct ship_secrets {
    char *key_id;
    char *password; /* also S3's secret key */
    char *token;
    bool from_systemd; /* S3's keys are from a credential, which is a copy made at the start */
} ship_secrets;

void ship_secrets_deinit(ship_secrets *secrets);

/* S3 keys that a program or STS has handed out. Times are UTC. A zeroed lease has no keys. */
typedef struct ship_lease {
    ship_secrets keys;
    int64_t expires; /* NT_TIME_MAX if they never do */
    int64_t renew_at;
} ship_lease;

/* An environment variable, or NULL if it is unset or empty. */
const char *ship_getenv(const char *name);

/* Where systemd puts the credential of that name. Returns `out`. */
const char *ship_credential_path(const char *name, char out[PATH_MAX]);

/* Resolves "credential:NAME". Returns `setting`, which may be NULL, or `out`. */
const char *ship_secret_path(const char *setting, char out[PATH_MAX]);

/* Reads a whole file of secrets into an empty `text`, without its byte order mark. */
int ship_secret_load(const char *path, nt_buf *text, nt_error *error);

/* Replaces `*secret` with a copy of `value`, or with NULL if that is empty. */
int ship_secret_set(nt_span value, char **secret, nt_error *error);

/* Reads a file that holds one line. */
int ship_secret_read(const char *setting, char **secret, nt_error *error);

/* Overwrites each occurrence of `secret`, which may be NULL, in a peer's `text`. */
void ship_redact(nt_buf *text, const char *secret);

/* Overwrites the long runs of letters and digits that keys and tokens are made of. */
void ship_redact_likely(nt_buf *text);
