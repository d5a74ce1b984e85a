/*
 * A hash table from 64-bit keys to a number or a pointer. A zeroed nt_map is empty and ready. The
 * order of iteration differs from run to run, so no output may depend on it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct nt_map_entry {
    uint64_t key;
    union {
        uint64_t number;
        void *pointer;
    };
    bool used;
} nt_map_entry;

typedef struct nt_map {
    nt_map_entry *entries;
    size_t capacity;
    size_t count;
} nt_map;

/* This is also the way to empty a map that stays in use. */
void nt_map_deinit(nt_map *map);

/* Entries move: a pointer to one is valid until the next insertion or removal. */
nt_map_entry *nt_map_find(const nt_map *map, uint64_t key);

/* Finds the entry, or adds it with a zero value. Returns NULL when out of memory. */
nt_map_entry *nt_map_insert(nt_map *map, uint64_t key);

void nt_map_remove(nt_map *map, uint64_t key);

/* Returns the entry after `entry`, the first for NULL, or NULL at the end. */
nt_map_entry *nt_map_next(const nt_map *map, nt_map_entry *entry);

static inline void *nt_map_get(const nt_map *map, uint64_t key) {
    const nt_map_entry *entry = nt_map_find(map, key);
    return entry ? entry->pointer : NULL;
}
