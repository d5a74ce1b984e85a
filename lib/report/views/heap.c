#include <inttypes.h>

#include "lib/base/units.h"
#include "lib/heap/census.h"
#include "lib/report/process.h"

#define SNAPSHOTS_LISTED_MAX 1000

/* A path is listed if it is its type's largest, or has one part in this many of the heap. */
#define PATH_PARTS 10000

enum {
    SUMMARY,
    SNAPSHOTS,
    GROWTH,
    ROOTS,
    TYPES,
    RETAINERS,
    PATHS
};

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Heap",
                 {
                     {"snapshot_count", "Snapshots", NT_CELL_COUNT},
                     {"time", "Shown", NT_CELL_TIME},
                     {"objects", "Objects", NT_CELL_COUNT},
                     {"bytes", "Size", NT_CELL_BYTES},
                     {"complete", "Complete", NT_CELL_FLAG},
                     {"rootless_bytes", NULL, NT_CELL_BYTES},
                     {"base_time", "Compared with", NT_CELL_TIME, .optional = true},
                     {"base_objects", NULL, NT_CELL_COUNT},
                     {"base_bytes", "Size then", NT_CELL_BYTES, .optional = true},
                 }},
    [SNAPSHOTS] = {NT_FORM_LISTED,
                   "snapshots",
                   "Snapshots",
                   {
                       {"time", "Time", NT_CELL_TIME},
                       {"objects", "Objects", NT_CELL_COUNT},
                       {"bytes", "Size", NT_CELL_BYTES},
                       {"complete", "Complete", NT_CELL_FLAG},
                       {"problem", "Problem", NT_CELL_TEXT, .optional = true},
                   }},
    [GROWTH] = {NT_FORM_RANKED,
                "growth",
                "What grew, and who holds it",
                {
                    {"added_bytes", "Added", NT_CELL_BYTES},
                    {"base_count", "Objects then", NT_CELL_COUNT},
                    {"count", "Now", NT_CELL_COUNT},
                    {"path_share", "On this path", NT_CELL_SHARE},
                    {"name", "Type", NT_CELL_TEXT},
                    {"type", NULL, NT_CELL_TEXT},
                    {"path", NULL, NT_CELL_PATH},
                }},
    [ROOTS] = {NT_FORM_RANKED,
               "roots",
               "By root",
               {
                   {"bytes", "Holds", NT_CELL_BYTES},
                   {"share", "Share", NT_CELL_SHARE},
                   {"count", "Objects", NT_CELL_COUNT},
                   {"retained_bytes", "Retained", NT_CELL_BYTES},
                   {"base_bytes", "Held then", NT_CELL_BYTES, .optional = true},
                   {"root", "Root", NT_CELL_TEXT},
                   {"field", NULL, NT_CELL_TEXT},
                   {"name", "Type", NT_CELL_TEXT},
                   {"type", NULL, NT_CELL_TEXT},
               }},
    [TYPES] = {NT_FORM_RANKED,
               "types",
               "By type",
               {
                   {"bytes", "Size", NT_CELL_BYTES},
                   {"share", "Share", NT_CELL_SHARE},
                   {"count", "Objects", NT_CELL_COUNT},
                   {"retained_bytes", "Retained", NT_CELL_BYTES},
                   {"base_bytes", NULL, NT_CELL_BYTES},
                   {"base_count", NULL, NT_CELL_COUNT},
                   {"name", "Type", NT_CELL_TEXT},
                   {"type", NULL, NT_CELL_TEXT},
               }},
    [RETAINERS] = {NT_FORM_RANKED,
                   "retainers",
                   "By retained size",
                   {
                       {"retained_bytes", "Retained", NT_CELL_BYTES},
                       {"share", "Share", NT_CELL_SHARE},
                       {"count", "Objects", NT_CELL_COUNT},
                       {"name", "Type", NT_CELL_TEXT},
                       {"type", NULL, NT_CELL_TEXT},
                   }},
    [PATHS] = {NT_FORM_RANKED,
               "paths",
               "By path from a root",
               {
                   {"bytes", "Size", NT_CELL_BYTES},
                   {"share", "Share", NT_CELL_SHARE},
                   {"count", "Objects", NT_CELL_COUNT},
                   {"name", "Type", NT_CELL_TEXT},
                   {"type", NULL, NT_CELL_TEXT},
                   {"path", NULL, NT_CELL_PATH},
               }},
};

