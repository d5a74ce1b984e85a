#include "lib/analysis/heap-sizes.h"

#include <uchar.h>

#include "lib/decode/ids.h"

/* No heap is this large, and a few dozen such sizes can be added up. */
#define SIZE_LIMIT (UINT64_C(1) << 56)

/* A history has this much ahead of its count of parts. Each part then has ten sizes. */
#define HISTORY_VERSION 3
#define HISTORY_HEADER_SIZE 82
#define HISTORY_SURVIVAL_SIZE 24

/* The memory is in use, about to be given back, free in a heap, free for any, or bookkeeping. */
#define COMMITTED_KINDS 5

/* New objects go to these parts. */
static const size_t new_parts[] = {0, NT_HEAP_LARGE, NT_HEAP_PINNED};

static void add(uint64_t *sum, uint64_t more) {
    *sum = NT_MIN(*sum + NT_MIN(more, SIZE_LIMIT), SIZE_LIMIT);
}

static void on_start(nt_heap_sizes *sizes, nt_cursor *cursor) {
    nt_gc gc = {.known = true};

    gc.number = nt_cursor_u32(cursor);
    gc.generation = nt_cursor_u32(cursor);
    gc.reason = nt_cursor_u32(cursor);
    gc.type = nt_cursor_u32(cursor);
    if (!cursor->failed && gc.generation <= 2 && gc.type <= NT_GC_FOREGROUND)
        sizes->started[gc.type == NT_GC_BACKGROUND] = gc;
}

static void on_stop(nt_heap_sizes *sizes, nt_cursor *cursor) {
    uint32_t number = nt_cursor_u32(cursor);

    for (size_t i = 0; i < NT_COUNT(sizes->started); i++)
        if (sizes->started[i].number == number)
            sizes->current.gc = sizes->started[i];
}

/* Reads a size and two kinds of free space within it. Returns what is left for objects. */
static uint64_t read_objects(nt_cursor *cursor, uint64_t *size) {
    uint64_t free = 0;

    *size = nt_cursor_u64(cursor);
    add(&free, nt_cursor_u64(cursor));
    add(&free, nt_cursor_u64(cursor));
    return *size - NT_MIN(free, *size);
}

static void on_history(nt_heap_sizes *sizes, nt_cursor *cursor) {
    typeof(sizes->current) sum = sizes->current;

    nt_cursor_take(cursor, HISTORY_HEADER_SIZE);

    uint32_t parts = nt_cursor_u32(cursor);
    for (size_t i = 0; i < NT_MIN(parts, NT_HEAP_PARTS); i++) {
        uint64_t before;
        uint64_t after;
        uint64_t found = read_objects(cursor, &before);
        uint64_t left = read_objects(cursor, &after);

        nt_cursor_take(cursor, HISTORY_SURVIVAL_SIZE);
        add(&sum.budget[i], nt_cursor_u64(cursor));
        add(&sum.found[i], found);
        add(&sum.left[i], left);
        add(&sum.before, before);
        add(&sum.free, after - left);
    }
    sum.has_history = true;
    if (!cursor->failed)
        sizes->current = sum;
}

static void on_dynamic(nt_heap_sizes *sizes, nt_cursor *cursor) {
    static const char16_t wanted[] = u"CommittedUsage";
    char16_t name[NT_COUNT(wanted)] = {0};
    uint64_t committed = 0;

    nt_cursor_copy(cursor, name, sizeof(name));
    nt_cursor_take(cursor, sizeof(uint32_t) + sizeof(uint16_t)); /* Its size and its version. */
    for (size_t i = 0; i < COMMITTED_KINDS; i++)
        add(&committed, nt_cursor_u64(cursor));
    if (cursor->failed || memcmp(name, wanted, sizeof(name)) != 0)
        return;
    sizes->current.committed = committed;
    sizes->current.committed_most = NT_MAX(sizes->current.committed_most, committed);
}

/*
 * A background collection reports after the blocking ones that ran during it, and those have
 * counted what it found. Until it does, its number is missing from theirs.
 */
