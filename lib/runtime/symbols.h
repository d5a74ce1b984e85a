/*
 * What one process's addresses mean: its methods and modules, kept up from the runtime's events.
 *
 * Compiled methods announce their extent. Precompiled ones announce only an entry point when they
 * first run, so until a rundown tells their extent, an address is given to the nearest entry point
 * below it and the name is marked as inferred. Addresses without an exact name are remembered, so
 * that each asks for a rundown once.
 */
#pragma once

#include "lib/runtime/events.h"
#include "lib/runtime/method-table.h"

/* Past these, new methods and modules are not kept, and their frames stay unnamed. */
#define NT_SYMBOLS_MEMORY_MAX (128 * NT_MIB)
#define NT_SYMBOLS_POOL_MAX (512 * NT_MIB) /* the names and modules of all processes */
#define NT_SYMBOLS_UNKNOWN_MAX 65536

typedef struct nt_module {
    const char *name; /* the file's, without folder or extension */
    uint8_t version;  /* of the event whose payload follows */
    size_t size;
    uint8_t payload[];
} nt_module;

typedef struct nt_symbols {
    nt_name_pool *pool;
    nt_method_table methods;
    nt_map modules;
    size_t module_bytes;
    size_t largest_module; /* the size of the largest payload so far */
    size_t memory_limit;
    bool full; /* something was not kept because of that limit */
    nt_buf runtime_info;
    nt_buf images;

    /* Changes whenever an address loses or changes its name. Unique within the pool. */
    uint64_t revision;

    nt_map unknown;
    size_t wanted; /* unknown addresses that no rundown has been asked about */
} nt_symbols;

void nt_symbols_init(nt_symbols *symbols, nt_name_pool *pool);

/* Leaves it empty and ready. */
void nt_symbols_clear(nt_symbols *symbols);

/* Drops the methods and modules, and keeps the runtime's description. */
void nt_symbols_forget(nt_symbols *symbols);

/* What counts against `memory_limit`: about its bytes if it shared no name with another process. */
size_t nt_symbols_memory(const nt_symbols *symbols);

/* Takes in an event at its place in time. Ignores other roles and malformed payloads. */
int nt_symbols_apply(nt_symbols *symbols, const nt_metadata *metadata, nt_span payload);

/*
 * Takes in an event ahead of its time, so only where nothing exact is known. Returns 1 if it
 * contradicts what is known, which nt_symbols_apply() settles at the event's own time.
 */
int nt_symbols_preview(nt_symbols *symbols, const nt_metadata *metadata, nt_span payload);

/* The method at `address`, or NULL. Its flags tell whether the answer is inferred. */
const nt_method *nt_symbols_find(const nt_symbols *symbols, uint64_t address);

/* Appends that method's name, not escaped, or else the address. Returns whether it is inferred. */
bool nt_symbols_put_frame(nt_buf *out, const nt_symbols *symbols, uint64_t address);

/* Appends to a list of images: precompiled code of the module called `name` lies in this range. */
void nt_image_write(nt_buf *out, uint64_t start, uint64_t end, nt_span name);

/* Replaces the list. No event says where a module lies, so it comes from the system, if at all. */
int nt_symbols_set_images(nt_symbols *symbols, nt_span images);

/* A method's module, or zero. An entry point takes that of its image, or else its neighbours'. */
uint64_t nt_symbols_module_id(const nt_symbols *symbols, const nt_method *method);

static inline const nt_module *nt_symbols_module(const nt_symbols *symbols, uint64_t id) {
    return nt_map_get(&symbols->modules, id);
}

/* A stack held `address`, and it has no exact name. */
void nt_symbols_note_unknown(nt_symbols *symbols, uint64_t address);

/* Bracket a rundown. What a `complete` one did not name never asks for another. */
void nt_symbols_refresh_begin(nt_symbols *symbols);
void nt_symbols_refresh_end(nt_symbols *symbols, bool complete);
