/*
 * A made-up address space with a runtime in it. .NET 6 to 8 are laid out like the real ones. Any
 * later version has offsets that no real one has, which only its descriptor tells. The functions
 * that add something return its address.
 */
#pragma once

#include "lib/clr/clr.h"

#define MEMORY_BASE UINT64_C(0x7f1200000000)
#define MEMORY_SIZE (128 * NT_KIB)

typedef struct memory memory;

struct memory {
    /* These are set before memory_init(). */
    unsigned major;
    bool arm64;
    bool musl; /* The dynamic section is not relocated, and has the older hash table. */

    /* Runs ahead of each read, which is how the process runs on while it is read. */
    void (*before_read)(memory *m, uint64_t address);
    void *context;
    size_t reads;
    bool ended;
    const uint8_t *file; /* What the caller has mapped, as all of `bytes` once was. Or NULL. */

    uint64_t list; /* The pointer to the first section or fragment. */
    size_t used;
    uint8_t bytes[MEMORY_SIZE];
};

typedef struct code_heap {
    uint64_t node; /* In the list. */
    uint64_t begin;
    uint64_t map;
    uint64_t next;
} code_heap;

/* A few methods of each kind, in one permanent and one collectible heap. */
typedef struct sample {
    code_heap heap, collectible;
    uint64_t shop, library, plug_in, built;             /* Modules. */
    uint64_t cart, list, list_argument;                 /* Types. */
    uint64_t add_id;                                    /* A method. */
    uint64_t add, sort, find, stubs, run, made, lambda; /* Code. */
    uint64_t precompiled;
} sample;

/* Takes a zeroed one, in which the first three fields may be set. */
void memory_init(memory *m);
void memory_add_sample(memory *m, sample *out);
int memory_open(memory *m, nt_clr **clr, nt_error *error);
nt_clr_source memory_source(memory *m);

void memory_put(memory *m, uint64_t address, uint64_t value, size_t size);
uint64_t memory_get(const memory *m, uint64_t address);

/* The first place that holds `text`. */
char *memory_find(memory *m, const char *text);

code_heap memory_add_heap(memory *m, size_t size, bool collectible);

/* Adds a block of code with a funclet, or for an `id` of 0 a block of stubs. */
uint64_t memory_add_code(memory *m, code_heap *heap, uint64_t id, uint32_t size);

/* Clears the nibble of the block at `start`, which is the first step in freeing it. */
void memory_free_code(memory *m, const code_heap *heap, uint64_t start);

/* Gives an AssemblyBuilder's module new metadata. */
uint64_t memory_set_snapshot(memory *m, uint64_t module, nt_span metadata);

uint64_t memory_add_type(memory *m, uint64_t module, uint32_t token);
uint64_t memory_add_method(memory *m, uint64_t type, uint32_t token);
