#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "tests/fake-runtime/fake.h"

/* As in the real runtime, which also reuses the ids. */
#define MAX_SESSIONS 64

typedef struct slot {
    session session;
    pthread_t thread;
    int wake; /* an eventfd that interrupts the session's sleep */
    bool used;
    atomic_bool ended;
} slot;

static slot slots[MAX_SESSIONS];

bool session_flush(session *s) {
    if (s->out.failed)
        fake_die("out of memory");
    for (size_t sent = 0; sent < s->out.size && !s->broken;) {
        ssize_t size = write(s->fd, s->out.data + sent, s->out.size - sent);
        if (size >= 0)
            sent += (size_t)size;
        else if (errno != EINTR)
            s->broken = true;
    }
    s->offset += s->out.size;
    nt_buf_clear(&s->out);
    return !s->broken && !s->stopping;
}

bool session_sleep_until(session *s, int64_t time) {
    struct pollfd watched[] = {
        {.fd = s->fd},
        {.fd = NT_CONTAINER_OF(s, slot, session)->wake, .events = POLLIN},
    };

    for (int64_t left; !s->broken && !s->stopping && (left = time - fake_now()) > 0;) {
        struct timespec timeout = {left / NT_SECOND, left % NT_SECOND};
        if (ppoll(watched, NT_COUNT(watched), &timeout, NULL) > 0 && watched[0].revents)
            s->broken = true;
    }
    return !s->broken && !s->stopping;
}

void session_report(const char *key, uint64_t count) {
    printf("{\"pid\": %d, \"%s\": %llu}\n", getpid(), key, (unsigned long long)count);
}

static void *run(void *argument) {
    slot *own = argument;
    session *s = &own->session;
    const options *o = s->options;

    stream_put_header(s);
    session_flush(s);
    if (s->chosen && o->replay.size)
        replay_send(s, nt_buf_span(&o->replay), true);
    else if (s->chosen)
        series_send(s);
    session_sleep_until(s, NT_TIME_MAX);

    /* Two recordings cannot share a stream, because their metadata ids would clash. */
    if (s->wants_rundown && !s->chosen && o->rundown.size)
        replay_send(s, nt_buf_span(&o->rundown), false);
    if (s->wants_rundown)
        faults_strike(s, FAULT_AS_RUNDOWN);
    nt_buf_put_u8(&s->out, TAG_NULL);
    session_flush(s);
    nt_buf_deinit(&s->out);
    close(s->fd);
    own->ended = true;
    return NULL;
}

static void release(slot *own) {
    own->session.stopping = true;
    eventfd_write(own->wake, 1);
    pthread_join(own->thread, NULL);
    close(own->wake);
    own->used = false;
}

uint64_t session_next_id(void) {
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        if (slots[i].used && slots[i].ended)
            release(&slots[i]);
        if (!slots[i].used)
            return i + 1;
    }
    return 0;
}

void session_start(const options *o, uint64_t id, int fd, bool chosen, bool wants_rundown) {
    slot *own = &slots[id - 1];

    *own = (slot){
        .session = {.options = o, .fd = fd, .chosen = chosen, .wants_rundown = wants_rundown},
        .wake = eventfd(0, EFD_CLOEXEC),
        .used = true,
    };
    if (own->wake < 0 || pthread_create(&own->thread, NULL, run, own) != 0)
        fake_die("cannot start a session's thread");
}

bool session_stop(uint64_t id) {
    if (id == 0 || id > MAX_SESSIONS || !slots[id - 1].used)
        return false;
    release(&slots[id - 1]);
    return true;
}

void session_stop_all(void) {
    for (uint64_t id = 1; id <= MAX_SESSIONS; id++)
        session_stop(id);
}
