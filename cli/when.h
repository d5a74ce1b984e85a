/*
 * Moments as people type them after --since and --until, in the local zone unless they name one:
 *
 *     03:10   03:10:05.25   2026-12-25   2026-12-25 03:10   2026-12-25T03:10:05+01:00   03:10 UTC
 *     now   today   yesterday   yesterday 23:50   -15m   15m ago   @1798168200
 *
 * A day alone means its start. Of a time that the clocks showed twice, --since means the first and
 * --until the second. Results are UTC, and the error is -EINVAL.
 */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

/* A time of day alone is today's, or yesterday's if today's is still more than an hour away. */
int when_parse_since(const char *text, int64_t now, int64_t *utc, nt_error *error);

/* A time of day alone is the first such after `*since`, or today's if `since` is NULL. */
int when_parse_until(const char *text, int64_t now, const int64_t *since, int64_t *utc,
                     nt_error *error);
