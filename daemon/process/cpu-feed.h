/*
 * One process's CPU samples. To the scheduler, a session of them has a stream like any other. This
 * is what serves all such streams of a process: it has the connector set the highest rate that any
 * of them asks for, and passes each sample into the merger once.
 *
 * The kernel's filter counts the samples that it lets through. Those that have not arrived once the
 * rings have been emptied are lost, whether to a full ring or with an inspector.
 *
 * Lost samples are no part of the file's lost events. Of a process that exits, a loss in the last
 * half second may go uncounted. With timers for each thread, a loss can go to the wrong process.
 */
#pragma once

#include "daemon/process/feed.h"

/* A sample that waits to learn the id by which its container knows its thread. */
struct held_sample {
    int64_t time;
    nt_stack *stack;
    uint32_t tid;
    uint32_t milliseconds;
};

/* Set `feeds` and `number`, and zero the rest. */
struct cpu_feed {
    struct feeds *feeds;
    uint64_t number; /* The connector knows the process by this. */

    struct cpu_client client;
    bool joined;
    bool exited;
    nt_source source;
    nt_dict stacks; /* A file stores a stack once only if its samples share the nt_stack. */

    nt_map local_tids; /* They are by the host's ids, and only for a process in a container. */
    NT_ARRAY(struct held_sample) held;

    /* The counts run from when it joined. */
    struct cpu_count taken; /* This is the filter's latest count. */
    uint64_t accounted;     /* This many have arrived, or were declared lost. */
    /* This earlier count is compared once the rings are emptied. Its time is zero if none waits. */
    struct cpu_count check;
    uint64_t after_check; /* This many of the accounted were taken after that one. */
    int64_t settled;      /* Samples up to this time are in the file, or counted as lost. */
};

/* Drops what it still holds, and tells nobody. It can be started again. */
void cpu_feed_deinit(struct cpu_feed *feed);

/* These carry out the scheduler's `start` and `stop`. */
int cpu_feed_start(struct cpu_feed *feed, struct stream *stream, nt_error *error);
void cpu_feed_stop(struct cpu_feed *feed, struct stream *stream);

void cpu_feed_exited(struct cpu_feed *feed, int64_t time);

/* Takes the connector's MESSAGE_CPU_COUNT. */
void cpu_feed_take_count(struct cpu_feed *feed, const struct message *message, int64_t time);

/* Takes the body of a MESSAGE_THREADS that was asked for at that time. */
void cpu_feed_take_threads(struct cpu_feed *feed, nt_span ids, int64_t asked);

/* Counts losses, and ends the streams whose last samples have come or are overdue. */
void cpu_feed_tick(struct cpu_feed *feed, int64_t time);

/* Whether the last tick left no count to check, and no sample waits. */
bool cpu_feed_is_idle(const struct cpu_feed *feed);

/* The time that one of its samples now stands for, or zero if it is not being sampled. */
int64_t cpu_feed_period(const struct cpu_feed *feed);
