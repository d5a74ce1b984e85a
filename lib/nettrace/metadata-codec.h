/*
 * Metadata rows on the wire.
 *
 * A layout that we cannot follow, such as one with an unknown type code, yields metadata without
 * fields: its events are kept, and their payloads are shown as bytes.
 */
#pragma once

#include "lib/nettrace/metadata.h"

/* Reads one whole row, of v6 or of an earlier version. Fails with -EBADMSG, -E2BIG or -ENOMEM. */
int nt_metadata_read(nt_cursor row, bool v6, uint32_t *id, nt_metadata **result);

/* Appends the fields in their v6 form: all that two events must share to decode alike. */
void nt_metadata_write_fields(nt_buf *out, nt_fields fields);

/*
 * Appends a v6 row from after its id. Where `event_id` is not the metadata's own, the row keeps
 * the original in a key-value, and nt_metadata_read() restores it.
 */
void nt_metadata_write_v6(nt_buf *out, const nt_metadata *metadata, uint32_t event_id);
