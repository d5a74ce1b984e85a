/* One way through a function's code, and what an instruction does to it. Private to follow.c. */
#pragma once

#include "lib/native/thread.h"

#define NT_PATH_STORES_MAX 4

/* A value that is not known is zero. */
typedef struct nt_path {
    uint64_t pc, sp, fp, link;
    uint64_t call_sp; /* the highest stack pointer at which it has made a call */

    /* What it has put on the stack of the frame pointer and the link. */
    struct {
        uint64_t address, value;
    } stores[NT_PATH_STORES_MAX];
} nt_path;

typedef enum nt_flow {
    NT_FLOW_ON,
    NT_FLOW_CALL,
    NT_FLOW_JUMP,     /* to the target */
    NT_FLOW_BRANCH,   /* to the target, or on */
    NT_FLOW_LEAVE,    /* It returns, or jumps to another function that will. */
    NT_FLOW_INDIRECT, /* It jumps somewhere, perhaps within the function. */
    NT_FLOW_STOP,     /* It traps, or is not known. */
} nt_flow;

/* These take one instruction from `code`, which is at the path's pc, and apply it. */
nt_flow nt_path_step_x64(nt_path *path, const nt_thread *thread, nt_cursor *code, uint64_t *target);
nt_flow nt_path_step_arm64(nt_path *path, const nt_thread *thread, nt_cursor *code,
                           uint64_t *target);

static inline uint64_t nt_path_add(uint64_t value, int64_t offset) {
    return value ? value + (uint64_t)offset : 0;
}

static inline void nt_path_store(nt_path *path, uint64_t address, uint64_t value) {
    for (size_t i = 0; address && i < NT_PATH_STORES_MAX; i++) {
        if (path->stores[i].address == address || !path->stores[i].address) {
            path->stores[i].address = address;
            path->stores[i].value = value;
            return;
        }
    }
}

static inline uint64_t nt_path_load(const nt_path *path, const nt_thread *thread,
                                    uint64_t address) {
    uint64_t word;

    for (size_t i = 0; i < NT_PATH_STORES_MAX; i++)
        if (path->stores[i].address == address)
            return path->stores[i].value;
    return nt_thread_read(thread, address, &word) ? word : 0;
}
