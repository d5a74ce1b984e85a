#include <sys/socket.h>
#include <unistd.h>

#include "ipc/sweeper.h"
#include "tests/unit/test.h"

#define PEERS 10

/* Each keeps one byte unread, so it is always readable, and claims to have read `size`. */
struct peer {
    ipc_swept stream;
    int ends[2];
    size_t size;
    unsigned reads;
    struct peer *victim; /* is removed when this is read */
    struct crowd *crowd;
    bool removed;
};

struct crowd {
    uv_loop_t loop;
    ipc_sweeper *sweeper;
    struct peer peers[PEERS];
    unsigned reads;
};

static void drop(struct peer *peer) {
    if (!peer->removed)
        ipc_sweeper_remove(peer->crowd->sweeper, &peer->stream);
    peer->removed = true;
}

static size_t on_read(ipc_swept *stream) {
    struct peer *peer = NT_CONTAINER_OF(stream, struct peer, stream);

    peer->reads++;
    peer->crowd->reads++;
    if (peer->victim)
        drop(peer->victim);
    return peer->size;
}

static void crowd_init(struct crowd *it, size_t size) {
    *it = (struct crowd){0};
    CHECK_INT(uv_loop_init(&it->loop), 0);
    it->sweeper = ipc_sweeper_new(&it->loop, on_read);
    for (struct peer *peer = it->peers; peer < it->peers + PEERS; peer++) {
        *peer = (struct peer){.size = size, .crowd = it};
        CHECK_INT(socketpair(AF_UNIX, SOCK_STREAM, 0, peer->ends), 0);
        CHECK_INT(write(peer->ends[1], "x", 1), 1);
        CHECK_INT(ipc_sweeper_add(it->sweeper, &peer->stream, peer->ends[0]), 0);
    }
}

static void crowd_deinit(struct crowd *it) {
    for (struct peer *peer = it->peers; peer < it->peers + PEERS; peer++) {
        drop(peer);
        close(peer->ends[0]);
        close(peer->ends[1]);
    }
    CHECK(!uv_loop_alive(&it->loop));
    ipc_sweeper_free(it->sweeper);
    uv_run(&it->loop, UV_RUN_DEFAULT);
    CHECK_INT(uv_loop_close(&it->loop), 0);
}

TEST(sweeper, shares_the_loop_and_reads_each_busy_stream_in_its_turn) {
    int64_t start = (int64_t)uv_hrtime();
    struct crowd it;

    crowd_init(&it, 256 * NT_KIB);
    uv_run(&it.loop, UV_RUN_NOWAIT);
    CHECK(it.reads > 0 && it.reads < PEERS);
    CHECK(ipc_sweeper_time(it.sweeper) < start);
    while (it.reads < 3 * PEERS)
        uv_run(&it.loop, UV_RUN_ONCE);
    for (size_t i = 0; i < PEERS; i++)
        CHECK(it.peers[i].reads == 3 || it.peers[i].reads == 4);
    CHECK(ipc_sweeper_time(it.sweeper) >= start);
    crowd_deinit(&it);
}

TEST(sweeper, reads_quiet_streams_only_now_and_then) {
    struct crowd it;

    crowd_init(&it, 100);

    uint64_t start = uv_now(&it.loop);
    while (it.reads < 8 * PEERS)
        uv_run(&it.loop, UV_RUN_ONCE);
    CHECK(uv_now(&it.loop) - start >= 1 + 3 + 7 + 15 + 31 + 50 + 50);
    crowd_deinit(&it);
}

TEST(sweeper, does_not_read_a_stream_that_was_removed_during_the_sweep) {
    struct crowd it;

    crowd_init(&it, 100);
    it.peers[0].victim = &it.peers[1];
    it.peers[1].victim = &it.peers[0];
    uv_run(&it.loop, UV_RUN_NOWAIT);
    CHECK_INT(NT_MIN(it.peers[0].reads, it.peers[1].reads), 0);
    CHECK(it.reads >= PEERS - 1);
    crowd_deinit(&it);
}
