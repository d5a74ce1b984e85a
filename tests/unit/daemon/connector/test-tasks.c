/* A child of the test stands in for a traced process. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/connector/proc.h"
#include "daemon/connector/tasks.h"
#include "os/now.h"
#include "tests/unit/test.h"

#define SLEEPERS 50
#define STACK_SIZE (256 * NT_KIB)

static int to_child[2], from_child[2];
static pid_t child;
static int proc_fd;

static void *sleep_for_ever(void *unused NT_UNUSED) {
    prctl(PR_SET_NAME, "odd\nState:\tD");
    for (;;)
        pause();
    return NULL;
}

static int await_byte(void *unused NT_UNUSED) {
    char byte;

    syscall(SYS_read, to_child[0], &byte, 1);
    syscall(SYS_write, from_child[1], &byte, 1);
    return (int)syscall(SYS_read, to_child[0], &byte, 1);
}

/* It echoes each byte. After a 'D', it sleeps as for a disk, during a vfork that takes two more. */
static _Noreturn void serve(void) {
    char *stack =
        mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_t thread;

    close(to_child[1]);
    for (int i = 0; i < SLEEPERS; i++)
        pthread_create(&thread, NULL, sleep_for_ever, NULL);
    for (char byte; read(to_child[0], &byte, 1) == 1 && write(from_child[1], &byte, 1) == 1;)
        if (byte == 'D')
            clone(await_byte, stack + STACK_SIZE, CLONE_VFORK, NULL);
    _exit(0);
}

static size_t count_threads(enum thread_activity activity, struct thread_state *last) {
    NT_CLEANUP(nt_buf_deinit) nt_buf states = {0};
    size_t count = 0;

    tasks_read_states(proc_fd, &states);
    for (size_t at = 0; at < states.size; at += sizeof(*last)) {
        struct thread_state state;

        memcpy(&state, states.data + at, sizeof(state));
        if (state.activity == activity && ++count)
            *last = state;
    }
    return count;
}

/* Returns the last of those threads. */
static struct thread_state await_threads(enum thread_activity activity, size_t count) {
    struct thread_state last;

    for (int64_t deadline = now() + NT_MINUTE; count_threads(activity, &last) != count;
         usleep(1000))
        CHECK(now() < deadline);
    return last;
}

static void ask(char byte) {
    CHECK(write(to_child[1], &byte, 1) == 1 && read(from_child[0], &byte, 1) == 1);
}

static void start_child(void) {
    CHECK(pipe(to_child) == 0 && pipe(from_child) == 0);
    if ((child = fork()) == 0)
        serve();
    proc_fd = proc_open((uint64_t)child);
    ask('.');
    await_threads(THREAD_BLOCKED, SLEEPERS + 1);
}

static void end_child(void) {
    for (int i = 0; i < 2; i++) {
        close(to_child[i]);
        close(from_child[i]);
    }
    close(proc_fd);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

/* A thread counts as asleep a moment before it has left its CPU, so this may take a few tries. */
static size_t fewest_reads(struct tasks *tasks, int64_t *time, bool wakes) {
    size_t fewest = SIZE_MAX;

    for (int i = 0; i < 20; i++) {
        if (wakes)
            ask('.');
        await_threads(THREAD_BLOCKED, SLEEPERS + 1);

        size_t reads = tasks_scan(tasks, child, proc_fd, *time += NT_SECOND);
        fewest = NT_MIN(fewest, reads);
    }
    return fewest;
}

TEST(tasks, threads_that_sleep_are_not_read_again) {
    struct tasks tasks = {0};
    int64_t time = NT_HOUR;

    start_child();
    CHECK(tasks_scan(&tasks, child, proc_fd, time) > SLEEPERS);
    CHECK_INT(fewest_reads(&tasks, &time, false), 0);
    CHECK_INT(fewest_reads(&tasks, &time, true), 3);
    CHECK_INT(tasks.threads.count, SLEEPERS + 1);
    CHECK(tasks.known && tasks.cpu_wait >= 0);
    tasks_deinit(&tasks);
    end_child();
}

TEST(tasks, an_uninterruptible_sleep_counts_as_io_for_as_long_as_it_lasts) {
    struct tasks tasks = {0};

    start_child();
    tasks_scan(&tasks, child, proc_fd, NT_HOUR);
    ask('D');
    ask('.');
    CHECK_INT(await_threads(THREAD_IN_IO, 1).ids.host, child);
    for (int64_t second = 5; second <= 8; second++)
        tasks_scan(&tasks, child, proc_fd, NT_HOUR + second * NT_SECOND);
    CHECK_INT(tasks.in_io, 1);
    CHECK_INT(tasks.io_for, 3 * NT_SECOND);
    CHECK_INT(tasks.io_wait, 4 * NT_SECOND);

    CHECK(write(to_child[1], "", 1) == 1);
    ask('.');
    await_threads(THREAD_BLOCKED, SLEEPERS + 1);
    tasks_scan(&tasks, child, proc_fd, NT_HOUR + 9 * NT_SECOND);
    CHECK_INT(tasks.io_for, 0);
    CHECK_INT(tasks.io_wait, 4 * NT_SECOND);
    tasks_deinit(&tasks);
    end_child();
}

TEST(tasks, a_state_has_the_name_as_text_and_tells_of_a_stop) {
    start_child();
    kill(child, SIGSTOP);

    struct thread_state last = await_threads(THREAD_STOPPED, SLEEPERS + 1);
    CHECK_TEXT(last.name, "odd\\nState:\tD");
    CHECK_INT(last.ids.local, last.ids.host);
    end_child();
}
