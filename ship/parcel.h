/*
 * From a file in the spool to the bytes to send. The file is opened once, so the daemon may replace
 * or delete it meanwhile. What is not yet compressed is compressed into the destination's outbox.
 */
#pragma once

#include "ship/transport.h"

typedef struct ship_folders {
    const char *spool;
    int spool_fd;
    char outbox[PATH_MAX];
} ship_folders;

/* Makes the outbox if need be, and removes what a killed shipper left in it. */
int ship_outbox_clear(const char *path, nt_error *error);

/*
 * Prepares the trace or the summary of `stem`, as NT_PART_* says. SHIP_DELIVERED means that it is
 * ready. Whatever the outcome, end with ship_parcel_deinit().
 */
ship_outcome ship_parcel_pack(ship_parcel *parcel, ship_link *link, const ship_folders *folders,
                              const nt_stem *stem, unsigned part, bool compressed);
void ship_parcel_deinit(ship_parcel *parcel);
