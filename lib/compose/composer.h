/*
 * Turns the merger's records into NetTrace v6 files that each stand alone, in the form that
 * Microsoft's readers need (docs/file-format.md describes it):
 *
 *  - process and thread ids are unique within a file, and sequence numbers start at 1;
 *  - a process is introduced ahead of its first event: its name, runtime and active state;
 *  - the methods that stacks touch are named ahead of their use, and again at the end;
 *  - a late event is written at the last time written, with its true time in a label.
 *
 * Incoming events that only do such bookkeeping are left out. One composer writes file after file
 * for one merger, and must be freed before that merger.
 *
 * The only error is -ENOMEM. It spoils the rest of the file: abandon it, and begin another.
 */
#pragma once

#include "lib/merge/record.h"
#include "lib/nettrace/header.h"

typedef struct nt_composer nt_composer;

/* This is a good amount to flush at: large enough to write cheaply, small enough for the cache. */
#define NT_COMPOSER_BLOCK_SIZE (128 * NT_KIB)

/* Returns NULL when out of memory. */
nt_composer *nt_composer_new(void);
void nt_composer_free(nt_composer *composer);

/*
 * From the next file on, it leaves out the events of Universal.Events and Universal.System, and the
 * recorder events that say that CPU samples are being recorded. Native frames then have no names.
 */
void nt_composer_omit_cpu_samples(nt_composer *composer);

/* Returns how many events of Universal.Events it has left out of this file. */
uint64_t nt_composer_omitted(const nt_composer *composer);

/* The header's clock should be that of the first record. Its pairs are written as they are. */
int nt_composer_begin(nt_composer *composer, const nt_header *header);

int nt_composer_add(nt_composer *composer, const nt_record *record);

/* Says who `process` is and what is being recorded of it, even if it stays silent. */
int nt_composer_introduce(nt_composer *composer, nt_process *process);

/*
 * Writes a recorder event now, past the merger, so it must not be one that becomes an active state.
 */
int nt_composer_emit(nt_composer *composer, nt_process *process, const nt_recorder_event *event);

/* Writes a recorder event that the merger gave out earlier, when no file could take it. */
int nt_composer_emit_record(nt_composer *composer, const nt_record *record);

/* Returns whether the file may still need the symbols of `process`. */
bool nt_composer_holds(const nt_composer *composer, const nt_process *process);

/* Counts events of `process` that were lost after they had reached us. */
int nt_composer_lose(nt_composer *composer, nt_process *process, uint64_t count);

/*
 * Names the addresses that came before their names. Call it when the process's symbols have grown.
 */
int nt_composer_catch_up(nt_composer *composer, nt_process *process);

/* Returns whether the file has no event yet. Readers refuse such a file. */
bool nt_composer_empty(const nt_composer *composer);

/* Returns how many bytes the next flush would give. */
size_t nt_composer_buffered(const nt_composer *composer);

/*
 * Returns at least the size that the file would have if it ended now. Names that are learned after
 * their use count from the next nt_composer_catch_up().
 */
uint64_t nt_composer_size(const nt_composer *composer);

/* Returns how many records have been late, in all files so far. */
uint64_t nt_composer_late(const nt_composer *composer);

/*
 * Returns whole blocks that hold all events and losses so far, or NULL on error. The caller
 * empties the buffer, or takes its memory and leaves it zeroed. What has been flushed becomes a
 * valid file by adding four zero bytes.
 */
nt_buf *nt_composer_flush(nt_composer *composer);

/* The file holds everything up to `time`, which its end will say. */
void nt_composer_advance(nt_composer *composer, int64_t time);

/* Writes the end of the file, for one last flush. */
int nt_composer_end(nt_composer *composer);

/* Forgets the file, finished or not, and drops the references that it held. */
void nt_composer_reset(nt_composer *composer);
