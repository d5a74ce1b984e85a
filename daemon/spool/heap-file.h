/*
 * Makes the file of one heap snapshot from its stream. It has a merger and a composer of its own,
 * so none of the stream comes near the trace. It reads no clock. Any failure is told to the sink.
 */
#pragma once

#include "conf/conf.h"
#include "daemon/spool/heap-sink.h"
#include "lib/analysis/heap-walk.h"
#include "lib/compose/composer.h"
#include "lib/merge/merger.h"

/* It must not move. */
struct heap_file {
    nt_merger merger; /* The stream's source feeds this, in the name of `process`. */
    nt_process *process;
    nt_composer *composer;
    struct heap_sink *sink;
    nt_heap_walk walk;
    uint64_t received; /* The stream has had this many bytes. */
    bool has_end_mark; /* Whoever reads the stream sets this. */
};

/*
 * Writes who `process` is, and then `begun`. `attach` lacks only the labels. Even after a failure
 * it needs heap_file_deinit().
 */
int heap_file_begin(struct heap_file *file, struct heap_sink *sink, const conf *config,
                    nt_clock clock, const nt_process *process, nt_recorder_event attach,
                    const nt_recorder_event *begun);

/* Writes what the stream's source has promised to be in order. */
void heap_file_advance(struct heap_file *file, const nt_source *source);

/* The stream has ended. Writes the rest of it, and returns whether that makes a whole snapshot. */
bool heap_file_drain(struct heap_file *file);

/* Writes the event that says how it has ended, and the end of the file. */
void heap_file_end(struct heap_file *file, const nt_recorder_event *ended, int64_t time);

/* The stream's source must have been freed. */
void heap_file_deinit(struct heap_file *file);
