/*
 * Finds incidents and their causes. It subscribes to an analysis stage, which should also be given
 * NT_EXPLAIN_LOOKBACK of the time before the range, to learn what is normal. The only error is
 * -ENOMEM.
 *
 * It holds references on processes, so free it after the stage and before the merger.
 */
#pragma once

#include "lib/analysis/analysis.h"
#include "lib/explain/incident.h"

#define NT_EXPLAIN_LOOKBACK (10 * NT_MINUTE)

typedef struct nt_explain nt_explain;

/*
 * `range` is in UTC, and only incidents that reach into it are told. `filtered` says that some
 * providers or events were left out of the records. Returns NULL when out of memory.
 */
nt_explain *nt_explain_new(nt_clock clock, nt_interval range, bool filtered);

/* Takes NULL. */
void nt_explain_free(nt_explain *explain);

/*
 * Makes this a second reading, of all processes, after `narrow` came of reading only some. It then
 * tells only the incidents that bear on those, wherever their cause lies. It borrows `narrow`.
 */
void nt_explain_widen(nt_explain *explain, const nt_explanation *narrow);

/* Give this to nt_analysis_subscribe(). */
const nt_subscriber *nt_explain_subscriber(const nt_explain *explain);

/*
 * Call it once, after the stage has finished. `damaged` says that some input was unreadable. The
 * explanation borrows from `explain`, and needs its deinit also on failure.
 */
int nt_explain_finish(nt_explain *explain, bool damaged, nt_explanation *explanation);
