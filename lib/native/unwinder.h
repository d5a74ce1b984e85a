/*
 * Finds the frames of a CPU sample in user code. It goes from one frame to the next:
 *
 *     in a library      by its call frame information (cfi.c)
 *     in other code     by following that to its return (follow.c); in managed code, failing that,
 *                       by the frame pointer
 *     from a signal     by the registers that the kernel has saved
 *     beyond the copy   along the kernel's own walk of the frame pointers, while code keeps them
 *
 * An address is given out only if it lies in code, and a stack that does not reach its thread's
 * first frame ends in NT_ADDRESS_CUT. The work for a sample is bounded, whatever it holds.
 *
 * OpenSSL's AVX2 code for SHA-512 keeps the way to its caller below the stack pointer, which the
 * kernel does not copy, so its stacks are cut. Where only frame pointers can be followed, a method
 * that keeps none hides its caller. A stack that ends in a callback from the C library, as from
 * qsort(), can be taken for a whole one.
 */
#pragma once

#include "lib/native/library.h"
#include "lib/native/sample.h"

/* Remembers what it has learned of the code of all processes, in 0.7 MB. */
typedef struct nt_unwinder nt_unwinder;

typedef struct nt_code {
    const nt_library *library; /* NULL for managed code. It must last through the sample. */
    uint32_t address;          /* the library's own */
} nt_code;

/* The way to the sampled process. */
typedef struct nt_unwind_source {
    /* Returns false if no code is known to be there. */
    bool (*find_code)(void *context, uint64_t address, nt_code *code);
    /* Reads all `size` bytes of code, or returns false. */
    bool (*read)(void *context, uint64_t address, void *out, size_t size);
    /* Where the managed code at `address` begins, or zero in a stub, or `address` if unknown. */
    uint64_t (*find_start)(void *context, uint64_t address);
    void *context;
    uint64_t process; /* a number that no other process has */
    uint16_t machine; /* EM_X86_64 or EM_AARCH64 */
} nt_unwind_source;

/* NULL when out of memory. Release it with free(). */
nt_unwinder *nt_unwinder_new(void);

/*
 * Appends to `frames`, which must have room for two. A library's frames are rounded to the starts
 * of their functions, and so is the innermost managed one. A stub of the runtime counts as its
 * caller.
 */
void nt_unwind(nt_unwinder *unwinder, const nt_unwind_source *source, const nt_sample *sample,
               nt_sample_frames *frames);
