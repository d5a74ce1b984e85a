/* The recorder and its spool on a real folder, under clocks that only the test moves. */
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <unistd.h>

#include "daemon/spool/recorder.h"
#include "lib/store/file.h"
#include "lib/store/reader.h"
#include "tests/unit/daemon/hold.h"
#include "tests/unit/lib/store/scratch.h"
#include "tests/unit/test.h"

#define START_UTC (1800000000 * NT_SECOND)
#define TICK (100 * NT_MILLISECOND)
#define QUEUE_SIZE (4 * NT_MIB)

/* These are the pids of the rig's processes. */
enum {
    LOUD = 1,
    QUIET,
    PROCESSES_END
};

struct rig {
    scratch folder;
    conf *config;
    uv_loop_t loop;
    struct recorder recorder;
    nt_clock now;
    nt_metadata *event;
    nt_thread *threads[PROCESSES_END];
    struct hold hold;
    unsigned finished; /* how often on_finished() was called */
    nt_buf history;
};

static void on_finished(void *context) {
    ((struct rig *)context)->finished++;
}

/* `output` holds further lines of the section [output]. */
static struct rig *rig_new(const char *output) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    struct rig *rig = calloc(1, sizeof(*rig));
    nt_error error;

    if (!rig)
        abort();
    rig->folder = scratch_make();
    rig->now = (nt_clock){NT_HOUR, START_UTC};
    nt_buf_printf(&text, "[limits]\nwrite_queue = %zu\n[output]\nhost_name = web\n", QUEUE_SIZE);
    nt_buf_printf(&text, "directory = %s\n%s", rig->folder.path, output);
    CHECK_INT(conf_parse(&rig->config, "test", nt_buf_span(&text), NULL, 0, &error), 0);
    CHECK_INT(uv_loop_init(&rig->loop), 0);
    CHECK_INT(recorder_open(&rig->recorder, rig->config, &error), 0);
    CHECK_INT(recorder_start(&rig->recorder, &rig->loop, rig->now, &error), 0);
    rig->event = nt_metadata_new("App", 1, "Tick", (nt_fields){0});
    for (uint64_t pid = LOUD; pid < PROCESSES_END; pid++) {
        nt_identity identity = {"0a1b2c3d-0000-4000-8000-000000000001", pid, 1};
        nt_process *process = nt_merger_process(&rig->recorder.merger, &identity);

        rig->threads[pid] = nt_process_thread(process, 100 + pid);
        nt_process_unref(process);
    }
    return rig;
}

static void rig_free(struct rig **pointer) {
    struct rig *rig = *pointer;

    for (size_t pid = LOUD; pid < PROCESSES_END; pid++)
        nt_thread_unref(rig->threads[pid]);
    nt_metadata_unref(rig->event);
    recorder_deinit(&rig->recorder);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    CHECK_INT(uv_loop_close(&rig->loop), 0);
    conf_free(rig->config);
    scratch_remove(&rig->folder);
    nt_buf_deinit(&rig->history);
    free(rig);
}

static void pass_time(struct rig *rig, int64_t duration) {
    rig->now.time += duration;
    rig->now.utc += duration;
}

static void take(struct rig *rig, uint64_t pid, nt_record record) {
    pass_time(rig, 1);
    record.time = rig->now.time;
    record.thread = record.capture = rig->threads[pid];
    CHECK_INT(spool_take(&rig->recorder.spool, &record, NULL), 0);
}

static void send_events(struct rig *rig, uint64_t pid, size_t count) {
    static const uint8_t payload[NT_KIB];

    while (count--)
        take(rig, pid, (nt_record){.metadata = rig->event, .payload = payload, .size = NT_KIB});
}

static void tick(struct rig *rig, int64_t duration) {
    pass_time(rig, duration);
    recorder_advance(&rig->recorder, rig->now.time, rig->now);
}

/* Lets the disk do all that it has been given, and has the spool see the results. */
static void settle(struct rig *rig) {
    CHECK(worker_drain(&rig->recorder.spool.disk.worker, NT_MINUTE));
}

static void flush(struct rig *rig) {
    tick(rig, NT_SECOND);
    settle(rig);
}

static void rotate(struct rig *rig) {
    CHECK_INT(recorder_cut(&rig->recorder, rig->now.time, NULL, NULL), 0);
    tick(rig, TICK);
}

