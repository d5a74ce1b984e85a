/* The sentences under a view's tables, which say how far its figures can be trusted. */
#pragma once

#include "lib/report/report.h"

/* Adds the remarks about one process that any view needs. */
void nt_notes_remark(nt_section *section, const nt_reported *reported, const nt_view *view);

/* Makes a note of each remark, with the names of the sections that it is about. */
void nt_notes_add_remarks(nt_result *result);

/* Adds all of a view's notes, those too. The result's sections must all be filled. */
void nt_notes_add(nt_result *result, const nt_view *view, const nt_report *report);
