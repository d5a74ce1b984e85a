/*
 * Random lives of a few made-up processes go through a real recorder, with losses, discards,
 * rotations and restarts. Its metrics, its summaries and a report of its files must agree.
 */
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#include "daemon/spool/recorder.h"
#include "lib/report/report.h"
#include "lib/store/listing.h"
#include "tests/unit/daemon/hold.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/lib/store/scratch.h"
#include "tests/unit/test.h"

#define SEEDS 32
#define STEPS 400
#define PROCESSES 3
#define THREADS 4
#define REQUESTS 3
#define ROUTES 50
#define START_MS (3600 * SECONDS)
#define START_UTC (1800000000 * NT_SECOND)

#define PRICE 0x100
#define SIGN 0x200

/* A seed's low bits choose what goes wrong. */
enum {
    LOSSES = 1,
    DISCARDS = 2,
    KILLS = 4,
};

/* Durations are in microseconds, which is what summaries keep. */
struct figures {
    int64_t exceptions, starvations, lock_waits, lock_wait, paused;
    int64_t cpu, cpu_in_sign;          /* Metrics have neither. */
    int64_t requests, calls;           /* These have ended. */
    int64_t timed, request_time, slow; /* A report has none of these. Slow is over a second. */
};

struct life {
    nt_process *process;
    int64_t waiting_since[THREADS]; /* It is zero for a thread that does not wait. */
    struct request {
        int64_t since; /* It is zero unless it is open. */
        char path[24];
    } requests[REQUESTS];
    bool paused;
    uint32_t pool;
};

static struct world {
    uint64_t seed, troubles;
    int64_t ms;
    scratch folder;
    conf *config;
    uv_loop_t loop;
    struct recorder recorder;
    struct hold hold;
    bool hung, discarded;
    unsigned activities;
    scene s; /* It makes the records, and its merger hands them to the recorder's spool. */
    struct life lives[PROCESSES];
    struct figures truth, metrics;
} w;

static nt_clock clock_now(void) {
    return (nt_clock){w.ms * MS, START_UTC + (w.ms - START_MS) * MS};
}

static int take(void *context NT_UNUSED, const nt_record *record, nt_error *error) {
    return spool_take(&w.recorder.spool, record, error);
}

static void on_finished(void *context NT_UNUSED) {
}

static void add_bucket(struct figures *figures, size_t bucket, int64_t count) {
    figures->timed += count;
    figures->slow += bucket && nt_latency_bounds[bucket - 1] >= NT_SECOND ? count : 0;
}

static void add_traffic(struct figures *figures, const nt_traffic_totals *traffic) {
    const nt_dict *routes = &traffic[NT_TRAFFIC_REQUESTS].parts;
    const nt_dict *dependencies = &traffic[NT_TRAFFIC_CALLS].parts;

    for (const nt_latencies *each = NULL; (each = nt_dict_next(routes, each));) {
        figures->requests += (int64_t)each->count;
        figures->request_time += (int64_t)each->time / NT_MICROSECOND;
        for (size_t i = 0; i < NT_COUNT(each->buckets); i++)
            add_bucket(figures, i, (int64_t)each->buckets[i]);
    }
    for (const nt_latencies *each = NULL; (each = nt_dict_next(dependencies, each));)
        figures->calls += (int64_t)each->count;
}

static int64_t sum_of(json_t *line, const char *key) {
    json_t *numbers = json_object_get(line, key);
    int64_t sum = 0;

    for (size_t i = 0; i < json_array_size(numbers); i++)
        sum += json_integer_value(json_array_get(numbers, i));
    return sum;
}

static void add_requests(struct figures *figures, json_t *line) {
    json_t *buckets = json_object_get(line, "requests_buckets");

    CHECK_INT(sum_of(line, "routes_requests"),
              json_integer_value(json_object_get(line, "requests")));
    figures->requests += sum_of(line, "routes_requests");
    figures->calls += sum_of(line, "dependencies_calls");
    figures->request_time +=
        (int64_t)json_number_value(json_object_get(line, "requests_ms")) * 1000;
    for (size_t i = 0; i < json_array_size(buckets); i++)
        add_bucket(figures, i, json_integer_value(json_array_get(buckets, i)));
}

