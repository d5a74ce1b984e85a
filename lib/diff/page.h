/* A diff as the report's offline page, on which lib/report/page/diff.js draws it. */
#pragma once

#include "lib/diff/render.h"

/* The only error is -ENOMEM. */
int nt_diff_render_page(nt_buf *out, const nt_diff *diff, size_t limit, const nt_look *look);
