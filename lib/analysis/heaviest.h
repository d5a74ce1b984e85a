/*
 * Finds the heaviest few of any number of things in a fixed number of slots, by Metwally's
 * Space-Saving algorithm. With N slots, whatever has more than 1/N of all weight is sure to hold
 * one. Its weight is exact until the slots run out, and after that is too low by at most 1/N of
 * all.
 *
 * The caller owns the slots, which start zeroed.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Eight are enough to find one thing that dominates. */
#define NT_HEAVIEST_FEW 8

typedef struct nt_heavy {
    const void *key; /* It is NULL in a free slot. */
    uint64_t weight; /* This was added since the key took the slot. */
    uint64_t before; /* It may have had up to this much more before. */
} nt_heavy;

void nt_heaviest_add(nt_heavy *slots, size_t count, const void *key, uint64_t weight);

/* Adds all of `more`, which has as many slots. */
void nt_heaviest_merge(nt_heavy *slots, size_t count, const nt_heavy *more);

/* Returns the slot with the greatest weight, or a free one if nothing was added. */
const nt_heavy *nt_heaviest_first(const nt_heavy *slots, size_t count);
