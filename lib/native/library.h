/*
 * A program or a shared library with its debug file, and the names of its functions.
 *
 * In samples, a library's code has addresses of our choosing: `base` plus the file's own. A process
 * can load one library where it has unloaded another, but a trace has one meaning for an address.
 */
#pragma once

#include "lib/native/elf.h"

/* Every base is in this range, where no process has anything, and is a multiple of the span. */
#define NT_LIBRARY_FIRST (UINT64_C(1) << 60)
#define NT_LIBRARY_SPAN (UINT64_C(1) << 32)
#define NT_LIBRARY_BASES (UINT64_C(1) << 28)

/* It owns nothing. */
typedef struct nt_library {
    nt_elf elf;
    nt_elf debug; /* zeroed if it has none */
    uint64_t key; /* Libraries with the same key, which is not zero, read the very same bytes. */
    uint64_t base;
    const char *path;
} nt_library;

/* A function, and the mapping that holds it, by the addresses that samples have. */
typedef struct nt_native_function {
    uint64_t start, end;
    uint64_t mapping_start, mapping_end, mapping_offset;
    nt_span path, build_id; /* borrowed */
} nt_native_function;

/*
 * Gives the function at one of the file's own addresses, or false if no code is there. `name` may
 * be NULL. If no symbol tells it, it is like "libz.so.1+0x3f20", after the function's start. Where
 * not even that is known, all the code between two known functions counts as one.
 */
bool nt_library_find(const nt_library *library, uint32_t address, nt_native_function *function,
                     nt_buf *name);

/* Whether it is glibc or musl. */
bool nt_library_is_libc(const nt_library *library);
