/* The reader hands a leading file's events on unqueued, which no consumer may notice. */
#include <inttypes.h>
#include <stdio.h>

#include "lib/merge/stream-source.h"
#include "lib/store/reader.h"
#include "tests/unit/lib/nettrace/sample.h"
#include "tests/unit/lib/store/scratch.h"
#include "tests/unit/test.h"

#define FILES_MAX 3

/* A sample with this many events takes several reads. */
#define EVENTS 8000

/* This is a seed of sample_make() that gives v6 with compressed headers. */
#define V6_SEED 2

static int read_folder(const scratch *folder, nt_consumer consumer, nt_error *error) {
    NT_CLEANUP(nt_strings_deinit) nt_paths paths = {0};
    nt_reader *reader;

    CHECK_INT(nt_paths_add(&paths, folder->path, NULL), 0);
    CHECK_INT(nt_reader_open(&reader, &paths, &(nt_reader_options){0}, NULL), 0);

    int r = nt_reader_run(reader, consumer, error);
    CHECK(!nt_reader_damaged(reader));
    nt_reader_free(reader);
    return r;
}

/* Equal times in two files may come in either order, so each file has a list of its own. */
struct lists {
    int64_t last_time;
    nt_buf of_file[FILES_MAX];
};

static int list(void *context, const nt_record *record, nt_error *error NT_UNUSED) {
    struct lists *lists = context;
    nt_buf *out = &lists->of_file[nt_record_process(record)->identity.pid % FILES_MAX];

    CHECK(record->time >= lists->last_time);
    lists->last_time = record->time;
    nt_buf_put_u64(out, (uint64_t)record->time);
    nt_buf_put_u64(out, record->thread->local_tid);
    nt_buf_put_u64(out, record->capture->local_tid);
    nt_buf_put_u32(out, record->metadata ? record->metadata->event_id : record->lost);
    nt_buf_put_span(out, nt_record_payload(record));
    if (record->stack)
        nt_buf_put(out, record->stack->frames, record->stack->count * sizeof(uint64_t));
    if (record->labels)
        nt_buf_put(out, &record->labels->activity, NT_GUID_SIZE);
    return 0;
}

static void queue_and_list(nt_span stream_bytes, struct lists *lists) {
    nt_merger merger;

    lists->last_time = 0;
    nt_merger_init(&merger,
                   (nt_merger_options){.memory_limit = SIZE_MAX, .consumer = {list, lists}});

    nt_stream_source *source = nt_stream_source_new(&merger, &(nt_stream_source_options){0});
    CHECK_INT(nt_stream_source_feed(source, stream_bytes.data, stream_bytes.size, NULL), 0);
    CHECK_INT(nt_merger_release(&merger, INT64_MAX, NULL), 0);
    nt_stream_source_free(source);
    nt_merger_deinit(&merger);
}

TEST(reader, gives_the_records_that_queueing_each_whole_file_gives) {
    for (uint64_t round = 0; round < SAMPLE_FORMS; round++) {
        NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
        struct lists queued = {0}, read = {0};

        /* The first file is always v6. The others are v4 and v5. */
        for (uint64_t i = 0; i <= round % FILES_MAX; i++) {
            NT_CLEANUP(sample_deinit) sample made;
            char name[32];

            sample_make(&made, V6_SEED + round * FILES_MAX + i, EVENTS >> (i * (round % 2)));
            snprintf(name, sizeof(name), "%" PRIu64 ".nettrace", i);
            scratch_write(&folder, name, nt_buf_span(&made.stream.bytes));
            queue_and_list(nt_buf_span(&made.stream.bytes), &queued);
        }
        CHECK_INT(read_folder(&folder, (nt_consumer){list, &read}, NULL), 0);
        for (size_t i = 0; i < FILES_MAX; i++) {
            CHECK_BYTES(nt_buf_span(&read.of_file[i]), nt_buf_span(&queued.of_file[i]));
            nt_buf_deinit(&read.of_file[i]);
            nt_buf_deinit(&queued.of_file[i]);
        }
    }
}

static int fail_at_zero(void *context, const nt_record *record NT_UNUSED, nt_error *error) {
    return --*(int *)context ? 0 : nt_fail(error, -ENODATA, "the consumer has had enough");
}

TEST(reader, stops_at_the_consumers_error_and_does_not_blame_the_file) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    NT_CLEANUP(sample_deinit) sample made;

    sample_make(&made, V6_SEED, 100);
    scratch_write(&folder, "sample.nettrace", nt_buf_span(&made.stream.bytes));
    for (int records = 1; records <= 100; records++) {
        int left = records;
        nt_error error;

        CHECK_INT(read_folder(&folder, (nt_consumer){fail_at_zero, &left}, &error), -ENODATA);
        CHECK_TEXT(error.message, "the consumer has had enough");
        CHECK_INT(left, 0);
    }
}

static int count_threads(void *context, const nt_record *record, nt_error *error NT_UNUSED) {
    *(size_t *)context = nt_record_process(record)->threads.count;
    return 0;
}

TEST(reader, still_knows_a_thread_after_a_sequence_point_has_ended_its_row) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    NT_CLEANUP(stream_deinit) stream out = {.version = 6};
    size_t known_at_last = 0;

    stream_begin(&out);
    stream_define(&out, (stream_type){.id = 1, .provider = "App", .event_id = 1, .name = "Made"});
    stream_add(&out, (stream_event){.metadata = 1, .thread = 5, .ticks = 1, .sorted = true});
    stream_sequence_point(&out, 2, NT_SEQUENCE_POINT_FLUSH_THREADS);
    stream_add(&out, (stream_event){.metadata = 1, .thread = 6, .ticks = 3, .sorted = true});
    stream_end(&out);
    scratch_write(&folder, "two.nettrace", nt_buf_span(&out.bytes));
    CHECK_INT(read_folder(&folder, (nt_consumer){count_threads, &known_at_last}, NULL), 0);
    CHECK_INT(known_at_last, 2);
}
