#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/connector/connector.h"
#include "daemon/connector/protocol.h"
#include "tests/unit/test.h"

/* The connector's answer to a command for a process that it does not have. */
static int32_t answer_to(nt_span command) {
    NT_CLEANUP(nt_buf_deinit) nt_buf request = {0};
    struct message message = {MESSAGE_SEND, .process_number = 1, .request = 7, .body = command};
    uint8_t reply[64];
    int32_t code;
    conf *config;
    int fds[2], status;

    message_encode(&request, &message);
    CHECK_INT(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds), 0);
    CHECK_INT(write(fds[0], request.data, request.size), request.size);
    shutdown(fds[0], SHUT_WR);
    CHECK_INT(conf_load(&config, "/dev/null", NULL, 0, NULL), 0);

    /* The connector gives up capabilities, which other tests may need. */
    pid_t connector = fork();
    if (connector == 0)
        _exit(connector_run(fds[1], config, 0));
    close(fds[1]);
    conf_free(config);
    CHECK(waitpid(connector, &status, 0) == connector && status == 0);

    ssize_t size = read(fds[0], reply, sizeof(reply));
    close(fds[0]);
    CHECK(size > 0 && message_decode((nt_span){reply, (size_t)size}, &message) == 0);
    CHECK(message.type == MESSAGE_SENT && message.request == 7);
    CHECK(message_body(&message, &code, sizeof(code)));
    return code;
}

TEST(connector, refuses_a_command_off_its_list_before_it_looks_for_the_process) {
    /* A header ends in the size, the command's set and id, and two reserved bytes. */
    const nt_span process_info = BYTES("DOTNET_IPC_V1\0\x14\0\x04\x00\0\0");
    const nt_span dump = BYTES("DOTNET_IPC_V1\0\x14\0\x01\x01\0\0");
    const nt_span attach_profiler = BYTES("DOTNET_IPC_V1\0\x14\0\x03\x01\0\0");
    const nt_span environment = BYTES("DOTNET_IPC_V1\0\x14\0\x04\x02\0\0");

    CHECK_INT(answer_to(process_info), -ESRCH);
    CHECK_INT(answer_to(dump), -EPERM);
    CHECK_INT(answer_to(attach_profiler), -EPERM);
    CHECK_INT(answer_to(environment), -EPERM);
}
