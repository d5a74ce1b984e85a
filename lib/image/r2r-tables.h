/*
 * The "native format" in which a ReadyToRun image keeps its entry points: a sparse array and a hash
 * table, both of offsets into the section that holds them. Private to this folder.
 */
#pragma once

#include "lib/base/cursor.h"

typedef struct nt_r2r_array {
    nt_span body;
    uint32_t count;
    unsigned width; /* An offset in its index takes 1 << width bytes. */
} nt_r2r_array;

/* A position in a walk over all entries of a hash table. */
typedef struct nt_r2r_table {
    nt_span section;
    nt_cursor entries;
} nt_r2r_table;

uint32_t nt_r2r_read_number(nt_cursor *cursor);

/* An empty section is an empty array or table. Both fail with -EBADMSG. */
int nt_r2r_array_init(nt_r2r_array *array, nt_span section);
int nt_r2r_table_init(nt_r2r_table *table, nt_span section);

/* These return 1 with a cursor from the entry to the section's end, 0 for none, or -EBADMSG. */
int nt_r2r_array_get(const nt_r2r_array *array, uint32_t index, nt_cursor *entry);
int nt_r2r_table_next(nt_r2r_table *table, nt_cursor *entry);
