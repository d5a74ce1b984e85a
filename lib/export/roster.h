/*
 * The processes and threads that an export has met, each with an id that is unique in the output:
 * its own where that is free, else a substitute above NT_ID_LIMIT. Entries outlast the merger's
 * objects and hold no reference on them, so a process's method table goes with its last file.
 *
 * A format keeps its own state in an entry by making the entry the first member of a larger struct.
 */
#pragma once

#include "lib/analysis/tracker.h"

typedef struct nt_roster_process {
    uint32_t id;
    uint64_t pid;
    char *name;            /* never empty, and text from a traced process */
    uint32_t first_thread; /* the position of the one by which it appeared */
    nt_map threads;
    nt_tracker tracker;
} nt_roster_process;

typedef struct nt_roster_thread {
    uint32_t id;       /* also for the thread that stands for the whole process */
    uint64_t tid;      /* zero for that one */
    uint32_t position; /* in `threads` */
    nt_roster_process *process;
    char *name; /* NULL if unknown, and text from a traced process */
} nt_roster_thread;

typedef struct nt_roster {
    size_t process_size, thread_size;
    nt_dict processes;
    NT_ARRAY(nt_roster_thread *) threads; /* in order of appearance */
    nt_map taken_pids, taken_tids;
    uint32_t substitutes;
} nt_roster;

/* The sizes of the format's entries, or zero. */
void nt_roster_init(nt_roster *roster, size_t process_size, size_t thread_size);
void nt_roster_deinit(nt_roster *roster);

nt_roster_thread *nt_roster_add(nt_roster *roster, nt_thread *thread);

/* Finds the entry, or makes one whose extension is zeroed. NULL when out of memory. */
static inline nt_roster_thread *nt_roster_find(nt_roster *roster, nt_thread *thread) {
    if (NT_LIKELY(thread->mark.epoch == (uintptr_t)roster))
        return roster->threads.items[thread->mark.id];
    return nt_roster_add(roster, thread);
}

/* Appends what a viewer calls the thread, such as "Thread 4242 (Kestrel)". Not escaped. */
void nt_roster_put_thread(nt_buf *out, const nt_roster_thread *thread);

/* A thread id that no thread has or will get, for a track of the format's own. */
uint32_t nt_roster_spare_id(nt_roster *roster);

/* The process that appeared after `process`, the first for NULL, or NULL at the end. */
static inline nt_roster_process *nt_roster_next(const nt_roster *roster,
                                                const nt_roster_process *process) {
    return nt_dict_next(&roster->processes, process);
}
