/*
 * Turns the merger's records into the formats of other tools. docs/reading.md lists them.
 *
 * An export must be freed before its merger. It streams: its memory follows the number of distinct
 * threads, event types and stacks, and not the number of events.
 *
 * Any error is final and leaves the output unfinished. Besides -ENOMEM and the errors of `write`:
 *   -ENODATA  the records hold nothing that this format can show
 *   -EINVAL   they hold more than it can, such as two processes for nettrace-v5
 */
#pragma once

#include "lib/analysis/analysis.h"
#include "lib/nettrace/header.h"

typedef struct nt_export nt_export;

typedef struct nt_export_format {
    const char *name;
    bool folder; /* The output is a folder of several files. */
    bool binary;
    bool profile;      /* It shows stacks by their weight, and no events. */
    bool by_thread;    /* It keeps each thread's samples apart, unless told to merge them. */
    bool with_context; /* It needs nt_selection's `with_context`. */
    const struct nt_exporter *exporter;
} nt_export_format;

/* What the stacks of a profile are weighed by. */
typedef enum nt_weight {
    /* This is all weights if the format can hold several. Else it is thread time, or CPU time. */
    NT_WEIGHT_DEFAULT,
    NT_WEIGHT_THREAD_TIME,
    NT_WEIGHT_ALLOCATIONS,
    NT_WEIGHT_CONTENTION,
    NT_WEIGHT_EXCEPTIONS,
    NT_WEIGHT_CPU,
    NT_WEIGHTS,
} nt_weight;

typedef struct nt_export_options {
    const nt_header *header; /* It gives the records' clock, and must outlive the export. */
    nt_weight weight;
    bool merge_threads;
    size_t runs_max; /* speedscope keeps this many changes of stack in order, if it is not zero. */

    /*
     * Appends bytes to the output. `file` is NULL, or for a folder the name of a file in it, which
     * is made of ASCII letters, digits, '-' and '_' only.
     */
    int (*write)(void *context, const char *file, nt_span bytes, nt_error *error);
    void *context;
} nt_export_options;

/* What a person should know about the result, since not every format can say it. */
typedef struct nt_export_counts {
    uint64_t lost;
    uint64_t lost_samples; /* These are the kernel's, and count only if the output has such. */
    uint64_t moved;        /* The format could not keep these late events at their true time. */
    uint64_t omitted;      /* The format cannot hold these events of Universal.Events. */
    uint64_t frames, unnamed_frames; /* Only a profile counts these. */
    bool unordered;                  /* A profile had too many samples to keep their order. */
} nt_export_counts;

/* Ends with a row whose name is NULL. */
extern const nt_export_format nt_export_formats[];

/* Returns NULL if there is none of that name. */
const nt_export_format *nt_export_format_find(const char *name);

/* Returns a name such as "thread-time", or NULL for NT_WEIGHT_DEFAULT. */
const char *nt_weight_name(nt_weight weight);

/* Returns NULL when out of memory. */
nt_export *nt_export_new(const nt_export_format *format, const nt_export_options *options);

/* Takes NULL. */
void nt_export_free(nt_export *export);

/* Returns the stage that takes its records. */
nt_analysis *nt_export_analysis(nt_export *export);

/* Writes the rest, once the stage is finished. */
int nt_export_finish(nt_export *export, nt_error *error);

const nt_export_counts *nt_export_count(const nt_export *export);
