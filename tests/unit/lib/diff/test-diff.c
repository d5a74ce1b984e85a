#include <math.h>
#include <stdio.h>

#include "lib/diff/flame.h"
#include "lib/diff/render.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

#define ROUTES 8
#define METHODS 8
#define TYPES 8
#define CODE 0x10000

/* This is how a made-up service behaves. Its zeroes mean a healthy one. */
struct habits {
    const char *name, *version;
    int seconds;
    double load;      /* This is a multiple of the usual 40 requests in a second. */
    double slower;    /* The first route takes so many milliseconds more. */
    double hotter;    /* The first method has this chance of a further sample in each request. */
    int storm_at;     /* In this second there are 2000 more exceptions. */
    int slow_start;   /* It starts with the range, and for so many seconds it has those storms. */
    int shed_at;      /* Requests are not recorded from this second on. */
    bool without_cpu; /* CPU samples are not recorded. */
    const char *labels[NT_PROCESS_LABELS];
    void (*also)(scene *s, int64_t ms); /* It plays more at the start of each second. */
};

static scene scenes[NT_SIDES];
static nt_side sides[NT_SIDES];
static nt_diff diff;
static nt_buf out;
static uint64_t seed = 1;

static double uniform(void) {
    return ((double)test_random(&seed, 1 << 30) + 0.5) / (1 << 30);
}

static double normal(void) {
    return sqrt(-2 * log(uniform())) * cos(2 * M_PI * uniform());
}

static void sample(scene *s, int64_t ms, uint64_t method) {
    SCENE_CPU(s, ms, 1, 50, CODE + 16 * method + 1);
}

/* `mood` is the machine's, which makes all of a second slower or faster. */
static void serve(scene *s, const struct habits *habits, int64_t ms, double mood, unsigned number) {
    uint64_t route = test_random(&seed, ROUTES);
    double latency = (8 + (double)route) * mood * exp(0.5 * normal());
    char id[16], text[16];

    snprintf(id, sizeof(id), "1/%u", number);
    snprintf(text, sizeof(text), "/%c", (char)('a' + route));
    if (!habits->shed_at || ms < habits->shed_at * SECONDS) {
        scene_request(s, ms - 1 - (int64_t)(latency + (route ? 0 : habits->slower)), 1, id, text);
        scene_stop(s, ms, 1, id, SCENE_HOSTING);
    }
    if (!habits->without_cpu && uniform() < 0.3 * mood)
        sample(s, ms, test_random(&seed, METHODS));
    if (uniform() < habits->hotter)
        sample(s, ms, 0);

    /* Exceptions come in clusters. */
    snprintf(text, sizeof(text), "Error%u", (unsigned)test_random(&seed, TYPES));
    for (int more = uniform() < 0.05 ? (int)(-8 * log(uniform())) : 0; more > 0; more--)
        scene_throw(s, ms, text, "");
}

