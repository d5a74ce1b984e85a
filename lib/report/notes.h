/* The sentences under a view's tables, which say how far its figures can be trusted. */
#pragma once

#include "lib/report/report.h"

/* Adds the remarks about one process that any view needs. */
void nt_notes_remark(nt_section *section, const nt_reported *reported, const nt_view *view);

/* Takes a result whose sections are all filled. */
void nt_notes_add(nt_result *result, const nt_view *view, const nt_report *report);
