#include "daemon/names/unknowns.h"

#define OPEN_MAX 16384
#define NOTED_MAX 32768

void unknowns_deinit(struct unknowns *unknowns) {
    nt_map_deinit(&unknowns->noted);
    free(unknowns->wanted.items);
    free(unknowns->asked.items);
    free(unknowns->waiting.items);
    free(unknowns->held.items);
}

static bool is_named(const struct unknowns *unknowns, uint64_t address, bool is_module) {
    if (is_module)
        return nt_symbols_module(unknowns->symbols, address);
    return nt_symbols_find(unknowns->symbols, address) ||
           recent_heard_at(unknowns->recent, address);
}

bool unknowns_is_new(const struct unknowns *unknowns, uint64_t address, bool is_module) {
    return !is_named(unknowns, address, is_module) && !nt_map_find(&unknowns->noted, address);
}

void unknowns_add(struct unknowns *unknowns, struct unknown unknown) {
    if (unknowns->noted.count >= NOTED_MAX)
        unknowns_forget(unknowns);
    if (unknowns_open(unknowns) >= OPEN_MAX || !nt_map_insert(&unknowns->noted, unknown.address) ||
        !NT_ARRAY_PUSH(&unknowns->wanted, unknown))
        unknowns->unnamed += !unknown.is_module && !unknown.is_sampled;
}

/* One that is still in a list may then be noted twice, which only costs a lookup. */
void unknowns_forget(struct unknowns *unknowns) {
    nt_map_deinit(&unknowns->noted);
}

static void conclude(struct unknowns *unknowns, struct unknown unknown) {
    if (is_named(unknowns, unknown.address, unknown.is_module))
        nt_map_remove(&unknowns->noted, unknown.address);
    else
        unknowns->unnamed += !unknown.is_module && !unknown.is_sampled;
}

void unknowns_give_up(struct unknowns *unknowns, unknown_list *list) {
    for (size_t i = 0; i < list->count; i++)
        conclude(unknowns, list->items[i]);
    free(list->items);
    *list = (unknown_list){0};
    if (!unknowns->noted.count)
        unknowns_forget(unknowns);
}

void unknowns_want_again(struct unknowns *unknowns, unknown_list *list) {
    size_t left = 0;

    for (size_t i = 0; i < list->count; i++)
        if (!NT_ARRAY_PUSH(&unknowns->wanted, list->items[i]))
            list->items[left++] = list->items[i];
    list->count = left;
    unknowns_give_up(unknowns, list);
}

static int compare(const void *first, const void *second) {
    const struct unknown *a = first, *b = second;

    if (a->is_module != b->is_module)
        return b->is_module - a->is_module;
    if (a->is_mapped != b->is_mapped)
        return b->is_mapped - a->is_mapped;
    return (a->address > b->address) - (a->address < b->address);
}

void unknowns_ask(struct unknowns *unknowns, size_t limit, int64_t map_time) {
    unknown_list *wanted = &unknowns->wanted, *asked = &unknowns->asked;
    size_t taken = 0;

    for (; taken < wanted->count && asked->count < limit; taken++) {
        struct unknown unknown = wanted->items[taken];
        unknown_list *next =
            recent_holds(unknowns->recent, unknown.address) ? &unknowns->held : asked;

        unknown.is_mapped = unknown.is_module || unknown.seen <= map_time;
        if (is_named(unknowns, unknown.address, unknown.is_module) || !NT_ARRAY_PUSH(next, unknown))
            conclude(unknowns, unknown);
    }
    wanted->count -= taken;
    if (wanted->count)
        memmove(wanted->items, wanted->items + taken, wanted->count * sizeof(*wanted->items));
    else
        unknowns_give_up(unknowns, wanted);

    /* In order, the addresses within one method share an answer. */
    if (asked->count)
        qsort(asked->items, asked->count, sizeof(*asked->items), compare);
}

/* An address that is newer than the map may lie in a file that was loaded since. */
void unknowns_answered(struct unknowns *unknowns, int64_t map_time) {
    unknown_list *asked = &unknowns->asked;
    size_t left = 0;

    for (size_t i = 0; i < asked->count; i++) {
        struct unknown unknown = asked->items[i];
        unknown_list *next = NULL;

        if (recent_holds(unknowns->recent, unknown.address))
            next = &unknowns->held;
        else if (!unknown.is_mapped && !is_named(unknowns, unknown.address, false))
            next = unknown.seen <= map_time ? &unknowns->wanted : &unknowns->waiting;
        if (!next || !NT_ARRAY_PUSH(next, unknown))
            asked->items[left++] = unknown;
    }
    asked->count = left;
    unknowns_give_up(unknowns, asked);
}

int64_t unknowns_first_seen(const unknown_list *list, int64_t otherwise) {
    for (size_t i = 0; i < list->count; i++)
        otherwise = NT_MIN(otherwise, list->items[i].seen);
    return otherwise;
}
