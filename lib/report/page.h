/*
 * The overview as one HTML page that needs no other file and no network. Its markup, style and
 * script are the files in page/, which the build joins; all that varies is one block of JSON.
 */
#pragma once

#include "lib/report/render.h"
#include "lib/report/report.h"

/* Of a finished overview. `host` may be NULL. The only error is -ENOMEM. */
int nt_page_render(nt_buf *out, const nt_report *report, const char *host, size_t limit,
                   const nt_look *look);
