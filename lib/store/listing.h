/*
 * The traces in a spool folder, and the files that each has.
 *
 * The daemon changes the folder while others read it. It writes the summary before it gives a trace
 * its finished name, unless the disk has no room for it then; makes X.nettrace.zst before it
 * removes X.nettrace; may pin a trace, or write its digest, long after it was finished; and
 * deletes at any time. A listing is therefore only a hint: expect -ENOENT.
 */
#pragma once

#include "lib/base/array.h"
#include "lib/base/error.h"
#include "lib/store/names.h"

typedef struct nt_spool_file {
    bool exists;
    uint64_t size;
    int64_t modified; /* This is UTC. */
} nt_spool_file;

typedef struct nt_spool_entry {
    nt_stem stem;
    nt_spool_file files[NT_SPOOL_KINDS];
} nt_spool_entry;

/* A listing is ordered by nt_stem_compare(). A zeroed one is empty and ready. */
typedef NT_ARRAY(nt_spool_entry) nt_spool_listing;

/* Replaces the contents of `listing`. Only regular files with a spool name count. */
int nt_spool_list(const char *directory, nt_spool_listing *listing, nt_error *error);

/* Does the same for only the heap snapshots, or for all but those. */
int nt_spool_list_only(const char *directory, bool heaps, nt_spool_listing *listing,
                       nt_error *error);

void nt_spool_listing_deinit(nt_spool_listing *listing);

/* Returns the entry of `stem`, or NULL. */
nt_spool_entry *nt_spool_find(const nt_spool_listing *listing, const nt_stem *stem);

/* Looks again at the files of `entry->stem`. Returns how many exist. */
int nt_spool_probe(int directory_fd, nt_spool_entry *entry);

/*
 * Opens the trace of `stem` for reading, in whichever form it has by now, from `*kind` on: pass
 * NT_SPOOL_TRACE for finished traces only. Returns the descriptor, and the form in `*kind`.
 */
int nt_spool_open_trace(int directory_fd, const nt_stem *stem, nt_spool_kind *kind);

static inline bool nt_spool_finished(const nt_spool_entry *entry) {
    return entry->files[NT_SPOOL_TRACE].exists || entry->files[NT_SPOOL_COMPRESSED].exists;
}

/* The trace may be open or finished. */
static inline bool nt_spool_has_trace(const nt_spool_entry *entry) {
    return entry->files[NT_SPOOL_PART].exists || nt_spool_finished(entry);
}

/* Returns the size of all of the entry's files together. */
uint64_t nt_spool_bytes(const nt_spool_entry *entry);
