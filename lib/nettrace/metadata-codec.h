/*
 * Metadata rows on the wire.
 *
 * A layout that we cannot follow, such as one with an unknown type code, yields metadata without
 * fields: its events are kept, and their payloads are shown as bytes.
 */
#pragma once

#include "lib/nettrace/metadata.h"

/* Each reads one whole row. They return -EBADMSG, -E2BIG or -ENOMEM. */
int nt_metadata_read_v5(nt_cursor row, uint32_t *id, nt_metadata **metadata);
int nt_metadata_read_v6(nt_cursor row, uint32_t *id, nt_metadata **metadata);

/* Appends the fields in their v6 form: all that two events must share to decode alike. */
void nt_metadata_write_fields(nt_buf *out, nt_fields fields);

/*
 * Appends a v6 row from after its id. Where `event_id` is not the metadata's own, the row keeps
 * the original in a key-value, and nt_metadata_read_v6() restores it.
 */
void nt_metadata_write_v6(nt_buf *out, const nt_metadata *metadata, uint32_t event_id);
