#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/store/file.h"
#include "lib/store/listing.h"
#include "lib/store/receipts.h"
#include "tests/unit/lib/store/scratch.h"
#include "tests/unit/test.h"

#define HEAD "nettrace-receipts 1\n"
#define BOTH (NT_PART_SUMMARY | NT_PART_TRACE)

static nt_spool_entry finished(uint64_t sequence) {
    return (nt_spool_entry){
        .stem = nt_stem_make("a", 0, sequence),
        .files[NT_SPOOL_TRACE] = {true, 100, (int64_t)sequence},
        .files[NT_SPOOL_SUMMARY] = {true, 10, (int64_t)sequence},
    };
}

static void add(nt_receipts *receipts, uint64_t sequence, unsigned parts) {
    nt_stem stem = nt_stem_make("a", 0, sequence);

    CHECK_INT(nt_receipts_add(receipts, &stem, parts), 0);
}

TEST(receipts, what_is_saved_is_loaded) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    NT_CLEANUP(nt_receipts_deinit) nt_receipts saved = {.target = 9, .status.failures = 3};
    NT_CLEANUP(nt_receipts_deinit) nt_receipts loaded = {0};

    add(&saved, 2, NT_PART_TRACE);
    add(&saved, 1, NT_PART_SUMMARY);
    add(&saved, 2, NT_PART_SUMMARY);
    nt_receipts_set_error(&saved, "two\nlines \x1b[31m");
    CHECK_INT(nt_receipts_load(&loaded, folder.path, "archive", NULL), -ENOENT);
    CHECK_INT(nt_receipts_save(&saved, folder.fd, "archive", NULL), 0);
    CHECK_INT(nt_receipts_load(&loaded, folder.path, "archive", NULL), 0);
    CHECK_INT(loaded.target, 9);
    CHECK_INT(loaded.status.failures, 3);
    CHECK_TEXT(loaded.status.last_error, "two?lines ?[31m");
    CHECK_INT(loaded.stems.count, 2);
    CHECK_INT(nt_receipts_held(&loaded, &saved.stems.items[0].stem), NT_PART_SUMMARY);
    CHECK_INT(nt_receipts_held(&loaded, &saved.stems.items[1].stem), BOTH);
}

TEST(receipts, a_late_pin_makes_a_trace_owed) {
    NT_CLEANUP(nt_receipts_deinit) nt_receipts receipts = {0};
    unsigned takes = NT_TAKES_SUMMARIES | NT_TAKES_SNAPSHOTS;
    nt_spool_entry entry = finished(1);

    CHECK_INT(nt_receipts_owed(&receipts, NT_TAKES_ALL, &entry), BOTH);
    CHECK_INT(nt_receipts_owed(&receipts, takes, &entry), NT_PART_SUMMARY);
    add(&receipts, 1, NT_PART_SUMMARY);
    CHECK_INT(nt_receipts_owed(&receipts, takes, &entry), 0);
    entry.files[NT_SPOOL_PIN].exists = true;
    CHECK_INT(nt_receipts_owed(&receipts, takes, &entry), NT_PART_TRACE);
    CHECK_INT(nt_receipts_owed(&receipts, NT_TAKES_SUMMARIES, &entry), 0);
}

TEST(receipts, the_backlog_is_what_is_finished_and_owed) {
    NT_CLEANUP(nt_receipts_deinit) nt_receipts receipts = {0};
    nt_spool_entry entries[] = {finished(1), finished(2), finished(3), finished(4)};
    nt_spool_listing listing = {entries, NT_COUNT(entries), NT_COUNT(entries)};

    add(&receipts, 1, BOTH);
    add(&receipts, 2, NT_PART_TRACE);
    entries[3].files[NT_SPOOL_TRACE].exists = false;
    nt_receipts_count_backlog(&receipts, NT_TAKES_ALL, &listing);
    CHECK_INT(receipts.status.backlog_files, 3);
    CHECK_INT(receipts.status.backlog_bytes, 120);
    CHECK_INT(receipts.status.backlog_oldest, 2);
}

TEST(receipts, only_stems_that_are_gone_are_forgotten) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    NT_CLEANUP(nt_receipts_deinit) nt_receipts receipts = {0};

    add(&receipts, 1, BOTH);
    add(&receipts, 2, BOTH);
    scratch_write(&folder, "a-19700101T000000Z-000002.nettrace.zst", BYTES(""));
    nt_receipts_prune(&receipts, &(nt_spool_listing){0}, folder.fd);
    CHECK_INT(receipts.stems.count, 1);
    CHECK_INT(receipts.stems.items[0].stem.sequence, 2);
}

TEST(receipts, damaged_ones_say_that_nothing_is_shipped) {
    static const struct {
        const char *text;
        int result;
    } cases[] = {
        {"", -EBADMSG},
        {"nettrace-receipts 2\n", -EPROTONOSUPPORT},
        {HEAD "added_later 1\n", 0},
        {HEAD "failures -1\n", -EBADMSG},
        {HEAD "failures 99999999999999999999\n", -EBADMSG},
        {HEAD "both ../../etc/passwd\n", -EBADMSG},
        {HEAD "both a-19700101T000000Z-000001", -EBADMSG},
        {HEAD "both a-19700101T000000Z-000002\nboth a-19700101T000000Z-000001\n", -EBADMSG},
    };
    NT_CLEANUP(nt_receipts_deinit) nt_receipts receipts = {0};

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        CHECK_INT(nt_receipts_parse(&receipts, nt_span_of(cases[i].text), NULL), cases[i].result);
        CHECK_INT(receipts.stems.count, 0);
    }
}

TEST(receipts, links_fifos_and_huge_files_are_refused) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    NT_CLEANUP(nt_receipts_deinit) nt_receipts receipts = {0};
    NT_CLEANUP(nt_file_close) int fd = openat(folder.fd, "huge.receipts", O_WRONLY | O_CREAT, 0600);

    scratch_write(&folder, "good.receipts", BYTES(HEAD));
    CHECK_INT(symlinkat("good.receipts", folder.fd, "link.receipts"), 0);
    CHECK_INT(mkfifoat(folder.fd, "fifo.receipts", 0600), 0);
    CHECK_INT(ftruncate(fd, (off_t)1 << 32), 0);
    CHECK_INT(nt_receipts_load(&receipts, folder.path, "good", NULL), 0);
    CHECK_INT(nt_receipts_load(&receipts, folder.path, "link", NULL), -EBADMSG);
    CHECK_INT(nt_receipts_load(&receipts, folder.path, "fifo", NULL), -EBADMSG);
    CHECK_INT(nt_receipts_load(&receipts, folder.path, "huge", NULL), -E2BIG);
}
