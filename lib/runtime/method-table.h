/*
 * Methods by address: a sorted array cut into pages, so that inserting stays cheap in any order.
 * No two entries overlap, and none is empty. The table holds a reference on each
 * name. Pointers into it last until it changes. A zeroed table is empty and ready.
 */
#pragma once

#include "lib/base/array.h"
#include "lib/runtime/method.h"

/* A page's first address is repeated here, so that a search touches only the page that it finds. */
typedef struct nt_method_page_ref {
    uint64_t first;
    struct nt_method_page *page;
} nt_method_page_ref;

typedef struct nt_method_table {
    NT_ARRAY(nt_method_page_ref) pages;
    size_t count;
    size_t name_bytes; /* as if no name were shared */
} nt_method_table;

/* Also the way to empty a table that stays in use. */
void nt_method_table_deinit(nt_method_table *table);

/* The last entry that starts at or below `address`, or NULL. */
const nt_method *nt_method_table_floor(const nt_method_table *table, uint64_t address);

/* The entry after `method`, the first for NULL, or NULL at the end. */
const nt_method *nt_method_table_next(const nt_method_table *table, const nt_method *method);

/* The highest entry that shares an address with `method`, or NULL. */
const nt_method *nt_method_table_overlap(const nt_method_table *table, const nt_method *method);

/* Nothing in the table may overlap it. */
int nt_method_table_insert(nt_method_table *table, const nt_method *method);

/* `method` points into the table. */
void nt_method_table_remove(nt_method_table *table, const nt_method *method);
