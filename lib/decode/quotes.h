/*
 * Finds where a text, such as a log message, quotes an exception's message. All text is UTF-8.
 * Private to lib/decode.
 */
#pragma once

#include "lib/base/buf.h"

/* The lines of the messages that one event is known to carry. Zeroed, it has none. */
typedef struct nt_quotes {
    nt_buf lines;
    size_t count;
} nt_quotes;

void nt_quotes_deinit(nt_quotes *quotes);

void nt_quotes_add_message(nt_quotes *quotes, nt_span message);

/* Takes what Exception.ToString() gives, which has the messages of inner exceptions too. */
void nt_quotes_add_report(nt_quotes *quotes, nt_span report);

/*
 * The start of `text`, up to the first of those lines or to anything that reads like the message in
 * Exception.ToString(). Nothing is left if there were too many lines to look for.
 */
nt_span nt_quotes_cut(const nt_quotes *quotes, nt_span text);

/* Appends only the types and the stack frames of such a report. */
void nt_quotes_put_frames(const nt_quotes *quotes, nt_span report, nt_buf *out);