/* The first of these that a snapshot has is the one that is named. */
static const struct {
    unsigned flaw;
    const char *text;
} problems[] = {
    {NT_HEAP_TOO_LARGE, "it is past the limits of a report"},
    {NT_HEAP_MALFORMED, "some of its events are malformed"},
    {NT_HEAP_CUT_SHORT, "its end is missing from the trace or the range"},
    {NT_HEAP_LOST, "events were lost or left out"},
};

struct snapshot {
    int64_t time;
    nt_heap_amount all;
    unsigned flaws;
};

struct state {
    NT_ARRAY(struct snapshot) listed;
    uint64_t count, incomplete;
    nt_heap_census *shown; /* This is the last complete one, or failing that the last. */
    nt_heap_census *base;  /* This is the first complete one, unless that is shown. */
    int64_t shown_time, base_time;
    char *failure; /* This is the recorder's reason for the last one that failed, or NULL. */
    bool mixed;    /* Snapshots of another process with the same pid and name came before. */
};

/* Of one type's paths, this is the one that has, or has gained, the most bytes. */
struct main_path {
    const nt_heap_path *path;
    uint64_t bytes;
};

static void release(void *context) {
    struct state *state = context;

    free(state->listed.items);
    free(state->failure);
    nt_heap_census_unref(state->shown);
    nt_heap_census_unref(state->base);
}

static int add_snapshot(struct state *state, nt_heap_census *census, int64_t time) {
    struct snapshot snapshot = {time, census->all, census->flaws};
    bool has_complete = state->shown && !state->shown->flaws;

    if (state->count < SNAPSHOTS_LISTED_MAX && !NT_ARRAY_PUSH(&state->listed, snapshot))
        return -ENOMEM;
    state->count++;
    state->incomplete += census->flaws != 0;
    if (census->flaws && has_complete)
        return 0;
    if (has_complete && census->signature && state->shown->signature &&
        census->signature != state->shown->signature) {
        state->mixed = true;
        nt_heap_census_unref(state->base);
        state->base = NULL;
    } else if (has_complete && !state->base) {
        state->base = nt_heap_census_ref(state->shown);
        state->base_time = state->shown_time;
    }
    nt_heap_census_unref(state->shown);
    state->shown = nt_heap_census_ref(census);
    state->shown_time = snapshot.time;
    return 0;
}

static int notice(nt_reported *reported, void *context, const nt_derived *derived) {
    struct state *state = context;

    if (derived->kind == NT_HEAP_CENSUS)
        return add_snapshot(state, derived->census, nt_reported_utc(reported, derived->start));
    if (derived->recorder->kind != NT_RECORDER_HEAP_SNAPSHOT ||
        strcmp(derived->recorder->state, NT_HEAP_INCOMPLETE) != 0)
        return 0;
    return nt_process_set(&state->failure, nt_span_of(derived->recorder->details));
}

static const char *problem_of(unsigned flaws) {
    for (size_t i = 0; i < NT_COUNT(problems); i++)
        if (flaws & problems[i].flaw)
            return problems[i].text;
    return NULL;
}

/* Returns the main path of each type, to free(), or NULL. With a `base`, only growth counts. */
static struct main_path *find_main_paths(const nt_heap_census *census, const nt_heap_census *base) {
    struct main_path *main_paths = calloc(census->types.count + 1, sizeof(*main_paths));

