/* Like the real runtime, this serves one command at a time, and logs each on stderr. */
#include <err.h>
#include <stdio.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "tests/fake-runtime/fake.h"

#define MAGIC "DOTNET_IPC_V1"
#define HEADER_SIZE 20
#define COOKIE_SIZE 16
#define FORMAT_NETTRACE 1
#define PROCESS_INFO_3_VERSION 1

/* A command is its set in the high byte and its id in the low one. */
#define REPLY_OK 0xFF00
#define REPLY_ERROR 0xFFFF

#define ERROR_FAIL 0x80004005
#define ERROR_BAD_ENCODING 0x80131384
#define ERROR_UNKNOWN_COMMAND 0x80131385
#define ERROR_UNKNOWN_MAGIC 0x80131386

typedef struct request {
    const options *options;
    int fd; /* -1 once a session owns it */
    int version;
    nt_cursor payload;
} request;

static void reply(int fd, uint16_t command, nt_span payload) {
    NT_CLEANUP(nt_buf_deinit) nt_buf message = {0};

    nt_buf_put(&message, MAGIC, sizeof(MAGIC));
    nt_buf_put_u16(&message, (uint16_t)(HEADER_SIZE + payload.size));
    nt_buf_put_u16(&message, __builtin_bswap16(command));
    nt_buf_put_u16(&message, 0);
    nt_buf_put_span(&message, payload);
    if (message.failed)
        fake_die("out of memory");
    if (write(fd, message.data, message.size) < 0)
        warn("pid %d: reply", getpid());
}

static void reply_error(int fd, uint32_t code) {
    reply(fd, REPLY_ERROR, (nt_span){(const uint8_t *)&code, sizeof(code)});
}

static void reply_session(int fd, uint64_t id) {
    reply(fd, REPLY_OK, (nt_span){(const uint8_t *)&id, sizeof(id)});
}

/* A count of UTF-16 units, then the units, the last of which is zero. */
static void put_string(nt_buf *out, const char *text) {
    size_t start = out->size;
    uint32_t units = 0;

    nt_buf_put_u32(out, units);
    nt_text_to_utf16(out, nt_span_of(text));
    units = (uint32_t)((out->size - start - sizeof(units)) / 2);
    nt_buf_patch(out, start, &units, sizeof(units));
}

static nt_span take_string(nt_cursor *in) {
    nt_span text = nt_cursor_take(in, (size_t)nt_cursor_u32(in) * 2);

    text.size -= NT_MIN(text.size, 2);
    return text;
}

static void process_info(request *r) {
    NT_CLEANUP(nt_buf_deinit) nt_buf info = {0};
    char text[256];

    if (r->version >= 3)
        nt_buf_put_u32(&info, PROCESS_INFO_3_VERSION);
    nt_buf_put_u64(&info, fake_pid(r->options));
    for (size_t size = 0; size < COOKIE_SIZE; size += sizeof(uint32_t))
        nt_buf_put_u32(&info, (uint32_t)getpid());
    snprintf(text, sizeof(text), "fake-runtime %s.dll", r->options->name);
    put_string(&info, text);
    put_string(&info, "Linux");
    put_string(&info, "x64");
    if (r->version >= 2) {
        put_string(&info, r->options->name);
        snprintf(text, sizeof(text), "%d.0.0-fake", (int)r->options->runtime);
        put_string(&info, text);
    }
    if (r->version >= 3)
        put_string(&info, "linux-x64");
    if (info.failed)
        fake_die("out of memory");
    reply(r->fd, REPLY_OK, nt_buf_span(&info));
}

/* Reads one provider, and returns whether it is the one that gets the events. */
static bool take_provider(request *r) {
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
    nt_cursor *in = &r->payload;
    uint64_t keywords = nt_cursor_u64(in);

    nt_cursor_u32(in); /* level */
    nt_text_from_utf16(&name, take_string(in));
    take_string(in); /* arguments */
    if (r->version >= 5) {
        nt_cursor_u8(in); /* whether the event ids that follow are to enable or disable */
        nt_cursor_take(in, (size_t)nt_cursor_u32(in) * sizeof(uint32_t));
    }
    return strcasecmp(nt_buf_text(&name), r->options->provider) == 0 &&
           (keywords & r->options->keywords) == r->options->keywords;
}

