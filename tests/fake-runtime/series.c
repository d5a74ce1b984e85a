/*
 * Test-Fake/Numbered(number), counting from 0 in each session. Threads take turns by the block.
 * An event's stack is one of two, by whether its number is even or odd.
 */
#include <unistd.h>

#include "lib/base/clock.h"
#include "tests/fake-runtime/fake.h"

#define METADATA_ID 1
#define EVENT_ID 1

#define STACK_COUNT 2
#define STACK_DEPTH 8
#define FIRST_ADDRESS UINT64_C(0x7f0000001000)

/* Near the real runtime's: blocks of up to 100 KB, sent in batches. */
#define BLOCK_EVENTS 8000
#define BATCH_INTERVAL (50 * NT_MILLISECOND)

typedef struct series {
    session *session;
    uint64_t sent;
    uint64_t blocks;
    uint32_t *sequences; /* the last one, by thread */
    int64_t time;        /* no event so far is later */
} series;

static void put_stacks(session *s) {
    size_t mark = stream_begin_block(s, nt_span_of("StackBlock"));

    nt_buf_put_u32(&s->out, 1); /* the first id */
    nt_buf_put_u32(&s->out, STACK_COUNT);
    for (uint64_t stack = 0; stack < STACK_COUNT; stack++) {
        nt_buf_put_u32(&s->out, STACK_DEPTH * sizeof(uint64_t));
        for (uint64_t frame = 0; frame < STACK_DEPTH; frame++)
            nt_buf_put_u64(&s->out, FIRST_ADDRESS + (frame << 8) + stack);
    }
    stream_end_block(s, mark);
}

/* Made-up threads get ids above any real one, and apart from those of other fake processes. */
static uint64_t thread_id(const series *run, uint64_t thread) {
    const uint64_t pid_max = 1 << 22;

    return pid_max + (uint64_t)getpid() * run->session->options->threads + thread;
}

/* All but the payload of a block's first event, from which the others differ little. */
static void put_first_header(series *run, uint64_t thread) {
    nt_buf *out = &run->session->out;

    nt_buf_put_u8(out, EVENT_HAS_METADATA | EVENT_HAS_CAPTURE | EVENT_HAS_THREAD | EVENT_HAS_STACK |
                           EVENT_IS_SORTED | EVENT_HAS_SIZE);
    nt_buf_put_varuint(out, METADATA_ID);
    nt_buf_put_varuint(out, run->sequences[thread]);
    nt_buf_put_varuint(out, thread_id(run, thread));
    nt_buf_put_varuint(out, thread % 2); /* processor */
    nt_buf_put_varuint(out, thread_id(run, thread));
    nt_buf_put_varuint(out, 1 + run->sent % STACK_COUNT);
    nt_buf_put_varuint(out, (uint64_t)run->time);
    nt_buf_put_varuint(out, sizeof(run->sent));
}

/* Spreads `count` events over the time since the last block. */
static void put_events(series *run, uint64_t count) {
    session *s = run->session;
    uint64_t thread = run->blocks++ % s->options->threads;
    int64_t step = (fake_now() - run->time) / (int64_t)count;
    int64_t last = run->time + step * (int64_t)count;
    size_t mark = stream_begin_block(s, nt_span_of("EventBlock"));

    run->time += step;
    stream_put_range(s, run->time, last);
    put_first_header(run, thread);
    nt_buf_put_u64(&s->out, run->sent++);
    for (uint64_t i = 1; i < count; i++) {
        nt_buf_put_u8(&s->out, EVENT_HAS_STACK);
        nt_buf_put_u8(&s->out, (uint8_t)(1 + run->sent % STACK_COUNT));
        nt_buf_put_varuint(&s->out, (uint64_t)step);
        nt_buf_put_u64(&s->out, run->sent++);
    }
    stream_end_block(s, mark);
    run->sequences[thread] += (uint32_t)count;
    run->time = last;
}

static uint64_t events_due(const options *o, int64_t elapsed) {
    uint64_t due = (uint64_t)((double)o->rate * (double)elapsed / NT_SECOND);

    return o->rate == 0 ? o->count : NT_MIN(due, o->count);
}

void series_send(session *s) {
    const options *o = s->options;
    int64_t start = fake_now();
    series run = {.session = s, .sequences = calloc(o->threads, sizeof(uint32_t)), .time = start};
    uint64_t due = 0;
    uint64_t delivered = 0; /* in blocks that the socket took whole */

    if (!run.sequences)
        fake_die("out of memory");
    forge_metadata(s, (forged_metadata){METADATA_ID, SERIES_PROVIDER, EVENT_ID, "Numbered",
                                        .field = "number"});
    put_stacks(s);
    while (session_flush(s) && run.sent < o->count) {
        delivered = run.sent;
        if (run.sent < due)
            put_events(&run, NT_MIN(due - run.sent, BLOCK_EVENTS));
        else if (o->rate == 0 || session_sleep_until(s, fake_now() + BATCH_INTERVAL))
            due = events_due(o, fake_now() - start);
    }
    free(run.sequences);
    session_report("sent", s->broken ? delivered : run.sent);
    if (run.sent == o->count)
        faults_strike(s, FAULT_AFTER_SERIES);
}
