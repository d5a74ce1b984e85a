#include "tests/fuzz/trace.h"

#define ZLIB_CONST
#include <endian.h>
#include <strings.h>
#include <zlib.h>

#include "lib/nettrace/verifier.h"
#include "tests/fuzz/fuzz.h"

#define RECORDS_PER_BLOCK 16
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define HEPH_HEADER_SIZE 8
#define PROTOBUF_VARINT 0
#define PROTOBUF_BYTES 2

static int count_event(void *counts, const nt_event *event, nt_error *error NT_UNUSED) {
    ((trace_counts *)counts)->events += event->metadata->known_provider == NT_PROVIDER_OTHER;
    return 0;
}

static int count_loss(void *counts, const nt_thread_row *thread NT_UNUSED, int64_t time NT_UNUSED,
                      uint32_t count, nt_error *error NT_UNUSED) {
    ((trace_counts *)counts)->lost += count;
    return 0;
}

static void count_record(trace_counts *counts, const nt_record *record) {
    if (record->metadata)
        counts->events += record->metadata->known_provider == NT_PROVIDER_OTHER;
    else
        counts->lost += record->lost;
}

trace_counts trace_parse(nt_span bytes) {
    static const nt_parser_handler handler = {.event = count_event, .loss = count_loss};
    trace_counts counts = {0};
    nt_parser *parser = nt_parser_new(&handler, &counts, (nt_parser_options){0});
    nt_error error;

    REQUIRE(parser);
    counts.whole = nt_parser_feed(parser, bytes.data, bytes.size, &error) == 0 &&
                   nt_parser_finish(parser, &error) == 0;
    nt_parser_free(parser);
    return counts;
}

trace_counts trace_verify(nt_span bytes) {
    NT_CLEANUP(nt_verifier_deinit) nt_verifier verifier;
    trace_counts counts = trace_parse(bytes);
    nt_error error;

    REQUIRE(nt_verifier_init(&verifier) == 0);
    REQUIRE_OK(nt_parser_feed(verifier.parser, bytes.data, bytes.size, &error), &error);
    REQUIRE_OK(nt_parser_finish(verifier.parser, &error), &error);
    REQUIRE_OK(nt_verifier_conclude(&verifier, &error), &error);
    REQUIRE(counts.whole && counts.lost == verifier.lost);
    return counts;
}

void trace_output_init(trace_output *output, const nt_header *header) {
    *output = (trace_output){.composer = nt_composer_new()};
    REQUIRE(output->composer && nt_composer_begin(output->composer, header) == 0);
}

static void flush(trace_output *output) {
    nt_buf *blocks = nt_composer_flush(output->composer);

    REQUIRE(blocks && nt_buf_drain(blocks, nt_buf_sink(&output->file)) == 0);
}

int trace_output_take(void *context, const nt_record *record, nt_error *error NT_UNUSED) {
    trace_output *output = context;

    count_record(&output->counts, record);
    REQUIRE(nt_composer_add(output->composer, record) == 0);
    if (++output->records % RECORDS_PER_BLOCK == 0)
        flush(output);
    return 0;
}

void trace_output_finish(trace_output *output) {
    trace_counts written = {0};

    if (!nt_composer_empty(output->composer)) {
        REQUIRE(nt_composer_end(output->composer) == 0);
        flush(output);
        written = trace_verify(nt_buf_span(&output->file));
    }
    REQUIRE(written.events == output->counts.events);
    REQUIRE(written.lost == output->counts.lost);
    nt_composer_free(output->composer);
    nt_buf_deinit(&output->file);
}

static void check_heph(nt_span output) {
    nt_cursor packets = nt_cursor_over(output.data, output.size);

    while (nt_cursor_left(&packets)) {
        uint32_t magic = be32toh(nt_cursor_u32(&packets));

        REQUIRE(magic == 0x75D11D4D || magic == 0xC1FC1FB7);
        nt_cursor_take(&packets, (size_t)be32toh(nt_cursor_u32(&packets)) - HEPH_HEADER_SIZE);
    }
    REQUIRE(!packets.failed);
}

static void gunzip(nt_span compressed, nt_buf *out) {
    z_stream stream = {.next_in = compressed.data, .avail_in = (uInt)compressed.size};
    int r = inflateInit2(&stream, GZIP_WINDOW_BITS);

    while (r == Z_OK) {
        stream.next_out = nt_buf_reserve(out, NT_KIB);
        stream.avail_out = NT_KIB;
        r = inflate(&stream, Z_NO_FLUSH);
        out->size = stream.total_out;
    }
    REQUIRE(r == Z_STREAM_END && !stream.avail_in);
    inflateEnd(&stream);
}

