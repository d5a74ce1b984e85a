#include "tests/unit/lib/merge/rig.h"
#include "tests/unit/lib/nettrace/sample.h"
#include "tests/unit/test.h"

#define SOURCES 3

static int compare_times(const void *a, const void *b) {
    int64_t first = ((const sample_event *)a)->time;
    int64_t second = ((const sample_event *)b)->time;
    return (first > second) - (first < second);
}

/* Sends the sources a random piece each, and returns how far it is safe to release. */
static int64_t send_pieces(rig *it, sample made[SOURCES], uint64_t *seed) {
    int64_t least = NT_TIME_MAX;

    for (size_t i = 0; i < SOURCES; i++) {
        nt_source *source = it->sources.items[i];
        const nt_buf *bytes = &made[i].stream.bytes;
        size_t sent = (size_t)nt_source_count(source)->bytes;
        size_t size = (size_t)test_random(seed, 600);

        size = NT_MIN(size, bytes->size - sent);
        CHECK_INT(nt_source_feed(source, bytes->data + sent, size, &it->error), 0);
        if (sent + size < bytes->size)
            least = NT_MIN(least, nt_source_watermark(source));
    }
    return least;
}

static void check_file(const heard *file, const sample made[SOURCES], size_t seen[SOURCES]) {
    for (size_t i = 0; i < file->events.count; i++) {
        const heard_event *event = &file->events.items[i];
        size_t source = (size_t)event->pid - 1;

        if (event->metadata->known_provider != NT_PROVIDER_OTHER)
            continue;
        CHECK(source < SOURCES && seen[source] < made[source].events.count);

        const sample_event *expected = &made[source].events.items[seen[source]++];
        sample_check(expected, event);
        CHECK_INT(event->time, expected->time);
        CHECK(event->sorted && (event->tid == expected->wire.thread || event->tid > NT_ID_LIMIT));
    }
}

TEST(merger, every_event_and_loss_is_in_one_file_in_order) {
    for (uint64_t round = 0; round < UINT64_C(3) * SAMPLE_FORMS; round++) {
        NT_CLEANUP(rig_deinit) rig it;
        sample made[SOURCES];
        size_t seen[SOURCES] = {0};
        uint64_t seed = round;
        uint64_t lost = 0;

        rig_init(&it);
        for (size_t i = 0; i < SOURCES; i++) {
            sample_make(&made[i], round * SOURCES + i, 200);
            qsort(made[i].events.items, made[i].events.count, sizeof(sample_event), compare_times);
            rig_source(&it, (nt_source_options){.process = rig_process(&it, i + 1, 1, "App")});
            lost += made[i].lost;
        }
        for (int64_t until = 0; until < NT_TIME_MAX;) {
            until = send_pieces(&it, made, &seed);
            rig_release(&it, until);
            if (test_random(&seed, 2))
                rig_flush(&it);
            if (until < NT_TIME_MAX && (nt_composer_empty(it.composer) || test_random(&seed, 4)))
                continue;
            CHECK_INT(nt_composer_introduce(it.composer, it.processes.items[0]), 0);
            rig_rotate(&it, until);
            check_file(&it.last, made, seen);
            lost -= it.last.lost;
        }
        CHECK_INT(lost, 0);
        CHECK_INT(it.merger.queue.held, 0);
        for (size_t i = 0; i < SOURCES; i++) {
            CHECK_INT(seen[i], made[i].events.count);
            sample_deinit(&made[i]);
        }
    }
}

static nt_story story_of(const heard_event *event, nt_buf *texts) {
    nt_story story;

    CHECK_INT(nt_story_read(event->metadata, nt_buf_span(&event->payload), texts, &story), 1);
    return story;
}

