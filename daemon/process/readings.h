/*
 * Chooses which of the connector's readings of a process's usage go into the file. It reads no
 * clock.
 *
 * A reading is written every 10 s. One in between is written only if something has changed. The
 * reading of half a second before it is then written too, to show that the change came no earlier.
 * The figures of a Resources event are written only once they have changed materially, so an idle
 * process has one such event in each file.
 */
#pragma once

#include "daemon/connector/protocol.h"

/* Set the first member, and zero the rest. */
struct readings {
    void (*emit)(struct readings *readings, const nt_recorder_event *event, int64_t time);

    bool begun;
    struct usage written;   /* This is the last in the file. */
    struct usage latest;    /* This is the last that came. */
    nt_resources resources; /* These are the last in the file. */
    double cores;           /* This is what the file shows for the time before `written`. */
    int64_t changed;        /* A reading last showed a change then. */
};

enum reading_need {
    READING_IF_NEW,
    READING_DUE,
    READING_LAST, /* No other will follow, so even small changes are written. */
};

/* Takes a reading that stands for `time`. No event gets an earlier time than `floor`. */
void readings_take(struct readings *readings, const struct usage *usage, enum reading_need need,
                   int64_t time, int64_t floor);
