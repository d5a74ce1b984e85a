/*
 * Keeps the resident size close to what is in use. Left alone, glibc keeps the most that each
 * thread ever held, such as for a listing of the spool or the queue of a flood.
 */
#pragma once

#include <malloc.h>

/* Call it before the first thread starts. heap_trim() cannot shrink the heap of any other arena. */
static inline void heap_init(void) {
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, 1);
#endif
}

/* Gives the pages that are wholly free back to the kernel, wherever in the heap they lie. */
static inline void heap_trim(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
