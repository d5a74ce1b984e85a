#include "lib/base/side-table.h"

#include <stdbool.h>

#define CAPACITY_MIN 64

/* Besides as much as is in use, a table may keep this much in objects that no longer are. */
#define UNUSED_BYTES_MAX (64 * NT_KIB)

_Static_assert(sizeof(nt_side_entry) == 32, "a mask needs a size that is a power of two");

static bool is_in_use(const nt_side_table *table, const nt_side_entry *entry) {
    return entry->object && (!table->free_object || *(uint64_t *)entry->object % NT_WEAK_REF);
}

static void let_go(const nt_side_table *table, const nt_side_entry *entry) {
    if (entry->object && table->free_object && (*(uint64_t *)entry->object -= NT_WEAK_REF) == 0)
        table->free_object(entry->object);
}

void nt_side_table_deinit(nt_side_table *table) {
    for (size_t i = 0; i < table->capacity; i++)
        let_go(table, &table->entries[i]);
    free(table->entries);
    *table = (nt_side_table){0};
}

/* Moves the entries that are in use to a table that they fill to a quarter at most. */
static bool rebuild(nt_side_table *table) {
    nt_side_table next = {.capacity = CAPACITY_MIN, .free_object = table->free_object};

    for (size_t i = 0; i < table->capacity; i++)
        next.count += is_in_use(table, &table->entries[i]);
    while (next.count > next.capacity / 4)
        next.capacity *= 2;
    next.mask = (next.capacity - 1) * sizeof(*next.entries);
    next.entries = calloc(next.capacity, sizeof(*next.entries));
    if (!next.entries)
        return false;

    for (size_t i = 0; i < table->capacity; i++) {
        const nt_side_entry *entry = &table->entries[i];

        if (is_in_use(table, entry)) {
            *nt_side_table_probe(&next, entry->object) = *entry;
            next.bytes += (size_t)entry->bytes;
        } else {
            let_go(table, entry);
        }
    }
    next.bytes_limit = 2 * next.bytes + UNUSED_BYTES_MAX;
    free(table->entries);
    *table = next;
    return true;
}

static nt_side_entry *add(nt_side_table *table, void *object, size_t bytes) {
    if ((2 * table->count >= table->capacity || table->bytes > table->bytes_limit) &&
        !rebuild(table))
        return NULL;

    nt_side_entry *entry = nt_side_table_probe(table, object);
    entry->object = object;
    entry->bytes = bytes;
    table->count++;
    table->bytes += bytes;
    return entry;
}

nt_side_entry *nt_side_table_add(nt_side_table *table, void *object) {
    return nt_side_table_find(table, object) ?: add(table, object, 0);
}

nt_side_entry *nt_side_table_keep(nt_side_table *table, void *object, size_t bytes,
                                  void (*free_object)(void *object)) {
    nt_side_entry *entry = add(table, object, bytes);

    if (entry) {
        table->free_object = free_object;
        *(uint64_t *)object += NT_WEAK_REF;
    }
    return entry;
}
