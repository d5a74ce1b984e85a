/*
 * The names of one process's types, by the ids that its heap dumps use. A runtime may send a name
 * only once, so they outlast a dump. A zeroed table is empty.
 *
 * The runtime leaves out the type around a nested one, so a dictionary's entries are spelled
 * Entry<int, Order>[]. Types that it spells alike share a row in reports.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/dict.h"

typedef struct nt_heap_type_names {
    nt_map by_id;
    nt_dict texts;
} nt_heap_type_names;

void nt_heap_type_names_deinit(nt_heap_type_names *names);

/* Takes a BulkType event, up to any damage and within a limit. The only error is -ENOMEM. */
int nt_heap_type_names_take(nt_heap_type_names *names, nt_span payload);

/* Returns the runtime's spelling as valid UTF-8, or NULL if it has not been sent. */
static inline const char *nt_heap_type_names_get(const nt_heap_type_names *names, uint64_t id) {
    return nt_map_get(&names->by_id, id);
}
