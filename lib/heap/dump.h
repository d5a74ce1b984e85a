/*
 * One heap dump, gathered from the runtime's bulk events and still in terms of addresses.
 *
 * Objects and references come in two series of numbered events. Each object says only how many of
 * the references are its own, so after a gap in either series no later reference can be placed.
 *
 * Memory follows the bytes that arrived, never a count that they claim. An event that is malformed
 * or past a limit is left out and noted in `flaws`. The only error is -ENOMEM.
 */
#pragma once

#include "lib/base/array.h"
#include "lib/base/dict.h"

#define NT_HEAP_OBJECTS_MAX 100000000
#define NT_HEAP_REFERENCES_MAX 400000000
#define NT_HEAP_ROOTS_MAX 20000000 /* This counts handles, variables and static fields. */
#define NT_HEAP_TYPES_MAX 250000   /* This is also the limit for the names of static fields. */

/* These are the reasons for which a dump is incomplete. */
enum {
    NT_HEAP_LOST = 1,
    NT_HEAP_CUT_SHORT = 2,
    NT_HEAP_MALFORMED = 4,
    NT_HEAP_TOO_LARGE = 8,
};

typedef enum nt_heap_root_kind {
    NT_HEAP_ROOT_HANDLE,
    NT_HEAP_ROOT_PINNED,
    NT_HEAP_ROOT_STACK,
    NT_HEAP_ROOT_FINALIZER,
    NT_HEAP_ROOT_OTHER,
    NT_HEAP_ROOT_STATIC,  /* Each field is a root of its own. Each kind above is one root. */
    NT_HEAP_ROOT_NONE,    /* This stands in where no root leads to an object. */
    NT_HEAP_ROOT_VARIOUS, /* This stands in where there are too many paths to keep apart. */
} nt_heap_root_kind;

typedef struct nt_heap_object {
    uint64_t size : 40;
    uint64_t type : 24; /* It is an index into `type_ids`. */
} nt_heap_object;

/* A root refers to an object, or a dependent handle's key keeps its value alive. */
typedef struct nt_heap_hold {
    uint64_t target;
    uint64_t source; /* This is the address of the key or of the static field, or else zero. */
    uint32_t root; /* It is a kind, NT_HEAP_ROOT_STATIC plus a field's index, or NT_HEAP_BY_KEY. */
} nt_heap_hold;

#define NT_HEAP_BY_KEY UINT32_MAX

/* The runtime does not name a field's class, so its name and its value's type identify it. */
typedef struct nt_heap_field {
    const char *name;
    uint64_t type_id;
    uint32_t index;
} nt_heap_field;

typedef enum nt_heap_series {
    NT_HEAP_SERIES_ROOTS,
    NT_HEAP_SERIES_DEPENDENTS,
    NT_HEAP_SERIES_OBJECTS,
    NT_HEAP_SERIES_REFERENCES,
    NT_HEAP_SERIES,
} nt_heap_series;

/* A zeroed dump is empty. */
typedef struct nt_heap_dump {
    NT_ARRAY(nt_heap_object) objects;
    NT_ARRAY(uint64_t) addresses; /* Each object's address is at its index. */
    NT_ARRAY(uint32_t) ends;      /* Each object's references end at this index. */
    NT_ARRAY(uint64_t) references;
    NT_ARRAY(nt_heap_hold) holds;
    NT_ARRAY(uint64_t) type_ids;
    nt_map types;   /* This has one more than the index of each id. */
    nt_dict fields; /* This has an nt_heap_field for each static field. */
    uint64_t bytes;
    uint32_t claimed; /* The objects before any gap have this many references. */
    struct {
        uint64_t next; /* This is the number that its next event should have. */
        bool broken;
    } series[NT_HEAP_SERIES];
    unsigned flaws;
} nt_heap_dump;

/* This also makes it ready for the next dump. */
void nt_heap_dump_deinit(nt_heap_dump *dump);

/* Whether the runtime's event with this id is part of a dump. */
bool nt_heap_dump_has_event(uint32_t id);

/* Whether such an event cannot follow those that the dump has, and so belongs to another. */
bool nt_heap_dump_is_over(const nt_heap_dump *dump, uint32_t id, nt_span payload);

/* Takes an event for which nt_heap_dump_has_event() is true. */
int nt_heap_dump_take(nt_heap_dump *dump, uint32_t id, nt_span payload);
