/*
 * All that is kept of a heap dump: its objects summed by type, by root and by path. Its size does
 * not grow with the objects, so two dumps need no more memory than the larger one.
 *
 * It is reference-counted and never changes. Its texts are valid UTF-8 from a traced process.
 *
 * A type's retained size counts nested objects of that type once, so the links of a list retain the
 * list. What two owners share is retained by neither. From .NET 8 on, string literals and Type
 * objects are never collected and need no root, so some objects never have one.
 */
#pragma once

#include "lib/heap/paths.h"
#include "lib/heap/type-names.h"

typedef struct nt_heap_census {
    size_t refs;
    unsigned flaws; /* Zero means that it is complete. */

    /* This is the id of System.String, or zero. It is an address, and so differs by process. */
    uint64_t signature;

    nt_heap_amount all;
    nt_heap_amount unnamed;  /* No name was sent for these objects' types. */
    nt_heap_amount rootless; /* No root leads to these. Each retains only itself. */
    nt_dict types;           /* This has each nt_heap_type under its spelling. */
    nt_dict roots;           /* These two are for nt_heap_find(). */
    nt_dict paths;
    nt_dict texts;
} nt_heap_census;

/* Uses up the dump, which can then only be released. Returns NULL when out of memory. */
nt_heap_census *nt_heap_census_new(nt_heap_dump *dump, const nt_heap_type_names *names);

static inline nt_heap_census *nt_heap_census_ref(nt_heap_census *census) {
    census->refs++;
    return census;
}

/* Takes NULL. */
void nt_heap_census_unref(nt_heap_census *census);
