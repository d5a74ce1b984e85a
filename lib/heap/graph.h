/*
 * What keeps what alive, by number. The objects come first, in the dump's order; then its roots, as
 * nt_heap_hold numbers them; and last a node that leads to every root.
 */
#pragma once

#include "lib/heap/dump.h"

#define NT_HEAP_NO_NODE UINT32_MAX

typedef struct nt_heap_graph {
    uint32_t count;
    uint32_t *first; /* Node n leads to targets[first[n]], up to targets[first[n + 1]]. */
    uint32_t *targets;
} nt_heap_graph;

/*
 * Builds it, and frees the dump's addresses and references on the way. A reference to an object
 * that the dump lacks is left out. Release the graph also after a failure, which is -ENOMEM.
 */
int nt_heap_graph_build(nt_heap_graph *graph, nt_heap_dump *dump);

void nt_heap_graph_deinit(nt_heap_graph *graph);
