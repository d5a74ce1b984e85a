/* The client against a fake runtime, which each test plays by hand over socket pairs. */
#include "ipc/session.h"
#include "ipc/wire.h"
#include "lib/base/clock.h"
#include "tests/unit/test.h"

#include <sys/socket.h>
#include <unistd.h>

#define COLLECT(version) (IPC_COLLECT_TRACING_1 + (version)-1)
#define SESSION_ID BYTES("\7\0\0\0\0\0\0\0")
#define HEADER_SIZE 102
#define LONG_TIME NT_HOUR

#define RUN_UNTIL(condition)                                                                       \
    for (uint64_t limit = uv_hrtime() + NT_MINUTE; !(condition); uv_run(&f.loop, UV_RUN_NOWAIT))   \
    CHECK(uv_hrtime() < limit)

static struct fixture {
    uv_loop_t loop;
    ipc_hub *hub;
    ipc_client *client;
    ipc_session *session;
    ipc_channel *request; /* sent, and not yet answered by the transport */
    unsigned command;
    int peers[32];
    size_t peer_count;

    int probes;
    int status;
    unsigned major;
    unsigned version;
    size_t bytes, bytes_at_end;
    int ends;
    ipc_end end;
    bool free_in_callback;
} f;

static void free_both(void) {
    ipc_session_free(f.session);
    ipc_client_free(f.client);
    f.session = NULL;
    f.client = NULL;
}

static void on_send(NT_UNUSED void *context, nt_span message, ipc_channel *channel) {
    nt_cursor in = nt_cursor_over(message.data, message.size);

    CHECK(f.request == NULL);
    CHECK(ipc_command_allowed(message));
    f.command = ipc_take_header(&in).command;
    f.request = channel;
    if (f.command == IPC_STOP_TRACING)
        CHECK_BYTES(nt_cursor_take(&in, nt_cursor_left(&in)), SESSION_ID);
}

static void on_probe(NT_UNUSED void *context, int status, const ipc_process_info *info,
                     NT_UNUSED const nt_error *error) {
    f.probes++;
    f.status = status;
    f.major = info ? ipc_process_info_major(info) : 0;
    if (f.free_in_callback)
        free_both();
}

static void on_started(NT_UNUSED void *context, unsigned version) {
    f.version = version;
}

static void on_data(NT_UNUSED void *context, nt_span bytes) {
    f.bytes += bytes.size;
    if (f.free_in_callback)
        free_both();
}

static void on_ended(NT_UNUSED void *context, const ipc_end *end) {
    f.ends++;
    f.bytes_at_end = f.bytes;
    f.end = *end;
    if (f.free_in_callback)
        free_both();
}

static void set_up(void) {
    f = (struct fixture){0};
    CHECK_INT(uv_loop_init(&f.loop), 0);
    f.hub = ipc_hub_new(&f.loop);
    f.client = ipc_client_new(f.hub, (ipc_transport){on_send, NULL});
}

static void tear_down(void) {
    free_both();
    ipc_hub_free(f.hub);
    if (f.request)
        ipc_transport_done(f.request, -ECANCELED);
    uv_run(&f.loop, UV_RUN_DEFAULT);
    CHECK_INT(uv_loop_close(&f.loop), 0);
    for (size_t i = 0; i < f.peer_count; i++)
        close(f.peers[i]);
}

/* Enough turns for everything that waits on no timer. */
static void settle(void) {
    for (int i = 0; i < 8; i++)
        uv_run(&f.loop, UV_RUN_NOWAIT);
}

static void answer_transport(unsigned command, int result) {
    RUN_UNTIL(f.request);
    CHECK_INT(f.command, command);

    ipc_channel *request = f.request;
    f.request = NULL;
    ipc_transport_done(request, result);
}

/* Returns the runtime's end of the connection. */
static int expect(unsigned command) {
    int pair[2];

    CHECK_INT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    answer_transport(command, pair[0]);
    return f.peers[f.peer_count++] = pair[1];
}

