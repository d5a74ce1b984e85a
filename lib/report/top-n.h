/* The longest few of many things. A zeroed list is empty; free(top.items) releases it. */
#pragma once

#include "lib/analysis/derived.h"

#define NT_TOP_N 100
#define NT_RANKED_TEXT_SIZE 198

/* The view that owns the list chooses which member of the union it fills. */
typedef struct nt_ranked {
    int64_t duration;
    int64_t time;
    union {
        nt_gc gc;
        struct {
            const void *kind;
            bool open, doubtful;
            char text[NT_RANKED_TEXT_SIZE];
        };
        struct {
            nt_request request;       /* Its callee is NULL. */
            const char *route, *call; /* Each may be NULL, and outlives the list. */
        };
    };
} nt_ranked;

typedef NT_ARRAY(nt_ranked) nt_top_n; /* The longest is first. */

static inline bool nt_top_n_admit(const nt_top_n *top, int64_t duration) {
    return top->count < NT_TOP_N || duration > top->items[top->count - 1].duration;
}

/* Adds the item if it is among the longest. Fails only with -ENOMEM. */
int nt_top_n_add(nt_top_n *top, const nt_ranked *item);

/* Removes the one that began at this time, and returns whether there was one. */
bool nt_top_n_remove(nt_top_n *top, int64_t time);

/* Sets the text, cut to fit. */
void nt_ranked_describe(nt_ranked *item, nt_span text);
