/*
 * Text from traced processes. Nothing here trusts its input: whatever is not valid in the source
 * encoding becomes U+FFFD, so the output is always valid.
 */
#pragma once

#include "lib/base/buf.h"

/* Appends UTF-16LE `text` as UTF-8. */
void nt_text_from_utf16(nt_buf *out, nt_span text);

/* Appends UTF-8 `text` as UTF-16LE with a terminating zero unit. */
void nt_text_to_utf16(nt_buf *out, nt_span text);

/* Appends `text` as valid UTF-8 that holds no zero byte, and so is safe as a C string. */
void nt_text_clean(nt_buf *out, nt_span text);

/* Works like nt_text_clean(), but first appends the length as a varuint. */
void nt_text_put_string(nt_buf *out, nt_span text);

/* Returns the cleaned text as a string to free(), or NULL when out of memory. */
char *nt_text_copy(nt_span text);

/* Returns the longest prefix of `text` within `limit` bytes that does not split a character. */
nt_span nt_text_prefix(nt_span text, size_t limit);

/* Returns `text` without the ASCII white space at its ends. */
nt_span nt_text_trim(nt_span text);

/* Takes what comes before `end` off `text`, and drops `end` too. Without one, it takes all. */
nt_span nt_text_take_until(nt_span *text, const char *end);

/* Appends `text` for a terminal or a log line: control and bidirectional codes become escapes. */
void nt_text_printable(nt_buf *out, nt_span text);

/* Returns whether a byte stands for itself in a JSON string. */
static inline bool nt_text_is_plain(uint8_t byte) {
    return byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\';
}

/* Appends `text` as a quoted JSON string, which is also safe on a terminal. */
void nt_text_json(nt_buf *out, nt_span text);

/* Works like nt_span_is(), but overlooks the case of ASCII letters. */
bool nt_text_is_caseless(nt_span text, const char *word);

/* Reads text that is all decimal digits and fits 64 bits. */
bool nt_text_to_number(nt_span text, uint64_t *number);
