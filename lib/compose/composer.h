/*
 * Turns the merger's records into NetTrace v6 files that each stand alone, in the form that
 * Microsoft's readers need (docs/file-format.md has the reasons):
 *
 *  - process and thread ids are unique within a file, and sequence numbers start at 1;
 *  - a process is introduced ahead of its first event: its name, runtime and standing story;
 *  - the methods that stacks touch are named ahead of their use, and again at the end;
 *  - a late event is written at the last time written, with its true time in a label.
 *
 * Incoming events that only do such bookkeeping are left out. One composer writes file after file
 * for one merger, whose objects' marks it owns, and must be freed before that merger.
 *
 * The only error is -ENOMEM. It spoils the rest of the file: abandon it, and begin another.
 */
#pragma once

#include "lib/merge/record.h"
#include "lib/nettrace/header.h"

typedef struct nt_composer nt_composer;

/* A good amount to flush at: large enough to write cheaply, small enough to stay in the cache. */
#define NT_COMPOSER_BLOCK_SIZE (128 * NT_KIB)

/* NULL when out of memory. */
nt_composer *nt_composer_new(void);
void nt_composer_free(nt_composer *composer);

/* The header's clock should be that of the first record. Its pairs are written as they are. */
int nt_composer_begin(nt_composer *composer, const nt_header *header);

int nt_composer_add(nt_composer *composer, const nt_record *record);

/* Says who `process` is and what is being recorded of it, even if it stays silent. */
int nt_composer_introduce(nt_composer *composer, nt_process *process);

/* Writes a story event now, bypassing the merger, so not one that stands. */
int nt_composer_tell(nt_composer *composer, nt_process *process, const nt_story *story);

/* Writes a story event that the merger gave out earlier, when no file could take it. */
int nt_composer_retell(nt_composer *composer, const nt_record *record);

/* Whether the file may still need the symbols of `process`. */
bool nt_composer_holds(const nt_composer *composer, const nt_process *process);

/* Counts events of `process` that were lost after they had reached us. */
int nt_composer_lose(nt_composer *composer, nt_process *process, uint64_t count);

/* The process's symbols have been refreshed: names the addresses that were waiting for that. */
int nt_composer_catch_up(nt_composer *composer, nt_process *process);

/* Whether the file has no event yet. Readers refuse such a file. */
bool nt_composer_empty(const nt_composer *composer);

/* Bytes that the next flush would give. */
size_t nt_composer_buffered(const nt_composer *composer);

/*
 * At least as large as the file would be if it ended now. Names that are learned after their use
 * count from the next nt_composer_catch_up().
 */
uint64_t nt_composer_size(const nt_composer *composer);

/* Records that were late, in all files so far. */
uint64_t nt_composer_late(const nt_composer *composer);

/*
 * Returns whole blocks that hold all events and losses so far, or NULL on error. The caller
 * empties the buffer, or takes its memory and leaves it zeroed. What has been flushed becomes a
 * valid file by adding four zero bytes.
 */
nt_buf *nt_composer_flush(nt_composer *composer);

/* Writes the end of the file, for one last flush. */
int nt_composer_end(nt_composer *composer);

/* Forgets the file, finished or not, and drops the references that it held. */
void nt_composer_reset(nt_composer *composer);
