#include "lib/store/names.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/dict.h"
#include "lib/store/file.h"

#define STAMP_LENGTH (sizeof("-20261225T031200Z") - 1)
#define MACHINE_ID_LENGTH (NT_MACHINE_ID_SIZE - 1)

#define KIND(kind) (1U << (kind))
#define ALL_KINDS (KIND(NT_SPOOL_KINDS) - 1)

/* A name made under a clock that is wildly wrong must still parse. */
#define LATEST_TIME (NT_TIME_MAX - 366 * NT_DAY)

static const char *const suffixes[NT_SPOOL_KINDS] = {
    [NT_SPOOL_PART] = ".nettrace.part",
    [NT_SPOOL_TRACE] = ".nettrace",
    [NT_SPOOL_COMPRESSED] = ".nettrace.zst",
    [NT_SPOOL_SUMMARY] = ".summary.jsonl",
    [NT_SPOOL_PIN] = ".pin",
};

/* A leading dot would hide the file, and a leading dash would read as an option. */
static bool safe_in_host(char c, size_t position) {
    if (c == '.' || c == '-')
        return position > 0;
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

nt_stem nt_stem_make(const char *host, int64_t utc, uint64_t sequence) {
    nt_stem stem = {.opened = NT_MIN(NT_MAX(utc, 0), LATEST_TIME), .sequence = sequence};

    stem.opened -= stem.opened % NT_SECOND;
    snprintf(stem.host, sizeof(stem.host), "%s", *host ? host : "unknown");
    for (size_t i = 0; stem.host[i]; i++)
        if (!safe_in_host(stem.host[i], i))
            stem.host[i] = '_';
    return stem;
}

int nt_stem_compare(const nt_stem *a, const nt_stem *b) {
    if (a->sequence != b->sequence)
        return a->sequence < b->sequence ? -1 : 1;
    if (a->opened != b->opened)
        return a->opened < b->opened ? -1 : 1;
    return strcmp(a->host, b->host);
}

static char *compose(const nt_stem *stem, const char *suffix, char out[NT_SPOOL_NAME_SIZE]) {
    nt_date date = nt_date_from_utc(stem->opened);
    int length = snprintf(out, NT_SPOOL_NAME_SIZE, "%s-%04d%02d%02dT%02d%02d%02dZ-%06" PRIu64 "%s",
                          stem->host, date.year, date.month, date.day, date.hour, date.minute,
                          date.second, stem->sequence, suffix);

    assert(length < NT_SPOOL_NAME_SIZE);
    (void)length;
    return out;
}

char *nt_stem_text(const nt_stem *stem, char out[NT_SPOOL_NAME_SIZE]) {
    return compose(stem, "", out);
}

char *nt_spool_name(const nt_stem *stem, nt_spool_kind kind, char out[NT_SPOOL_NAME_SIZE]) {
    return compose(stem, suffixes[kind], out);
}

/* Whatever is not a digit gives a number that does not compose to the same text again. */
static int digits(const char *text, size_t count) {
    int value = 0;

    for (size_t i = 0; i < count; i++)
        value = value * 10 + (text[i] >= '0' && text[i] <= '9' ? text[i] - '0' : 0);
    return value;
}

bool nt_stem_parse(const char *text, nt_stem *stem) {
    const char *dash = strrchr(text, '-');
    char host[NT_HOST_SIZE];
    char again[NT_SPOOL_NAME_SIZE];
    int64_t opened;

    if (!dash || (size_t)(dash - text) <= STAMP_LENGTH)
        return false;

    const char *stamp = dash - STAMP_LENGTH;
    nt_date date = {.year = digits(stamp + 1, 4),
                    .month = digits(stamp + 5, 2),
                    .day = digits(stamp + 7, 2),
                    .hour = digits(stamp + 10, 2),
                    .minute = digits(stamp + 12, 2),
                    .second = digits(stamp + 14, 2)};
    if (stamp - text >= NT_HOST_SIZE || !nt_date_to_utc(&date, &opened))
        return false;
    snprintf(host, sizeof(host), "%.*s", (int)(stamp - text), text);
    *stem = nt_stem_make(host, opened, strtoull(dash + 1, NULL, 10));
    return strcmp(nt_stem_text(stem, again), text) == 0;
}

/* Returns the length of what comes before the suffix, or zero if that cannot be a stem. */
static size_t split_name(const char *name, nt_spool_kind *kind) {
    size_t length = strlen(name);

    for (nt_spool_kind each = 0; each < NT_SPOOL_KINDS && length < NT_SPOOL_NAME_SIZE; each++) {
        size_t suffix = strlen(suffixes[each]);

        if (length > suffix && strcmp(name + length - suffix, suffixes[each]) == 0) {
            *kind = each;
            return length - suffix;
        }
    }
    return 0;
}

bool nt_spool_parse(const char *name, nt_stem *stem, nt_spool_kind *kind) {
    char text[NT_SPOOL_NAME_SIZE];

    snprintf(text, sizeof(text), "%.*s", (int)split_name(name, kind), name);
    return nt_stem_parse(text, stem);
}

/* Summaries have a prefix of their own, so that a bucket's lifecycle rule can keep them longer. */
char *nt_spool_key(const nt_stem *stem, nt_spool_kind kind, const char *machine_id,
                   char out[NT_SPOOL_KEY_SIZE]) {
    bool summary = kind == NT_SPOOL_SUMMARY;
    nt_date date = nt_date_from_utc(stem->opened);
    char name[NT_SPOOL_NAME_SIZE];

    assert(kind != NT_SPOOL_PIN);
    nt_spool_name(stem, summary ? NT_SPOOL_SUMMARY : NT_SPOOL_TRACE, name);
    snprintf(out, NT_SPOOL_KEY_SIZE, "%s/date=%04d-%02d-%02d/host=%s/machine=%.32s/%s.zst",
             summary ? "summaries" : "traces", date.year, date.month, date.day, stem->host,
             machine_id, name);
    return out;
}

bool nt_machine_id_valid(const char *text) {
    return strspn(text, "0123456789abcdef") == MACHINE_ID_LENGTH && !text[MACHINE_ID_LENGTH];
}

void nt_machine_id_read(char out[NT_MACHINE_ID_SIZE]) {
    static const char *const paths[] = {"/etc/machine-id", "/var/lib/dbus/machine-id"};

    for (size_t i = 0; i < NT_COUNT(paths); i++) {
        NT_CLEANUP(nt_file_close) int fd = open(paths[i], O_RDONLY | O_CLOEXEC);

        memset(out, 0, NT_MACHINE_ID_SIZE);
        if (fd >= 0 && read(fd, out, MACHINE_ID_LENGTH) > 0 && nt_machine_id_valid(out))
            return;
    }
    memset(out, '0', MACHINE_ID_LENGTH);
}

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
        snprintf(name, sizeof(name), "%s%s", stem, suffixes[kind]);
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

        nt_span stem = {(const uint8_t *)file->d_name, split_name(file->d_name, &kind)};
        if (!stem.size)
            continue;

        unsigned *kinds = nt_dict_insert(seen, stem, sizeof(*kinds));
        if (!kinds)
            return -ENOMEM;
        *kinds |= KIND(kind);
    }
}

