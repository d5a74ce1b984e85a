#include "daemon/names/locations.h"

#include "daemon/inspector/protocol.h"
#include "lib/base/text.h"

#define ADDRESSES_MAX 8192
#define WITHOUT_PDB_MAX 4096

struct wanted {
    int64_t seen;
    bool asked;
    bool is_mapped; /* When it was last asked about, a newer map could not have helped. */
    bool waiting;
    char assembly[];
};

void locations_deinit(struct locations *locations) {
    nt_map_deinit(&locations->addresses);
    nt_dict_deinit(&locations->wanted);
    nt_map_deinit(&locations->without_pdb);
}

/* A signature is a hash, so its first half will do. */
static uint64_t short_signature(nt_span signature) {
    nt_cursor cursor = nt_cursor_over(signature.data, signature.size);

    return nt_cursor_u64(&cursor);
}

/* Returns false if the address has to be looked at again. */
static bool consider(struct locations *locations, uint64_t address, int64_t seen) {
    const nt_symbols *symbols = locations->symbols;
    const nt_method *method = recent_heard_at(locations->recent, address);
    nt_location_key key;

    if (!method)
        method = nt_symbols_find(symbols, address);

    if (method && nt_method_is_native(method))
        return true;

    const nt_module *module = method ? nt_symbols_module(symbols, method->module_id) : NULL;
    if (!module)
        return false;
    if (!nt_symbols_location_key(symbols, method, &key) ||
        nt_map_find(&locations->without_pdb, short_signature(BODY_OF(key.pdb))) ||
        nt_symbols_find_location(symbols, &key) || nt_dict_find(&locations->wanted, BODY_OF(key)))
        return true;
    if (locations->wanted.count == LOCATE_METHODS_MAX)
        return false;

    nt_span assembly = nt_text_prefix(nt_span_of(module->name), LOCATE_NAME_MAX);
    struct wanted *wanted =
        nt_dict_insert(&locations->wanted, BODY_OF(key), sizeof(*wanted) + assembly.size + 1);
    if (wanted) {
        wanted->seen = seen;
        nt_copy(wanted->assembly, assembly.data, assembly.size);
    }
    return true;
}

enum locations_need locations_see_stack(struct locations *locations, const nt_stack *stack,
                                        int64_t time) {
    size_t before = locations->wanted.count;
    bool all_known = true;

    for (size_t i = 0; i < nt_stack_frames(stack); i++) {
        if (consider(locations, stack->frames[i], time))
            continue;
        all_known = false;

        nt_map_entry *entry = locations->addresses.count < ADDRESSES_MAX
                                  ? nt_map_insert(&locations->addresses, stack->frames[i])
                                  : NULL;
        if (entry && !entry->number)
            entry->number = (uint64_t)time;
    }
    if (locations->wanted.count > before)
        return LOCATIONS_NEED_ASKING;
    return all_known && !before ? LOCATIONS_NEED_NOTHING : LOCATIONS_NEED_WAITING;
}

void locations_review(struct locations *locations, int64_t oldest) {
    nt_map left = {0};

    for (struct wanted *wanted = nt_dict_next(&locations->wanted, NULL), *next; wanted;
         wanted = next) {
        next = nt_dict_next(&locations->wanted, wanted);
        if (wanted->seen < oldest)
            nt_dict_remove(&locations->wanted, wanted);
    }
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&locations->addresses, entry));) {
        int64_t seen = (int64_t)entry->number;
        nt_map_entry *kept = seen < oldest || consider(locations, entry->key, seen)
                                 ? NULL
                                 : nt_map_insert(&left, entry->key);

        if (kept)
            kept->number = entry->number;
    }
    nt_map_deinit(&locations->addresses);
    locations->addresses = left;
    if (!locations->wanted.count)
        nt_dict_deinit(&locations->wanted);
}

void locations_ask(struct locations *locations, int64_t map_time, nt_buf *body) {
    for (struct wanted *wanted = NULL; (wanted = nt_dict_next(&locations->wanted, wanted));) {
        wanted->is_mapped = wanted->seen <= map_time;
        wanted->asked = wanted->is_mapped || !wanted->waiting;
        if (wanted->asked) {
            nt_buf_put_span(body, nt_dict_key(wanted));
            nt_buf_put_string(body, nt_span_of(wanted->assembly));
        }
    }
}

void locations_take_no_pdb(struct locations *locations, nt_span signature) {
    if (locations->without_pdb.count == WITHOUT_PDB_MAX)
        nt_map_deinit(&locations->without_pdb);
    nt_map_insert(&locations->without_pdb, short_signature(signature));
}

bool locations_answered(struct locations *locations) {
    bool waiting = false;

    for (struct wanted *wanted = nt_dict_next(&locations->wanted, NULL), *next; wanted;
         wanted = next) {
        nt_location_key key;

        next = nt_dict_next(&locations->wanted, wanted);
        memcpy(&key, nt_dict_key(wanted).data, sizeof(key));

        bool located = nt_symbols_find_location(locations->symbols, &key);
        if (!located && wanted->asked && wanted->is_mapped)
            locations_take_no_pdb(locations, BODY_OF(key.pdb));
        if (located || nt_map_find(&locations->without_pdb, short_signature(BODY_OF(key.pdb))))
            nt_dict_remove(&locations->wanted, wanted);
        else if (wanted->asked)
            waiting = wanted->waiting = true;
    }
    return waiting;
}

int64_t locations_first_seen(const struct locations *locations, int64_t oldest, int64_t otherwise) {
    for (const struct wanted *wanted = NULL; (wanted = nt_dict_next(&locations->wanted, wanted));)
        if (wanted->seen >= oldest)
            otherwise = NT_MIN(otherwise, wanted->seen);
    return otherwise;
}
