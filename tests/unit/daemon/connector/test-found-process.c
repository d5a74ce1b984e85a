/* The test's own process, or a child of it, stands in for a traced one. */
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/connector/found-process.h"
#include "os/now.h"
#include "tests/unit/test.h"

#define TAKEN (32 * NT_MIB)

static void take_memory_for_a_moment(void) {
    munmap(mmap(NULL, TAKEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
                0),
           TAKEN);
}

/* The child connects, takes memory once it gets a byte, answers, and exits at the hang-up. */
static pid_t start_child(int *connection) {
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_storage address = {.ss_family = AF_UNIX};
    socklen_t size = sizeof(address);
    char byte;

    CHECK_INT(bind(listener, (struct sockaddr *)&address, sizeof(sa_family_t)), 0);
    CHECK_INT(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    CHECK_INT(listen(listener, 1), 0);

    pid_t pid = fork();
    if (pid == 0) {
        int fd = socket(AF_UNIX, SOCK_STREAM, 0);

        if (connect(fd, (struct sockaddr *)&address, size) < 0 || read(fd, &byte, 1) != 1)
            _exit(1);
        take_memory_for_a_moment();
        for (int64_t began = cpu_time_of(getpid());
             cpu_time_of(getpid()) - began < 2 * NT_MILLISECOND;)
            continue;
        _exit(write(fd, "", 1) == 1 && read(fd, &byte, 1) == 0 ? 7 : 1);
    }
    *connection = accept(listener, NULL, NULL);
    close(listener);
    return pid;
}

TEST(found_process, one_that_claims_another_pid_is_refused) {
    struct facts_numbers numbers = {.pid = (uint64_t)getpid(), .local_pid = (uint64_t)getpid() + 1};
    struct found_process *process;
    int fds[2];

    CHECK_INT(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    CHECK_INT(found_process_new(&process, fds[0], &numbers), -EPERM);
    close(fds[0]);
    close(fds[1]);
}

TEST(found_process, its_ending_has_a_peak_that_came_after_the_last_question) {
    struct found_process *process;
    int connection;
    pid_t pid = start_child(&connection);
    struct facts_numbers numbers = {.pid = (uint64_t)pid, .local_pid = (uint64_t)pid};
    siginfo_t info;
    char byte;

    CHECK_INT(found_process_new(&process, connection, &numbers), 0);
    process->traceable = true;
    CHECK(found_process_read_usage(process));

    struct usage first = process->meter.usage;
    CHECK(write(connection, "", 1) == 1 && read(connection, &byte, 1) == 1);
    meter_track(&process->meter, 1, now());
    close(connection);
    CHECK_INT(waitid(P_PID, (id_t)pid, &info, WEXITED | WNOWAIT), 0);
    CHECK(!found_process_read_usage(process));

    struct ending ending = found_process_read_ending(process);
    CHECK_INT(WEXITSTATUS(ending.status), 7);
    CHECK_INT(ending.usage.cpu, cpu_time_of(pid));
    CHECK(ending.usage.peak_rss > first.rss + (int64_t)TAKEN / 2);
    CHECK(ending.usage.rss < first.rss + (int64_t)TAKEN / 2);
    waitpid(pid, NULL, 0);
    found_process_unref(process);
}
