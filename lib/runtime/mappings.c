#include "lib/runtime/mappings.h"

#include <stdlib.h>

/* A kept mapping's texts are one allocation, which begins with its path. */
static size_t text_size(const nt_mapping *mapping) {
    return strlen(mapping->path) + strlen(mapping->build_id) + strlen(mapping->symbol_metadata) +
           strlen(mapping->version_metadata) + 4;
}

static bool copy_texts(nt_mapping *mapping) {
    const char **texts[] = {&mapping->path, &mapping->build_id, &mapping->symbol_metadata,
                            &mapping->version_metadata};
    char *at = malloc(text_size(mapping));

    if (!at)
        return false;
    for (size_t i = 0; i < NT_COUNT(texts); i++) {
        size_t size = strlen(*texts[i]) + 1;

        *texts[i] = memcpy(at, *texts[i], size);
        at += size;
    }
    return true;
}

void nt_mappings_deinit(nt_mappings *mappings) {
    for (size_t i = 0; i < mappings->sorted.count; i++)
        free((char *)mappings->sorted.items[i].path);
    free(mappings->sorted.items);
    *mappings = (nt_mappings){0};
}

/* Returns the index of the first mapping that ends after `address`, or the count. */
static size_t first_beyond(const nt_mappings *mappings, uint64_t address) {
    size_t low = 0;

    for (size_t high = mappings->sorted.count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (mappings->sorted.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool starts_before(const nt_mappings *mappings, size_t index, uint64_t end) {
    return index < mappings->sorted.count && mappings->sorted.items[index].start < end;
}

const nt_mapping *nt_mappings_find(const nt_mappings *mappings, uint64_t address) {
    size_t index = first_beyond(mappings, address);

    return starts_before(mappings, index, address + 1) ? &mappings->sorted.items[index] : NULL;
}

static bool same_file(const nt_mapping *a, const nt_mapping *b) {
    return a->start - a->offset == b->start - b->offset && strcmp(a->path, b->path) == 0 &&
           strcmp(a->build_id, b->build_id) == 0;
}

nt_mapping *nt_mappings_find_same(const nt_mappings *mappings, const nt_mapping *mapping) {
    nt_mapping *known = (nt_mapping *)nt_mappings_find(mappings, mapping->start);

    return known && known->end >= mapping->end && same_file(known, mapping) ? known : NULL;
}

bool nt_mappings_contradict(const nt_mappings *mappings, const nt_mapping *mapping) {
    for (size_t i = first_beyond(mappings, mapping->start);
         starts_before(mappings, i, mapping->end); i++)
        if (!same_file(&mappings->sorted.items[i], mapping))
            return true;
    return false;
}

static void remove_symbols(nt_method_table *methods, const nt_mapping *mapping) {
    const nt_method *method = nt_method_table_floor(methods, mapping->end - 1);

    while (method && method->start >= mapping->start) {
        uint64_t start = method->start;

        if (nt_method_is_native(method))
            nt_method_table_remove(methods, method);
        method = start ? nt_method_table_floor(methods, start - 1) : NULL;
    }
}

int nt_mappings_add(nt_mappings *mappings, const nt_mapping *mapping, nt_method_table *methods) {
    size_t first = first_beyond(mappings, mapping->start), last = first;
    size_t count = mappings->sorted.count;
    nt_mapping added = *mapping;
    bool kept = strcmp(mapping->path, NT_MAPPING_ANONYMOUS) != 0 &&
                (count < NT_MAPPINGS_MAX || starts_before(mappings, first, mapping->end));

    if (!kept && !starts_before(mappings, first, mapping->end))
        return 0;
    if (kept && (!NT_ARRAY_RESERVE(&mappings->sorted, count + 1) || !copy_texts(&added)))
        return -ENOMEM;

    nt_mapping *items = mappings->sorted.items;
    for (; starts_before(mappings, last, mapping->end); last++) {
        if (same_file(&items[last], mapping)) {
            added.start = NT_MIN(added.start, items[last].start);
            added.end = NT_MAX(added.end, items[last].end);
        } else {
            remove_symbols(methods, &items[last]);
        }
        mappings->bytes -= sizeof(added) + text_size(&items[last]);
        free((char *)items[last].path);
    }
    memmove(&items[first + kept], &items[last], (count - last) * sizeof(*items));
    mappings->sorted.count = count - (last - first) + kept;
    if (kept) {
        added.offset -= mapping->start - added.start;
        items[first] = added;
        mappings->bytes += sizeof(added) + text_size(&added);
    }
    return 0;
}
