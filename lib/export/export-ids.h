/*
 * The processes and threads that an export has met, each with an id that is unique in the output:
 * its own where that is free, else a substitute above NT_ID_LIMIT. Entries outlast the merger's
 * objects and hold no reference on them, so a process's method table goes with its last file.
 *
 * A format keeps its own state in an entry by making the entry the first member of a larger struct.
 */
#pragma once

#include "lib/merge/process.h"

typedef struct nt_export_process {
    uint32_t id;
    uint64_t pid;
    char *name; /* never empty, and text from a traced process */
    nt_process_labels labels;
    char *place;           /* nt_export_ids_tell_apart() may set it */
    uint32_t first_thread; /* the position of the one by which it appeared */
    nt_map threads;
} nt_export_process;

typedef struct nt_export_thread {
    uint32_t id;  /* also for the thread that stands for the whole process */
    uint64_t tid; /* zero for that one */
    uint64_t local_tid;
    uint32_t position; /* in `threads` */
    nt_export_process *process;
    char *name; /* NULL if unknown, and text from a traced process */
} nt_export_thread;

typedef struct nt_export_ids {
    size_t process_size, thread_size;
    nt_dict processes;
    NT_ARRAY(nt_export_thread *) threads; /* in order of appearance */
    nt_side_table by_thread; /* An entry's revision is the serial of the thread's process. */
    nt_map taken_pids, taken_tids;
    uint32_t substitutes;
} nt_export_ids;

/* The sizes of the format's entries, or zero. */
void nt_export_ids_init(nt_export_ids *ids, size_t process_size, size_t thread_size);
void nt_export_ids_deinit(nt_export_ids *ids);

nt_export_thread *nt_export_ids_add(nt_export_ids *ids, nt_thread *thread);

/* Finds the entry, or makes one whose extension is zeroed. NULL when out of memory. */
static inline nt_export_thread *nt_export_ids_find(nt_export_ids *ids, nt_thread *thread) {
    const nt_side_entry *entry = nt_side_table_find(&ids->by_thread, thread);

    /* The table holds no reference, so the address may have passed to another thread. */
    if (NT_LIKELY(entry && entry->revision == thread->process->serial &&
                  ((nt_export_thread *)entry->pointer)->local_tid == thread->local_tid))
        return entry->pointer;
    return nt_export_ids_add(ids, thread);
}

/* Gives a place to each process that shares its name with one elsewhere. Fails with -ENOMEM. */
int nt_export_ids_tell_apart(nt_export_ids *ids);

/* Appends the name and any place. Not escaped. */
void nt_export_ids_put_process(nt_buf *out, const nt_export_process *process);

/* Appends what a viewer calls the thread, such as "Thread 4242 (Kestrel)". Not escaped. */
void nt_export_ids_put_thread(nt_buf *out, const nt_export_thread *thread);

/* A thread id that no thread has or will get, for a track of the format's own. */
uint32_t nt_export_ids_spare(nt_export_ids *ids);

/* The process that appeared after `process`, the first for NULL, or NULL at the end. */
static inline nt_export_process *nt_export_ids_next(const nt_export_ids *ids,
                                                    const nt_export_process *process) {
    return nt_dict_next(&ids->processes, process);
}
