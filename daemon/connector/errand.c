#include "daemon/connector/errand.h"

#include "daemon/base/log.h"
#include "daemon/base/now.h"

#define RUNNING_PER_USER 8
#define WAITING_PER_USER 8192

#define STUCK_AFTER (3 * NT_SECOND)
#define WATCH_MS 1000
#define FAREWELL NT_SECOND

/* One user's errands. It exists while there are any. */
struct queue {
    nt_list waiting, running;
    size_t waiting_count, running_count;
};

static struct errand *take_first(nt_list *list) {
    struct errand *errand = NT_LIST_FIRST(list, struct errand, thread_link);

    if (errand)
        nt_list_remove(&errand->thread_link);
    return errand;
}

static void work(void *context) {
    struct errands *errands = context;

    uv_mutex_lock(&errands->lock);
    for (struct errand *errand; (errand = take_first(&errands->ready)) || !errands->closing;) {
        if (!errand) {
            uv_cond_wait(&errands->work, &errands->lock);
            continue;
        }
        uv_mutex_unlock(&errands->lock);
        errand->run(errand);
        uv_mutex_lock(&errands->lock);
        nt_list_append(&errands->finished, &errand->thread_link);
        errands->unfinished--;
        uv_cond_signal(&errands->progress);
        uv_async_send(&errands->wakeup);
    }
    uv_mutex_unlock(&errands->lock);
}

static int add_thread(struct errands *errands) {
    int r = errands->thread_count < ERRAND_THREADS_MAX
                ? uv_thread_create(&errands->threads[errands->thread_count], work, errands)
                : -EAGAIN;

    errands->thread_count += r == 0;
    return r;
}

static bool is_stuck(const struct errand *errand) {
    return errand->pid && now() - errand->began > STUCK_AFTER;
}

static void on_watch(uv_timer_t *timer) {
    struct errands *errands = NT_CONTAINER_OF(timer, struct errands, watch);

    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&errands->queues, entry));) {
        struct queue *queue = entry->pointer;

        NT_LIST_FOR_EACH (struct errand, errand, &queue->running, link) {
            if (errand->warned || !is_stuck(errand))
                continue;
            log_write(LOG_WARNING, errand->pid,
                      "looking at pid %lu hangs, as on a file system that does not answer; "
                      "the daemon carries on with the others",
                      (unsigned long)errand->pid);
            errand->warned = true;
        }
    }
    if (!errands->running)
        uv_timer_stop(timer);
}

static void begin(struct errands *errands, struct queue *queue, struct errand *errand) {
    nt_list_remove(&errand->link);
    nt_list_append(&queue->running, &errand->link);
    queue->waiting_count--;
    queue->running_count++;
    errand->began = now();
    /* Without a new thread, it waits for one of the others. */
    if (++errands->running > errands->thread_count)
        add_thread(errands);
    if (!uv_is_active((uv_handle_t *)&errands->watch))
        uv_timer_start(&errands->watch, on_watch, WATCH_MS, WATCH_MS);
    uv_mutex_lock(&errands->lock);
    nt_list_append(&errands->ready, &errand->thread_link);
    errands->unfinished++;
    uv_cond_signal(&errands->work);
    uv_mutex_unlock(&errands->lock);
}

static bool is_busy(const struct queue *queue, uint64_t pid) {
    NT_LIST_FOR_EACH (struct errand, errand, &queue->running, link)
        if (pid && errand->pid == pid)
            return true;
    return false;
}

/* Begins what may, and frees a queue that is empty. */
static void advance(struct errands *errands, uid_t uid) {
    struct queue *queue = nt_map_get(&errands->queues, uid);

    NT_LIST_FOR_EACH (struct errand, errand, &queue->waiting, link) {
        if (queue->running_count == RUNNING_PER_USER)
            break;
        if (!is_busy(queue, errand->pid))
            begin(errands, queue, errand);
    }
    if (!queue->running_count) {
        nt_map_remove(&errands->queues, uid);
        free(queue);
    }
}

static void on_wakeup(uv_async_t *wakeup) {
    struct errands *errands = NT_CONTAINER_OF(wakeup, struct errands, wakeup);

    /* Errands that finish meanwhile wake us again, and so leave the loop its turn. */
    for (size_t left = errands->running; left > 0; left--) {
        uv_mutex_lock(&errands->lock);
        struct errand *errand = take_first(&errands->finished);
        uv_mutex_unlock(&errands->lock);

        if (!errand)
            return;

        struct queue *queue = nt_map_get(&errands->queues, errand->uid);
        nt_list_remove(&errand->link);
        queue->running_count--;
        errands->running--;
        advance(errands, errand->uid);
        errand->done(errand);
    }
}

