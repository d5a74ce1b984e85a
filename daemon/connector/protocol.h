/*
 * What the main process and the connector say to each other. The connector holds the privileges,
 * so it trusts nothing here: the main process can name only targets that the connector has found,
 * never a path, and can send them only what ipc_command_allowed() accepts. It names a pid only to
 * be told why that is no target.
 *
 * Both ends are the same binary, so there are no versions. Nothing here does I/O.
 */
#pragma once

#include "lib/base/buf.h"

/* The largest command and its envelope. */
#define PROTOCOL_MESSAGE_MAX (68 * NT_KIB)
#define PROTOCOL_TEXT_MAX 4096
#define PROTOCOL_IMAGES_SIZE_MAX (64 * NT_KIB)
#define PROTOCOL_THREADS_MAX 8192

enum message_type {
    /* To the connector. */
    MESSAGE_START = 1, /* begin to look for processes */
    MESSAGE_SEND,      /* body: a command for the target; answered by MESSAGE_SENT */
    MESSAGE_ASK_THREADS,
    MESSAGE_ASK_IMAGES,
    MESSAGE_ASK_USAGE,
    MESSAGE_SURVEY, /* body: a pid as uint64_t, or zero for all */

    /* From the connector. */
    MESSAGE_READY,    /* the first search is done */
    MESSAGE_FOUND,    /* body: facts */
    MESSAGE_WAITING,  /* the target has come to the diagnostic port, and may be suspended */
    MESSAGE_SENT,     /* with a descriptor, or else body: a negative errno as int32_t */
    MESSAGE_THREADS,  /* body: an array of thread_ids */
    MESSAGE_IMAGES,   /* body: for nt_symbols_set_images() */
    MESSAGE_USAGE,    /* body: usage */
    MESSAGE_GONE,     /* body: ending; the last word on a target, apart from MESSAGE_SENT */
    MESSAGE_FINDING,  /* body: finding */
    MESSAGE_SURVEYED, /* body: one byte, whether the findings are complete */

    MESSAGE_PING, /* to the connector, which sends it back */
    MESSAGE_TYPES,
};

struct message {
    enum message_type type;
    uint64_t target;  /* the connector's number for a process; never reused */
    uint64_t request; /* pairs answers with their MESSAGE_SEND or MESSAGE_SURVEY */
    nt_span body;
};

enum fact_text {
    FACT_COMMAND_LINE,
    FACT_UNIT,
    FACT_CONTAINER,
    FACT_USER,
    FACT_PROFILE, /* the value of CONF_PROFILE_VARIABLE */
    FACT_TEXTS,
};

/* What the system, rather than the process itself, says about a process. */
struct facts {
    struct facts_numbers {
        uint64_t pid;         /* zero if it lives in a PID namespace that we cannot see into */
        uint64_t local_pid;   /* in its own PID namespace, if that is not ours; else zero */
        uint64_t start_time;  /* in clock ticks since boot */
        int64_t started;      /* the same, on our timeline; if unseen, when it was found */
        int64_t clock_offset; /* how far its monotonic clock is ahead of ours */
        uint64_t memory_room; /* left under its cgroup's limit; UINT64_MAX for no limit */
        uint64_t uid;
    } numbers;
    char *texts[FACT_TEXTS]; /* owned; NULL if unknown */
};

struct thread_ids {
    uint32_t local;
    uint32_t host;
};

struct usage {
    int64_t cpu;
    int64_t rss;
    int64_t throttled; /* -1, as the next, if the cgroup does not tell */
    int64_t throttled_periods;
};

struct ending {
    int32_t status; /* as from waitpid(), or -1 if unknown */
    int32_t oom_kills;
};

/* Why a process is no target. Its `detail` is its socket's folder, unless a comment says otherwise.
 */
enum finding_cause {
    FINDING_USABLE, /* nothing is wrong */
    FINDING_OPTED_OUT,
    FINDING_DISABLED, /* the variable that does it */
    FINDING_DENIED,
    FINDING_STALE,
    FINDING_IMPOSTOR,
    FINDING_REMOVED,
    FINDING_NO_SOCKET,
    FINDING_ELSEWHERE,  /* than in the folders that are searched */
    FINDING_OTHER_PID,  /* than the only one that is looked for */
    FINDING_OLD_KERNEL, /* or a filter on system calls */
    FINDING_STUCK,
    FINDING_NOT_DOTNET,
    FINDING_THREAD, /* its process's id */
    FINDING_NO_PROCESS,
    FINDING_LEFTOVER, /* the path of a socket whose process is gone */
    FINDING_CAUSES,
};

#define FINDING_NO_UID UINT64_MAX

struct finding {
    uint64_t pid;
    uint64_t uid;
    enum finding_cause cause;
    char name[132];
    char user[64];
    char detail[512];
};

void message_encode(nt_buf *out, const struct message *message);

/* The body is borrowed from `bytes`. -EBADMSG. */
int message_decode(nt_span bytes, struct message *message);

/* Copies a body that must be exactly `size` bytes. */
bool message_body(const struct message *message, void *out, size_t size);

bool finding_decode(const struct message *message, struct finding *finding);

void facts_encode(nt_buf *out, const struct facts *facts);

/* `facts` needs facts_deinit() even after a failure. -EBADMSG or -ENOMEM. */
int facts_decode(nt_span body, struct facts *facts);
void facts_deinit(struct facts *facts);

#define BODY_OF(value) ((nt_span){(const uint8_t *)&(value), sizeof(value)})
