/*
 * A stream is one EventPipe session inside the runtime: what it asks for, which of our sessions it
 * carries, and when it was on. Each delays the application's exit by up to 100 ms, so sessions
 * share one where they can. Nothing here does I/O; feed.h has the connection.
 */
#pragma once

#include "daemon/process/session.h"
#include "lib/base/clock.h"
#include "lib/nettrace/metadata.h"

/* The default profile in all its parts, and names. */
#define STREAM_SESSIONS_MAX 8
#define STREAM_OMITTED_MAX 40

enum stream_state {
    STREAM_STARTING,
    STREAM_RUNNING,
    STREAM_STOPPING,
    STREAM_ENDED, /* It stays for a while, since the others' copies of its events are still due. */
};

struct stream {
    nt_list link;
    uint64_t serial; /* Later streams of a process have higher ones. */
    enum stream_state state;
    struct feed *feed;

    struct session *sessions[STREAM_SESSIONS_MAX]; /* They are sorted by kind. */
    size_t session_count;                          /* It is zero once the stream has ended. */
    enum session_kind kind;                        /* The first session's. */
    conf_providers recorded;                       /* What the sessions that record ask for. */
    conf_providers asked;                          /* The same, and what names need. */
    bool names;
    bool stacks;
    bool priced_requests;
    unsigned omissions;
    uint64_t buffer_size;

    bool filtered; /* The runtime honours the omissions. */
    bool outdated; /* Its sessions should move to a new stream. */
    bool cut_off;  /* Its bytes are dropped, and the file has been told so. */
    int64_t requested;
    nt_interval covered; /* When the runtime surely had it on. */
    nt_interval stopped; /* From our request to stop it until its end. */
    uint64_t stop_seen;  /* A bit for each stream that has heard of that stop. See tools.c. */
    int64_t last_event;  /* The time of the latest that has come. */
    int64_t last_sample; /* Once it is not zero, a stream of CPU samples has none after this. */
};

/* Takes at least one session. NULL when out of memory. */
struct stream *stream_new(struct session *const *sessions, size_t count);

/* Also takes it off its list. */
void stream_free(struct stream *stream);

/* Whether it is no EventPipe session, but stands for the kernel's CPU samples. See cpu-feed.h. */
static inline bool stream_is_cpu(const struct stream *stream) {
    return stream->asked.count == 1 && conf_provider_is_cpu(stream->asked.items);
}

/*
 * Returns until when a stream that we have asked to stop was surely on. A runtime turns its events
 * off at once, but ends the stream only when its sending thread next wakes, 0.1 to 0.2 s later.
 */
static inline int64_t stream_on_until(const struct stream *stream) {
    return NT_MAX(stream->stopped.from, stream->last_event + 1);
}

bool stream_carries(const struct stream *stream, const struct session *session);

/* Whether its providers include one of those in `others` that keep one state for the process. */
bool stream_shares_state(const struct stream *stream, const conf_providers *others);

/*
 * Whether its sessions can go on in a new stream without a gap. Any EventSource may take the end of
 * the old one as the end of both, so this holds only for the runtime's own provider and those of
 * requests, which are known not to.
 */
bool stream_can_hand_over(const struct stream *stream);

/* Lists the ids of a provider's events that it does without, and returns their number. */
size_t stream_omitted_ids(const struct stream *stream, const char *provider,
                          uint32_t ids[STREAM_OMITTED_MAX]);

/* The index of the session that events of this type belong to. */
size_t stream_session_for(const struct stream *stream, const nt_metadata *metadata);

/* Whether events of this type come for a session of requests. */
bool stream_is_request_event(const struct stream *stream, const nt_metadata *metadata);

/* Whether one of `streams` that is on wants the stacks of such events. */
bool stream_any_wants_stacks(const nt_list *streams, const nt_metadata *metadata);

/* Whether events of this type come for a session that records, and not just for names. */
bool stream_asks_for(const struct stream *stream, const nt_metadata *metadata);

/* Whether they also go into the file. */
bool stream_records(const struct stream *stream, const nt_metadata *metadata);

/*
 * When events of this type are recorded by another of `streams`, which are in order of rank: first
 * by those that come before this one, then by those that take over once it is stopped.
 */
void stream_duplicated(const struct stream *stream, const nt_list *streams,
                       const nt_metadata *metadata, nt_interval times[2]);

/* Of two streams that would record an event, the one with the lower rank does. */
static inline unsigned stream_rank(const struct stream *stream) {
    return (unsigned)stream->kind + (stream->stacks ? 0 : SESSION_KINDS);
}
