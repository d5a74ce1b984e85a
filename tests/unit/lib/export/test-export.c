#include "lib/export/export.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

enum {
    MAIN = 0x100,
    WORK = 0x200,
    IDLE = 0x300,
    NOWHERE = 0x400
};

static const nt_header header = {
    .version = NT_V6_MAJOR, .clock = {0, NT_DAY}, .frequency = NT_SECOND, .pointer_size = 8};

static scene s;
static nt_export *export;
static nt_buf metadata, output; /* CTF's file of that name, and everything else */
static nt_error error;

/* Counts down the allocations that the export itself makes, and fails one. Negative for never. */
static long allocations_left;

static int write_bytes(void *context NT_UNUSED, const char *file, nt_span bytes,
                       nt_error *unused NT_UNUSED) {
    nt_buf *out = file && strcmp(file, "metadata") == 0 ? &metadata : &output;

    nt_buf_put_span(out, bytes);
    return nt_buf_status(out);
}

static void arm(void) {
    test_fail_allocation_after(allocations_left);
}

static void disarm(void) {
    allocations_left = test_allocations_left();
    test_fail_allocation_after(-1);
}

static int take(void *context NT_UNUSED, const nt_record *record, nt_error *unused NT_UNUSED) {
    nt_consumer consumer = nt_analysis_consumer(nt_export_analysis(export));

    if (s.status < 0)
        return s.status;
    arm();

    int r = consumer.take(consumer.context, record, &error);
    disarm();
    return r;
}

static void begin(const char *format, size_t runs_max) {
    scene_init(&s, (nt_consumer){take, NULL});
    scene_method(&s, MAIN, "App", "Main");
    scene_method(&s, WORK, "App", "Work;\n");
    scene_method(&s, IDLE, "App", "Idle");
    export = nt_export_new(
        nt_export_format_find(format),
        &(nt_export_options){.header = &header, .runs_max = runs_max, .write = write_bytes});
    CHECK(export);
    allocations_left = -1;
}

static int finish(void) {
    arm();

    int r = s.status < 0 ? s.status : nt_export_finish(export, &error);
    disarm();
    return r;
}

static void end(void) {
    nt_export_free(export);
    scene_deinit(&s);
    nt_buf_deinit(&metadata);
    nt_buf_deinit(&output);
}

static void sample(int64_t ms, uint64_t inner) {
    s.stack = scene_stack(inner, MAIN);
    scene_sample(&s, ms, 1);
}

static void play_everything(void) {
    SCENE_CPU(&s, 1, 1, 53, WORK, MAIN);
    sample(1, WORK);
    sample(2, NOWHERE);
    scene_loss(&s, 2, 2, 9);
    s.activity = 1;
    scene_event(&s, 3, 1, "Shop", 1, "OrderStart");
    scene_suspend(&s, 4, 1, NT_SUSPEND_FOR_GC);
    scene_gc_start(&s, 5, 1, 2, NT_GC_BLOCKING);
    scene_gc_stop(&s, 6, 1);
    scene_restart(&s, 7, 1);
    s.stack = scene_stack(WORK, MAIN);
    scene_lock(&s, 8, 2, NT_CLR_CONTENTION_START);
    scene_lock(&s, 9, 2, NT_CLR_CONTENTION_STOP);
    scene_throw(&s, 10, "Oops", "no");
    s.activity = 1;
    scene_event(&s, 11, 1, "Shop", 2, "OrderStop");
    scene_recorder_event(&s, 12, (nt_recorder_event){.kind = NT_RECORDER_USAGE, .rss = 4096});
    scene_recorder_event(&s, 13, (nt_recorder_event){.kind = NT_RECORDER_DETACH});
}

TEST(export, every_format_reports_each_failed_allocation) {
    for (const nt_export_format *format = nt_export_formats; format->name; format++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf expected = {0};

        for (long successes = -1, left = -1; left < 0; successes++) {
            begin(format->name, 0);
            allocations_left = successes;
            play_everything();

            int r = finish();
            if (successes < 0)
                nt_buf_put_span(&expected, nt_buf_span(&output));
            else
                left = allocations_left;
            if (r == 0)
                CHECK_BYTES(nt_buf_span(&output), nt_buf_span(&expected));
            else
                CHECK(r == -ENOMEM && successes >= 0 && left < 0);
            end();
        }
    }
}

TEST(export, ctf_never_goes_back_in_time_and_keeps_the_true_one) {
    begin("ctf", 0);
    scene_event(&s, 20, 1, "Shop", 1, "Sale");
    scene_event(&s, 10, 1, "Shop", 1, "Sale");
    CHECK_INT(finish(), 0);

    /* The last event: its class, time, pid, thread, activity, frames and true time. */
    nt_cursor last = nt_cursor_over(output.data + output.size - 41, 41);
    CHECK_INT(nt_cursor_u32(&last), 2);
    CHECK_INT(nt_cursor_u64(&last), 20 * MS);
    CHECK_INT(nt_cursor_u64(&last), SCENE_PID);
    nt_cursor_take(&last, 8 + 1 + 4);
    CHECK_INT(nt_cursor_u64(&last), 10 * MS);
    CHECK_CONTAINS(strstr(nt_buf_text(&metadata), "id = 2;"), "int64_t original_timestamp;");
    CHECK_INT(nt_export_count(export)->moved, 1);
    end();
}

