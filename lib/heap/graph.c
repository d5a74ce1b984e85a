#include "lib/heap/graph.h"

#include <errno.h>

/*
 * The runtime walks each part of the heap in the order of addresses, but not the parts. So objects
 * are found through a sorted list of short runs. No part is small enough to lie in a run's gaps.
 */
#define RUN_LENGTH_MAX 64
#define RUN_GAP_MAX 1024

#define CACHE_LINE 64
#define BATCH 16

struct run {
    uint64_t address;
    uint32_t first, count;
};

struct link {
    uint32_t from, to;
};

typedef NT_ARRAY(struct link) link_list;

struct builder {
    const nt_heap_dump *dump;
    NT_ARRAY(struct run) runs;
    link_list added;   /* These are the edges that are no object's own references. */
    link_list dropped; /* These references are static fields, which become roots instead. */
};

void nt_heap_graph_deinit(nt_heap_graph *graph) {
    free(graph->first);
    free(graph->targets);
    *graph = (nt_heap_graph){0};
}

static void builder_deinit(struct builder *builder) {
    free(builder->runs.items);
    free(builder->added.items);
    free(builder->dropped.items);
}

static int by_address(const void *a, const void *b) {
    const struct run *first = a, *second = b;

    if (first->address != second->address)
        return first->address < second->address ? -1 : 1;
    return first->first < second->first ? -1 : 1;
}

static int by_ends(const void *a, const void *b) {
    const struct link *first = a, *second = b;

    if (first->from != second->from)
        return first->from < second->from ? -1 : 1;
    return (first->to > second->to) - (first->to < second->to);
}

static bool index_objects(struct builder *builder) {
    const nt_heap_dump *dump = builder->dump;
    const uint64_t *addresses = dump->addresses.items;

    for (uint32_t i = 0; i < dump->objects.count; i++) {
        struct run *run = i ? &builder->runs.items[builder->runs.count - 1] : NULL;

        if (run && run->count < RUN_LENGTH_MAX && addresses[i] > addresses[i - 1] &&
            addresses[i] - addresses[i - 1] <=
                (uint64_t)dump->objects.items[i - 1].size + RUN_GAP_MAX)
            run->count++;
        else if (!NT_ARRAY_PUSH(&builder->runs, (struct run){addresses[i], i, 1}))
            return false;
    }
    if (builder->runs.count)
        qsort(builder->runs.items, builder->runs.count, sizeof(struct run), by_address);
    return true;
}

/* Returns the only run in which the address can lie, or NULL, and has its addresses fetched. */
static const struct run *find_run(const struct builder *builder, uint64_t address) {
    const struct run *run = builder->runs.items;

    if (!builder->runs.count || address < run->address)
        return NULL;
    for (size_t left = builder->runs.count; left > 1; left -= left / 2)
        run += run[left / 2].address <= address ? left / 2 : 0;
    for (uint32_t i = 0; i < run->count; i += CACHE_LINE / sizeof(address))
        __builtin_prefetch(&builder->dump->addresses.items[run->first + i]);
    return run;
}

/* Returns the object in which the address lies, or NT_HEAP_NO_NODE. */
static uint32_t find_in(const struct builder *builder, const struct run *run, uint64_t address) {
    const uint64_t *addresses = builder->dump->addresses.items;

    if (!run)
        return NT_HEAP_NO_NODE;

    uint32_t found = run->first;
    for (uint32_t left = run->count; left > 1; left -= left / 2)
        found += addresses[found + left / 2] <= address ? left / 2 : 0;

    uint64_t offset = address - addresses[found];
    return !offset || offset < builder->dump->objects.items[found].size ? found : NT_HEAP_NO_NODE;
}

static uint32_t find(const struct builder *builder, uint64_t address) {
    return find_in(builder, find_run(builder, address), address);
}

/* Turns each reference into an object's number. A batch waits for the memory only once. */
static void resolve(const struct builder *builder, uint64_t *references, size_t count) {
    for (size_t first = 0; first < count; first += BATCH) {
        size_t size = NT_MIN(count - first, BATCH);
        const struct run *runs[BATCH];

        for (size_t i = 0; i < size; i++)
            runs[i] = find_run(builder, references[first + i]);
        for (size_t i = 0; i < size; i++)
            references[first + i] = find_in(builder, runs[i], references[first + i]);
    }
}

