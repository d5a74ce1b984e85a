/*
 * Fetches fields from a payload by name, allocating nothing. Pass the fields of nt_layout_of().
 *
 * A name is that of a top-level field, or a path through objects such as "Payload.Mean". Arrays
 * are not searched: use nt_payload_walk() for those. A payload that is too short for its fields
 * has no values at all. Values borrow from the payload.
 */
#pragma once

#include "lib/decode/layout.h"
#include "lib/nettrace/payload.h"

/*
 * Fetches `count` fields in one pass. One that is absent, as in an older version of the event, is
 * left zeroed, with a NULL `field`. False, with all of them absent, if the payload is too short.
 */
bool nt_values_get(nt_fields fields, nt_span payload, const char *const *names, nt_value *values,
                   size_t count);

/* An integer or a boolean, else `fallback`. A signed value is in two's complement. */
uint64_t nt_value_number(const nt_value *value, uint64_t fallback);

/* A number of any type, else `fallback`. */
double nt_value_real(const nt_value *value, double fallback);

/* Appends a string as valid UTF-8, which is not escaped. False if the value is no string. */
bool nt_value_text(const nt_value *value, nt_buf *out);

/* The last two, for a single field. */
double nt_values_real(nt_fields fields, nt_span payload, const char *name, double fallback);
bool nt_values_text(nt_fields fields, nt_span payload, const char *name, nt_buf *out);
