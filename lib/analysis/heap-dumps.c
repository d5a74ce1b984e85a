#include "lib/analysis/heap-dumps.h"

void nt_heap_dumps_free(nt_heap_dumps *dumps) {
    if (!dumps)
        return;
    nt_heap_type_names_deinit(&dumps->names);
    nt_heap_dump_deinit(&dumps->dump);
    nt_thread_unref(dumps->thread);
    free(dumps);
}

static int publish(nt_heap_dumps *dumps, nt_observer observer) {
    nt_derived derived = nt_derived_over(NT_HEAP_CENSUS, dumps->thread, dumps->began, dumps->began);

    derived.census = nt_heap_census_new(&dumps->dump, &dumps->names);

    int r = derived.census ? nt_observer_notice(observer, &derived) : -ENOMEM;
    nt_heap_census_unref(derived.census);
    return r;
}

static int end(nt_heap_dumps *dumps, unsigned flaws, nt_observer observer) {
    int r = 0;

    dumps->dump.flaws |= flaws | (dumps->interrupted ? NT_HEAP_LOST : 0);
    if (dumps->thread && !dumps->skipped)
        r = publish(dumps, observer);
    nt_heap_dump_deinit(&dumps->dump);
    nt_thread_unref(dumps->thread);
    dumps->thread = NULL;
    dumps->collecting = dumps->interrupted = false;
    return r;
}

int nt_heap_dumps_sweep(nt_heap_dumps *dumps, const nt_sweep *sweep) {
    if (!(sweep->kinds & NT_WANT(NT_HEAP_CENSUS)) || sweep->ending != NT_STILL_OPEN || sweep->keeps)
        return 0;
    return end(dumps, NT_HEAP_CUT_SHORT, sweep->observer);
}

void nt_heap_dumps_interrupt(nt_heap_dumps *dumps) {
    dumps->interrupted |= dumps->collecting || dumps->thread;
}

int nt_heap_dumps_take(nt_heap_dumps *dumps, const nt_record *record, int64_t from,
                       nt_observer observer) {
    uint32_t id = record->metadata->event_id;
    nt_span payload = nt_record_payload(record);
    int r = 0;

    if (id == NT_CLR_BULK_TYPE)
        return nt_heap_type_names_take(&dumps->names, payload);
    if (id == NT_CLR_GC_START || id == NT_CLR_GC_STOP) {
        r = end(dumps, id == NT_CLR_GC_START ? NT_HEAP_CUT_SHORT : 0, observer);
        dumps->collecting = id == NT_CLR_GC_START;
        return r;
    }
    if (!nt_heap_dump_has_event(id))
        return 0;
    if (nt_heap_dump_is_over(&dumps->dump, id, payload))
        r = end(dumps, NT_HEAP_CUT_SHORT, observer);
    if (!dumps->thread) {
        dumps->thread = nt_thread_ref(record->thread);
        dumps->began = record->time;
        dumps->skipped = record->time < from;

        /* Static fields have no numbers, so only the collection's start shows that none is lost. */
        dumps->interrupted |= !dumps->collecting;
    }
    return r < 0 || dumps->skipped ? r : nt_heap_dump_take(&dumps->dump, id, payload);
}
