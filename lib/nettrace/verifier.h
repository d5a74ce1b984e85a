/*
 * Checks the promises of NetTrace that lenient readers let pass. Besides a strict parser's rules on
 * ids and sequence numbers, for v6 those are time order and the time ranges of blocks, and that
 * there is an event at all, without which TraceEvent fails.
 */
#pragma once

#include "lib/nettrace/parser.h"

typedef struct nt_verifier {
    nt_parser *parser; /* Feed and finish this. A violation gives -EBADMSG. */
    uint64_t events;
    uint64_t lost;
    int64_t last_time; /* This is the time of the newest event. */

    /* This works as in nt_parser_handler, and may be set after nt_verifier_init(). */
    void (*block)(void *context, nt_block_kind kind);
    void *context;

    int64_t floor; /* This is the time of the last sequence point or IsSorted event. */
    int64_t newest;
    NT_ARRAY(int64_t) thread_times; /* Each row's last time is at its number. */
    int64_t block_first, block_last;
} nt_verifier;

/* The verifier must not move afterwards. */
int nt_verifier_init(nt_verifier *verifier);
void nt_verifier_deinit(nt_verifier *verifier);

/* Makes the checks that need the whole stream. */
int nt_verifier_conclude(const nt_verifier *verifier, nt_error *error);
