/*
 * Makes a torn trace valid by cutting it after its last sound block and adding the end marker.
 *
 * After a power loss a file may end in zeros or garbage that begin anywhere, and v6 has no
 * checksums. So a block of events or of losses is sound only if it keeps every rule that the
 * verifier knows, and what follows it is no such tail: one that began inside its last payload would
 * otherwise go unseen. Everything here blocks.
 */
#pragma once

#include "lib/store/input.h"

typedef struct nt_repair {
    /* This many are kept. With none, nothing is written: readers refuse such a file. */
    uint64_t events;
    int64_t last_utc; /* This is the time of the newest of them. */
    uint64_t kept;    /* This many bytes of the trace, uncompressed, lie ahead of the end marker. */
    bool intact;      /* It needed no repair. */
    nt_error damage;  /* Otherwise this says what was wrong, and where. */
} nt_repair;

/*
 * Cuts, finishes and syncs an uncompressed file, but does not rename it. It may be interrupted and
 * repeated. Damage is no error, not even in the first byte; a newer major version is -ENOTSUP.
 */
int nt_repair_in_place(int directory_fd, const char *name, nt_repair *result, nt_error *error);

/* Writes the repaired trace, uncompressed, to `sink`. Opens `input`, and reads it twice. */
int nt_repair_copy(nt_input *input, nt_sink sink, nt_repair *result, nt_error *error);
