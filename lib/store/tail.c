#include "lib/store/tail.h"

#include <sys/stat.h>

#define READ_SIZE (64 * NT_KIB)

static int64_t align_to_utc(void *context NT_UNUSED, const nt_header *header) {
    return nt_clock_to_utc(header->clock, 0);
}

static int open_pass(nt_tail_pass *pass, nt_merger *merger, const char *path,
                     nt_stream_source_options options, nt_error *error) {
    nt_input_init(&pass->input, path);
    options.align = align_to_utc;
    pass->source = nt_stream_source_new(merger, &options);
    return pass->source ? nt_input_open(&pass->input, false, error) : nt_fail_memory(error);
}

static void close_pass(nt_tail_pass *pass) {
    if (pass->input.path)
        nt_input_deinit(&pass->input);
    nt_stream_source_free(pass->source);
}

int nt_tail_open(nt_tail *tail, nt_merger *merger, const char *path, uint64_t origin,
                 nt_error *error) {
    nt_stream_source_options options = {.purpose = NT_STREAM_EVENTS, .origin = origin};
    struct stat status;

    *tail = (nt_tail){0};

    int r = open_pass(&tail->events, merger, path, options, error);
    if (r < 0)
        return r;
    tail->pipe = strcmp(path, "-") == 0 || fstat(tail->events.input.fd, &status) < 0 ||
                 !S_ISREG(status.st_mode);
    options.purpose = NT_STREAM_PREVIEW;
    tail->names_ended = tail->pipe;
    return tail->pipe ? 0 : open_pass(&tail->names, merger, path, options, error);
}

void nt_tail_close(nt_tail *tail) {
    close_pass(&tail->events);
    close_pass(&tail->names);
    *tail = (nt_tail){0};
}

static int read_pass(nt_tail_pass *pass, uint64_t limit, nt_error *error) {
    uint8_t data[READ_SIZE];
    ssize_t size = nt_input_read(&pass->input, data, (size_t)NT_MIN(limit, sizeof(data)), error);

    if (size <= 0)
        return (int)size;

    int r = nt_stream_source_feed(pass->source, data, (size_t)size, error);
    return r < 0 ? r : 1;
}

int nt_tail_read(nt_tail *tail, uint64_t limit, nt_error *error) {
    int r = 1;

    /* Damage that stops the names will stop the events too, and is reported then. */
    for (; r > 0 && !tail->names_ended; tail->names_ended = r < 0)
        r = read_pass(&tail->names, READ_SIZE, NULL);
    if (r == -ENOMEM)
        return nt_fail_memory(error);
    return read_pass(&tail->events, limit - nt_tail_size(tail), error);
}

int nt_tail_finish(nt_tail *tail, nt_error *error) {
    return nt_stream_source_finish(tail->events.source, error);
}

uint64_t nt_tail_size(const nt_tail *tail) {
    return nt_stream_source_base(tail->events.source)->bytes;
}

uint64_t nt_tail_offset(const nt_tail *tail) {
    return nt_parser_offset(nt_stream_source_parser(tail->events.source));
}

bool nt_tail_ended(const nt_tail *tail) {
    return nt_parser_ended(nt_stream_source_parser(tail->events.source));
}
