#include "lib/analysis/heaviest.h"

static uint64_t upper_bound(const nt_heavy *slot) {
    return slot->weight + slot->before;
}

void nt_heaviest_add(nt_heavy *slots, size_t count, const void *key, uint64_t weight) {
    nt_heavy *lightest = slots;

    /* Slots fill from the front, so a free one ends the search. */
    for (nt_heavy *slot = slots; slot < slots + count; slot++) {
        if (slot->key == key || !slot->key) {
            slot->key = key;
            slot->weight += weight;
            return;
        }
        if (upper_bound(slot) < upper_bound(lightest))
            lightest = slot;
    }
    *lightest = (nt_heavy){key, weight, upper_bound(lightest)};
}

void nt_heaviest_merge(nt_heavy *slots, size_t count, const nt_heavy *more) {
    for (size_t i = 0; i < count && more[i].key; i++)
        nt_heaviest_add(slots, count, more[i].key, more[i].weight);
}

const nt_heavy *nt_heaviest_first(const nt_heavy *slots, size_t count) {
    const nt_heavy *first = slots;

    for (size_t i = 1; i < count; i++)
        if (slots[i].weight > first->weight)
            first = &slots[i];
    return first;
}
