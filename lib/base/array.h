/* Typed arrays that grow. A zeroed one is empty; free(array.items) releases it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define NT_ARRAY(type)                                                                             \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

/* Makes room for `needed` items in all, zeroing the new ones. Returns false when out of memory. */
#define NT_ARRAY_RESERVE(array, needed)                                                            \
    ((needed) <= (array)->capacity ||                                                              \
     nt_array_grow(&(array)->items, &(array)->capacity, (needed), sizeof(*(array)->items)))

/* Appends a value. Returns false when out of memory. */
#define NT_ARRAY_PUSH(array, ...)                                                                  \
    (NT_ARRAY_RESERVE(array, (array)->count + 1) &&                                                \
     ((array)->items[(array)->count] = (__VA_ARGS__), ++(array)->count))

bool nt_array_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_size);
