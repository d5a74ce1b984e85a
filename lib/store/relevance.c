#include "lib/store/relevance.h"

/* A name's time is rounded down to a second. */
#define NAME_PRECISION NT_SECOND

/* In a folder that many hosts share, a host's next file is looked for among this many. */
#define NEIGHBOURS_MAX 1024

nt_relevance nt_relevance_of_stem(const nt_selection *selection, const nt_stem *stem,
                                  const nt_stem *next) {
    /* A next file that seems older shows that the clock was set back, and so bounds nothing. */
    if (selection->has_since && next && next->opened >= stem->opened &&
        next->opened + NAME_PRECISION <= selection->since)
        return NT_RELEVANCE_NONE;
    if (!selection->has_until || stem->opened < selection->until + NAME_PRECISION)
        return NT_RELEVANCE_FULL;
    return stem->opened - selection->until < NT_RELEVANCE_LATENESS ? NT_RELEVANCE_LATE
                                                                   : NT_RELEVANCE_NONE;
}

static size_t folder_size(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) + 1 : 0;
}

static bool stem_of(const char *path, nt_stem *stem) {
    nt_spool_kind kind;
    return nt_spool_parse(path + folder_size(path), stem, &kind) && !stem->heap;
}

/* Only the very next number counts: across a gap, the two may be of different spools. */
static bool find_next(const nt_paths *paths, size_t index, const nt_stem *stem, nt_stem *next) {
    const char *path = paths->items[index];
    size_t size = folder_size(path);

    for (size_t i = index + 1; i < paths->count && i <= index + NEIGHBOURS_MAX; i++) {
        const char *other = paths->items[i];

        if (folder_size(other) == size && strncmp(path, other, size) == 0 && stem_of(other, next) &&
            next->sequence == stem->sequence + 1 && strcmp(next->host, stem->host) == 0)
            return true;
    }
    return false;
}

nt_relevance nt_relevance_of_path(const nt_selection *selection, const nt_paths *paths,
                                  size_t index) {
    nt_stem stem;
    nt_stem next;

    if (!stem_of(paths->items[index], &stem))
        return NT_RELEVANCE_FULL;

    bool bounded = selection->has_since && find_next(paths, index, &stem, &next);
    return nt_relevance_of_stem(selection, &stem, bounded ? &next : NULL);
}
