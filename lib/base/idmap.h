/*
 * Pointers by id, for ids that are usually small and dense but that a peer may choose freely.
 * Dense ids index an array; the others go to a hash table. A zeroed nt_idmap is empty and ready.
 */
#pragma once

#include "lib/base/array.h"
#include "lib/base/map.h"

typedef struct nt_idmap {
    NT_ARRAY(void *) dense;
    nt_map sparse;
    size_t count;
} nt_idmap;

/* Passes each value to `release`, and leaves the map empty and ready. */
void nt_idmap_clear(nt_idmap *map, void (*release)(void *value, void *context), void *context);

static inline void *nt_idmap_get(const nt_idmap *map, uint64_t id) {
    if (id < map->dense.capacity && map->dense.items[id])
        return map->dense.items[id];
    return map->sparse.count ? nt_map_get(&map->sparse, id) : NULL;
}

/* The id must be free and `value` not NULL. Returns false when out of memory. */
bool nt_idmap_add(nt_idmap *map, uint64_t id, void *value);

/* Removes and returns the value, or NULL. */
void *nt_idmap_take(nt_idmap *map, uint64_t id);