static void add_totals(struct figures *figures, const nt_totals *totals) {
    for (const nt_service_totals *each = NULL; (each = nt_dict_next(&totals->services, each));) {
        figures->exceptions += (int64_t)each->exceptions;
        figures->starvations += (int64_t)each->starvations;
        figures->lock_waits += (int64_t)each->lock_waits;
        figures->lock_wait += each->lock_waited / NT_MICROSECOND;
        figures->paused += each->paused / NT_MICROSECOND;
        add_traffic(figures, each->traffic);
    }
}

static void add_line(struct figures *figures, json_t *line) {
    CHECK(line);
    add_requests(figures, line);
    figures->exceptions += json_integer_value(json_object_get(line, "exceptions"));
    figures->starvations += json_integer_value(json_object_get(line, "starvations"));
    figures->lock_waits += json_integer_value(json_object_get(line, "lock_waits"));
    figures->lock_wait += (int64_t)json_number_value(json_object_get(line, "lock_wait_ms")) * 1000;
    figures->paused += (int64_t)json_number_value(json_object_get(line, "gc_pause_ms")) * 1000;
    figures->cpu += (int64_t)json_number_value(json_object_get(line, "cpu_sampled_ms")) * 1000;

    json_t *methods = json_object_get(line, "cpu_methods");
    json_t *times = json_object_get(line, "cpu_methods_ms");
    for (size_t i = 0; i < json_array_size(methods); i++)
        if (strcmp(json_string_value(json_array_get(methods, i)), "Shop.Sign") == 0)
            figures->cpu_in_sign += (int64_t)json_number_value(json_array_get(times, i)) * 1000;
    json_decref(line);
}

static void add_lines(struct figures *figures, FILE *file) {
    char line[8192];

    CHECK(file);
    while (file && fgets(line, sizeof(line), file))
        add_line(figures, json_loads(line, 0, NULL));
    if (file)
        fclose(file);
}

static void start_daemon(void) {
    nt_error error;

    w.recorder = (struct recorder){0};
    CHECK_INT(recorder_open(&w.recorder, w.config, &error), 0);
    CHECK_INT(recorder_start(&w.recorder, &w.loop, clock_now(), &error), 0);
    scene_init(&w.s, (nt_consumer){take, NULL});
    nt_process_unref(w.s.process);
    w.recorder.spool.merger = &w.s.merger;
    for (uint64_t i = 0; i < PROCESSES; i++) {
        nt_identity identity = {"0a1b2c3d-0000-4000-8000-000000000001", 10 + i, 1};

        /* A runtime sends no end for what began before the attach. */
        w.lives[i] = (struct life){.process = nt_merger_process(&w.s.merger, &identity)};
        w.s.process = w.lives[i].process;
        CHECK(nt_process_labels_set(&w.s.process->labels, NT_PROCESS_SERVICE,
                                    nt_span_of(i ? "Shop" : "Billing")) > 0);
        scene_attach(&w.s, w.ms, clock_now().utc / MS);
        scene_cpu_session(&w.s, w.ms, NT_RECORDER_SESSION_START);
        scene_requests_session(&w.s, w.ms, NT_RECORDER_SESSION_START);
        scene_libraries(&w.s);
        scene_method(&w.s, PRICE, "Shop", "Price");
        scene_method(&w.s, SIGN, "Shop", "Sign");
        scene_usage(&w.s, w.ms, w.ms);
    }
}

static void free_disk(void) {
    if (w.hung)
        hold_release(&w.hold);
    w.hung = false;
    CHECK(worker_drain(&w.recorder.spool.disk.worker, NT_MINUTE));
    recorder_advance(&w.recorder, w.ms * MS, clock_now());
}

