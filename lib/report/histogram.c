#include "lib/report/histogram.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/base/macros.h"

/* A value keeps its first eight bits. Four choose a run, and any others a count in it. */
#define RUN_BITS 4
#define KEPT_BITS (2 * RUN_BITS)
#define RUN_LENGTH (1 << RUN_BITS)

/* Neighbouring counts lie together, so that those of a busy route stay in the processor's cache. */
struct run {
    uint64_t total;
    uint64_t counts[RUN_LENGTH];
};

/* Returns how many bits of a value follow its first `kept`. */
static unsigned bits_after(uint64_t value, unsigned kept) {
    return value >> kept ? 64 - (unsigned)__builtin_clzll(value) - kept : 0;
}

/* Returns the least value of its run. */
static uint64_t run_of(uint64_t value) {
    return value >> bits_after(value, RUN_BITS) << bits_after(value, RUN_BITS);
}

static size_t place_in_run(uint64_t value) {
    return (value - run_of(value)) >> bits_after(value, KEPT_BITS);
}

/* Returns NULL when out of memory. */
static struct run *obtain_run(nt_histogram *histogram, uint64_t key) {
    struct run *run = nt_map_get(&histogram->runs, key);

    if (run || !(run = calloc(1, sizeof(*run))))
        return run;

    nt_map_entry *entry = nt_map_insert(&histogram->runs, key);
    if (entry)
        return entry->pointer = run;
    free(run);
    return NULL;
}

void nt_histogram_deinit(nt_histogram *histogram) {
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&histogram->runs, entry));)
        free(entry->pointer);
    nt_map_deinit(&histogram->runs);
    *histogram = (nt_histogram){0};
}

int nt_histogram_add(nt_histogram *histogram, uint64_t value) {
    struct run *run = obtain_run(histogram, run_of(value));

    if (!run)
        return -ENOMEM;
    run->total++;
    run->counts[place_in_run(value)]++;
    histogram->min = histogram->count ? NT_MIN(histogram->min, value) : value;
    histogram->max = NT_MAX(histogram->max, value);
    histogram->count++;
    histogram->sum += value;
    return 0;
}

int nt_histogram_merge(nt_histogram *histogram, const nt_histogram *more) {
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&more->runs, entry));) {
        const struct run *from = entry->pointer;
        struct run *run = obtain_run(histogram, entry->key);

        if (!run)
            return -ENOMEM;
        run->total += from->total;
        for (size_t i = 0; i < RUN_LENGTH; i++)
            run->counts[i] += from->counts[i];
    }
    if (more->count)
        histogram->min = histogram->count ? NT_MIN(histogram->min, more->min) : more->min;
    histogram->max = NT_MAX(histogram->max, more->max);
    histogram->count += more->count;
    histogram->sum += more->sum;
    return 0;
}

static uint64_t count_up_to(const nt_histogram *histogram, uint64_t value) {
    uint64_t key = run_of(value);
    const struct run *last = nt_map_get(&histogram->runs, key);
    uint64_t count = 0;

    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&histogram->runs, entry));)
        count += entry->key < key ? ((const struct run *)entry->pointer)->total : 0;
    for (size_t i = 0; last && i <= place_in_run(value); i++)
        count += last->counts[i];
    return count;
}

uint64_t nt_histogram_percentile(const nt_histogram *histogram, unsigned percent) {
    uint64_t rank = (histogram->count * percent + 99) / 100;
    uint64_t low = 0;
    uint64_t high = histogram->max;

    if (rank >= histogram->count)
        return histogram->max;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;

        if (count_up_to(histogram, middle) >= rank)
            high = middle;
        else
            low = middle + 1;
    }

    uint64_t dropped = (UINT64_C(1) << bits_after(low, KEPT_BITS)) - 1;
    return NT_MIN(NT_MAX(low + dropped / 2, histogram->min), histogram->max);
}
