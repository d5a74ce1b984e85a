/*
 * A report takes records in time order, in one pass, and then gives its view as a sheet. Memory
 * grows with the processes and with what is distinct in them, up to stated limits, and not with
 * the length of the trace. The only error is -ENOMEM.
 *
 * It holds references on processes and uses their `user`, so free it before the merger.
 */
#pragma once

#include "lib/report/subject.h"

/* It must not move. */
typedef struct nt_report {
    nt_setting setting;
    NT_ARRAY(nt_subject *) subjects; /* once finished, by name and then by time */
    nt_subject *host;                /* NULL if nothing was said about it */
    nt_interval span;
    nt_buf story_texts;
} nt_report;

/* `filtered` says that some providers or events were left out of the records. */
void nt_report_init(nt_report *report, const nt_view *view, nt_clock clock, bool filtered);

/* Takes a zeroed report too. */
void nt_report_deinit(nt_report *report);

nt_consumer nt_report_consumer(nt_report *report);

/* Once, after the last record. */
int nt_report_finish(nt_report *report);

/* Of a view that ran, with at most `limit` rows in a ranked table. Release it also on failure. */
int nt_report_sheet(const nt_report *report, const nt_view *view, size_t limit, nt_sheet *sheet);
