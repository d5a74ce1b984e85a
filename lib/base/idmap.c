#include "lib/base/idmap.h"

#include <stdlib.h>

/* An id counts as dense while it lies less than this past twice the number of entries. */
#define DENSE_SLACK 64

void nt_idmap_clear(nt_idmap *map, void (*release)(void *value, void *context), void *context) {
    for (size_t id = 0; id < map->dense.capacity; id++)
        if (map->dense.items[id])
            release(map->dense.items[id], context);
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&map->sparse, entry));)
        release(entry->pointer, context);
    free(map->dense.items);
    nt_map_deinit(&map->sparse);
    *map = (nt_idmap){0};
}

bool nt_idmap_add(nt_idmap *map, uint64_t id, void *value) {
    if (id < map->count * 2 + DENSE_SLACK) {
        if (!NT_ARRAY_RESERVE(&map->dense, (size_t)id + 1))
            return false;
        map->dense.items[id] = value;
    } else {
        nt_map_entry *entry = nt_map_insert(&map->sparse, id);
        if (!entry)
            return false;
        entry->pointer = value;
    }
    map->count++;
    return true;
}

void *nt_idmap_take(nt_idmap *map, uint64_t id) {
    void *value = nt_idmap_get(map, id);

    if (!value)
        return NULL;
    if (id < map->dense.capacity)
        map->dense.items[id] = NULL;
    nt_map_remove(&map->sparse, id);
    map->count--;
    return value;
}
