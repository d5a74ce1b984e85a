/*
 * A hash table keyed by byte strings, which it copies. Each entry carries a zeroed value of the
 * caller's size, never moves, and keeps its place in the order of insertion. A zeroed nt_dict is
 * empty and ready.
 */
#pragma once

#include "lib/base/cursor.h"
#include "lib/base/map.h"

typedef struct nt_dict_entry {
    struct nt_dict_entry *next;
    struct nt_dict_entry *previous;
    struct nt_dict_entry *same_hash;
    nt_span key; /* A zero byte follows it, so a textual key is also a C string. */
    uint64_t value[];
} nt_dict_entry;

typedef struct nt_dict {
    nt_map by_hash;
    nt_dict_entry *first;
    nt_dict_entry *last;
    size_t count;
    size_t bytes; /* The entries hold this much, for callers that enforce a memory limit. */
} nt_dict;

/* This is also the way to empty a dictionary that stays in use. */
void nt_dict_deinit(nt_dict *dict);

/* Returns the entry's value, or NULL. */
void *nt_dict_find(const nt_dict *dict, nt_span key);

/* Finds the value, or adds a zeroed one. Returns NULL when out of memory. */
void *nt_dict_insert(nt_dict *dict, nt_span key, size_t value_size);

void nt_dict_remove(nt_dict *dict, void *value);

/* Returns the key under which `value` is stored. */
nt_span nt_dict_key(const void *value);

/* Returns the value that was inserted after `value`, the first for NULL, or NULL at the end. */
void *nt_dict_next(const nt_dict *dict, const void *value);
