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
    char *name; /* It comes from a traced process, and is never empty. */
    nt_process_labels labels;
    char *place;           /* It is NULL unless nt_export_ids_tell_apart() has set it. */
    uint32_t first_thread; /* This is the position of the thread with which it appeared. */
    nt_map threads;
} nt_export_process;

typedef struct nt_export_thread {
    uint32_t id;  /* The thread that stands for the whole process has one too. */
    uint64_t tid; /* It is zero for that thread. */
    uint64_t local_tid;
    uint32_t position; /* This is its index in the ids' `threads`. */
    nt_export_process *process;
    char *name; /* It comes from a traced process, and is NULL if unknown. */
} nt_export_thread;

typedef struct nt_export_ids {
    size_t process_size, thread_size;
    nt_dict processes;
    NT_ARRAY(nt_export_thread *) threads; /* They are in order of appearance. */
    nt_side_table by_thread; /* An entry's revision is the serial of the thread's process. */
    nt_map taken_pids, taken_tids;
    uint32_t substitutes;
} nt_export_ids;

/* Takes the sizes of the format's own entries, or zero where it has none. */
void nt_export_ids_init(nt_export_ids *ids, size_t process_size, size_t thread_size);
void nt_export_ids_deinit(nt_export_ids *ids);

/* This is the slow path of nt_export_ids_find(). */
nt_export_thread *nt_export_ids_add(nt_export_ids *ids, nt_thread *thread);

/* Finds the entry, or makes one whose extension is zeroed. Returns NULL when out of memory. */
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

/* Appends the name and any place, unescaped. */
void nt_export_ids_put_process(nt_buf *out, const nt_export_process *process);

/* Appends what a viewer calls the thread, such as "Thread 4242 (Kestrel)", unescaped. */
void nt_export_ids_put_thread(nt_buf *out, const nt_export_thread *thread);

/* Returns a thread id that no thread has or will get, for a track of the format's own. */
uint32_t nt_export_ids_spare(nt_export_ids *ids);

/* Returns the process that appeared after `process`, the first for NULL, or NULL at the end. */
static inline nt_export_process *nt_export_ids_next(const nt_export_ids *ids,
                                                    const nt_export_process *process) {
    return nt_dict_next(&ids->processes, process);
}