static void play(int side, struct habits habits) {
    const int64_t from = 1000 * SECONDS * (side + 1), length = (habits.seconds ?: 30) * SECONDS;
    scene *s = &scenes[side];
    unsigned number = 0;
    double drift = 0;

    nt_side_init(&sides[side], (nt_clock){0}, false);
    scene_init(s, nt_analysis_consumer(&sides[side].report.analysis));
    nt_process_labels_set(&s->process->labels, NT_PROCESS_SERVICE, nt_span_of(habits.name ?: ""));
    nt_process_labels_set(&s->process->labels, NT_PROCESS_VERSION,
                          nt_span_of(habits.version ?: ""));
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        nt_process_labels_set(&s->process->labels, label, nt_span_of(habits.labels[label] ?: ""));
    for (uint64_t i = 0; i < METHODS; i++)
        scene_method(s, CODE + 16 * i, "Shop", (char[]){(char)('A' + i), 0});
    scene_recorder_event(s, from,
                         (nt_recorder_event){.kind = NT_RECORDER_ATTACH,
                                             .started = habits.slow_start ? from * MS : 1});
    scene_recorder_event(s, from,
                         (nt_recorder_event){.kind = NT_RECORDER_SESSION_START,
                                             .session = "exceptions",
                                             .providers = SCENE_EXCEPTIONS});
    scene_recorder_event(s, from,
                         (nt_recorder_event){.kind = NT_RECORDER_SESSION_START,
                                             .session = "baseline",
                                             .providers = SCENE_BASELINE});
    scene_requests_session(s, from, NT_RECORDER_SESSION_START);
    if (!habits.without_cpu)
        scene_cpu_session(s, from, NT_RECORDER_SESSION_START);
    habits.shed_at += habits.shed_at ? (int)(from / SECONDS) : 0;
    for (int64_t at = from; at < from + length; at += SECONDS) {
        int second = (int)((at - from) / SECONDS);
        int count = (int)(40 * (habits.load > 0 ? habits.load : 1) * exp(0.2 * normal()));

        drift = 0.5 * drift + 0.25 * normal();
        if (at == habits.shed_at * SECONDS)
            scene_requests_session(s, at, NT_RECORDER_SESSION_STOP);
        if ((second && second == habits.storm_at) || second < habits.slow_start)
            for (int i = 0; i < 2000; i++)
                scene_throw(s, at, "Storm", "");
        if (habits.also)
            habits.also(s, at);
        for (int i = 0; i < count; i++)
            serve(s, &habits, at + 500 + 500 * i / count, exp(drift), ++number);

        /* The last method is background work. */
        for (int i = 0; !habits.without_cpu && i < 10; i++)
            sample(s, at + 999, METHODS - 1);
    }
    CHECK_INT(s->status, 0);
    CHECK_INT(nt_analysis_finish(&sides[side].report.analysis, (from + length) * MS, NULL), 0);
    CHECK_INT(nt_side_finish(&sides[side], false), 0);
}

static void end(void) {
    nt_diff_deinit(&diff);
    for (int side = 0; side < NT_SIDES; side++) {
        nt_side_deinit(&sides[side]);
        scene_deinit(&scenes[side]);
    }
    nt_buf_deinit(&out);
}

/* Leaves the text in `out`. */
static const nt_diff_service *compare(struct habits base, struct habits after) {
    play(NT_BASE, base);
    play(NT_AFTER, after);
    CHECK_INT(nt_diff_init(&diff, &sides[NT_BASE], &sides[NT_AFTER]), 0);
    nt_diff_render_text(&out, &diff, 10, &(nt_look){0});
    return &diff.services.items[0];
}

/* The promise is 1 in 100, so more than 6 in 200 would happen once in 200 seeds. */
TEST(diff, two_healthy_ranges_seldom_differ_whatever_their_load_and_length) {
    int alarms = 0;

    seed = 1;
    for (int round = 0; round < 200; round++) {
        struct habits other = {.load = exp(0.5 * normal()), .seconds = 10 + round % 50};

        alarms += compare((struct habits){.seconds = 15 + round % 30}, other)->changes.count > 0;
        CHECK(diff.compared >= 3 * ROUTES + METHODS);
        end();
    }
    CHECK_INT(NT_MAX(alarms, 6), 6);
}

TEST(diff, a_slower_route_and_a_hotter_method_come_in_the_order_of_their_cost) {
    const nt_diff_service *service =
        compare((struct habits){.version = "1.0@a"},
                (struct habits){.version = "1.0@b", .slower = 300, .hotter = 0.2, .load = 2});
    const nt_difference *route = &service->changes.items[0];

    CHECK(service->changes.count >= 2 && route->kind == NT_MEASURE_LATENCY);
    CHECK_TEXT(route->subject, "GET /a");
    CHECK(fabs(route->impact / (300 * MS * 80.0 / ROUTES) - 1) < 0.25);
    CHECK_CONTAINS(nt_buf_text(&out), "CPU per request  Shop.A");
    CHECK(!strstr(nt_buf_text(&out), "Shop.H") && !strstr(nt_buf_text(&out), "mean latency"));
    CHECK_CONTAINS(nt_buf_text(&out), "times the base's");
    CHECK_INT(service->deploys.count, 1);
    CHECK_TEXT(service->deploys.items[0].to, "1.0@b");
    end();
}

