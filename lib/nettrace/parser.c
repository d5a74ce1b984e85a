#include <assert.h>
#include <inttypes.h>

#include "lib/nettrace/parser-private.h"

#define MAGIC_SIZE (sizeof(NT_MAGIC) - 1)

/* A .gcdump file begins with the length of its serializer's signature. */
#define GCDUMP_START "\x14\0\0\0"
#define GCDUMP_START_SIZE (sizeof(GCDUMP_START) - 1)

#define V5_SIGNATURE_SIZE (sizeof(NT_V5_SIGNATURE) - 1)
#define V5_TYPE_NAME_MAX 64
#define MAJOR_CREDIBLE_MAX 255 /* A higher version is taken for garbage. */

/* An idle stream gives back the room that a large block took. */
#define PENDING_KEPT (16 * NT_KIB)

/* A unit is one step of the stream: its preamble, a block with its framing, or the end marker. */
struct unit {
    nt_block_kind kind;
    size_t body; /* The block's contents begin here. It is zero until that is known. */
    size_t body_size;
    /* This is the whole unit's, or while `body` is zero, how much is needed to go on. */
    size_t size;
};

typedef int (*block_reader)(nt_parser *parser, nt_cursor *block);

static const struct {
    const char *v5_name;
    block_reader v5;
    block_reader v6;
} blocks[NT_BLOCK_UNKNOWN] = {
    [NT_BLOCK_TRACE] = {"Trace", nt_parser_read_trace, nt_parser_read_trace},
    [NT_BLOCK_EVENT] = {"EventBlock", nt_parser_read_events, nt_parser_read_events},
    [NT_BLOCK_METADATA] = {"MetadataBlock", nt_parser_read_metadata_v5, nt_parser_read_metadata_v6},
    [NT_BLOCK_SEQUENCE_POINT] = {"SPBlock", nt_parser_read_sequence_point,
                                 nt_parser_read_sequence_point},
    [NT_BLOCK_STACK] = {"StackBlock", nt_parser_read_stacks, nt_parser_read_stacks},
    [NT_BLOCK_THREAD] = {.v6 = nt_parser_read_threads},
    [NT_BLOCK_REMOVE_THREAD] = {.v6 = nt_parser_read_removed_threads},
    [NT_BLOCK_LABEL_LIST] = {.v6 = nt_parser_read_labels},
};

static int frame_preamble(nt_parser *parser, nt_cursor *input, struct unit *unit) {
    size_t available = nt_cursor_left(input);

    if (available >= GCDUMP_START_SIZE && memcmp(input->at, GCDUMP_START, GCDUMP_START_SIZE) == 0)
        return nt_parser_fail(parser, -EBADMSG, input->at,
                              "this is not a nettrace stream, but looks like a .gcdump file, which "
                              "dotnet-gcdump reads. 'nettrace heap' takes a snapshot as a trace");
    if (memcmp(input->at, NT_MAGIC, NT_MIN(available, MAGIC_SIZE)) != 0)
        return nt_parser_fail(parser, -EBADMSG, input->at, "this is not a nettrace stream");
    nt_cursor_take(input, MAGIC_SIZE);

    bool v6 = nt_cursor_u32(input) == 0;
    unit->kind = NT_BLOCK_UNKNOWN;
    unit->size = v6 ? NT_V6_STREAM_HEADER_SIZE : MAGIC_SIZE + sizeof(uint32_t) + V5_SIGNATURE_SIZE;
    if (available < unit->size)
        return 0;

    uint32_t major = v6 ? nt_cursor_u32(input) : NT_V5_TRACE_VERSION;
    if (major > NT_V6_MAJOR && major <= MAJOR_CREDIBLE_MAX)
        return nt_parser_fail(parser, -ENOTSUP, parser->unit,
                              "NetTrace version %" PRIu32 " is not supported; 4 to 6 are", major);
    if (v6 ? major != NT_V6_MAJOR
           : !nt_span_is(nt_cursor_take(input, V5_SIGNATURE_SIZE), NT_V5_SIGNATURE))
        return nt_parser_fail_row(parser, -EBADMSG, parser->unit, "the stream header");
    parser->v6 = v6;
    parser->header.version = major;
    unit->body = unit->size;
    return 0;
}

static int check_size(nt_parser *parser, const struct unit *unit, size_t size) {
    size_t limit =
        unit->kind == NT_BLOCK_EVENT ? parser->options.event_block_limit : NT_LIMIT_BLOCK;

    if (size <= limit)
        return 0;
    return nt_parser_fail(parser, -E2BIG, parser->unit,
                          "a block of %zu bytes is past the limit of %zu MiB", size,
                          (limit + 1) / NT_MIB);
}