TEST(merger, a_late_event_keeps_its_true_time_and_merging_sorts_it_back) {
    NT_CLEANUP(stream_deinit) stream busy = {0};
    NT_CLEANUP(stream_deinit) stream frozen = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf texts = {0};
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);
    rig_stream_begin(&busy);
    rig_stream_begin(&frozen);
    for (int64_t i = 1; i <= 60000; i++) /* several reads' worth in each file */
        stream_add(&busy, (stream_event){.metadata = RIG_EVENT,
                                         .thread = 1,
                                         .ticks = i * 10,
                                         .payload = BYTES("some bytes")});
    rig_add(&frozen, 2, 15);
    rig_record(&it, rig_process(&it, 1, 1, "Busy"), &busy);
    for (int64_t until = 10000; until <= 550000; until += 10000) {
        rig_release(&it, until);
        rig_flush(&it);
        if (until == 300000)
            rig_rotate(&it, until);
    }
    rig_record(&it, rig_process(&it, 2, 1, "Frozen"), &frozen);
    rig_rotate(&it, NT_TIME_MAX);

    const heard_event *late = heard_find(&it.last, RIG_APP, 1, 25000);
    CHECK_INT(late->pid, 2);
    CHECK_INT(late->time, 550000);
    CHECK_INT(late->true_time, 15);
    CHECK_INT(story_of(heard_find(&it.last, NT_NAME_NETTRACED, NT_STORY_LATE, 0), &texts).delay,
              549985);

    rig_merge(&it, it.files.items, 2);
    late = heard_find(&it.last, RIG_APP, 1, 1);
    CHECK(late->pid == 2 && late->time == 15 && !late->labels);
    CHECK_INT(heard_count(&it.last, RIG_APP, 1), 60001);
}

static nt_interval overlap(void *context, const nt_metadata *metadata) {
    return metadata->event_id == 1 ? *(nt_interval *)context : (nt_interval){0};
}

TEST(merger, sessions_share_threads_and_dropped_duplicates_are_no_loss) {
    NT_CLEANUP(stream_deinit) stream baseline = {0};
    NT_CLEANUP(stream_deinit) stream overlay = {0};
    NT_CLEANUP(rig_deinit) rig it;
    nt_interval duplicated = {20, NT_TIME_MAX};

    rig_init(&it);

    nt_process *process = rig_process(&it, 5, 1, "App");
    nt_source *source = rig_source(
        &it,
        (nt_source_options){.process = process, .context = &duplicated, .duplicated = overlap});
    rig_stream_begin(&baseline);
    rig_stream_begin(&overlay);
    rig_add(&overlay, 7, 10);
    stream_add(&baseline,
               (stream_event){.metadata = RIG_EVENT, .thread = 7, .ticks = 20, .lost = 3});
    rig_add(&overlay, 7, 21);
    rig_record(&it, process, &baseline);
    CHECK_INT(rig_send(&it, source, &overlay), 0);
    duplicated.until = 30;
    nt_source_revise(source);
    rig_add(&overlay, 7, 31);
    CHECK_INT(rig_send(&it, source, &overlay), 0);
    rig_rotate(&it, NT_TIME_MAX);

    CHECK_INT(nt_source_count(source)->duplicates, 1);
    CHECK_INT(it.last.lost, 3);
    CHECK_INT(heard_count(&it.last, RIG_APP, 1), 3);
    for (size_t i = 0; i < 3; i++)
        CHECK_INT(heard_find(&it.last, RIG_APP, 1, i)->tid, 7);
}

TEST(merger, a_live_stream_cannot_pose_as_another_process_or_as_the_recorder) {
    NT_CLEANUP(stream_deinit) stream liar = {.version = 6, .pid = 666};
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);

    nt_source *source =
        rig_source(&it, (nt_source_options){.process = rig_process(&it, 5, 1, "App")});
    rig_stream_begin(&liar);
    stream_thread(&liar, 1, BYTES("\2\11\3\1\4\7service\4Bank"));
    stream_define(&liar, (stream_type){.id = RIG_FREE_ID, .provider = "NETTRACED", .event_id = 2});
    rig_add(&liar, 1, 1);
    stream_add(&liar, (stream_event){.metadata = RIG_PROCESS_INFO,
                                     .thread = 1,
                                     .ticks = 2,
                                     .payload = BYTES("B\0\0\0")});
    stream_add(&liar, (stream_event){.metadata = RIG_FREE_ID, .thread = 1, .ticks = 3});
    CHECK_INT(rig_send(&it, source, &liar), -EPERM);
    rig_rotate(&it, NT_TIME_MAX);

    CHECK_INT(it.last.events.count, 2);
    CHECK_INT(heard_find(&it.last, RIG_APP, 1, 0)->pid, 5);
    CHECK_BYTES(heard_row_value(heard_find(&it.last, NT_NAME_EVENTPIPE, 1, 0), NT_ROW_SERVICE),
                BYTES("App"));
}

