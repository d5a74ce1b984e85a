/*
 * AssumeRoleWithWebIdentity: trades the token in a file for S3 keys. The request is not signed.
 *
 * STS is at `sts_endpoint`, AWS_ENDPOINT_URL_STS or AWS_ENDPOINT_URL, or else it is AWS's own in
 * AWS_REGION or the bucket's region. MinIO serves it at the same address as S3.
 */
#pragma once

#include "ship/aws-source.h"
#include "ship/bucket.h"
#include "ship/transport.h"

/* Appends the address of the STS that goes with a destination. */
int ship_sts_url(const conf_ship *settings, const ship_bucket *bucket, nt_buf *url,
                 nt_error *error);

/* Fills a zeroed lease, or the destination's error. Free the keys even after an error. */
int ship_sts_assume_role(ship_destination *destination, const ship_bucket *bucket,
                         const ship_aws_source *source, ship_lease *lease);
