#include "lib/store/repair.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/nettrace/verifier.h"
#include "lib/store/file.h"

/* The start of a torn block tells itself from garbage by a known kind and a size below this. */
#define USUAL_BLOCK_MAX NT_MIB

/* A place where the file could be cut. */
struct cut {
    uint64_t offset;
    uint64_t events;
    int64_t last_time;
};

struct scan {
    nt_verifier verifier;
    nt_repair *result;
    int status;      /* the parser's */
    uint64_t offset; /* bytes read */
    struct cut sound;
    struct cut unproven;                       /* after the last block that was worth keeping */
    uint8_t follower[NT_V6_BLOCK_HEADER_SIZE]; /* the bytes after that */
    uint8_t *data;
};

static bool is_v6(const struct scan *scan) {
    return nt_parser_header(scan->verifier.parser)->version >= NT_V6_MAJOR;
}

static void on_block(void *context, nt_block_kind kind) {
    struct scan *scan = context;

    /* Zeros read as the end, and most garbage as a block of an unknown kind. */
    if (kind == NT_BLOCK_END || kind == NT_BLOCK_UNKNOWN)
        return;
    scan->sound = scan->unproven;
    if (kind != NT_BLOCK_EVENT && kind != NT_BLOCK_SEQUENCE_POINT && kind != NT_BLOCK_REMOVE_THREAD)
        return;
    scan->unproven = (struct cut){nt_parser_offset(scan->verifier.parser), scan->verifier.events,
                                  scan->verifier.last_time};
    /* Before v6 each block ends in a tag, which the parser has seen. */
    if (!is_v6(scan))
        scan->sound = scan->unproven;
}

static int scan_init(struct scan *scan, nt_repair *result, nt_error *error) {
    *result = (nt_repair){0};
    *scan = (struct scan){.result = result, .data = nt_input_room()};
    if (nt_verifier_init(&scan->verifier) < 0 || !scan->data)
        return nt_fail_memory(error);
    scan->verifier.block = on_block;
    scan->verifier.context = scan;
    return 0;
}

static void scan_deinit(struct scan *scan) {
    nt_verifier_deinit(&scan->verifier);
    free(scan->data);
}

/* Takes `size` bytes from `scan->data`, and returns whether it wants more. */
static bool scan_feed(struct scan *scan, size_t size) {
    if (scan->status == 0)
        scan->status =
            nt_parser_feed(scan->verifier.parser, scan->data, size, &scan->result->damage);
    for (size_t i = 0; i < sizeof(scan->follower); i++) {
        uint64_t at = scan->unproven.offset + i - scan->offset;

        if (at < size)
            scan->follower[i] = scan->data[at];
    }
    scan->offset += size;
    return scan->status == 0 || scan->offset < scan->unproven.offset + sizeof(scan->follower);
}

/* Whether the file just stops after the unproven block, or goes on as a writer would. */
static bool is_cleanly_followed(const struct scan *scan) {
    nt_cursor follower = nt_cursor_over(scan->follower, sizeof(scan->follower));
    uint32_t word = nt_cursor_u32(&follower);
    uint32_t kind = word >> NT_V6_BLOCK_SIZE_BITS;

    if (scan->offset < scan->unproven.offset + sizeof(scan->follower))
        return true;
    return kind > NT_BLOCK_TRACE && kind < NT_BLOCK_UNKNOWN &&
           (word & NT_V6_BLOCK_SIZE_MASK) < USUAL_BLOCK_MAX;
}

static int scan_conclude(struct scan *scan, nt_error *error) {
    const nt_header *header = nt_parser_header(scan->verifier.parser);
    nt_repair *result = scan->result;

    if (scan->status == -ENOMEM || (scan->status == -ENOTSUP && !header))
        return nt_fail(error, scan->status, "%s", result->damage.message);
    result->intact = scan->status == 0 && nt_parser_ended(scan->verifier.parser);
    if (scan->status == 0 && !result->intact)
        nt_fail(&result->damage, 0, "offset %llu: the stream is cut short",
                (unsigned long long)scan->offset);

    struct cut cut = result->intact || is_cleanly_followed(scan) ? scan->unproven : scan->sound;
    result->events = cut.events;
    result->kept = cut.offset;
    if (cut.events)
        result->last_utc = nt_clock_to_utc(header->clock, cut.last_time);
    return 0;
}

