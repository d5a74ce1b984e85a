/*
 * Finds what a .NET runtime wrote as it died among the lines of a log, and takes it apart. No other
 * line of the log gets into the result. The work is bounded by the size of the log.
 */
#pragma once

#include "lib/crash/crash.h"
#include "lib/crash/log.h"

/* Zeroed, it is ready. The texts are those of nt_crash, in valid UTF-8. */
typedef struct nt_last_words {
    nt_crash_kind kind;
    nt_buf type, message, stack, inner, cause_type, cause_message, cause_stack;
    size_t frames; /* This many were read, of all its stacks and before any was folded. */
} nt_last_words;

void nt_last_words_deinit(nt_last_words *words);

/* Whether a crash's text begins in this line. */
bool nt_last_words_begin_at(const nt_log *log, size_t line);

/* Whether most of the log is frames, so that their crash may have begun before it. */
bool nt_last_words_began_before(const nt_log *log);

/*
 * Fills empty `words` from a line at which they begin, or leaves them empty if that turns out to be
 * the application's own. The only error is -ENOMEM.
 */
int nt_last_words_read(nt_last_words *words, const nt_log *log, size_t line, bool keep_messages);

/* The result borrows from `words`, and has no source. */
nt_crash nt_last_words_crash(nt_last_words *words);