static void pass_time(int64_t ms) {
    int64_t until = w.ms + ms;

    while (w.ms < until) {
        int64_t step = NT_MIN(until - w.ms, 10 * SECONDS - w.ms % (10 * SECONDS));

        w.ms += step;
        for (struct life *life = w.lives; life < w.lives + PROCESSES; life++) {
            for (size_t i = 0; i < THREADS; i++)
                w.truth.lock_wait += life->waiting_since[i] ? step * 1000 : 0;
            w.truth.paused += life->paused ? step * 1000 : 0;
            w.s.process = life->process;
            if (w.ms % (10 * SECONDS) == 0)
                scene_usage(&w.s, w.ms, w.ms);
        }
    }
    recorder_advance(&w.recorder, w.ms * MS, clock_now());
}

/* A daemon that is killed writes no Detach. */
static void stop_daemon(bool killed) {
    free_disk();

    /* A pause in the last second of a recording is not believed, so let there be none. */
    pass_time(SECONDS);
    for (struct life *life = w.lives; life < w.lives + PROCESSES; life++) {
        w.s.process = life->process;
        if (!killed)
            scene_recorder_event(&w.s, w.ms, (nt_recorder_event){.kind = NT_RECORDER_DETACH});
        else
            scene_usage(&w.s, w.ms, w.ms);
    }
    recorder_finish(&w.recorder, clock_now(), on_finished, NULL);
    CHECK(worker_drain(&w.recorder.spool.disk.worker, NT_MINUTE));
    add_totals(&w.metrics, &w.recorder.totals);
    w.discarded |= recorder_status(&w.recorder).counts.discarded > 0;
    recorder_deinit(&w.recorder);
    uv_run(&w.loop, UV_RUN_DEFAULT);
    for (size_t i = 0; i < PROCESSES; i++)
        nt_process_unref(w.lives[i].process);
    CHECK_INT(w.s.status, 0);
    w.s.process = NULL;
    scene_deinit(&w.s);
}

static void hang_disk_and_fill_its_queue(void) {
    static const uint8_t filler[32 * NT_KIB];
    uint64_t before = recorder_status(&w.recorder).counts.discarded;

    hold_begin(&w.hold, &w.recorder.spool.disk.worker);
    w.hung = true;
    while (recorder_status(&w.recorder).counts.discarded == before) {
        nt_buf_put(&w.s.payload, filler, sizeof(filler));
        scene_event(&w.s, w.ms, THREADS + 2, "Filler", 1, "Fill");
    }
}

/* Begins or ends a lock wait or a pause. With `lost`, the runtime drops that event. */
static void toggle(struct life *life, uint64_t thread, bool lost) {
    uint64_t tid = thread + 1;

    /* A runtime's loss shows with the next event of its thread. */
    if (lost) {
        scene_loss(&w.s, w.ms, tid, 1);
        scene_event(&w.s, w.ms, tid, NT_NAME_RUNTIME, NT_CLR_LOCK_CREATED, "");
    }
    if (thread == THREADS) {
        if (!lost && life->paused)
            scene_restart(&w.s, w.ms, tid);
        else if (!lost)
            scene_suspend(&w.s, w.ms, tid, NT_SUSPEND_FOR_GC);
        life->paused = !life->paused;
        return;
    }

    int64_t since = life->waiting_since[thread];
    if (!lost && since)
        scene_acquire(&w.s, w.ms, tid, w.ms - since);
    else if (!lost)
        scene_wait(&w.s, w.ms, tid, 0xa0 + thread % 2, 99);
    life->waiting_since[thread] = since ? 0 : w.ms;
    w.truth.lock_waits += !since;
}

static void take_sample(void) {
    uint32_t ms = 1 + (uint32_t)test_random(&w.seed, 53);
    uint64_t tid = 1 + test_random(&w.seed, THREADS + 1);
    bool signs = test_random(&w.seed, 2);

    SCENE_CPU(&w.s, w.ms, tid, ms, SCENE_KERNEL, SCENE_CRYPTO, signs ? SIGN : PRICE, PRICE);
    w.truth.cpu += ms * INT64_C(1000);
    w.truth.cpu_in_sign += signs ? ms * INT64_C(1000) : 0;
}

