#include "tests/unit/lib/merge/rig.h"
#include "tests/unit/test.h"

static nt_guid activity_of(uint64_t pid) {
    uint32_t words[4] = {0x11, 0, 0, (0x11 + UINT32_C(0x599d99ad)) ^ (uint32_t)pid};
    nt_guid id;

    memcpy(&id, words, sizeof(id));
    return id;
}

/* Every stream says that it is pid 1, as in a container, with the thread id 7. */
static void record_activity(rig *it, nt_process *process, int64_t ticks) {
    NT_CLEANUP(stream_deinit) stream from = {.pid = 1};

    rig_stream_begin(&from);
    stream_add(&from, (stream_event){.metadata = RIG_EVENT,
                                     .thread = 7,
                                     .ticks = ticks,
                                     .activity = activity_of(1),
                                     .related_activity = {"not EventSource"}});
    rig_record(it, process, &from);
}

static void check_distinct(const heard *file, size_t count) {
    CHECK_INT(heard_count(file, RIG_APP, 1), count);
    for (size_t i = 0; i < count; i++) {
        const heard_event *event = heard_find(file, RIG_APP, 1, i);
        nt_guid expected = activity_of(event->pid);

        CHECK_INT(memcmp(&event->labels->activity, &expected, sizeof(expected)), 0);
        CHECK_TEXT((const char *)event->labels->related_activity.bytes, "not EventSource");
        for (size_t k = 0; k < i; k++) {
            const heard_event *other = heard_find(file, RIG_APP, 1, k);
            CHECK(event->pid != other->pid && event->tid != other->tid);
        }
    }
}

static void find_host_tid(void *context NT_UNUSED, nt_thread *thread) {
    thread->tid = 5007;
}

TEST(composer, colliding_ids_get_substitutes_and_activities_follow) {
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);
    record_activity(&it, rig_process(&it, 40, 1, "First"), 1);
    record_activity(&it, rig_process(&it, 40, 2, "Reused"), 2);
    rig_process(&it, 50, 1, "Contained")->local_pid = 1;
    record_activity(&it, it.processes.items[2], 3);
    rig_rotate(&it, NT_TIME_MAX);

    for (size_t merges = 0; merges < 3; merges++) {
        const heard_event *reused = heard_find(&it.last, RIG_APP, 1, 1);
        const heard_event *contained = heard_find(&it.last, RIG_APP, 1, 2);

        check_distinct(&it.last, 3);
        CHECK(reused->pid > NT_ID_LIMIT && reused->tid > NT_ID_LIMIT);
        CHECK_BYTES(heard_row_value(reused, NT_ROW_PID), BYTES("40"));
        CHECK_BYTES(heard_row_value(reused, NT_ROW_START_TIME), BYTES("2"));
        CHECK_BYTES(heard_row_value(reused, NT_ROW_TID), BYTES("7"));
        CHECK(contained->pid == 50 && contained->tid > NT_ID_LIMIT);
        CHECK_BYTES(heard_row_value(contained, NT_ROW_LOCAL_PID), BYTES("1"));
        CHECK_BYTES(heard_row_value(contained, NT_ROW_LOCAL_TID), BYTES("7"));
        rig_merge(&it, &it.files.items[merges], 1);
    }
}

TEST(composer, a_thread_in_a_container_shows_its_id_on_the_host) {
    NT_CLEANUP(stream_deinit) stream from = {.pid = 1};
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);
    rig_process(&it, 50, 1, "Contained")->local_pid = 1;
    rig_source(&it, (nt_stream_source_options){.process = it.processes.items[0],
                                               .unknown_thread = find_host_tid});
    rig_stream_begin(&from);
    rig_add(&from, 7, 1);
    CHECK_INT(rig_send(&it, it.sources.items[0], &from), 0);
    rig_rotate(&it, NT_TIME_MAX);
    rig_merge(&it, it.files.items, 1);
    CHECK_INT(heard_find(&it.last, RIG_APP, 1, 0)->tid, 5007);
    CHECK_BYTES(heard_row_value(heard_find(&it.last, RIG_APP, 1, 0), NT_ROW_LOCAL_TID), BYTES("7"));
}

TEST(composer, a_process_is_one_across_files_whatever_ids_they_gave_it) {
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);

    nt_process *both[] = {rig_process(&it, 40, 1, "Old"), rig_process(&it, 40, 2, "New")};
    for (int64_t file = 0; file < 10; file++) {
        record_activity(&it, both[file % 2], file * 10 + 1);
        record_activity(&it, both[1 - file % 2], file * 10 + 2);
        rig_rotate(&it, file * 10 + 10);
    }
    rig_merge(&it, it.files.items, 10);
    CHECK_INT(heard_count(&it.last, NT_NAME_EVENTPIPE, 1), 2);
    for (size_t i = 0; i < 20; i++) {
        const heard_event *event = heard_find(&it.last, RIG_APP, 1, i);
        const heard_event *first = heard_find(&it.last, RIG_APP, 1, (i / 2 + i) % 2);
        nt_guid expected = activity_of(event->pid);

        CHECK(event->pid == first->pid && event->tid == first->tid);
        CHECK_INT(memcmp(&event->labels->activity, &expected, sizeof(expected)), 0);
    }
}

TEST(composer, foreign_files_that_share_a_pid_stay_apart_through_further_merges) {
    NT_CLEANUP(stream_deinit) stream from = {.pid = 1};
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);
    rig_stream_begin(&from);
    stream_add(&from, (stream_event){.metadata = RIG_EVENT,
                                     .thread = 7,
                                     .activity = activity_of(1),
                                     .related_activity = {"not EventSource"}});
    stream_end(&from);
    rig_merge(&it, (nt_buf[]){from.bytes, from.bytes}, 2);
    check_distinct(&it.last, 2);
    rig_merge(&it, (nt_buf[]){it.files.items[0], from.bytes, it.files.items[0]}, 3);
    check_distinct(&it.last, 5);
}