static nt_span end_marker(const struct scan *scan) {
    static const uint8_t v6[NT_V6_BLOCK_HEADER_SIZE] = {0};
    static const uint8_t v5[] = {NT_V5_TAG_NULL};

    return is_v6(scan) ? (nt_span){v6, sizeof(v6)} : (nt_span){v5, sizeof(v5)};
}

static int finish_file(int fd, const struct scan *scan) {
    off_t size = (off_t)scan->result->kept;
    nt_span marker = end_marker(scan);
    int r = 0;

    if (!scan->result->intact && (ftruncate(fd, size) < 0 || lseek(fd, size, SEEK_SET) < 0))
        return -errno;
    if (!scan->result->intact)
        r = nt_file_write(fd, marker.data, marker.size);
    return r == 0 && fsync(fd) < 0 ? -errno : r;
}

int nt_repair_in_place(int directory_fd, const char *name, nt_repair *result, nt_error *error) {
    NT_CLEANUP(nt_file_close) int fd = nt_file_open(directory_fd, name, O_RDWR | O_NOFOLLOW);
    NT_CLEANUP(scan_deinit) struct scan scan;
    ssize_t size;
    int r = scan_init(&scan, result, error);

    if (r < 0)
        return r;
    if (fd < 0)
        return nt_fail_errno(error, fd, "cannot open it");
    do
        size = nt_file_read(fd, scan.data, NT_INPUT_READ_SIZE);
    while (size > 0 && scan_feed(&scan, (size_t)size));
    if (size < 0)
        return nt_fail_errno(error, (int)size, "cannot read it");
    r = scan_conclude(&scan, error);
    if (r < 0 || !result->events)
        return r;
    r = finish_file(fd, &scan);
    return r < 0 ? nt_fail_errno(error, r, "cannot finish it") : 0;
}

static int scan_input(struct scan *scan, nt_input *input, nt_error *error) {
    nt_error cause;
    ssize_t size;
    int r = nt_input_open(input, true, error);

    if (r < 0)
        return r;
    do
        size = nt_input_read(input, scan->data, NT_INPUT_READ_SIZE, &cause);
    while (size > 0 && scan_feed(scan, (size_t)size));
    if (size < 0 && size != -EBADMSG)
        return nt_fail(error, (int)size, "%s", cause.message);
    if (size < 0 && scan->status == 0)
        scan->status = nt_fail(&scan->result->damage, -EBADMSG, "%s", cause.message);
    return scan_conclude(scan, error);
}

static int put(nt_sink sink, nt_span bytes, nt_error *error) {
    int r = sink.write(sink.context, bytes.data, bytes.size);
    return r < 0 ? nt_fail_errno(error, r, "cannot write the copy") : 0;
}

static int copy_input(const struct scan *scan, nt_input *input, nt_sink sink, nt_error *error) {
    uint64_t left = scan->result->intact ? scan->offset : scan->result->kept;
    int r = nt_input_open(input, false, error);

    while (r == 0 && left) {
        ssize_t size = nt_input_read(input, scan->data, NT_MIN(left, NT_INPUT_READ_SIZE), error);

        if (size <= 0)
            return size < 0 ? (int)size : nt_fail(error, -ESTALE, "it shrank while it was read");
        r = put(sink, (nt_span){scan->data, (size_t)size}, error);
        left -= (uint64_t)size;
    }
    return r < 0 || scan->result->intact ? r : put(sink, end_marker(scan), error);
}

int nt_repair_copy(nt_input *input, nt_sink sink, nt_repair *result, nt_error *error) {
    NT_CLEANUP(scan_deinit) struct scan scan;
    int r = scan_init(&scan, result, error);

    if (r == 0)
        r = scan_input(&scan, input, error);
    return r < 0 || !result->events ? r : copy_input(&scan, input, sink, error);
}
