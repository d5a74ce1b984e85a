/*
 * A whole payload as JSON or as readable text, both safe on a terminal. Pass the fields of
 * nt_layout_of(), and check nt_buf_status() afterwards.
 *
 * Nothing is guessed. A payload that has no fields, or is too short for them, comes out as one
 * field of hexadecimal bytes, and so do any bytes after the last field.
 */
#pragma once

#include "lib/nettrace/metadata.h"

#define NT_RENDER_PAYLOAD "_payload"
#define NT_RENDER_REST "_rest"

/*
 * One object. Integers are exact, also pointers and the values of enumerations. What JSON has no
 * notation for is a string: NaN, the infinities, GUIDs and times.
 */
void nt_render_json(nt_buf *out, nt_fields fields, nt_span payload);

/*
 * `Count=3 Reason=Induced Name="a b" Point={X=1 Y=2} Sizes=[1 2]`, on one line, with addresses in
 * hexadecimal and enumerations by name. ClrInstanceID is left out.
 */
void nt_render_text(nt_buf *out, nt_fields fields, nt_span payload);