static void finish(struct rig *rig) {
    rig->finished = 0;
    recorder_finish(&rig->recorder, rig->now, on_finished, rig);
    settle(rig);
    CHECK_INT(rig->finished, 1);
}

static void hang_disk(struct rig *rig) {
    hold_begin(&rig->hold, &rig->recorder.spool.disk.worker);
}

/* All further writes to the open file fail with ENOSPC. The next file finds room again. */
static void fill_disk(struct rig *rig) {
    NT_CLEANUP(nt_file_close) int full = open("/dev/full", O_WRONLY | O_CLOEXEC);

    CHECK(dup2(full, rig->recorder.spool.disk.folder.file_fd) >= 0);
}

static struct spool_counts counts(const struct rig *rig) {
    return recorder_status(&rig->recorder).counts;
}

struct reading {
    uint64_t pid;
    uint64_t events; /* since the last word of the history */
    nt_buf *history;
    nt_buf texts;
};

static void put_events(struct reading *reading) {
    if (reading->events)
        nt_buf_printf(reading->history, "events %" PRIu64 ", ", reading->events);
    reading->events = 0;
}

static int read_record(void *context, const nt_record *record, nt_error *error NT_UNUSED) {
    struct reading *reading = context;
    nt_recorder_event event;

    if (nt_record_process(record)->identity.pid != reading->pid)
        return 0;
    if (record->metadata && record->metadata->known_provider == NT_PROVIDER_OTHER) {
        reading->events++;
    } else if (!record->metadata) {
        put_events(reading);
        nt_buf_printf(reading->history, "lost %" PRIu32 ", ", record->lost);
    } else if (nt_recorder_event_read(record->metadata, nt_record_payload(record), &reading->texts,
                                      &event) > 0) {
        put_events(reading);
        if (event.kind == NT_RECORDER_DISCARDED)
            nt_buf_printf(reading->history, "discarded %" PRId64 ", ", event.count);
        else if (event.kind == NT_RECORDER_SHED)
            nt_buf_put_text(reading->history, "shed, ");
    }
    return 0;
}

/* Returns what a reader of the whole folder sees of one process, in the order that it sees it. */
static const char *history_of(struct rig *rig, uint64_t pid) {
    NT_CLEANUP(nt_strings_deinit) nt_paths paths = {0};
    struct reading reading = {.pid = pid, .history = &rig->history};
    nt_reader *reader = NULL;
    nt_error error;

    nt_buf_clear(&rig->history);
    CHECK_INT(nt_paths_add(&paths, rig->folder.path, &error), 0);
    CHECK_INT(nt_reader_open(&reader, &paths, &(nt_reader_options){0}, &error), 0);
    CHECK_INT(nt_reader_run(reader, (nt_consumer){read_record, &reading}, &error), 0);
    CHECK(!nt_reader_damaged(reader));
    nt_reader_free(reader);
    put_events(&reading);
    nt_buf_put_text(&rig->history, "end");
    nt_buf_deinit(&reading.texts);
    return nt_buf_text(&rig->history);
}

static nt_spool_listing list_finished(const struct rig *rig) {
    nt_spool_listing listing = {0};
    nt_error error;

    CHECK_INT(nt_spool_list(rig->folder.path, &listing, &error), 0);
    for (size_t i = 0; i < listing.count; i++) {
        CHECK(listing.items[i].files[NT_SPOOL_TRACE].exists);
        CHECK(listing.items[i].files[NT_SPOOL_SUMMARY].exists);
    }
    return listing;
}

TEST(spool, makes_no_file_while_there_is_nothing_to_record) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new("");

    tick(rig, NT_HOUR);
    CHECK(recorder_idle(&rig->recorder));
    finish(rig);
    CHECK_INT(scratch_count(&rig->folder), 0);
}

TEST(spool, writes_a_trickle_every_half_second) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new("");

    send_events(rig, QUIET, 1);
    flush(rig);

    uint64_t written = counts(rig).bytes;
    CHECK(written > NT_KIB);
    send_events(rig, QUIET, 1);
    tick(rig, 4 * TICK);
    settle(rig);
    CHECK_INT(counts(rig).bytes, written);
    tick(rig, TICK);
    settle(rig);
    CHECK(counts(rig).bytes > written + NT_KIB);
    finish(rig);
}

