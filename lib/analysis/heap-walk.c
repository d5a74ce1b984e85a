#include "lib/analysis/heap-walk.h"

#include "lib/analysis/derived.h"
#include "lib/decode/ids.h"

static void on_start(nt_heap_walk *walk, const nt_record *record) {
    static const char *const names[] = {"Count", "Depth", "Reason", "Type"};
    nt_value values[NT_COUNT(names)];

    if (walk->ended || walk->objects || !nt_record_values(record, names, values, NT_COUNT(names)))
        return;
    walk->under_way = values[1].number == 2 && values[2].number == NT_GC_INDUCED &&
                      values[3].number == NT_GC_BLOCKING;
    walk->number = (uint32_t)values[0].number;
    walk->span = (nt_interval){record->time, record->time};
}

/* A full collection that the application itself asks for comes without a walk. */
static void on_stop(nt_heap_walk *walk, const nt_record *record) {
    static const char *const names[] = {"Count"};
    nt_value number;

    if (!walk->under_way || !nt_record_values(record, names, &number, 1) ||
        number.number != walk->number)
        return;
    walk->under_way = false;
    walk->ended = walk->objects > 0;
    walk->span.until = record->time;
}

/* The count follows the event's index. Fetching it by name would go through all the objects. */
static uint32_t count_nodes(const nt_record *record) {
    nt_cursor cursor = nt_cursor_over(record->payload, record->size);

    nt_cursor_u32(&cursor);
    return nt_cursor_u32(&cursor);
}

bool nt_heap_walk_take(nt_heap_walk *walk, const nt_record *record) {
    if (!record->metadata)
        walk->lost += record->lost;
    if (!record->metadata || record->metadata->known_provider != NT_PROVIDER_RUNTIME)
        return true;
    switch (record->metadata->event_id) {
    case NT_CLR_GC_START:
        on_start(walk, record);
        return true;
    case NT_CLR_GC_STOP:
        on_stop(walk, record);
        return true;
    case NT_CLR_GC_BULK_NODE:
        walk->objects += walk->under_way ? count_nodes(record) : 0;
        return walk->under_way;
    case NT_CLR_GC_BULK_EDGE:
    case NT_CLR_GC_BULK_ROOT_EDGE:
    case NT_CLR_GC_BULK_WEAK_TABLE_EDGE:
    case NT_CLR_GC_BULK_ROOT_STATIC:
    case NT_CLR_GC_BULK_ROOT_CCW:
    case NT_CLR_GC_BULK_RCW:
        return walk->under_way;
    default:
        return true;
    }
}
