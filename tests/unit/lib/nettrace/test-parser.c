#include <stdio.h>

#include "tests/unit/lib/nettrace/sample.h"
#include "tests/unit/test.h"

static void check_prefix(const sample *made, const heard *parsed, size_t count) {
    CHECK(parsed->events.count >= count);
    for (size_t i = 0; i < count; i++) {
        const sample_event *expected = &made->events.items[i];
        const heard_event *actual = &parsed->events.items[i];

        sample_check(expected, actual);
        CHECK_INT(actual->pid, made->stream.pid);
        CHECK_INT(actual->tid, expected->wire.thread);
        CHECK_INT(actual->capture, expected->wire.capture);
        CHECK_INT(actual->sorted, expected->wire.sorted);
    }
}

static size_t events_within(const sample *made, size_t size) {
    size_t count = 0;

    while (count < made->events.count && made->stream.event_ends.items[count] <= size)
        count++;
    return count;
}

static uint64_t offset_of(const nt_error *error) {
    CHECK_INT(strncmp(error->message, "offset ", 7), 0);
    return strtoull(error->message + 7, NULL, 10);
}

static void begin(stream *out) {
    stream_begin(out);
    stream_define(out, (stream_type){.id = 1, .provider = "P", .event_id = 5, .level = 4});
}

static int parse(heard *parsed, stream *out) {
    stream_end(out);
    return heard_parse(parsed, nt_buf_span(&out->bytes), NULL);
}

TEST(parser, any_chunking_gives_back_what_went_in) {
    NT_CLEANUP(heard_deinit) heard parsed = {.options.strict = true};

    for (uint64_t seed = 0; seed < UINT64_C(10) * SAMPLE_FORMS; seed++) {
        NT_CLEANUP(sample_deinit) sample made;
        uint64_t chunks = seed;

        sample_make(&made, seed, 150);
        heard_valid(&parsed, nt_buf_span(&made.stream.bytes));
        for (int round = 0; round < 3; round++) {
            CHECK_INT(heard_parse(&parsed, nt_buf_span(&made.stream.bytes), &chunks), 0);
            CHECK_INT(parsed.events.count, made.events.count);
            CHECK_INT(parsed.lost, made.lost);
            check_prefix(&made, &parsed, made.events.count);
        }
        CHECK_INT(parsed.header.pointer_size, made.stream.pointer_size);
        CHECK_INT(parsed.header.clock.utc, STREAM_UTC);
    }
}

TEST(parser, any_truncation_gives_the_whole_events_before_it) {
    NT_CLEANUP(heard_deinit) heard parsed = {.options.strict = true};

    for (uint64_t seed = 0; seed < SAMPLE_FORMS; seed++) {
        NT_CLEANUP(sample_deinit) sample made;
        uint64_t chunks = seed;

        sample_make(&made, seed, 12);
        for (size_t size = 0; size < made.stream.bytes.size; size++) {
            CHECK_INT(heard_parse(&parsed, (nt_span){made.stream.bytes.data, size}, &chunks),
                      -ENODATA);
            CHECK_INT(offset_of(&parsed.error), size);
            CHECK_INT(parsed.events.count, events_within(&made, size));
            check_prefix(&made, &parsed, parsed.events.count);
        }
    }
}

TEST(parser, damage_names_an_offset_and_keeps_the_blocks_before_it) {
    NT_CLEANUP(heard_deinit) heard whole = {0};
    NT_CLEANUP(heard_deinit) heard pieces = {0};
    size_t refused = 0;

    for (uint64_t seed = 0; seed < UINT64_C(100) * SAMPLE_FORMS; seed++) {
        NT_CLEANUP(sample_deinit) sample made;
        uint64_t state = seed;
        size_t block_start = 0;

        sample_make(&made, seed, 25);

        size_t at = (size_t)test_random(&state, made.stream.bytes.size);
        made.stream.bytes.data[at] ^= (uint8_t)(1 + test_random(&state, 255));
        for (size_t i = 0; i < made.stream.block_ends.count; i++)
            if (made.stream.block_ends.items[i] <= at)
                block_start = made.stream.block_ends.items[i];

        int r = heard_parse(&whole, nt_buf_span(&made.stream.bytes), NULL);
        check_prefix(&made, &whole, events_within(&made, block_start));
        CHECK_INT(heard_parse(&pieces, nt_buf_span(&made.stream.bytes), &state), r);
        CHECK_INT(pieces.events.count, whole.events.count);
        if (r < 0) {
            CHECK(offset_of(&whole.error) >= block_start);
            CHECK_TEXT(pieces.error.message, whole.error.message);
            refused++;
        }
    }
    CHECK(refused > 100);
}