    for (const nt_heap_path *path = NULL;
         main_paths && (path = nt_dict_next(&census->paths, path));) {
        const nt_heap_path *before = base ? nt_heap_find(&base->paths, path->key) : NULL;
        uint64_t bytes = path->own.bytes - NT_MIN(before ? before->own.bytes : 0, path->own.bytes);

        if (path->type && bytes > main_paths[path->type->index].bytes)
            main_paths[path->type->index] = (struct main_path){path, bytes};
    }
    return main_paths;
}

static void tabulate_types(const struct state *state, nt_section *section) {
    const nt_heap_census *census = state->shown, *base = state->base;
    struct main_path *main_paths = find_main_paths(census, base);

    section->result->failed |= !main_paths;
    for (const nt_heap_type *type = NULL;
         main_paths && (type = nt_dict_next(&census->types, type));) {
        const nt_heap_type *before =
            base ? nt_dict_find(&base->types, nt_span_of(type->spelling)) : NULL;
        const struct main_path *main_path = &main_paths[type->index];
        nt_heap_amount then = before ? before->own : (nt_heap_amount){0};

        if (!type->own.count)
            continue;
        NT_ROW(section, TYPES, nt_cell_number(type->own.bytes),
               nt_cell_share(type->own.bytes, census->all.bytes), nt_cell_number(type->own.count),
               nt_cell_number(type->retained), nt_cell_if(base, nt_cell_number(then.bytes)),
               nt_cell_if(base, nt_cell_number(then.count)), nt_cell_text(type->name),
               nt_cell_text(type->spelling));
        if (type->retained > type->own.bytes)
            NT_ROW(section, RETAINERS, nt_cell_number(type->retained),
                   nt_cell_share(type->retained, census->all.bytes),
                   nt_cell_number(type->own.count), nt_cell_text(type->name),
                   nt_cell_text(type->spelling));
        if (!base || type->own.bytes <= then.bytes || !main_path->path)
            continue;

        uint64_t added = type->own.bytes - then.bytes;
        NT_ROW(section, GROWTH, nt_cell_number(added), nt_cell_number(then.count),
               nt_cell_number(type->own.count),
               nt_cell_share(NT_MIN(main_path->bytes, added), added), nt_cell_text(type->name),
               nt_cell_text(type->spelling), (nt_cell){.path = main_path->path});
    }
    free(main_paths);
}

static void tabulate_roots(const struct state *state, nt_section *section) {
    const nt_heap_census *census = state->shown, *base = state->base;

    for (const nt_heap_root *root = NULL; (root = nt_dict_next(&census->roots, root));) {
        const nt_heap_root *before = base ? nt_heap_find(&base->roots, root->key) : NULL;

        if (root->held.count)
            NT_ROW(section, ROOTS, nt_cell_number(root->held.bytes),
                   nt_cell_share(root->held.bytes, census->all.bytes),
                   nt_cell_number(root->held.count),
                   nt_cell_if(root->kind <= NT_HEAP_ROOT_STATIC, nt_cell_number(root->retained)),
                   nt_cell_if(base, nt_cell_number(before ? before->held.bytes : 0)),
                   nt_cell_text(root->name), nt_cell_text(root->field),
                   nt_cell_text(root->type ? root->type->name : NULL),
                   nt_cell_text(root->type ? root->type->spelling : NULL));
    }
}

static void tabulate_paths(const nt_heap_census *census, nt_section *section) {
    struct main_path *main_paths = find_main_paths(census, NULL);

    section->result->failed |= !main_paths;
    for (const nt_heap_path *path = NULL;
         main_paths && (path = nt_dict_next(&census->paths, path));)
        if (path->type && (path == main_paths[path->type->index].path ||
                           path->own.bytes > census->all.bytes / PATH_PARTS))
            NT_ROW(section, PATHS, nt_cell_number(path->own.bytes),
                   nt_cell_share(path->own.bytes, census->all.bytes),
                   nt_cell_number(path->own.count), nt_cell_text(path->type->name),
                   nt_cell_text(path->type->spelling), (nt_cell){.path = path});
    free(main_paths);
}

