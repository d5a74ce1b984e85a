/*
 * How many requests or calls ended, how many failed, and how long they took. The buckets are the
 * same everywhere, so those of any hosts and times can be added up. Summaries store them by their
 * place, so the bounds can never change.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* These upper bounds are inclusive. One more bucket takes the rest. */
#define NT_LATENCY_BOUNDS 14
extern const int64_t nt_latency_bounds[NT_LATENCY_BOUNDS];

/* Zeroed, there are none. Times are nanoseconds. */
typedef struct nt_latencies {
    uint64_t count, failed;
    uint64_t time;                           /* This is the sum of those in the buckets. */
    uint64_t buckets[NT_LATENCY_BOUNDS + 1]; /* They are not cumulative. */
} nt_latencies;

/* A negative `latency` is unknown, and leaves it out of the time and the buckets. */
void nt_latencies_add(nt_latencies *latencies, bool failed, int64_t latency);

void nt_latencies_merge(nt_latencies *latencies, const nt_latencies *more);
