/*
 * Adds up what the analysis stage publishes into the rows of a file's summary
 * (lib/store/summary.h): for each service and ten seconds, what happened and what was being
 * recorded. It lasts across files.
 *
 * After it has run out of memory, the rows are incomplete until they are next cleared.
 */
#pragma once

#include "lib/analysis/analysis.h"
#include "lib/analysis/stacks.h"
#include "lib/store/summary.h"

/* It must not move. */
typedef struct nt_summarizer {
    nt_subscriber subscriber;
    const nt_analysis *analysis;
    bool discarding; /* The owner sets this while the records are not going into a file. */
    nt_dict rows;
    nt_dict methods;  /* This is the set of names that the rows point to. */
    nt_stacks stacks; /* This only spares naming the same stacks again, so it is emptied at will. */
    size_t slot_bytes;
    size_t part_bytes;   /* The rows hold this much for their routes and dependencies. */
    uint64_t generation; /* It changes when the rows are cleared. */
    int64_t time;        /* This is the newest so far. */
    int status;
    nt_buf key;
} nt_summarizer;

/* Subscribes to `analysis`, which must be released first. The merger must be released later. */
void nt_summarizer_init(nt_summarizer *summarizer, nt_analysis *analysis);
void nt_summarizer_deinit(nt_summarizer *summarizer);

/* The file now says that this many events of `process` were discarded. */
void nt_summarizer_discarded(nt_summarizer *summarizer, const nt_process *process, uint64_t count);

/* Appends the rows by time and service, and clears them. Advance or finish the stage first. */
int nt_summarizer_write(nt_summarizer *summarizer, const nt_summary_source *source, nt_buf *out);

void nt_summarizer_clear(nt_summarizer *summarizer);

/* Returns about how many bytes the rows hold. */
size_t nt_summarizer_memory(const nt_summarizer *summarizer);