/* Begins a request, or ends it after a call. They have a thread of their own, which never waits. */
static void toggle_request(struct request *request) {
    const uint64_t tid = THREADS + 3;
    char text[64];

    if (!request->since) {
        unsigned route = (unsigned)test_random(&w.seed, ROUTES);

        snprintf(request->path, sizeof(request->path), "%u", ++w.activities);
        snprintf(text, sizeof(text), "/shop/%c%c", 'k' + route / 10, 'k' + route % 10);
        scene_request(&w.s, w.ms, tid, request->path, text);
        request->since = w.ms;
        return;
    }
    snprintf(text, sizeof(text), "%s/1", request->path);
    scene_http(&w.s, w.ms, tid, text, "stock");
    scene_stop(&w.s, w.ms, tid, text, SCENE_HTTP);
    scene_stop(&w.s, w.ms, tid, request->path, SCENE_HOSTING);
    w.truth.calls++;
    w.truth.requests++;
    w.truth.timed++;
    w.truth.slow += w.ms - request->since > SECONDS;
    w.truth.request_time += (w.ms - request->since) * 1000;
    request->since = 0;
}

static void step(void) {
    struct life *life = &w.lives[test_random(&w.seed, PROCESSES)];
    uint64_t choice = test_random(&w.seed, 100);

    pass_time(1 + (int64_t)test_random(&w.seed, test_random(&w.seed, 8) ? 300 : 8 * SECONDS));
    w.s.process = life->process;
    if (test_random(&w.seed, 2))
        take_sample();
    if (test_random(&w.seed, 2))
        toggle_request(&life->requests[test_random(&w.seed, REQUESTS)]);
    if (choice < 70) {
        /* The scene's exceptions come from the first thread, which therefore never waits. */
        toggle(life, 1 + test_random(&w.seed, THREADS), (w.troubles & LOSSES) && choice < 8);
    } else if (choice < 85) {
        scene_throw(&w.s, w.ms, "Oops", "");
        w.truth.exceptions++;
    } else if (choice < 90) {
        scene_pool(&w.s, w.ms, ++life->pool, NT_POOL_STARVATION);
        w.truth.starvations++;
    } else if (choice < 94 && w.hung) {
        free_disk();
    } else if (choice < 92 && (w.troubles & DISCARDS)) {
        hang_disk_and_fill_its_queue();
    } else if (choice >= 94 && choice < 99) {
        CHECK_INT(recorder_cut(&w.recorder, w.ms * MS, NULL, NULL), 0);
        recorder_advance(&w.recorder, w.ms * MS, clock_now());
    } else if (choice == 99) {
        stop_daemon(w.troubles & KILLS);
        w.ms += 1 + (int64_t)test_random(&w.seed, 30 * SECONDS);
        start_daemon();
    }
}

static struct figures stored_summaries(void) {
    NT_CLEANUP(nt_spool_listing_deinit) nt_spool_listing listing = {0};
    struct figures figures = {0};
    nt_error error;

    CHECK_INT(nt_spool_list(w.folder.path, &listing, &error), 0);
    for (size_t i = 0; i < listing.count; i++) {
        char name[NT_SPOOL_NAME_SIZE];
        char path[sizeof(w.folder.path) + sizeof(name) + 1];

        nt_spool_name(&listing.items[i].stem, NT_SPOOL_SUMMARY, name);
        snprintf(path, sizeof(path), "%s/%s", w.folder.path, name);
        add_lines(&figures, fopen(path, "re"));
    }
    return figures;
}

static int64_t figure_of(const nt_report *report, const nt_view *view, const char *key) {
    NT_CLEANUP(nt_result_deinit) nt_result result = {0};
    size_t column = 0;
    uint64_t sum = 0;

    CHECK_INT(nt_report_result(report, view, 1, false, &result), 0);
    while (strcmp(view->forms[0].columns[column].key, key) != 0)
        column++;
    for (size_t i = 0; i < result.section_count; i++)
        sum += result.sections[i].rows[0].items[0]->cells[column].number;
    return (int64_t)sum;
}

