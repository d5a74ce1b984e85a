#include "lib/store/input.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "lib/store/file.h"
#include "lib/store/listing.h"

#define MAGIC_SIZE 4
#define PAGE_ALIGNMENT 4096
#define COMPRESSED_READ_SIZE (64 * NT_KIB)

/* These bytes have been read but not handed on: a file's first few, or any if it is compressed. */
struct nt_input_buffer {
    ZSTD_DCtx *zstd;
    bool in_frame;
    ZSTD_inBuffer in;
    uint8_t data[];
};

void nt_input_init(nt_input *input, const char *path) {
    *input = (nt_input){.path = path, .fd = -1};
}

void nt_input_close(nt_input *input) {
    if (input->buffer)
        ZSTD_freeDCtx(input->buffer->zstd);
    free(input->buffer);
    input->buffer = NULL;
    if (!input->kept)
        nt_file_close(&input->fd);
}

void nt_input_deinit(nt_input *input) {
    input->kept = false;
    nt_input_close(input);
}

static int open_path(const char *path) {
    const char *slash = strrchr(path, '/');
    nt_spool_kind kind;
    nt_stem stem;
    int fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : open(path, O_RDONLY | O_CLOEXEC);

    if (fd >= 0 || errno != ENOENT)
        return fd >= 0 ? fd : -errno;

    /* The daemon finishes and compresses files under their readers, so try the later names. */
    if (!nt_spool_parse(slash ? slash + 1 : path, &stem, &kind))
        return -ENOENT;

    char *folder = slash ? strndup(path, (size_t)(slash - path) + 1) : strdup(".");
    NT_CLEANUP(nt_file_close) int folder_fd = folder ? open(folder, O_PATH | O_CLOEXEC) : -1;
    free(folder);
    return folder_fd < 0 ? -ENOENT : nt_spool_open_trace(folder_fd, &stem, &kind);
}

static int keep_copy(nt_input *input, nt_error *error) {
    const char *folder = getenv("TMPDIR");
    NT_CLEANUP(nt_file_close) int pipe = input->fd;
    uint8_t data[COMPRESSED_READ_SIZE];
    ssize_t size;

    folder = folder && *folder ? folder : "/tmp";
    input->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    int r = input->fd < 0 ? -errno : 0;
    while (r == 0 && (size = nt_file_read(pipe, data, sizeof(data))) != 0)
        r = size < 0 ? (int)size : nt_file_write(input->fd, data, (size_t)size);
    if (r < 0)
        return nt_fail_errno(error, r, "cannot copy it to %s, to read it twice", folder);
    input->kept = true;
    return 0;
}

static ssize_t read_disk(nt_input *input, void *data, size_t size, nt_error *error) {
    ssize_t got = nt_file_read(input->fd, data, size);

    if (got < 0)
        return nt_fail_errno(error, (int)got, "cannot read it");
    input->offset += (uint64_t)got;
    return got;
}

