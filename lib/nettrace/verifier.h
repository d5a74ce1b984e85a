/*
 * Checks the promises of NetTrace that lenient readers let pass. Besides a strict parser's rules on
 * ids and sequence numbers, for v6 those are time order and the time ranges of blocks, and that
 * there is an event at all, without which TraceEvent fails.
 */
#pragma once

#include "lib/nettrace/parser.h"

typedef struct nt_verifier {
    nt_parser *parser; /* feed and finish this; a broken promise is -EBADMSG */
    uint64_t events;
    uint64_t lost;
    int64_t last_time; /* of the newest event */

    /* As in nt_parser_handler. May be set after nt_verifier_init(). */
    void (*block)(void *context, nt_block_kind kind);
    void *context;

    int64_t floor; /* of the last sequence point or IsSorted event */
    int64_t newest;
    int64_t block_first, block_last;
} nt_verifier;

/* The verifier must not move afterwards. */
int nt_verifier_init(nt_verifier *verifier);
void nt_verifier_deinit(nt_verifier *verifier);

/* The checks that need the whole stream. */
int nt_verifier_conclude(const nt_verifier *verifier, nt_error *error);
