#include "daemon/inspector/run.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/connector/supervisor.h"
#include "daemon/connector/wire.h"
#include "daemon/inspector/inspector.h"
#include "daemon/inspector/sandbox.h"
#include "lib/store/file.h"
#include "os/now.h"

/* After this many from one socket, the other and the scans get their turn. */
#define MESSAGES_PER_TURN 256

/* The main process always reads, so this waits only for its next turn. */
static void send_to_main(void *context NT_UNUSED, nt_span bytes) {
    while (send(SUPERVISOR_MAIN_FD, bytes.data, bytes.size, MSG_NOSIGNAL) < 0)
        if (errno != EINTR)
            _exit(EXIT_SUCCESS);
}

static void read_socket(struct inspector *inspector, int socket) {
    static uint8_t inbox[PROTOCOL_MESSAGE_MAX];

    for (int i = 0; i < MESSAGES_PER_TURN; i++) {
        struct message message;
        int fd;
        int r = wire_read(socket, inbox, &message, &fd);

        /* LeakSanitizer cannot work in the sandbox, so nothing may run at the exit. */
        if (r < 0)
            _exit(r == -EBADMSG ? EXIT_FAILURE : EXIT_SUCCESS);
        if (r == 0)
            return;
        if (socket == SUPERVISOR_SUPPLY_FD)
            inspector_take_supply(inspector, &message, fd, now());
        else
            inspector_take_request(inspector, &message, fd, now());
    }
}

/* Waits for the sockets, and for a ring to be half full. Then reads those that are ready. */
static void wait_and_read(struct inspector *inspector, int timeout) {
    static const int sockets[] = {SUPERVISOR_SUPPLY_FD, SUPERVISOR_MAIN_FD};
    static NT_ARRAY(struct pollfd) waits;
    struct ring *rings = inspector->rings.items;
    size_t count = NT_COUNT(sockets) + (inspector->draining ? inspector->rings.count : 0);
    bool filling = false;

    if (!NT_ARRAY_RESERVE(&waits, count))
        _exit(EXIT_FAILURE);
    for (size_t i = 0; i < count; i++)
        waits.items[i] = (struct pollfd){
            i < NT_COUNT(sockets) ? sockets[i] : rings[i - NT_COUNT(sockets)].fd, POLLIN, 0};
    if (poll(waits.items, count, timeout) < 0 && errno != EINTR)
        _exit(EXIT_FAILURE);

    for (size_t i = NT_COUNT(sockets); i < count; i++) {
        filling |= waits.items[i].revents != 0;
        if (waits.items[i].revents & ~POLLIN)
            nt_file_close(&rings[i - NT_COUNT(sockets)].fd);
    }
    if (filling)
        inspector_drain(inspector, now());
    for (size_t i = 0; i < NT_COUNT(sockets); i++)
        if (waits.items[i].revents)
            read_socket(inspector, sockets[i]);
}

_Noreturn void run_inspector(void) {
    struct inspector inspector;
    nt_error error;

    prctl(PR_SET_NAME, "nettraced-insp");
    if (sandbox_enter(SUPERVISOR_SUPPLY_FD, SUPERVISOR_MAIN_FD, &error) < 0) {
        log_error("the inspector %s, so methods may go unnamed", error.message);
        _exit(EXIT_FAILURE);
    }
    inspector_init(&inspector, send_to_main, NULL);
    for (;;) {
        int64_t due = inspector_work(&inspector, now());
        int64_t wait = NT_MAX(due - now(), 0);
        int timeout = due == INT64_MAX ? -1 : (int)((wait + NT_MILLISECOND - 1) / NT_MILLISECOND);

        wait_and_read(&inspector, timeout);
    }
}
