/* What S3, STS and a credential process answer. No error quotes any of it. */
#pragma once

#include "ship/secrets.h"

/* The parts of a refusal that can be quoted. The others can repeat the request's headers. */
typedef struct ship_aws_refusal {
    nt_buf code;
    nt_buf message;
    nt_buf endpoint;
} ship_aws_refusal;

void ship_aws_refusal_deinit(ship_aws_refusal *refusal);

/* Takes what it can from a body that may be cut short, or no XML at all. */
void ship_aws_read_refusal(nt_span xml, ship_aws_refusal *refusal);

/* Appends the parts that it has, with colons between them. */
void ship_aws_put_refusal(const ship_aws_refusal *refusal, nt_buf *out);

/* These set the keys of a zeroed lease, and when they expire. Free the keys even after an error. */
int ship_aws_read_sts(nt_span xml, ship_lease *lease, nt_error *error);
int ship_aws_read_process(nt_span json, ship_lease *lease, nt_error *error);
