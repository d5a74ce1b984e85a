/*
 * What the page's flame graphs and tables add up for a zoomed range. A row is
 * [name, stack, caller, sum, slice...]. A slice is the number of steps since the one before, and
 * the first figures of its nt_amount in the order count, sum, max, timed, failed.
 */
#include "lib/analysis/cpu.h"
#include "lib/report/page-writer.h"
#include "lib/runtime/readable.h"

/* With room for fewer stacks than this, the lighter ones lose their method and their label too. */
#define STACKS_FEW 50

static const struct {
    const char *name;
    nt_topic topic;
    unsigned figures;
} kinds[NT_SLICE_KINDS] = {
    [NT_FLAME_CPU] = {"cpu", NT_TOPIC_CPU, 2},
    [NT_FLAME_THREAD_TIME] = {"time", NT_TOPIC_SAMPLES, 2},
    [NT_FLAME_ALLOCATIONS] = {"allocations", NT_TOPIC_ALLOCATIONS, 2},
    [NT_FLAME_LOCKS] = {"locks", NT_TOPIC_LOCKS, 3},
    [NT_FLAME_HANDLE_WAITS] = {"waits", NT_TOPIC_HANDLE_WAITS, 3},
    [NT_FLAME_EXCEPTIONS] = {"exceptions", NT_TOPIC_EXCEPTIONS, 1},
    [NT_SLICE_PAUSES] = {"pauses", NT_TOPIC_GC, 3},
    [NT_SLICE_ROUTES] = {"routes", NT_TOPIC_REQUESTS, 5},
    [NT_SLICE_DEPENDENCIES] = {"dependencies", NT_TOPIC_CALLS, 5},
    [NT_SLICE_OPERATIONS] = {"operations", NT_TOPIC_CALLS, 5},
};

static const nt_frame other_stacks = {
    .name = NT_FRAME_OTHER, .readable = NT_FRAME_OTHER, .module = "", .build_id = ""};

/* Rows that look the same on the page become one. */
struct appearance {
    uint32_t name, stack, caller;
};

struct group {
    uint64_t sum;
    NT_ARRAY(nt_slice) slices; /* Their `row` is the number of their step. */
};

struct work {
    nt_page_writer *writer;
    const nt_reported *reported;
    NT_ARRAY(int64_t) edges; /* Each step begins at one. */
    size_t stacks;
};

static int by_sum(const void *a, const void *b) {
    const nt_slice_row *first = *(const nt_slice_row *const *)a;
    const nt_slice_row *second = *(const nt_slice_row *const *)b;

    if (first->sum != second->sum)
        return first->sum > second->sum ? -1 : 1;
    return first->id < second->id ? -1 : 1;
}

static int by_step(const void *a, const void *b) {
    uint32_t first = ((const nt_slice *)a)->row;
    uint32_t second = ((const nt_slice *)b)->row;

    return (first > second) - (first < second);
}

static uint32_t label_of(nt_page_writer *writer, const nt_slice_row *row) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const nt_profile_entry *entry = row->entry;

    if (row->kind != NT_FLAME_ALLOCATIONS)
        return nt_page_text(writer, nt_span_of(entry->label));
    nt_readable_type(&text, nt_span_of(entry->label));
    writer->json.out->failed |= text.failed;
    return nt_page_text(writer, nt_buf_span(&text));
}

/* A light stack keeps only the application's method, so that the tables by method stay whole. */
static struct appearance appearance_of(const struct work *work, const nt_slice_row *row,
                                       bool light) {
    const nt_stacks *stacks = &work->reported->shared->stacks;
    const nt_profile_entry *entry = row->entry;
    nt_page_writer *writer = work->writer;

    if (!entry)
        return (struct appearance){
            .name = nt_page_text(writer, nt_span_of(light ? NT_SLICES_OTHERS : row->name))};
    if (light && work->stacks < STACKS_FEW)
        return (struct appearance){.stack = nt_page_node(writer, 0, &other_stacks),
                                   .caller = nt_page_frame(writer, &other_stacks)};

    /* The runtime's functions have no names, so a label tells the GC's from the others. */
    nt_cpu_part part = row->kind == NT_FLAME_CPU ? (nt_cpu_part)entry->owner : NT_CPU_UNKNOWN;
    const nt_frame *caller = nt_cpu_caller(stacks, entry->stack, part);
    return (struct appearance){
        .name =
            part == NT_CPU_GC ? nt_page_text(writer, nt_span_of("[GC]")) : label_of(writer, row),
        .stack = light ? nt_page_node(writer, nt_page_node(writer, 0, &other_stacks), caller)
                       : nt_page_stack(writer, stacks, entry->stack),
        .caller = nt_page_frame(writer, caller),
    };
}

