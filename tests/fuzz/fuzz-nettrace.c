/*
 * Any bytes as a file to merge, as a live stream, and as a file to repair. What comes out must be
 * valid, and must count as many lost events as went in.
 */
#include "lib/compose/composer.h"
#include "lib/merge/source.h"
#include "lib/store/reader.h"
#include "lib/store/repair.h"
#include "tests/fuzz/fuzz.h"

struct output {
    nt_composer *composer;
    nt_buf file;
    uint64_t records, lost;
};

static void flush(struct output *output) {
    nt_buf *blocks = nt_composer_flush(output->composer);

    REQUIRE(blocks && nt_buf_drain(blocks, nt_buf_sink(&output->file)) == 0);
}

static int take(void *context, const nt_record *record, nt_error *error NT_UNUSED) {
    struct output *output = context;

    output->lost += record->metadata ? 0 : record->lost;
    REQUIRE(nt_composer_add(output->composer, record) == 0);
    if (++output->records % 16 == 0)
        flush(output);
    return 0;
}

static void begin(struct output *output, const nt_header *header) {
    *output = (struct output){.composer = nt_composer_new()};
    REQUIRE(output->composer && nt_composer_begin(output->composer, header) == 0);
}

static void finish(struct output *output) {
    if (!nt_composer_empty(output->composer)) {
        REQUIRE(nt_composer_end(output->composer) == 0);
        flush(output);
        REQUIRE(fuzz_verify(nt_buf_span(&output->file)) == output->lost);
    }
    nt_composer_free(output->composer);
    nt_buf_deinit(&output->file);
}

/* The file is given twice, so that all its ids collide. */
static void merge(char *path) {
    const nt_paths paths = {.items = (char *[]){path, path}, .count = 2};
    struct output output;
    nt_reader *reader;
    nt_error error;

    if (nt_reader_open(&reader, &paths, &(nt_reader_options){0}, &error) < 0)
        return;
    begin(&output, nt_reader_header(reader));
    REQUIRE_OK(nt_reader_run(reader, (nt_consumer){take, &output}, &error), &error);
    finish(&output);
    nt_reader_free(reader);
}

/* In pieces, each released at once, so that some events are late. */
static void record(nt_span input) {
    nt_source_options options = {.drop_exception_messages = true};
    size_t piece = 1 + input.size % 997;
    struct output output;
    nt_merger merger;

    nt_merger_init(&merger, (nt_merger_options){sizeof(uint64_t), NT_MIB, {take, &output}});
    options.process = nt_merger_process(&merger, &(nt_identity){"b007", 42, 1});
    REQUIRE(options.process);
    options.process->live = true;
    begin(&output, &(nt_header){.pointer_size = sizeof(uint64_t)});

    nt_source *source = nt_source_new(&merger, &options);
    REQUIRE(source);
    for (size_t at = 0; at < input.size; at += piece) {
        nt_source_feed(source, input.data + at, NT_MIN(piece, input.size - at), NULL);
        REQUIRE(nt_merger_release(&merger, NT_TIME_MAX, NULL) == 0);
    }
    REQUIRE(output.lost == nt_source_count(source)->lost && merger.held == 0);
    nt_source_free(source);
    finish(&output);
    nt_process_unref(options.process);
    nt_merger_deinit(&merger);
}

static void repair(const char *path) {
    NT_CLEANUP(nt_buf_deinit) nt_buf copy = {0};
    NT_CLEANUP(nt_input_deinit) nt_input input;
    nt_repair result;

    nt_input_init(&input, path);
    if (nt_repair_copy(&input, nt_buf_sink(&copy), &result, NULL) == 0 && result.events)
        fuzz_verify(nt_buf_span(&copy));
}

FUZZ(nettrace) {
    char *path = fuzz_file(input);

    merge(path);
    record(input);
    repair(path);
}
