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
        nt_stream_source *source = it->sources.items[i];
        const nt_buf *bytes = &made[i].stream.bytes;
        size_t sent = (size_t)nt_stream_source_base(source)->bytes;
        size_t size = (size_t)test_random(seed, 600);

        size = NT_MIN(size, bytes->size - sent);
        CHECK_INT(nt_stream_source_feed(source, bytes->data + sent, size, &it->error), 0);
        if (sent + size < bytes->size)
            least = NT_MIN(least, nt_stream_source_base(source)->watermark);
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
            rig_source(&it,
                       (nt_stream_source_options){.process = rig_process(&it, i + 1, 1, "App")});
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

static nt_recorder_event recorder_event_of(const heard_event *found, nt_buf *texts) {
    nt_recorder_event event;

    CHECK_INT(nt_recorder_event_read(found->metadata, nt_buf_span(&found->payload), texts, &event),
              1);
    return event;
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
    CHECK_INT(
        recorder_event_of(heard_find(&it.last, NT_NAME_NETTRACED, NT_RECORDER_LATE, 0), &texts)
            .delay,
        549985);

    rig_merge(&it, it.files.items, 2);
    late = heard_find(&it.last, RIG_APP, 1, 1);
    CHECK(late->pid == 2 && late->time == 15 && !late->labels);
    CHECK_INT(heard_count(&it.last, RIG_APP, 1), 60001);
}

/* Plays a sampler, which makes events with stacks for the threads of several processes. */
TEST(merger, a_source_without_a_stream_is_merged_and_counted_like_any_other) {
    NT_CLEANUP(stream_deinit) stream events = {0};
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);

    nt_process *processes[] = {rig_process(&it, 5, 1, "App"), rig_process(&it, 6, 1, "Other")};
    nt_source sampler = nt_merger_source(&it.merger);
    nt_metadata *type = nt_metadata_new("Sampler", 1, "Sample", (nt_fields){0});
    rig_stream_begin(&events);
    rig_add(&events, 50, 15);
    rig_record(&it, processes[0], &events);
    for (size_t i = 0; i < 4; i++) {
        nt_thread *thread = nt_process_thread(processes[i % 2], 50 + i % 2);
        nt_record record = {.time = 10 + 10 * (int64_t)i, .metadata = type};

        record.thread = record.capture = thread;
        record.stack = nt_stack_new(1);
        CHECK(thread && record.stack);
        record.stack->frames[0] = 0x1000 + i;
        CHECK_INT(nt_source_push(&sampler, &record), 0);
        CHECK_INT(nt_source_lose(&sampler, thread, record.time, 2), 0);
        nt_stack_unref(record.stack);
        nt_thread_unref(thread);
    }
    nt_metadata_unref(type);
    nt_source_promise(&sampler, 25);
    nt_source_promise(&sampler, 20);
    CHECK(sampler.watermark == 25 && sampler.events == 4 && sampler.lost == 8);

    rig_rotate(&it, sampler.watermark);
    CHECK(heard_count(&it.last, "Sampler", 1) == 2 && it.last.lost == 4);

    const heard_event *parsed = heard_find(&it.last, RIG_APP, 1, 0);
    const heard_event *first = heard_find(&it.last, "Sampler", 1, 0);
    const heard_event *second = heard_find(&it.last, "Sampler", 1, 1);
    CHECK(first < parsed && parsed < second);
    CHECK(first->pid == 5 && first->tid == parsed->tid && first->stack->frames[0] == 0x1000);
    CHECK(second->pid == 6 && second->tid == 51 && second->stack->frames[0] == 0x1001);
    rig_rotate(&it, NT_TIME_MAX);
    CHECK(heard_count(&it.last, "Sampler", 1) == 2 && it.last.lost == 4);
}

static nt_handling overlap(void *context, const nt_metadata *metadata) {
    if (metadata->event_id != 1)
        return (nt_handling){0};
    return (nt_handling){.duplicated = {{5, 6}, *(nt_interval *)context}};
}

