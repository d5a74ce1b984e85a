/*
 * Reads any number of trace files as one stream of records, ordered by true time, in bounded
 * memory. It is the daemon's pipeline, fed from files.
 *
 * Each file is surveyed first, and is opened only when the merge reaches its time. It is then read
 * twice: for the names that come after their use, as in dotnet-trace's files, and for its events.
 * The timeline is that of the earliest file. Others join it by their ticks if they share its clock,
 * and otherwise by UTC.
 *
 * A damaged file gives the events before the damage and a warning, and the others are read on.
 */
#pragma once

#include "lib/merge/merger.h"
#include "lib/store/input.h"

typedef struct nt_reader nt_reader;

typedef struct nt_reader_options {
    void (*warn)(void *context, const char *path, const nt_error *error);
    void *context;
    nt_progress progress; /* adds up to about the size of the files */
} nt_reader_options;

/* Borrows `paths`. Fails if none of them is a trace. */
int nt_reader_open(nt_reader **out, const nt_paths *paths, const nt_reader_options *options,
                   nt_error *error);

/* Takes NULL. The consumer must have dropped its references on processes and threads. */
void nt_reader_free(nt_reader *reader);

/* The timeline's clock at its start, the records' pointer size, and the pairs all files share. */
const nt_header *nt_reader_header(const nt_reader *reader);

/* For its processes: nt_merger_next_process(). */
nt_merger *nt_reader_merger(nt_reader *reader);

/* Once only. Fails with the consumer's error, or for lack of memory. */
int nt_reader_run(nt_reader *reader, nt_consumer consumer, nt_error *error);

/* Whether any file was unreadable or damaged. */
bool nt_reader_damaged(const nt_reader *reader);
