/*
 * Takes exception messages and query strings out of events, for `exception_messages = drop`. A
 * table says which fields can hold them. What is left fits the event's layout, so every reader
 * takes it.
 *
 * Logged text is also cut after a type such as "IOException:", and a logged argument with a name
 * such as Error or ExceptionMessage is emptied. A query becomes "?*", as .NET 9 writes it.
 */
#pragma once

#include "lib/nettrace/metadata.h"

/* Returns whether events of this type can hold any. Ask once for each type, not for each event. */
bool nt_redact_applies(const nt_metadata *metadata);

/*
 * Appends what may be stored of the payload of such an event. One that does not fit its layout
 * could have a message anywhere, and becomes all zeros.
 */
void nt_redact(nt_buf *out, const nt_metadata *metadata, nt_span payload);

/*
 * Appends a payload of zeros that fits `fields`. It has `size` bytes if that is more, for a reader
 * that knows of more fields than we do.
 */
void nt_redact_all(nt_buf *out, nt_fields fields, size_t size);