TEST(merger, an_incredible_time_ends_its_source_alone) {
    static const struct {
        int64_t time;
        const char *message;
    } cases[] = {{NT_HOUR, "in the future"}, {1, "before its session began"}};
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);
    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        NT_CLEANUP(stream_deinit) stream from = {0};
        nt_source *source =
            rig_source(&it, (nt_source_options){.process = rig_process(&it, i + 1, 1, "App")});

        nt_source_expect(source, (nt_interval){NT_SECOND, NT_MINUTE});
        rig_stream_begin(&from);
        rig_add(&from, 1, 2 * NT_SECOND);
        rig_add(&from, 2, cases[i].time);
        CHECK_INT(rig_send(&it, source, &from), -ERANGE);
        CHECK_CONTAINS(it.error.message, cases[i].message);
    }
    rig_rotate(&it, NT_TIME_MAX);
    CHECK_INT(heard_count(&it.last, RIG_APP, 1), 2);
}

TEST(merger, exception_messages_can_be_dropped) {
    NT_CLEANUP(stream_deinit) stream from = {0};
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);
    rig_stream_begin(&from);
    stream_add(&from, (stream_event){.metadata = RIG_EXCEPTION,
                                     .thread = 1,
                                     .payload = BYTES("T\0\0\0s\0e\0c\0\0\0rest")});
    stream_add(
        &from,
        (stream_event){.metadata = RIG_EXCEPTION, .thread = 1, .payload = BYTES("T\0\0\0s\0e\0c")});
    rig_source(&it, (nt_source_options){.process = rig_process(&it, 1, 1, "App"),
                                        .drop_exception_messages = true});
    CHECK_INT(rig_send(&it, it.sources.items[0], &from), 0);
    rig_rotate(&it, NT_TIME_MAX);
    CHECK_BYTES(nt_buf_span(&heard_find(&it.last, NT_NAME_RUNTIME, 80, 0)->payload),
                BYTES("T\0\0\0\0\0rest"));
    CHECK_BYTES(nt_buf_span(&heard_find(&it.last, NT_NAME_RUNTIME, 80, 1)->payload),
                BYTES("T\0\0\0\0\0"));
}

TEST(merger, stacks_that_only_the_queue_keeps_alive_count_towards_its_limit) {
    static const uint64_t frames[NT_LIMIT_FRAMES];
    NT_CLEANUP(stream_deinit) stream from = {0};
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);
    it.merger.options.memory_limit = 256 * NT_KIB;
    rig_stream_begin(&from);
    for (int i = 0; i < 30; i++) {
        stream_stack(&from, 1, frames, NT_COUNT(frames));
        stream_add(&from,
                   (stream_event){.metadata = RIG_EVENT, .thread = 1, .ticks = 5, .stack = 1});
        stream_sequence_point(&from, 5, 0);
    }
    rig_record(&it, rig_process(&it, 1, 1, "App"), &from);
    rig_release(&it, 0);
    CHECK(it.merger.forced >= 30 - 256 * NT_KIB / sizeof(frames) && !nt_merger_idle(&it.merger));
    rig_rotate(&it, NT_TIME_MAX);
    CHECK_INT(heard_count(&it.last, RIG_APP, 1), 30);
}

TEST(merger, files_with_other_clocks_and_pointer_sizes_line_up_by_utc) {
    NT_CLEANUP(stream_deinit) stream wide = {.version = 6, .ticks = NT_DAY};
    NT_CLEANUP(stream_deinit)
    stream narrow = {
        .pointer_size = 4, .frequency = 1000, .ticks = 50, .utc = STREAM_UTC + NT_SECOND};
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);
    rig_stream_begin(&wide);
    rig_add(&wide, 1, NT_DAY + 1200 * NT_MILLISECOND);
    rig_add(&wide, 1, NT_DAY + 1400 * NT_MILLISECOND);
    stream_end(&wide);
    rig_stream_begin(&narrow);
    stream_stack(&narrow, 1, &(uint64_t){0xfedcba98}, 1);
    stream_add(&narrow, (stream_event){.metadata = RIG_EXCEPTION,
                                       .thread = 1,
                                       .ticks = 350,
                                       .stack = 1,
                                       .payload = BYTES("\0\0\0\0ADDRrsltflid")});
    stream_end(&narrow);
    rig_merge(&it, (nt_buf[]){narrow.bytes, wide.bytes}, 2);

    const heard_event *event = heard_find(&it.last, NT_NAME_RUNTIME, 80, 0);
    CHECK(heard_find(&it.last, RIG_APP, 1, 0) < event &&
          event < heard_find(&it.last, RIG_APP, 1, 1));
    CHECK_INT(nt_clock_to_utc(it.last.header.clock, event->time),
              STREAM_UTC + 1300 * NT_MILLISECOND);
    CHECK_INT(it.last.header.pointer_size, 8);
    CHECK_INT(event->stack->frames[0], 0xfedcba98);
    CHECK_BYTES(nt_buf_span(&event->payload), BYTES("\0\0\0\0ADDR\0\0\0\0rsltflid"));
    CHECK(event->pid != heard_find(&it.last, RIG_APP, 1, 0)->pid); /* both say 100 */
}

