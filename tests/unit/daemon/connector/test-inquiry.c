#include <sys/socket.h>
#include <unistd.h>

#include "daemon/connector/inquiry.h"
#include "tests/unit/test.h"

static struct connector connector;
static int main_process;

static void settle(void) {
    while (connector.errands.running)
        uv_run(&connector.loop, UV_RUN_ONCE);
}

/* Returns this process as a target. */
static struct target *set_up(void) {
    struct target *target = NULL;
    int fds[2];

    connector = (struct connector){.targets_max = 4};
    nt_list_init(&connector.targets);
    CHECK_INT(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, fds), 0);
    main_process = fds[0];
    CHECK_INT(uv_loop_init(&connector.loop), 0);
    CHECK_INT(wire_init(&connector.wire, &connector.loop, fds[1], NULL, NULL), 0);
    CHECK_INT(errands_open(&connector.errands, &connector.loop), 0);
    CHECK_INT(target_admit(&connector, main_process, (uint64_t)getpid(), 0, &target), 0);
    settle();
    return target;
}

static void tear_down(struct target *target) {
    target_free(target);
    wire_close(&connector.wire);
    CHECK(errands_close(&connector.errands));
    uv_run(&connector.loop, UV_RUN_DEFAULT);
    CHECK_INT(uv_loop_close(&connector.loop), 0);
    nt_map_deinit(&connector.targets_by_number);
    nt_map_deinit(&connector.targets_by_pid);
    close(main_process);
}

static size_t count_answers(enum message_type type) {
    static uint8_t bytes[sizeof(connector.wire.inbox)];
    struct message message;
    size_t count = 0;

    for (ssize_t size; (size = read(main_process, bytes, sizeof(bytes))) > 0;) {
        CHECK_INT(message_decode((nt_span){bytes, (size_t)size}, &message), 0);
        count += message.type == type;
    }
    return count;
}

TEST(inquiry, a_question_that_is_still_open_is_asked_once_more_afterwards) {
    struct target *target = set_up();

    for (int i = 0; i < 3; i++)
        inquiry_usage(target);
    settle();
    CHECK_INT(count_answers(MESSAGE_USAGE), 2);
    tear_down(target);
}
