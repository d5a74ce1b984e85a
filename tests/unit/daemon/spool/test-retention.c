/* The rules of retention, and rounds of maintenance on a real folder, at chosen times. */
#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/spool/folder.h"
#include "daemon/spool/round.h"
#include "lib/compose/composer.h"
#include "lib/store/digest-file.h"
#include "tests/unit/lib/store/scratch.h"
#include "tests/unit/test.h"

#define START (1800000000 * NT_SECOND)
#define TRACE_SIZE UINT64_C(100)
#define PLENTY UINT64_MAX

/*
 * Each letter is a trace, finished a minute after the one before: s if shipped, u if unshipped, or
 * a digit for the minute at which it was pinned. The present is a minute after the last. h is a
 * heap snapshot, and H one that was pinned last. Returns
 * the same letters with - for each trace to delete, and o for one that only loses its pin.
 */
static const char *decide(const char *traces, struct retention_rules rules, uint64_t open_bytes,
                          uint64_t free_bytes) {
    static char result[16];
    struct retention_file files[sizeof(result)];
    size_t count = strlen(traces);

    for (size_t i = 0; i < count; i++) {
        files[i] = (struct retention_file){
            .bytes = TRACE_SIZE,
            .finished = START + (int64_t)i * NT_MINUTE,
            .pinned_at = traces[i] <= '9' ? START + (traces[i] - '0') * NT_MINUTE : 0,
            .unshipped = traces[i] == 'u',
            .heap = traces[i] == 'h' || traces[i] == 'H',
        };
        if (traces[i] == 'H')
            files[i].pinned_at = START + NT_HOUR;
    }
    retention_decide(&rules, files, count, open_bytes, free_bytes,
                     START + (int64_t)count * NT_MINUTE);
    for (size_t i = 0; i < count; i++)
        result[i] = (char)(files[i].remove ? '-' : files[i].unpin ? 'o' : traces[i]);
    result[count] = 0;
    return result;
}

TEST(retention, keeps_everything_without_limits) {
    CHECK_TEXT(decide("sus", (struct retention_rules){0}, 0, 0), "sus");
}

TEST(retention, age_takes_even_the_unshipped_and_the_newest_but_not_the_pinned) {
    struct retention_rules rules = {.keep_time = 2 * NT_MINUTE, .snapshot_size = PLENTY};

    CHECK_TEXT(decide("u1sss", rules, 0, PLENTY), "-1-ss");
    rules.keep_time = NT_SECOND;
    CHECK_TEXT(decide("su", rules, 0, PLENTY), "--");
}

TEST(retention, size_takes_the_oldest_shipped_first_and_never_the_newest) {
    struct retention_rules rules = {.keep_size = 3 * TRACE_SIZE, .snapshot_size = PLENTY};

    CHECK_TEXT(decide("sss", rules, 0, PLENTY), "sss");
    CHECK_TEXT(decide("sss", rules, 1, PLENTY), "-ss");
    CHECK_TEXT(decide("ususs", rules, 0, PLENTY), "u-u-s");
    CHECK_TEXT(decide("uusus", rules, 0, PLENTY), "-u-us");
    CHECK_TEXT(decide("12sss", rules, 0, PLENTY), "12sss");
    CHECK_TEXT(decide("sus", rules, 10 * TRACE_SIZE, PLENTY), "--s");
}

TEST(retention, free_space_counts_what_age_has_freed_already) {
    struct retention_rules rules = {.min_free = 10 * TRACE_SIZE};

    CHECK_TEXT(decide("ssss", rules, 0, 8 * TRACE_SIZE), "--ss");
    rules.keep_time = 3 * NT_MINUTE;
    CHECK_TEXT(decide("usss", rules, 0, 8 * TRACE_SIZE), "--ss");
}

TEST(retention, the_oldest_pins_are_released_and_their_traces_are_ordinary_again) {
    struct retention_rules rules = {.snapshot_size = 2 * TRACE_SIZE};

    CHECK_TEXT(decide("312s", rules, 0, PLENTY), "3o2s");
    rules.keep_size = TRACE_SIZE;
    CHECK_TEXT(decide("312s", rules, 0, PLENTY), "3-2s");
}

TEST(retention, a_heap_snapshot_costs_neither_the_newest_trace_nor_all_pins) {
    struct retention_rules rules = {.keep_size = 1, .snapshot_size = 2 * TRACE_SIZE};

    CHECK_TEXT(decide("shshh", rules, 0, PLENTY), "--s-h");
    CHECK_TEXT(decide("1Hs", rules, 0, PLENTY), "1Hs");
    rules.snapshot_size--;
    CHECK_TEXT(decide("1Hs", rules, 0, PLENTY), "1-s");
}