/*
 * The runtime stores static fields in arrays of its own. If those kept their references, every
 * field would share its object with an array, and none would retain anything.
 */
static bool link_holds(struct builder *builder, uint32_t top) {
    const nt_heap_dump *dump = builder->dump;
    uint32_t roots = (uint32_t)dump->objects.count;
    bool has_memory = true;

    for (size_t i = 0; has_memory && i < dump->holds.count; i++) {
        const nt_heap_hold *hold = &dump->holds.items[i];
        struct link link = {hold->source ? find(builder, hold->source) : NT_HEAP_NO_NODE,
                            find(builder, hold->target)};

        if (link.to == NT_HEAP_NO_NODE)
            continue;
        if (link.from != NT_HEAP_NO_NODE)
            has_memory = NT_ARRAY_PUSH(
                hold->root == NT_HEAP_BY_KEY ? &builder->added : &builder->dropped, link);
        if (has_memory && hold->root != NT_HEAP_BY_KEY)
            has_memory = NT_ARRAY_PUSH(&builder->added, (struct link){roots + hold->root, link.to});
    }
    for (uint32_t root = roots; has_memory && root < top; root++)
        has_memory = NT_ARRAY_PUSH(&builder->added, (struct link){top, root});
    if (builder->added.count)
        qsort(builder->added.items, builder->added.count, sizeof(struct link), by_ends);
    if (builder->dropped.count)
        qsort(builder->dropped.items, builder->dropped.count, sizeof(struct link), by_ends);
    return has_memory;
}

static void fill(nt_heap_graph *graph, const struct builder *builder) {
    const nt_heap_dump *dump = builder->dump;
    const link_list *added = &builder->added, *dropped = &builder->dropped;
    size_t reference = 0, next_added = 0, next_dropped = 0;
    uint32_t count = 0;

    for (uint32_t node = 0; node < graph->count; node++) {
        size_t end =
            node < dump->objects.count ? NT_MIN(dump->ends.items[node], dump->references.count) : 0;
        bool has_fields = false;

        for (; next_dropped < dropped->count && dropped->items[next_dropped].from == node;
             next_dropped++)
            has_fields = true;
        graph->first[node] = count;
        for (; reference < end; reference++) {
            struct link link = {node, (uint32_t)dump->references.items[reference]};

            if (link.to != NT_HEAP_NO_NODE &&
                !(has_fields &&
                  bsearch(&link, dropped->items, dropped->count, sizeof(link), by_ends)))
                graph->targets[count++] = link.to;
        }
        for (; next_added < added->count && added->items[next_added].from == node; next_added++)
            graph->targets[count++] = added->items[next_added].to;
    }
    graph->first[graph->count] = count;
}

int nt_heap_graph_build(nt_heap_graph *graph, nt_heap_dump *dump) {
    NT_CLEANUP(builder_deinit) struct builder builder = {.dump = dump};
    uint32_t top = (uint32_t)(dump->objects.count + NT_HEAP_ROOT_STATIC + dump->fields.count);

    *graph = (nt_heap_graph){.count = top + 1};
    if (!index_objects(&builder) || !link_holds(&builder, top))
        return -ENOMEM;
    graph->first = calloc((size_t)graph->count + 1, sizeof(uint32_t));
    graph->targets = calloc(dump->references.count + builder.added.count + 1, sizeof(uint32_t));
    if (!graph->first || !graph->targets)
        return -ENOMEM;
    resolve(&builder, dump->references.items, dump->references.count);
    fill(graph, &builder);

    free(dump->addresses.items);
    free(dump->ends.items);
    free(dump->references.items);
    free(dump->holds.items);
    memset(&dump->addresses, 0, sizeof(dump->addresses));
    memset(&dump->ends, 0, sizeof(dump->ends));
    memset(&dump->references, 0, sizeof(dump->references));
    memset(&dump->holds, 0, sizeof(dump->holds));
    return 0;
}
