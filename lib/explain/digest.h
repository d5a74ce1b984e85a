/*
 * A digest is what `explain` needs of one trace in order to leave it unread. For each process it
 * has a timeline of a few slots without stacks, the readings (readings.h), and the times at which
 * the trace by itself shows an incident other than a growth. join.h puts digests together.
 *
 * The same trace always gives the same digest, so a stored one only saves time. Whoever changes the
 * format, a figure, a sign or a cause must therefore raise NT_DIGEST_VERSION. Times are UTC.
 */
#pragma once

#include "lib/explain/judge.h"

#define NT_DIGEST_VERSION 1

/* A process whose labels have changed has an earlier entry, otherwise empty, for each old set. */
typedef struct nt_digest_process {
    nt_identity identity;
    const char *labels[NT_PROCESS_LABELS]; /* Each is NULL if it is unknown. */
    nt_interval span;
    unsigned seen; /* Events have proved that these topics were on. */
    bool exited, has_served;
    bool exited_with_error; /* That may be an incident only together with other traces. */
    uint64_t peak_memory, memory_limit;
    nt_suspects suspects;
    nt_readings readings;
    nt_timeline timeline;
} nt_digest_process;

/* It owns its arrays. Its texts belong to a host. Zeroed, it is empty. */
typedef struct nt_digest {
    bool is_partial; /* The trace is damaged, or has processes that no digest can stand for. */
    bool filtered;   /* Some providers or events were cut out of the trace. */
    NT_ARRAY(nt_digest_process) processes;
} nt_digest;

void nt_digest_deinit(nt_digest *digest);

/* Fills an empty digest with what it takes out of a finished host. Returns 0 or -ENOMEM. */
int nt_digest_make(nt_digest *digest, nt_host *host);

/* Appends its bytes. Returns 0 or -ENOMEM. */
int nt_digest_write(const nt_digest *digest, nt_buf *out);

/*
 * Fills an empty digest, which needs its deinit also on failure. Fails with -EBADMSG, with -ESTALE
 * for another version, or with -ENOMEM.
 */
int nt_digest_read(nt_digest *digest, nt_span bytes, nt_host *host);

/* Returns whether the bytes are of this version. That does not say that they are sound. */
bool nt_digest_is_current(nt_span bytes);

/* Returns whether they are current, and their trace ends before `time`. */
bool nt_digest_ends_before(nt_span bytes, int64_t time);