/* Trace n is opened in hour n, and finished half an hour later. */
static nt_stem stem_of(const char *host, int64_t n) {
    return nt_stem_make(host, START + n * NT_HOUR, (uint64_t)n);
}

static void add_file_of(const scratch *folder, nt_stem stem, nt_spool_kind kind, nt_span contents) {
    struct timespec finished = {.tv_sec = (stem.opened + NT_HOUR / 2) / NT_SECOND};
    char name[NT_SPOOL_NAME_SIZE];

    scratch_write(folder, nt_spool_name(&stem, kind, name), contents);
    CHECK_INT(utimensat(folder->fd, name, (struct timespec[]){finished, finished}, 0), 0);
}

static void add_file(const scratch *folder, nt_stem stem, nt_spool_kind kind) {
    add_file_of(folder, stem, kind, BYTES("0123456789"));
}

/* It has no events. Traces that began at different `ticks` differ in nothing else. */
static void add_trace(const scratch *folder, nt_stem stem, int64_t ticks) {
    const nt_header header = {.pointer_size = sizeof(uint64_t), .clock = {ticks, stem.opened}};
    nt_composer *composer = nt_composer_new();

    CHECK_INT(nt_composer_begin(composer, &header), 0);
    CHECK_INT(nt_composer_end(composer), 0);
    add_file_of(folder, stem, NT_SPOOL_TRACE, nt_buf_span(nt_composer_flush(composer)));
    nt_composer_free(composer);
}

static int files_of(const scratch *folder, nt_stem stem) {
    return nt_spool_probe(folder->fd, &(nt_spool_entry){.stem = stem});
}

/* The round keeps traces for a day, and takes place `hours` after START. */
static struct round make_round(const scratch *folder, const char *host, int64_t hours) {
    return (struct round){
        .directory = strdup(folder->path),
        .full_path = strdup("/spool"),
        .receipts = strdup(folder->path),
        .host = stem_of(host, 0),
        .rules = {.keep_time = NT_DAY, .snapshot_size = PLENTY},
        .utc = START + hours * NT_HOUR,
    };
}

static uint64_t deleted_at(const scratch *folder, const char *host, int64_t hours) {
    NT_CLEANUP(round_deinit) struct round round = make_round(folder, host, hours);

    round_run(&round);
    CHECK_INT(round.status, 0);
    return round.deleted;
}

TEST(round, deletes_traces_as_they_age_and_keeps_the_numbering) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    NT_CLEANUP(nt_buf_deinit) nt_buf sequence = {0};

    for (int64_t n = 1; n <= 3; n++) {
        add_file(&folder, stem_of("web", n), NT_SPOOL_TRACE);
        add_file(&folder, stem_of("web", n), NT_SPOOL_SUMMARY);
    }
    CHECK_INT(deleted_at(&folder, "web", 25), 0);
    CHECK_INT(deleted_at(&folder, "web", 26), 1);
    CHECK_INT(files_of(&folder, stem_of("web", 1)), 0);
    CHECK_INT(files_of(&folder, stem_of("web", 2)), 2);
    CHECK_INT(deleted_at(&folder, "web", 28), 2);
    scratch_read(&folder, FOLDER_SEQUENCE_FILE, &sequence);
    CHECK_TEXT(nt_buf_text(&sequence), "3\n");
}

TEST(round, deletes_only_finished_traces_that_a_daemon_wrote_here) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();

    add_file(&folder, stem_of("earlier", 1), NT_SPOOL_TRACE);
    CHECK_INT(deleted_at(&folder, "earlier", 2), 0);
    add_file(&folder, stem_of("foreign", 2), NT_SPOOL_TRACE);
    add_file(&folder, stem_of("web", 3), NT_SPOOL_SUMMARY);
    add_file(&folder, stem_of("web", 4), NT_SPOOL_PART);
    CHECK_INT(deleted_at(&folder, "web", 100), 1);
    CHECK_INT(files_of(&folder, stem_of("earlier", 1)), 0);
    CHECK_INT(files_of(&folder, stem_of("foreign", 2)), 1);
    CHECK_INT(files_of(&folder, stem_of("web", 3)), 0);
    CHECK_INT(files_of(&folder, stem_of("web", 4)), 1);
}

static int load_digest(const scratch *folder, nt_stem stem, nt_spool_kind form) {
    NT_CLEANUP(nt_buf_deinit) nt_buf path = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf digest = {0};
    char name[NT_SPOOL_NAME_SIZE];

    nt_buf_printf(&path, "%s/%s", folder->path, nt_spool_name(&stem, form, name));
    return nt_digest_file_load(nt_buf_text(&path), &digest);
}

