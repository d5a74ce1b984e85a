/* Checks on traces, and on what is made of them. */
#pragma once

#include "lib/compose/composer.h"
#include "lib/export/export.h"
#include "lib/store/reader.h"

/* Only EventSources' events are counted: the merger consumes, and adds, some of the others. */
typedef struct trace_counts {
    uint64_t events;
    uint64_t lost;
    bool whole; /* the parser accepted all of the trace */
} trace_counts;

/* What the parser alone finds in any bytes, up to the first damage. */
trace_counts trace_parse(nt_span bytes);

/* Requires a trace that `nettrace verify` accepts. */
trace_counts trace_verify(nt_span bytes);

/* A file that is composed of records. It must not move. */
typedef struct trace_output {
    nt_composer *composer;
    nt_buf file;
    uint64_t records;
    trace_counts counts;
} trace_output;

void trace_output_init(trace_output *output, const nt_header *header);

/* For an nt_consumer whose context is the output. */
int trace_output_take(void *context, const nt_record *record, nt_error *error);

/* Requires a valid file with every event and loss that went in, and frees it. */
void trace_output_finish(trace_output *output);

/* Converts the files, and requires output that is well-formed for `format`. */
void trace_export(const nt_paths *paths, const nt_export_format *format, nt_weight weight);
