#include "lib/report/spread.h"

#include <errno.h>

#include "lib/base/macros.h"

#define KEPT_BITS 8

static uint64_t dropped_bits(uint64_t value) {
    return value >> KEPT_BITS ? UINT64_MAX >> (__builtin_clzll(value) + KEPT_BITS) : 0;
}

void nt_spread_deinit(nt_spread *spread) {
    nt_map_deinit(&spread->counts);
    *spread = (nt_spread){0};
}

int nt_spread_add(nt_spread *spread, uint64_t value) {
    nt_map_entry *entry = nt_map_insert(&spread->counts, value & ~dropped_bits(value));

    if (!entry)
        return -ENOMEM;
    entry->number++;
    spread->min = spread->count ? NT_MIN(spread->min, value) : value;
    spread->max = NT_MAX(spread->max, value);
    spread->count++;
    spread->sum += value;
    return 0;
}

static uint64_t count_up_to(const nt_spread *spread, uint64_t key) {
    uint64_t count = 0;

    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&spread->counts, entry));)
        count += entry->key <= key ? entry->number : 0;
    return count;
}

uint64_t nt_spread_percentile(const nt_spread *spread, unsigned percent) {
    uint64_t rank = (spread->count * percent + 99) / 100;
    uint64_t low = 0;
    uint64_t high = spread->max;

    if (rank >= spread->count)
        return spread->max;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;

        if (count_up_to(spread, middle) >= rank)
            high = middle;
        else
            low = middle + 1;
    }
    return NT_MIN(NT_MAX(low + dropped_bits(low) / 2, spread->min), spread->max);
}
