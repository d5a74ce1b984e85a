#include "lib/heap/paths.h"

#include <errno.h>
#include <xxhash.h>

/* Past this many paths, a new one keeps only its root and end. Past twice that, only its end. */
#define PATHS_MAX 150000

struct tracer {
    nt_dict *paths;
    const nt_heap_graph *graph;
    const nt_heap_legend *legend;
    nt_heap_path **of_node; /* It is NULL until the node has been reached. */
    uint32_t *queue;
    uint32_t queued, followed;
};

static void tracer_deinit(struct tracer *tracer) {
    free(tracer->of_node);
    free(tracer->queue);
}

static nt_heap_path *obtain(nt_dict *paths, nt_heap_path like) {
    nt_span key = {(const uint8_t *)&like.key, sizeof(like.key)};
    nt_heap_path *path = nt_dict_insert(paths, key, sizeof(*path));

    if (path && !path->steps)
        *path = like;
    return path;
}

static nt_heap_path *begin(nt_dict *paths, nt_heap_root *root) {
    return obtain(paths, (nt_heap_path){.root = root, .key = root->key, .steps = 1});
}

static uint64_t key_after(const nt_heap_path *parent, const nt_heap_type *type) {
    uint64_t keys[] = {parent->key, type ? type->key : 0};

    return XXH3_64bits(keys, sizeof(keys));
}

/* Passes on a NULL `parent`, which means that memory ran out. */
static nt_heap_path *append(nt_dict *paths, nt_heap_path *parent, const nt_heap_type *type) {
    if (!parent || parent->steps == NT_HEAP_STEPS_MAX)
        return parent;
    return obtain(paths, (nt_heap_path){.parent = parent,
                                        .root = parent->root,
                                        .type = type,
                                        .key = key_after(parent, type),
                                        .steps = (uint8_t)(parent->steps + 1)});
}

/* Returns the path of an object of this type to which the end of `from` refers. */
static nt_heap_path *step(const struct tracer *tracer, nt_heap_path *from,
                          const nt_heap_type *type) {
    nt_dict *paths = tracer->paths;

    for (nt_heap_path *earlier = from; earlier->type; earlier = earlier->parent) {
        if (earlier->type == type && (earlier == from || earlier->parent->type == from->type)) {
            earlier->repeats = true;
            return earlier;
        }
    }

    /* Steps are left out in one place only, which is just before the end. */
    if (from->parent && from->parent->parent && !from->parent->type)
        from = from->parent;
    else if (from->steps == NT_HEAP_STEPS_MAX - 2 && !(from = append(paths, from, NULL)))
        return NULL;

    nt_heap_path *known = nt_heap_find(paths, key_after(from, type));
    if (known || paths->count < PATHS_MAX)
        return known ?: append(paths, from, type);

    nt_heap_root *root =
        paths->count < (size_t)2 * PATHS_MAX ? from->root : tracer->legend->various;
    return append(paths, append(paths, begin(paths, root), NULL), type);
}

static bool reach(struct tracer *tracer, uint32_t node, nt_heap_path *from) {
    nt_heap_object object = tracer->legend->objects[node];
    nt_heap_path *path = step(tracer, from, tracer->legend->types[object.type]);

    if (!path)
        return false;
    path->own.count++;
    path->own.bytes += object.size;
    path->root->held.count++;
    path->root->held.bytes += object.size;
    tracer->of_node[node] = path;
    tracer->queue[tracer->queued++] = node;
    return true;
}

/* Searches breadth first from these roots, among the objects that have no path yet. */
static bool search_from(struct tracer *tracer, uint32_t first_root, uint32_t end_root) {
    const nt_heap_graph *graph = tracer->graph;

    for (uint32_t root = first_root; root < end_root; root++) {
        uint32_t node = tracer->legend->object_count + root;

        tracer->queue[tracer->queued++] = node;
        if (!(tracer->of_node[node] = begin(tracer->paths, tracer->legend->roots[root])))
            return false;
    }
    while (tracer->followed < tracer->queued) {
        uint32_t node = tracer->queue[tracer->followed++];

        for (uint32_t edge = graph->first[node]; edge < graph->first[node + 1]; edge++)
            if (!tracer->of_node[graph->targets[edge]] &&
                !reach(tracer, graph->targets[edge], tracer->of_node[node]))
                return false;
    }
    return true;
}

int nt_heap_paths_trace(nt_dict *paths, const nt_heap_graph *graph, const nt_heap_legend *legend) {
    NT_CLEANUP(tracer_deinit)
    struct tracer tracer = {.paths = paths,
                            .graph = graph,
                            .legend = legend,
                            .of_node = calloc(graph->count, sizeof(nt_heap_path *)),
                            .queue = calloc(graph->count, sizeof(uint32_t))};
    nt_heap_path *rootless = begin(paths, legend->none);

    if (!tracer.of_node || !tracer.queue || !rootless ||
        !search_from(&tracer, NT_HEAP_ROOT_STATIC, graph->count - 1 - legend->object_count) ||
        !search_from(&tracer, 0, NT_HEAP_ROOT_STATIC))
        return -ENOMEM;
    for (uint32_t node = 0; node < legend->object_count; node++)
        if (!tracer.of_node[node] && !reach(&tracer, node, rootless))
            return -ENOMEM;
    return 0;
}
