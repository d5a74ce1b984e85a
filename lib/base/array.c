#include "lib/base/array.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/macros.h"

bool nt_array_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_size) {
    size_t grown = NT_MAX(needed, NT_MAX(*capacity * 2, 4));
    size_t size;
    char *items;

    if (__builtin_mul_overflow(grown, item_size, &size))
        return false;
    memcpy(&items, items_pointer, sizeof(items));
    items = realloc(items, size);
    if (!items)
        return false;
    memset(items + *capacity * item_size, 0, (grown - *capacity) * item_size);
    memcpy(items_pointer, &items, sizeof(items));
    *capacity = grown;
    return true;
}
