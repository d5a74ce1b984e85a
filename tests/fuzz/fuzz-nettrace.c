/*
 * Any bytes as a file to merge, as a live stream, and as a file to repair. What comes out must be
 * valid, and must hold as many events and losses as the parser alone finds.
 */
#include "lib/merge/stream-source.h"
#include "lib/store/repair.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/trace.h"

/* The file is given twice, so that all its ids collide. */
static void merge(char *path, trace_counts parsed) {
    const nt_paths paths = {.items = (char *[]){path, path}, .count = 2};
    trace_output output;
    nt_reader *reader;
    nt_error error;

    if (nt_reader_open(&reader, &paths, &(nt_reader_options){0}, &error) < 0) {
        REQUIRE(!parsed.whole && !parsed.events);
        return;
    }
    trace_output_init(&output, nt_reader_header(reader));
    REQUIRE_OK(nt_reader_run(reader, (nt_consumer){trace_output_take, &output}, &error), &error);
    if (parsed.whole) {
        REQUIRE(!nt_reader_damaged(reader));
        REQUIRE(output.counts.events == 2 * parsed.events);
        REQUIRE(output.counts.lost == 2 * parsed.lost);
    }
    REQUIRE(output.counts.events >= 2 * parsed.events);
    trace_output_finish(&output);
    nt_reader_free(reader);
}

/* In pieces, each released at once, so that some events are late. */
static void record(nt_span input) {
    nt_stream_source_options options = {.drop_exception_messages = true,
                                        .request_privacy = {NT_TEXT_NORMALIZE, NT_TEXT_NORMALIZE}};
    size_t piece = 1 + input.size % 997;
    trace_output output;
    nt_merger merger;

    nt_merger_init(&merger,
                   (nt_merger_options){sizeof(uint64_t), NT_MIB, {trace_output_take, &output}});
    options.process = nt_merger_process(&merger, &(nt_identity){"b007", 42, 1});
    REQUIRE(options.process);
    options.process->live = true;
    trace_output_init(&output, &(nt_header){.pointer_size = sizeof(uint64_t)});

    nt_stream_source *source = nt_stream_source_new(&merger, &options);
    REQUIRE(source);
    for (size_t at = 0; at < input.size; at += piece) {
        nt_stream_source_feed(source, input.data + at, NT_MIN(piece, input.size - at), NULL);
        REQUIRE(nt_merger_release(&merger, NT_TIME_MAX, NULL) == 0);
    }
    REQUIRE(output.counts.lost == nt_stream_source_base(source)->lost && merger.queue.held == 0);
    nt_stream_source_free(source);
    trace_output_finish(&output);
    nt_process_unref(options.process);
    nt_merger_deinit(&merger);
}

/* Returns whether there was anything to keep. */
static bool repair(const char *path, nt_buf *copy) {
    NT_CLEANUP(nt_input_deinit) nt_input input;
    nt_repair result;

    nt_input_init(&input, path);
    return nt_repair_copy(&input, nt_buf_sink(copy), &result, NULL) == 0 && result.events;
}

FUZZ(nettrace) {
    NT_CLEANUP(nt_buf_deinit) nt_buf copy = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf again = {0};
    char *path = fuzz_file(input);

    merge(path, trace_parse(input));
    record(input);
    if (!repair(path, &copy))
        return;
    trace_verify(nt_buf_span(&copy));
    if (nt_span_equal(nt_buf_span(&copy), input))
        return;
    REQUIRE(repair(fuzz_file(nt_buf_span(&copy)), &again));
    REQUIRE(nt_span_equal(nt_buf_span(&again), nt_buf_span(&copy)));
}
