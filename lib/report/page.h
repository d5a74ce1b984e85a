/*
 * The overview as one HTML page that needs no other file and no network. Its markup, style and
 * script are the files in page/, which the build joins; all that varies is one block of compressed
 * JSON. The only error is -ENOMEM.
 *
 * A request or a pause counts in the step in which it began, and a wait is shared out over its
 * steps. Zoomed sums are within 0.05%, and their routes are not folded. The tables of `heap` are
 * filled only for snapshots that are named on the command line.
 */
#pragma once

#include "lib/report/render.h"
#include "lib/report/report.h"

/* A page gives up detail, and says so, until it is no larger than this. */
#define NT_PAGE_SIZE_MAX 5000000

/* Its texts are borrowed, and may come from a traced process. */
typedef struct nt_page_incident {
    nt_interval span;
    bool ongoing;
    uint64_t pid;
    const char *service; /* It is the name of one of the report's processes, if it has a lane. */
    const char *view;    /* This is the one that shows most about it. */
    const char *kind;
    const char *text; /* These are its lines, as a terminal would show them. */
} nt_page_incident;

typedef struct nt_page {
    const char *host; /* It may be NULL. */
    size_t limit;     /* A ranked table has at most so many rows. */
    size_t size_max;  /* Zero stands for NT_PAGE_SIZE_MAX. */
    const nt_look *look;
    const nt_page_incident *incidents; /* The most serious comes first. */
    size_t incident_count;
    const char *verdict; /* It says how far the search for them went. NULL if there was none. */
} nt_page;

/* Has an overview keep what its page needs. Call it before the first record. */
int nt_page_prepare(const nt_page *page, nt_report *report);

/* `report` must have been prepared, and finished. */
int nt_page_render(nt_buf *out, const nt_page *page, const nt_report *report);

/* Appends the document that holds `json`, which its script gets as `data`. */
int nt_page_wrap(nt_buf *out, nt_span json);
