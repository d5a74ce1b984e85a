#include "lib/base/dict.h"

#include <stdlib.h>
#include <xxhash.h>

static uint64_t hash_of(nt_span key) {
    /* Address randomisation makes the seed unknown to peers, who choose the keys. */
    return XXH3_64bits_withSeed(key.data, key.size, (uintptr_t)&hash_of);
}

static nt_dict_entry *entry_of(const void *value) {
    return NT_CONTAINER_OF(value, nt_dict_entry, value);
}

static size_t size_of(const nt_dict_entry *entry) {
    return (size_t)(entry->key.data - (const uint8_t *)entry) + entry->key.size + 1;
}

static void *find(const nt_dict *dict, nt_span key, uint64_t hash) {
    for (nt_dict_entry *entry = nt_map_get(&dict->by_hash, hash); entry; entry = entry->same_hash)
        if (nt_span_equal(entry->key, key))
            return entry->value;
    return NULL;
}

void nt_dict_deinit(nt_dict *dict) {
    for (nt_dict_entry *entry = dict->first, *next; entry; entry = next) {
        next = entry->next;
        free(entry);
    }
    nt_map_deinit(&dict->by_hash);
    *dict = (nt_dict){0};
}

void *nt_dict_find(const nt_dict *dict, nt_span key) {
    return find(dict, key, hash_of(key));
}

void *nt_dict_insert(nt_dict *dict, nt_span key, size_t value_size) {
    uint64_t hash = hash_of(key);
    void *value = find(dict, key, hash);

    if (value)
        return value;

    nt_dict_entry *entry = calloc(1, sizeof(*entry) + value_size + key.size + 1);
    nt_map_entry *slot = entry ? nt_map_insert(&dict->by_hash, hash) : NULL;
    if (!slot) {
        free(entry);
        return NULL;
    }

    uint8_t *copy = (uint8_t *)entry->value + value_size;
    if (key.size)
        memcpy(copy, key.data, key.size);
    entry->key = (nt_span){copy, key.size};
    entry->same_hash = slot->pointer;
    slot->pointer = entry;
    entry->previous = dict->last;
    *(dict->last ? &dict->last->next : &dict->first) = entry;
    dict->last = entry;
    dict->count++;
    dict->bytes += size_of(entry);
    return entry->value;
}

void nt_dict_remove(nt_dict *dict, void *value) {
    nt_dict_entry *entry = entry_of(value);
    nt_map_entry *slot = nt_map_find(&dict->by_hash, hash_of(entry->key));
    nt_dict_entry *before = slot->pointer;

    if (before != entry) {
        while (before->same_hash != entry)
            before = before->same_hash;
        before->same_hash = entry->same_hash;
    } else if (entry->same_hash) {
        slot->pointer = entry->same_hash;
    } else {
        nt_map_remove(&dict->by_hash, slot->key);
    }
    *(entry->previous ? &entry->previous->next : &dict->first) = entry->next;
    *(entry->next ? &entry->next->previous : &dict->last) = entry->previous;
    dict->count--;
    dict->bytes -= size_of(entry);
    free(entry);
}

nt_span nt_dict_key(const void *value) {
    return entry_of(value)->key;
}

void *nt_dict_next(const nt_dict *dict, const void *value) {
    nt_dict_entry *entry = value ? entry_of(value)->next : dict->first;
    return entry ? entry->value : NULL;
}
