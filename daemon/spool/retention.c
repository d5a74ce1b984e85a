#include "daemon/spool/retention.h"

bool retention_overlaps(const struct holding *holding, nt_interval utc) {
    return holding->entry->stem.opened <= utc.until && holding->finished >= utc.from;
}

static bool is_pinned(const struct holding *holding) {
    return holding->pinned_at && !holding->unpin;
}

static void release_pins(uint64_t budget, struct holding *holdings, size_t count) {
    for (;;) {
        struct holding *oldest = NULL;
        uint64_t total = 0;

        for (struct holding *holding = holdings; holding < holdings + count; holding++) {
            if (!is_pinned(holding))
                continue;
            total += holding->bytes;
            if (!oldest || holding->pinned_at < oldest->pinned_at)
                oldest = holding;
        }
        if (total <= budget || !oldest)
            return;
        oldest->unpin = true;
    }
}

static uint64_t excess(uint64_t amount, uint64_t limit) {
    return amount > limit ? amount - limit : 0;
}

void retention_decide(const struct retention_rules *rules, struct holding *holdings, size_t count,
                      uint64_t open_bytes, uint64_t free_bytes, int64_t utc) {
    uint64_t total = open_bytes;
    uint64_t freed = 0;

    release_pins(rules->snapshot_size, holdings, count);
    for (size_t i = 0; i < count; i++) {
        if (is_pinned(&holdings[i]))
            continue;
        holdings[i].doomed = rules->keep_time && utc - holdings[i].finished > rules->keep_time;
        total += holdings[i].bytes;
        freed += holdings[i].doomed ? holdings[i].bytes : 0;
    }

    uint64_t wanted = NT_MAX(rules->keep_size ? excess(total, rules->keep_size) : 0,
                             excess(rules->min_free, free_bytes));
    for (int owed = 0; owed <= 1; owed++) {
        for (size_t i = 0; freed < wanted && i + 1 < count; i++) {
            if (holdings[i].doomed || is_pinned(&holdings[i]) || holdings[i].owed != owed)
                continue;
            holdings[i].doomed = true;
            freed += holdings[i].bytes;
        }
    }
}
