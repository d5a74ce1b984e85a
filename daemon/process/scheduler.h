/*
 * The state machine of one process's sessions: which are on, in which streams, and what the file is
 * told. It does no I/O and reads no clock. Its owner passes in the time, carries out the `ops`, and
 * reports what became of each stream.
 *
 * Load is shed at its source, by stopping a session, and never by not reading. When a session
 * leaves a stream that it shares, the others first move to a new stream, so they have no gap.
 *
 * While a heap snapshot's streams are open, any start would make the runtime walk its heap again,
 * and so would any stop before .NET 10. So all other streams stay as they are until then.
 *
 * Most functions only note what is to happen. scheduler_run() then starts and stops streams, and
 * only scheduler_tick() frees anything.
 */
#pragma once

#include "daemon/process/stream.h"

struct scheduler;

struct scheduler_ops {
    /* Asks the runtime for the stream. After a success, scheduler_ended() must follow some time. */
    int (*start)(struct scheduler *scheduler, struct stream *stream, nt_error *error);
    /* It may be called again, which can only shorten the wait. Zero is the configured timeout. */
    void (*stop)(struct scheduler *scheduler, struct stream *stream, int64_t timeout);
    /* A stream has begun or ceased to cover its events. See stream_duplicated(). */
    void (*coverage_changed)(struct scheduler *scheduler);
    /* Gets an event for the file. Its `since` is on our timeline, as `time` is. */
    void (*emit)(struct scheduler *scheduler, nt_recorder_event *event, int64_t time);
    void (*log)(struct scheduler *scheduler, int priority, const char *message);
};

struct scheduler {
    const struct scheduler_ops *ops;
    nt_list sessions; /* They are sorted by kind. */
    nt_list streams;  /* They are sorted by rank. */
    uint64_t last_serial;
    uint32_t seed;  /* It tells this process from others, so that their cycles take turns. */
    uint64_t sheds; /* The owner takes this count and clears it. */

    uint64_t buffer_size; /* The configured one. */
    uint64_t room;        /* The memory that the process could still get, when last seen. */
    int64_t room_until;   /* After this, that is too old to size a buffer by. */
    bool room_wanted;     /* A start waits for scheduler_set_room(). */

    int64_t held_until; /* No stream with the runtime's provider starts before this. */
    bool reset_owed;
};

/* How a stream has ended. */
struct stream_end {
    const char *failure; /* NULL if it ended because we stopped it. */
    bool truncated;      /* Its last events did not come in time. */
    int64_t delivered;   /* Nothing before this time is missing. */
};

void scheduler_init(struct scheduler *scheduler, const struct scheduler_ops *ops, uint32_t seed);

/* Frees everything, and calls none of the `ops`. */
void scheduler_deinit(struct scheduler *scheduler);

/* The session of that name that is not retired, or NULL. */
struct session *scheduler_find(const struct scheduler *scheduler, const char *name);

/* Makes sure that a session does what `plan` says, changing as little as it can. -ENOMEM. */
int scheduler_want(struct scheduler *scheduler, const struct session_plan *plan, int64_t time);

/* Stops a session for good. */
void scheduler_retire(struct scheduler *scheduler, struct session *session, const char *reason,
                      int64_t time);

/* Stops a session, which starts again after `pause`. If it is off, this can only lengthen that. */
void scheduler_pause(struct scheduler *scheduler, struct session *session,
                     enum session_hindrance hindrance, int64_t pause, const char *reason,
                     int64_t time);

/* Tells the file that a session has recorded nothing since `time`, although its stream goes on. */
void scheduler_silenced(struct scheduler *scheduler, struct session *session, const char *reason,
                        int64_t time);

/* Counts bytes that a session has sent, and sheds it if they are over its rate. */
void scheduler_spend(struct scheduler *scheduler, struct session *session, size_t bytes,
                     int64_t time);

/* Stops a stream whose tables have grown large. Its sessions restart, the first time at once. */
void scheduler_recycle(struct scheduler *scheduler, struct stream *stream, int64_t time);

/* Gives up on a stream whose bytes are no longer read. Its sessions start again after a pause. */
void scheduler_cut_off(struct scheduler *scheduler, struct stream *stream, struct stream_end end,
                       int64_t time);

void scheduler_set_buffer_size(struct scheduler *scheduler, uint64_t size, int64_t time);

/* Takes a reading of the free memory, and replaces the streams whose buffers no longer suit it. */
void scheduler_set_room(struct scheduler *scheduler, uint64_t room, int64_t time);

/* The runtime has accepted a stream. Returns whether load events flow now, and did not before. */
bool scheduler_started(struct scheduler *scheduler, struct stream *stream, int64_t time);

void scheduler_ended(struct scheduler *scheduler, struct stream *stream, struct stream_end end,
                     int64_t time);

/* Starts and stops the streams that the sessions' states call for. */
void scheduler_run(struct scheduler *scheduler, int64_t time);

/* Ends the sessions whose time is up, and frees what is over. Call scheduler_run() afterwards. */
void scheduler_tick(struct scheduler *scheduler, int64_t time);

/* Returns the first session of that kind, even a retired one, or NULL. */
struct session *scheduler_find_kind(const struct scheduler *scheduler, enum session_kind kind);

static inline bool scheduler_has(const struct scheduler *scheduler, enum session_kind kind) {
    return scheduler_find_kind(scheduler, kind);
}

/* Whether some session records, or will again by itself. */
bool scheduler_is_recording(const struct scheduler *scheduler);

/* Whether every session runs with no end in sight, so that time alone changes nothing. */
bool scheduler_is_steady(const struct scheduler *scheduler);
