/*
 * What one process's addresses mean: its methods and modules, kept up from the runtime's events.
 * The inspector and rundowns add those that the events do not tell of. Native functions, the
 * kernel's too, are in the same table as methods, and their modules are mappings.
 */
#pragma once

#include "lib/nettrace/event.h"
#include "lib/runtime/events.h"
#include "lib/runtime/mappings.h"

/* Past these, new methods and modules are not kept, and their frames stay unnamed. */
#define NT_SYMBOLS_MEMORY_MAX (128 * NT_MIB)
#define NT_SYMBOLS_POOL_MAX (512 * NT_MIB) /* the names and modules of all processes */

/* The runtime keeps this many frames of a stack, the innermost, and does not mark the cut. */
#define NT_RUNTIME_FRAMES_MAX 100

/* A CPU sample's stack has this as its last address if its outer frames could not be found. */
#define NT_ADDRESS_CUT 1

/* What is shown in place of the frames that either of the two lacks. */
#define NT_FRAME_CUT "[stack cut]"

/* Addresses from here on are the kernel's. */
#define NT_ADDRESS_KERNEL (UINT64_C(1) << 63)

typedef struct nt_module {
    const char *name;          /* the file's, without folder or extension */
    uint8_t version;           /* of the event whose payload follows */
    uint8_t pdb[NT_GUID_SIZE]; /* the signature of its PDB, or zero */
    size_t size;
    uint8_t payload[];
} nt_module;

/* Where a method begins in its source. Processes that know the same share it, in their pool. */
typedef struct nt_location {
    size_t refs;
    nt_location_key key;
    uint32_t line;    /* zero if the PDB has none for the method */
    const char *file; /* as it was when the assembly was built; valid UTF-8 */
} nt_location;

typedef struct nt_symbols {
    nt_name_pool *pool;
    nt_method_table methods;
    nt_map modules;
    nt_mappings mappings;
    size_t module_bytes; /* of both */
    nt_map locations;    /* by a hash of their keys */
    size_t location_bytes;
    size_t memory_limit;
    bool full; /* something was not kept because of that limit */
    nt_buf runtime_info;

    /*
     * Changes whenever an address loses or changes its name, or gains a location. Unique within the
     * pool.
     */
    uint64_t revision;
} nt_symbols;

void nt_symbols_init(nt_symbols *symbols, nt_name_pool *pool);

/* Leaves it empty and ready. */
void nt_symbols_clear(nt_symbols *symbols);

/* Drops the methods, modules, mappings and locations, and keeps the runtime's description. */
void nt_symbols_forget(nt_symbols *symbols);

/* What counts against `memory_limit`: about its bytes if it shared no name with another process. */
size_t nt_symbols_memory(const nt_symbols *symbols);

/* Adds a method that no event told of, in place of any that it overlaps. */
int nt_symbols_add(nt_symbols *symbols, const nt_method *method);

/*
 * These two name native code and the kernel, whose mapping and functions each process needs for
 * itself. Add what a stack touches before its record leaves the merger, and a mapping before its
 * functions: those of another file at its addresses go. Adding what is known changes nothing and is
 * cheap, and the table may have been emptied since (nt_symbols_forget()).
 *
 * `end` is the first address after the range. The path and the name are cleaned and copied. The
 * build id is in bytes, and may be empty. A function needs no mapping if no file holds it.
 */
int nt_symbols_add_mapping(nt_symbols *symbols, uint64_t start, uint64_t end, uint64_t file_offset,
                           nt_span path, nt_span build_id);
int nt_symbols_add_native(nt_symbols *symbols, uint64_t start, uint64_t end, nt_span name);

/* `method` is one of its own. */
void nt_symbols_remove(nt_symbols *symbols, const nt_method *method);

/* Takes in an event at its place in time. Ignores other roles and malformed payloads. */
int nt_symbols_apply(nt_symbols *symbols, const nt_metadata *metadata, nt_span payload);

/*
 * Takes in an event ahead of its time, so only where nothing exact is known. Returns 1 if it
 * contradicts what is known, which nt_symbols_apply() settles at the event's own time.
 */
int nt_symbols_preview(nt_symbols *symbols, const nt_metadata *metadata, nt_span payload);

/* The method or native function at `address`, or NULL. */
const nt_method *nt_symbols_find(const nt_symbols *symbols, uint64_t address);

/* False if the method can have no location, as when it is dynamic or its module is unknown. */
bool nt_symbols_location_key(const nt_symbols *symbols, const nt_method *method,
                             nt_location_key *key);

/* NULL unless an event has told of that key. */
const nt_location *nt_symbols_find_location(const nt_symbols *symbols, const nt_location_key *key);

/* The method's location if it has one with a line, or else NULL. */
const nt_location *nt_symbols_locate(const nt_symbols *symbols, const nt_method *method);

/* How many of its addresses are code, which NT_ADDRESS_CUT is not. Takes NULL. */
static inline size_t nt_stack_frames(const nt_stack *stack) {
    if (!stack || !stack->count)
        return 0;
    return stack->count - (stack->frames[stack->count - 1] == NT_ADDRESS_CUT);
}

/* Takes NULL. A whole managed stack of NT_RUNTIME_FRAMES_MAX cannot be told from a cut one. */
bool nt_stack_is_cut(const nt_symbols *symbols, const nt_stack *stack);

/* Whether any frame is a method of this type. Both take a NULL stack. */
bool nt_stack_has_type(const nt_symbols *symbols, const nt_stack *stack, const char *type);

/* Whether it is in a work item of the thread pool. A named stack may have lost what tells that. */
static inline bool nt_stack_is_work_item(const nt_symbols *symbols, const nt_stack *stack) {
    return nt_stack_has_type(symbols, stack, "System.Threading.ThreadPoolWorkQueue");
}

/* How many frames it has, with NT_FRAME_CUT as the last if it is cut. Takes NULL. */
static inline size_t nt_stack_depth(const nt_symbols *symbols, const nt_stack *stack) {
    return nt_stack_frames(stack) + nt_stack_is_cut(symbols, stack);
}

/*
 * Appends the name of one of those frames, not escaped: a method as the runtime spells it, a native
 * function as in "libc.so.6!read", a place in a file as in "libz.so.1+0x3f20", or else the address.
 * Returns whether the name is inferred.
 */
bool nt_symbols_put_frame(nt_buf *out, const nt_symbols *symbols, const nt_stack *stack,
                          size_t depth);

static inline const nt_module *nt_symbols_module(const nt_symbols *symbols, uint64_t id) {
    return nt_map_get(&symbols->modules, id);
}
