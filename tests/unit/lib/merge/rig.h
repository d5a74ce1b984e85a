/* The daemon's pipeline and that of `nettrace merge`, from made-up streams to a verified file. */
#pragma once

#include "lib/compose/composer.h"
#include "lib/merge/stream-source.h"
#include "tests/unit/lib/nettrace/heard.h"
#include "tests/unit/lib/nettrace/stream.h"

#define RIG_APP "App"
#define RIG_BOOT_ID "0a1b2c3d-0000-4000-8000-000000000001"

/* The metadata ids that rig_stream_begin() defines. */
enum {
    RIG_EVENT = 1, /* event 1 of RIG_APP */
    RIG_LOAD,
    RIG_UNLOAD,
    RIG_EXCEPTION,
    RIG_RUNDOWN_METHOD,
    RIG_RUNDOWN_MODULE,
    RIG_PROCESS_INFO,
    RIG_FREE_ID,
};

typedef struct rig {
    nt_merger merger;
    nt_composer *composer;
    NT_ARRAY(nt_stream_source *) sources;
    NT_ARRAY(nt_process *) processes;
    NT_ARRAY(nt_buf) files; /* those that are finished */
    nt_buf open;            /* what has been flushed of the next */
    heard last;             /* the contents of the last finished or merged file */
    nt_error error;
} rig;

/* The rig must not move afterwards. Its time zero is STREAM_UTC. */
void rig_init(rig *it);
void rig_deinit(rig *it);

/* The rig owns these. */
nt_process *rig_process(rig *it, uint64_t pid, uint64_t start_time, const char *name);
nt_stream_source *rig_source(rig *it, nt_stream_source_options options);

void rig_stream_begin(stream *out);

/* Adds a RIG_EVENT. */
void rig_add(stream *out, uint64_t thread, int64_t ticks);

/* Feeds the source all that it has not had yet of the stream. */
int rig_send(rig *it, nt_stream_source *source, stream *from);

/* Sends a whole stream as a new session of `process`. */
void rig_record(rig *it, nt_process *process, stream *from);

void rig_emit(rig *it, nt_process *process, int64_t time, nt_recorder_event event);
void rig_release(rig *it, int64_t until);
void rig_flush(rig *it);

/* Releases records up to `until`, finishes the file within its estimate, and begins the next. */
void rig_rotate(rig *it, int64_t until);

/* Merges files as the command does. Unless it is negative, that many allocations succeed. */
int rig_try_merge(const nt_buf *files, size_t count, long allocations, nt_buf *merged);

/* The same, into one more finished file. */
void rig_merge(rig *it, const nt_buf *files, size_t count);
