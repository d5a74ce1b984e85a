/*
 * A ReadyToRun image's RuntimeFunctions: its stretches of code, sorted by address. A method is one
 * of them followed by one for each funclet, such as a catch block. Private to this folder.
 */
#pragma once

#include "lib/image/pe.h"

typedef struct nt_functions {
    const nt_pe *pe;
    nt_span rows;
    uint32_t count;
    uint16_t format; /* The image's major version. */
} nt_functions;

typedef struct nt_function {
    uint32_t start;
    uint32_t end;
    uint32_t unwind; /* The RVA of its unwind data. */
} nt_function;

/* `pe` must outlive `functions`. Fails with -EBADMSG unless they are in order. */
int nt_functions_init(nt_functions *functions, const nt_pe *pe, nt_span section, uint16_t format);

/* If it is damaged, `end` is not above `start`. */
nt_function nt_functions_get(const nt_functions *functions, uint32_t index);

/* Finds the last that starts at or before `rva`. */
bool nt_functions_find(const nt_functions *functions, uint32_t rva, uint32_t *index);

/* The size of all code of the method that begins with `first`, as its GC info has it, or 0. */
uint32_t nt_functions_method_size(const nt_functions *functions, nt_function first);
