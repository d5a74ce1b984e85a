/*
 * Adds up one file's records into the rows of its summary (lib/store/summary.h): for each service
 * and ten seconds, what happened and what was being listened to. It lasts across files, so that a
 * pause that spans two is counted in the one where it ends.
 *
 * It uses nt_process.user, and holds each process until its Detach, or one that is not attached
 * until the rows are cleared. The only error is -ENOMEM, after which the rows are incomplete until
 * they are next cleared.
 */
#pragma once

#include "lib/merge/record.h"
#include "lib/store/summary.h"

typedef struct nt_summarizer {
    nt_clock clock; /* from the records' timeline to UTC; the owner sets it for each file */
    nt_list subjects;
    nt_dict rows;
    int64_t time; /* the newest so far */
    int status;
    nt_buf scratch;
} nt_summarizer;

/* It must not move afterwards. */
void nt_summarizer_init(nt_summarizer *summarizer);
void nt_summarizer_deinit(nt_summarizer *summarizer);

/* A record that went into the file. */
void nt_summarizer_take(nt_summarizer *summarizer, const nt_record *record);

/* A record that did not. Only what it says about the recording counts. */
void nt_summarizer_miss(nt_summarizer *summarizer, const nt_record *record);

/* The file now says that this many events of `process` were discarded. */
void nt_summarizer_discarded(nt_summarizer *summarizer, nt_process *process, uint64_t count);

/* Appends the rows up to the newest record, by time and service, and clears them. */
int nt_summarizer_write(nt_summarizer *summarizer, const nt_summary_source *source, nt_buf *out);

/* Clears the rows of a file that has failed. */
void nt_summarizer_clear(nt_summarizer *summarizer);
