/*
 * Makes log records of the exceptions and crashes that the analysis stage publishes, and of what
 * the owner's rules choose. What is over a rate is left out and counted: in the next record, and in
 * the metrics. Rates go by the records' times, which are UTC, so a backlog is thinned no more than
 * the present is. The only error is -ENOMEM.
 */
#pragma once

#include "lib/base/bucket.h"
#include "lib/otlp/metrics.h"
#include "lib/otlp/record.h"

/* After a quiet time, a process may send this many seconds' worth of exceptions at once. */
#define NT_OTLP_BURST_SECONDS 10

/* It must not move. */
typedef struct nt_otlp_logs {
    nt_subscriber subscriber;
    nt_otlp_metrics *metrics;
    uint64_t rate;
    int64_t time;
    int64_t elapsed; /* This only grows, whatever the clock does. */
    bool forwarded;  /* A rule has sent the exception that is being published. */
    nt_stacks stacks;
} nt_otlp_logs;

/* Set the first five, and zero the rest. */
typedef struct nt_otlp_rule {
    const char *name;
    int priority; /* This is syslog's number. */
    bool stacks;
    uint64_t rate, burst;

    nt_bucket bucket;
    uint64_t suppressed;
} nt_otlp_rule;

/* This is something that a rule has chosen. */
typedef struct nt_otlp_choice {
    const char *occasion; /* This is the rule's `on`. */
    const nt_derived *derived;
    const nt_crash *crash; /* It may be NULL. */
    void (*describe)(const void *context, nt_buf *out);
    const void *context;
} nt_otlp_choice;

/*
 * `rate` is for the exceptions of each process, and zero sends none. Whatever applies rules must
 * have subscribed before. The stage must be released first, and the merger later.
 */
void nt_otlp_logs_init(nt_otlp_logs *logs, nt_analysis *analysis, nt_otlp_metrics *metrics,
                       uint64_t rate);
void nt_otlp_logs_deinit(nt_otlp_logs *logs);

/* The records have reached `time`. */
static inline void nt_otlp_logs_advance(nt_otlp_logs *logs, int64_t time) {
    if (logs->time && time > logs->time)
        logs->elapsed = nt_time_clamp(logs->elapsed + NT_MIN(time - logs->time, NT_DAY));
    logs->time = time;
}

/* An exception that a rule sends is not sent a second time without it. */
int nt_otlp_logs_forward(nt_otlp_logs *logs, nt_otlp_rule *rule, const nt_otlp_choice *choice);
