/*
 * Who holds what: objects summed by the types on their shortest path from a root.
 *
 * Each object is on one path. A static field's path wins over any other, because it lasts. Where a
 * step from one type to another comes again, as in a list or a tree, the path goes back to the
 * first such step. So any two neighbours on a path are types of which one does refer to the other.
 */
#pragma once

#include "lib/heap/graph.h"

#define NT_HEAP_STEPS_MAX 48

typedef struct nt_heap_amount {
    uint64_t count, bytes;
} nt_heap_amount;

typedef struct nt_heap_type {
    const char *spelling; /* The runtime writes the name in this way. */
    const char *name;     /* C# writes it in this way. */
    uint64_t key;         /* Each `key` here is a hash of names, and so the same in every dump. */
    uint32_t index;
    nt_heap_amount own;
    uint64_t retained; /* This sums what its objects dominate, and counts nothing twice. */
} nt_heap_type;

typedef struct nt_heap_root {
    nt_heap_root_kind kind;
    const char *name;         /* "static Sessions" */
    const char *field;        /* This and `type` are NULL for all but static fields. */
    const nt_heap_type *type; /* This is the type of the field's value. */
    uint64_t key;
    nt_heap_amount held; /* These objects' paths begin here. */
    uint64_t retained;   /* No other root leads to this many of those bytes. */
} nt_heap_root;

typedef struct nt_heap_path {
    struct nt_heap_path *parent; /* It is NULL for the root itself. */
    nt_heap_root *root;
    const nt_heap_type *type; /* It is NULL for the root, and for steps that are left out. */
    uint64_t key;
    nt_heap_amount own; /* These objects are at its end. */
    uint8_t steps;      /* The root is the first. */
    bool repeats;       /* Longer paths were folded back to here. */
} nt_heap_path;

/* This says which object, type or root each of a graph's nodes stands for. */
typedef struct nt_heap_legend {
    const nt_heap_object *objects;
    uint32_t object_count;
    nt_heap_type **types;
    nt_heap_root **roots;
    nt_heap_root *none, *various;
} nt_heap_legend;

/* Adds each nt_heap_path under its key, and sums what roots hold. The only error is -ENOMEM. */
int nt_heap_paths_trace(nt_dict *paths, const nt_heap_graph *graph, const nt_heap_legend *legend);

/* Finds a path or a root in the table that has it under its key. Returns NULL if there is none. */
static inline void *nt_heap_find(const nt_dict *table, uint64_t key) {
    return nt_dict_find(table, (nt_span){(const uint8_t *)&key, sizeof(key)});
}
