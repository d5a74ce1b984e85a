/*
 * The one way into a merger. Whatever makes records has a source, from nt_merger_source(), and does
 * three things with it: pushes events, counts those that it lost, and promises that nothing older
 * than some time will follow. The merger's owner releases records up to the least watermark of the
 * sources that it waits for.
 *
 * A stream source (stream-source.h) is a source with a parser in front. One that makes its events
 * itself builds each record from nt_metadata_new(), nt_process_thread() and nt_stack_new(), for any
 * of the merger's processes. A source owns nothing, so it needs no release. The only error is
 * -ENOMEM.
 */
#pragma once

#include "lib/merge/queue.h"

typedef struct nt_source {
    nt_queue *queue;
    int64_t watermark; /* Nothing that it pushes from now on is older, late events aside. */
    uint64_t events;   /* It has pushed this many, not counting the hidden ones. */
    uint64_t lost;
    uint64_t bytes; /* The source's owner adds up the size of its input here. */
} nt_source;

/*
 * Queues an event. The payload is copied, and the queue takes its own references on the rest.
 * Events may come in any order, but runs of rising times cost the least.
 */
static NT_ALWAYS_INLINE int nt_source_push(nt_source *source, const nt_record *record) {
    source->events += !record->hidden;
    return nt_queue_push(source->queue, record);
}

/*
 * Says that `thread` lost `count` events at some time before `time`. Where the thread is unknown,
 * pass thread zero of the process; where that is unknown too, pass thread zero of the host.
 */
static inline int nt_source_lose(nt_source *source, nt_thread *thread, int64_t time,
                                 uint32_t count) {
    const nt_record record = {.time = time, .thread = thread, .capture = thread, .lost = count};

    source->lost += count;
    return nt_queue_push(source->queue, &record);
}

/* Raises the watermark to `time`. It never falls. */
static inline void nt_source_promise(nt_source *source, int64_t time) {
    source->watermark = NT_MAX(source->watermark, time);
}
