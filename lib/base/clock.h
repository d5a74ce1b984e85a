/*
 * Time, without reading any clock. Every time and duration is a signed count of nanoseconds; a
 * UTC time counts from 1970.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NT_MICROSECOND INT64_C(1000)
#define NT_MILLISECOND INT64_C(1000000)
#define NT_SECOND INT64_C(1000000000)
#define NT_MINUTE (60 * NT_SECOND)
#define NT_HOUR (60 * NT_MINUTE)
#define NT_DAY (24 * NT_HOUR)

/* Times from input stay within this (146 years), so that two can be subtracted or added. */
#define NT_TIME_MAX (INT64_MAX / 2)

#define NT_RFC3339_SIZE sizeof("2026-12-25T03:12:00.000000000Z")

/* A clock pairs one instant on a trace's timeline with the same instant in UTC. */
typedef struct nt_clock {
    int64_t time;
    int64_t utc;
} nt_clock;

/* An interval includes `from` but not `until`. A zeroed one is empty. */
typedef struct nt_interval {
    int64_t from;
    int64_t until;
} nt_interval;

static inline bool nt_interval_has(nt_interval interval, int64_t time) {
    return time >= interval.from && time < interval.until;
}

typedef struct nt_date {
    /* The month and the day count from 1, and Sunday is weekday 0. */
    int year, month, day, weekday;
    int hour, minute, second, nanosecond;
} nt_date;

static inline int64_t nt_time_clamp(int64_t time) {
    if (time > NT_TIME_MAX)
        return NT_TIME_MAX;
    return time < -NT_TIME_MAX ? -NT_TIME_MAX : time;
}

/* Returns how far `time` lies past a multiple of `unit`. Unlike with %, this is never negative. */
static inline int64_t nt_time_past(int64_t time, int64_t unit) {
    int64_t rest = time % unit;

    return rest < 0 ? rest + unit : rest;
}

static inline int64_t nt_clock_to_utc(nt_clock clock, int64_t time) {
    return nt_time_clamp(nt_time_clamp(time - clock.time) + clock.utc);
}

static inline int64_t nt_clock_from_utc(nt_clock clock, int64_t utc) {
    return nt_time_clamp(nt_time_clamp(utc - clock.utc) + clock.time);
}

/* Converts a count of ticks at `frequency` per second, clamping to NT_TIME_MAX. */
int64_t nt_time_from_ticks(int64_t ticks, int64_t frequency);

nt_date nt_date_from_utc(int64_t utc);

/* Returns false if there is no such date, or it is beyond NT_TIME_MAX. The weekday is ignored. */
bool nt_date_to_utc(const nt_date *date, int64_t *utc);

/* Returns `out`. */
char *nt_time_rfc3339(int64_t utc, char out[NT_RFC3339_SIZE]);