/*
 * Nearly all traces were finished long ago, so the forms that were not seen are looked for only if
 * the trace is open or has moved on. Its summary may have come while the names were being read.
 */
static int probe_seen(int directory_fd, const char *stem, unsigned kinds, nt_spool_entry *entry) {
    int found = probe_kinds(directory_fd, stem, kinds | KIND(NT_SPOOL_SUMMARY), entry);

    if (found < 0 || nt_spool_finished(entry))
        return found;
    return probe_kinds(directory_fd, stem, ALL_KINDS, entry);
}

/* Adds an entry for each stem that still has a file. */
static int add_entries(int directory_fd, const nt_dict *seen, nt_spool_listing *listing) {
    if (!NT_ARRAY_RESERVE(listing, seen->count))
        return -ENOMEM;
    for (const unsigned *kinds = NULL; (kinds = nt_dict_next(seen, kinds));) {
        const char *stem = (const char *)nt_dict_key(kinds).data;
        nt_spool_entry *entry = &listing->items[listing->count];
        int found =
            nt_stem_parse(stem, &entry->stem) ? probe_seen(directory_fd, stem, *kinds, entry) : 0;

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

    int result = read_names(folder, &seen);
    if (result >= 0)
        result = add_entries(dirfd(folder), &seen, listing);
    closedir(folder);
    if (result < 0) {
        listing->count = 0;
        return nt_fail_errno(error, result, "cannot list %s", directory);
    }
    return 0;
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
