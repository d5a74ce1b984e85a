/*
 * The kernel's symbols, which are read when a sample first needs them, and again now and then while
 * samples are in modules or in unknown code. Without a descriptor, or with one that hides the
 * addresses, all of the kernel is NT_KERNEL_UNKNOWN.
 */
#pragma once

#include "lib/native/kernel.h"
#include "lib/native/sample.h"

struct kallsyms {
    int fd; /* of /proc/kallsyms, or negative */
    nt_kernel kernel;
    int64_t read_at, pause; /* zero until it is read */
};

void kallsyms_init(struct kallsyms *kallsyms);
void kallsyms_deinit(struct kallsyms *kallsyms);

/* Takes over `fd`. */
void kallsyms_open(struct kallsyms *kallsyms, int fd);

/* Appends the sample's frames in the kernel, and leaves room for half of all. */
void kallsyms_add_frames(struct kallsyms *kallsyms, const nt_sample *sample, int64_t time,
                         nt_sample_frames *frames);

/* As nt_kernel_find(). */
bool kallsyms_find_function(struct kallsyms *kallsyms, uint64_t address, int64_t time,
                            nt_native_function *function, nt_buf *name);
