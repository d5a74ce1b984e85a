/*
 * This is Lengauer and Tarjan's algorithm with path compression, which takes O(m log n) for any
 * graph. Nothing recurses, because a linked list is as deep as it is long. A rank is a node's place
 * in depth-first order.
 */
#include "lib/heap/dominators.h"

#include <errno.h>

/* Waiting for memory is most of the work, so what this many edges ahead will need is fetched. */
#define AHEAD 16

/* Each array is by rank, unless it says otherwise. */
struct work {
    uint32_t *ranks;    /* This is by node. Once the edges are reversed, it serves as a stack. */
    uint32_t *ancestor; /* It begins as the parent in the search, and moves up as paths shorten. */
    uint32_t *semi;     /* This is the semidominator. During the search it is the next edge. */
    uint32_t *least;    /* This rank has the least `semi` on the way to `ancestor`. */
    uint32_t *waiting;  /* This begins the list of those whose semidominator it is. Zero ends it. */
    nt_heap_graph reversed;
};

static void work_deinit(struct work *work) {
    free(work->ranks);
    free(work->ancestor);
    free(work->semi);
    free(work->least);
    free(work->waiting);
    nt_heap_graph_deinit(&work->reversed);
}

void nt_heap_dominators_deinit(nt_heap_dominators *dominators) {
    free(dominators->nodes);
    free(dominators->closest);
    *dominators = (nt_heap_dominators){0};
}

static void search(nt_heap_dominators *dominators, const nt_heap_graph *graph, struct work *work) {
    uint32_t top = graph->count - 1;

    memset(work->ranks, 0xff, graph->count * sizeof(uint32_t));
    work->ranks[top] = 0;
    work->semi[0] = graph->first[top];
    dominators->nodes[0] = top;
    dominators->count = 1;
    for (uint32_t at = 0;;) {
        if (work->semi[at] == graph->first[dominators->nodes[at] + 1]) {
            if (at == 0)
                return;
            at = work->ancestor[at];
            continue;
        }

        uint32_t node = graph->targets[work->semi[at]++];
        if (work->ranks[node] != NT_HEAP_NO_NODE)
            continue;
        work->ancestor[dominators->count] = at;
        at = work->ranks[node] = dominators->count++;
        work->semi[at] = graph->first[node];
        dominators->nodes[at] = node;
        for (uint32_t edge = work->semi[at];
             edge < NT_MIN(graph->first[node + 1], work->semi[at] + AHEAD); edge++) {
            __builtin_prefetch(&work->ranks[graph->targets[edge]]);
            __builtin_prefetch(&graph->first[graph->targets[edge]]);
        }
    }
}

static void reverse(const nt_heap_graph *graph, struct work *work) {
    uint32_t *first = work->reversed.first;

    for (uint32_t node = 0; node < graph->count; node++)
        if (work->ranks[node] != NT_HEAP_NO_NODE)
            for (uint32_t edge = graph->first[node]; edge < graph->first[node + 1]; edge++)
                first[work->ranks[graph->targets[edge]]]++;
    for (uint32_t rank = 0; rank < graph->count; rank++)
        first[rank + 1] += first[rank];
    for (uint32_t node = 0; node < graph->count; node++)
        if (work->ranks[node] != NT_HEAP_NO_NODE)
            for (uint32_t edge = graph->first[node]; edge < graph->first[node + 1]; edge++)
                work->reversed.targets[--first[work->ranks[graph->targets[edge]]]] =
                    work->ranks[node];
}

/* Returns the rank with the least semidominator among `rank` and its ancestors from `done` on. */
static uint32_t least_above(struct work *work, uint32_t rank, uint32_t done) {
    uint32_t *stack = work->ranks;
    size_t depth = 0;

    for (uint32_t at = rank; work->ancestor[at] >= done; at = work->ancestor[at])
        stack[depth++] = at;
    while (depth) {
        uint32_t at = stack[--depth];
        uint32_t above = work->ancestor[at];

        if (work->semi[work->least[above]] < work->semi[work->least[at]])
            work->least[at] = work->least[above];
        work->ancestor[at] = work->ancestor[above];
    }
    return work->least[rank];
}

/* While a rank waits in a list, its place in `closest` has the next one of that list. */
static void dominate(nt_heap_dominators *dominators, struct work *work) {
    const nt_heap_graph *reversed = &work->reversed;
    uint32_t *closest = dominators->closest, *semi = work->semi;

    for (uint32_t rank = 0; rank < dominators->count; rank++)
        semi[rank] = work->least[rank] = rank;
    for (uint32_t rank = dominators->count - 1; rank > 0; rank--) {
        uint32_t parent = work->ancestor[rank];

        for (uint32_t edge = reversed->first[rank]; edge < reversed->first[rank + 1]; edge++) {
            uint32_t later = reversed->targets[edge - NT_MIN(edge, AHEAD)];

            __builtin_prefetch(&work->ancestor[later]);
            __builtin_prefetch(&work->least[later]);

            uint32_t least = least_above(work, reversed->targets[edge], rank + 1);
            semi[rank] = NT_MIN(semi[rank], semi[least]);
        }
        closest[rank] = work->waiting[semi[rank]];
        work->waiting[semi[rank]] = rank;
        while (work->waiting[parent]) {
            uint32_t waiter = work->waiting[parent];
            uint32_t least = least_above(work, waiter, rank);

            work->waiting[parent] = closest[waiter];
            closest[waiter] = semi[least] < semi[waiter] ? least : parent;
        }
    }
    for (uint32_t rank = 1; rank < dominators->count; rank++)
        if (closest[rank] != semi[rank])
            closest[rank] = closest[closest[rank]];
}

int nt_heap_dominators_find(nt_heap_dominators *dominators, const nt_heap_graph *graph) {
    NT_CLEANUP(work_deinit) struct work work = {0};
    uint32_t **arrays[] = {&dominators->nodes, &dominators->closest, &work.ranks,
                           &work.ancestor,     &work.semi,           &work.least,
                           &work.waiting,      &work.reversed.first};

    *dominators = (nt_heap_dominators){0};
    for (size_t i = 0; i < NT_COUNT(arrays); i++)
        if (!(*arrays[i] = calloc((size_t)graph->count + 1, sizeof(uint32_t))))
            return -ENOMEM;
    work.reversed.targets = calloc((size_t)graph->first[graph->count] + 1, sizeof(uint32_t));
    if (!work.reversed.targets)
        return -ENOMEM;
    search(dominators, graph, &work);
    reverse(graph, &work);
    dominate(dominators, &work);
    return 0;
}
