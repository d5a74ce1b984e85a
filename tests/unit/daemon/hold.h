/* A job that occupies a worker's only thread until it is released, as a hung system call would. */
#pragma once

#include "daemon/base/worker.h"

struct hold {
    struct worker_job job;
    uv_sem_t released;
};

static inline void hold_wait(struct worker_job *job) {
    uv_sem_wait(&NT_CONTAINER_OF(job, struct hold, job)->released);
}

static inline void hold_done(struct worker_job *job) {
    uv_sem_destroy(&NT_CONTAINER_OF(job, struct hold, job)->released);
}

static inline void hold_begin(struct hold *hold, struct worker *worker) {
    hold->job = (struct worker_job){.run = hold_wait, .done = hold_done};
    uv_sem_init(&hold->released, 0);
    worker_submit(worker, &hold->job);
}

static inline void hold_release(struct hold *hold) {
    uv_sem_post(&hold->released);
}