/* A byte at a time, which is the worst that a socket can do. */
static void reply_with(int peer, unsigned command, nt_span payload) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    nt_buf_put(&out, IPC_MAGIC, sizeof(IPC_MAGIC));
    nt_buf_put_u16(&out, (uint16_t)(IPC_HEADER_SIZE + payload.size));
    nt_buf_put_u16(&out, __builtin_bswap16((uint16_t)command));
    nt_buf_put_u16(&out, 0);
    nt_buf_put_span(&out, payload);
    for (size_t i = 0; i < out.size; i++) {
        CHECK_INT(send(peer, out.data + i, 1, MSG_NOSIGNAL), 1);
        uv_run(&f.loop, UV_RUN_NOWAIT);
    }
}

static void not_known(unsigned command) {
    reply_with(expect(command), IPC_REPLY_ERROR, BYTES("\x85\x13\x13\x80"));
}

static void describe(unsigned command) {
    static const uint8_t blank_info[52];

    reply_with(expect(command), IPC_REPLY_OK, (nt_span){blank_info, sizeof(blank_info)});
}

static void stream(int peer, size_t size) {
    static const uint8_t zeros[4096];

    CHECK_INT(send(peer, zeros, size, MSG_NOSIGNAL), size);
}

static bool hung_up(int peer) {
    char byte;

    settle();
    return read(peer, &byte, 1) == 0;
}

static void start(void) {
    static const ipc_session_callbacks callbacks = {on_started, on_data, on_ended};
    static const ipc_provider provider = {.name = "P"};
    static const ipc_config config = {1, true, 0, &provider, 1};

    CHECK_INT(ipc_session_start(&f.session, f.client, &config, &callbacks, NULL, NULL), 0);
}

static int set_up_starting(void) {
    set_up();
    start();
    describe(IPC_PROCESS_INFO_3);
    return expect(COLLECT(5));
}

static int set_up_streaming(void) {
    int peer = set_up_starting();

    reply_with(peer, IPC_REPLY_OK, SESSION_ID);
    stream(peer, HEADER_SIZE);
    RUN_UNTIL(f.bytes == HEADER_SIZE);
    return peer;
}

static void check_end(ipc_end_reason reason, bool asked) {
    RUN_UNTIL(f.ends);
    settle();
    CHECK_INT(f.ends, 1);
    CHECK_INT(f.end.reason, reason);
    CHECK_INT(f.end.asked, asked);
}

TEST(ipc_client, falls_back_and_remembers) {
    set_up();
    CHECK_INT(ipc_client_probe(f.client, on_probe, NULL), 0);
    CHECK_INT(ipc_client_probe(f.client, on_probe, NULL), -EBUSY);
    start();
    not_known(IPC_PROCESS_INFO_3);
    not_known(IPC_PROCESS_INFO_2);
    not_known(IPC_PROCESS_INFO_1);
    CHECK_INT(f.status, 0);
    CHECK_INT(f.major, 3);
    for (unsigned version = 5; version > 2; version--)
        not_known(COLLECT(version));
    reply_with(expect(COLLECT(2)), IPC_REPLY_OK, SESSION_ID);
    CHECK_INT(f.version, 2);

    ipc_session *first = f.session;
    start();
    expect(COLLECT(2));
    ipc_session_free(first);
    tear_down();
}

TEST(ipc_client, runs_one_command_at_a_time) {
    int peer = set_up_starting();

    CHECK_INT(ipc_client_resume(f.client, NULL, NULL), 0);
    settle();
    CHECK(f.request == NULL);
    /* A suspended runtime sends no trace until it is resumed. */
    reply_with(peer, IPC_REPLY_OK, SESSION_ID);
    expect(IPC_RESUME_RUNTIME);
    tear_down();
}

TEST(ipc_client, reports_why_a_command_failed) {
    set_up();
    ipc_client_probe(f.client, on_probe, NULL);
    answer_transport(IPC_PROCESS_INFO_3, -EACCES);
    CHECK_INT(f.status, -EACCES);

    ipc_client_probe(f.client, on_probe, NULL);
    stream(expect(IPC_PROCESS_INFO_3), 64);
    RUN_UNTIL(f.probes == 2);
    CHECK_INT(f.status, -EBADMSG);

    ipc_client_probe(f.client, on_probe, NULL);
    shutdown(expect(IPC_PROCESS_INFO_3), SHUT_WR);
    f.free_in_callback = true;
    RUN_UNTIL(f.probes == 3);
    CHECK_INT(f.status, -ECONNRESET);
    tear_down();
}

