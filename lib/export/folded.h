/* Folded stacks, as flamegraph.pl reads them. */
#pragma once

#include "lib/base/buf.h"

/* Appends one frame. The format has no escapes, so a name loses its semicolons and line breaks. */
void nt_folded_put_name(nt_buf *out, const char *name);