static void count_allocated(nt_heap_sizes *sizes, nt_derived *derived) {
    const typeof(sizes->current) *current = &sizes->current;
    uint32_t step = current->gc.number - sizes->earlier.number;

    if (current->gc.type == NT_GC_BACKGROUND && current->gc.number < sizes->earlier.number) {
        for (size_t i = NT_HEAP_LARGE; current->has_history && i < NT_HEAP_PARTS; i++)
            sizes->earlier.left[i] = current->left[i];
        return;
    }
    if (sizes->earlier.number && current->has_history && (step == 1 || step == 2)) {
        derived->heap.allocated_in = NT_MAX(derived->start - sizes->earlier.time, 1);
        for (size_t i = 0; i < NT_COUNT(new_parts); i++) {
            uint64_t found = current->found[new_parts[i]];
            uint64_t added = found - NT_MIN(sizes->earlier.left[new_parts[i]], found);

            derived->heap.allocated += added;
            derived->heap.allocated_large += new_parts[i] == NT_HEAP_LARGE ? added : 0;
        }
    }
    sizes->earlier.number = current->has_history ? current->gc.number : 0;
    sizes->earlier.time = derived->start;
    memcpy(sizes->earlier.left, current->left, sizeof(current->left));
}

static int on_stats(nt_heap_sizes *sizes, const nt_record *record, nt_observer observer) {
    static const char *const names[2 * NT_HEAP_PARTS] = {
        "GenerationSize0",    "GenerationSize1",    "GenerationSize2",    "GenerationSize3",
        "GenerationSize4",    "TotalPromotedSize0", "TotalPromotedSize1", "TotalPromotedSize2",
        "TotalPromotedSize3", "TotalPromotedSize4"};
    nt_derived derived = nt_derived_until(NT_HEAP, record->time, record);
    typeof(sizes->current) *current = &sizes->current;
    typeof(derived.heap) *heap = &derived.heap;
    nt_value values[NT_COUNT(names)];
    uint64_t promoted = 0;

    if (!nt_record_values(record, names, values, NT_COUNT(names)) || !values[0].field)
        return 0;
    *heap = (typeof(*heap)){.gc = current->gc,
                            .committed = current->committed,
                            .committed_most = current->committed_most};
    for (size_t i = 0; i < NT_HEAP_PARTS; i++) {
        heap->parts[i] = NT_MIN(values[i].number, SIZE_LIMIT);
        heap->bytes += heap->parts[i];

        /* For the young generations, a background collection repeats earlier figures. */
        if (i >= 2 || current->gc.type != NT_GC_BACKGROUND)
            add(&promoted, values[NT_HEAP_PARTS + i].number);
        sizes->budget[i] = current->budget[i] ?: sizes->budget[i];
    }
    for (size_t i = 0; i < NT_COUNT(new_parts); i++)
        heap->budget += sizes->budget[new_parts[i]];
    heap->before = NT_MAX(current->before, heap->bytes);
    heap->objects = heap->bytes - NT_MIN(current->free, heap->bytes);
    heap->survived = current->gc.generation == 2 ? NT_MIN(promoted, heap->objects) : 0;
    count_allocated(sizes, &derived);
    *current = (typeof(*current)){0};
    return nt_observer_notice(observer, &derived);
}

int nt_heap_sizes_take(nt_heap_sizes *sizes, const nt_record *record, nt_observer observer) {
    nt_cursor cursor = nt_cursor_over(record->payload, record->size);
    uint32_t id = record->metadata->event_id;

    if (id == NT_CLR_GC_START)
        on_start(sizes, &cursor);
    else if (id == NT_CLR_GC_STOP)
        on_stop(sizes, &cursor);
    else if (id == NT_CLR_GC_PER_HEAP_HISTORY && record->metadata->version >= HISTORY_VERSION)
        on_history(sizes, &cursor);
    else if (id == NT_CLR_GC_DYNAMIC)
        on_dynamic(sizes, &cursor);
    return id == NT_CLR_GC_HEAP_STATS ? on_stats(sizes, record, observer) : 0;
}