static void remark(const struct state *state, nt_section *section) {
    const nt_heap_census *census = state->shown;
    uint64_t unnamed = NT_MAX(census->unnamed.count, state->base ? state->base->unnamed.count : 0);
    char size[NT_UNITS_TEXT_SIZE];

    if (census->flaws)
        nt_section_remark(section,
                          "the snapshot is incomplete: %s. Counts and sizes are lower bounds. "
                          "Retained sizes and holders may be wrong either way, and no known root "
                          "leads to %s of it.",
                          problem_of(census->flaws), nt_format_size(census->rootless.bytes, size));
    else if (state->incomplete)
        nt_section_remark(section, "%" PRIu64 " incomplete %s left out of the tables.",
                          state->incomplete,
                          nt_plural(state->incomplete, "snapshot is", "snapshots are"));
    if (state->mixed)
        nt_section_remark(section, "earlier snapshots are of another process with this pid and "
                                   "name, so they are listed but not compared.");
    else if (!state->base)
        nt_section_remark(section, "to see what grew, give two complete snapshots of the process.");
    if (unnamed)
        nt_section_remark(section,
                          "the types of %" PRIu64 " %s no name, which also spoils a comparison. "
                          "While another session is open, a runtime sends each name only once; "
                          "'nettrace heap' asks for them again.",
                          unnamed, nt_plural(unnamed, "object have", "objects have"));
    if (state->count > state->listed.count)
        nt_section_remark(section, "only the first %d snapshots are listed.", SNAPSHOTS_LISTED_MAX);
}

static void tabulate(const nt_reported *reported NT_UNUSED, const void *context,
                     nt_section *section) {
    static const nt_heap_census none;
    const struct state *state = context;
    const nt_heap_census *census = state->shown ?: &none, *base = state->base ?: &none;

    NT_ROW(section, SUMMARY, nt_cell_number(state->count),
           nt_cell_if(state->shown, nt_cell_time(state->shown_time)),
           nt_cell_if(state->shown, nt_cell_number(census->all.count)),
           nt_cell_if(state->shown, nt_cell_number(census->all.bytes)),
           nt_cell_if(state->shown, nt_cell_number(!census->flaws)),
           nt_cell_if(state->shown, nt_cell_number(census->rootless.bytes)),
           nt_cell_if(state->base, nt_cell_time(state->base_time)),
           nt_cell_if(state->base, nt_cell_number(base->all.count)),
           nt_cell_if(state->base, nt_cell_number(base->all.bytes)));
    section->incomplete |= state->incomplete || state->failure;
    if (state->failure)
        nt_section_remark(section, "the recorder could not take a whole snapshot: %s.",
                          state->failure);
    if (!state->shown)
        return;
    section->busy = true;
    for (size_t i = 0; i < state->listed.count; i++) {
        const struct snapshot *snapshot = &state->listed.items[i];

        NT_ROW(section, SNAPSHOTS, nt_cell_time(snapshot->time),
               nt_cell_number(snapshot->all.count), nt_cell_number(snapshot->all.bytes),
               nt_cell_number(!snapshot->flaws), nt_cell_text(problem_of(snapshot->flaws)));
    }
    tabulate_types(state, section);
    tabulate_roots(state, section);
    tabulate_paths(census, section);
    remark(state, section);
}

const nt_view nt_view_heap = {
    .name = "heap",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .caveat = "Retained is what would be collected with it. An object that several hold is on one "
              "path only: the shortest from a static field, or else from another root.",
    .empty = "There is no heap snapshot in these traces or times. 'nettrace heap PID' takes one.",
    .costly = true,
    .joins_traces = true,
    .state_size = sizeof(struct state),
    .release = release,
    .wanted = NT_WANT(NT_HEAP_CENSUS) | NT_WANT(NT_RECORDER),
    .notice = notice,
    .tabulate = tabulate,
};
