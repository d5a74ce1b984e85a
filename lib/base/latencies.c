#include "lib/base/latencies.h"

#include "lib/base/clock.h"
#include "lib/base/macros.h"

const int64_t nt_latency_bounds[NT_LATENCY_BOUNDS] = {
    NT_MILLISECOND,        2500 * NT_MICROSECOND,
    5 * NT_MILLISECOND,    10 * NT_MILLISECOND,
    25 * NT_MILLISECOND,   50 * NT_MILLISECOND,
    100 * NT_MILLISECOND,  250 * NT_MILLISECOND,
    500 * NT_MILLISECOND,  NT_SECOND,
    2500 * NT_MILLISECOND, 5 * NT_SECOND,
    10 * NT_SECOND,        30 * NT_SECOND,
};

/* A process states its own times, so their sum can be anything. */
static void add_time(nt_latencies *latencies, uint64_t time) {
    latencies->time = NT_MIN(latencies->time + time, (uint64_t)INT64_MAX);
}

void nt_latencies_add(nt_latencies *latencies, bool failed, int64_t latency) {
    size_t bucket = 0;

    latencies->count++;
    latencies->failed += failed;
    if (latency < 0)
        return;
    while (bucket < NT_LATENCY_BOUNDS && latency > nt_latency_bounds[bucket])
        bucket++;
    latencies->buckets[bucket]++;
    add_time(latencies, (uint64_t)latency);
}

void nt_latencies_merge(nt_latencies *latencies, const nt_latencies *more) {
    latencies->count += more->count;
    latencies->failed += more->failed;
    add_time(latencies, more->time);
    for (size_t i = 0; i <= NT_LATENCY_BOUNDS; i++)
        latencies->buckets[i] += more->buckets[i];
}