static struct queue *queue_for(struct errands *errands, uid_t uid) {
    struct queue *queue = nt_map_get(&errands->queues, uid);

    if (queue)
        return queue;
    queue = calloc(1, sizeof(*queue));

    nt_map_entry *entry = queue ? nt_map_insert(&errands->queues, uid) : NULL;
    if (!entry) {
        free(queue);
        return NULL;
    }
    nt_list_init(&queue->waiting);
    nt_list_init(&queue->running);
    return entry->pointer = queue;
}

int errands_add(struct errands *errands, struct errand *errand) {
    struct queue *queue = queue_for(errands, errand->uid);

    if (!queue || queue->waiting_count == WAITING_PER_USER)
        return queue ? -EAGAIN : -ENOMEM;
    errand->warned = false;
    nt_list_append(&queue->waiting, &errand->link);
    queue->waiting_count++;
    advance(errands, errand->uid);
    return 0;
}

/* Without an `owner`, all. Something still runs in a queue where any waited, so it stays. */
static void cancel_in(struct queue *queue, const void *owner) {
    NT_LIST_FOR_EACH (struct errand, errand, &queue->running, link)
        errand->cancelled |= !owner || errand->owner == owner;
    NT_LIST_FOR_EACH (struct errand, errand, &queue->waiting, link) {
        if (owner && errand->owner != owner)
            continue;
        nt_list_remove(&errand->link);
        queue->waiting_count--;
        errand->cancelled = true;
        errand->done(errand);
    }
}

void errands_cancel(struct errands *errands, uid_t uid, const void *owner) {
    struct queue *queue = nt_map_get(&errands->queues, uid);

    if (queue)
        cancel_in(queue, owner);
}

void errands_list_stuck(const struct errands *errands, nt_map *pids, nt_map *uids) {
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&errands->queues, entry));) {
        const struct queue *queue = entry->pointer;
        size_t count = 0;

        NT_LIST_FOR_EACH (struct errand, errand, &queue->running, link)
            count += is_stuck(errand) && nt_map_insert(pids, errand->pid);
        if (count == RUNNING_PER_USER)
            nt_map_insert(uids, entry->key);
    }
}

int errands_open(struct errands *errands, uv_loop_t *loop) {
    nt_list_init(&errands->ready);
    nt_list_init(&errands->finished);

    int r = uv_mutex_init(&errands->lock);
    if (r == 0)
        r = uv_cond_init(&errands->work);
    if (r == 0)
        r = uv_cond_init(&errands->progress);
    if (r == 0)
        r = uv_async_init(loop, &errands->wakeup, on_wakeup);
    if (r == 0 && (r = add_thread(errands)) < 0)
        uv_close((uv_handle_t *)&errands->wakeup, NULL);
    return r < 0 ? r : uv_timer_init(loop, &errands->watch);
}

static bool await_threads(struct errands *errands) {
    uv_mutex_lock(&errands->lock);
    errands->closing = true;
    uv_cond_broadcast(&errands->work);
    while (errands->unfinished &&
           uv_cond_timedwait(&errands->progress, &errands->lock, FAREWELL) == 0)
        continue;

    bool all_back = !errands->unfinished;
    uv_mutex_unlock(&errands->lock);
    for (size_t i = 0; all_back && i < errands->thread_count; i++)
        uv_thread_join(&errands->threads[i]);
    return all_back;
}

bool errands_close(struct errands *errands) {
    if (!errands->thread_count)
        return true;
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&errands->queues, entry));)
        cancel_in(entry->pointer, NULL);
    if (!await_threads(errands))
        return false;
    on_wakeup(&errands->wakeup);
    errands->thread_count = 0;
    nt_map_deinit(&errands->queues);
    uv_close((uv_handle_t *)&errands->watch, NULL);
    uv_close((uv_handle_t *)&errands->wakeup, NULL);
    uv_cond_destroy(&errands->progress);
    uv_cond_destroy(&errands->work);
    uv_mutex_destroy(&errands->lock);
    return true;
}
