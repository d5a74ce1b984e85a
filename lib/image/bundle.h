/*
 * The manifest of a single-file application: a host program with the application's files appended.
 * An nt_bundle is a position in the manifest, and borrows the file's bytes.
 */
#pragma once

#include "lib/base/cursor.h"

typedef struct nt_bundle {
    nt_cursor entries;
    size_t file_size;
    uint32_t version;
    uint32_t left;
} nt_bundle;

/* An assembly, or a composite image. */
typedef struct nt_bundle_entry {
    nt_span path; /* Such as "System.Linq.dll". It is not checked to be UTF-8. */
    uint64_t offset;
    uint64_t size; /* In the bundle. These bytes are within the file. */
    /*
     * The runtime inflates such an image into anonymous memory, which on .NET 6 is shared and so is
     * listed as "/dev/zero (deleted)". Any other is a flat PE image.
     */
    bool compressed;
} nt_bundle_entry;

/*
 * `file` is the whole executable, of which this reads the host's data and the manifest. Fails with
 * -ENOENT if it is not a bundle, or with -EBADMSG or -E2BIG.
 */
int nt_bundle_init(nt_bundle *bundle, nt_span file);

/* Returns 1 with the next entry that is a PE image, 0 at the end, or -EBADMSG. */
int nt_bundle_next(nt_bundle *bundle, nt_bundle_entry *entry);