static uint32_t step_at(const struct work *work, int64_t utc) {
    size_t low = 0;

    for (size_t high = work->edges.count; low + 1 < high;) {
        size_t middle = low + (high - low) / 2;

        if (work->edges.items[middle] <= utc)
            low = middle;
        else
            high = middle;
    }
    return (uint32_t)low;
}

static bool add_to_group(const struct work *work, nt_dict *groups, const nt_slice_row *row,
                         bool light) {
    const nt_slice *all = work->reported->shared->slices.all.items;
    struct appearance appearance = appearance_of(work, row, light);
    struct group *group = nt_dict_insert(
        groups, (nt_span){(const uint8_t *)&appearance, sizeof(appearance)}, sizeof(*group));

    if (!group || !NT_ARRAY_RESERVE(&group->slices, group->slices.count + row->count + 1))
        return false;
    group->sum += row->sum;
    for (size_t i = row->first; i < row->first + row->count; i++)
        group->slices.items[group->slices.count++] =
            (nt_slice){.amount = all[i].amount, .row = step_at(work, all[i].time)};
    return true;
}

static void put_group(nt_page_writer *writer, struct group *group, unsigned figures) {
    nt_json *json = &writer->json;
    nt_slice *slices = group->slices.items;
    uint32_t before = 0;
    struct appearance appearance;

    memcpy(&appearance, nt_dict_key(group).data, sizeof(appearance));
    qsort(slices, group->slices.count, sizeof(*slices), by_step);
    nt_json_open(json, NULL, '[');
    nt_json_number(json, NULL, appearance.name);
    nt_json_number(json, NULL, appearance.stack);
    nt_json_number(json, NULL, appearance.caller);
    nt_json_number(json, NULL, group->sum);
    for (size_t i = 0; i < group->slices.count;) {
        nt_slice slice = slices[i];

        while (++i < group->slices.count && slices[i].row == slice.row)
            nt_amount_merge(&slice.amount, &slices[i].amount);
        nt_json_number(json, NULL, slice.row - before);
        before = slice.row;
        nt_json_number(json, NULL, slice.amount.count);
        if (figures >= 2)
            nt_page_put_rounded(writer, slice.amount.sum);
        if (figures >= 3)
            nt_page_put_rounded(writer, slice.amount.max);
        if (figures >= 5) {
            nt_json_number(json, NULL, slice.amount.timed);
            nt_json_number(json, NULL, slice.amount.failed);
        }
    }
    nt_json_close(json, ']');
}

static void put_kind(const struct work *work, unsigned kind, const nt_slice_row **rows) {
    const nt_dict *all = &work->reported->slice_rows.by_key;
    NT_CLEANUP(nt_dict_deinit) nt_dict groups = {0};
    nt_json *json = &work->writer->json;
    size_t count = 0;

    for (const nt_slice_row *row = NULL; (row = nt_dict_next(all, row));)
        if (row->kind == kind)
            rows[count++] = row;
    qsort(rows, count, sizeof(*rows), by_sum);
    for (size_t i = 0; i < count && !json->out->failed; i++)
        json->out->failed |= !add_to_group(work, &groups, rows[i], i >= work->stacks);
    nt_json_open(json, kinds[kind].name, '{');
    nt_json_number(json, "topic", kinds[kind].topic);
    nt_json_number(json, "figures", kinds[kind].figures);
    nt_json_number(json, "folded", count - NT_MIN(count, work->stacks));
    nt_json_open(json, "rows", '[');
    for (struct group *group = NULL; (group = nt_dict_next(&groups, group));) {
        if (!json->out->failed)
            put_group(work->writer, group, kinds[kind].figures);
        free(group->slices.items);
    }
    nt_json_close(json, ']');
    nt_json_close(json, '}');
}

/* The script makes the same edges from the width and the marks. */
void nt_page_put_slices(nt_page_writer *writer, const nt_reported *reported, nt_interval span,
                        const nt_page_detail *detail) {
    const nt_slices *slices = &reported->shared->slices;
    int64_t width = nt_slices_width(slices, span, detail->steps);
    struct work work = {writer, reported, .stacks = detail->stacks};
    const nt_slice_row **rows = calloc(reported->slice_rows.by_key.count + 1, sizeof(*rows));
    nt_json *json = &writer->json;

    json->out->failed |= !rows;
    for (int64_t time = span.from; time <= span.until && !json->out->failed;
         time = nt_slices_step(slices, width, time).until)
        json->out->failed |= !NT_ARRAY_PUSH(&work.edges, time);
    nt_json_number(json, "step", (uint64_t)(width / NT_MILLISECOND));
    nt_json_open(json, "slices", '{');
    for (unsigned kind = 0; kind < NT_SLICE_KINDS && rows; kind++)
        put_kind(&work, kind, rows);
    nt_json_close(json, '}');
    free(work.edges.items);
    free(rows);
}
