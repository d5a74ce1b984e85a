#include "ipc/sweeper.h"

#include "os/now.h"

#include <sys/epoll.h>
#include <unistd.h>

#include "lib/base/array.h"

/* A socket holds about 150 KB, so even at the slowest pace a stream can send 3 MB a second. */
#define PAUSE_MS_MAX 50
#define ALERT_PAUSE_MS_MAX 15
#define NEAR_FULL (64 * NT_KIB)
#define ALERT_MS 250

/* One turn of the loop reads this much, which takes at most about ten milliseconds to parse. */
#define TURN_SIZE NT_MIB

struct ipc_sweeper {
    ipc_sweep_fn *read;
    int epoll;
    uv_timer_t timer; /* While there is a stream, this or `idle` is active. */
    uv_idle_t idle;   /* This one begins the next turn without a pause. */
    uint64_t pause;
    NT_ARRAY(struct epoll_event) events; /* a place for each stream */
    nt_list unread;
    int64_t began, began_before;
    uint64_t alert_until; /* in the loop's milliseconds */
};

static void begin_sweep(ipc_sweeper *sweeper) {
    if (!nt_list_empty(&sweeper->unread))
        return;

    int64_t time = now();
    int count = (int)sweeper->events.count;
    if (count && (count = epoll_wait(sweeper->epoll, sweeper->events.items, count, 0)) < 0)
        return;
    sweeper->began_before = sweeper->began;
    sweeper->began = time;
    for (int i = 0; i < count; i++)
        nt_list_append(&sweeper->unread, &((ipc_swept *)sweeper->events.items[i].data.ptr)->link);
}

int64_t ipc_sweeper_time(const ipc_sweeper *sweeper) {
    if (!sweeper->events.count)
        return now();
    return nt_list_empty(&sweeper->unread) ? sweeper->began : sweeper->began_before;
}

/* Returns whether a stream may be waiting for us. */
static bool take_turn(ipc_sweeper *sweeper) {
    bool near_full = false;
    size_t total = 0;

    begin_sweep(sweeper);
    for (ipc_swept *stream; (stream = NT_LIST_FIRST(&sweeper->unread, ipc_swept, link));) {
        nt_list_remove(&stream->link);

        size_t size = sweeper->read(stream);
        near_full |= size >= NEAR_FULL;
        if ((total += size) >= TURN_SIZE)
            return true;
    }
    return near_full;
}

static void on_idle(uv_idle_t *idle);
static void on_timer(uv_timer_t *timer);

static void sweep(ipc_sweeper *sweeper) {
    bool behind = take_turn(sweeper);
    uint64_t now = uv_now(sweeper->timer.loop);

    if (!sweeper->events.count)
        return;
    if (behind) {
        sweeper->alert_until = now + ALERT_MS;
        sweeper->pause = 0;
        uv_idle_start(&sweeper->idle, on_idle);
        return;
    }

    uint64_t longest = now < sweeper->alert_until ? ALERT_PAUSE_MS_MAX : PAUSE_MS_MAX;
    sweeper->pause = NT_MIN(2 * sweeper->pause + 1, longest);
    uv_idle_stop(&sweeper->idle);
    uv_timer_start(&sweeper->timer, on_timer, sweeper->pause, 0);
}

static void on_idle(uv_idle_t *idle) {
    sweep(idle->data);
}

static void on_timer(uv_timer_t *timer) {
    sweep(timer->data);
}

int ipc_sweeper_add(ipc_sweeper *sweeper, ipc_swept *stream, int fd) {
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = stream};

    if (!NT_ARRAY_RESERVE(&sweeper->events, sweeper->events.count + 1))
        return -ENOMEM;
    if (epoll_ctl(sweeper->epoll, EPOLL_CTL_ADD, fd, &event) < 0)
        return -errno;
    stream->fd = fd;
    nt_list_init(&stream->link);
    if (sweeper->events.count++ == 0)
        uv_timer_start(&sweeper->timer, on_timer, 0, 0);
    return 0;
}

/* With no stream it leaves the loop alone, so that the loop can end. */
void ipc_sweeper_remove(ipc_sweeper *sweeper, ipc_swept *stream) {
    epoll_ctl(sweeper->epoll, EPOLL_CTL_DEL, stream->fd, NULL);
    nt_list_remove(&stream->link);
    if (--sweeper->events.count == 0) {
        uv_idle_stop(&sweeper->idle);
        uv_timer_stop(&sweeper->timer);
    }
}

ipc_sweeper *ipc_sweeper_new(uv_loop_t *loop, ipc_sweep_fn *read) {
    ipc_sweeper *sweeper = calloc(1, sizeof(*sweeper));

    if (!sweeper)
        return NULL;
    sweeper->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (sweeper->epoll < 0) {
        free(sweeper);
        return NULL;
    }
    sweeper->read = read;
    nt_list_init(&sweeper->unread);
    uv_timer_init(loop, &sweeper->timer);
    uv_idle_init(loop, &sweeper->idle);
    sweeper->idle.data = sweeper->timer.data = sweeper;
    return sweeper;
}

static void on_timer_closed(uv_handle_t *handle) {
    free(handle->data);
}

static void on_idle_closed(uv_handle_t *handle) {
    uv_close((uv_handle_t *)&((ipc_sweeper *)handle->data)->timer, on_timer_closed);
}

void ipc_sweeper_free(ipc_sweeper *sweeper) {
    uv_close((uv_handle_t *)&sweeper->idle, on_idle_closed);
    close(sweeper->epoll);
    free(sweeper->events.items);
}