static int frame_v6(nt_parser *parser, nt_cursor *input, struct unit *unit) {
    uint32_t word = nt_cursor_u32(input);

    unit->size = NT_V6_BLOCK_HEADER_SIZE;
    if (input->failed)
        return 0;
    unit->kind = (nt_block_kind)NT_MIN(word >> NT_V6_BLOCK_SIZE_BITS, NT_BLOCK_UNKNOWN);
    unit->body = NT_V6_BLOCK_HEADER_SIZE;
    unit->body_size = word & NT_V6_BLOCK_SIZE_MASK;
    unit->size += unit->body_size;
    return check_size(parser, unit, unit->body_size);
}

/* Before v6, a block is an object with a named type. Nothing is decided until the name has come. */
static int frame_v5(nt_parser *parser, nt_cursor *input, struct unit *unit) {
    static const uint8_t opening[] = {NT_V5_TAG_BEGIN_OBJECT, NT_V5_TAG_BEGIN_OBJECT,
                                      NT_V5_TAG_NULL};

    if (*input->at == NT_V5_TAG_NULL) {
        *unit = (struct unit){.kind = NT_BLOCK_END, .body = 1, .size = 1};
        return 0;
    }
    unit->size = nt_cursor_left(input) + 1;
    if (memcmp(input->at, opening, NT_MIN(nt_cursor_left(input), sizeof(opening))) != 0)
        return nt_parser_fail_row(parser, -EBADMSG, parser->unit, "the start of a block");
    nt_cursor_take(input, sizeof(opening) + sizeof(uint32_t));

    uint32_t reader_needed = nt_cursor_u32(input);
    uint32_t length = nt_cursor_u32(input);
    nt_span name = nt_cursor_take(input, length);
    uint8_t closing = nt_cursor_u8(input);
    if (length > V5_TYPE_NAME_MAX || (!input->failed && closing != NT_V5_TAG_END_OBJECT))
        return nt_parser_fail_row(parser, -EBADMSG, parser->unit, "the type of a block");
    if (input->failed)
        return 0;

    unit->kind = NT_BLOCK_UNKNOWN;
    for (size_t kind = 0; kind < NT_COUNT(blocks); kind++)
        if (blocks[kind].v5_name && nt_span_is(name, blocks[kind].v5_name))
            unit->kind = (nt_block_kind)kind;

    bool is_trace = unit->kind == NT_BLOCK_TRACE;
    if (unit->kind != NT_BLOCK_UNKNOWN &&
        reader_needed > (is_trace ? NT_V5_TRACE_VERSION + 1 : NT_V5_BLOCK_VERSION))
        return nt_parser_fail(parser, -ENOTSUP, parser->unit,
                              "a block needs a reader of version %" PRIu32, reader_needed);

    size_t size = is_trace ? NT_V5_TRACE_SIZE : nt_cursor_u32(input);
    if (input->failed)
        return 0;
    if (check_size(parser, unit, size) < 0)
        return -E2BIG;
    unit->body = (size_t)(input->at - parser->unit);
    if (!is_trace)
        unit->body += (size_t)((0 - (parser->offset + unit->body)) % NT_V5_ALIGNMENT);
    unit->body_size = size;
    unit->size = unit->body + size + 1;
    return 0;
}

/* Finds the kind and the size of the unit at the start of `input`, which must not be empty. */
static int frame(nt_parser *parser, nt_span input, struct unit *unit) {
    nt_cursor cursor = nt_cursor_over(input.data, input.size);

    assert(input.data);
    *unit = (struct unit){0};
    parser->unit = input.data;
    if (parser->ended)
        return nt_parser_fail(parser, -EBADMSG, input.data, "bytes follow the end of the stream");
    if (parser->offset == 0)
        return frame_preamble(parser, &cursor, unit);
    return (parser->v6 ? frame_v6 : frame_v5)(parser, &cursor, unit);
}

static int read_unit(nt_parser *parser, const struct unit *unit) {
    nt_cursor block = nt_cursor_over(parser->unit + unit->body, unit->body_size);

    if (parser->offset == 0)
        return 0;
    if ((unit->kind == NT_BLOCK_TRACE) == parser->has_header)
        return nt_parser_fail(parser, -EBADMSG, parser->unit,
                              "the Trace block must come first, and once");
    parser->ended = unit->kind == NT_BLOCK_END;
    if (parser->ended)
        return 0;
    if (!parser->v6 && parser->unit[unit->size - 1] != NT_V5_TAG_END_OBJECT)
        return nt_parser_fail_row(parser, -EBADMSG, parser->unit, "the size of a block");
    if (unit->kind == NT_BLOCK_UNKNOWN)
        return 0;
    if (!unit->body_size)
        block.at = block.end = parser->unit + unit->body;
    return (parser->v6 ? blocks[unit->kind].v6 : blocks[unit->kind].v5)(parser, &block);
}

