#include <sys/socket.h>

#include "daemon/spool/heap-sink.h"
#include "lib/store/file.h"
#include "tests/unit/test.h"

TEST(heap_sink, what_waits_for_a_client_that_does_not_read_is_bounded) {
    static struct heap_sink sink;
    uv_loop_t loop;
    int pair[2];

    CHECK_INT(uv_loop_init(&loop), 0);
    CHECK_INT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    CHECK_INT(heap_sink_begin(&sink, &loop, &(struct heap_destination){.socket = pair[0]}), 0);
    for (int i = 0; i < 10; i++) {
        size_t size = HEAP_SINK_QUEUE_MAX / 8;
        nt_buf blocks = {.data = calloc(1, size), .size = size, .capacity = size};

        CHECK(blocks.data);
        heap_sink_write(&sink, &blocks);
        CHECK_INT(sink.status, i < 8 ? 0 : -ENOBUFS);
    }
    CHECK_INT(sink.queued, HEAP_SINK_QUEUE_MAX);
    heap_sink_end(&sink);
    heap_sink_deinit(&sink);
    uv_run(&loop, UV_RUN_DEFAULT);
    CHECK_INT(uv_loop_close(&loop), 0);
    nt_file_close(&pair[1]);
}