TEST(spool, finishes_a_file_at_its_age) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new("max_age = 1m\n");

    send_events(rig, QUIET, 3);
    tick(rig, NT_MINUTE - TICK);
    settle(rig);
    CHECK_TEXT(recorder_status(&rig->recorder).open_file,
               "web-20270115T080000Z-000001.nettrace.part");
    tick(rig, TICK);
    settle(rig);
    CHECK_INT(counts(rig).files, 1);
    CHECK(recorder_idle(&rig->recorder));
    CHECK_TEXT(history_of(rig, QUIET), "events 3, end");
}

TEST(spool, finishes_files_at_their_size_and_numbers_them) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new("max_size = 64K\n");

    send_events(rig, LOUD, 300);
    finish(rig);

    NT_CLEANUP(nt_spool_listing_deinit) nt_spool_listing listing = list_finished(rig);
    uint64_t bytes = 0;
    CHECK_INT(listing.count, 5);
    for (size_t i = 0; i < listing.count; i++) {
        CHECK_INT(listing.items[i].stem.sequence, i + 1);
        CHECK(listing.items[i].files[NT_SPOOL_TRACE].size < 66 * NT_KIB);
        bytes += listing.items[i].files[NT_SPOOL_TRACE].size;
    }
    CHECK_INT(counts(rig).bytes, bytes);
    CHECK_TEXT(history_of(rig, LOUD), "events 300, end");
}

TEST(spool, a_cut_waits_for_its_time_and_for_the_disk) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new("");

    send_events(rig, QUIET, 1);
    CHECK_INT(recorder_cut(&rig->recorder, rig->now.time + 2 * NT_SECOND, on_finished, rig), 0);
    flush(rig);
    CHECK_INT(rig->finished, 0);
    hang_disk(rig);
    tick(rig, NT_SECOND);
    uv_run(&rig->loop, UV_RUN_NOWAIT);
    CHECK_INT(rig->finished, 0);
    hold_release(&rig->hold);
    settle(rig);
    CHECK_INT(rig->finished, 1);
    CHECK_INT(counts(rig).files, 1);
}

TEST(spool, a_step_of_the_wall_clock_begins_a_file_with_the_new_time) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new("");

    send_events(rig, QUIET, 1);
    rig->now.utc += 50 * NT_MILLISECOND;
    flush(rig);
    CHECK_INT(counts(rig).files, 0);
    rig->now.utc -= NT_HOUR;
    flush(rig);
    CHECK_INT(counts(rig).files, 1);
    send_events(rig, QUIET, 1);
    CHECK_TEXT(recorder_status(&rig->recorder).open_file,
               "web-20270115T070002Z-000002.nettrace.part");
    finish(rig);
}

TEST(spool, what_is_written_leaves_the_queue_while_the_loop_is_busy) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new("");

    for (int i = 0; i < 8; i++) {
        send_events(rig, LOUD, QUEUE_SIZE / NT_KIB / 4);
        while (rig->recorder.spool.disk.queued)
            sched_yield();
    }
    CHECK_INT(counts(rig).discarded, 0);
    finish(rig);
}

/* Sends events to a hung disk until one is discarded, and returns how many were taken. */
static uint64_t send_until_discarded(struct rig *rig, uint64_t pid) {
    struct spool_counts before = counts(rig);

    while (counts(rig).discarded == before.discarded) {
        CHECK(counts(rig).events - before.events < QUEUE_SIZE / NT_KIB);
        send_events(rig, pid, 1);
    }
    return counts(rig).events - before.events;
}

TEST(spool, a_hung_disk_costs_the_loudest_process_first) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new("");
    char expected[128];

    hang_disk(rig);

    uint64_t taken = send_until_discarded(rig, LOUD);
    send_events(rig, QUIET, 10);
    send_events(rig, LOUD, 99);
    CHECK_INT(counts(rig).discarded, 100);
    hold_release(&rig->hold);
    settle(rig);
    send_events(rig, LOUD, 2);
    finish(rig);
    snprintf(expected, sizeof(expected),
             "events %" PRIu64 ", lost 100, discarded 100, events 2, end", taken);
    CHECK_TEXT(history_of(rig, LOUD), expected);
    CHECK_TEXT(history_of(rig, QUIET), "events 10, end");
}

