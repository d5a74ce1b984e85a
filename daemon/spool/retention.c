#include "daemon/spool/retention.h"

bool retention_overlaps(const struct retention_file *file, nt_interval utc) {
    return file->entry->stem.opened <= utc.until && file->finished >= utc.from;
}

static bool is_pinned(const struct retention_file *file) {
    return file->pinned_at && !file->unpin;
}

static void release_pins(uint64_t budget, struct retention_file *files, size_t count) {
    /* One heap snapshot must not cost the traces of the same incident their pins. */
    for (size_t i = 0; i < count; i++)
        files[i].unpin = files[i].heap && files[i].pinned_at && files[i].bytes > budget / 2;
    for (;;) {
        struct retention_file *oldest = NULL;
        uint64_t total = 0;

        for (size_t i = 0; i < count; i++) {
            struct retention_file *file = &files[i];

            if (!is_pinned(file))
                continue;
            total += file->bytes;
            if (!oldest || file->pinned_at < oldest->pinned_at)
                oldest = file;
        }
        if (total <= budget || !oldest)
            return;
        oldest->unpin = true;
    }
}

static uint64_t excess(uint64_t amount, uint64_t limit) {
    return amount > limit ? amount - limit : 0;
}

void retention_decide(const struct retention_rules *rules, struct retention_file *files,
                      size_t count, uint64_t open_bytes, uint64_t free_bytes, int64_t utc) {
    uint64_t total = open_bytes;
    uint64_t freed = 0;
    size_t newest_trace = count;

    release_pins(rules->snapshot_size, files, count);
    for (size_t i = 0; i < count; i++) {
        newest_trace = files[i].heap ? newest_trace : i;
        if (is_pinned(&files[i]))
            continue;
        files[i].remove = rules->keep_time && utc - files[i].finished > rules->keep_time;
        total += files[i].bytes;
        freed += files[i].remove ? files[i].bytes : 0;
    }

    uint64_t wanted = NT_MAX(rules->keep_size ? excess(total, rules->keep_size) : 0,
                             excess(rules->min_free, free_bytes));
    for (int unshipped = 0; unshipped <= 1; unshipped++) {
        for (size_t i = 0; freed < wanted && i + 1 < count; i++) {
            if (files[i].remove || is_pinned(&files[i]) || files[i].unshipped != unshipped ||
                i == newest_trace)
                continue;
            files[i].remove = true;
            freed += files[i].bytes;
        }
    }
}
