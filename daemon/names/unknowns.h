/*
 * The addresses of one process that have no name, and its modules that have no path, on their way
 * through the inspector:
 *
 *     wanted ──> asked ──> named, or given up on
 *        ^         │
 *        ├──── waiting, for a map of the process's files that is newer than the address
 *        └──── held, with its unloadable method: see recent.h
 *
 * One that was given up on is not asked about again until unknowns_forget().
 */
#pragma once

#include "daemon/names/recent.h"

struct unknown {
    uint64_t address; /* or a ModuleID */
    int64_t seen;
    bool is_module;
    bool is_sampled; /* It is from a CPU sample, and may be native code or a stub. */
    bool is_mapped;  /* When it was asked about, a newer map could not have helped. */
};

typedef NT_ARRAY(struct unknown) unknown_list;

/* Set the first two members, and zero the rest. */
struct unknowns {
    const nt_symbols *symbols;
    const struct recent *recent;
    nt_map noted; /* those in the lists, and those given up on */
    unknown_list wanted, asked, waiting, held;
    size_t unnamed; /* Counts the addresses given up on. The owner may clear it. */
};

void unknowns_deinit(struct unknowns *unknowns);

/* Whether it is neither named nor noted. */
bool unknowns_is_new(const struct unknowns *unknowns, uint64_t address, bool is_module);

/* Notes a new one. */
void unknowns_add(struct unknowns *unknowns, struct unknown unknown);

void unknowns_forget(struct unknowns *unknowns);

/*
 * Moves up to `limit` that are still unknown from `wanted` to `asked`: modules, then the others
 * that are mapped, then the rest. The inspector's map is as of `map_time`.
 */
void unknowns_ask(struct unknowns *unknowns, size_t limit, int64_t map_time);

/* Ends those that were asked. */
void unknowns_answered(struct unknowns *unknowns, int64_t map_time);

/* These empty one of its lists. */
void unknowns_want_again(struct unknowns *unknowns, unknown_list *list);
void unknowns_give_up(struct unknowns *unknowns, unknown_list *list);

/* When the oldest in the list was seen, or `otherwise` if that is earlier. */
int64_t unknowns_first_seen(const unknown_list *list, int64_t otherwise);

static inline size_t unknowns_open(const struct unknowns *unknowns) {
    return unknowns->wanted.count + unknowns->asked.count + unknowns->waiting.count +
           unknowns->held.count;
}
