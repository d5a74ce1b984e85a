#include <sched.h>

#include "daemon/connector/blocking-job.h"
#include "tests/unit/test.h"

#define PER_USER 8

struct test_job {
    struct blocking_job blocking;
    bool hangs, ran, done;
};

static uv_loop_t loop;
static struct blocking_jobs jobs;
static uv_sem_t gate;
static atomic_bool spins;

static void run(struct blocking_job *blocking) {
    struct test_job *job = NT_CONTAINER_OF(blocking, struct test_job, blocking);

    while (!job->hangs && atomic_load(&spins))
        sched_yield();
    if (job->hangs)
        uv_sem_wait(&gate);
    job->ran = true;
}

static void done(struct blocking_job *blocking) {
    NT_CONTAINER_OF(blocking, struct test_job, blocking)->done = true;
}

static void add(struct test_job *job, uid_t uid, uint64_t pid, bool hangs) {
    *job = (struct test_job){{.run = run, .done = done, .owner = job, .uid = uid, .pid = pid},
                             .hangs = hangs};
    CHECK_INT(blocking_jobs_add(&jobs, &job->blocking), 0);
}

static void await(const struct test_job *job) {
    while (!job->done)
        uv_run(&loop, UV_RUN_ONCE);
}

static void set_up(void) {
    jobs = (struct blocking_jobs){0};
    CHECK_INT(uv_loop_init(&loop), 0);
    CHECK_INT(uv_sem_init(&gate, 0), 0);
    CHECK_INT(blocking_jobs_open(&jobs, &loop), 0);
}

static void tear_down(void) {
    CHECK(blocking_jobs_close(&jobs));
    uv_run(&loop, UV_RUN_DEFAULT);
    CHECK_INT(uv_loop_close(&loop), 0);
    uv_sem_destroy(&gate);
}

TEST(blocking_job, one_that_hangs_holds_up_only_its_process) {
    struct test_job stuck, same_process, same_user;

    set_up();
    add(&stuck, 1, 10, true);
    add(&same_process, 1, 10, false);
    add(&same_user, 1, 11, false);
    await(&same_user);
    CHECK(!same_process.done);
    uv_sem_post(&gate);
    await(&same_process);
    CHECK(stuck.done);
    tear_down();
}

TEST(blocking_job, many_that_hang_hold_up_only_their_user) {
    struct test_job stuck[PER_USER], same_user, other_user;

    set_up();
    for (size_t i = 0; i < PER_USER; i++)
        add(&stuck[i], 1, 10 + i, true);
    add(&same_user, 1, 20, false);
    add(&other_user, 2, 21, false);
    await(&other_user);
    CHECK(!same_user.done);
    for (size_t i = 0; i < PER_USER; i++)
        uv_sem_post(&gate);
    for (size_t i = 0; i < PER_USER; i++)
        await(&stuck[i]);
    await(&same_user);
    tear_down();
}

TEST(blocking_job, a_cancelled_one_is_done_once_no_thread_has_it) {
    struct test_job running, waiting;

    set_up();
    add(&running, 1, 10, true);
    add(&waiting, 1, 10, false);
    blocking_jobs_cancel(&jobs, 1, &waiting);
    CHECK(waiting.done && waiting.blocking.cancelled && !waiting.ran &&
          !running.blocking.cancelled);
    blocking_jobs_cancel(&jobs, 1, &running);
    CHECK(running.blocking.cancelled && !running.done);
    uv_sem_post(&gate);
    await(&running);
    tear_down();
}

TEST(blocking_job, one_that_only_wants_a_cpu_is_not_stuck) {
    nt_map pids = {0}, uids = {0};
    struct test_job busy, blocked;

    set_up();
    atomic_store(&spins, true);
    add(&busy, 1, 10, false);
    add(&blocked, 1, 11, true);
    while (!nt_map_find(&pids, 11)) {
        uv_sleep(1);
        blocking_jobs_look(&jobs);
        blocking_jobs_list_stuck(&jobs, &pids, &uids);
    }
    CHECK(!nt_map_find(&pids, 10));
    atomic_store(&spins, false);
    uv_sem_post(&gate);
    await(&busy);
    await(&blocked);
    nt_map_deinit(&pids);
    nt_map_deinit(&uids);
    tear_down();
}
