/*
 * A report subscribes to an analysis stage of its own, and then gives its view as a result. Memory
 * grows with the processes and with what is distinct in them, up to stated limits, and not with
 * the length of the trace. The only error is -ENOMEM.
 *
 * It holds references on processes, so free it before the merger.
 */
#pragma once

#include "lib/analysis/analysis.h"
#include "lib/report/process.h"

/* It must not move. */
typedef struct nt_report {
    nt_analysis analysis; /* The owner gives it the records, and finishes it. */
    nt_subscriber subscriber;
    nt_report_shared shared;
    NT_ARRAY(nt_reported *) processes; /* once finished, by name and then by time */
    size_t swept;      /* Until then, this many at the front have had their methods released. */
    nt_reported *host; /* NULL if nothing was said about it */
    nt_interval span;
    nt_map by_serial;
    nt_dict namesakes; /* See `joins_traces` in view.h. */
    size_t uneventful; /* Once finished, this many are nt_reported_is_uneventful(). */
} nt_report;

/* `filtered` says that some providers or events were left out of the records. */
void nt_report_init(nt_report *report, const nt_view *view, nt_clock clock, bool filtered);

/* Has the overview run the costly views too, as the page needs. Call it before the first record. */
void nt_report_run_costly(nt_report *report);

/* Makes one with the same views and settings as `model`, which is for no page. */
void nt_report_init_like(nt_report *report, const nt_report *model);

/*
 * Takes over the processes of an overview that has read other processes of the same files. They
 * still use its stacks, so `other` must outlive `report`. Call it before nt_report_finish().
 */
int nt_report_absorb(nt_report *report, nt_report *other);

/* Takes a zeroed report too. */
void nt_report_deinit(nt_report *report);

/* Call it once, after the stage has finished. `damaged` says that some input was unreadable. */
int nt_report_finish(nt_report *report, bool damaged);

/*
 * Gives a view that ran, with at most `limit` rows in a ranked table. With `folds`, uneventful
 * processes are summed up in a note if there are more of them than that. Release the result also
 * on failure.
 */
int nt_report_result(const nt_report *report, const nt_view *view, size_t limit, bool folds,
                     nt_result *result);
