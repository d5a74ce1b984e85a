/*
 * The part of a tracker that follows heap dumps. A dump is the bulk events within one collection.
 * It is published as NT_HEAP_CENSUS, at the time of its first event, once its collection has ended.
 */
#pragma once

#include "lib/analysis/open.h"
#include "lib/heap/census.h"

/* Zeroed, it is ready. */
typedef struct nt_heap_dumps {
    nt_heap_type_names names;
    nt_heap_dump dump;
    nt_thread *thread; /* It writes the dump. It is NULL between dumps. */
    int64_t began;
    bool skipped;
    bool collecting;
    bool interrupted; /* Events were lost during the collection or the dump. */
} nt_heap_dumps;

/* Takes NULL. */
void nt_heap_dumps_free(nt_heap_dumps *dumps);

/* Takes any event of the runtime's provider. A dump that begins before `from` is skipped. */
int nt_heap_dumps_take(nt_heap_dumps *dumps, const nt_record *record, int64_t from,
                       nt_observer observer);

/* Any thread lost events. */
void nt_heap_dumps_interrupt(nt_heap_dumps *dumps);

/* Publishes a dump that is under way, if the recording, the range or the input has ended. */
int nt_heap_dumps_sweep(nt_heap_dumps *dumps, const nt_sweep *sweep);
