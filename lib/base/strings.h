/* A list of C strings, which it owns. A zeroed list is empty. The only error is -ENOMEM. */
#pragma once

#include "lib/base/array.h"
#include "lib/base/buf.h"

typedef NT_ARRAY(char *) nt_strings;

/* This is also the way to empty a list that stays in use. */
void nt_strings_deinit(nt_strings *list);

/* Appends a copy of `text`. */
int nt_strings_add(nt_strings *list, nt_span text);

/* Appends the contents of `text`, and leaves that buffer empty even after a failure. */
int nt_strings_take(nt_strings *list, nt_buf *text);