TEST(merger, sessions_share_threads_and_dropped_duplicates_are_no_loss) {
    NT_CLEANUP(stream_deinit) stream baseline = {0};
    NT_CLEANUP(stream_deinit) stream overlay = {0};
    NT_CLEANUP(rig_deinit) rig it;
    nt_interval duplicated = {20, NT_TIME_MAX};

    rig_init(&it);

    nt_process *process = rig_process(&it, 5, 1, "App");
    nt_stream_source *source =
        rig_source(&it, (nt_stream_source_options){
                            .process = process, .context = &duplicated, .classify = overlap});
    rig_stream_begin(&baseline);
    rig_stream_begin(&overlay);
    rig_add(&overlay, 7, 5);
    rig_add(&overlay, 7, 10);
    stream_add(&baseline,
               (stream_event){.metadata = RIG_EVENT, .thread = 7, .ticks = 20, .lost = 3});
    rig_add(&overlay, 7, 21);
    rig_record(&it, process, &baseline);
    CHECK_INT(rig_send(&it, source, &overlay), 0);
    duplicated.until = 30;
    nt_stream_source_revise(source, false, (nt_request_privacy){0});
    rig_add(&overlay, 7, 31);
    CHECK_INT(rig_send(&it, source, &overlay), 0);
    rig_rotate(&it, NT_TIME_MAX);

    CHECK_INT(nt_stream_source_base(source)->events, 2);
    CHECK_INT(it.last.lost, 3);
    CHECK_INT(heard_count(&it.last, RIG_APP, 1), 3);
    for (size_t i = 0; i < 3; i++)
        CHECK_INT(heard_find(&it.last, RIG_APP, 1, i)->tid, 7);
}

