#include "daemon/connector/errand.h"
#include "tests/unit/test.h"

#define PER_USER 8

struct job {
    struct errand errand;
    bool hangs, ran, done;
};

static uv_loop_t loop;
static struct errands errands;
static uv_sem_t gate;

static void run(struct errand *errand) {
    struct job *job = NT_CONTAINER_OF(errand, struct job, errand);

    if (job->hangs)
        uv_sem_wait(&gate);
    job->ran = true;
}

static void done(struct errand *errand) {
    NT_CONTAINER_OF(errand, struct job, errand)->done = true;
}

static void add(struct job *job, uid_t uid, uint64_t pid, bool hangs) {
    *job = (struct job){{.run = run, .done = done, .owner = job, .uid = uid, .pid = pid},
                        .hangs = hangs};
    CHECK_INT(errands_add(&errands, &job->errand), 0);
}

static void await(const struct job *job) {
    while (!job->done)
        uv_run(&loop, UV_RUN_ONCE);
}

static void set_up(void) {
    errands = (struct errands){0};
    CHECK_INT(uv_loop_init(&loop), 0);
    CHECK_INT(uv_sem_init(&gate, 0), 0);
    CHECK_INT(errands_open(&errands, &loop), 0);
}

static void tear_down(void) {
    CHECK(errands_close(&errands));
    uv_run(&loop, UV_RUN_DEFAULT);
    CHECK_INT(uv_loop_close(&loop), 0);
    uv_sem_destroy(&gate);
}

TEST(errand, one_that_hangs_holds_up_only_its_process) {
    struct job stuck, same_process, same_user;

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

TEST(errand, many_that_hang_hold_up_only_their_user) {
    struct job stuck[PER_USER], same_user, other_user;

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

TEST(errand, a_cancelled_one_is_done_once_no_thread_has_it) {
    struct job running, waiting;

    set_up();
    add(&running, 1, 10, true);
    add(&waiting, 1, 10, false);
    errands_cancel(&errands, 1, &waiting);
    CHECK(waiting.done && waiting.errand.cancelled && !waiting.ran && !running.errand.cancelled);
    errands_cancel(&errands, 1, &running);
    CHECK(running.errand.cancelled && !running.done);
    uv_sem_post(&gate);
    await(&running);
    tear_down();
}