static int64_t cpu_for(const nt_report *report, const char *method) {
    NT_CLEANUP(nt_result_deinit) nt_result result = {0};
    uint64_t sum = 0;

    CHECK_INT(nt_report_result(report, &nt_view_cpu, SIZE_MAX, false, &result), 0);
    CHECK_TEXT(result.forms[1].key, "callers");
    for (size_t i = 0; i < result.section_count; i++) {
        const nt_rows_list *rows = &result.sections[i].rows[1];

        for (size_t row = 0; row < rows->count; row++)
            if (strcmp(rows->items[row]->cells[2].frame->readable, method) == 0)
                sum += rows->items[row]->cells[0].number;
    }
    return (int64_t)sum;
}

static void check_figures(const char *claim, struct figures a, struct figures b, bool may_be_less) {
    const int64_t first[] = {a.exceptions, a.starvations, a.lock_waits,   a.lock_wait,
                             a.paused,     a.cpu,         a.cpu_in_sign,  a.requests,
                             a.calls,      a.timed,       a.request_time, a.slow};
    const int64_t second[] = {b.exceptions, b.starvations, b.lock_waits,   b.lock_wait,
                              b.paused,     b.cpu,         b.cpu_in_sign,  b.requests,
                              b.calls,      b.timed,       b.request_time, b.slow};

    for (size_t i = 0; i < NT_COUNT(first); i++) {
        if (may_be_less && first[i] < second[i])
            continue;
        if (first[i] != second[i])
            fprintf(stderr, "troubles %" PRIu64 ", figure %zu: %s\n", w.troubles, i, claim);
        CHECK_INT(first[i], second[i]);
    }
}

/* Reads the files through one stage for all three, and returns what the report says. */
static struct figures read_files(void) {
    NT_CLEANUP(nt_strings_deinit) nt_paths paths = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf lines = {0};
    const nt_summary_source source = {.stem = nt_stem_make("web", 0, 1), .machine_id = "0"};
    struct figures summaries = {0};
    struct figures metrics = {0};
    nt_summarizer summarizer;
    nt_totals totals;
    nt_reader *reader = NULL;
    nt_report report;
    nt_error error;

    CHECK_INT(nt_paths_add(&paths, w.folder.path, &error), 0);
    CHECK_INT(nt_reader_open(&reader, &paths, &(nt_reader_options){0}, &error), 0);
    nt_report_init(&report, &nt_view_overview, nt_reader_header(reader)->clock, false);
    nt_summarizer_init(&summarizer, &report.analysis);
    nt_totals_init(&totals, &report.analysis);
    CHECK_INT(nt_analysis_read(&report.analysis, reader, &error), 0);
    CHECK(!nt_reader_damaged(reader));
    CHECK_INT(nt_report_finish(&report, false), 0);
    CHECK_INT(nt_summarizer_write(&summarizer, &source, &lines), 0);
    add_lines(&summaries, fmemopen(lines.data, lines.size, "r"));
    add_totals(&metrics, &totals);

    struct figures reported = {
        figure_of(&report, &nt_view_exceptions, "thrown"),
        figure_of(&report, &nt_view_threadpool, "starvations"),
        figure_of(&report, &nt_view_contention, "waits"),
        figure_of(&report, &nt_view_contention, "wait_ms") / NT_MICROSECOND,
        figure_of(&report, &nt_view_gc, "stopped_ms") / NT_MICROSECOND,
        figure_of(&report, &nt_view_cpu, "cpu_ms") / NT_MICROSECOND,
        cpu_for(&report, "Shop.Sign") / NT_MICROSECOND,
        figure_of(&report, &nt_view_requests, "finished"),
        figure_of(&report, &nt_view_requests, "calls"),
        metrics.timed,
        metrics.request_time,
        metrics.slow,
    };
    metrics.cpu = reported.cpu;
    metrics.cpu_in_sign = reported.cpu_in_sign;
    check_figures("a summary of the files equals their report", summaries, reported, false);
    check_figures("metrics of the files equal their report", metrics, reported, false);
    nt_report_deinit(&report);
    nt_summarizer_deinit(&summarizer);
    nt_totals_deinit(&totals);
    nt_reader_free(reader);
    return reported;
}

