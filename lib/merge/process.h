/*
 * Processes and their threads, as the merger knows them across all sessions and files.
 *
 * Both are reference-counted. A thread holds its process; a queued record holds its threads; the
 * merger holds neither, so a consumer that wants to meet a process again in a later file takes a
 * reference. All references must be gone before the merger is freed.
 */
#pragma once

#include "lib/base/list.h"
#include "lib/merge/story.h"
#include "lib/runtime/symbols.h"

/* Above every id that Linux hands out. Substitute process and thread ids begin after it. */
#define NT_ID_LIMIT (UINT64_C(1) << 22)

#define NT_BOOT_ID_SIZE 37

/* Key-values of a thread row. docs/file-format.md describes them. */
#define NT_ROW_BOOT_ID "boot_id"
#define NT_ROW_PID "pid"
#define NT_ROW_START_TIME "start_time"
#define NT_ROW_LOCAL_PID "local_pid"
#define NT_ROW_TID "tid"
#define NT_ROW_LOCAL_TID "local_tid"
#define NT_ROW_SERVICE "service"
#define NT_ROW_HOST "host"

/* What tells one process from every other, on any host. A foreign trace gives only the pid. */
typedef struct nt_identity {
    char boot_id[NT_BOOT_ID_SIZE];
    uint64_t pid;        /* the host's; a substitute if that is unknown; 0 for the host itself */
    uint64_t start_time; /* in clock ticks since boot, as /proc/PID/stat has it */
} nt_identity;

/* A story event that still holds, which each new file repeats: an attach, a session, a shed. */
typedef struct nt_standing {
    nt_metadata *metadata;
    nt_buf payload;
    char *session;
} nt_standing;

typedef struct nt_process {
    size_t refs;
    uint64_t serial; /* unique within the merger */
    size_t hint;     /* for the merger's owner: where it last found the process in a list */
    void *user;      /* also the owner's; beside `hint`, since each event needs both */
    nt_identity identity;
    uint64_t local_pid; /* in its own PID namespace, if that is not the host's; else zero */
    bool live;          /* described by the daemon, not by what its streams say */

    /* Each is NULL if unknown, and text from a traced process. See nt_process_set(). */
    char *name;
    char *host;
    char *arguments; /* what follows the name in ProcessInfo's command line */
    char *os;
    char *architecture;

    nt_symbols symbols;
    NT_ARRAY(nt_standing) standing;

    nt_map threads; /* by local_tid; the threads remove themselves */
    nt_dict *registry;
    struct nt_process **registration;
} nt_process;

typedef struct nt_thread {
    size_t refs;
    nt_hold hold;
    nt_mark mark;
    nt_process *process;
    uint64_t local_tid; /* as the process knows it; zero stands for the process as a whole */
    uint64_t tid;       /* the host's; zero if unknown */
    char *name;         /* NULL if unknown */
} nt_thread;

/* Finds the process stored in `registry` under `key`, or makes it. NULL when out of memory. */
nt_process *nt_process_obtain(nt_dict *registry, nt_span key, nt_name_pool *pool);
nt_process *nt_process_ref(nt_process *process);
void nt_process_unref(nt_process *process);

/* Replaces one of a process's or a thread's strings by a cleaned, bounded copy of `text`. */
int nt_process_set(char **member, nt_span text);

/* Never NULL. */
static inline const char *nt_process_name(const nt_process *process) {
    return process->name ? process->name : "";
}

/* Learns the name, arguments and platform from a ProcessInfo event, unless they are known. */
int nt_process_take_info(nt_process *process, nt_span payload);

/* Keeps `standing` up to date with one of the process's story events. */
int nt_process_take_story(nt_process *process, nt_metadata *metadata, nt_span payload);

/* Whether this story event only repeats one that is standing. */
bool nt_process_is_standing(const nt_process *process, const nt_metadata *metadata,
                            nt_span payload);

/* Finds or makes a thread, and returns a new reference. NULL when out of memory. */
nt_thread *nt_process_thread(nt_process *process, uint64_t local_tid);

void nt_thread_free(nt_thread *thread);

static inline nt_thread *nt_thread_ref(nt_thread *thread) {
    thread->refs++;
    return thread;
}

static inline void nt_thread_unref(nt_thread *thread) {
    if (thread && --thread->refs == 0)
        nt_thread_free(thread);
}

/* The id to show: the host's where it is known. */
static inline uint64_t nt_thread_id(const nt_thread *thread) {
    return thread->tid ? thread->tid : thread->local_tid;
}
