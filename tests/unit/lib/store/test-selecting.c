/* The reader and the follower with a selection, when memory runs out at any point. */
#include "lib/compose/composer.h"
#include "lib/store/follower.h"
#include "lib/store/reader.h"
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
    nt_merger_tell(&merger, process, NT_SECOND,
                   &(nt_story){.kind = NT_STORY_ATTACH, .unit = "shop.service"});
    for (int64_t i = 0; i < USAGES; i++)
        nt_merger_tell(&merger, process, (2 + i) * NT_SECOND, &(nt_story){.kind = NT_STORY_USAGE});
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

/* The repeated Attach and the last two Usages, or else an error: never fewer records. */
static void check_every_failure(int (*read)(const char *path, const nt_selection *selection)) {
    NT_CLEANUP(nt_selection_deinit)
    nt_selection selection = {.has_since = true, .since = 4 * NT_SECOND, .with_story = true};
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
            CHECK_INT(r, 3);
    }
    scratch_remove(&folder);
}

TEST(selecting, the_reader_gives_all_records_or_an_error) {
    check_every_failure(read_folder);
}

TEST(selecting, the_follower_gives_all_records_or_an_error) {
    check_every_failure(follow_folder);
}
