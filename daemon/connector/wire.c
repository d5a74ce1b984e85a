#include "daemon/connector/wire.h"

#include <sys/socket.h>
#include <unistd.h>

#include "lib/store/file.h"

/* After this many, the other handles of the loop get their turn. */
#define MESSAGES_PER_TURN 64

struct queued_message {
    nt_list link;
    nt_buf bytes;
    int fd;
};

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

static void on_poll(uv_poll_t *poll, int status, int events);

static void queued_free(struct queued_message *queued) {
    nt_list_remove(&queued->link);
    nt_buf_deinit(&queued->bytes);
    nt_file_close(&queued->fd);
    free(queued);
}

int wire_write(int socket, nt_span bytes, int fd, int flags) {
    struct iovec data = {(void *)bytes.data, bytes.size};
    struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
    union rights rights = {0};

    if (fd >= 0) {
        header.msg_control = &rights;
        header.msg_controllen = sizeof(rights.space);
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        rights.header.cmsg_len = CMSG_LEN(sizeof(int));
        memcpy(CMSG_DATA(CMSG_FIRSTHDR(&header)), &fd, sizeof(int));
    }
    return sendmsg(socket, &header, flags | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int wire_write_message(int socket, const struct message *message, int fd) {
    NT_CLEANUP(nt_buf_deinit) nt_buf bytes = {0};

    message_encode(&bytes, message);

    int r = bytes.failed ? -ENOMEM : -EINTR;
    while (r == -EINTR)
        r = wire_write(socket, nt_buf_span(&bytes), fd, 0);
    return r;
}

static void flush(struct wire *wire) {
    NT_LIST_FOR_EACH (struct queued_message, queued, &wire->outbox, link) {
        int r = wire_write(wire->fd, nt_buf_span(&queued->bytes), queued->fd, MSG_DONTWAIT);

        if (r == -EAGAIN || r == -EINTR || r == -ETOOMANYREFS)
            break;
        if (r < 0)
            wire->status = r;
        queued_free(queued);
    }

    /* A failure is reported from the loop, which a writable socket wakes at once. */
    bool wake = wire->status < 0 || !nt_list_empty(&wire->outbox);
    int events = UV_READABLE | (wake ? UV_WRITABLE : 0);

    /* Starting a poll again takes two system calls, even if nothing changes. */
    if (events != wire->events)
        uv_poll_start(&wire->poll, events, on_poll);
    wire->events = events;
}

void wire_send(struct wire *wire, const struct message *message, int fd) {
    struct queued_message *queued = wire->fd < 0 ? NULL : calloc(1, sizeof(*queued));

    if (queued) {
        queued->fd = fd;
        nt_list_append(&wire->outbox, &queued->link);
        message_encode(&queued->bytes, message);
    } else {
        nt_file_close(&fd);
    }
    if (wire->fd < 0)
        return;
    if (!queued || queued->bytes.failed)
        wire->status = -ENOMEM;
    if (queued && queued->bytes.failed)
        queued_free(queued);
    flush(wire);
}

int wire_read(int socket, uint8_t inbox[PROTOCOL_MESSAGE_MAX], struct message *message, int *fd) {
    union rights rights;
    struct iovec data = {inbox, PROTOCOL_MESSAGE_MAX};
    struct msghdr header = {
        .msg_iov = &data,
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = CMSG_LEN(sizeof(int)),
    };
    ssize_t size = recvmsg(socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

    *fd = -1;
    if (size < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -errno;

    const struct cmsghdr *control = CMSG_FIRSTHDR(&header);
    if (control && control->cmsg_type == SCM_RIGHTS && control->cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(fd, CMSG_DATA(control), sizeof(int));
    if ((header.msg_flags & MSG_TRUNC) ||
        message_decode((nt_span){inbox, (size_t)size}, message) < 0) {
        nt_file_close(fd);
        return size ? -EBADMSG : -EPIPE;
    }
    return 1;
}

static void on_poll(uv_poll_t *poll, int status, int events) {
    struct wire *wire = NT_CONTAINER_OF(poll, struct wire, poll);
    int r = status < 0 ? -EPIPE : 1;

    if (events & UV_WRITABLE)
        flush(wire);
    for (int i = 0; r > 0 && wire->fd >= 0 && i < MESSAGES_PER_TURN; i++) {
        struct message message;
        int fd;

        r = wire_read(wire->fd, wire->inbox, &message, &fd);
        if (r > 0)
            wire->on_message(wire, &message, fd);
    }
    if (wire->fd >= 0 && (r < 0 || wire->status < 0)) {
        wire_close(wire);
        wire->on_broken(wire, r < 0 ? r : wire->status);
    }
}

int wire_init(struct wire *wire, uv_loop_t *loop, int fd, wire_message_fn *on_message,
              wire_broken_fn *on_broken) {
    int r = uv_poll_init(loop, &wire->poll, fd);

    wire->fd = r < 0 ? -1 : fd;
    wire->status = 0;
    wire->events = UV_READABLE;
    wire->on_message = on_message;
    wire->on_broken = on_broken;
    nt_list_init(&wire->outbox);
    return r < 0 ? r : uv_poll_start(&wire->poll, wire->events, on_poll);
}

static void on_closed(uv_handle_t *handle) {
    struct wire *wire = NT_CONTAINER_OF(handle, struct wire, poll);

    if (wire->on_closed)
        wire->on_closed(wire);
}

void wire_close(struct wire *wire) {
    if (wire->fd < 0)
        return;
    NT_LIST_FOR_EACH (struct queued_message, queued, &wire->outbox, link)
        queued_free(queued);
    uv_close((uv_handle_t *)&wire->poll, on_closed);
    nt_file_close(&wire->fd);
}
