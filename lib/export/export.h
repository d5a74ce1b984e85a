/*
 * Turns the merger's records into the formats of other tools. docs/export.md describes them.
 *
 * An export is the only consumer of its merger, whose objects' marks it owns, and must be freed
 * before that merger. It streams: its memory follows the number of distinct threads, event types
 * and stacks, and not the number of events.
 *
 * Any error is final and leaves the output unfinished. Besides -ENOMEM and the errors of `write`:
 *   -ENODATA  the records hold nothing that this format can show
 *   -EINVAL   they hold more than it can, such as two processes for nettrace-v5
 */
#pragma once

#include "lib/merge/record.h"
#include "lib/nettrace/header.h"

typedef struct nt_export nt_export;

typedef struct nt_export_format {
    const char *name;
    bool folder; /* of several files */
    bool binary;
    bool profile;    /* shows stacks by their weight, and no events */
    bool with_story; /* wants the story of the selected processes, as in nt_selection */
    const struct nt_exporter *exporter;
} nt_export_format;

/* What the stacks of a profile are weighed by. */
typedef enum nt_weight {
    NT_WEIGHT_DEFAULT, /* all of them where the format can hold several, else thread time */
    NT_WEIGHT_THREAD_TIME,
    NT_WEIGHT_ALLOCATIONS,
    NT_WEIGHT_CONTENTION,
    NT_WEIGHT_EXCEPTIONS,
    NT_WEIGHTS,
} nt_weight;

typedef struct nt_export_options {
    const nt_header *header; /* of the records' timeline; borrowed until the export is freed */
    nt_weight weight;
    size_t runs_max; /* how many changes of stack speedscope keeps in order; zero for its default */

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
    uint64_t moved; /* late events that the format could not keep at their true time */
    uint64_t frames, unnamed_frames; /* of a profile */
    bool unordered;                  /* a profile had too many samples to keep their order */
} nt_export_counts;

/* Ends with a row whose name is NULL. */
extern const nt_export_format nt_export_formats[];

/* NULL if there is none of that name. */
const nt_export_format *nt_export_format_find(const char *name);

/* Such as "thread-time". NT_WEIGHT_DEFAULT has none. */
const char *nt_weight_name(nt_weight weight);

/* NULL when out of memory. */
nt_export *nt_export_new(const nt_export_format *format, const nt_export_options *options);

/* Takes NULL. */
void nt_export_free(nt_export *export);

nt_consumer nt_export_consumer(nt_export *export);

/* Writes the rest, after the last record. */
int nt_export_finish(nt_export *export, nt_error *error);

const nt_export_counts *nt_export_count(const nt_export *export);
