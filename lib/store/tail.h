/*
 * Feeds one trace to a merger as far as it has been written, and later goes on from there. Records
 * get times in UTC. The descriptor stays open, so renaming, compressing or deleting the file does
 * not disturb it.
 *
 * As in the reader, a second pass runs ahead for the names that come after their use.
 */
#pragma once

#include "lib/merge/stream-source.h"
#include "lib/store/input.h"

typedef struct nt_tail_pass {
    nt_input input;
    nt_stream_source *source; /* It is NULL while the pass is not running. */
} nt_tail_pass;

/* A zeroed tail is closed. */
typedef struct nt_tail {
    nt_tail_pass events;
    nt_tail_pass names;
    bool names_ended;
    bool pipe;
} nt_tail;

/*
 * Borrows `path`. `origin` is as for a stream source. nt_tail_close() is needed after a failure
 * too.
 */
int nt_tail_open(nt_tail *tail, nt_merger *merger, const char *path, uint64_t origin,
                 nt_error *error);
void nt_tail_close(nt_tail *tail);

/*
 * Queues the events of some more bytes, but of none past `limit`. Returns 1 if there were any, 0 if
 * there are none for now, or the error of damage, which is final.
 */
int nt_tail_read(nt_tail *tail, uint64_t limit, nt_error *error);

/*
 * Says that nothing more will come, and queues the whole events of a torn block. Fails if the trace
 * was cut short.
 */
int nt_tail_finish(nt_tail *tail, nt_error *error);

static inline bool nt_tail_is_open(const nt_tail *tail) {
    return tail->events.source;
}

/*
 * These return how many bytes have been read, and the end of the last whole block among them. Both
 * count before compression.
 */
uint64_t nt_tail_size(const nt_tail *tail);
uint64_t nt_tail_offset(const nt_tail *tail);

/* Returns whether the end marker has come. */
bool nt_tail_ended(const nt_tail *tail);