static void collect_tracing(request *r) {
    nt_cursor *in = &r->payload;
    bool streaming = r->version < 5 || nt_cursor_u32(in) == 0;
    uint32_t buffer_size = nt_cursor_u32(in);
    uint32_t format = nt_cursor_u32(in);
    bool rundown = r->version == 1 || (r->version < 4 ? nt_cursor_u8(in) : nt_cursor_u64(in)) != 0;
    bool chosen = false;
    uint64_t id = session_next_id();
    uint32_t providers;

    if (r->version >= 3)
        nt_cursor_u8(in); /* whether to walk stacks */
    providers = nt_cursor_u32(in);
    for (uint32_t i = 0; i < providers && !in->failed; i++)
        chosen |= take_provider(r);

    if (in->failed || !streaming || !buffer_size || format != FORMAT_NETTRACE || !providers) {
        reply_error(r->fd, ERROR_BAD_ENCODING);
    } else if (id == 0) {
        reply_error(r->fd, ERROR_FAIL);
    } else {
        reply_session(r->fd, id);
        session_start(r->options, id, r->fd, chosen, rundown);
        r->fd = -1;
    }
}

/* The real runtime also answers only when the stream has ended, and accepts any id. */
static void stop_tracing(request *r) {
    uint64_t id = nt_cursor_u64(&r->payload);

    if (!session_stop(id))
        warnx("pid %d: there is no session %llu", getpid(), (unsigned long long)id);
    reply_session(r->fd, id);
}

static void resume_runtime(request *r) {
    static const uint8_t success[4];

    reply(r->fd, REPLY_OK, (nt_span){success, sizeof(success)});
}

static const struct command {
    const char *name;
    void (*serve)(request *r);
    uint16_t code;
    int version;
    uint64_t since; /* the first runtime that has it */
} commands[] = {
    {"StopTracing", stop_tracing, 0x0201, 1, 3},
    {"CollectTracing", collect_tracing, 0x0202, 1, 3},
    {"CollectTracing2", collect_tracing, 0x0203, 2, 3},
    {"CollectTracing3", collect_tracing, 0x0204, 3, 9},
    {"CollectTracing4", collect_tracing, 0x0205, 4, 9},
    {"CollectTracing5", collect_tracing, 0x0206, 5, 10},
    {"ProcessInfo", process_info, 0x0400, 1, 5},
    {"ResumeRuntime", resume_runtime, 0x0401, 1, 5},
    {"ProcessInfo2", process_info, 0x0404, 2, 6},
    {"ProcessInfo3", process_info, 0x0408, 3, 8},
};

static void dispatch(request *r, uint16_t code) {
    for (const struct command *c = commands; c < commands + NT_COUNT(commands); c++) {
        if (c->code == code && c->since <= r->options->runtime) {
            fprintf(stderr, "fake-runtime: pid %d: %s\n", getpid(), c->name);
            r->version = c->version;
            if (!faults_strike(&(session){.options = r->options, .fd = r->fd}, FAULT_AS_REPLY))
                c->serve(r);
            return;
        }
    }
    reply_error(r->fd, ERROR_UNKNOWN_COMMAND);
}

static bool receive(int fd, uint8_t *data, size_t size) {
    return size == 0 || recv(fd, data, size, MSG_WAITALL) == (ssize_t)size;
}

static void read_request(request *r) {
    static uint8_t message[UINT16_MAX];
    nt_cursor header = nt_cursor_over(message + sizeof(MAGIC), HEADER_SIZE - sizeof(MAGIC));
    size_t size;

    if (!receive(r->fd, message, HEADER_SIZE))
        return;
    size = nt_cursor_u16(&header);
    if (memcmp(message, MAGIC, sizeof(MAGIC)) != 0) {
        reply_error(r->fd, ERROR_UNKNOWN_MAGIC);
    } else if (size < HEADER_SIZE || !receive(r->fd, message + HEADER_SIZE, size - HEADER_SIZE)) {
        reply_error(r->fd, ERROR_BAD_ENCODING);
    } else {
        r->payload = nt_cursor_over(message + HEADER_SIZE, size - HEADER_SIZE);
        dispatch(r, __builtin_bswap16(nt_cursor_u16(&header)));
    }
}

void server_serve(const options *o, int fd) {
    request r = {.options = o, .fd = fd};

    read_request(&r);
    if (r.fd >= 0)
        close(r.fd);
}
