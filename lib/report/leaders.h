/* The longest few of many things. A zeroed list is empty; free(leaders.items) releases it. */
#pragma once

#include "lib/analysis/happening.h"

#define NT_LEADERS_MAX 100

typedef struct nt_leader {
    int64_t duration;
    int64_t time;
    union {
        nt_gc gc;
        struct {
            const void *kind;
            char text[200];
        };
    };
} nt_leader;

typedef NT_ARRAY(nt_leader) nt_leaders; /* longest first */

static inline bool nt_leaders_admit(const nt_leaders *leaders, int64_t duration) {
    return leaders->count < NT_LEADERS_MAX ||
           duration > leaders->items[leaders->count - 1].duration;
}

/* Adds it if it is admitted. */
int nt_leaders_add(nt_leaders *leaders, const nt_leader *leader);

/* Sets the text, cut to fit. */
void nt_leader_describe(nt_leader *leader, nt_span text);
