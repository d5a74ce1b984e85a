#include "cli/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "lib/base/macros.h"

/* Each thread has a reader's memory, and the host has services to run. */
#define THREADS_MAX 4

struct batch {
    atomic_size_t next;
    size_t count;
    void (*work)(void *context, size_t index);
    void *context;
};

size_t cli_parallel_width(void) {
    cpu_set_t cpus;

    if (sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
        return 1;
    return NT_MIN((size_t)CPU_COUNT(&cpus), THREADS_MAX);
}

static void *work_off(void *argument) {
    struct batch *batch = argument;

    for (size_t index; (index = atomic_fetch_add(&batch->next, 1)) < batch->count;)
        batch->work(batch->context, index);
    return NULL;
}

void cli_parallel_run(size_t count, void (*work)(void *context, size_t index), void *context) {
    struct batch batch = {.count = count, .work = work, .context = context};
    size_t width = NT_MIN(cli_parallel_width(), count);
    pthread_t threads[THREADS_MAX];
    size_t started = 0;

    while (started + 1 < width && pthread_create(&threads[started], NULL, work_off, &batch) == 0)
        started++;
    work_off(&batch);
    while (started)
        pthread_join(threads[--started], NULL);
}
