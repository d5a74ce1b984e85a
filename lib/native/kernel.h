/*
 * The functions of the kernel and its modules, from the lines of /proc/kallsyms.
 *
 * Where the kernel is loaded is a secret. So in samples the kernel and each module begin at an
 * address of our choosing, which depends only on its name.
 */
#pragma once

#include "lib/base/array.h"
#include "lib/native/library.h"

/* This address stands for all of the kernel's code that has no name. */
#define NT_KERNEL_UNKNOWN UINT64_C(0xffff800000000000)

/* A zeroed one is empty and ready. */
typedef struct nt_kernel {
    NT_ARRAY(struct nt_kernel_symbol) symbols;
    NT_ARRAY(struct nt_kernel_module) modules;
    nt_buf names;
} nt_kernel;

/* This is also the way to empty one that stays in use. */
void nt_kernel_deinit(nt_kernel *kernel);

/* Ignores a line that names no code or hides its address. Fails with -E2BIG or -ENOMEM. */
int nt_kernel_add_line(nt_kernel *kernel, nt_span line);

/* Call it after the last line. */
void nt_kernel_finish(nt_kernel *kernel);

/*
 * Returns the start of the function at a true address, as samples have it, or NT_KERNEL_UNKNOWN.
 * `is_lasting` says whether it is in the kernel itself, so that newer lines would say the same.
 */
uint64_t nt_kernel_rebase(const nt_kernel *kernel, uint64_t address, bool *is_lasting);

/* Gives the function at an address that nt_kernel_rebase() has returned, and appends its name. */
bool nt_kernel_find(const nt_kernel *kernel, uint64_t address, nt_native_function *function,
                    nt_buf *name);