TEST(ipc_session, a_refusal_ends_it) {
    int peer = set_up_starting();

    f.free_in_callback = true;
    reply_with(peer, IPC_REPLY_ERROR, BYTES("\x05\x40\0\x80"));
    check_end(IPC_END_FAILED, false);
    CHECK_INT(f.end.status, -EREMOTEIO);
    CHECK(!f.end.started);
    tear_down();
}

TEST(ipc_session, drains_while_stopping) {
    int peer = set_up_streaming();

    ipc_session_stop(f.session, LONG_TIME);
    expect(IPC_STOP_TRACING);
    for (size_t i = 1; i <= 200; i++) {
        stream(peer, 4096);
        RUN_UNTIL(f.bytes == HEADER_SIZE + i * 4096);
        CHECK(ipc_session_drained(f.session));
    }
    shutdown(peer, SHUT_WR);
    check_end(IPC_END_STOPPED, true);
    tear_down();
}

TEST(ipc_session, a_stop_that_did_not_get_through_is_repeated) {
    set_up_streaming();
    ipc_session_stop(f.session, LONG_TIME);
    answer_transport(IPC_STOP_TRACING, -EAGAIN);
    expect(IPC_STOP_TRACING);
    tear_down();
}

TEST(ipc_session, is_shut_down_at_the_deadline) {
    int peer = set_up_streaming();

    ipc_session_stop(f.session, LONG_TIME);
    expect(IPC_STOP_TRACING);
    ipc_session_stop(f.session, 0);
    check_end(IPC_END_TIMEOUT, true);
    CHECK(hung_up(peer));
    tear_down();
}

TEST(ipc_session, what_has_reached_the_socket_is_delivered_after_the_deadline) {
    for (int stop_waits = 0; stop_waits <= 1; stop_waits++) {
        int peer = set_up_streaming();

        if (stop_waits) {
            ipc_client_resume(f.client, NULL, NULL);
            expect(IPC_RESUME_RUNTIME);
        }
        stream(peer, 1000);
        ipc_session_stop(f.session, 0);
        check_end(IPC_END_TIMEOUT, true);
        CHECK_INT(f.bytes_at_end, HEADER_SIZE + 1000);
        CHECK_INT(hung_up(peer), !stop_waits);
        tear_down();
    }
}

/* Turns of the loop that each take the whole timeout, with the runtime waiting or not. */
static uint64_t lag_until_it_ends(bool sends) {
    const uint64_t timeout_ms = 150;
    int peer = set_up_streaming();

    uv_update_time(&f.loop);

    uint64_t began = uv_now(&f.loop);
    ipc_session_stop(f.session, (int64_t)timeout_ms * NT_MILLISECOND);
    expect(IPC_STOP_TRACING);
    while (!f.ends) {
        if (sends)
            send(peer, "", 1, MSG_NOSIGNAL);
        uv_sleep((unsigned)timeout_ms);
        uv_run(&f.loop, UV_RUN_NOWAIT);
    }

    uint64_t timeouts = (uv_now(&f.loop) - began) / timeout_ms;
    check_end(IPC_END_TIMEOUT, true);
    tear_down();
    return timeouts;
}

TEST(ipc_session, our_own_lag_is_not_held_against_a_runtime_but_has_an_end) {
    CHECK(lag_until_it_ends(true) >= IPC_STOP_STRETCH);
    CHECK(lag_until_it_ends(false) >= IPC_STOP_STRETCH - 1);
}

TEST(ipc_session, is_kept_past_the_deadline_until_its_stop_has_had_a_turn) {
    int peer = set_up_streaming();

    ipc_client_resume(f.client, NULL, NULL);

    int busy = expect(IPC_RESUME_RUNTIME);
    ipc_session_stop(f.session, 0);
    check_end(IPC_END_TIMEOUT, true);
    CHECK(!hung_up(peer));
    reply_with(busy, IPC_REPLY_OK, BYTES("\0\0\0\0"));
    expect(IPC_STOP_TRACING);
    tear_down();
}

