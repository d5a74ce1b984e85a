/*
 * Reads any number of trace files as one stream of records, ordered by true time, in bounded
 * memory. It is the daemon's pipeline, fed from files.
 *
 * Each file is prescanned first, and is opened only when the merge reaches its time. It is then
 * read twice: for the names that come after their use, as in dotnet-trace's files, and for its
 * events. The timeline is that of the earliest file. Others join it by their ticks if they share
 * its clock, and otherwise by UTC.
 *
 * Files outside the selection's times are left unread where their names show that (relevance.h),
 * and otherwise are only prescanned.
 *
 * A damaged file gives the events before the damage and a warning, and the others are read on.
 */
#pragma once

#include "lib/merge/merger.h"
#include "lib/merge/selection.h"
#include "lib/merge/unmatched.h"
#include "lib/store/input.h"
#include "lib/store/paths.h"

typedef struct nt_reader nt_reader;

typedef struct nt_reader_options {
    const nt_selection *selection; /* It is borrowed. NULL selects everything. */
    void (*warn)(void *context, const char *path, const nt_error *error);
    /* If set, this is called at the end of the run when a name in the selection matched nothing. */
    void (*unmatched)(void *context, const nt_unmatched *unmatched);
    void *context;
    nt_progress progress; /* Its advances add up to about the size of the files. */
} nt_reader_options;

/* Borrows `paths`. Fails if none of them is a trace, but not if none is in the selection. */
int nt_reader_open(nt_reader **out, const nt_paths *paths, const nt_reader_options *options,
                   nt_error *error);

/* Takes NULL. The consumer must have dropped its references on processes and threads. */
void nt_reader_free(nt_reader *reader);

/* The timeline's clock at its start, or at the selection's if that is later, and the pairs that all
 * files share. Pointers in records are always 64 bits wide. */
const nt_header *nt_reader_header(const nt_reader *reader);

/* Call it only once. Fails with the consumer's error, or for lack of memory. */
int nt_reader_run(nt_reader *reader, nt_consumer consumer, nt_error *error);

const nt_selection *nt_reader_selection(const nt_reader *reader);

/* Returns the time up to which the files reach, or at which the run stopped if that is earlier. */
int64_t nt_reader_end(const nt_reader *reader);

/* Returns how many files it reads events from, and gives their size on disk. */
size_t nt_reader_files(const nt_reader *reader, uint64_t *bytes);

/* Returns whether any file was unreadable or damaged. */
bool nt_reader_damaged(const nt_reader *reader);
