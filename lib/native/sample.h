/*
 * What the unwinder needs of one of the kernel's CPU samples, and what it makes of it. An event is
 * opened with:
 *
 *     sample_type        |= NT_SAMPLE_TYPE, and nothing that the kernel writes between those three
 *     sample_regs_user    = NT_SAMPLE_REGISTERS
 *     sample_stack_user   = NT_SAMPLE_STACK_SIZE
 *     sample_max_stack    = 0, for as long a chain as the kernel allows
 */
#pragma once

#include <elf.h>
#include <linux/perf_event.h>

#include "lib/base/cursor.h"

#define NT_SAMPLE_TYPE (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

/* All general registers, since hand-written code such as OpenSSL's keeps its frame in any. */
#ifdef __aarch64__
#define NT_SAMPLE_MACHINE EM_AARCH64
#define NT_SAMPLE_REGISTERS UINT64_C(0x1ffffffff)
#else
#define NT_SAMPLE_MACHINE EM_X86_64
#define NT_SAMPLE_REGISTERS UINT64_C(0xff01ff)
#endif

/* This reaches back to managed code from a GC that an allocation has begun. 12 KiB does not. */
#define NT_SAMPLE_STACK_SIZE 16384

#define NT_SAMPLE_FRAMES_MAX 256

/* The spans are borrowed, and need not be aligned. */
typedef struct nt_sample {
    int64_t time;
    nt_span chain;     /* the kernel's walk along frame pointers, with its PERF_CONTEXT marks */
    nt_span registers; /* empty unless the thread has 64-bit user code */
    nt_span stack;     /* from the stack pointer up */
} nt_sample;

/* Innermost first, and so the kernel's first. They hold nothing else of the stack. */
typedef struct nt_sample_frames {
    size_t count;
    uint64_t addresses[NT_SAMPLE_FRAMES_MAX];
} nt_sample_frames;

/*
 * Reads the parts of a PERF_RECORD_SAMPLE that NT_SAMPLE_TYPE asks for, at which `cursor` stands.
 * Leaves `time` alone. False if they make no sense.
 */
bool nt_sample_read(nt_sample *sample, nt_cursor *cursor);