/* Reads the whole units at the start of `input`, and leaves the rest in it. */
static int read_units(nt_parser *parser, nt_span *input) {
    while (input->size) {
        struct unit unit;
        int r = frame(parser, *input, &unit);

        if (r < 0)
            return r;
        if (input->size < unit.size) {
            parser->needed = unit.size;
            return 0;
        }
        r = read_unit(parser, &unit);
        if (r < 0)
            return r;
        parser->offset += unit.size;
        if (parser->handler->block)
            parser->handler->block(parser->context, unit.kind);
        *input = (nt_span){input->data + unit.size, input->size - unit.size};
    }
    return 0;
}

static int feed(nt_parser *parser, nt_span input) {
    nt_buf *pending = &parser->pending;

    /* Only what completes a pending unit is copied. The units after it are read where they lie. */
    while (pending->size && input.size) {
        size_t size = NT_MIN(parser->needed - pending->size, input.size);

        nt_buf_put(pending, input.data, size);
        if (pending->failed)
            return nt_fail_memory(parser->error);
        input = (nt_span){input.data + size, input.size - size};
        if (pending->size < parser->needed)
            return 0;

        nt_span held = nt_buf_span(pending);
        int r = read_units(parser, &held);
        if (r < 0)
            return r;
        nt_buf_consume(pending, pending->size - held.size);
    }

    int r = read_units(parser, &input);
    if (r < 0)
        return r;
    nt_buf_put_span(pending, input);
    if (pending->failed)
        return nt_fail_memory(parser->error);
    if (!pending->size && pending->capacity > PENDING_KEPT)
        nt_buf_deinit(pending);
    return 0;
}

int nt_parser_feed(nt_parser *parser, const void *data, size_t size, nt_error *error) {
    if (parser->status < 0)
        return nt_fail(error, parser->status, "the stream has already failed");
    parser->error = error;
    parser->status = feed(parser, (nt_span){data, size});
    return parser->status;
}

static int finish(nt_parser *parser) {
    nt_span held = nt_buf_span(&parser->pending);
    uint64_t size = parser->offset + held.size;
    struct unit unit = {0};
    int r = held.size ? frame(parser, held, &unit) : 0;

    if (r < 0 || (parser->ended && !held.size))
        return r;
    if (parser->has_header && unit.kind == NT_BLOCK_EVENT && unit.body &&
        unit.body + NT_EVENT_BLOCK_HEADER_SIZE < held.size) {
        nt_cursor block = nt_cursor_over(held.data + unit.body, held.size - unit.body);

        /* The last row is expected to be torn, so damage is not news here. */
        r = nt_parser_read_events(parser, &block);
        if (r < 0 && !block.failed)
            return r;
    }
    if (size == 0)
        return nt_fail(parser->error, -ENODATA, "offset 0: the stream is empty");
    return nt_fail(parser->error, -ENODATA, "offset %" PRIu64 ": the stream is cut short %s", size,
                   held.size ? "in the middle of a block" : "before its end marker");
}

int nt_parser_finish(nt_parser *parser, nt_error *error) {
    if (parser->status < 0)
        return nt_fail(error, parser->status, "the stream has already failed");
    parser->error = error;
    parser->status = finish(parser);
    return parser->status;
}

nt_parser *nt_parser_new(const nt_parser_handler *handler, void *context,
                         nt_parser_options options) {
    nt_parser *parser = calloc(1, sizeof(*parser));

    if (!parser)
        return NULL;
    parser->handler = handler;
    parser->context = context;
    parser->options = options;
    if (!options.memory_limit)
        parser->options.memory_limit = NT_PARSER_MEMORY_DEFAULT;
    if (!options.event_block_limit)
        parser->options.event_block_limit = NT_LIMIT_BLOCK;
    return parser;
}

void nt_parser_free(nt_parser *parser) {
    if (!parser)
        return;
    nt_parser_clear_tables(parser);
    nt_event_labels_unref(parser->activities);
    nt_header_deinit(&parser->header);
    nt_buf_deinit(&parser->pending);
    free(parser);
}

const nt_header *nt_parser_header(const nt_parser *parser) {
    return parser->has_header ? &parser->header : NULL;
}

bool nt_parser_ended(const nt_parser *parser) {
    return parser->ended;
}

uint64_t nt_parser_offset(const nt_parser *parser) {
    return parser->offset;
}

size_t nt_parser_memory(const nt_parser *parser) {
    return parser->metadata_memory + parser->window_memory + parser->thread_memory +
           parser->pending.capacity;
}

size_t nt_parser_thread_memory(const nt_parser *parser) {
    return parser->thread_memory;
}