static void digest_once(const scratch *folder, bool compress) {
    NT_CLEANUP(round_deinit) struct round round = make_round(folder, "web", 5);

    round.digest = true;
    round.compress = compress;
    round_run(&round);
    CHECK_INT(round.status, 0);
}

TEST(round, digests_finished_traces_and_deletes_a_digest_with_its_trace) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();

    add_trace(&folder, stem_of("web", 1), 1);
    digest_once(&folder, false);
    add_trace(&folder, stem_of("web", 2), 1);
    add_file(&folder, stem_of("web", 3), NT_SPOOL_DIGEST);
    digest_once(&folder, false);
    CHECK_INT(load_digest(&folder, stem_of("web", 1), NT_SPOOL_TRACE), 0);
    CHECK_INT(load_digest(&folder, stem_of("web", 2), NT_SPOOL_TRACE), 0);
    CHECK_INT(files_of(&folder, stem_of("web", 3)), 0);
    CHECK_INT(deleted_at(&folder, "web", 26), 1);
    CHECK_INT(files_of(&folder, stem_of("web", 1)), 0);
    digest_once(&folder, true);
    CHECK_INT(load_digest(&folder, stem_of("web", 2), NT_SPOOL_COMPRESSED), 0);
    add_file(&folder, stem_of("web", 4), NT_SPOOL_TRACE);
    digest_once(&folder, false);
    CHECK_INT(files_of(&folder, stem_of("web", 4)), 1);
}

TEST(round, writes_a_digest_that_shows_when_it_is_stale_or_damaged) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    NT_CLEANUP(nt_buf_deinit) nt_buf digest = {0};
    const nt_stem stem = stem_of("web", 1);
    char name[NT_SPOOL_NAME_SIZE];

    add_trace(&folder, stem, 1);
    digest_once(&folder, false);
    scratch_read(&folder, nt_spool_name(&stem, NT_SPOOL_DIGEST, name), &digest);
    for (size_t i = 0; i < digest.size; i++) {
        digest.data[i] ^= 1;
        scratch_write(&folder, name, nt_buf_span(&digest));
        CHECK(load_digest(&folder, stem, NT_SPOOL_TRACE) < 0);
        digest.data[i] ^= 1;
    }
    scratch_write(&folder, name, nt_buf_span(&digest));
    CHECK_INT(load_digest(&folder, stem, NT_SPOOL_TRACE), 0);
    add_trace(&folder, stem, 2);
    CHECK_INT(load_digest(&folder, stem, NT_SPOOL_TRACE), -ESTALE);
}

TEST(round, makes_no_digest_while_a_stop_or_a_snapshot_waits) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    NT_CLEANUP(round_deinit) struct round round = make_round(&folder, "web", 5);

    add_trace(&folder, stem_of("web", 1), 1);
    round.digest = true;
    round.is_awaited = true;
    round_run(&round);
    CHECK_INT(round.status, 0);
    CHECK_INT(load_digest(&folder, stem_of("web", 1), NT_SPOOL_TRACE), -ENOENT);
}

TEST(round, pins_a_window_before_it_deletes_and_counts_what_was_not_shipped) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    NT_CLEANUP(round_deinit) struct round round = make_round(&folder, "web", 100);
    struct pin_window window = {.utc = {START + 100 * NT_MINUTE, START + 130 * NT_MINUTE}};
    struct destination vault = {.name = "vault", .takes = NT_TAKES_ALL};

    for (int64_t n = 1; n <= 3; n++)
        add_file(&folder, stem_of("web", n), NT_SPOOL_TRACE);
    if (!NT_ARRAY_PUSH(&round.windows, window) ||
        !NT_ARRAY_PUSH(&round.inventory.destinations, vault))
        abort();
    round_run(&round);
    CHECK_INT(round.status, 0);
    CHECK_INT(round.windows.items[0].files.count, 1);
    CHECK_TEXT(round.windows.items[0].files.items[0],
               "/spool/web-20270115T100000Z-000002.nettrace");
    CHECK_INT(round.deleted_unshipped, 2);
    CHECK_INT(round.inventory.files, 1);
    CHECK_INT(round.inventory.pinned_files, 1);
    CHECK_INT(round.inventory.oldest, START + 2 * NT_HOUR);
    CHECK_INT(round.inventory.destinations.items[0].status.backlog_files, 1);
    CHECK_INT(deleted_at(&folder, "web", 1000), 0);
}