TEST(spool, a_recorder_event_does_not_overtake_the_gap_before_it) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new("");

    hang_disk(rig);
    send_until_discarded(rig, LOUD);
    recorder_emit_at(&rig->recorder, rig->threads[LOUD]->process, rig->now.time + 1,
                     &(nt_recorder_event){.kind = NT_RECORDER_SHED, .session = "baseline"});
    tick(rig, TICK);
    hold_release(&rig->hold);
    settle(rig);
    finish(rig);
    CHECK_CONTAINS(history_of(rig, LOUD), ", lost 1, discarded 1, shed, end");
}

TEST(spool, a_process_with_a_gap_gets_no_room_until_the_gap_is_reported) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new("");
    struct hold second;

    /* The disk is to write the first blocks and hang again, with its queue nearly full. */
    hang_disk(rig);
    send_events(rig, LOUD, NT_COMPOSER_BLOCK_SIZE / NT_KIB);
    hold_begin(&second, &rig->recorder.spool.disk.worker);
    send_until_discarded(rig, LOUD);
    send_until_discarded(rig, QUIET);
    CHECK(rig->recorder.spool.disk.queued >= QUEUE_SIZE);
    hold_release(&rig->hold);
    while (rig->recorder.spool.disk.queued >= QUEUE_SIZE)
        sched_yield();
    send_events(rig, QUIET, 4);
    hold_release(&second);
    settle(rig);
    send_events(rig, QUIET, 2);
    finish(rig);
    CHECK_CONTAINS(history_of(rig, QUIET), ", lost 5, discarded 5, events 2, end");
}

TEST(spool, a_full_disk_is_tried_again_after_two_seconds) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new("");

    send_events(rig, QUIET, 3);
    flush(rig);
    fill_disk(rig);
    send_events(rig, QUIET, 4);
    flush(rig);
    CHECK_CONTAINS(recorder_status(&rig->recorder).error, "No space left");
    tick(rig, 2 * NT_SECOND - TICK);
    send_events(rig, QUIET, 1);
    CHECK_INT(counts(rig).discarded, 5);
    tick(rig, TICK);
    send_events(rig, QUIET, 2);
    flush(rig);
    CHECK(!recorder_status(&rig->recorder).error);
    finish(rig);

    NT_CLEANUP(nt_spool_listing_deinit) nt_spool_listing listing = list_finished(rig);
    CHECK_INT(listing.count, 2);
    CHECK_TEXT(history_of(rig, QUIET), "events 3, lost 5, discarded 5, events 2, end");
}

TEST(spool, a_file_that_was_queued_behind_a_failed_write_does_not_hide_the_gap) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new("");

    send_events(rig, QUIET, 3);
    flush(rig);
    fill_disk(rig);
    hang_disk(rig);
    send_events(rig, QUIET, 4);
    rotate(rig);
    send_events(rig, QUIET, 5);
    rotate(rig);
    send_events(rig, QUIET, 1);
    hold_release(&rig->hold);
    settle(rig);
    tick(rig, 2 * NT_SECOND);
    send_events(rig, QUIET, 2);
    finish(rig);
    CHECK_TEXT(history_of(rig, QUIET), "events 3, lost 10, discarded 10, events 2, end");
}

TEST(spool, a_runtime_loss_during_an_outage_is_reported_before_what_follows) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new("");

    send_events(rig, QUIET, 3);
    flush(rig);
    fill_disk(rig);
    take(rig, QUIET, (nt_record){.lost = 7});
    flush(rig);
    spool_retry(&rig->recorder.spool);
    send_events(rig, QUIET, 2);
    finish(rig);
    CHECK_INT(counts(rig).discarded, 0);
    CHECK_TEXT(history_of(rig, QUIET), "events 3, lost 7, events 2, end");
}

TEST(spool, a_stop_writes_one_more_file_to_report_a_failed_last_write) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new("");

    send_events(rig, QUIET, 3);
    flush(rig);
    fill_disk(rig);
    send_events(rig, QUIET, 4);
    finish(rig);
    CHECK(!recorder_status(&rig->recorder).error);
    CHECK_TEXT(history_of(rig, QUIET), "events 3, lost 4, discarded 4, end");
}