static void check_pprof(nt_span output) {
    NT_CLEANUP(nt_buf_deinit) nt_buf profile = {0};

    gunzip(output, &profile);

    nt_cursor fields = nt_cursor_over(profile.data, profile.size);
    while (nt_cursor_left(&fields)) {
        uint64_t type = nt_cursor_varuint(&fields) & 7;
        uint64_t number = nt_cursor_varuint(&fields);

        REQUIRE(type == PROTOBUF_VARINT || type == PROTOBUF_BYTES);
        nt_cursor_take(&fields, type == PROTOBUF_BYTES ? number : 0);
    }
    REQUIRE(!fields.failed);
}

/* Of a CTF folder, only its text is kept. */
static void check_text(nt_span output) {
    REQUIRE(output.size && output.data[output.size - 1] == '\n');
    fuzz_require_printable(output, true);
}

static bool is_v5(const nt_export_format *format) {
    return strcmp(format->name, "nettrace-v5") == 0;
}

static void check_output(const nt_export_format *format, nt_span output, trace_counts given) {
    static const struct {
        const char *format;
        void (*check)(nt_span output);
    } checks[] = {
        {"ctf", check_text},    {"heph", check_heph},   {"chromium", fuzz_require_json},
        {"pprof", check_pprof}, {"folded", check_text}, {"speedscope", fuzz_require_json},
    };
    size_t i = 0;

    if (is_v5(format)) {
        trace_counts written = trace_verify(output);

        REQUIRE(written.events == given.events);
        REQUIRE(written.lost == given.lost);
        return;
    }
    while (strcmp(checks[i].format, format->name) != 0)
        REQUIRE(++i < NT_COUNT(checks));
    checks[i].check(output);
}

static int keep(void *out, const char *file, nt_span bytes, nt_error *error NT_UNUSED) {
    REQUIRE(!file || (*file && !file[strspn(file, NAME_CHARACTERS)]));
    if (!file || strcmp(file, "metadata") == 0)
        nt_buf_put_span(out, bytes);
    return nt_buf_status(out);
}

/* A profile needs something to weigh, and v5 holds one process. Others take any event. */
static bool may_refuse(const nt_export_format *format, int r, bool any_record) {
    if (r == -ENODATA)
        return !any_record || format->profile || is_v5(format);
    return r == -EINVAL && is_v5(format);
}

struct relay {
    nt_consumer consumer;
    bool used;
    trace_counts counts; /* without what v5 leaves out: the host's, and Universal.Events */
};

static int pass_on(void *context, const nt_record *record, nt_error *error) {
    const nt_identity *identity = &nt_record_process(record)->identity;
    struct relay *relay = context;

    relay->used = true;
    if ((identity->pid || !*identity->boot_id) &&
        !(record->metadata &&
          strcasecmp(record->metadata->provider, NT_NAME_UNIVERSAL_EVENTS) == 0))
        count_record(&relay->counts, record);
    return relay->consumer.take(relay->consumer.context, record, error);
}

void trace_export(const nt_paths *paths, const nt_export_format *format, nt_weight weight) {
    NT_CLEANUP(nt_buf_deinit) nt_buf output = {0};
    nt_export_options options = {
        .weight = format->profile ? weight : NT_WEIGHT_DEFAULT, .write = keep, .context = &output};
    nt_reader *reader;
    nt_error error;

    if (nt_reader_open(&reader, paths, &(nt_reader_options){0}, &error) < 0)
        return;
    options.header = nt_reader_header(reader);

    nt_export *export = nt_export_new(format, &options);
    REQUIRE(export);

    struct relay relay = {.consumer = nt_analysis_consumer(nt_export_analysis(export))};
    int r = nt_reader_run(reader, (nt_consumer){pass_on, &relay}, &error);
    if (r == 0)
        r = nt_analysis_finish(nt_export_analysis(export), nt_reader_end(reader), &error);
    if (r == 0)
        r = nt_export_finish(export, &error);
    if (!may_refuse(format, r, relay.used)) {
        REQUIRE_OK(r, &error);
        check_output(format, nt_buf_span(&output), relay.counts);
    }
    nt_export_free(export);
    nt_reader_free(reader);
}
