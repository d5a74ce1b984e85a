#include "lib/store/listing.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/dict.h"
#include "lib/store/file.h"

#define KIND(kind) (1U << (kind))
#define ALL_KINDS (KIND(NT_SPOOL_KINDS) - 1)

/*
 * A trace only moves forward through its forms, so looking in that order cannot miss it; and its
 * summary, which came first, is looked for after it.
 */
static int probe_kinds(int directory_fd, const char *stem, unsigned kinds, nt_spool_entry *entry) {
    char name[NT_SPOOL_NAME_SIZE];
    int count = 0;

    memset(entry->files, 0, sizeof(entry->files));
    for (nt_spool_kind kind = 0; kind < NT_SPOOL_KINDS; kind++) {
        struct stat status;

        if (!(kinds & KIND(kind)))
            continue;
        snprintf(name, sizeof(name), "%s%s", stem, nt_spool_suffix(kind));
        if (fstatat(directory_fd, name, &status, 0) < 0) {
            if (errno != ENOENT && errno != ELOOP)
                return -errno;
        } else if (S_ISREG(status.st_mode)) {
            int64_t seconds = nt_time_from_ticks(status.st_mtim.tv_sec, 1);

            entry->files[kind] = (nt_spool_file){true, (uint64_t)status.st_size,
                                                 nt_time_clamp(seconds + status.st_mtim.tv_nsec)};
            count++;
        }
    }
    return count;
}

int nt_spool_probe(int directory_fd, nt_spool_entry *entry) {
    char stem[NT_SPOOL_NAME_SIZE];

    return probe_kinds(directory_fd, nt_stem_text(&entry->stem, stem), ALL_KINDS, entry);
}

int nt_spool_open_trace(int directory_fd, const nt_stem *stem, nt_spool_kind *kind) {
    for (nt_spool_kind form = *kind; form <= NT_SPOOL_COMPRESSED; form++) {
        char name[NT_SPOOL_NAME_SIZE];
        int fd = nt_file_open(directory_fd, nt_spool_name(stem, form, name), 0);

        if (fd != -ENOENT) {
            *kind = form;
            return fd;
        }
    }
    return -ENOENT;
}

static int compare_entries(const void *a, const void *b) {
    return nt_stem_compare(&((const nt_spool_entry *)a)->stem, &((const nt_spool_entry *)b)->stem);
}

/* Fills `seen` with the bits of the kinds that each would-be stem was seen with. */
static int read_names(DIR *folder, nt_dict *seen) {
    for (;;) {
        nt_spool_kind kind;

        errno = 0;
        const struct dirent *file = readdir(folder);
        if (!file)
            return -errno;

        nt_span stem = {(const uint8_t *)file->d_name, nt_spool_split(file->d_name, &kind)};
        if (!stem.size)
            continue;

        unsigned *kinds = nt_dict_insert(seen, stem, sizeof(*kinds));
        if (!kinds)
            return -ENOMEM;
        *kinds |= KIND(kind);
    }
}

/* Adds an entry for each stem that still has a file. */
static int add_entries(int directory_fd, const nt_dict *seen, nt_spool_listing *listing) {
    if (!NT_ARRAY_RESERVE(listing, seen->count))
        return -ENOMEM;
    for (const unsigned *kinds = NULL; (kinds = nt_dict_next(seen, kinds));) {
        const char *stem = (const char *)nt_dict_key(kinds).data;
        nt_spool_entry *entry = &listing->items[listing->count];

        if (!nt_stem_parse(stem, &entry->stem))
            continue;

        /*
         * Nearly all traces were finished long ago, so the forms that were not seen are looked for
         * only if the trace is open or has moved on. A summary may have come in the meantime.
         */
        int found = probe_kinds(directory_fd, stem, *kinds | KIND(NT_SPOOL_SUMMARY), entry);
        if (found >= 0 && !nt_spool_finished(entry))
            found = probe_kinds(directory_fd, stem, ALL_KINDS, entry);
        if (found < 0)
            return found;
        listing->count += found > 0;
    }
    if (listing->count)
        qsort(listing->items, listing->count, sizeof(*listing->items), compare_entries);
    return 0;
}

int nt_spool_list(const char *directory, nt_spool_listing *listing, nt_error *error) {
    NT_CLEANUP(nt_dict_deinit) nt_dict seen = {0};
    DIR *folder = opendir(directory);

    listing->count = 0;
    if (!folder)
        return nt_fail_errno(error, -errno, "cannot list %s", directory);

    int r = read_names(folder, &seen);
    if (r >= 0)
        r = add_entries(dirfd(folder), &seen, listing);
    closedir(folder);
    if (r < 0) {
        listing->count = 0;
        return nt_fail_errno(error, r, "cannot list %s", directory);
    }
    return 0;
}

int nt_spool_list_only(const char *directory, bool heaps, nt_spool_listing *listing,
                       nt_error *error) {
    int r = nt_spool_list(directory, listing, error);
    size_t kept = 0;

    for (size_t i = 0; i < listing->count; i++)
        if (listing->items[i].stem.heap == heaps)
            listing->items[kept++] = listing->items[i];
    listing->count = kept;
    return r;
}

void nt_spool_listing_deinit(nt_spool_listing *listing) {
    free(listing->items);
    *listing = (nt_spool_listing){0};
}

nt_spool_entry *nt_spool_find(const nt_spool_listing *listing, const nt_stem *stem) {
    nt_spool_entry wanted = {.stem = *stem};

    if (!listing->count)
        return NULL;
    return bsearch(&wanted, listing->items, listing->count, sizeof(wanted), compare_entries);
}

uint64_t nt_spool_bytes(const nt_spool_entry *entry) {
    uint64_t bytes = 0;

    for (nt_spool_kind kind = 0; kind < NT_SPOOL_KINDS; kind++)
        bytes += entry->files[kind].size;
    return bytes;
}
