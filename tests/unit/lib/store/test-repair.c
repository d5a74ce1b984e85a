#include "lib/store/repair.h"
#include "tests/unit/lib/merge/rig.h"
#include "tests/unit/lib/nettrace/sample.h"
#include "tests/unit/lib/store/scratch.h"
#include "tests/unit/test.h"

#define NAME "torn.nettrace.part"

enum tail {
    NOTHING,
    ZEROS,
    GARBAGE,
    TAILS
};

/* The repaired copy, or nothing. */
static nt_repair repair(const scratch *folder, nt_span torn, nt_buf *out) {
    NT_CLEANUP(nt_buf_deinit) nt_buf path = {0};
    NT_CLEANUP(nt_input_deinit) nt_input input;
    nt_repair result;

    nt_buf_printf(&path, "%s/" NAME, folder->path);
    nt_input_init(&input, nt_buf_text(&path));
    scratch_write(folder, NAME, torn);
    nt_buf_clear(out);
    CHECK_INT(nt_repair_copy(&input, nt_buf_sink(out), &result, NULL), 0);
    return result;
}

static void tear(nt_buf *torn, nt_span whole, size_t at, enum tail tail, uint64_t *seed) {
    size_t size = test_random(seed, 2) ? whole.size : whole.size + (size_t)test_random(seed, 5000);

    nt_buf_clear(torn);
    nt_buf_put(torn, whole.data, at);
    while (tail != NOTHING && torn->size < size)
        nt_buf_put_u8(torn, tail == ZEROS ? 0 : (uint8_t)test_random(seed, 256));
}

/* Returns how many events survived, having checked that no byte of theirs was made up. */
static size_t check_repair(const scratch *folder, nt_span whole, size_t at, enum tail tail,
                           uint64_t *seed) {
    NT_CLEANUP(nt_buf_deinit) nt_buf torn = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf repaired = {0};
    NT_CLEANUP(heard_deinit) heard parsed = {0};

    tear(&torn, whole, at, tail, seed);

    nt_repair result = repair(folder, nt_buf_span(&torn), &repaired);
    if (!result.events) {
        CHECK_INT(repaired.size, 0);
        return 0;
    }
    heard_valid(&parsed, nt_buf_span(&repaired));
    CHECK_INT(parsed.events.count, result.events);
    CHECK(result.kept <= whole.size);
    CHECK_BYTES(((nt_span){repaired.data, result.kept}), ((nt_span){whole.data, result.kept}));
    return parsed.events.count;
}

TEST(repair, our_file_keeps_every_flush_ahead_of_any_tail_and_nothing_else) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    NT_CLEANUP(stream_deinit) stream from = {0};
    NT_CLEANUP(rig_deinit) rig it;
    size_t ends[4];
    uint64_t seed = 1;

    rig_init(&it);
    rig_stream_begin(&from);
    for (int64_t i = 0; i < 40; i++)
        stream_add(&from, (stream_event){.metadata = RIG_EVENT,
                                         .thread = 1,
                                         .ticks = i / 2,
                                         .payload = i % 3 ? BYTES("payload\0\0") : BYTES("")});
    rig_record(&it, rig_process(&it, 1, 1, "App"), &from);
    for (size_t i = 0; i < NT_COUNT(ends); i++) {
        rig_release(&it, (int64_t)i * 5 + 4);
        rig_flush(&it);
        ends[i] = it.open.size;
    }
    for (size_t at = 0, flushes = 0; at <= it.open.size; at++) {
        flushes += at == ends[flushes];
        for (enum tail tail = NOTHING; tail < TAILS; tail++)
            CHECK(check_repair(&folder, nt_buf_span(&it.open), at, tail, &seed) >= flushes * 10);
    }
}

static size_t events_within(const stream *whole, size_t size) {
    size_t count = 0;

    while (count < whole->event_ends.count && whole->event_ends.items[count] <= size)
        count++;
    return count;
}

TEST(repair, any_file_loses_at_most_one_whole_block_of_events) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();

    for (uint64_t round = 0; round < SAMPLE_FORMS; round++) {
        NT_CLEANUP(sample_deinit) sample made;
        uint64_t seed = round;
        size_t safe = 0;

        sample_make(&made, round, 60);

        const stream *whole = &made.stream;
        const size_t *ends = whole->block_ends.items;
        for (size_t block = 1; block + 1 < whole->block_ends.count; block++) {
            if (events_within(whole, ends[block]) > events_within(whole, ends[block - 1]))
                safe = events_within(whole, ends[block - 1]);
            for (enum tail tail = NOTHING; tail < TAILS; tail++) {
                size_t at = ends[block] + (size_t)test_random(&seed, ends[block + 1] - ends[block]);

                CHECK(check_repair(&folder, nt_buf_span(&whole->bytes), at, tail, &seed) >= safe);
            }
        }
    }
}

TEST(repair, in_place_tells_the_last_time_and_can_be_repeated) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    NT_CLEANUP(stream_deinit) stream from = {.version = 6};
    NT_CLEANUP(nt_buf_deinit) nt_buf repaired = {0};
    nt_repair result;

    rig_stream_begin(&from);
    rig_add(&from, 1, 7 * NT_SECOND);
    stream_flush(&from);

    size_t sound = from.bytes.size;
    rig_add(&from, 1, 9 * NT_SECOND);
    stream_flush(&from);
    scratch_write(&folder, NAME, (nt_span){from.bytes.data, from.bytes.size - 1});
    from.bytes.size = sound;
    stream_end(&from);
    for (int again = 0; again < 2; again++) {
        CHECK_INT(nt_repair_in_place(folder.fd, NAME, &result, NULL), 0);
        CHECK_INT(result.intact, again);
        CHECK_INT(result.events, 1);
        CHECK_INT(result.last_utc, STREAM_UTC + 7 * NT_SECOND);
        nt_buf_clear(&repaired);
        scratch_read(&folder, NAME, &repaired);
        CHECK_BYTES(nt_buf_span(&repaired), nt_buf_span(&from.bytes));
    }
}

TEST(repair, in_place_leaves_alone_what_has_no_event_or_is_too_new) {
    const struct {
        nt_span contents;
        int status;
    } cases[] = {
        {BYTES(""), 0},
        {BYTES("\0\0\0\0\0\0\0\0"), 0},
        {BYTES("Nettrace\0\0\0\0\6\0\0\0\0\0\0\0"), 0},
        {BYTES("Nettrace\0\0\0\0\7\0\0\0\0\0\0\0"), -ENOTSUP},
    };
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    nt_repair result;

    CHECK_INT(nt_repair_in_place(folder.fd, NAME, &result, NULL), -ENOENT);
    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf after = {0};

        scratch_write(&folder, NAME, cases[i].contents);
        CHECK_INT(nt_repair_in_place(folder.fd, NAME, &result, NULL), cases[i].status);
        CHECK_INT(result.events, 0);
        scratch_read(&folder, NAME, &after);
        CHECK_BYTES(nt_buf_span(&after), cases[i].contents);
    }
}

TEST(repair, lack_of_memory_is_not_taken_for_damage) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    NT_CLEANUP(sample_deinit) sample made;
    nt_repair result;
    int r = -ENOMEM;

    sample_make(&made, 2, 30);
    scratch_write(&folder, NAME, (nt_span){made.stream.bytes.data, made.stream.bytes.size - 4});
    for (long successes = 0; r == -ENOMEM; successes++) {
        test_fail_allocation_after(successes);
        r = nt_repair_in_place(folder.fd, NAME, &result, NULL);
    }
    CHECK(r == 0 && !test_allocation_failed());
    CHECK_INT(result.events, 30);
}
