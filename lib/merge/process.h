/*
 * Processes and their threads, as the merger knows them across all sessions and files.
 *
 * Both are reference-counted. A thread holds its process; a queued record holds its threads; the
 * merger holds neither, so a consumer that wants to meet a process again in a later file takes a
 * reference. All references must be gone before the merger is freed.
 */
#pragma once

#include "lib/base/list.h"
#include "lib/merge/place.h"
#include "lib/merge/recorder-event.h"
#include "lib/runtime/symbols.h"

/* Every id that Linux hands out is below this. Substitute process and thread ids are above it. */
#define NT_ID_LIMIT (UINT64_C(1) << 22)

#define NT_BOOT_ID_SIZE 37

/* These are the key-values of a thread row. docs/file-format.md describes them. */
#define NT_ROW_BOOT_ID "boot_id"
#define NT_ROW_PID "pid"
#define NT_ROW_START_TIME "start_time"
#define NT_ROW_LOCAL_PID "local_pid"
#define NT_ROW_TID "tid"
#define NT_ROW_LOCAL_TID "local_tid"
#define NT_ROW_SERVICE "service"
#define NT_ROW_HOST "host"

/* This tells one process from every other, on any host. A foreign trace gives only the pid. */
typedef struct nt_identity {
    char boot_id[NT_BOOT_ID_SIZE];
    uint64_t pid;        /* This is the host's, or a substitute. Zero stands for the host itself. */
    uint64_t start_time; /* It is in clock ticks since boot, as /proc/PID/stat has it. */
} nt_identity;

#define NT_IDENTITY_KEY_SIZE (NT_BOOT_ID_SIZE + 2 * sizeof("/18446744073709551615"))

/* An identity has padding, so it is not its own key. This makes one, which begins with "=". */
nt_span nt_identity_key(const nt_identity *identity, char room[NT_IDENTITY_KEY_SIZE]);

/*
 * An active state is a recorder event that is still in force, such as an Attach. Each new file
 * repeats it.
 */
typedef struct nt_active_state {
    nt_metadata *metadata;
    nt_buf payload;
    char *session;
} nt_active_state;

typedef struct nt_process {
    size_t refs;
    uint64_t serial; /* It is unique within the merger. */
    nt_identity identity;
    uint64_t local_pid;   /* This is its pid in its own PID namespace, or zero in the host's. */
    bool live;            /* The daemon describes it, so what its streams say does not count. */
    bool named_by_kernel; /* A command line would give a better name, as for "dotnet Shop.dll". */
    int64_t files_end;    /* The files read so far that hold it reach this time. Zero if unknown. */

    /* They follow its Attach and Relabel events, and change once the consumer has seen one. */
    nt_process_labels labels;
    char *place; /* A list sets this if others of its name run elsewhere. See place.h. */

    /* Each is NULL if unknown, and text from a traced process. See nt_process_set(). */
    char *host;
    char *arguments; /* They follow the name in ProcessInfo's command line. */
    char *os;
    char *architecture;

    nt_symbols symbols;
    NT_ARRAY(nt_active_state) active_states;

    nt_map threads; /* They are kept by local_tid, and remove themselves. */
    nt_dict *registry;
    struct nt_process **registration;
} nt_process;

typedef struct nt_thread {
    size_t refs;
    nt_hold hold;
    nt_process *process;
    uint64_t local_tid; /* The process knows it by this id. Zero means the process as a whole. */
    uint64_t tid;       /* This is the host's id, or zero if that is unknown. */
    char *name;         /* It is NULL if unknown. */
} nt_thread;

/*
 * Finds the process stored in `registry` under `key`, or makes it. Returns NULL when out of memory.
 */
nt_process *nt_process_obtain(nt_dict *registry, nt_span key, nt_name_pool *pool);
nt_process *nt_process_ref(nt_process *process);
void nt_process_unref(nt_process *process);

/* Replaces one of a process's or a thread's strings by a cleaned, bounded copy of `text`. */
int nt_process_set(char **member, nt_span text);

/* The label of its service, or an empty string. */
static inline const char *nt_process_name(const nt_process *process) {
    return nt_process_labels_get(&process->labels, NT_PROCESS_SERVICE);
}

/* Appends the name and any place, which are not escaped. */
void nt_process_put_title(nt_buf *out, const nt_process *process);

/*
 * Learns the name, arguments and platform from an event that nt_role_names_process(), unless they
 * are known.
 */
int nt_process_take_info(nt_process *process, nt_role role, nt_span payload);

/* Keeps `labels` and `active_states` up to date with one of the process's recorder events. */
int nt_process_take_recorder_event(nt_process *process, nt_metadata *metadata, nt_span payload);

/* Returns whether this recorder event only repeats an active state. */
bool nt_process_is_active_state(const nt_process *process, const nt_metadata *metadata,
                                nt_span payload);

/* Finds or makes a thread, and returns a new reference. Returns NULL when out of memory. */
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

/* Returns the id to show, which is the host's where that is known. */
static inline uint64_t nt_thread_id(const nt_thread *thread) {
    return thread->tid ? thread->tid : thread->local_tid;
}
