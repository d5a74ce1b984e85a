/*
 * [forward NAME]: occurrences as journal entries with fields. What is over the rate, or finds
 * journald behind, is left out and counted in the next entry; the trace has it all the same.
 */
#pragma once

#include "conf/forward.h"
#include "rules/occurrence.h"

/* Zeroed, it is ready. */
struct forwards {
    nt_dict allowances; /* They go by the forward's name, to outlast a reload. */
    uint64_t sent, suppressed;
    bool warned;
};

void forwards_deinit(struct forwards *forwards);

/* `occurrence` matches the forward's condition. `clock` gives its UTC time. */
void forwards_send(struct forwards *forwards, const conf_forward *forward,
                   const struct occurrence *occurrence, nt_clock clock);
