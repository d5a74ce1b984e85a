#include "lib/diff/measures.h"

#include "lib/base/clock.h"

/* These only put changes in order, so their magnitudes are enough. */
#define FAILURE_COST NT_SECOND
#define EXCEPTION_COST (NT_MILLISECOND / 20.0)
#define BYTE_COST 1

#define MS ((double)NT_MILLISECOND)

/* clang-format off */
const nt_measure_info nt_measure_table[NT_MEASURE_KINDS] = {
    [NT_MEASURE_LATENCY] = {"latency", "latency",
        NT_TOPIC_REQUESTS, NT_MEASURE_TYPICAL, NT_UNIT_NANOSECONDS, 1, 0},
    [NT_MEASURE_MEAN_LATENCY] = {"mean_latency", "mean latency",
        NT_TOPIC_REQUESTS, NT_MEASURE_MEAN, NT_UNIT_NANOSECONDS, 1, 0},
    [NT_MEASURE_FAILURES] = {"failures", "failures",
        NT_TOPIC_REQUESTS, NT_MEASURE_SHARE, NT_UNIT_SHARE, FAILURE_COST, 0},
    [NT_MEASURE_CPU] = {"cpu", "CPU",
        NT_TOPIC_CPU, NT_MEASURE_RATE, NT_UNIT_NANOSECONDS, 1, 10 * MS},
    [NT_MEASURE_METHOD_CPU] = {"method_cpu", "CPU",
        NT_TOPIC_CPU, NT_MEASURE_RATE, NT_UNIT_NANOSECONDS, 1, 5 * MS},
    [NT_MEASURE_METHOD_TIME] = {"method_time", "running time",
        NT_TOPIC_SAMPLES, NT_MEASURE_RATE, NT_UNIT_NANOSECONDS, 1, 10 * MS},
    [NT_MEASURE_ALLOCATION] = {"allocation", "allocation",
        NT_TOPIC_GC, NT_MEASURE_METERED, NT_UNIT_BYTES, BYTE_COST, MS / 10},
    [NT_MEASURE_TYPE_ALLOCATION] = {"type_allocation", "allocation",
        NT_TOPIC_ALLOCATIONS, NT_MEASURE_RATE, NT_UNIT_BYTES, BYTE_COST, MS / 10},
    [NT_MEASURE_GC_PAUSES] = {"gc_pauses", "GC pauses",
        NT_TOPIC_GC, NT_MEASURE_RATE, NT_UNIT_NANOSECONDS, 1, 2 * MS},
    [NT_MEASURE_EXCEPTIONS] = {"exceptions", "exceptions",
        NT_TOPIC_EXCEPTIONS, NT_MEASURE_RATE, NT_UNIT_COUNT, EXCEPTION_COST, 0},
    [NT_MEASURE_LOCK_WAITS] = {"lock_waits", "lock waits",
        NT_TOPIC_LOCKS, NT_MEASURE_RATE, NT_UNIT_NANOSECONDS, 1, 2 * MS},
    [NT_MEASURE_CALLS] = {"calls", "calls",
        NT_TOPIC_CALLS, NT_MEASURE_RATE, NT_UNIT_COUNT, 0, 0},
    [NT_MEASURE_CALL_LATENCY] = {"call_latency", "call latency",
        NT_TOPIC_CALLS, NT_MEASURE_TYPICAL, NT_UNIT_NANOSECONDS, 1, 0},
    [NT_MEASURE_MEAN_CALL_LATENCY] = {"mean_call_latency", "mean call latency",
        NT_TOPIC_CALLS, NT_MEASURE_MEAN, NT_UNIT_NANOSECONDS, 1, 0},
    [NT_MEASURE_CALL_FAILURES] = {"call_failures", "failed calls",
        NT_TOPIC_CALLS, NT_MEASURE_SHARE, NT_UNIT_SHARE, FAILURE_COST, 0},
    [NT_MEASURE_OPERATIONS] = {"operations", "calls",
        NT_TOPIC_CALLS, NT_MEASURE_RATE, NT_UNIT_COUNT, 0, 0},
    [NT_MEASURE_OPERATION_LATENCY] = {"operation_latency", "call latency",
        NT_TOPIC_CALLS, NT_MEASURE_TYPICAL, NT_UNIT_NANOSECONDS, 1, 0},
    [NT_MEASURE_MEAN_OPERATION_LATENCY] = {"mean_operation_latency", "mean call latency",
        NT_TOPIC_CALLS, NT_MEASURE_MEAN, NT_UNIT_NANOSECONDS, 1, 0},
    [NT_MEASURE_OPERATION_FAILURES] = {"operation_failures", "failed calls",
        NT_TOPIC_CALLS, NT_MEASURE_SHARE, NT_UNIT_SHARE, FAILURE_COST, 0},
};
/* clang-format on */
