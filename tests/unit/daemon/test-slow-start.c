#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/core/slow-start.h"
#include "lib/base/clock.h"
#include "tests/unit/test.h"

TEST(slow_start, a_start_that_works_keeps_asking_for_more_time) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size = sizeof(address);
    int manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct slow_start start;

    /* Given no name, the kernel chooses an abstract one. */
    CHECK_INT(bind(manager, (struct sockaddr *)&address, sizeof(sa_family_t)), 0);
    CHECK_INT(getsockname(manager, (struct sockaddr *)&address, &size), 0);
    address.sun_path[0] = '@';
    CHECK_INT(setenv("NOTIFY_SOCKET", address.sun_path, true), 0);

    slow_start_begin(&start, NT_MILLISECOND);
    for (int notices = 0; start.watching && notices < 3;) {
        char notice[64] = "";

        if (recv(manager, notice, sizeof(notice) - 1, 0) < 0)
            continue;
        CHECK_TEXT(notice, "EXTEND_TIMEOUT_USEC=90000000");
        notices++;
    }
    CHECK(start.watching);
    /* A full socket would hold up the thread. */
    close(manager);
    slow_start_end(&start);
    unsetenv("NOTIFY_SOCKET");
}
