#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/store/listing.h"
#include "lib/store/machine-id.h"
#include "tests/unit/lib/store/scratch.h"
#include "tests/unit/test.h"

#define AT_0312 (INT64_C(1798168320) * NT_SECOND)

TEST(spool_names, a_name_has_the_host_the_time_and_the_sequence) {
    nt_stem stem = nt_stem_make("web-1.example", AT_0312 + 5, 42);
    char name[NT_SPOOL_NAME_SIZE];

    CHECK_TEXT(nt_spool_name(&stem, NT_SPOOL_PART, name),
               "web-1.example-20261225T031200Z-000042.nettrace.part");
}

TEST(spool_names, a_heap_snapshot_follows_its_trace_and_has_a_prefix_of_its_own) {
    nt_stem trace = nt_stem_make("web", AT_0312, 42), heap = trace;
    char key[NT_SPOOL_KEY_SIZE];

    heap.heap = true;
    CHECK(nt_stem_compare(&trace, &heap) < 0);
    CHECK_TEXT(nt_spool_key(&heap, NT_SPOOL_TRACE, "ab", key),
               "heaps/date=2026-12-25/host=web/machine=ab/"
               "web-20261225T031200Z-000042.heap.nettrace.zst");
}

TEST(spool_names, a_host_name_is_made_safe) {
    CHECK_TEXT(nt_stem_make("../a b/\xc3\xa9", 0, 0).host, "_._a_b___");
    CHECK_TEXT(nt_stem_make("-rf", 0, 0).host, "_rf");
    CHECK_TEXT(nt_stem_make("", 0, 0).host, "unknown");
}

TEST(spool_names, every_name_parses_back) {
    uint64_t seed = 1;

    for (unsigned i = 0; i < 2000; i++) {
        char host[100] = "";
        char name[NT_SPOOL_NAME_SIZE];
        nt_spool_kind kind;
        nt_stem parsed;

        for (size_t at = test_random(&seed, sizeof(host)); at-- > 0;)
            host[at] = "a-0.Z/\n"[test_random(&seed, 7)];
        nt_stem stem =
            nt_stem_make(host, (int64_t)test_random(&seed, 0), test_random(&seed, 0) >> (i % 64));
        stem.heap = i % 3 == 0;
        CHECK(nt_spool_parse(nt_spool_name(&stem, i % NT_SPOOL_KINDS, name), &parsed, &kind));
        CHECK_INT(nt_stem_compare(&stem, &parsed), 0);
        CHECK_INT(kind, i % NT_SPOOL_KINDS);
    }
}

TEST(spool_names, other_files_are_not_mistaken_for_ours) {
    static const char *const names[] = {
        "",
        "app.nettrace",
        "-20261225T031200Z-000042.nettrace",
        "a b-20261225T031200Z-000042.nettrace",
        "a-20261325T031200Z-000042.nettrace",
        "a-2026122xT031200Z-000042.nettrace",
        "a-20261225T031200Z-42.nettrace",
        "a-20261225T031200Z-000042.heaps.nettrace",
        "a-20261225T031200Z-0000042.nettrace",
        "a-20261225T031200Z-99999999999999999999.nettrace",
        "a-20261225T031200Z-000042.nettrace.zst.tmp",
    };
    nt_spool_kind kind;
    nt_stem stem;

    for (size_t i = 0; i < NT_COUNT(names); i++)
        CHECK_TEXT(nt_spool_parse(names[i], &stem, &kind) ? names[i] : "refused", "refused");
}

TEST(spool_names, a_key_is_the_same_for_every_form_of_a_trace) {
    nt_stem stem = nt_stem_make("web", AT_0312, 7);
    char key[NT_SPOOL_KEY_SIZE];

    for (nt_spool_kind kind = NT_SPOOL_PART; kind <= NT_SPOOL_COMPRESSED; kind++)
        CHECK_TEXT(nt_spool_key(&stem, kind, "ab", key),
                   "traces/date=2026-12-25/host=web/machine=ab/"
                   "web-20261225T031200Z-000007.nettrace.zst");
    CHECK_TEXT(nt_spool_key(&stem, NT_SPOOL_SUMMARY, "ab", key),
               "summaries/date=2026-12-25/host=web/machine=ab/"
               "web-20261225T031200Z-000007.summary.jsonl.zst");
}

TEST(spool_names, there_is_always_a_machine_id) {
    char id[NT_MACHINE_ID_SIZE];

    nt_machine_id_read(id);
    CHECK(nt_machine_id_valid(id));
    CHECK(!nt_machine_id_valid("uninitialized"));
}

TEST(spool_names, a_listing_has_one_entry_a_stem_in_order_of_sequence) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    NT_CLEANUP(nt_spool_listing_deinit) nt_spool_listing listing = {0};

    scratch_write(&folder, "a-20200101T000000Z-1000000.nettrace.part", BYTES("1"));
    scratch_write(&folder, "z-20261225T031200Z-999999.nettrace.zst", BYTES("12"));
    scratch_write(&folder, "z-20261225T031200Z-999999.summary.jsonl", BYTES("123"));
    scratch_write(&folder, "z-20261225T031200Z-999999.pin", BYTES(""));
    scratch_write(&folder, "notes.txt", BYTES(""));
    CHECK_INT(mkfifoat(folder.fd, "a-20200101T000000Z-000001.nettrace", 0600), 0);

    CHECK_INT(nt_spool_list(folder.path, &listing, NULL), 0);
    CHECK_INT(listing.count, 2);
    CHECK_TEXT(listing.items[0].stem.host, "z");
    CHECK(nt_spool_finished(&listing.items[0]) && listing.items[0].files[NT_SPOOL_PIN].exists);
    CHECK(listing.items[0].files[NT_SPOOL_SUMMARY].modified > 0);
    CHECK_INT(nt_spool_bytes(&listing.items[0]), 5);
    CHECK(!nt_spool_finished(&listing.items[1]));
    CHECK(nt_spool_find(&listing, &listing.items[1].stem) == &listing.items[1]);

    nt_spool_kind kind = NT_SPOOL_TRACE;
    CHECK_INT(nt_spool_open_trace(folder.fd, &listing.items[1].stem, &kind), -ENOENT);
    CHECK_INT(close(nt_spool_open_trace(folder.fd, &listing.items[0].stem, &kind)), 0);
    CHECK_INT(kind, NT_SPOOL_COMPRESSED);
}

TEST(spool_names, a_missing_folder_is_named) {
    nt_spool_listing listing = {0};
    nt_error error;

    CHECK_INT(nt_spool_list("/nonexistent/spool", &listing, &error), -ENOENT);
    CHECK_CONTAINS(error.message, "/nonexistent/spool");
}
