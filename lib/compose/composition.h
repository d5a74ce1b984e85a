/*
 * One file that is being composed: its processes and threads with their ids, its sequence numbers,
 * and the events that it makes up itself. It is private to this folder. naming.c builds on it, and
 * composer.c on both.
 *
 * A window is the stretch between two sequence points. Thread, stack and label ids last for one.
 * Running out of memory sets `status`, after which nothing more is written.
 */
#pragma once

#include "lib/compose/metadata-ids.h"
#include "lib/merge/process.h"

/* A process, as it appears in this file. */
typedef struct nt_file_process {
    nt_process *process; /* This is NULL between its Detach and any later event. */
    uint64_t pid;
    nt_map tids;             /* Its threads' ids in the file are kept by local_tid. */
    nt_method_table touched; /* These methods have been named, and are still to be closed. */
    nt_mappings mappings;    /* These have been written, and have their ids in the file. */
    nt_map modules;          /* These have been written, each with a hash of its PDB's signature. */
    nt_dict locations;       /* So have those with these keys. */
    size_t locations_known;  /* The process knew this many when the file last caught up. */
    nt_map pending;          /* Each address that has no name yet has some bytes reserved. */
    bool may_reuse_addresses; /* A method has been closed before the file's end. */
    uint64_t late;
    int64_t longest_delay;
    uint64_t closing_size; /* This is its share of the file's, apart from its methods. */
} nt_file_process;

/* A thread, as it appears in this window. Its index in the file is its position plus one. */
typedef struct nt_file_thread {
    nt_thread *thread; /* This is NULL once its process has been dismissed. */
    nt_file_process *file_process;
    uint32_t sequence;
    bool unreported; /* It has lost events since it last wrote one. */
} nt_file_thread;

/* A label list that this window has defined, and a reference on the labels that it holds. */
typedef struct nt_label_list {
    nt_event_labels *labels;
    uint32_t id;
} nt_label_list;

#define NT_LABEL_LISTS_KEPT 256

typedef struct nt_composition {
    nt_writer writer;
    char *host;
    int64_t time; /* The last event was written at this time. */
    int status;
    bool omits_cpu_samples;
    uint64_t omitted;
    uint64_t late;
    uint64_t closing_size; /* Ending the file now would add at most this many bytes. */

    nt_dict processes; /* They are kept by the merger's key for each. */
    nt_map taken_pids, taken_tids;
    uint64_t substitutes;
    nt_metadata_ids metadata_ids;
    nt_map own_metadata;      /* This describes the events that the file makes up. */
    uint64_t universal_ids;   /* It has given this many to mappings, their metadata and symbols. */
    nt_dict mapping_metadata; /* Each that has been written has its id, by its two texts. */
    nt_buf row, payload;      /* These are scratch space. */

    /* The rest starts afresh with each window. */
    uint64_t window_start;       /* The file had this size when the window began. */
    uint64_t window_definitions; /* The next window would have to repeat this many bytes. */
    NT_ARRAY(nt_file_thread) threads;
    size_t unreported; /* This many of the threads have unreported losses. */
    nt_side_table thread_indexes, stack_ids;
    nt_dict sampled_stacks; /* CPU samples' stacks have their ids here too, by their frames. */
    nt_label_list label_lists[NT_LABEL_LISTS_KEPT]; /* Each recent list is at its hash. */
} nt_composition;

/* Apart from `omits_cpu_samples`, `file` must be zeroed, as nt_composition_deinit() leaves it. */
void nt_composition_begin(nt_composition *file, const nt_header *header);
void nt_composition_deinit(nt_composition *file);

/* Notes that memory ran out unless `ok`, and returns `ok`. */
static inline bool nt_composition_require(nt_composition *file, bool ok) {
    if (NT_UNLIKELY(!ok))
        file->status = -ENOMEM;
    return ok;
}

/* Returns how many bytes have been written, whether or not they have been flushed. */
static inline uint64_t nt_composition_size(const nt_composition *file) {
    return file->writer.flushed + nt_writer_pending(&file->writer);
}

/* Writes a sequence point, which reports the losses that no event has shown yet. */
void nt_composition_end_window(nt_composition *file);

/* Returns whether this recorder event is about CPU samples that the file leaves out. */
bool nt_composition_omits(nt_composition *file, const nt_process *process,
                          const nt_metadata *metadata, nt_span payload);

/* Finds the process, and introduces it if it is new. Returns NULL when out of memory. */
nt_file_process *nt_composition_process(nt_composition *file, nt_process *process);

/* Returns NULL unless the process has been introduced, and not dismissed since. */
nt_file_process *nt_composition_find(const nt_composition *file, const nt_process *process);

/* Drops the file's references on the process and its threads. If it returns, it keeps its ids. */
void nt_composition_dismiss(nt_composition *file, nt_file_process *file_process);

/* Reserves room for the events that the process writes when it is finished, in whichever window. */
void nt_composition_reserve_closing(nt_composition *file, nt_file_process *file_process);

/* This is the slow path of nt_composition_thread(). */
uint32_t nt_composition_add_thread(nt_composition *file, nt_thread *thread);

/* Returns the thread's index, and first defines its row if need be. It is 0 when out of memory. */
static NT_ALWAYS_INLINE uint32_t nt_composition_thread(nt_composition *file, nt_thread *thread) {
    const nt_side_entry *entry = nt_side_table_find(&file->thread_indexes, thread);

    return NT_LIKELY(entry && entry->number) ? (uint32_t)entry->number
                                             : nt_composition_add_thread(file, thread);
}

/* Returns the id of the metadata, and first defines it if need be. It is 0 when out of memory. */
static NT_ALWAYS_INLINE uint32_t nt_composition_metadata(nt_composition *file,
                                                         nt_metadata *metadata) {
    const nt_side_entry *entry = nt_side_table_find(&file->metadata_ids.by_object, metadata);

    if (NT_LIKELY(entry))
        return (uint32_t)entry->number;

    uint32_t id = nt_metadata_ids_define(&file->metadata_ids, &file->writer, metadata);
    nt_composition_require(file, id);
    return id;
}

/* Gives the event its time and its sequence number, and writes it. */
static NT_ALWAYS_INLINE void nt_composition_write(nt_composition *file, nt_writer_event *event,
                                                  const void *payload) {
    if (NT_UNLIKELY(file->status < 0))
        return;

    nt_file_thread *capture = &file->threads.items[event->capture - 1];
    if (NT_UNLIKELY(capture->unreported)) {
        capture->unreported = false;
        file->unreported--;
    }
    event->sequence = ++capture->sequence;
    event->time = file->time;
    nt_writer_add_event(&file->writer, event, payload);
}

/*
 * These write an event on the process's own row, at the last time written. The first takes its
 * payload from `file->payload`, and clears that.
 */
void nt_composition_write_role(nt_composition *file, nt_process *process, nt_role role,
                               uint8_t version);
void nt_composition_write_recorder_event(nt_composition *file, nt_process *process,
                                         const nt_recorder_event *event);
