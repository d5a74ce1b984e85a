/*
 * Works out the summary of a file that was recovered or cut short from the file itself, since the
 * figures that the spool kept for it are gone. It blocks, like the rest of recovery.
 *
 * In such a summary, the lost events include the discarded ones, the events include those that the
 * file repeats to stand alone, and none count as late.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/error.h"
#include "lib/store/names.h"

/* Appends the summary of the trace at `path`. The labels and machine id are the trace's own. */
int resummary_make(const char *path, const nt_stem *stem, nt_buf *out, nt_error *error);