/* Returns how many times the base's the later value is, or zero if it is not in the list. */
static double factor_of(const nt_differences *list, nt_measure_kind kind, const char *ending) {
    for (const nt_difference *each = list->items; each && each < list->items + list->count; each++)
        if (each->kind == kind && nt_span_ends_with(nt_span_of(each->subject), ending))
            return each->values[NT_AFTER] / fmax(each->values[NT_BASE], 1e-9);
    return 0;
}

#define CHECK_FACTOR(list, kind, ending, expected)                                                 \
    CHECK(fabs(factor_of(list, kind, ending) / (expected)-1) < 0.25)

/* It has three statements, which differ only after a long list of columns. */
static void query(scene *s, int64_t ms, bool worse) {
    static const char *const tables[] = {"slow", "often", "same"};
    char columns[600] = "", sql[700], id[32];

    memset(columns, 'c', sizeof(columns) - 1);
    for (size_t i = 0; i < (worse ? 12U : 6U); i++) {
        size_t table = i < 6 ? i % 3 : 1;

        snprintf(sql, sizeof(sql), "SELECT %s FROM %s", columns, tables[table]);
        snprintf(id, sizeof(id), "2/%d/%zu", (int)(ms / SECONDS), i + 1);
        scene_command(s, ms, 2, id, sql);
        scene_stop(s, ms += worse && !table ? 100 : 5, 2, id, SCENE_NPGSQL);
    }
}

static void query_well(scene *s, int64_t ms) {
    query(s, ms, false);
}

static void query_badly(scene *s, int64_t ms) {
    query(s, ms, true);
}

TEST(diff, names_the_statement_that_is_slower_and_the_one_that_is_sent_more_often) {
    const nt_differences *changes =
        &compare((struct habits){.also = query_well}, (struct habits){.also = query_badly})
             ->changes;

    CHECK_FACTOR(changes, NT_MEASURE_OPERATION_LATENCY, "FROM slow", 20);
    CHECK_FACTOR(changes, NT_MEASURE_OPERATIONS, "FROM often", 4);
    CHECK_FACTOR(changes, NT_MEASURE_CALLS, "PostgreSQL", 2);
    CHECK(!strstr(nt_buf_text(&out), "FROM same"));
    end();
}

TEST(diff, a_great_fall_is_a_divisor_and_not_all_of_it) {
    compare((struct habits){.slower = 400}, (struct habits){0});
    CHECK_CONTAINS(nt_buf_text(&out), "  /");
    CHECK(!strstr(nt_buf_text(&out), "-9"));
    end();
}

static void hang(scene *s, int64_t ms) {
    if (ms / SECONDS % 100 == 1)
        scene_request(s, ms, 2, "2/1", "/pay");
}

TEST(diff, requests_that_hang_come_before_the_verdict) {
    compare((struct habits){0}, (struct habits){.also = hang});
    CHECK_CONTAINS(nt_buf_text(&out), "Requests that did not end rose from 0 to 1");
    end();
}

static void die(scene *s, int64_t ms) {
    scene_recorder_event(
        s, ms, (nt_recorder_event){NT_RECORDER_EXIT, .reason = NT_EXIT_KILLED, .code = 6});
}

TEST(diff, a_service_that_died_has_not_just_vanished) {
    compare((struct habits){.name = "Old", .seconds = 1, .also = die},
            (struct habits){.name = "New", .seconds = 1});
    CHECK_CONTAINS(nt_buf_text(&out), "Old: crashed, failed or was killed in the base");
    end();
}

