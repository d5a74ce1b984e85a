/* What subscribers to NT_CRASH make of one: its stacks, the place to blame, and a sentence. */
#pragma once

#include "lib/analysis/stacks.h"
#include "lib/crash/crash.h"

/*
 * Names a crash's `stack` or `cause_stack` like any other. A frame's line is that of the call, not
 * where the method begins. NULL when out of memory.
 */
const nt_named_stack *nt_crash_name_stack(nt_stacks *stacks, const char *stack);

/*
 * Appends such a stack with readable names. It is printable. `before` begins each line, and `word`
 * follows that unless the line is a note on repeats.
 */
void nt_crash_put_stack(nt_buf *out, const char *stack, const char *before, const char *word);

/*
 * Appends the innermost frame that is the application's own, or else the innermost, if any. For a
 * stack overflow, it starts from the frames that repeat.
 */
void nt_crash_put_site(nt_buf *out, const nt_crash *crash);

/*
 * Appends what happened, such as "unhandled System.IO.IOException in Shop.Orders.Save", or why that
 * is unknown and where to look. It is not escaped.
 */
void nt_crash_describe(nt_buf *out, const nt_crash *crash, bool with_messages);
