#include "lib/heap/dominators.h"
#include "tests/unit/test.h"

#define NODES_MAX 60
#define DEGREE_MAX 4

static uint64_t bit(uint32_t node) {
    return UINT64_C(1) << node;
}

/* Returns the nodes that the last one leads to, if those in `removed` are not there. */
static uint64_t reachable(const nt_heap_graph *graph, uint64_t removed) {
    uint64_t reached = bit(graph->count - 1) & ~removed;

    for (uint64_t before = 0; before != reached;) {
        before = reached;
        for (uint32_t node = 0; node < graph->count; node++)
            for (uint32_t edge = graph->first[node]; edge < graph->first[node + 1]; edge++)
                if (reached & bit(node))
                    reached |= bit(graph->targets[edge]) & ~removed;
    }
    return reached;
}

TEST(dominators, agree_with_removing_each_node_in_turn) {
    uint32_t first[NODES_MAX + 1] = {0}, targets[NODES_MAX * DEGREE_MAX];
    uint64_t seed = 15;

    for (int round = 0; round < 2000; round++) {
        nt_heap_graph graph = {1 + (uint32_t)test_random(&seed, NODES_MAX), first, targets};
        NT_CLEANUP(nt_heap_dominators_deinit) nt_heap_dominators found = {0};
        uint64_t degree = 1 + test_random(&seed, DEGREE_MAX);
        uint64_t dominated[NODES_MAX] = {0};

        /* Edges between neighbours make deep trees, and the others make shortcuts. */
        for (uint32_t node = 0; node < graph.count; node++) {
            first[node + 1] = first[node] + 1 + (uint32_t)test_random(&seed, degree);
            for (uint32_t edge = first[node]; edge < first[node + 1]; edge++) {
                uint64_t back = test_random(&seed, test_random(&seed, 4) ? 4 : graph.count);

                targets[edge] = (uint32_t)((node + (uint64_t)graph.count * 4 - back) % graph.count);
            }
        }
        CHECK_INT(nt_heap_dominators_find(&found, &graph), 0);
        for (uint32_t rank = found.count; rank-- > 0;) {
            CHECK(found.closest[rank] < rank || rank == 0);
            dominated[found.nodes[rank]] |= bit(found.nodes[rank]);
            dominated[found.nodes[found.closest[rank]]] |= dominated[found.nodes[rank]];
        }
        for (uint32_t node = 0; node < graph.count; node++)
            CHECK_INT(dominated[node], reachable(&graph, 0) & ~reachable(&graph, bit(node)));
    }
}

TEST(dominators, take_a_doubly_linked_list_of_millions) {
    const uint32_t count = 2000000;
    nt_heap_graph graph = {count, calloc(count + 1, sizeof(uint32_t)),
                           calloc((size_t)2 * count, sizeof(uint32_t))};
    NT_CLEANUP(nt_heap_dominators_deinit) nt_heap_dominators found = {0};
    uint32_t in_line = 0;

    CHECK(graph.first && graph.targets);
    for (uint32_t node = 0; node < count; node++) {
        graph.targets[graph.first[node]] = node ? node - 1 : count - 2;
        graph.targets[graph.first[node] + 1] = NT_MIN(node + 1, count - 1);
        graph.first[node + 1] = graph.first[node] + 2;
    }
    CHECK_INT(nt_heap_dominators_find(&found, &graph), 0);
    for (uint32_t rank = 1; rank < found.count; rank++)
        in_line += found.closest[rank] == rank - 1;
    CHECK_INT(in_line, count - 1);
    nt_heap_graph_deinit(&graph);
}
