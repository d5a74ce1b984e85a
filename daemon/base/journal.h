/*
 * Structured entries for journald. libsystemd's own calls wait when journald is behind, which the
 * loop must never do, so this speaks the journal's small datagram protocol itself.
 */
#pragma once

#include "lib/base/buf.h"

/* Whether stderr is the journal, so that structured entries can take its place. */
bool journal_is_stderr(void);

/* Appends a field to an entry. The value may hold anything, and is cut to a sensible size. */
void journal_field(nt_buf *entry, const char *name, nt_span value);
void journal_number(nt_buf *entry, const char *name, int64_t value);

/* Never blocks. Returns -EAGAIN if journald is behind, and -ENOENT if there is none. */
int journal_send(const nt_buf *entry);
