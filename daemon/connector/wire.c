#include "daemon/connector/wire.h"

#include <sys/socket.h>
#include <unistd.h>

#include "lib/store/file.h"

/* After this many, the other handles of the loop get their turn. */
#define MESSAGES_PER_TURN 64

struct parcel {
    nt_list link;
    nt_buf bytes;
    int fd;
};

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

static void on_poll(uv_poll_t *poll, int status, int events);

static void parcel_free(struct parcel *parcel) {
    nt_list_remove(&parcel->link);
    nt_buf_deinit(&parcel->bytes);
    nt_file_close(&parcel->fd);
    free(parcel);
}

static int send_parcel(const struct wire *wire, const struct parcel *parcel) {
    struct iovec data = {parcel->bytes.data, parcel->bytes.size};
    struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
    union rights rights = {0};

    if (parcel->fd >= 0) {
        header.msg_control = &rights;
        header.msg_controllen = sizeof(rights.space);
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        rights.header.cmsg_len = CMSG_LEN(sizeof(int));
        memcpy(CMSG_DATA(CMSG_FIRSTHDR(&header)), &parcel->fd, sizeof(int));
    }
    return sendmsg(wire->fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

static void flush(struct wire *wire) {
    NT_LIST_FOR_EACH (struct parcel, parcel, &wire->outbox, link) {
        int r = send_parcel(wire, parcel);

        if (r == -EAGAIN || r == -EINTR || r == -ETOOMANYREFS)
            break;
        if (r < 0)
            wire->status = r;
        parcel_free(parcel);
    }

    /* A failure is reported from the loop, which a writable socket wakes at once. */
    bool wake = wire->status < 0 || !nt_list_empty(&wire->outbox);
    uv_poll_start(&wire->poll, UV_READABLE | (wake ? UV_WRITABLE : 0), on_poll);
}

void wire_send(struct wire *wire, const struct message *message, int fd) {
    struct parcel *parcel = wire->fd < 0 ? NULL : calloc(1, sizeof(*parcel));

    if (parcel) {
        parcel->fd = fd;
        nt_list_append(&wire->outbox, &parcel->link);
        message_encode(&parcel->bytes, message);
    } else {
        nt_file_close(&fd);
    }
    if (wire->fd < 0)
        return;
    if (!parcel || parcel->bytes.failed)
        wire->status = -ENOMEM;
    if (parcel && parcel->bytes.failed)
        parcel_free(parcel);
    flush(wire);
}

/* Returns 1 if there was a message. */
static int receive(struct wire *wire) {
    union rights rights;
    struct iovec data = {wire->inbox, sizeof(wire->inbox)};
    struct msghdr header = {
        .msg_iov = &data,
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = CMSG_LEN(sizeof(int)),
    };
    ssize_t size = recvmsg(wire->fd, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    struct message message;
    int fd = -1;

    if (size < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -errno;

    const struct cmsghdr *control = CMSG_FIRSTHDR(&header);
    if (control && control->cmsg_type == SCM_RIGHTS && control->cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(&fd, CMSG_DATA(control), sizeof(int));
    if ((header.msg_flags & MSG_TRUNC) ||
        message_decode((nt_span){wire->inbox, (size_t)size}, &message) < 0) {
        nt_file_close(&fd);
        return size ? -EBADMSG : -EPIPE;
    }
    wire->on_message(wire, &message, fd);
    return 1;
}

static void on_poll(uv_poll_t *poll, int status, int events) {
    struct wire *wire = NT_CONTAINER_OF(poll, struct wire, poll);
    int r = status < 0 ? -EPIPE : 1;

    if (events & UV_WRITABLE)
        flush(wire);
    for (int i = 0; r > 0 && wire->fd >= 0 && i < MESSAGES_PER_TURN; i++)
        r = receive(wire);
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
    wire->on_message = on_message;
    wire->on_broken = on_broken;
    nt_list_init(&wire->outbox);
    return r < 0 ? r : uv_poll_start(&wire->poll, UV_READABLE, on_poll);
}

void wire_close(struct wire *wire) {
    if (wire->fd < 0)
        return;
    NT_LIST_FOR_EACH (struct parcel, parcel, &wire->outbox, link)
        parcel_free(parcel);
    uv_close((uv_handle_t *)&wire->poll, NULL);
    nt_file_close(&wire->fd);
}