TEST(parser, names_the_event_that_refers_to_nothing) {
    static const struct {
        stream_event event;
        const char *message;
    } cases[] = {
        {{.metadata = 9, .thread = 1}, "metadata id 9 is not defined"},
        {{.metadata = 1, .thread = 1, .labels = 3}, "label list 3 is not defined"},
        {{.metadata = 1, .thread = 1, .stack = 4}, "stack id 4 is not defined"},
    };
    NT_CLEANUP(heard_deinit) heard parsed = {.options.strict = true};

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        NT_CLEANUP(stream_deinit) stream out = {.version = 6};

        begin(&out);
        stream_add(&out, (stream_event){.metadata = 1, .thread = 1});
        stream_add(&out, cases[i].event);
        CHECK_INT(parse(&parsed, &out), -EBADMSG);
        CHECK_CONTAINS(parsed.error.message, cases[i].message);
        CHECK_INT(offset_of(&parsed.error), out.event_ends.items[0]);
        CHECK_INT(parsed.events.count, 1);
    }
}

TEST(parser, zeros_in_a_block_are_not_events) {
    NT_CLEANUP(heard_deinit) heard parsed = {0};

    for (unsigned version = 5; version <= 6; version++) {
        NT_CLEANUP(stream_deinit) stream out = {.version = version};

        begin(&out);
        for (int64_t i = 1; i <= 100; i++)
            stream_add(&out, (stream_event){
                                 .metadata = 1, .thread = 1, .ticks = i, .payload = BYTES("ab")});
        stream_flush(&out);

        size_t from = out.event_ends.items[9] - 1;
        memset(out.bytes.data + from, 0, out.event_ends.items[99] - from);
        CHECK_INT(parse(&parsed, &out), -EBADMSG);
        CHECK_CONTAINS(parsed.error.message, "zeros");
        CHECK_INT(parsed.events.count, 9);
    }
}

TEST(parser, equal_events_in_one_tick_are_no_damage) {
    NT_CLEANUP(stream_deinit) stream out = {.version = 4};
    NT_CLEANUP(heard_deinit) heard parsed = {0};

    begin(&out);
    for (int i = 0; i < 5; i++)
        stream_add(&out, (stream_event){.metadata = 1, .thread = 1, .ticks = 9, .sorted = i == 0});
    CHECK_INT(parse(&parsed, &out), 0);
    CHECK_INT(parsed.events.count, 5);
}

TEST(parser, refuses_other_formats_and_newer_majors_but_not_minors) {
    NT_CLEANUP(stream_deinit) stream out = {.version = 6};
    NT_CLEANUP(heard_deinit) heard parsed = {0};

    CHECK_INT(heard_parse(&parsed, BYTES("No"), NULL), -EBADMSG);
    begin(&out);
    out.bytes.data[16] = 3;
    CHECK_INT(parse(&parsed, &out), 0);
    CHECK_INT(parse(&parsed, &out), -EBADMSG);
    CHECK_CONTAINS(parsed.error.message, "bytes follow the end");
    out.bytes.data[12] = 7;
    CHECK_INT(parse(&parsed, &out), -ENOTSUP);
}

TEST(parser, reads_every_label) {
    NT_CLEANUP(stream_deinit) stream out = {.version = 6, .frequency = 1000};
    NT_CLEANUP(heard_deinit) heard parsed = {0};
    const nt_span others = BYTES("\3trace-id-16bytes\4span-id8\5\1k\1v\6\1n\3");
    NT_CLEANUP(nt_buf_deinit) nt_buf list = {0};

    nt_buf_put_span(&list, BYTES("\1activity-16bytes\2related--16bytes"));
    nt_buf_put_span(&list, others);
    nt_buf_put_span(&list, BYTES("\6\22original_timestamp\16\7\1\10\xff\0\0\0\0\0\0\0\11\2\x8a\3"));
    begin(&out);
    stream_add(&out, (stream_event){.metadata = 1,
                                    .thread = 1,
                                    .ticks = 9,
                                    .labels = stream_labels(&out, nt_buf_span(&list))});
    stream_add(&out, (stream_event){.metadata = 1, .thread = 1, .ticks = 10});
    CHECK_INT(parse(&parsed, &out), 0);

    const heard_event *event = heard_find(&parsed, "P", 5, 0);
    CHECK_INT(memcmp(&event->labels->activity, "activity-16bytes", NT_GUID_SIZE), 0);
    CHECK_INT(memcmp(&event->labels->related_activity, "related--16bytes", NT_GUID_SIZE), 0);
    CHECK_BYTES(nt_buf_span(&event->labels->others), others);
    CHECK_INT(event->time, 9 * NT_MILLISECOND);
    CHECK_INT(event->true_time, 7 * NT_MILLISECOND);
    CHECK_INT(event->metadata->opcode, 1);
    CHECK_INT(event->metadata->keywords, 0xff);
    CHECK_INT(event->metadata->level, 2);
    CHECK_INT(event->metadata->version, 3);
    CHECK_INT(heard_find(&parsed, "P", 5, 1)->metadata->level, 4);
}

