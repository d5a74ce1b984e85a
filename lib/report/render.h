/* A sheet for people and for programs. Check nt_buf_status() afterwards. */
#pragma once

#include "lib/report/sheet.h"

typedef struct nt_look {
    int64_t (*zone)(int64_t utc); /* how far local time is ahead then; NULL for UTC */
    size_t frames;                /* to show of each stack */
} nt_look;

/* Safe on a terminal. */
void nt_render_sheet_text(nt_buf *out, const nt_sheet *sheet, const nt_look *look);

/* One object, as docs/reports.md describes it. */
void nt_render_sheet_json(nt_buf *out, const nt_sheet *sheet);

/* The same tables as the text has, with the same words in them, as JSON for the page to lay out. */
void nt_render_sheet_page(nt_buf *out, const nt_sheet *sheet, const nt_look *look);
