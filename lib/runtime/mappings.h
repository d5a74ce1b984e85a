/*
 * The files whose code a process has mapped, by address. No two mappings overlap. Pointers into the
 * table last until it changes. A zeroed table is empty and ready.
 */
#pragma once

#include "lib/runtime/method-table.h"

/* A process has some hundreds. Past this, new ones are not kept. */
#define NT_MAPPINGS_MAX 8192

/*
 * The path of code that no file holds. Such a mapping ends those that it overlaps, and is not kept.
 */
#define NT_MAPPING_ANONYMOUS "[anonymous]"

/* Its texts are valid UTF-8 and never NULL, but come from a traced process. */
typedef struct nt_mapping {
    uint64_t start;
    uint64_t end;    /* This is the first address after it. */
    uint64_t offset; /* `start` lies at this offset in the file. */
    uint64_t id;     /* The stream that is being read or written calls it so. */
    const char *path;
    const char *build_id; /* It is in hexadecimal, or empty. */

    /* These tell other tools where to find symbols. Each is JSON, or empty. */
    const char *symbol_metadata;
    const char *version_metadata;
} nt_mapping;

typedef struct nt_mappings {
    NT_ARRAY(nt_mapping) sorted;
    size_t bytes;
} nt_mappings;

/* This is also the way to empty a table that stays in use. */
void nt_mappings_deinit(nt_mappings *mappings);

/* Returns the mapping that holds `address`, or NULL. */
const nt_mapping *nt_mappings_find(const nt_mappings *mappings, uint64_t address);

/* Returns the mapping that already says all that `mapping` does, or NULL. */
nt_mapping *nt_mappings_find_same(const nt_mappings *mappings, const nt_mapping *mapping);

/* Returns whether some of its addresses are known to hold something else. */
bool nt_mappings_contradict(const nt_mappings *mappings, const nt_mapping *mapping);

/*
 * Adds a copy, joined with any overlapping part of the same file. Other mappings that it overlaps
 * have been unmapped, so they go, and their native symbols go from `methods`.
 */
int nt_mappings_add(nt_mappings *mappings, const nt_mapping *mapping, nt_method_table *methods);

/* Returns the file's name without its folder, such as "libc.so.6". */
static inline const char *nt_mapping_name(const nt_mapping *mapping) {
    const char *slash = strrchr(mapping->path, '/');
    return slash ? slash + 1 : mapping->path;
}

/* Returns whether a function is named after its place in this file, as in "libz.so.1+0x3f20". */
static inline bool nt_mapping_is_in_name(const nt_mapping *mapping, const char *function) {
    const char *file = nt_mapping_name(mapping);
    size_t size = strlen(file);

    return strncmp(function, file, size) == 0 && function[size] == '+';
}
