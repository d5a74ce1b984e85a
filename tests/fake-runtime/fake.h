/*
 * A fake .NET runtime: it serves the Diagnostics IPC protocol on a socket named as a real one's,
 * and streams generated or recorded events. It exists for faults and scale, which real runtimes do
 * not produce on demand. It shares only lib/base/ with the product, so that a misreading of the
 * formats cannot cancel itself out.
 *
 *     main.c      options, processes, the socket
 *     server.c    commands
 *     session.c   a thread per session, and the choice of what it sends
 *     stream.c    NetTrace v4 objects
 *     series.c    a numbered series
 *     replay.c    a recorded stream
 *     faults.c    ways to misbehave
 *     forgery.c   the blocks that they are made of
 *
 * Its own failures, such as running out of memory, end the process through fake_die().
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "lib/base/buf.h"

#define SERIES_PROVIDER "Test-Fake"
#define RUNTIME_PROVIDER "Microsoft-Windows-DotNETRuntime"

typedef struct session session;

typedef enum fault_stage {
    FAULT_AFTER_SERIES, /* in place of its orderly end */
    FAULT_AS_RUNDOWN,
    FAULT_AS_REPLY, /* to any command; the session has only its `fd` and `out` */
} fault_stage;

/* A way to misbehave. */
typedef struct fault {
    const char *name;
    const char *help;
    void (*strike)(session *s);
    fault_stage stage;
} fault;

typedef struct options {
    const char *name;
    uint64_t runtime; /* major version */
    uint64_t processes;
    const char *provider; /* a session with this provider and these keywords gets the events */
    uint64_t keywords;
    uint64_t count;
    uint64_t rate;
    uint64_t threads;
    uint64_t pid; /* what its replies and streams claim; zero for the truth */
    const fault *fault;
    bool on_signal; /* the fault waits for SIGUSR1 */
    nt_buf replay;
    nt_buf rundown;
} options;

struct session {
    const options *options;
    int fd;
    bool chosen;
    bool wants_rundown;
    atomic_bool stopping;
    bool broken;     /* the collector has gone, or a fault has ended the stream */
    uint64_t offset; /* bytes sent, which block alignment counts from */
    nt_buf out;      /* bytes not yet sent */
};

/* main.c */
_Noreturn void fake_die(const char *format, ...) NT_PRINTF(1, 2);
int64_t fake_now(void);
uint64_t fake_pid(const options *o);

/* server.c: reads one command from `fd`, answers it, and closes `fd` or hands it to a session. */
void server_serve(const options *o, int fd);

/* session.c. Only the main thread starts and stops sessions. */
uint64_t session_next_id(void); /* 0 when all slots are taken */
void session_start(const options *o, uint64_t id, int fd, bool chosen, bool wants_rundown);
bool session_stop(uint64_t id);
void session_stop_all(void);

/* Sends `out`. Returns whether the session should go on. */
bool session_flush(session *s);

/* Returns false if the session ended before that time. */
bool session_sleep_until(session *s, int64_t time);

/* Tells the test on stdout that a session has sent all that it had: {"pid": N, "KEY": N}. */
void session_report(const char *key, uint64_t count);

/* stream.c: each appends to the session's `out`. */
enum {
    TAG_NULL = 1,
    TAG_BEGIN_OBJECT = 5,
    TAG_END_OBJECT = 6,
};

enum {
    EVENT_HAS_METADATA = 1 << 0,
    EVENT_HAS_CAPTURE = 1 << 1, /* sequence number, capture thread and processor */
    EVENT_HAS_THREAD = 1 << 2,
    EVENT_HAS_STACK = 1 << 3,
    EVENT_IS_SORTED = 1 << 6,
    EVENT_HAS_SIZE = 1 << 7,
};

#define STREAM_MAGIC "Nettrace\x14\0\0\0!FastSerialization.1"
#define STREAM_MAGIC_SIZE (sizeof(STREAM_MAGIC) - 1)
#define BLOCK_ALIGNMENT 4
#define BLOCK_HEADER_SIZE 20
#define BLOCK_COMPRESSED 1

void stream_put_header(session *s);

/* Returns the mark that stream_end_block() takes. */
size_t stream_begin_block(session *s, nt_span type);
void stream_end_block(session *s, size_t mark);

/* What opens an EventBlock or a MetadataBlock. */
void stream_put_range(session *s, int64_t first, int64_t last);

/* series.c */
void series_send(session *s);

/* replay.c: at the recorded pace from now on, or at once with its last event dated now. */
void replay_send(session *s, nt_span bytes, bool paced);

/* forgery.c: each appends a block to the session's `out`. */
typedef struct forged_metadata {
    uint32_t id;
    const char *provider;
    uint32_t event_id;
    const char *name;
    unsigned depth;    /* of objects within objects */
    const char *field; /* a 64-bit number in the innermost; may be NULL */
} forged_metadata;

typedef struct forged_event {
    uint32_t metadata;
    uint64_t thread;
    uint32_t earlier; /* events of that thread */
    uint32_t stack;
    int64_t ahead; /* of the present */
    nt_span payload;
} forged_event;

void forge_metadata(session *s, forged_metadata metadata);
void forge_stack(session *s, uint32_t id, uint32_t depth);
void forge_event(session *s, forged_event event);

/* faults.c */
extern const fault faults[]; /* ends with a NULL name */
void faults_init(void);

/* Returns whether the chosen fault is one for this stage. */
bool faults_strike(session *s, fault_stage stage);
