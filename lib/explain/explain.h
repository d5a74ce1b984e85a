/*
 * Finds incidents and their causes. It subscribes to an analysis stage, which should also be given
 * NT_EXPLAIN_LOOKBACK of the time before the range, to learn what is normal. The only error is
 * -ENOMEM, unless a function says otherwise.
 *
 * For a long range, first add the digests of all traces, and then give the stage only the traces
 * that are chosen. digest.h and join.h say how that works.
 *
 * It holds references on processes, so free it after the stage and before the merger.
 */
#pragma once

#include "lib/analysis/analysis.h"
#include "lib/explain/incident.h"

#define NT_EXPLAIN_LOOKBACK (10 * NT_MINUTE)

/* Traces that are shorter than this have too many edges to be judged by their digests. */
#define NT_EXPLAIN_DIGESTED_MIN NT_MINUTE

typedef struct nt_explain nt_explain;

/*
 * `range` is in UTC, and only incidents that reach into it are reported. `filtered` says that some
 * providers or events were left out of the records. Returns NULL when out of memory.
 */
nt_explain *nt_explain_new(nt_interval range, bool filtered);

/* Takes NULL. */
void nt_explain_free(nt_explain *explain);

/*
 * Makes this a second reading, of all processes, after `narrow` came of reading only some. It then
 * reports only the incidents that bear on those, wherever their cause lies. It borrows `narrow`.
 */
void nt_explain_widen(nt_explain *explain, const nt_explanation *narrow);

/* Give this to nt_analysis_subscribe(). `clock` leads from that stage's timeline to UTC. */
const nt_subscriber *nt_explain_subscriber(nt_explain *explain, nt_clock clock);

/*
 * Gives it all of a reader's records, through a stage of its own. `stopper` may be NULL. It gets
 * them too, and can end the reading with an error, which is then returned.
 */
int nt_explain_read(nt_explain *explain, nt_reader *reader, const nt_subscriber *stopper,
                    nt_error *error);

/*
 * Call it once, after the stage has finished. `damaged` says that some input was unreadable. The
 * explanation borrows from `explain`, and needs its deinit also on failure.
 */
int nt_explain_finish(nt_explain *explain, bool damaged, nt_explanation *explanation);

/* These two take the place of nt_explain_new() and nt_explain_finish(), to make a digest. */
nt_explain *nt_explain_new_digest(bool filtered);
int nt_explain_finish_digest(nt_explain *explain, bool damaged, nt_buf *digest);

/*
 * Reads the trace at `path` up to `until`, or all of it for NT_TIME_MAX, and appends its digest.
 * That of a damaged trace has it chosen, so the later reading says what is wrong. So has that of
 * one that cannot be opened as a trace, for which this returns 1, since it is not worth storing.
 * `stopper` is that of nt_explain_read().
 */
int nt_explain_digest_trace(const char *path, int64_t until, const nt_subscriber *stopper,
                            nt_buf *digest);

/*
 * Adds the selected processes of the next digest in time, and shows all of them to `unmatched`,
 * which may be NULL. A digest that it refuses, with -EBADMSG or -ESTALE, has no effect.
 */
int nt_explain_add_digest(nt_explain *explain, nt_span digest, const nt_selection *selection,
                          nt_unmatched *unmatched);

/* Returns whether a digest has given this process, so that its records are needed. */
bool nt_explain_has_joined(const nt_explain *explain, const nt_process *process);

/* After the last digest, this gives a flag for each, which says whether its trace is to be read. */
int nt_explain_choose(nt_explain *explain, const bool **chosen);