TEST(merger, the_largest_count_of_processors_stays) {
    NT_CLEANUP(stream_deinit) stream few = {.pointer_size = 4};
    NT_CLEANUP(stream_deinit) stream many = {.utc = STREAM_UTC + NT_SECOND};
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);
    rig_stream_begin(&few);
    rig_stream_begin(&many);
    rig_add(&few, 1, 1);
    stream_end(&few);
    stream_end(&many);
    rig_merge(&it, (nt_buf[]){few.bytes, many.bytes}, 2);
    CHECK_TEXT(nt_header_get(&it.last.header, NT_KEY_PROCESSORS), "8");
}

TEST(story, each_file_repeats_what_stands_and_a_merge_tells_it_once) {
    static const struct {
        nt_story story;
        size_t attaches, sessions, sheds; /* in the file that it falls in */
    } steps[] = {
        {{.kind = NT_STORY_ATTACH, .service = "Shop"}, 1, 0, 0},
        {{.kind = NT_STORY_SESSION_START, .session = "exceptions", .since = 1}, 1, 1, 0},
        {{.kind = NT_STORY_SHED, .session = "exceptions"}, 1, 1, 1},
        {{.kind = NT_STORY_USAGE, .rss = 1}, 1, 0, 1},
        {{.kind = NT_STORY_SESSION_START, .session = "exceptions", .since = 2}, 1, 1, 1},
        {{.kind = NT_STORY_SESSION_STOP, .session = "exceptions"}, 1, 1, 0},
        {{.kind = NT_STORY_DETACH, .reason = "asked"}, 1, 0, 0},
        {{.kind = NT_STORY_EXIT, .reason = NT_EXIT_KILLED}, 0, 0, 0},
    };
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);

    nt_process *process = rig_process(&it, 5, 1, "Shop");
    for (size_t i = 0; i < NT_COUNT(steps); i++) {
        rig_tell(&it, process, (int64_t)i * 10 + 5, steps[i].story);
        rig_rotate(&it, (int64_t)i * 10 + 10);
        CHECK_INT(heard_count(&it.last, NT_NAME_EVENTPIPE, 1), 1);
        CHECK_INT(heard_count(&it.last, NT_NAME_NETTRACED, NT_STORY_ATTACH), steps[i].attaches);
        CHECK_INT(heard_count(&it.last, NT_NAME_NETTRACED, NT_STORY_SESSION_START),
                  steps[i].sessions);
        CHECK_INT(heard_count(&it.last, NT_NAME_NETTRACED, NT_STORY_SHED), steps[i].sheds);
    }
    rig_merge(&it, it.files.items, NT_COUNT(steps));
    CHECK_INT(it.last.events.count, 1 + NT_COUNT(steps));
    for (size_t i = 0; i < NT_COUNT(steps); i++) {
        const heard_event *event = heard_find(&it.last, NT_NAME_NETTRACED, 0, i);

        CHECK_INT(event->metadata->event_id, steps[i].story.kind);
        CHECK_INT(event->pid, 5);
    }
}

TEST(story, every_kind_reads_back_as_it_was_written) {
    nt_story told = {
        .service = "\xc3\x96l", .session = "s", .reason = "r", .count = 3, .throttled = -1};
    NT_CLEANUP(nt_buf_deinit) nt_buf texts = {0};

    for (told.kind = NT_STORY_ATTACH; told.kind < NT_STORY_KINDS; told.kind++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf first = {0};
        NT_CLEANUP(nt_buf_deinit) nt_buf second = {0};
        nt_metadata *metadata = nt_story_metadata(told.kind);
        nt_story read;

        nt_story_write(&first, &told);
        CHECK_INT(nt_story_read(metadata, nt_buf_span(&first), &texts, &read), 1);
        nt_story_write(&second, &read);
        CHECK_BYTES(nt_buf_span(&second), nt_buf_span(&first));
        CHECK_TEXT(read.service, told.kind == NT_STORY_ATTACH ? told.service : "");
        CHECK_INT(read.throttled, told.kind == NT_STORY_USAGE ? -1 : 0);
        CHECK_INT(nt_story_read(metadata, (nt_span){first.data, first.size - 1}, &texts, &read), 0);
        nt_metadata_unref(metadata);
    }
}
