/*
 * A node dominates another if every path from the graph's last node to that other leads through it.
 * What an object dominates would be collected with it.
 */
#pragma once

#include "lib/heap/graph.h"

/* It has the nodes that can be reached, by rank. A dominator ranks before all that it dominates. */
typedef struct nt_heap_dominators {
    uint32_t count;
    uint32_t *nodes;   /* This has the node of each rank. Rank 0 is the graph's last node. */
    uint32_t *closest; /* This has the rank of each one's closest dominator, and 0 for rank 0. */
} nt_heap_dominators;

/* Release the result also after a failure, which is -ENOMEM. */
int nt_heap_dominators_find(nt_heap_dominators *dominators, const nt_heap_graph *graph);

void nt_heap_dominators_deinit(nt_heap_dominators *dominators);