/* Each second has four requests with a command each, a lock wait and a pause. */
static void suffer(scene *s, int64_t ms, int times) {
    char id[32], inner[40];

    for (int i = 0; i < 4; i++) {
        snprintf(id, sizeof(id), "2/%d/%d", (int)(ms / SECONDS), i + 1);
        snprintf(inner, sizeof(inner), "%s/1", id);
        scene_request(s, ms, 2, id, "/pay");
        scene_command(s, ms, 2, inner, "COMMIT");
        s->path = inner;
        scene_throw(s, ms, i < times ? "Npgsql.PostgresException" : "Other", "");
        scene_stop(s, ms, 2, inner, SCENE_NPGSQL);
        if (i < times) {
            s->path = id;
            scene_event(s, ms, 2, SCENE_HOSTING, 5, "UnhandledException");
        }
        scene_stop(s, ms, 2, id, SCENE_HOSTING);
    }
    scene_wait(s, ms, 3, 77, 4);
    scene_acquire(s, ms += INT64_C(20) * times, 3, 0);
    scene_suspend(s, ms, 2, 1);
    scene_gc_start(s, ms, (uint32_t)(ms / SECONDS), 0, 0);
    scene_gc_stop(s, ms + INT64_C(10) * times, (uint32_t)(ms / SECONDS));
    scene_restart(s, ms + INT64_C(10) * times, 2);
}

static void suffer_little(scene *s, int64_t ms) {
    suffer(s, ms, 1);
}

static void suffer_much(scene *s, int64_t ms) {
    suffer(s, ms, 4);
}

TEST(diff, finds_more_failures_pauses_and_lock_waits) {
    const nt_differences *changes = &compare((struct habits){.also = suffer_little, .seconds = 60},
                                             (struct habits){.also = suffer_much, .seconds = 60})
                                         ->changes;

    CHECK_FACTOR(changes, NT_MEASURE_FAILURES, "GET /pay", 4);
    CHECK_FACTOR(changes, NT_MEASURE_CALL_FAILURES, "PostgreSQL", 4);
    CHECK_FACTOR(changes, NT_MEASURE_OPERATION_FAILURES, "COMMIT", 4);
    CHECK(!strstr(nt_buf_text(&out), " PostgreSQL\n"));
    CHECK_FACTOR(changes, NT_MEASURE_GC_PAUSES, "", 4);
    CHECK_FACTOR(changes, NT_MEASURE_LOCK_WAITS, "", 4);
    end();
}

/* A collection finds 20 MiB of new objects every so many seconds. This skips the analysis stage. */
static void collect_every(scene *s, int64_t ms, int64_t seconds) {
    nt_side *side = &sides[s - scenes];
    nt_thread thread = {.process = s->process};
    nt_derived heap = {NT_HEAP, .thread = &thread, .start = ms * MS,
                       .heap = {.allocated = 20 * NT_MIB, .allocated_in = seconds * NT_SECOND}};

    if (ms / SECONDS % seconds == 0)
        CHECK_INT(side->subscriber.notice(side, &(void *){NULL}, &heap), 0);
}

static void collect_often(scene *s, int64_t ms) {
    collect_every(s, ms, 1);
}

static void collect_sometimes(scene *s, int64_t ms) {
    collect_every(s, ms, 4);
}

static void collect_seldom(scene *s, int64_t ms) {
    collect_every(s, ms, 20);
}

TEST(diff, more_allocation_shows_also_against_a_base_that_hardly_collected) {
    const struct habits often = {.also = collect_often};

    CHECK_FACTOR(&compare((struct habits){.also = collect_sometimes}, often)->changes,
                 NT_MEASURE_ALLOCATION, "", 4);
    end();
    CHECK_FACTOR(&compare((struct habits){.also = collect_seldom}, often)->unsteady,
                 NT_MEASURE_ALLOCATION, "", 20);
    end();
    compare((struct habits){0}, often);
    CHECK_CONTAINS(nt_buf_text(&out), "too few collections measured it in the base");
    end();
}

