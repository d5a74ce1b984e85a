/* To add a fault, write its function and give it a row. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "tests/fake-runtime/fake.h"

#define TORN_BLOCK_SIZE 1000
#define SIGNAL_POLL (10 * NT_MILLISECOND)
#define DRIP_MS 20

/* Clear of the series' ids. */
#define FORGED_ID 100
#define FORGED_THREAD (UINT64_C(1) << 30)

#define METHOD_LOAD_VERBOSE 143
#define METHOD_SIZE 16

/* What has no end goes out in batches, with a pause that leaves the machine to others. */
#define BATCH_SIZE (64 * NT_KIB)
#define BATCH_PAUSE (2 * NT_MILLISECOND)

static atomic_bool released;

static void release(int signal_number NT_UNUSED) {
    released = true;
}

void faults_init(void) {
    signal(SIGUSR1, release);
}

bool faults_strike(session *s, fault_stage stage) {
    const options *o = s->options;

    if (!o->fault || o->fault->stage != stage)
        return false;
    while (stage == FAULT_AFTER_SERIES && o->on_signal && !released)
        if (!session_sleep_until(s, fake_now() + SIGNAL_POLL))
            return true;
    o->fault->strike(s);
    return true;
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

/* Returns false once the collector has hung up. */
static bool linger(const session *s, int milliseconds) {
    return poll(&(struct pollfd){.fd = s->fd}, 1, milliseconds) <= 0;
}

static void stay_silent(session *s) {
    while (linger(s, -1))
        continue;
}

static void drip(session *s, nt_span opening) {
    for (size_t i = 0; linger(s, DRIP_MS); i++)
        if (write(s->fd, i < opening.size ? &opening.data[i] : (const uint8_t *)"", 1) < 0)
            break;
    s->broken = true;
}

static void drip_reply(session *s) {
    static const char header[] = "DOTNET_IPC_V1\0\xff\xff\xff\0\0";

    drip(s, (nt_span){(const uint8_t *)header, sizeof(header)});
}

static void drip_block(session *s) {
    size_t mark = stream_begin_block(s, nt_span_of("EventBlock"));

    nt_buf_patch(&s->out, mark, &(uint32_t){NT_MIB}, sizeof(uint32_t));
    drip(s, nt_buf_span(&s->out));
}

static void announce_huge_block(session *s) {
    size_t mark = stream_begin_block(s, nt_span_of("EventBlock"));

    nt_buf_patch(&s->out, mark, &(uint32_t){INT32_MAX}, sizeof(uint32_t));
    session_flush(s);
}

static void define(session *s, const char *provider, unsigned depth) {
    forge_metadata(s, (forged_metadata){FORGED_ID, provider, 2, "Forged", .depth = depth});
}

static void send_one(session *s, const char *provider, unsigned depth, int64_t ahead) {
    define(s, provider, depth);
    forge_event(s, (forged_event){FORGED_ID, FORGED_THREAD, .ahead = ahead});
    session_flush(s);
}

static void nest_deeply(session *s) {
    send_one(s, SERIES_PROVIDER, 1000, 0);
}

static void pose_as_recorder(session *s) {
    send_one(s, "Nettraced", 0, 0);
}

static void date_in_past(session *s) {
    send_one(s, SERIES_PROVIDER, 0, -2 * NT_MINUTE);
}

static void date_in_future(session *s) {
    send_one(s, SERIES_PROVIDER, 0, NT_HOUR);
}

static bool goes_on(session *s) {
    return s->out.size < BATCH_SIZE ||
           (session_flush(s) && session_sleep_until(s, fake_now() + BATCH_PAUSE));
}

static void run_ahead(session *s) {
    define(s, SERIES_PROVIDER, 0);
    for (uint32_t i = 0; session_flush(s) && session_sleep_until(s, fake_now() + SIGNAL_POLL); i++)
        forge_event(s, (forged_event){FORGED_ID, FORGED_THREAD, i, .ahead = NT_SECOND * 19 / 10});
}

static void send_until_hung_up(session *s, size_t payload_size, int pause_ms) {
    static const uint8_t payload[BATCH_SIZE / 2];

    define(s, SERIES_PROVIDER, 0);
    for (uint32_t i = 0; !s->broken && linger(s, pause_ms); i++) {
        forge_event(s, (forged_event){FORGED_ID, FORGED_THREAD, i,
                                      .payload = {payload, NT_MIN(payload_size, sizeof(payload))}});
        session_flush(s);
    }
}

static void ignore_stop(session *s) {
    send_until_hung_up(s, 0, 1);
}

static void run_down_for_ever(session *s) {
    send_until_hung_up(s, SIZE_MAX, 0);
}

static void invent_metadata(session *s) {
    char name[32];

    for (uint32_t id = FORGED_ID; goes_on(s); id++) {
        snprintf(name, sizeof(name), "Forged%u", id);
        forge_metadata(s, (forged_metadata){id, SERIES_PROVIDER, id, .name = name});
        forge_event(s, (forged_event){id, FORGED_THREAD, .earlier = id - FORGED_ID});
    }
}

static void invent_stacks(session *s) {
    define(s, SERIES_PROVIDER, 0);
    for (uint32_t id = FORGED_ID; goes_on(s); id++) {
        forge_stack(s, id, 100);
        forge_event(s, (forged_event){FORGED_ID, FORGED_THREAD, id - FORGED_ID, .stack = id});
    }
}

static void invent_threads(session *s) {
    define(s, SERIES_PROVIDER, 0);
    for (uint64_t thread = FORGED_THREAD; goes_on(s); thread++)
        forge_event(s, (forged_event){FORGED_ID, .thread = thread});
}

static void put_method(nt_buf *payload, uint32_t number) {
    char name[1000];

    snprintf(name, sizeof(name), "M%0900u", number);
    nt_buf_put_u64(payload, number);
    nt_buf_put_u64(payload, 0); /* module */
    nt_buf_put_u64(payload, (number + UINT64_C(1)) * METHOD_SIZE);
    nt_buf_put_u32(payload, METHOD_SIZE);
    nt_buf_put_u64(payload, 0); /* token and flags */
    nt_text_to_utf16(payload, nt_span_of("Forged"));
    nt_text_to_utf16(payload, nt_span_of(name));
    nt_text_to_utf16(payload, nt_span_of("void  ()"));
}

static void invent_methods(session *s) {
    NT_CLEANUP(nt_buf_deinit) nt_buf payload = {0};

    forge_metadata(s,
                   (forged_metadata){FORGED_ID, RUNTIME_PROVIDER, METHOD_LOAD_VERBOSE, .name = ""});
    for (uint32_t i = 0; goes_on(s); i++) {
        nt_buf_clear(&payload);
        put_method(&payload, i);
        forge_event(s,
                    (forged_event){FORGED_ID, FORGED_THREAD, i, .payload = nt_buf_span(&payload)});
    }
}

const fault faults[] = {
    {"garbage", "send bytes that mean nothing, and keep the stream open", .strike = send_garbage},
    {"hang-up", "close the stream in the middle of a block", .strike = hang_up},
    {"die", "be killed in the middle of a block", .strike = die},
    {"silent", "answer no command", stay_silent, FAULT_AS_REPLY},
    {"dripping-reply", "answer a byte at a time, for twenty minutes", drip_reply, FAULT_AS_REPLY},
    {"dripping", "send a block a byte at a time, and ignore a stop", .strike = drip_block},
    {"endless", "send events, and ignore a stop", .strike = ignore_stop},
    {"endless-rundown", "send a rundown that has no end", run_down_for_ever, FAULT_AS_RUNDOWN},
    {"huge-block", "announce a block of 2 GB", .strike = announce_huge_block},
    {"nesting", "define an event whose objects are 1,000 deep", .strike = nest_deeply},
    {"impostor", "send an event of the provider Nettraced", .strike = pose_as_recorder},
    {"past", "date an event two minutes ago", .strike = date_in_past},
    {"future", "date an event an hour from now", .strike = date_in_future},
    {"ahead", "date events just under two seconds from now, as sorted", .strike = run_ahead},
    {"metadata", "define ever more kinds of event", .strike = invent_metadata},
    {"stacks", "define ever more stacks", .strike = invent_stacks},
    {"threads", "write from ever more threads", .strike = invent_threads},
    {"methods", "load ever more methods", .strike = invent_methods},
    {0},
};
