/* The sentences under a view's tables, which say how far its figures can be trusted. */
#pragma once

#include "lib/report/view.h"

/* Of a sheet whose sections are all filled. */
void nt_notes_add(nt_sheet *sheet, const nt_view *view, bool filtered);