TEST(merger, a_live_stream_cannot_pose_as_another_process_or_as_the_recorder) {
    NT_CLEANUP(stream_deinit) stream liar = {.version = 6, .pid = 666};
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);

    nt_stream_source *source =
        rig_source(&it, (nt_stream_source_options){.process = rig_process(&it, 5, 1, "App")});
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
        nt_stream_source *source = rig_source(
            &it, (nt_stream_source_options){.process = rig_process(&it, i + 1, 1, "App")});

        nt_stream_source_expect(source, (nt_interval){NT_SECOND, NT_MINUTE});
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
    rig_source(&it, (nt_stream_source_options){.process = rig_process(&it, 1, 1, "App"),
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

TEST(event, each_file_repeats_what_stands_and_a_merge_tells_it_once) {
    static const struct {
        nt_recorder_event event;
        size_t attaches, sessions, sheds; /* in the file that it falls in */
    } steps[] = {
        {{.kind = NT_RECORDER_ATTACH, .labels[NT_PROCESS_SERVICE] = "Shop"}, 1, 0, 0},
        {{.kind = NT_RECORDER_SESSION_START, .session = "exceptions", .since = 1}, 1, 1, 0},
        {{.kind = NT_RECORDER_SHED, .session = "exceptions"}, 1, 1, 1},
        {{.kind = NT_RECORDER_USAGE, .rss = 1}, 1, 0, 1},
        {{.kind = NT_RECORDER_SESSION_START, .session = "exceptions", .since = 2}, 1, 1, 1},
        {{.kind = NT_RECORDER_SESSION_STOP, .session = "exceptions"}, 1, 1, 0},
        {{.kind = NT_RECORDER_DETACH, .reason = "asked"}, 1, 0, 0},
        {{.kind = NT_RECORDER_EXIT, .reason = NT_EXIT_KILLED}, 0, 0, 0},
    };
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);

    nt_process *process = rig_process(&it, 5, 1, "Shop");
    for (size_t i = 0; i < NT_COUNT(steps); i++) {
        rig_emit(&it, process, (int64_t)i * 10 + 5, steps[i].event);
        rig_rotate(&it, (int64_t)i * 10 + 10);
        CHECK_INT(heard_count(&it.last, NT_NAME_EVENTPIPE, 1), 1);
        CHECK_INT(heard_count(&it.last, NT_NAME_NETTRACED, NT_RECORDER_ATTACH), steps[i].attaches);
        CHECK_INT(heard_count(&it.last, NT_NAME_NETTRACED, NT_RECORDER_SESSION_START),
                  steps[i].sessions);
        CHECK_INT(heard_count(&it.last, NT_NAME_NETTRACED, NT_RECORDER_SHED), steps[i].sheds);
    }
    rig_merge(&it, it.files.items, NT_COUNT(steps));
    CHECK_INT(it.last.events.count, 1 + NT_COUNT(steps));
    for (size_t i = 0; i < NT_COUNT(steps); i++) {
        const heard_event *event = heard_find(&it.last, NT_NAME_NETTRACED, 0, i);

        CHECK_INT(event->metadata->event_id, steps[i].event.kind);
        CHECK_INT(event->pid, 5);
    }
}

TEST(event, new_labels_change_the_attach_that_files_repeat_and_end_no_session) {
    NT_CLEANUP(nt_buf_deinit) nt_buf texts = {0};
    NT_CLEANUP(rig_deinit) rig it;
    nt_recorder_event event = {NT_RECORDER_ATTACH,
                               {[NT_PROCESS_SERVICE] = "Shop", [NT_PROCESS_UNIT] = "a.service"},
                               .since = 3};

    rig_init(&it);

    nt_process *process = rig_process(&it, 5, 1, "Shop");
    rig_emit(&it, process, 3, event);
    rig_emit(&it, process, 4,
             (nt_recorder_event){NT_RECORDER_SESSION_START, .session = "baseline"});
    event.kind = NT_RECORDER_RELABEL;
    event.labels[NT_PROCESS_SERVICE] = "checkout";
    rig_emit(&it, process, 5, event);
    rig_rotate(&it, 10);
    CHECK_TEXT(nt_process_name(process), "checkout");
    CHECK_INT(process->active_states.count, 2);

    const nt_active_state *attach = &process->active_states.items[0];
    CHECK_INT(
        nt_recorder_event_read(attach->metadata, nt_buf_span(&attach->payload), &texts, &event), 1);
    CHECK_TEXT(event.labels[NT_PROCESS_SERVICE], "checkout");
    CHECK_TEXT(event.labels[NT_PROCESS_UNIT], "a.service");
    CHECK_INT(event.since, 3);

    rig_emit(&it, process, 15, (nt_recorder_event){.kind = NT_RECORDER_USAGE});
    rig_rotate(&it, 20);
    CHECK_INT(heard_count(&it.last, NT_NAME_NETTRACED, NT_RECORDER_RELABEL), 0);
    rig_merge(&it, it.files.items, 2);
    CHECK_INT(heard_count(&it.last, NT_NAME_NETTRACED, NT_RECORDER_ATTACH), 1);
    CHECK_INT(heard_count(&it.last, NT_NAME_NETTRACED, NT_RECORDER_SESSION_START), 1);
}

TEST(event, every_kind_reads_back_as_it_was_written) {
    nt_recorder_event event = {.labels[NT_PROCESS_SERVICE] = "\xc3\x96l",
                               .session = "s",
                               .reason = "r",
                               .count = 3,
                               .throttled = -1};
    NT_CLEANUP(nt_buf_deinit) nt_buf texts = {0};

    for (event.kind = NT_RECORDER_ATTACH; event.kind < NT_RECORDER_KINDS; event.kind++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf first = {0};
        NT_CLEANUP(nt_buf_deinit) nt_buf second = {0};
        nt_metadata *metadata = nt_recorder_event_metadata(event.kind);
        nt_recorder_event read;

        nt_recorder_event_write(&first, &event);
        CHECK_INT(nt_recorder_event_read(metadata, nt_buf_span(&first), &texts, &read), 1);
        nt_recorder_event_write(&second, &read);
        CHECK_BYTES(nt_buf_span(&second), nt_buf_span(&first));
        CHECK_TEXT(read.labels[NT_PROCESS_SERVICE],
                   event.kind == NT_RECORDER_ATTACH || event.kind == NT_RECORDER_RELABEL
                       ? event.labels[NT_PROCESS_SERVICE]
                       : "");
        CHECK_INT(read.throttled, event.kind == NT_RECORDER_USAGE ? -1 : 0);
        CHECK_INT(
            nt_recorder_event_read(metadata, (nt_span){first.data, first.size - 1}, &texts, &read),
            0);
        nt_metadata_unref(metadata);
    }
}
