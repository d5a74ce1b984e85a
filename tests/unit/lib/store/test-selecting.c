/* The reader and the follower with a selection, also when memory runs out at any point. */
#include "lib/compose/composer.h"
#include "lib/store/follower.h"
#include "lib/store/reader.h"
#include "tests/unit/lib/nettrace/sample.h"
#include "tests/unit/lib/store/scratch.h"
#include "tests/unit/test.h"

#define NAME "web-19700101T000000Z-000001.nettrace"
#define USAGES 4

static int compose(void *context, const nt_record *record, nt_error *error NT_UNUSED) {
    return nt_composer_add(context, record);
}

/* One process of the unit shop.service, attached at 1 s, and with a Usage at each later second. */
static void write_trace(const scratch *folder) {
    nt_composer *composer = nt_composer_new();
    nt_merger merger;

    nt_merger_init(&merger, (nt_merger_options){.consumer = {compose, composer}});
    nt_process *process = nt_merger_process(&merger, &(nt_identity){"ab", 7, 1});
    CHECK_INT(nt_composer_begin(composer, &(nt_header){.pointer_size = sizeof(uint64_t)}), 0);
    nt_merger_emit(&merger, process, NT_SECOND,
                   &(nt_recorder_event){.kind = NT_RECORDER_ATTACH,
                                        .labels[NT_PROCESS_UNIT] = "shop.service"});
    for (int64_t i = 0; i < USAGES; i++)
        nt_merger_emit(&merger, process, (2 + i) * NT_SECOND,
                       &(nt_recorder_event){.kind = NT_RECORDER_USAGE});
    CHECK_INT(nt_merger_release(&merger, INT64_MAX, NULL), 0);
    CHECK_INT(nt_composer_end(composer), 0);
    scratch_write(folder, NAME, nt_buf_span(nt_composer_flush(composer)));
    nt_composer_free(composer);
    nt_process_unref(process);
    nt_merger_deinit(&merger);
}

static int count(void *context, const nt_record *record NT_UNUSED, nt_error *error NT_UNUSED) {
    ++*(int *)context;
    return 0;
}

static int read_folder(const char *path, const nt_selection *selection) {
    NT_CLEANUP(nt_strings_deinit) nt_paths paths = {0};
    nt_reader *reader = NULL;
    int records = 0;
    int r = nt_paths_add(&paths, path, NULL);

    if (r >= 0)
        r = nt_reader_open(&reader, &paths, &(nt_reader_options){.selection = selection}, NULL);
    if (r >= 0)
        r = nt_reader_run(reader, (nt_consumer){count, &records}, NULL);
    nt_reader_free(reader);
    return r < 0 ? r : records;
}

static int follow_folder(const char *path, const nt_selection *selection) {
    nt_follower *follower = NULL;
    int records = 0;
    nt_follower_options options = {.selection = selection, .consumer = {count, &records}};
    int r = nt_follower_open(&follower, path, &options, NULL);

    for (bool more = r == 0; more; more = r == NT_FOLLOWER_READING)
        r = nt_follower_step(follower, NULL);
    nt_follower_free(follower);
    return r < 0 ? r : records;
}

/* The last two Usages, or else an error: never fewer records. */
static void check_every_failure(int (*read)(const char *path, const nt_selection *selection)) {
    NT_CLEANUP(nt_selection_deinit)
    nt_selection selection = {.has_since = true, .since = 4 * NT_SECOND, .with_context = true};
    scratch folder = scratch_make();
    bool failed = true;

    write_trace(&folder);
    CHECK_INT(nt_strings_add(&selection.services, nt_span_of("shop")), 0);
    for (long successes = 0; failed; successes++) {
        test_fail_allocation_after(successes);

        int r = read(folder.path, &selection);
        failed = test_allocation_failed();
        test_fail_allocation_after(-1);
        if (!failed || r != -ENOMEM)
            CHECK_INT(r, 2);
    }
    scratch_remove(&folder);
}

TEST(selecting, the_reader_gives_all_records_or_an_error) {
    check_every_failure(read_folder);
}

TEST(selecting, the_follower_gives_all_records_or_an_error) {
    check_every_failure(follow_folder);
}

/* This has a line for each record whose time in UTC is in `range`. */
struct listing {
    nt_clock clock;
    nt_interval range;
    nt_buf lines;
};

static int list(void *context, const nt_record *record, nt_error *error NT_UNUSED) {
    struct listing *listing = context;
    int64_t utc = nt_clock_to_utc(listing->clock, record->time);

    if (!nt_interval_has(listing->range, utc))
        return 0;
    nt_buf_printf(&listing->lines, "%lld %llu %u %u %zu %d\n", (long long)utc,
                  (unsigned long long)record->thread->local_tid,
                  record->metadata ? record->metadata->event_id : record->lost, record->size,
                  record->stack ? record->stack->count : 0,
                  record->labels ? record->labels->activity.bytes[3] : 0);
    return 0;
}

static void list_folder(const char *path, const nt_selection *selection, struct listing *listing) {
    NT_CLEANUP(nt_strings_deinit) nt_paths paths = {0};
    nt_reader *reader;

    CHECK_INT(nt_paths_add(&paths, path, NULL), 0);
    CHECK_INT(nt_reader_open(&reader, &paths, &(nt_reader_options){.selection = selection}, NULL),
              0);
    listing->clock = nt_reader_header(reader)->clock;
    CHECK_INT(nt_reader_run(reader, (nt_consumer){list, listing}, NULL), 0);
    nt_reader_free(reader);
}

TEST(selecting, a_range_has_the_events_and_losses_that_the_whole_has_there) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();

    for (uint64_t seed = 0; seed < UINT64_C(5) * SAMPLE_FORMS; seed++) {
        NT_CLEANUP(sample_deinit) sample made;
        uint64_t state = seed;

        sample_make(&made, seed, 200);
        scratch_write(&folder, "sample.nettrace", nt_buf_span(&made.stream.bytes));

        int64_t began = nt_time_from_ticks(made.stream.ticks, made.stream.frequency);
        int64_t one = STREAM_UTC - began + made.events.items[test_random(&state, 200)].time;
        int64_t other = STREAM_UTC - began + made.events.items[test_random(&state, 200)].time;
        struct listing whole = {.range = {NT_MIN(one, other), NT_MAX(one, other) + 1}};
        struct listing part = {.range = {INT64_MIN, INT64_MAX}};

        list_folder(folder.path, NULL, &whole);
        list_folder(
            folder.path,
            &(nt_selection){true, true, .since = whole.range.from, .until = whole.range.until},
            &part);
        CHECK(whole.lines.size > 0);
        CHECK_TEXT(nt_buf_text(&part.lines), nt_buf_text(&whole.lines));
        nt_buf_deinit(&whole.lines);
        nt_buf_deinit(&part.lines);
    }
}
