/*
 * The differential flame graph of a service: two weights for each stack. The base's are scaled to
 * the requests, or else the seconds, of the later side, so more load alone changes no width.
 */
#pragma once

#include "lib/diff/diff.h"

/* Its key is its frames' readable names from the outermost, parted by semicolons. */
typedef struct nt_diff_stack {
    double weights[NT_SIDES]; /* These are nanoseconds. */
} nt_diff_stack;

typedef struct nt_diff_flame {
    nt_dict stacks;          /* It is empty unless both sides have samples of one kind. */
    bool is_cpu;             /* Otherwise it has the runtime's samples of running managed code. */
    double exposure;         /* The later side had so many requests or seconds. */
    double sample[NT_SIDES]; /* One sample weighs about this much, which sets the noise. */
} nt_diff_flame;

/* Fails only with -ENOMEM. Release the flame also then. */
int nt_diff_flame_init(nt_diff_flame *flame, const nt_diff *diff, const nt_diff_service *service);
void nt_diff_flame_deinit(nt_diff_flame *flame);

/* Appends "Service;Outer;Inner BASE AFTER" for each stack, in microseconds, for flamegraph.pl. */
void nt_diff_render_folded(nt_buf *out, const nt_diff *diff);
