/*
 * A side table holds what one consumer knows about objects that it shares with others, such as its
 * own id for a stack. The objects thus carry nobody's state, and any number of consumers can see
 * the same records. It is keyed by address, and is quick enough to ask for every event.
 *
 * An address must not pass to another object while it has an entry, and a table sees to that in
 * one of two ways. With nt_side_table_add() it is left to the caller. With nt_side_table_keep() the
 * table holds a weak reference: the object stays in memory, and the entry goes some time after the
 * last ordinary reference has. An entry of an object that is still in use is never dropped.
 *
 * Entries move, so a pointer to one is valid until the next addition. A zeroed table is empty and
 * ready.
 */
#pragma once

#include <stdint.h>

#include "lib/base/macros.h"

/* An object's count of references has the weak ones in its high bits, in steps of this. */
#define NT_WEAK_REF (UINT64_C(1) << 48)

typedef struct nt_side_entry {
    void *object;
    _Alignas(8) uint64_t bytes; /* About this much memory is kept by the weak reference. */

    /* The rest is the consumer's, and starts as zero. */
    uint64_t revision; /* This can say of which state of affairs the value is true. */
    union {
        uint64_t number;
        void *pointer;
    };
} nt_side_entry;

typedef struct nt_side_table {
    nt_side_entry *entries;
    size_t capacity;
    size_t mask; /* It turns a hash into the offset of an entry, in bytes. */
    size_t count;
    size_t bytes, bytes_limit; /* Past the limit, the table looks for objects to let go. */
    void (*free_object)(void *object);
} nt_side_table;

/* This is also the way to empty a table that stays in use. */
void nt_side_table_deinit(nt_side_table *table);

/* Returns the object's entry, or the free one where it would go. The table must have entries. */
static NT_ALWAYS_INLINE nt_side_entry *nt_side_table_probe(const nt_side_table *table,
                                                           const void *object) {
    /* The factor spreads addresses well at the strides at which malloc() hands them out. */
    size_t hash = (size_t)((uintptr_t)object * UINT64_C(0x621f2197) >> 16);

    for (;; hash += sizeof(nt_side_entry)) {
        nt_side_entry *entry = (void *)((char *)table->entries + (hash & table->mask));

        if (NT_LIKELY(entry->object == object) || !entry->object)
            return entry;
    }
}

/* Returns the object's entry, or NULL if it has none. */
static NT_ALWAYS_INLINE nt_side_entry *nt_side_table_find(const nt_side_table *table,
                                                          const void *object) {
    if (NT_UNLIKELY(!table->entries))
        return NULL;

    nt_side_entry *entry = nt_side_table_probe(table, object);
    return NT_LIKELY(entry->object == object) ? entry : NULL;
}

/* Finds the object's entry, or adds one. Returns NULL when out of memory. */
nt_side_entry *nt_side_table_add(nt_side_table *table, void *object);

/*
 * Adds an entry for an object that has none, and takes a weak reference. The object must begin with
 * a uint64_t that counts its references, and all objects of a table must be of one type. Returns
 * NULL when out of memory. nt_metadata_entry() and nt_stack_entry() are the usual ways to call
 * this.
 */
nt_side_entry *nt_side_table_keep(nt_side_table *table, void *object, size_t bytes,
                                  void (*free_object)(void *object));
