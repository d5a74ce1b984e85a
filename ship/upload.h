/*
 * Prepares a file of the spool for sending. The file is opened once, so the daemon may replace or
 * delete it meanwhile. A plain file is compressed into the outbox, a folder that each destination
 * has in the shipper's own.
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
 * Prepares the trace or the summary of `stem`, as NT_PART_* says. Whatever the outcome, end with
 * ship_upload_deinit().
 */
ship_outcome ship_upload_prepare(ship_upload *upload, ship_destination *destination,
                                 const ship_folders *folders, const nt_stem *stem, unsigned part,
                                 bool compressed);
void ship_upload_deinit(ship_upload *upload);
