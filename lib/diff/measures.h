/* The kinds of figure that are compared. A new one is a row here, and its case in side.c. */
#pragma once

#include "lib/analysis/topics.h"

/*
 * The code relies on this order. Each latency is followed by its mean and its failures, each count
 * of calls by their latency, and the kinds for dependencies by the same kinds for operations.
 */
typedef enum nt_measure_kind {
    NT_MEASURE_LATENCY,
    NT_MEASURE_MEAN_LATENCY,
    NT_MEASURE_FAILURES,
    NT_MEASURE_CPU,
    NT_MEASURE_METHOD_CPU,
    NT_MEASURE_METHOD_TIME,
    NT_MEASURE_ALLOCATION,
    NT_MEASURE_TYPE_ALLOCATION,
    NT_MEASURE_GC_PAUSES,
    NT_MEASURE_EXCEPTIONS,
    NT_MEASURE_LOCK_WAITS,
    NT_MEASURE_CALLS,
    NT_MEASURE_CALL_LATENCY,
    NT_MEASURE_MEAN_CALL_LATENCY,
    NT_MEASURE_CALL_FAILURES,
    NT_MEASURE_OPERATIONS,
    NT_MEASURE_OPERATION_LATENCY,
    NT_MEASURE_MEAN_OPERATION_LATENCY,
    NT_MEASURE_OPERATION_FAILURES,
    NT_MEASURE_KINDS,
} nt_measure_kind;

typedef enum nt_measure_form {
    NT_MEASURE_RATE,    /* Events add up over the time in which their topic was recorded. */
    NT_MEASURE_METERED, /* Each reading has an amount, and the seconds that it covers. */
    NT_MEASURE_SHARE,   /* Some of the requests or calls count. */
    NT_MEASURE_TYPICAL, /* This is a geometric mean, which a few slow ones hardly move. */
    NT_MEASURE_MEAN,    /* It follows its NT_MEASURE_TYPICAL, and shows what that one misses. */
} nt_measure_form;

typedef enum nt_measure_unit {
    NT_UNIT_NANOSECONDS,
    NT_UNIT_BYTES,
    NT_UNIT_COUNT,
    NT_UNIT_SHARE,
} nt_measure_unit;

typedef struct nt_measure_info {
    const char *key;   /* This is its name in JSON. */
    const char *title; /* This is for people, as within a sentence. */
    nt_topic topic;
    nt_measure_form form;
    nt_measure_unit unit;
    double cost;         /* A unit costs this many nanoseconds. Zero means a call's mean time. */
    double least_impact; /* A change of fewer nanoseconds in each second is not reported. */
} nt_measure_info;

extern const nt_measure_info nt_measure_table[NT_MEASURE_KINDS];