static size_t occurrences(const nt_buf *file, const char *text) {
    size_t count = 0;

    for (size_t at = 0; at + strlen(text) <= file->size; at++)
        count += memcmp(file->data + at, text, strlen(text)) == 0;
    return count;
}

TEST(composer, only_a_clashing_layout_gets_another_event_id) {
    static const nt_field user[] = {{.name = "User", .type = NT_TYPE_U8}};
    static const nt_field items[] = {{.name = "Items", .type = NT_TYPE_U8}};
    static const stream_type types[] = {
        {.id = RIG_FREE_ID,
         .provider = "Shop",
         .event_id = 2,
         .name = "Login",
         .fields = {user, 1}},
        {.id = RIG_FREE_ID,
         .provider = "Shop",
         .event_id = 2,
         .name = "Login",
         .fields = {user, 1}},
        {.id = RIG_FREE_ID,
         .provider = "SHOP",
         .event_id = 2,
         .name = "Basket",
         .fields = {items, 1}},
        {.id = RIG_FREE_ID,
         .provider = "Bank",
         .event_id = 2,
         .name = "Basket",
         .fields = {items, 1}},
        {.id = RIG_FREE_ID, .provider = NT_NAME_RUNTIME, .event_id = 2, .name = "", .version = 1},
        {.id = RIG_FREE_ID,
         .provider = NT_NAME_RUNTIME,
         .event_id = 2,
         .name = "GCEnd",
         .version = 2},
    };
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);
    for (size_t i = 0; i < NT_COUNT(types); i++) {
        NT_CLEANUP(stream_deinit) stream from = {0};

        rig_stream_begin(&from);
        stream_define(&from, types[i]);
        stream_add(&from, (stream_event){.metadata = RIG_FREE_ID, .thread = i + 1});
        rig_record(&it, rig_process(&it, i + 1, 1, "App"), &from);
    }
    rig_rotate(&it, NT_TIME_MAX);
    CHECK_INT(occurrences(&it.files.items[0], "\4Shop\2\5Login"), 1);
    CHECK_INT(occurrences(&it.files.items[0], "\4SHOP\xff\xdf\3\6Basket"), 1);
    CHECK_INT(occurrences(&it.files.items[0], NT_OPTION_KEY_EVENT_ID), 1);
    CHECK_TEXT(heard_find(&it.last, "SHOP", 2, 0)->metadata->name, "Basket");
}

TEST(composer, loss_of_any_size_is_in_the_very_next_flush) {
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);
    CHECK_INT(nt_composer_lose(it.composer, rig_process(&it, 1, 1, "App"), UINT64_C(10000000000)),
              0);
    rig_flush(&it);
    nt_buf_put_u32(&it.open, 0);
    heard_valid(&it.last, nt_buf_span(&it.open));
    CHECK_INT(it.last.lost, UINT64_C(10000000000));
}

TEST(composer, a_detached_process_is_let_go_and_keeps_its_ids_if_it_returns) {
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);
    for (int64_t time = 0; time < 2; time++) {
        nt_process *process = rig_process(&it, 40, 1, "App");

        record_activity(&it, process, time);
        rig_emit(&it, process, time, (nt_recorder_event){.kind = NT_RECORDER_DETACH});
        rig_release(&it, time);
        nt_stream_source_free(it.sources.items[--it.sources.count]);
        nt_process_unref(it.processes.items[--it.processes.count]);
        CHECK(!nt_merger_next_process(&it.merger, NULL));
    }
    rig_rotate(&it, NT_TIME_MAX);
    CHECK_INT(heard_count(&it.last, NT_NAME_EVENTPIPE, 1), 1);
    CHECK_INT(heard_find(&it.last, RIG_APP, 1, 1)->pid, 40);
    CHECK_INT(heard_find(&it.last, RIG_APP, 1, 1)->tid, 7);
}

TEST(composer, stacks_labels_and_threads_are_written_again_after_a_sequence_point) {
    static const uint8_t payload[4000];
    NT_CLEANUP(stream_deinit) stream from = {.version = 6};
    NT_CLEANUP(rig_deinit) rig it;

    rig_init(&it);
    rig_stream_begin(&from);
    stream_stack(&from, 1, &(uint64_t){0xabc}, 1);
    rig_source(&it, (nt_stream_source_options){.process = rig_process(&it, 100, 1, "App")});

    uint32_t labels = stream_labels(&from, BYTES("\x85\1k\1v"));
    for (int64_t i = 0; i < 700; i++) {
        stream_add(&from, (stream_event){.metadata = RIG_EVENT,
                                         .thread = 7,
                                         .ticks = i,
                                         .stack = 1,
                                         .labels = labels,
                                         .payload = {payload, sizeof(payload)}});
        CHECK_INT(rig_send(&it, it.sources.items[0], &from), 0);
        rig_release(&it, i);
        rig_flush(&it);
    }
    rig_rotate(&it, NT_TIME_MAX);
    CHECK(it.last.threads_ended > 3);
    CHECK_INT(it.last.lost, 0);
    CHECK_INT(heard_find(&it.last, RIG_APP, 1, 699)->stack->frames[0], 0xabc);
    CHECK_BYTES(nt_buf_span(&heard_find(&it.last, RIG_APP, 1, 699)->labels->others),
                BYTES("\5\1k\1v"));
}
