#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/connector/cpu-events.h"
#include "daemon/connector/proc.h"
#include "daemon/inspector/ring.h"
#include "os/now.h"
#include "tests/unit/test.h"

/* Locked memory is counted for each user, so this is one that nothing else runs as. */
#define UID_FIRST 62000

#define REQUIRE(condition) ((condition) ? (void)0 : _exit(__LINE__))

static const conf_cpu config = {
    .period = 53 * NT_MILLISECOND, .fast_period = 2 * NT_MILLISECOND, .per_thread = true};

/* Returns 0, or the line at which `body` has failed. It goes no further where there is no sampling.
 */
static int as_ordinary_user(void (*body)(struct cpu_events *events)) {
    pid_t child = fork();
    int status = 0;

    if (child == 0) {
        struct cpu_events events;

        REQUIRE(getuid() != 0 || setuid(UID_FIRST + (uid_t)getpid() % 1000) == 0);
        prctl(PR_SET_DUMPABLE, 1);
        cpu_events_open(&events, &config);
        if (events.status.cause == CPU_AVAILABLE && events.status.per_thread)
            body(&events);
        else
            REQUIRE(events.status.cause == CPU_AVAILABLE || !events.rings.count);
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void *burn(void *tid) {
    int64_t until = now_on(CLOCK_THREAD_CPUTIME_ID) + 40 * NT_MILLISECOND;

    *(pid_t *)tid = gettid();
    while (now_on(CLOCK_THREAD_CPUTIME_ID) < until)
        for (volatile int i = 0; i < 100000; i++)
            continue;
    return NULL;
}

static void sample_a_thread_and_a_child(struct cpu_events *events) {
    static uint8_t room[RING_RECORD_MAX];
    struct cpu_sampling sampling = {0};
    size_t of_thread = 0;
    pthread_t thread;
    uint64_t taken;
    pid_t tid;

    REQUIRE(cpu_events_set_rate(events, &sampling, -1, proc_open((uint64_t)getpid()), CPU_NORMAL,
                                &taken) == 0);

    pid_t child = fork();
    if (child == 0) {
        burn(&tid);
        _exit(0);
    }
    REQUIRE(pthread_create(&thread, NULL, burn, &tid) == 0 && pthread_join(thread, NULL) == 0);
    REQUIRE(waitpid(child, NULL, 0) == child);
    REQUIRE(cpu_events_set_rate(events, &sampling, -1, -1, CPU_OFF, &taken) == 0);

    for (size_t i = 0; i < events->rings.count; i++) {
        struct ring_record record;
        struct ring ring;

        REQUIRE(ring_open(&ring, events->rings.items[i].fd, events->ring_size) == 0);
        while (ring_take(&ring, ring_end(&ring), room, &record)) {
            REQUIRE(record.pid == (uint32_t)getpid());
            REQUIRE(record.lost || record.period == (uint64_t)config.fast_period);
            of_thread += record.tid == (uint32_t)tid && record.sample.stack.size;
        }
    }
    REQUIRE(of_thread > 0);
}

TEST(cpu_events, timers_for_threads_pass_to_new_threads_and_not_to_new_processes) {
    CHECK_INT(as_ordinary_user(sample_a_thread_and_a_child), 0);
}

/* The first rings have taken what the kernel lets a user lock beyond the limit. */
static void open_with_little_memory(struct cpu_events *first) {
    size_t small = 128 * NT_KIB + (size_t)getpagesize();
    struct rlimit limit = {first->rings.count * small, first->rings.count * small};
    struct cpu_events more;

    if (setrlimit(RLIMIT_MEMLOCK, &limit) < 0)
        return;
    cpu_events_open(&more, &config);
    REQUIRE(more.status.cause == CPU_AVAILABLE && more.ring_size >= small);
    while (more.status.cause == CPU_AVAILABLE)
        cpu_events_open(&more, &config);
    REQUIRE(more.status.cause == CPU_LOCKED_MEMORY && !more.status.cpus);
}

TEST(cpu_events, rings_shrink_to_the_limit_on_locked_memory) {
    CHECK_INT(as_ordinary_user(open_with_little_memory), 0);
}

TEST(cpu_events, a_list_of_cpus_may_have_holes) {
    nt_span text = nt_span_of("0-3,8,510-1023\n");
    nt_cursor list = nt_cursor_over(text.data, text.size);
    NT_CLEANUP(nt_buf_deinit) nt_buf ranges = {0};

    for (uint16_t first, last; cpu_list_next(&list, &first, &last);)
        nt_buf_printf(&ranges, "[%u %u]", first, last);
    CHECK_TEXT(nt_buf_text(&ranges), "[0 3][8 8][510 1023]");
}