TEST(diff, the_flame_graph_scales_the_base_to_the_later_load) {
    NT_CLEANUP(nt_diff_flame_deinit) nt_diff_flame flame;
    const nt_diff_service *service =
        compare((struct habits){.seconds = 200}, (struct habits){.seconds = 100, .load = 4});

    CHECK_INT(nt_diff_flame_init(&flame, &diff, service), 0);

    const nt_diff_stack *stack = nt_dict_find(&flame.stacks, nt_span_of("Shop.B"));
    CHECK(stack && fabs(stack->weights[NT_AFTER] / stack->weights[NT_BASE] - 1) < 0.25);
    end();
}

TEST(diff, one_burst_is_shown_apart_from_the_changes) {
    const nt_diff_service *service = compare((struct habits){0}, (struct habits){.storm_at = 7});

    CHECK_INT(service->changes.count, 0);
    CHECK(service->unsteady.count);
    CHECK_TEXT(service->unsteady.items[0].subject, "Storm");
    end();
}

TEST(diff, start_up_is_left_out) {
    compare((struct habits){0}, (struct habits){.slow_start = 9});
    CHECK(!strstr(nt_buf_text(&out), "Storm"));
    CHECK_CONTAINS(nt_buf_text(&out), "10 s of start-up after the base is left out");
    end();
}

TEST(diff, what_was_not_recorded_is_said_and_is_no_change) {
    CHECK_INT(compare((struct habits){0}, (struct habits){.without_cpu = true})->changes.count, 0);
    CHECK_CONTAINS(nt_buf_text(&out), "CPU samples are not compared");
    end();
    CHECK_INT(compare((struct habits){0}, (struct habits){.shed_at = 10})->changes.count, 0);
    CHECK_CONTAINS(nt_buf_text(&out), "requests were recorded for 34% of the time after the base");
    end();
}

TEST(diff, services_that_come_and_go_are_named) {
    compare((struct habits){.name = "Old", .seconds = 2},
            (struct habits){.name = "New\033[2J", .seconds = 2});
    CHECK_CONTAINS(nt_buf_text(&out), "Old: vanished");
    CHECK_CONTAINS(nt_buf_text(&out), "2J: appeared");
    CHECK(!strchr(nt_buf_text(&out), '\033'));
    end();
}

TEST(diff, another_service_of_the_same_assembly_is_no_base) {
    compare((struct habits){.seconds = 2, .labels[NT_PROCESS_UNIT] = "web.service"},
            (struct habits){.seconds = 2, .labels[NT_PROCESS_UNIT] = "jobs.service"});
    CHECK_INT(diff.compared, 0);
    CHECK_CONTAINS(nt_buf_text(&out), "Orders in web.service: vanished");
    CHECK_CONTAINS(nt_buf_text(&out), "Orders in jobs.service: appeared");
    end();
}

TEST(diff, a_container_under_a_new_name_is_compared_if_it_has_the_same_image) {
    static const char *const images[] = {"example:5000/shop:2", "example:5000/jobs:1"};

    for (size_t i = 0; i < NT_COUNT(images); i++) {
        compare(
            (struct habits){.seconds = 2,
                            .labels = {[NT_PROCESS_CONTAINER_NAME] = "calm_bell",
                                       [NT_PROCESS_IMAGE] = "example:5000/shop:1"}},
            (struct habits){
                .seconds = 2,
                .labels = {
                    [NT_PROCESS_CONTAINER_NAME] = "keen_ride", [NT_PROCESS_IMAGE] = images[i]}});
        CHECK_CONTAINS(nt_buf_text(&out),
                       i ? "Orders in calm_bell: vanished"
                         : "Orders: ran in calm_bell in the base and in keen_ride");
        end();
    }
}
