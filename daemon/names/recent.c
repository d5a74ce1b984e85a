#include "daemon/names/recent.h"

#include "lib/base/clock.h"

/* These are the limits of one batch. */
#define METHODS_MAX 32768
#define NAME_BYTES_MAX (4 * NT_MIB)

/* Events are kept this long after the merge has passed them, for answers that are slow to come. */
#define HEARD_SLACK (2 * NT_SECOND)

enum {
    NEWER,
    OLDER
};

void recent_drop_held(struct recent *recent) {
    nt_method_table_deinit(&recent->held[NEWER].methods);
    nt_method_table_deinit(&recent->held[OLDER].methods);
}

void recent_deinit(struct recent *recent) {
    nt_method_table_deinit(&recent->heard[NEWER].methods);
    nt_method_table_deinit(&recent->heard[OLDER].methods);
    recent_drop_held(recent);
}

static bool is_full(const struct recent_batch *batch) {
    return batch->methods.count >= METHODS_MAX || batch->methods.name_bytes >= NAME_BYTES_MAX;
}

static bool overlaps(const struct recent_batch pair[2], const nt_method *method) {
    return nt_method_table_overlap(&pair[NEWER].methods, method) ||
           nt_method_table_overlap(&pair[OLDER].methods, method);
}

static void clear_room(struct recent_batch *batch, const nt_method *method) {
    for (const nt_method *other; (other = nt_method_table_overlap(&batch->methods, method));)
        nt_method_table_remove(&batch->methods, other);
}

/* If `pair` is declared as an array, GCC 12 at -O2 warns of an overflow that is not there. */
static void rotate(struct recent_batch *pair, int64_t time) {
    nt_method_table_deinit(&pair[OLDER].methods);
    pair[OLDER] = (struct recent_batch){pair[NEWER].methods, time};
    pair[NEWER] = (struct recent_batch){0};
}

static void forget_older_events(struct recent *recent, int64_t time) {
    if (recent->heard[OLDER].methods.count)
        recent->forgotten = NT_MAX(recent->forgotten, recent->heard[OLDER].until);
    rotate(recent->heard, time);
}

static bool add_if_free(nt_symbols *symbols, const nt_method *method) {
    return !nt_method_table_overlap(&symbols->methods, method) &&
           nt_symbols_add(symbols, method) == 0;
}

bool recent_take_event(struct recent *recent, nt_symbols *symbols, nt_role role,
                       const nt_method *method, int64_t time) {
    bool gained = role == NT_ROLE_METHOD_UNLOAD && !overlaps(recent->heard, method) &&
                  add_if_free(symbols, method);

    clear_room(&recent->held[NEWER], method);
    clear_room(&recent->held[OLDER], method);
    if (is_full(&recent->heard[NEWER]))
        forget_older_events(recent, time);
    clear_room(&recent->heard[NEWER], method);
    if (nt_method_table_insert(&recent->heard[NEWER].methods, method) < 0)
        recent->forgotten = time;
    return gained;
}

bool recent_take_reading(struct recent *recent, nt_symbols *symbols, const nt_method *method,
                         bool unloadable, int64_t asked) {
    if (overlaps(recent->heard, method))
        return false;
    if (!unloadable && !nt_method_table_overlap(&symbols->methods, method))
        return nt_symbols_add(symbols, method) == 0;

    /* The table can also be wrong, if the unload of what it has there was lost. */
    const nt_method *known = nt_method_table_overlap(&symbols->methods, method);
    if (known && known->start == method->start && known->size == method->size &&
        strcmp(nt_method_name_parts(known->name).name, nt_method_name_parts(method->name).name) ==
            0)
        return false;
    if (asked > recent->forgotten && !is_full(&recent->held[NEWER])) {
        clear_room(&recent->held[NEWER], method);
        nt_method_table_insert(&recent->held[NEWER].methods, method);
    }
    return false;
}

bool recent_advance(struct recent *recent, nt_symbols *symbols, int64_t arrived, int64_t merged,
                    int64_t time) {
    const nt_method_table *ripe = &recent->held[OLDER].methods;
    bool gained = false;

    if (!ripe->count || arrived >= recent->held[OLDER].until) {
        for (const nt_method *method = NULL; (method = nt_method_table_next(ripe, method));)
            gained |= nt_symbols_add(symbols, method) == 0;
        rotate(recent->held, time);
    }
    if (merged >= recent->heard[OLDER].until + HEARD_SLACK)
        forget_older_events(recent, time);
    return gained;
}

const nt_method *recent_heard_at(const struct recent *recent, uint64_t address) {
    const nt_method at = {.start = address, .size = 1};
    const nt_method *newer = nt_method_table_overlap(&recent->heard[NEWER].methods, &at);

    return newer ? newer : nt_method_table_overlap(&recent->heard[OLDER].methods, &at);
}

bool recent_holds(const struct recent *recent, uint64_t address) {
    return overlaps(recent->held, &(nt_method){.start = address, .size = 1});
}

size_t recent_held(const struct recent *recent) {
    return recent->held[NEWER].methods.count + recent->held[OLDER].methods.count;
}
