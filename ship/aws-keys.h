/*
 * The keys that sign an upload to S3. Fixed keys are read for each upload. Those from STS or from a
 * credential process are kept as the destination's lease, and renewed before an upload when little
 * of their time is left. S3 checks keys when a request begins, so they need not outlast it.
 *
 * That is 15 minutes or half their time, whichever is less. They are also renewed after the store
 * has refused them. While renewing fails, the old keys are used until they expire. A process's keys
 * that have no Expiration serve until they are refused or the configuration is reloaded.
 */
#pragma once

#include "ship/bucket.h"
#include "ship/transport.h"

/* Fills zeroed `keys`, or the destination's error. Free the keys even after an error. */
int ship_aws_get_keys(ship_destination *destination, const ship_bucket *bucket, ship_secrets *keys);

/* When keys that were handed out at `time` should be renewed. */
int64_t ship_aws_renewal_time(int64_t time, int64_t expires);

/* Takes the code of one of S3's refusals. If that blames the keys, the next upload renews them. */
void ship_aws_note_refusal(ship_lease *lease, nt_span code);
