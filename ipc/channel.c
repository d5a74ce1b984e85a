#include "ipc/channel.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "ipc/message.h"
#include "ipc/sweeper.h"

/* More than a socket holds, so that one read usually empties it. */
#define READ_SIZE (256 * NT_KIB)

/* A trace's opening, which takes several writes. .NET Core 3.1 crashes if one of them fails. */
#define TRACE_HEADER_SIZE 102

struct ipc_hub {
    uv_loop_t *loop;
    ipc_sweeper *sweeper;
    nt_list released;
    uint8_t buffer[READ_SIZE];
};

typedef enum channel_state {
    CHANNEL_SENDING,
    CHANNEL_REPLYING,
    CHANNEL_STREAMING,
    CHANNEL_DONE,
} channel_state;

struct ipc_channel {
    ipc_hub *hub; /* NULL if the hub went while the transport had the channel */
    nt_list link; /* in the hub, once released */
    void *owner;  /* NULL once released */
    ipc_reply_fn *on_reply;
    ipc_stream_fn *on_stream;
    channel_state state;
    bool streams;
    bool sealed;
    bool drained;
    bool held;
    uint64_t streamed;
    nt_buf reply;
    int fd; /* `poll` is in use unless this is -1 */
    uv_poll_t poll;
    bool swept; /* the hub's sweeper has taken over from `poll` */
    ipc_swept stream;
};

static void on_closed(uv_handle_t *handle) {
    free(handle->data);
}

static void stop_reading(ipc_channel *channel) {
    channel->state = CHANNEL_DONE;
    if (channel->swept)
        ipc_sweeper_remove(channel->hub->sweeper, &channel->stream);
    else if (channel->fd >= 0)
        uv_poll_stop(&channel->poll);
    channel->swept = false;
}

static void destroy(ipc_channel *channel) {
    stop_reading(channel);
    nt_list_remove(&channel->link);
    nt_buf_deinit(&channel->reply);
    if (channel->fd < 0) {
        free(channel);
        return;
    }
    uv_close((uv_handle_t *)&channel->poll, on_closed);
    /* Unlike close(), this frees a blocked runtime even while the descriptor has a duplicate. */
    shutdown(channel->fd, SHUT_RDWR);
    close(channel->fd);
}

static void deliver_reply(ipc_channel *channel, int status, nt_span payload,
                          const nt_error *error) {
    if (status >= 0 && channel->streams)
        channel->state = CHANNEL_STREAMING;
    else
        stop_reading(channel);
    if (channel->owner)
        channel->on_reply(channel->owner, status, payload, error);
    else if (!ipc_channel_is_young(channel))
        destroy(channel);
}

static void fail_reply(ipc_channel *channel, int code, const char *what) {
    nt_error error;

    deliver_reply(channel, nt_fail_errno(&error, code, "%s", what), (nt_span){0}, &error);
}

/* The count of bytes read into the hub's buffer, 0 at the end, or a negative errno. */
static ssize_t read_some(ipc_channel *channel, size_t limit) {
    ssize_t size = read(channel->fd, channel->hub->buffer, limit);

    if (size < 0)
        return errno == EINTR ? -EAGAIN : -errno;
    return size;
}

/* Reads no byte beyond the reply. Returns 0 once it is whole, or is plainly no reply. */
static int fill_reply(ipc_channel *channel) {
    nt_buf *reply = &channel->reply;

    for (;;) {
        int wanted =
            reply->size < IPC_HEADER_SIZE ? IPC_HEADER_SIZE : ipc_message_size(nt_buf_span(reply));

        if (wanted < 0 || (size_t)wanted == reply->size)
            return 0;

        ssize_t size = read_some(channel, (size_t)wanted - reply->size);
        if (size <= 0)
            return size < 0 ? (int)size : -ECONNRESET;
        nt_buf_put(reply, channel->hub->buffer, (size_t)size);
        if (reply->failed)
            return -ENOMEM;
    }
}

static void read_reply(ipc_channel *channel) {
    nt_span payload = {0};
    nt_error error = {""};
    int r = fill_reply(channel);

    if (r == -EAGAIN)
        return;
    if (r < 0) {
        fail_reply(channel, r, "the runtime did not answer");
        return;
    }
    r = ipc_decode_reply(nt_buf_span(&channel->reply), &payload, &error);
    deliver_reply(channel, r, payload, &error);
}

/* If the sweeper cannot take the stream, `poll` goes on reading it. */
static void hand_to_sweeper(ipc_channel *channel) {
    channel->swept = ipc_sweeper_add(channel->hub->sweeper, &channel->stream, channel->fd) == 0;
    if (channel->swept)
        uv_poll_stop(&channel->poll);
}

static size_t read_stream(ipc_channel *channel) {
    ssize_t r = read_some(channel, READ_SIZE);
    nt_span bytes = {channel->hub->buffer, r > 0 ? (size_t)r : 0};

    channel->drained = bytes.size < READ_SIZE;
    channel->streamed += bytes.size;
    if (r == -EAGAIN)
        return 0;
    if (r <= 0)
        stop_reading(channel);
    else if (!channel->swept && channel->owner && !ipc_channel_is_young(channel))
        hand_to_sweeper(channel);
    if (channel->owner)
        channel->on_stream(channel->owner, (int)NT_MIN(r, 0), bytes);
    else if (!ipc_channel_is_young(channel))
        destroy(channel);
    return bytes.size;
}