static int read_magic(nt_input *input, nt_error *error) {
    uint8_t magic[MAGIC_SIZE] = {0};
    size_t size = 0;

    for (ssize_t got = 1; got && size < MAGIC_SIZE; size += (size_t)got)
        if ((got = read_disk(input, magic + size, MAGIC_SIZE - size, error)) < 0)
            return (int)got;

    nt_cursor cursor = nt_cursor_over(magic, size);
    uint32_t word = nt_cursor_u32(&cursor);
    bool compressed = word == ZSTD_MAGICNUMBER ||
                      (word & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
    struct nt_input_buffer *buffer =
        malloc(sizeof(*buffer) + (compressed ? COMPRESSED_READ_SIZE : MAGIC_SIZE));
    if (!buffer)
        return nt_fail_memory(error);
    *buffer = (struct nt_input_buffer){.in = {buffer->data, size, 0}};
    memcpy(buffer->data, magic, size);
    input->buffer = buffer;
    if (compressed && !(buffer->zstd = ZSTD_createDCtx()))
        return nt_fail_memory(error);
    return 0;
}

int nt_input_open(nt_input *input, bool again, nt_error *error) {
    struct stat status;
    int r = 0;

    nt_input_close(input);
    input->growing = nt_span_ends_with(nt_span_of(input->path), ".part");
    if (!input->kept && (input->fd = open_path(input->path)) < 0) {
        r = input->fd;
        input->fd = -1;
        return nt_fail_errno(error, r, "cannot open it");
    }
    if (again && !input->kept &&
        (strcmp(input->path, "-") == 0 || lseek(input->fd, 0, SEEK_CUR) < 0))
        r = keep_copy(input, error);
    if (r < 0)
        return r;
    if (input->kept)
        lseek(input->fd, 0, SEEK_SET);
    input->size = fstat(input->fd, &status) == 0 ? (uint64_t)status.st_size : 0;
    input->offset = 0;
    return read_magic(input, error);
}

static ssize_t decompress(nt_input *input, ZSTD_outBuffer *out, nt_error *error) {
    struct nt_input_buffer *buffer = input->buffer;

    for (;;) {
        if (buffer->in_frame || buffer->in.pos < buffer->in.size) {
            size_t result = ZSTD_decompressStream(buffer->zstd, out, &buffer->in);

            if (ZSTD_isError(result))
                return nt_fail(error, -EBADMSG,
                               "offset %llu: the compressed data is unreadable: %s",
                               (unsigned long long)input->offset, ZSTD_getErrorName(result));
            buffer->in_frame = result != 0;
        }
        if (out->pos)
            return (ssize_t)out->pos;
        if (buffer->in.pos < buffer->in.size)
            continue;

        ssize_t got = read_disk(input, buffer->data, COMPRESSED_READ_SIZE, error);
        if (got == 0 && buffer->in_frame)
            return nt_fail(error, -EBADMSG, "offset %llu: the compressed data is cut short",
                           (unsigned long long)input->offset);
        if (got <= 0)
            return got;
        buffer->in = (ZSTD_inBuffer){buffer->data, (size_t)got, 0};
    }
}

ssize_t nt_input_read(nt_input *input, void *data, size_t size, nt_error *error) {
    struct nt_input_buffer *buffer = input->buffer;

    if (buffer->zstd)
        return decompress(input, &(ZSTD_outBuffer){data, size, 0}, error);
    if (buffer->in.pos == buffer->in.size)
        return read_disk(input, data, size, error);

    size_t kept = NT_MIN(size, buffer->in.size - buffer->in.pos);
    memcpy(data, buffer->data + buffer->in.pos, kept);
    buffer->in.pos += kept;

    /* Keeps later reads on whole pages. A pipe might block, and an error will come again. */
    ssize_t rest = input->size ? read_disk(input, (uint8_t *)data + kept, size - kept, NULL) : 0;
    return (ssize_t)kept + NT_MAX(rest, 0);
}

/* Some AMD processors copy far slower to just past a page's start, where malloc() points. */
uint8_t *nt_input_room(void) {
    return aligned_alloc(PAGE_ALIGNMENT, NT_INPUT_READ_SIZE);
}

int nt_input_parse(nt_input *input, nt_parser *parser, nt_progress progress, nt_error *error) {
    uint8_t *data = nt_input_room();
    uint64_t reported = 0;
    ssize_t size = 1;
    int r = 0;

    if (!data)
        return nt_fail_memory(error);
    while (r == 0 && (size = nt_input_read(input, data, NT_INPUT_READ_SIZE, error)) > 0) {
        r = nt_parser_feed(parser, data, (size_t)size, error);
        if (progress.advance)
            progress.advance(progress.context, input->offset - reported);
        reported = input->offset;
    }
    free(data);
    if (r < 0)
        return r;
    r = nt_parser_finish(parser, size < 0 ? NULL : error);
    if (size < 0)
        return (int)size;
    return r == -ENODATA && input->growing ? 0 : r;
}
