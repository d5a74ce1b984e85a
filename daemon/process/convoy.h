/*
 * Chooses the moment for the stack snapshot of a lock convoy. It reads no clock.
 *
 * A convoy is noticed by waits that have ended, and only after the merge. Where a lock is held
 * again and again, a snapshot taken then can fall between two holds every time, and show no holder.
 * So it is put off until events that have just arrived show threads that begin to queue anew.
 */
#pragma once

#include "daemon/process/stack-snapshot.h"

/* A zeroed one is ready. */
struct convoy {
    int64_t last_end;    /* The latest lock wait ended then. */
    int64_t queue_began; /* The first wait after that began then, if this is the later time. */
    int64_t noticed;     /* It is zero unless a snapshot is being put off. */
    char reason[STACK_SNAPSHOT_TEXT_SIZE];
};

/* Takes the start or the end of a lock wait as it arrives, which may be out of order. */
void convoy_see_wait(struct convoy *convoy, bool ends, int64_t time);

/* A convoy wants a snapshot. One that is being put off already serves for it. */
void convoy_note(struct convoy *convoy, const char *reason, int64_t time);

/* Returns true once for a convoy that was noted, when it is time for its snapshot. */
bool convoy_take_due(struct convoy *convoy, int64_t time);
