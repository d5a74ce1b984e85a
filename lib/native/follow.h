/*
 * Finds the caller of code that has no call frame information, such as managed code and musl, by
 * following its instructions to a return. Only what they do to the stack pointer, the frame pointer
 * and the return address is tracked. Calls are stepped over and either way of a branch is tried,
 * since compiled code leaves its frame alike on every way out. Private to this folder.
 */
#pragma once

#include "lib/native/thread.h"

/* The most that one search costs, where an instruction costs one. */
#define NT_FOLLOW_COST_MAX 2048

typedef struct nt_follow_source {
    /* Reads all `size` bytes of code, or returns false. */
    bool (*read)(void *context, uint64_t address, void *out, size_t size);
    /* Whether a return can lead there. */
    bool (*is_caller)(void *context, uint64_t address);
    void *context;
} nt_follow_source;

typedef enum nt_follow_start {
    NT_FOLLOW_AFTER_CALL,  /* The frame waits for a call to return. */
    NT_FOLLOW_INTERRUPTED, /* It may be at any instruction. */
    NT_FOLLOW_IN_STUB,     /* Likewise, and every indirect jump leaves it. */
} nt_follow_start;

/* Gives the caller's registers, or returns false if no return was found. Adds to `cost`. */
bool nt_follow(const nt_follow_source *source, const nt_thread *thread, nt_follow_start start,
               const nt_registers *frame, nt_registers *caller, size_t *cost);
