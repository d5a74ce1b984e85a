#include <inttypes.h>
#include <stdio.h>

#include "lib/base/protobuf.h"
#include "lib/otlp/incidents.h"
#include "lib/otlp/logs.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

/* Times are in milliseconds from here, since OTLP has none before 1970. */
#define T INT64_C(1000000)

static scene s;
static nt_analysis analysis;
static nt_otlp_outbox outbox;
static nt_otlp_metrics metrics;
static nt_otlp_logs logs;
static nt_buf shown;
static int64_t record_time; /* This is of the last record that was shown. */

static int take(void *context NT_UNUSED, const nt_record *record, nt_error *error) {
    nt_otlp_logs_advance(&logs, record->time);
    return nt_analysis_take(&analysis, record, error);
}

static void begin(void) {
    outbox = (nt_otlp_outbox){.host.name = "web"};
    nt_analysis_init(&analysis, (nt_clock){0});
    nt_otlp_metrics_init(&metrics, &analysis, &outbox);
    nt_otlp_logs_init(&logs, &analysis, &metrics, 1);
    scene_init(&s, (nt_consumer){take, NULL});
}

static void end(void) {
    CHECK_INT(s.status, 0);
    nt_analysis_deinit(&analysis);
    nt_otlp_logs_deinit(&logs);
    nt_otlp_metrics_deinit(&metrics);
    nt_otlp_outbox_deinit(&outbox);
    scene_deinit(&s);
}

static nt_protobuf_field next_field(nt_cursor *cursor, unsigned id) {
    for (nt_protobuf_field field; nt_protobuf_next(cursor, &field);)
        if (field.id == id)
            return field;
    CHECK(!cursor->failed);
    return (nt_protobuf_field){0};
}

static nt_protobuf_field get(nt_span message, unsigned id) {
    nt_cursor cursor = nt_cursor_at(message, 0);

    return next_field(&cursor, id);
}

static void show_attributes(nt_span message, unsigned id) {
    nt_cursor pairs = nt_cursor_at(message, 0);

    for (nt_protobuf_field pair; (pair = next_field(&pairs, id)).id;) {
        nt_span value = get(pair.bytes, 2).bytes;

        nt_buf_put_u8(&shown, ' ');
        nt_buf_put_span(&shown, get(pair.bytes, 1).bytes);
        nt_buf_put_u8(&shown, '=');
        nt_buf_put_span(&shown,
                        get(get(value, 5).id ? get(get(value, 5).bytes, 1).bytes : value, 1).bytes);
        if (get(value, 2).id || get(value, 3).id)
            nt_buf_put_decimal(&shown, get(value, 2).number + get(value, 3).number);
    }
}

/* Writes such as "name key=value 0-10: 3", with the seconds of its start and of its time. */
static void show_metric(nt_span metric) {
    bool is_histogram = get(metric, 9).id;
    nt_cursor points = nt_cursor_at(get(metric, is_histogram ? 9 : 7).bytes, 0);

    for (nt_protobuf_field point; (point = next_field(&points, 1)).id;) {
        uint64_t bits = get(point.bytes, 4).number;
        double real;

        memcpy(&real, &bits, sizeof(real));
        nt_buf_put_span(&shown, get(metric, 1).bytes);
        show_attributes(point.bytes, is_histogram ? 9 : 7);
        nt_buf_printf(&shown, " %" PRId64 "-%" PRId64 ": %g\n",
                      ((int64_t)get(point.bytes, 2).number / MS - T) / SECONDS,
                      ((int64_t)get(point.bytes, 3).number / MS - T) / SECONDS,
                      is_histogram ? (double)bits : real + (double)get(point.bytes, 6).number);
    }
}

static void show_record(nt_span record) {
    record_time = (int64_t)get(record, 1).number;
    nt_buf_put_span(&shown, get(record, 12).bytes);
    nt_buf_printf(&shown, " %" PRIu64 " [", get(record, 2).number);
    nt_buf_put_span(&shown, get(get(record, 5).bytes, 1).bytes);
    nt_buf_put_u8(&shown, ']');
    show_attributes(record, 6);
    nt_buf_put_u8(&shown, '\n');
}

