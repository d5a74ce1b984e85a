/*
 * Where a destination's S3 keys come from: its section, the environment, or a profile in AWS's
 * files, in the order that docs/shipping.md gives. Finding that out never asks the network.
 */
#pragma once

#include "ship/secrets.h"

/* A zeroed source is empty. What ship_aws_find() leaves has keys, a token file or a process. */
typedef struct ship_aws_source {
    ship_secrets keys;
    char *token_file;
    char *role_arn;     /* can be NULL, since MinIO can take the policy from the token */
    char *session_name; /* can be NULL */
    char *process;      /* a command line, for conf_ship_split_process() */
} ship_aws_source;

void ship_aws_source_deinit(ship_aws_source *source);

int ship_aws_find(const conf_ship *settings, ship_aws_source *source, nt_error *error);

/* Adds the settings of `profile` from a file in AWS's format, or from lines of NAME=VALUE. */
int ship_aws_parse_profile(nt_span text, const char *profile, ship_aws_source *source,
                           nt_error *error);
