#include "lib/base/map.h"

#include <stdlib.h>

#define FIRST_CAPACITY 8

/* Peers choose the keys. Mixing in the table's address keeps them from choosing collisions. */
static size_t home(const nt_map *map, uint64_t key) {
    uint64_t hash = (key ^ (uintptr_t)map->entries) * UINT64_C(0x9e3779b97f4a7c15);

    hash = (hash ^ (hash >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    return (size_t)(hash >> 32) & (map->capacity - 1);
}

static nt_map_entry *probe(const nt_map *map, uint64_t key) {
    size_t index = home(map, key);

    while (map->entries[index].used && map->entries[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->entries[index];
}

static bool grow(nt_map *map) {
    nt_map grown = {.capacity = map->capacity ? map->capacity * 2 : FIRST_CAPACITY};

    grown.entries = calloc(grown.capacity, sizeof(*grown.entries));
    if (!grown.entries)
        return false;
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(map, entry));)
        *probe(&grown, entry->key) = *entry;
    grown.count = map->count;
    free(map->entries);
    *map = grown;
    return true;
}

void nt_map_deinit(nt_map *map) {
    free(map->entries);
    *map = (nt_map){0};
}

nt_map_entry *nt_map_find(const nt_map *map, uint64_t key) {
    nt_map_entry *entry = map->count ? probe(map, key) : NULL;
    return entry && entry->used ? entry : NULL;
}

nt_map_entry *nt_map_insert(nt_map *map, uint64_t key) {
    nt_map_entry *entry = nt_map_find(map, key);

    if (entry)
        return entry;
    if ((map->count + 1) * 4 > map->capacity * 3 && !grow(map))
        return NULL;
    entry = probe(map, key);
    *entry = (nt_map_entry){.key = key, .used = true};
    map->count++;
    return entry;
}

void nt_map_remove(nt_map *map, uint64_t key) {
    const nt_map_entry *entry = nt_map_find(map, key);
    size_t mask = map->capacity - 1;

    if (!entry)
        return;
    /* Entries that probed past the hole move back into it, so there are no tombstones. */
    size_t hole = (size_t)(entry - map->entries);
    for (size_t next = (hole + 1) & mask; map->entries[next].used; next = (next + 1) & mask) {
        if (((next - home(map, map->entries[next].key)) & mask) >= ((next - hole) & mask)) {
            map->entries[hole] = map->entries[next];
            hole = next;
        }
    }
    map->entries[hole].used = false;
    map->count--;
}

nt_map_entry *nt_map_next(const nt_map *map, nt_map_entry *entry) {
    for (size_t i = entry ? (size_t)(entry - map->entries) + 1 : 0; i < map->capacity; i++)
        if (map->entries[i].used)
            return &map->entries[i];
    return NULL;
}
