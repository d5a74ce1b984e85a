#include "lib/heap/census.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "lib/heap/dominators.h"
#include "lib/runtime/readable.h"

/* The C# compiler stores an automatic property in <NAME>k__BackingField. */
#define BACKING_FIELD ">k__BackingField"

static const char *const root_names[] = {
    [NT_HEAP_ROOT_HANDLE] = "strong handles",    [NT_HEAP_ROOT_PINNED] = "pinned handles",
    [NT_HEAP_ROOT_STACK] = "threads' variables", [NT_HEAP_ROOT_FINALIZER] = "finalizer queue",
    [NT_HEAP_ROOT_OTHER] = "other roots",        [NT_HEAP_ROOT_NONE] = "no known root",
    [NT_HEAP_ROOT_VARIOUS] = "various roots",
};

struct builder {
    nt_heap_census *census;
    const nt_heap_type_names *names;
    nt_heap_legend legend;
    nt_heap_graph graph;
    nt_heap_dominators dominators;
    nt_buf text;
};

static void builder_deinit(struct builder *builder) {
    free(builder->legend.types);
    free(builder->legend.roots);
    nt_heap_graph_deinit(&builder->graph);
    nt_heap_dominators_deinit(&builder->dominators);
    nt_buf_deinit(&builder->text);
}

void nt_heap_census_unref(nt_heap_census *census) {
    if (!census || --census->refs)
        return;
    nt_dict_deinit(&census->types);
    nt_dict_deinit(&census->roots);
    nt_dict_deinit(&census->paths);
    nt_dict_deinit(&census->texts);
    free(census);
}

/* Moves the builder's text into the census. This and the next three return NULL for no memory. */
static const char *keep_text(struct builder *builder) {
    const void *kept = builder->text.failed ? NULL
                                            : nt_dict_insert(&builder->census->texts,
                                                             nt_buf_span(&builder->text), 0);

    nt_buf_clear(&builder->text);
    return kept ? (const char *)nt_dict_key(kept).data : NULL;
}

/* Types that the runtime spells alike count as one, since nobody could tell their rows apart. */
static nt_heap_type *obtain_type(struct builder *builder, uint64_t id) {
    const char *spelling = nt_heap_type_names_get(builder->names, id);
    nt_dict *types = &builder->census->types;
    char unnamed[sizeof("(unnamed type 0x)") + 2 * sizeof(id)];

    if (!spelling)
        snprintf(unnamed, sizeof(unnamed), "(unnamed type 0x%" PRIx64 ")", id);

    nt_span key = nt_span_of(spelling ?: unnamed);
    nt_heap_type *type = nt_dict_insert(types, key, sizeof(*type));
    if (!type || type->name)
        return type;
    nt_readable_type(&builder->text, key);
    *type = (nt_heap_type){.spelling = (const char *)nt_dict_key(type).data,
                           .name = keep_text(builder),
                           .key = XXH3_64bits(key.data, key.size),
                           .index = (uint32_t)types->count - 1};
    return type->name ? type : NULL;
}

static nt_heap_root *obtain_root(struct builder *builder, nt_heap_root like) {
    like.key = XXH3_64bits_withSeed(like.name, strlen(like.name), like.type ? like.type->key : 0);

    nt_span key = {(const uint8_t *)&like.key, sizeof(like.key)};
    nt_heap_root *root = nt_dict_insert(&builder->census->roots, key, sizeof(*root));
    if (root && !root->name)
        *root = like;
    return root;
}

static nt_heap_root *obtain_field(struct builder *builder, const nt_heap_field *field) {
    nt_heap_root root = {.kind = NT_HEAP_ROOT_STATIC, .type = obtain_type(builder, field->type_id)};
    nt_span name = nt_span_of(field->name);

    if (nt_span_starts_with(name, "<") && nt_span_ends_with(name, BACKING_FIELD))
        name = (nt_span){name.data + 1, name.size - 1 - strlen(BACKING_FIELD)};
    nt_buf_put_text(&builder->text, "static ");
    nt_buf_put_span(&builder->text, name);
    root.name = keep_text(builder);
    if (!root.type || !root.name)
        return NULL;
    root.field = root.name + strlen("static ");
    return obtain_root(builder, root);
}

static bool name_roots(struct builder *builder, const nt_heap_dump *dump) {
    nt_heap_root *kinds[NT_COUNT(root_names)] = {0};
    nt_heap_legend *legend = &builder->legend;

    legend->roots = calloc(NT_HEAP_ROOT_STATIC + dump->fields.count, sizeof(nt_heap_root *));
    if (!legend->roots)
        return false;
    for (nt_heap_root_kind kind = 0; kind < NT_COUNT(root_names); kind++)
        if (root_names[kind] &&
            !(kinds[kind] =
                  obtain_root(builder, (nt_heap_root){.kind = kind, .name = root_names[kind]})))
            return false;
    memcpy(legend->roots, kinds, NT_HEAP_ROOT_STATIC * sizeof(nt_heap_root *));
    legend->none = kinds[NT_HEAP_ROOT_NONE];
    legend->various = kinds[NT_HEAP_ROOT_VARIOUS];
    for (const nt_heap_field *field = NULL; (field = nt_dict_next(&dump->fields, field));)
        if (!(legend->roots[NT_HEAP_ROOT_STATIC + field->index] = obtain_field(builder, field)))
            return false;
    return true;
}