TEST(parser, lists_of_only_ids_mix_with_others_and_are_defined_once) {
    NT_CLEANUP(stream_deinit) stream out = {.version = 6};
    NT_CLEANUP(heard_deinit) heard parsed = {0};
    static const uint32_t used[] = {3, 1, 2, 1, 3};

    begin(&out);
    stream_labels(&out, BYTES("\201first---activity"));
    stream_labels(&out, BYTES("\1second--activity\204span-id8"));
    stream_labels(&out, BYTES("\1third---activity\202related--16bytes"));
    for (size_t i = 0; i < NT_COUNT(used); i++)
        stream_add(&out, (stream_event){.metadata = 1, .thread = 1, .labels = used[i]});
    stream_flush(&out);
    out.last_labels = 0;
    stream_labels(&out, BYTES("\201fourth--activity"));
    CHECK_INT(parse(&parsed, &out), -EBADMSG);
    CHECK_CONTAINS(parsed.error.message, "label list 1 is defined twice");
    CHECK_INT(parsed.events.count, NT_COUNT(used));
    for (size_t i = 0; i < NT_COUNT(used); i++) {
        const nt_event_labels *labels = parsed.events.items[i].labels;

        CHECK_INT(labels->activity.bytes[0], "fst"[used[i] - 1]);
        CHECK_INT(labels->others.size > 0, used[i] == 2);
        CHECK_INT(labels->related_activity.bytes[0], used[i] == 3 ? 'r' : 0);
    }
}

TEST(parser, reads_thread_rows_and_their_removal) {
    NT_CLEANUP(stream_deinit) stream out = {.version = 6};
    NT_CLEANUP(heard_deinit) heard parsed = {0};

    begin(&out);
    stream_thread(&out, 1, BYTES("\1\4main\2\52\3\53\4\1k\1v\143future"));
    stream_add(&out, (stream_event){.metadata = 1, .thread = 1});
    stream_flush(&out);
    stream_block(&out, NT_BLOCK_REMOVE_THREAD, BYTES("\1\6"));
    stream_add(&out, (stream_event){.metadata = 1, .thread = 1});
    CHECK_INT(parse(&parsed, &out), -EBADMSG);
    CHECK_CONTAINS(parsed.error.message, "thread index 1 is not defined");
    CHECK_INT(parsed.lost, 5);

    const heard_event *event = heard_find(&parsed, "P", 5, 0);
    CHECK_INT(event->pid, 42);
    CHECK_INT(event->tid, 43);
    CHECK_BYTES(heard_row_value(event, NULL), BYTES("main"));
    CHECK_BYTES(heard_row_value(event, "k"), BYTES("v"));
}

TEST(parser, counts_loss_across_a_wrap_but_none_for_a_reused_thread_id) {
    NT_CLEANUP(stream_deinit) stream out = {.version = 4};
    NT_CLEANUP(heard_deinit) heard parsed = {0};

    begin(&out);
    for (int64_t i = 1; i <= 3; i++)
        stream_add(&out,
                   (stream_event){.metadata = 1, .thread = 1, .ticks = i, .lost = 2000000000});
    stream_add(&out, (stream_event){.metadata = 1, .thread = 2, .ticks = 4, .lost = 9});
    nt_map_remove(&out.sequences, 2);
    stream_add(&out, (stream_event){.metadata = 1, .thread = 2, .ticks = 5});
    CHECK_INT(parse(&parsed, &out), 0);
    CHECK_INT(parsed.lost, INT64_C(6000000009));
}

TEST(parser, forgets_the_threads_that_have_exited_before_v6) {
    NT_CLEANUP(stream_deinit) stream out = {.version = 4};
    NT_CLEANUP(heard_deinit) heard parsed = {.options.memory_limit = 16 * NT_KIB};

    begin(&out);
    for (uint64_t thread = 1; thread <= 1000; thread++) {
        stream_add(&out, (stream_event){.metadata = 1, .thread = thread, .ticks = (int64_t)thread});
        stream_sequence_point(&out, (int64_t)thread, 0);
        nt_map_remove(&out.sequences, thread);
    }
    CHECK_INT(parse(&parsed, &out), 0);
    CHECK_INT(parsed.threads_ended, 999);
    CHECK_INT(parsed.lost, 0);
}

static void endless_metadata(stream *out) {
    for (uint32_t id = 2; id < 1000; id++)
        stream_define(out, (stream_type){.id = id, .provider = "P"});
}

