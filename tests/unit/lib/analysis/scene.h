/* One made-up process, whose records go straight to a consumer. Times are in milliseconds. */
#pragma once

#include "lib/base/clock.h"
#include "lib/decode/ids.h"
#include "lib/merge/merger.h"

#define SCENE_PID 42
#define MS NT_MILLISECOND

typedef struct scene {
    nt_merger merger;
    nt_process *process;
    int status; /* the consumer's first error */

    /* These go with the next event, and are then reset. */
    nt_buf payload;
    nt_stack *stack;
    uint8_t activity;
} scene;

void scene_init(scene *s, nt_consumer consumer);
void scene_deinit(scene *s);

void scene_event(scene *s, int64_t ms, uint64_t tid, const char *provider, uint32_t id,
                 const char *name);
void scene_loss(scene *s, int64_t ms, uint64_t tid, uint32_t count);
void scene_story(scene *s, int64_t ms, nt_story story);

/* The runtime's events, in version 1. */
void scene_suspend(scene *s, int64_t ms, uint64_t tid, uint32_t reason);
void scene_restart(scene *s, int64_t ms, uint64_t tid);
void scene_gc_start(scene *s, int64_t ms, uint32_t number, uint32_t generation, uint32_t type);
void scene_gc_stop(scene *s, int64_t ms, uint32_t number);
void scene_lock(scene *s, int64_t ms, uint64_t tid, uint32_t id);
void scene_throw(scene *s, int64_t ms, const char *type, const char *message);
void scene_sample(scene *s, int64_t ms, uint64_t tid);

/* Puts a method of 16 bytes at `start`. */
void scene_method(scene *s, uint64_t start, const char *type, const char *name);

/* A new stack of two frames. */
nt_stack *scene_stack(uint64_t inner, uint64_t outer);
