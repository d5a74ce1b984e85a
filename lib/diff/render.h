/* A diff for people and for programs. Check nt_buf_status() afterwards. */
#pragma once

#include "lib/diff/diff.h"
#include "lib/report/render.h"

/* Gives tables with a section for each service, and notes. Release the result also on failure. */
int nt_diff_result(const nt_diff *diff, size_t limit, nt_result *result);

/* Appends what a side covers, as nt_wording_span() does. */
void nt_diff_put_span(nt_buf *out, const nt_side *side, const nt_look *look);

/* The text is safe on a terminal. It has at most `limit` changes of each service. */
void nt_diff_render_text(nt_buf *out, const nt_diff *diff, size_t limit, const nt_look *look);

/* Appends one object, as docs/explain.md describes it. */
void nt_diff_render_json(nt_buf *out, const nt_diff *diff, size_t limit);