TEST(export, folded_names_hold_no_separator_or_line_break) {
    begin("folded", 0);
    sample(1, WORK);
    sample(3, NOWHERE);
    CHECK_INT(finish(), 0);
    CHECK_TEXT(nt_buf_text(&output), "Orders (42);App.Main();App.Work,\\n() 1000000\n"
                                     "Orders (42);App.Main();[unnamed] 2000000\n");
    CHECK_INT(nt_export_count(export)->unnamed_frames, 1);
    end();
}

TEST(export, chromium_leaves_a_gap_where_nothing_was_sampled) {
    begin("chromium", 0);
    sample(1, IDLE);
    sample(2, IDLE);
    sample(9000, IDLE);
    CHECK_INT(finish(), 0);
    CHECK_CONTAINS(nt_buf_text(&output),
                   "\"ts\":0.000,\"cat\":\"samples\",\"name\":\"App.Idle()\",\"dur\":2000.000}");
    CHECK_CONTAINS(
        nt_buf_text(&output),
        "\"ts\":8999000.000,\"cat\":\"samples\",\"name\":\"App.Idle()\",\"dur\":1000.000}");
    end();
}

TEST(export, speedscope_joins_runs_of_one_stack) {
    begin("speedscope", 0);
    sample(1, IDLE);
    sample(2, IDLE);
    sample(3, WORK);
    sample(4, IDLE);
    CHECK_INT(finish(), 0);
    CHECK_CONTAINS(nt_buf_text(&output),
                   "\"samples\":[[1,0],[1,2],[1,0]],\n\"weights\":[2000000,1000000,1000000]");
    end();
}

TEST(export, speedscope_sums_by_stack_past_its_limit) {
    begin("speedscope", 3);
    for (int64_t ms = 1; ms <= 5; ms++)
        sample(ms, ms % 2 ? IDLE : WORK);
    CHECK_INT(finish(), 0);
    CHECK_CONTAINS(nt_buf_text(&output),
                   "\"samples\":[[1,0],[1,2]],\n\"weights\":[3000000,2000000]");
    CHECK(nt_export_count(export)->unordered);
    end();
}

TEST(export, cpu_samples_stand_in_for_thread_time_and_change_nothing_beside_it) {
    static const char *const formats[] = {"folded", "speedscope"};

    for (size_t i = 0; i < NT_COUNT(formats); i++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf expected = {0};

        for (int with_cpu = 0; with_cpu < 2; with_cpu++) {
            begin(formats[i], 0);
            if (with_cpu)
                SCENE_CPU(&s, 1, 1, 53, NOWHERE, WORK, MAIN);
            sample(2, IDLE);
            if (with_cpu)
                SCENE_CPU(&s, 3, 1, 53, NOWHERE, WORK, MAIN);
            CHECK_INT(finish(), 0);
            if (!with_cpu)
                nt_buf_put_span(&expected, nt_buf_span(&output));
            CHECK_BYTES(nt_buf_span(&output), nt_buf_span(&expected));
            CHECK_INT(nt_export_count(export)->unnamed_frames, 0);
            end();
        }
    }
    begin("folded", 0);
    scene_libraries(&s);
    SCENE_CPU(&s, 1, 1, 53, SCENE_LIBC, MAIN);
    SCENE_CPU(&s, 2, 2, 53, SCENE_LIBC, MAIN);
    CHECK_INT(finish(), 0);
    CHECK_TEXT(nt_buf_text(&output), "Orders (42);App.Main();libc.so.6!read 106000000\n");
    end();
}

TEST(export, chromium_shows_a_thread_on_a_cpu_only_for_its_samples_time) {
    begin("chromium", 0);
    SCENE_CPU(&s, 100, 1, 50, IDLE);
    SCENE_CPU(&s, 151, 1, 50, IDLE);
    SCENE_CPU(&s, 230, 1, 50, IDLE);
    CHECK_INT(finish(), 0);
    CHECK_CONTAINS(nt_buf_text(&output),
                   "\"ts\":50000.000,\"cat\":\"cpu\",\"name\":\"App.Idle()\",\"dur\":101000.000}");
    CHECK_CONTAINS(nt_buf_text(&output),
                   "\"ts\":180000.000,\"cat\":\"cpu\",\"name\":\"App.Idle()\",\"dur\":50000.000}");
    CHECK(!strstr(nt_buf_text(&output), NT_NAME_UNIVERSAL_EVENTS));
    end();
}

TEST(export, speedscope_has_threads_in_the_order_of_their_first_events) {
    begin("speedscope", 0);
    scene_event(&s, 1, 7, "Shop", 1, "Sale");
    sample(2, WORK);
    scene_sample(&s, 2, 7);
    CHECK_INT(finish(), 0);
    CHECK_CONTAINS(strstr(nt_buf_text(&output), "Thread 7"), "Thread 1");
    end();
}
