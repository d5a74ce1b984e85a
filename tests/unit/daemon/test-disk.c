#include <sched.h>

#include "daemon/spool/disk.h"
#include "tests/unit/test.h"

static int succeed(struct disk_job *job NT_UNUSED, struct folder *folder NT_UNUSED) {
    return 0;
}

static void mark_done(struct disk_job *job) {
    job->status = 1;
}

TEST(disk, what_is_written_leaves_the_queue_while_the_loop_is_busy) {
    struct disk_job job = {.run = succeed, .done = mark_done, .size = 1000};
    struct disk disk = {0};
    uv_loop_t loop;

    CHECK_INT(uv_loop_init(&loop), 0);
    CHECK_INT(disk_start(&disk, &loop, NULL), 0);
    disk_submit(&disk, &job);
    while (disk.queued)
        sched_yield();
    CHECK(!disk_idle(&disk));
    while (!disk_idle(&disk))
        uv_run(&loop, UV_RUN_ONCE);
    CHECK_INT(job.status, 1);
    CHECK_INT(disk.queued, 0);
    disk_stop(&disk);
    uv_run(&loop, UV_RUN_DEFAULT);
    CHECK_INT(uv_loop_close(&loop), 0);
}
