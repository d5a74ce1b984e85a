/*
 * The derived events of one process that matter beyond its timeline: what was recorded, what was
 * lost, and how large its memory was. A digest keeps them, so that they can be played back over a
 * week without the traces. Readings of memory that say nothing new are dropped. Times are UTC.
 */
#pragma once

#include "lib/analysis/derived.h"
#include "lib/base/array.h"
#include "lib/base/clock.h"

#define NT_READING_VALUES 8

#define NT_READING_KINDS                                                                           \
    (NT_WANT(NT_HEAP) | NT_WANT(NT_MEMORY) | NT_WANT(NT_COVERAGE) | NT_WANT(NT_LOSS) |             \
     NT_WANT(NT_CPU_LOSS) | NT_WANT(NT_RECORDER))

/* readings.c says what the values of each kind are. The only recorder event is an Attach. */
typedef struct nt_reading {
    nt_derived_kind kind;
    nt_interval span;
    uint64_t values[NT_READING_VALUES];
} nt_reading;

/* Zeroed, it is ready. Free its `list.items`. */
typedef struct nt_readings {
    NT_ARRAY(nt_reading) list;
    size_t thinned;     /* So many were left when they were last thinned. */
    uint64_t allocated; /* Samples stand for so many bytes since the last reading of memory. */
} nt_readings;

/* Takes any derived event, whose span is `span`. Returns 0 or -ENOMEM. */
int nt_readings_take(nt_readings *readings, const nt_derived *derived, nt_interval span);

/* Call this after the last one. */
void nt_readings_finish(nt_readings *readings);

/* Gives the observer the derived events that a reading stands for. They have no thread. */
int nt_reading_play(const nt_reading *reading, nt_observer observer);