TEST(ipc_session, is_not_kept_for_a_stop_by_a_client_that_is_leaving) {
    int peer = set_up_streaming();

    ipc_client_resume(f.client, NULL, NULL);
    expect(IPC_RESUME_RUNTIME);
    ipc_client_leave(f.client, 0);
    ipc_session_stop(f.session, 0);
    check_end(IPC_END_TIMEOUT, true);
    CHECK(hung_up(peer));
    tear_down();
}

TEST(ipc_session, no_stop_is_sent_after_the_stream_has_ended) {
    int peer = set_up_streaming();

    ipc_client_resume(f.client, NULL, NULL);

    int busy = expect(IPC_RESUME_RUNTIME);
    ipc_session_stop(f.session, LONG_TIME);
    shutdown(peer, SHUT_WR);
    check_end(IPC_END_STOPPED, true);
    reply_with(busy, IPC_REPLY_OK, BYTES("\0\0\0\0"));
    ipc_session_stop(f.session, LONG_TIME);
    settle();
    CHECK(f.request == NULL);
    CHECK(ipc_client_idle(f.client));
    tear_down();
}

TEST(ipc_session, stopped_before_it_is_sent_is_never_sent) {
    set_up();
    start();
    ipc_session_stop(f.session, LONG_TIME);
    CHECK_INT(f.ends, 0);
    describe(IPC_PROCESS_INFO_3);
    check_end(IPC_END_CANCELLED, true);
    CHECK(f.request == NULL);
    tear_down();
}

TEST(ipc_session, a_frozen_process_is_waited_for_and_then_stopped) {
    int peer = set_up_starting();

    ipc_session_stop(f.session, 0);
    check_end(IPC_END_TIMEOUT, true);
    ipc_session_free(f.session);
    f.session = NULL;
    CHECK(!hung_up(peer));
    CHECK(!ipc_client_idle(f.client));

    reply_with(peer, IPC_REPLY_OK, SESSION_ID);
    stream(peer, HEADER_SIZE);
    reply_with(expect(IPC_STOP_TRACING), IPC_REPLY_OK, SESSION_ID);
    shutdown(peer, SHUT_WR);
    RUN_UNTIL(ipc_client_idle(f.client));
    CHECK_INT(f.bytes + f.version, 0);
    tear_down();
}

TEST(ipc_session, a_freed_client_still_waits_for_the_header) {
    set_up();
    start();
    describe(IPC_PROCESS_INFO_3);
    RUN_UNTIL(f.request);
    free_both();

    /* A released connection does not keep a loop running, so something else has to. */
    uv_async_t alive;
    uv_async_init(&f.loop, &alive, NULL);

    int peer = expect(COLLECT(5));
    reply_with(peer, IPC_REPLY_OK, SESSION_ID);
    stream(peer, HEADER_SIZE - 1);
    CHECK(!hung_up(peer));
    stream(peer, 1);
    CHECK(hung_up(peer));
    CHECK_INT(f.ends, 0);
    uv_close((uv_handle_t *)&alive, NULL);
    tear_down();
}

TEST(ipc_session, ends_after_an_exit_although_a_child_holds_the_socket) {
    int peer = set_up_streaming();

    stream(peer, 1000);
    ipc_client_exited(f.client);
    ipc_client_probe(f.client, on_probe, NULL);
    ipc_session_stop(f.session, LONG_TIME);
    check_end(IPC_END_EXITED, true);
    CHECK_INT(f.bytes, HEADER_SIZE + 1000);
    CHECK_INT(f.status, -ESRCH);
    CHECK(f.request == NULL);
    tear_down();
}

TEST(ipc_session, can_be_freed_while_it_delivers) {
    int peer = set_up_streaming();

    f.free_in_callback = true;
    stream(peer, 1);
    RUN_UNTIL(f.bytes == HEADER_SIZE + 1);
    CHECK(hung_up(peer));
    CHECK_INT(f.ends, 0);
    tear_down();
}

TEST(ipc_session, the_transport_may_answer_after_everything_is_freed) {
    set_up();
    start();
    RUN_UNTIL(f.request);
    free_both();
    ipc_hub_free(f.hub);
    f.hub = NULL;
    CHECK(hung_up(expect(IPC_PROCESS_INFO_3)));
    tear_down();
}
