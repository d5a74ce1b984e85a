/* To add a fault, write its function and give it a row. */
#include <signal.h>

#include "lib/base/clock.h"
#include "tests/fake-runtime/fake.h"

#define TORN_BLOCK_SIZE 1000
#define SIGNAL_POLL (10 * NT_MILLISECOND)

static atomic_bool released;

static void release(int signal_number NT_UNUSED) {
    released = true;
}

void faults_init(void) {
    signal(SIGUSR1, release);
}

void faults_strike(session *s) {
    while (s->options->on_signal && !released)
        if (!session_sleep_until(s, fake_now() + SIGNAL_POLL))
            return;
    s->options->fault->strike(s);
}

static void send_garbage(session *s) {
    nt_buf_put_text(&s->out, "These bytes are no NetTrace object, and never will be one.");
    session_flush(s);
}

static void send_half_a_block(session *s) {
    static const uint8_t body[TORN_BLOCK_SIZE];
    size_t mark = stream_begin_block(s, nt_span_of("EventBlock"));

    stream_put_range(s, fake_now(), fake_now());
    nt_buf_put(&s->out, body, sizeof(body));
    stream_end_block(s, mark);
    if (!s->out.failed)
        s->out.size -= sizeof(body) / 2;
    session_flush(s);
}

static void hang_up(session *s) {
    send_half_a_block(s);
    s->broken = true;
}

static void die(session *s) {
    send_half_a_block(s);
    raise(SIGKILL);
}

const fault faults[] = {
    {"garbage", "send bytes that mean nothing, and keep the stream open", send_garbage},
    {"hang-up", "close the stream in the middle of a block", hang_up},
    {"die", "be killed in the middle of a block", die},
    {0},
};