static bool count_types(struct builder *builder, const nt_heap_dump *dump) {
    nt_heap_census *census = builder->census;
    nt_heap_type **types = builder->legend.types =
        calloc(dump->type_ids.count + 1, sizeof(nt_heap_type *));

    if (!types)
        return false;
    for (size_t i = 0; i < dump->type_ids.count; i++)
        if (!(types[i] = obtain_type(builder, dump->type_ids.items[i])))
            return false;
    for (size_t i = 0; i < dump->objects.count; i++) {
        nt_heap_type *type = types[dump->objects.items[i].type];

        type->own.count++;
        type->own.bytes += dump->objects.items[i].size;
        type->retained = type->own.bytes;
    }
    for (size_t i = 0; i < dump->type_ids.count; i++) {
        if (strcmp(types[i]->spelling, "System.String") == 0)
            census->signature = dump->type_ids.items[i];
        if (!nt_heap_type_names_get(builder->names, dump->type_ids.items[i])) {
            census->unnamed.count += types[i]->own.count;
            census->unnamed.bytes += types[i]->own.bytes;
        }
    }
    census->all = census->rootless = (nt_heap_amount){dump->objects.count, dump->bytes};
    return true;
}

/* This is one rank in the tree of dominators. A child or a sibling of 0 means none. */
struct branch {
    uint64_t retained;
    uint32_t child, sibling;
};

/*
 * Counts a rank once all that it dominates has been counted. `nesting` has, by type, how many
 * objects of that type dominate this one or are it. Only the outermost adds to its type.
 */
static void leave(struct builder *builder, struct branch *tree, uint32_t *nesting, uint32_t rank) {
    const nt_heap_legend *legend = &builder->legend;
    uint32_t node = builder->dominators.nodes[rank];

    if (node >= legend->object_count) {
        legend->roots[node - legend->object_count]->retained += tree[rank].retained;
        return;
    }

    nt_heap_object object = legend->objects[node];
    nt_heap_type *type = legend->types[object.type];
    tree[rank].retained += object.size;
    tree[builder->dominators.closest[rank]].retained += tree[rank].retained;
    type->retained -= object.size;
    if (--nesting[type->index] == 0)
        type->retained += tree[rank].retained;
    builder->census->rootless.count--;
    builder->census->rootless.bytes -= object.size;
}

static bool sum_retained(struct builder *builder) {
    const nt_heap_dominators *dominators = &builder->dominators;
    const nt_heap_legend *legend = &builder->legend;
    struct branch *tree = calloc(dominators->count, sizeof(*tree));
    uint32_t *nesting = calloc(builder->census->types.count + 1, sizeof(*nesting));
    bool has_memory = tree && nesting;

    for (uint32_t rank = dominators->count - 1; has_memory && rank > 0; rank--) {
        tree[rank].sibling = tree[dominators->closest[rank]].child;
        tree[dominators->closest[rank]].child = rank;
    }
    for (uint32_t rank = has_memory ? tree[0].child : 0; rank;) {
        uint32_t node = dominators->nodes[rank];
        uint32_t next = tree[rank].child;

        if (node < legend->object_count)
            nesting[legend->types[legend->objects[node].type]->index]++;
        for (; !next && rank; rank = dominators->closest[rank]) {
            leave(builder, tree, nesting, rank);
            next = tree[rank].sibling;
        }
        rank = next;
    }
    free(tree);
    free(nesting);
    return has_memory;
}

static bool build(struct builder *builder, nt_heap_dump *dump) {
    if (!count_types(builder, dump) || !name_roots(builder, dump) ||
        nt_heap_graph_build(&builder->graph, dump) < 0 ||
        nt_heap_paths_trace(&builder->census->paths, &builder->graph, &builder->legend) < 0 ||
        nt_heap_dominators_find(&builder->dominators, &builder->graph) < 0)
        return false;
    nt_heap_graph_deinit(&builder->graph);
    return sum_retained(builder);
}

nt_heap_census *nt_heap_census_new(nt_heap_dump *dump, const nt_heap_type_names *names) {
    nt_heap_census *census = calloc(1, sizeof(*census));
    NT_CLEANUP(builder_deinit)
    struct builder builder = {
        .census = census,
        .names = names,
        .legend = {.objects = dump->objects.items, .object_count = (uint32_t)dump->objects.count},
    };

    if (!census)
        return NULL;
    census->refs = 1;
    census->flaws = dump->flaws;

    /* The loss of the last events of a series leaves no gap in its numbers, so check the sums. */
    if (!dump->flaws &&
        (dump->claimed != dump->references.count || !dump->objects.count || !dump->holds.count))
        census->flaws = NT_HEAP_LOST;
    if (build(&builder, dump))
        return census;
    nt_heap_census_unref(census);
    return NULL;
}
