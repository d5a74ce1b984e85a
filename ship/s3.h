/*
 * url = s3://BUCKET/PREFIX: one signed PUT for each file. S3 makes an object visible only once it
 * is whole and matches its checksums, and unlike a multipart upload an aborted PUT leaves nothing.
 */
#pragma once

#include "ship/bucket.h"
#include "ship/transport.h"

/* Appends the address of an object. */
void ship_s3_url(const ship_bucket *bucket, const char *key, nt_buf *url);
