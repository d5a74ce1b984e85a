#include "lib/store/repair.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/nettrace/verifier.h"
#include "lib/store/file.h"

/* The start of a torn block differs from garbage by a known kind and a size below this. */
#define USUAL_BLOCK_MAX NT_MIB

/* The file could be cut at this place. */
struct cut {
    uint64_t offset;
    uint64_t events;
    int64_t last_time;
};

struct scan {
    nt_verifier verifier;
    nt_repair *result;
    int status;      /* This is the parser's. */
    uint64_t offset; /* This many bytes have been read. */
    struct cut sound;
    struct cut unproven; /* This follows the last block that was worth keeping. */
    uint8_t next_header[NT_V6_BLOCK_HEADER_SIZE]; /* These bytes follow that cut. */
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
    for (size_t i = 0; i < sizeof(scan->next_header); i++) {
        uint64_t at = scan->unproven.offset + i - scan->offset;

        if (at < size)
            scan->next_header[i] = scan->data[at];
    }
    scan->offset += size;
    return scan->status == 0 || scan->offset < scan->unproven.offset + sizeof(scan->next_header);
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

    /* The last block counts if the file simply stops after it, or goes on as a writer would. */
    nt_cursor next_header = nt_cursor_over(scan->next_header, sizeof(scan->next_header));
    uint32_t word = nt_cursor_u32(&next_header);
    uint32_t kind = word >> NT_V6_BLOCK_SIZE_BITS;
    bool stops = scan->offset < scan->unproven.offset + sizeof(scan->next_header);
    bool goes_on = kind > NT_BLOCK_TRACE && kind < NT_BLOCK_UNKNOWN &&
                   (word & NT_V6_BLOCK_SIZE_MASK) < USUAL_BLOCK_MAX;

    struct cut cut = result->intact || stops || goes_on ? scan->unproven : scan->sound;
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

    nt_span marker = end_marker(&scan);
    if (!result->intact) {
        if (ftruncate(fd, (off_t)result->kept) < 0 || lseek(fd, (off_t)result->kept, SEEK_SET) < 0)
            r = -errno;
        else
            r = nt_file_write(fd, marker.data, marker.size);
    }
    if (r == 0 && fsync(fd) < 0)
        r = -errno;
    return r < 0 ? nt_fail_errno(error, r, "cannot finish it") : 0;
}

static int put(nt_sink sink, nt_span bytes, nt_error *error) {
    int r = sink.write(sink.context, bytes.data, bytes.size);
    return r < 0 ? nt_fail_errno(error, r, "cannot write the copy") : 0;
}

int nt_repair_copy(nt_input *input, nt_sink sink, nt_repair *result, nt_error *error) {
    NT_CLEANUP(scan_deinit) struct scan scan;
    nt_error cause;
    ssize_t size;
    int r = scan_init(&scan, result, error);

    /* The first pass finds where to cut. Damaged compression counts as damage to the trace. */
    if (r < 0 || (r = nt_input_open(input, true, error)) < 0)
        return r;
    do
        size = nt_input_read(input, scan.data, NT_INPUT_READ_SIZE, &cause);
    while (size > 0 && scan_feed(&scan, (size_t)size));
    if (size < 0 && size != -EBADMSG)
        return nt_fail(error, (int)size, "%s", cause.message);
    if (size < 0 && scan.status == 0)
        scan.status = nt_fail(&result->damage, -EBADMSG, "%s", cause.message);
    r = scan_conclude(&scan, error);
    if (r < 0 || !result->events)
        return r;

    /* The second pass copies what lies ahead of the cut. */
    r = nt_input_open(input, false, error);
    for (uint64_t left = result->intact ? scan.offset : result->kept; r == 0 && left;
         left -= (uint64_t)size) {
        size = nt_input_read(input, scan.data, NT_MIN(left, NT_INPUT_READ_SIZE), error);
        if (size <= 0)
            return size < 0 ? (int)size : nt_fail(error, -ESTALE, "it shrank while it was read");
        r = put(sink, (nt_span){scan.data, (size_t)size}, error);
    }
    return r < 0 || result->intact ? r : put(sink, end_marker(&scan), error);
}