/* Adds what a report of the time from `from_ms` to `until_ms` says. */
static void add_range(struct figures *figures, int64_t from_ms, int64_t until_ms) {
    NT_CLEANUP(nt_strings_deinit) nt_paths paths = {0};
    const nt_selection selection = {.has_since = true,
                                    .has_until = true,
                                    .since = START_UTC + (from_ms - START_MS) * MS,
                                    .until = START_UTC + (until_ms - START_MS) * MS,
                                    .with_context = true,
                                    .with_margins = true};
    nt_reader *reader = NULL;
    nt_report report;
    nt_error error;

    CHECK_INT(nt_paths_add(&paths, w.folder.path, &error), 0);
    CHECK_INT(
        nt_reader_open(&reader, &paths, &(nt_reader_options){.selection = &selection}, &error), 0);
    nt_report_init(&report, &nt_view_overview, nt_reader_header(reader)->clock, false);
    CHECK_INT(nt_analysis_read(&report.analysis, reader, &error), 0);
    CHECK_INT(nt_report_finish(&report, false), 0);
    figures->exceptions += figure_of(&report, &nt_view_exceptions, "thrown");
    figures->starvations += figure_of(&report, &nt_view_threadpool, "starvations");
    figures->lock_wait += figure_of(&report, &nt_view_contention, "wait_ms") / NT_MICROSECOND;
    figures->paused += figure_of(&report, &nt_view_gc, "stopped_ms") / NT_MICROSECOND;
    figures->cpu += figure_of(&report, &nt_view_cpu, "cpu_ms") / NT_MICROSECOND;
    figures->cpu_in_sign += cpu_for(&report, "Shop.Sign") / NT_MICROSECOND;
    figures->requests += figure_of(&report, &nt_view_requests, "finished");
    nt_report_deinit(&report);
    nt_reader_free(reader);
}

/* A wait counts in each range that it overlaps, so only its time adds up. */
static void check_ranges(void) {
    struct figures sum = {.lock_waits = w.truth.lock_waits,
                          .calls = w.truth.calls,
                          .timed = w.truth.timed,
                          .request_time = w.truth.request_time,
                          .slow = w.truth.slow};

    for (int64_t from = START_MS, until; from <= w.ms; from = until) {
        until = from + 1 + (int64_t)test_random(&w.seed, 40 * SECONDS);
        add_range(&sum, from, until);
    }
    check_figures("reports of adjoining ranges add up to the truth", sum, w.truth, false);
}

TEST(agreement, summaries_metrics_and_reports_say_the_same) {
    size_t with_discards = 0;

    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
        nt_error error;

        w = (struct world){seed + 1, seed % 8, START_MS, .folder = scratch_make()};
        nt_buf_printf(&text,
                      "[limits]\nwrite_queue = 1M\n[output]\nmax_age = off\ndirectory = %s\n",
                      w.folder.path);
        CHECK_INT(conf_parse(&w.config, "test", nt_buf_span(&text), NULL, 0, &error), 0);
        CHECK_INT(uv_loop_init(&w.loop), 0);
        start_daemon();
        for (size_t i = 0; i < STEPS; i++)
            step();
        stop_daemon(false);

        /* The runtime loses no CPU sample, so the summaries must have them all. */
        w.metrics.cpu = w.truth.cpu;
        w.metrics.cpu_in_sign = w.truth.cpu_in_sign;

        /* The daemon sees what it discards, and more of a wait whose end is lost, than a reader. */
        bool lossy = w.discarded || (w.troubles & LOSSES);
        check_figures("the daemon's summaries equal its metrics", stored_summaries(), w.metrics,
                      false);
        check_figures("the report equals the daemon's metrics", read_files(), w.metrics, lossy);
        check_figures("the metrics equal the truth", w.metrics, w.truth, w.troubles & LOSSES);
        if (!lossy)
            check_ranges();
        with_discards += w.discarded;
        CHECK_INT(uv_loop_close(&w.loop), 0);
        conf_free(w.config);
        scratch_remove(&w.folder);
    }
    CHECK_INT(with_discards, SEEDS / 2);
}
