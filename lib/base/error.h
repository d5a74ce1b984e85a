/*
 * The one error convention. A function that can fail returns a negative errno, and zero or more
 * when it did not. Where the code alone would not tell a person what went wrong, it also takes an
 * nt_error, which may be NULL, and fills in a sentence. Callers add what only they know, such as
 * the file or the process, with nt_error_prefix().
 *
 * Codes with a fixed meaning: -EBADMSG is damaged input, -E2BIG is input past a stated limit, and
 * -ENOMEM is our own failure, never the input's.
 */
#pragma once

#include "lib/base/macros.h"

typedef struct nt_error {
    char message[512];
} nt_error;

/* Each returns `code`, so that `return nt_fail(...)` reads as one step. */
int nt_fail(nt_error *error, int code, const char *format, ...) NT_PRINTF(3, 4);

/* Works like nt_fail(), and adds ": " and the system's text for `code`. */
int nt_fail_errno(nt_error *error, int code, const char *format, ...) NT_PRINTF(3, 4);

int nt_fail_memory(nt_error *error);

/* Puts "text: " ahead of the message that is already there. */
int nt_error_prefix(nt_error *error, int code, const char *format, ...) NT_PRINTF(3, 4);
