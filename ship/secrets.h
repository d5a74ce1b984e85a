/*
 * Tokens, passwords and S3 keys. They are read again for every attempt, so rotating one needs no
 * restart, and no error quotes the file that holds them.
 */
#pragma once

#include <limits.h>

#include "conf/ship.h"
#include "lib/base/buf.h"
#include "lib/base/error.h"

/* Each is a string to free with ship_secrets_deinit(), or NULL. */
typedef struct ship_secrets {
    char *key_id;
    char *password; /* also S3's secret key */
    char *token;
} ship_secrets;

void ship_secrets_deinit(ship_secrets *secrets);

/* An environment variable, or NULL if it is unset or empty. */
const char *ship_getenv(const char *name);

/* Resolves "credential:NAME". Returns `setting`, which may be NULL, or `out`. */
const char *ship_secret_path(const char *setting, char out[PATH_MAX]);

/* Reads a file that holds one line. */
int ship_secret_read(const char *setting, char **secret, nt_error *error);

/* Finds S3 keys, in the order that docs/shipping.md gives. It never asks the network. */
int ship_secrets_find_aws(const conf_ship *settings, ship_secrets *secrets, nt_error *error);

/* Reads the keys of `profile` from AWS's credentials format, or from lines of AWS_NAME=VALUE. */
int ship_secrets_parse_aws(nt_span text, const char *profile, ship_secrets *secrets,
                           nt_error *error);

/* Overwrites each occurrence of `secret`, which may be NULL, in a peer's `text`. */
void ship_redact(nt_buf *text, const char *secret);
