/* Single values as text. Nothing here needs escaping, except the strings of nt_scalar_put(). */
#pragma once

#include "lib/nettrace/event-labels.h"
#include "lib/nettrace/payload.h"

/* With a leading "0x". */
void nt_scalar_put_hex(nt_buf *out, uint64_t number);

/* Two hexadecimal digits a byte. */
void nt_scalar_put_bytes(nt_buf *out, nt_span bytes);

/* As few digits as read back to the same value; or "NaN", "Infinity" or "-Infinity". */
void nt_scalar_put_real(nt_buf *out, double real);

/*
 * An activity id that EventSource made in the process `pid` as its path, such as "//1/4/2", where
 * each number counts the activities started within its parent. Any other id as a GUID.
 */
void nt_scalar_put_activity(nt_buf *out, const nt_guid *guid, uint64_t pid);

/*
 * Any value but the brackets of an object or an array. Times are RFC 3339, decimals exact, and
 * strings plain UTF-8. A time or a decimal that .NET cannot have written comes out as bytes.
 * Returns whether the text is also a JSON number or boolean.
 */
bool nt_scalar_put(nt_buf *out, const nt_value *value);