static size_t read_swept(ipc_swept *stream) {
    return read_stream(NT_CONTAINER_OF(stream, ipc_channel, stream));
}

static void on_readable(uv_poll_t *poll, int status, NT_UNUSED int events) {
    ipc_channel *channel = poll->data;

    /* libuv stops watching after an error, but data may still be queued ahead of that error. */
    if (status < 0)
        uv_poll_start(poll, UV_READABLE, on_readable);
    if (channel->state == CHANNEL_REPLYING)
        read_reply(channel);
    else
        read_stream(channel);
}

static int watch(ipc_channel *channel, int fd) {
    int r = channel->hub ? uv_poll_init(channel->hub->loop, &channel->poll, fd) : -ECANCELED;

    if (r < 0) {
        close(fd);
        return r;
    }
    channel->fd = fd;
    channel->poll.data = channel;
    channel->state = CHANNEL_REPLYING;
    if (!channel->owner)
        uv_unref((uv_handle_t *)&channel->poll);
    if (channel->sealed)
        ipc_channel_seal(channel);
    return uv_poll_start(&channel->poll, UV_READABLE, on_readable);
}

void ipc_transport_done(ipc_channel *channel, int fd_or_error) {
    int r = fd_or_error < 0 ? fd_or_error : watch(channel, fd_or_error);

    if (r < 0)
        fail_reply(channel, r, "cannot reach the runtime");
}

ipc_channel *ipc_channel_new(ipc_hub *hub, bool streams, ipc_reply_fn *on_reply, void *owner) {
    ipc_channel *channel = malloc(sizeof(*channel));

    if (!channel)
        return NULL;
    *channel = (ipc_channel){
        .hub = hub,
        .owner = owner,
        .on_reply = on_reply,
        .streams = streams,
        .drained = true,
        .fd = -1,
    };
    nt_list_init(&channel->link);
    return channel;
}

void ipc_channel_stream(ipc_channel *channel, ipc_stream_fn *on_stream, void *owner) {
    channel->on_stream = on_stream;
    channel->owner = owner;
    nt_buf_deinit(&channel->reply);
}

bool ipc_channel_is_young(const ipc_channel *channel) {
    if (channel->state == CHANNEL_STREAMING)
        return channel->streamed < TRACE_HEADER_SIZE;
    return channel->state != CHANNEL_DONE;
}

bool ipc_channel_drained(const ipc_channel *channel) {
    return channel->drained;
}

size_t ipc_channel_pending(const ipc_channel *channel) {
    int size = 0;

    return ioctl(channel->fd, FIONREAD, &size) < 0 ? 0 : (size_t)size;
}

bool ipc_channel_awaits_us(const ipc_channel *channel) {
    return channel && (channel->state == CHANNEL_SENDING || ipc_channel_pending(channel));
}

void ipc_channel_hold(ipc_channel *channel, bool hold) {
    if (channel->held == hold || channel->state != CHANNEL_STREAMING ||
        ipc_channel_is_young(channel))
        return;
    channel->held = hold;
    if (!hold)
        uv_poll_start(&channel->poll, UV_READABLE, on_readable);
    else if (channel->swept)
        ipc_sweeper_remove(channel->hub->sweeper, &channel->stream);
    else
        uv_poll_stop(&channel->poll);
    channel->swept = false;
}

void ipc_channel_seal(ipc_channel *channel) {
    ipc_channel_hold(channel, false);
    channel->sealed = true;
    if (channel->fd >= 0)
        shutdown(channel->fd, SHUT_RD);
}

void ipc_channel_release(ipc_channel *channel) {
    channel->owner = NULL;
    if (!ipc_channel_is_young(channel)) {
        destroy(channel);
        return;
    }
    nt_list_append(&channel->hub->released, &channel->link);
    if (channel->fd >= 0)
        uv_unref((uv_handle_t *)&channel->poll);
}

ipc_hub *ipc_hub_new(uv_loop_t *loop) {
    ipc_hub *hub = malloc(sizeof(*hub));

    if (!hub || !(hub->sweeper = ipc_sweeper_new(loop, read_swept))) {
        free(hub);
        return NULL;
    }
    hub->loop = loop;
    nt_list_init(&hub->released);
    return hub;
}

uv_loop_t *ipc_hub_loop(const ipc_hub *hub) {
    return hub->loop;
}

int64_t ipc_hub_swept(const ipc_hub *hub) {
    return ipc_sweeper_time(hub->sweeper);
}

void ipc_hub_free(ipc_hub *hub) {
    if (!hub)
        return;
    NT_LIST_FOR_EACH (ipc_channel, channel, &hub->released, link) {
        nt_list_remove(&channel->link);
        if (channel->state == CHANNEL_SENDING)
            channel->hub = NULL;
        else
            destroy(channel);
    }
    ipc_sweeper_free(hub->sweeper);
    free(hub);
}