/* Empties the outbox, and gives a line for each point or record of one signal. */
static const char *sent(nt_otlp_signal signal) {
    nt_buf_clear(&shown);
    CHECK_INT(nt_otlp_outbox_seal(&outbox), 0);
    for (const nt_otlp_batch *batch; (batch = nt_otlp_outbox_first(&outbox));) {
        nt_cursor groups = nt_cursor_at(nt_buf_span(&batch->body), 0);

        for (nt_protobuf_field group;
             batch->signal == signal && (group = next_field(&groups, 1)).id;) {
            nt_cursor items = nt_cursor_at(get(group.bytes, 2).bytes, 0);

            for (nt_protobuf_field item; (item = next_field(&items, 2)).id;)
                (signal == NT_OTLP_LOGS ? show_record : show_metric)(item.bytes);
        }
        nt_otlp_outbox_remove_first(&outbox);
    }
    return nt_buf_text(&shown);
}

static size_t count_of(const char *text, const char *part) {
    size_t count = 0;

    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static void attach(int64_t ms) {
    scene_attach(&s, T + ms, T + ms);
    scene_usage(&s, T + ms, 0);
}

static void serve(int64_t ms, const char *url) {
    scene_request(&s, T + ms, 1, "7", url);
    scene_stop(&s, T + ms + 5, 1, "7", SCENE_HOSTING);
}

TEST(otlp, what_is_recorded_is_zero_and_the_rest_is_absent) {
    begin();
    attach(0);
    scene_suspend(&s, T + 1000, 1, NT_SUSPEND_FOR_GC);
    scene_gc_start(&s, T + 1001, 1, 2, NT_GC_BLOCKING);
    scene_gc_stop(&s, T + 1200, 1);
    scene_restart(&s, T + 1250, 1);
    nt_buf_put_u32(&s.payload, 6);
    scene_event(&s, T + 2000, 1, NT_NAME_RUNTIME, NT_CLR_POOL_WORKER_START, "");
    scene_loss(&s, T + 3000, 1, 9);
    scene_usage(&s, T + 10000, 1500);

    const char *text = sent(NT_OTLP_METRICS);
    CHECK_CONTAINS(text, "process.cpu.time 0-10: 1.5\n");
    CHECK_CONTAINS(text, "dotnet.gc.pause.time 0-10: 0.25\n");
    CHECK_CONTAINS(text, "dotnet.gc.collections dotnet.gc.heap.generation=gen2 0-10: 1\n");
    CHECK_CONTAINS(text, "dotnet.gc.collections dotnet.gc.heap.generation=gen0 0-10: 0\n");
    CHECK_CONTAINS(text, "dotnet.thread_pool.thread.count 0-10: 6\n");
    CHECK_CONTAINS(text, "nettraced.events.lost 0-10: 9\n");
    CHECK_CONTAINS(text, "nettraced.recorded.time nettraced.topic=gc 0-10: 10\n");
    CHECK(!strstr(text, "requests") && !strstr(text, "heap.size") &&
          !strstr(text, "process.thread.count"));
    end();
}

TEST(otlp, requests_in_bursts_say_so_and_a_pause_has_no_points) {
    begin();
    attach(0);
    scene_requests_session(&s, T, NT_RECORDER_SESSION_START);
    serve(1000, "/orders/7");
    scene_http(&s, T + 2000, 1, "8", "::1");
    scene_stop(&s, T + 2100, 1, "8", SCENE_HTTP);
    scene_command(&s, T + 3000, 1, "9", "select 1");
    scene_stop(&s, T + 3100, 1, "9", SCENE_NPGSQL);
    scene_requests_session(&s, T + 5000, NT_RECORDER_SESSION_STOP);
    scene_usage(&s, T + 10000, 0);
    CHECK_CONTAINS(sent(NT_OTLP_METRICS), "http.route=/orders/{n} 0-10: 1\n");
    CHECK_CONTAINS(nt_buf_text(&shown), "server.address=::1 http.request.method=_OTHER 0-10: 1\n");
    CHECK_CONTAINS(nt_buf_text(&shown), "db.client.operation.duration db.system.name=postgresql");
    scene_usage(&s, T + 20000, 0);
    CHECK(!strstr(sent(NT_OTLP_METRICS), "http."));
    scene_requests_session(&s, T + 21000, NT_RECORDER_SESSION_START);
    serve(22000, "/orders/8");
    scene_usage(&s, T + 30000, 0);
    CHECK_CONTAINS(sent(NT_OTLP_METRICS), "/orders/{n} nettraced.partial=1 20-30: 1\n");
    CHECK_CONTAINS(nt_buf_text(&shown), "nettraced.topic=requests 0-30: 14\n");

    /* Two were seen, and the 16 s between them count at the first burst's one in 5 s. */
    CHECK_CONTAINS(nt_buf_text(&shown), "nettraced.requests.estimated 0-30: 5\n");
    end();
}

TEST(otlp, a_break_begins_new_series_and_a_restart_does_not) {
    NT_CLEANUP(nt_buf_deinit) nt_buf saved = {0};

    begin();
    attach(0);
    scene_usage(&s, T + 10000, 1000);
    scene_throw(&s, T + 11000, "E", "");
    nt_otlp_metrics_save(&metrics, &saved);
    end();

    nt_cursor cursor = nt_cursor_over(saved.data, saved.size);
    begin();
    CHECK(nt_otlp_metrics_load(&metrics, &cursor) == 0 && !cursor.failed);
    outbox.muted = true;
    attach(0);
    scene_usage(&s, T + 10000, 1000);
    scene_throw(&s, T + 11000, "E", "");
    outbox.muted = false;
    scene_throw(&s, T + 12000, "E", "");
    scene_usage(&s, T + 20000, 3000);
    CHECK_CONTAINS(sent(NT_OTLP_METRICS), "process.cpu.time 0-20: 3\n");
    CHECK_CONTAINS(nt_buf_text(&shown), "dotnet.exceptions error.type=E 10-20: 2\n");

    scene_throw(&s, T + 23000, "E", "");
    attach(50000);
    scene_usage(&s, T + 60000, 500);
    CHECK_CONTAINS(sent(NT_OTLP_METRICS), "dotnet.exceptions error.type=E 10-23: 3\n");
    CHECK_CONTAINS(nt_buf_text(&shown), "process.cpu.time 50-60: 0.5\n");
    end();
}

TEST(otlp, names_and_rates_are_bounded_and_the_rest_is_counted) {
    begin();
    attach(0);
    for (int i = 0; i < 100; i++) {
        char type[16];

        snprintf(type, sizeof(type), "E%d", i);
        scene_throw(&s, T + 1000, type, "");
    }
    CHECK_INT(count_of(sent(NT_OTLP_LOGS), "exception 13 "), NT_OTLP_BURST_SECONDS);
    scene_throw(&s, T + 3000, "E0", "again");
    CHECK_CONTAINS(sent(NT_OTLP_LOGS), "nettraced.suppressed=90 exception.type=E0 ");
    scene_usage(&s, T + 10000, 0);
    CHECK_INT(count_of(sent(NT_OTLP_METRICS), "dotnet.exceptions "), NT_OTLP_SERIES_MAX + 1);
    CHECK_CONTAINS(nt_buf_text(&shown), "dotnet.exceptions otel.metric.overflow=1 0-10: 36\n");
    CHECK_CONTAINS(nt_buf_text(&shown), "nettraced.signal=logs nettraced.reason=rate 0-10: 90\n");
    end();
}

TEST(otlp, an_exception_has_its_stack_and_is_not_repeated_at_each_await) {
    begin();
    attach(0);
    scene_method(&s, 0x1000, "Shop.Orders", "Save");
    scene_method(&s, 0x2000, "System.Runtime.ExceptionServices.ExceptionDispatchInfo", "Throw");
    for (int i = 0; i < 4; i++) {
        s.stack = scene_stack(i ? 0x2001 : 0x1001, 0x1002);
        scene_throw(&s, T + 1000 + i, "E", i < 3 ? "first" : "from a task");
    }
    CHECK_CONTAINS(sent(NT_OTLP_LOGS), "exception.stacktrace=E: first\n   at Shop.Orders.Save");
    CHECK_INT(count_of(nt_buf_text(&shown), "[E: first]"), 1);
    CHECK_INT(count_of(nt_buf_text(&shown), "[E: from a task]"), 1);
    end();
}

TEST(otlp, text_is_valid_and_bounded) {
    NT_CLEANUP(nt_buf_deinit) nt_buf list = {0};

    nt_buf_clear(&shown);
    nt_otlp_add_text(&list, "a", BYTES("\xff\xff\xff\xff"), 10);
    nt_otlp_add_text(&list, "b", BYTES("größer als"), 6);
    nt_otlp_add_text(&list, "c", BYTES("größe"), 7);
    show_attributes(nt_buf_span(&list), 1);
    CHECK_TEXT(nt_buf_text(&shown), " a=\xef\xbf\xbd\xef\xbf\xbd... b=gr... c=größe");
}

TEST(otlp, labels_become_the_conventional_attributes) {
    static const char *const labels[NT_PROCESS_LABELS] = {[NT_PROCESS_IMAGE] =
                                                              "registry:5000/shop:1.4",
                                                          [NT_PROCESS_CONTAINER_NAME] = "web",
                                                          [NT_PROCESS_POD] = "shop-7d9",
                                                          [NT_PROCESS_NAMESPACE] = "prod",
                                                          [NT_PROCESS_WORKLOAD] = "shop"};
    NT_CLEANUP(nt_buf_deinit) nt_buf list = {0};

    begin();
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        nt_process_labels_set(&s.process->labels, label, nt_span_of(labels[label] ?: ""));
    nt_otlp_add_resource(&list, &outbox.host, s.process);
    nt_buf_clear(&shown);
    show_attributes(nt_buf_span(&list), 1);
    CHECK_CONTAINS(nt_buf_text(&shown),
                   " k8s.container.name=web container.image.tags=1.4 "
                   "container.image.name=registry:5000/shop k8s.pod.name=shop-7d9 "
                   "k8s.namespace.name=prod nettraced.workload=shop ");
    CHECK_CONTAINS(nt_buf_text(&shown), " process.pid=42 host.name=web ");
    end();
}

TEST(otlp, batches_and_the_outbox_are_bounded) {
    NT_CLEANUP(nt_otlp_outbox_deinit) nt_otlp_outbox box = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf item = {0};
    const nt_buf resource = {0};
    uint64_t kept = 0;

    while (item.size < 20000)
        nt_protobuf_number(&item, 1, 1);
    for (int i = 0; i < 1000; i++)
        CHECK_INT(nt_otlp_outbox_add(&box, NT_OTLP_LOGS, &resource, &item, 1), 0);
    CHECK_INT(nt_otlp_outbox_seal(&box), 0);
    for (size_t i = 0; i < box.sealed.count; i++) {
        CHECK(box.sealed.items[i].body.size <= NT_OTLP_BATCH_SIZE_MAX);
        kept += box.sealed.items[i].count;
    }
    CHECK(box.sealed_size <= NT_OTLP_OUTBOX_SIZE_MAX + 2 * NT_OTLP_BATCH_SIZE_MAX);
    CHECK(kept < 1000 && kept + box.overflowed[NT_OTLP_LOGS] == 1000);
}

/* Gives it an answer at `now` with one incident, or with none for a NULL kind. All are seconds. */
static const char *answer(nt_otlp_incidents *incidents, int64_t now, const char *kind, int64_t from,
                          int64_t until) {
    NT_CLEANUP(nt_buf_deinit) nt_buf saved = {0};
    int64_t time = T * MS + now * NT_SECOND;
    nt_incident incident = {.process = s.process,
                            .span = {T * MS + from * NT_SECOND, T * MS + until * NT_SECOND},
                            .ongoing = until == now,
                            .is_growth = kind && strstr(kind, "leak"),
                            .kind = kind,
                            .view = "cpu"};
    const nt_explanation explanation = {.incidents = {&incident, kind != NULL}, .processes = 1};

    CHECK_INT(nt_otlp_incidents_take(incidents, &explanation,
                                     nt_otlp_incidents_range(incidents, time), time, &metrics),
              0);

    /* The shipper restarts after each. */
    nt_otlp_incidents_save(incidents, &saved);
    nt_otlp_incidents_deinit(incidents);

    nt_cursor cursor = nt_cursor_over(saved.data, saved.size);
    CHECK(nt_otlp_incidents_load(incidents, &cursor) == 0 && !cursor.failed);
    return sent(NT_OTLP_LOGS);
}

TEST(otlp, an_incident_is_sent_once_and_then_what_became_of_it) {
    NT_CLEANUP(nt_otlp_incidents_deinit) nt_otlp_incidents incidents = {.judged = T * MS};

    begin();
    attach(0);
    CHECK_CONTAINS(answer(&incidents, 10, "cpu_burn", 5, 10), "state=open");
    CHECK_TEXT(answer(&incidents, 20, "cpu_burn", 4, 20), "");
    CHECK_TEXT(answer(&incidents, 30, "cpu_burn", 4, 22), "");
    CHECK_CONTAINS(answer(&incidents, 40, "cpu_burn", 4, 22), "nettraced.incident.end 9 [Over: ]");
    CHECK_TEXT(answer(&incidents, 50, "cpu_burn", 4, 23), "");
    CHECK_CONTAINS(answer(&incidents, 60, "cpu_burn", 4, 60), "state=resumed");
    CHECK_TEXT(answer(&incidents, 70, NULL, 0, 0), "");
    CHECK_CONTAINS(answer(&incidents, 100, NULL, 0, 0), "state=withdrawn");

    CHECK_INT(count_of(answer(&incidents, 200, "crash", 195, 195), "\n"), 1);
    CHECK_TEXT(answer(&incidents, 210, "crash", 195, 195), "");
    CHECK_TEXT(answer(&incidents, 220, "slow_sql", 100, 110), "");

    CHECK_CONTAINS(answer(&incidents, 300, "gc_pause", 290, 300), "state=open");
    CHECK_TEXT(answer(&incidents, 3000, "gc_pause", 290, 3000), "");
    CHECK_INT(nt_otlp_incidents_range(&incidents, incidents.judged).from, (T + 290000) * MS);
    CHECK_CONTAINS(answer(&incidents, 4000, NULL, 0, 0), "state=unfollowed");
    CHECK(!answer(&incidents, 5000, NULL, 0, 0)[0] && !incidents.sent.count);
    end();
}

TEST(otlp, an_effect_names_its_process_as_explain_does) {
    NT_CLEANUP(nt_otlp_incidents_deinit) nt_otlp_incidents incidents = {.judged = T * MS};
    nt_interval span = {T * MS, T * MS + NT_SECOND};

    begin();
    s.process->place = strdup("shop-0");

    nt_effect effect = {s.process, "slow_calls", (char[]){"Calls were slow."}};
    nt_incident incident = {.process = s.process,
                            .span = span,
                            .kind = "cpu_burn",
                            .effects = {&effect, 1},
                            .view = "cpu"};
    const nt_explanation explanation = {.incidents = {&incident, 1}, .processes = 1};

    CHECK_INT(nt_otlp_incidents_take(&incidents, &explanation, span, span.until, &metrics), 0);
    CHECK_CONTAINS(sent(NT_OTLP_LOGS), " in shop-0 (pid ");
    end();
}

TEST(otlp, a_leak_that_goes_on_is_not_called_over) {
    NT_CLEANUP(nt_otlp_incidents_deinit) nt_otlp_incidents incidents = {.judged = T * MS};

    begin();
    attach(0);
    CHECK_INT(count_of(answer(&incidents, 600, "native_leak", 0, 570), "\n"), 1);
    for (int64_t now = 610; now <= 2000; now += 10)
        CHECK_TEXT(answer(&incidents, now, "native_leak", 0, now - now / 20), "");
    CHECK_CONTAINS(answer(&incidents, 2500, "native_leak", 0, 1900), "state=ended");
    end();
}

TEST(otlp, a_leak_and_its_kill_are_dated_when_they_are_news) {
    NT_CLEANUP(nt_otlp_incidents_deinit) nt_otlp_incidents incidents = {.judged = T * MS};

    begin();
    attach(0);
    CHECK_CONTAINS(answer(&incidents, 600, "native_leak", 0, 590), "state=open");
    CHECK_INT(record_time, T * MS + 590 * NT_SECOND);
    scene_recorder_event(&s, T + 605 * SECONDS, (nt_recorder_event){.kind = NT_RECORDER_DETACH});

    const char *kill = answer(&incidents, 610, "oom_kill", 0, 605);
    CHECK_INT(count_of(kill, "\n"), 1);
    CHECK_CONTAINS(kill, "nettraced.incident 17 ");
    CHECK_CONTAINS(kill, "state=ended");
    CHECK_INT(record_time, T * MS + 605 * NT_SECOND);
    CHECK_CONTAINS(answer(&incidents, 630, "oom_kill", 0, 605),
                   "another incident now covers its time: native_leak");
    end();
}