static void endless_stacks(stream *out) {
    for (uint32_t id = 1; id < 2000; id++)
        stream_stack(out, id, &(uint64_t){id}, 1);
}

static void endless_threads(stream *out) {
    for (uint64_t thread = 1; thread < 1000; thread++)
        stream_add(out, (stream_event){.metadata = 1, .thread = thread});
}

static const uint64_t zeros[NT_MIB / 8 + 1];

static void deep_stack(stream *out) {
    stream_stack(out, 1, zeros, NT_LIMIT_FRAMES + 1);
}

static void large_payload(stream *out) {
    stream_add(out, (stream_event){.metadata = 1,
                                   .thread = 1,
                                   .payload = {(const uint8_t *)zeros, NT_MIB + 1}});
}

static void large_block(stream *out) {
    for (int i = 0; i < 3; i++)
        stream_add(out, (stream_event){.metadata = 1,
                                       .thread = 1,
                                       .payload = {(const uint8_t *)zeros, NT_MIB}});
}

static void long_name(stream *out) {
    char name[NT_LIMIT_NAME + 2] = {0};

    stream_define(out, (stream_type){.id = 2, .provider = memset(name, 'a', sizeof(name) - 1)});
}

static void deep_layout(stream *out) {
    nt_field fields[NT_LIMIT_NESTING + 2];

    for (size_t i = 0; i < NT_COUNT(fields); i++)
        fields[i] = (nt_field){"f", NT_TYPE_OBJECT, 0, {fields + i + 1, i + 1 < NT_COUNT(fields)}};
    stream_define(out, (stream_type){.id = 2, .provider = "P", .fields = {fields, 1}});
}

TEST(parser, refuses_what_is_past_a_limit) {
    static void (*const excesses[])(stream *) = {endless_metadata, endless_stacks, endless_threads,
                                                 deep_stack,       large_payload,  large_block,
                                                 long_name,        deep_layout};
    NT_CLEANUP(heard_deinit)
    heard parsed = {.options = {.memory_limit = 64 * NT_KIB, .event_block_limit = 2 * NT_MIB}};

    for (size_t i = 0; i < 3 * NT_COUNT(excesses); i++) {
        NT_CLEANUP(stream_deinit) stream out = {.version = 4 + (unsigned)(i % 3)};

        begin(&out);
        excesses[i / 3](&out);
        CHECK_INT(parse(&parsed, &out), -E2BIG);
        CHECK_CONTAINS(parsed.error.message, "limit");
    }
}

TEST(parser, survives_the_failure_of_any_allocation) {
    NT_CLEANUP(heard_deinit) heard parsed = {0};

    for (uint64_t seed = 0; seed < 6; seed++) {
        NT_CLEANUP(sample_deinit) sample made;

        sample_make(&made, seed, 40);
        for (long successes = 0;; successes++) {
            test_fail_allocation_after(successes);

            int r = heard_parse(&parsed, nt_buf_span(&made.stream.bytes), &(uint64_t){seed});
            bool failed = test_allocation_failed();
            test_fail_allocation_after(-1);
            CHECK_INT(r, failed ? -ENOMEM : 0);
            if (!failed)
                break;
            CHECK_TEXT(parsed.error.message, "out of memory");
        }
    }
}

static bool is_odd_type(const nt_metadata *metadata) {
    return metadata->event_id / 100 % 2;
}

TEST(parser, picked_events_are_those_of_a_whole_parse_less_their_stacks) {
    NT_CLEANUP(heard_deinit) heard parsed = {.options.picks = is_odd_type};

    for (uint64_t seed = 0; seed < UINT64_C(10) * SAMPLE_FORMS; seed++) {
        NT_CLEANUP(sample_deinit) sample made;
        uint64_t chunks = seed;
        size_t picked = 0;

        sample_make(&made, seed, 150);
        CHECK_INT(heard_parse(&parsed, nt_buf_span(&made.stream.bytes), &chunks), 0);
        for (size_t i = 0; i < made.events.count; i++) {
            sample_event expected = made.events.items[i];

            if (!is_odd_type(&(nt_metadata){.event_id = expected.wire.metadata + 1}))
                continue;
            CHECK(picked < parsed.events.count);

            const heard_event *actual = &parsed.events.items[picked++];
            expected.frame_count = 0;
            sample_check(&expected, actual);
            CHECK_INT(actual->tid, expected.wire.thread);
            CHECK_INT(actual->capture, expected.wire.capture);
        }
        CHECK(picked > 0 && picked < made.events.count);
        CHECK_INT(parsed.events.count, picked);
        CHECK_INT(parsed.lost, 0);
    }
}
