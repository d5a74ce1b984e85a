/* Made-up services, whose derived events go straight to `explain`, a second at a time. */
#include <xxhash.h>

#include "lib/analysis/topics.h"
#include "lib/explain/explain.h"
#include "lib/explain/timeline.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

#define START (1000 * NT_SECOND)
#define SERVE 0x1000
#define RANK 0x2000
#define DISPATCH 0x3000

struct service {
    nt_thread *thread;
    void *state;
};

/* This is what a service does in one second. Times are in milliseconds. */
struct second {
    int requests, ms;
    const char *route;
    int calls, call_ms; /* Each request makes these. */
    bool sql, calls_fail, fails;
    const char *path; /* This is the calls', if it is not /stock. */
    int cpu, burn;    /* The second is in Shop.Search.Rank. */
    int throttled, runnable, pause, locked, thrown;
    bool shed;
    const struct second *also; /* It serves these requests too. */
};

static const struct second calm = {20, 10, "GET /orders", 1, 5, .cpu = 50};

static scene s;
static nt_explain *explain;
static nt_explanation found;
static struct service services[4];
static size_t service_count;

static int drop(void *context NT_UNUSED, const nt_record *record NT_UNUSED,
                nt_error *error NT_UNUSED) {
    return 0;
}

static void tell(struct service *service, int64_t second, int64_t from_ms, int64_t ms,
                 nt_derived derived) {
    const nt_subscriber *subscriber = nt_explain_subscriber(explain, (nt_clock){0});

    derived.thread = service->thread;
    derived.began = derived.start = START + second * NT_SECOND + from_ms * MS;
    derived.duration = ms * MS;
    CHECK_INT(subscriber->notice(subscriber->context, &service->state, &derived), 0);
    nt_stack_unref(derived.stack);
}

static void tell_recorder(struct service *service, int64_t second, nt_recorder_event event) {
    event.providers = "";
    event.last_events = event.last_events ?: "";
    event.cgroup = event.cgroup ?: "";
    tell(service, second, 0, 0, (nt_derived){NT_RECORDER, .recorder = &event});
}

static void begin_with(int64_t range_from, bool filtered) {
    scene_init(&s, (nt_consumer){drop, NULL});
    scene_method(&s, SERVE, "Shop.Orders", "Serve");
    scene_method(&s, RANK, "Shop.Search", "Rank");
    scene_method(&s, DISPATCH, "System.Threading.ThreadPoolWorkQueue", "Dispatch");
    explain = nt_explain_new((nt_interval){START + range_from * NT_SECOND, INT64_MAX}, filtered);
    CHECK(explain);
    service_count = 0;
}

static void begin(int64_t range_from) {
    begin_with(range_from, false);
}

/* Only the first has names for its code. */
static struct service *start(const char *name, int64_t second) {
    struct service *service = &services[service_count++];
    nt_process *process = service == services
                              ? nt_process_ref(s.process)
                              : nt_merger_foreign_process(&s.merger, 0, SCENE_PID + service_count);

    CHECK(nt_process_labels_set(&process->labels, NT_PROCESS_SERVICE, nt_span_of(name)) >= 0);
    *service = (struct service){.thread = nt_process_thread(process, 1)};
    nt_process_unref(process);
    tell_recorder(service, second,
                  (nt_recorder_event){NT_RECORDER_ATTACH, .started = START + second * NT_SECOND});
    return service;
}

static void serve(struct service *service, int64_t second, const struct second *does) {
    const nt_callee callee =
        does->sql ? (nt_callee){NT_CALL_DATABASE, "PostgreSQL", "SELECT 1"}
                  : (nt_callee){NT_CALL_HTTP, "127.0.0.1:81", does->path ?: "/stock"};

    for (int i = 0; i < does->requests && !does->shed; i++) {
        int64_t at = 1000 * i / does->requests;

        for (int nth = 1; nth <= does->calls; nth++)
            tell(service, second, at, does->call_ms,
                 (nt_derived){NT_CALL, .route = does->route,
                              .call = {{true, .failed = does->calls_fail},
                                       callee,
                                       .nth_of_operation = (uint32_t)nth}});
        tell(service, second, at, does->ms,
             (nt_derived){NT_REQUEST, .route = does->route,
                          .request.outcome = {true, .failed = does->fails}});
    }
}

static void run(struct service *service, int64_t from, int64_t until, struct second does) {
    unsigned topics = NT_TOPIC(NT_TOPICS) - 1 - NT_TOPIC(NT_TOPIC_SAMPLES);

    if (does.shed)
        topics &= ~(NT_TOPIC(NT_TOPIC_REQUESTS) | NT_TOPIC(NT_TOPIC_CALLS));
    for (int64_t second = from; second < until; second++) {
        nt_derived usage = {NT_USAGE, .usage = {(does.cpu + does.burn) * MS, does.throttled * MS,
                                                .resources = NT_RESOURCES_UNKNOWN}};

        usage.usage.resources.cpu_wait = does.runnable * MS;
        serve(service, second, &does);
        if (does.also)
            serve(service, second, does.also);
        for (int ms = 0; ms < does.cpu + does.burn; ms += 50)
            tell(service, second, ms % 1000, 0,
                 (nt_derived){NT_CPU_SAMPLE,
                              .stack = scene_stack(ms < does.cpu ? SERVE : RANK, SERVE),
                              .cpu.time = 50 * MS});
        for (int i = 0; i < does.thrown; i++)
            tell(service, second, 0, 0,
                 (nt_derived){NT_EXCEPTION, .stack = scene_stack(RANK, SERVE),
                              .exception.type = nt_span_of("System.FormatException"),
                              .exception.message = nt_span_of("No digit")});
        for (int ms = 0; ms < does.locked; ms += 500)
            tell(service, second, 0, 500,
                 (nt_derived){NT_LOCK_WAIT, .stack = scene_stack(RANK, SERVE)});
        if (does.pause)
            tell(service, second, 0, does.pause,
                 (nt_derived){NT_GC_PAUSE, .gc = {.generation = 2, .known = true}});
        tell(service, second, 0, 1000, usage);
        tell(service, second, 0, 1000,
             (nt_derived){NT_COVERAGE, .coverage = {true, .topics = topics}});
    }
}

/* Checks the incidents, as in "Shop cpu_burn 20-30: Shop.Search.Rank burned", and ends the scene.
 */
static void expect(size_t count, const char *part) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    CHECK_INT(nt_explain_finish(explain, false, &found), 0);
    for (size_t i = 0; i < found.incidents.count; i++) {
        nt_incident *incident = &found.incidents.items[i];

        nt_buf_printf(&text, "%s %s %d-%d: %s", nt_process_name(incident->process), incident->kind,
                      (int)((incident->span.from - START) / NT_SECOND),
                      (int)((incident->span.until - START) / NT_SECOND),
                      nt_buf_text(&incident->summary));
        for (size_t j = 0; j < incident->effects.count; j++)
            nt_buf_printf(&text, " +%s", incident->effects.items[j].kind);
        nt_buf_put_u8(&text, '\n');
    }
    nt_explanation_render_text(&text, &found, &(nt_look){.frames = 2}, SIZE_MAX, "");
    nt_explanation_render_json(&text, &found, SIZE_MAX, "");

    size_t actual = found.incidents.count;
    nt_explanation_deinit(&found);
    nt_explain_free(explain);
    for (size_t i = 0; i < service_count; i++)
        nt_thread_unref(services[i].thread);
    scene_deinit(&s);
    if (actual != count)
        test_fail(__FILE__, __LINE__, "not %zu incidents: %s", count, nt_buf_text(&text));
    CHECK_CONTAINS(nt_buf_text(&text), part);
}

TEST(explain, names_the_cause_and_not_its_effects) {
    const char *route = calm.route;
    const struct {
        struct second fault;
        const char *told;
    } cases[] = {
        {{20, 300, route, 1, 200, .cpu = 50, .burn = 900, .runnable = 2000},
         "cpu_burn 20-35: Shop.Search.Rank burned CPU: about 0.90 cores more than normal. "
         "+slow_dependency"},
        {{20, 400, route, 1, 5, .cpu = 50, .throttled = 600, .runnable = 900, .pause = 300},
         "throttling 20-35: Its cgroup was throttled at its CPU limit, while it got 0.05 cores. "
         "+gc_pause"},
        {{20, 200, route, 1, 5, .cpu = 400, .pause = 300}, "gc_pause 20-35: The GC stopped"},
        {{20, 100, route, 1, 50, .cpu = 50, .runnable = 2000}, "cpu_wait 20-35"},
        {{20, 505, route, 1, 500, .cpu = 50},
         "slow_dependency 20-35: Calls to 127.0.0.1:81/stock took 500 ms on average, against 5 ms"},
        {{20, 505, route, 1, 500, .sql = true, .cpu = 50},
         "slow_sql 20-35: The command PostgreSQL"},
        {{20, 10, route, 1, 5, .calls_fail = true, .cpu = 50, .thrown = 20},
         "failing_dependency 20-35: 300 of 300 calls to 127.0.0.1:81 failed"},
        {{20, 200, route, 40, 5, .cpu = 400}, "n_plus_one 20-35: GET /orders made the same call"},
        {{20, 150, route, 1, 5, .cpu = 50, .locked = 3000}, "lock in Shop.Search.Rank"},
        {{20, 10, route, 1, 5, .cpu = 50, .thrown = 100}, "exception_storm 20-35: System.Format"},
        {{20, 500, route, 1, 5, .cpu = 50},
         "GET /orders was slow, and the evidence does not decide"},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        begin(0);

        struct service *shop = start("Shop", 0);
        run(shop, 0, 20, calm);
        run(shop, 20, 35, cases[i].fault);
        expect(1, cases[i].told);
    }
}

TEST(explain, follows_a_slow_call_into_the_service_that_answers_it) {
    begin(0);

    struct service *stock = start("Stock", 0);
    struct service *shop = start("Shop", 0);
    run(stock, 0, 20, (struct second){20, 4, "GET /stock", .cpu = 50});
    run(stock, 20, 35, (struct second){20, 400, "GET /stock", .cpu = 50, .locked = 8000});
    run(shop, 0, 20, calm);
    run(shop, 20, 35, (struct second){20, 410, calm.route, 1, 401, .cpu = 50});
    expect(1, "Stock lock_convoy 20-35: Threads queued for a lock in Shop.Search.Rank. +slow_dep");
}

TEST(explain, tells_of_other_processes_only_what_bears_on_the_chosen_one) {
    begin(0);

    struct service *stock = start("Stock", 0);
    struct service *shop = start("Shop", 0);
    struct service *mail = start("Mail", 0);
    nt_incident slow_call = {.process = shop->thread->process};
    const nt_explanation narrow = {{.items = &slow_call, .count = 1}, .processes = 1};
    nt_explain_widen(explain, &narrow);
    run(stock, 0, 20, (struct second){20, 4, "GET /stock", .cpu = 50});
    run(stock, 20, 35, (struct second){20, 400, "GET /stock", .cpu = 50, .locked = 8000});
    run(shop, 0, 20, calm);
    run(shop, 20, 35, (struct second){20, 410, calm.route, 1, 401, .cpu = 50});
    run(mail, 0, 20, (struct second){.cpu = 50});
    run(mail, 20, 35, (struct second){.cpu = 50, .thrown = 100});
    expect(1, "Stock lock_convoy 20-35");
}

TEST(explain, names_a_neighbour_that_takes_the_cpu) {
    begin(0);

    struct service *batch = start("Batch", 0);
    struct service *shop = start("Shop", 0);
    run(batch, 0, 20, (struct second){.cpu = 0});
    run(batch, 20, 35, (struct second){.burn = 1900});
    run(shop, 0, 20, calm);
    run(shop, 20, 35, (struct second){20, 90, calm.route, 1, 5, .cpu = 50, .runnable = 1000});
    expect(1, "Shop cpu_wait 20-35: Its threads waited for a CPU, while its neighbour Batch");
}

TEST(explain, sees_no_incident_in_more_load_or_a_first_load_or_a_job) {
    begin(0);
    run(start("Shop", 0), 0, 20, calm);
    run(services, 20, 40, (struct second){400, 10, calm.route, 1, 5, .cpu = 1000});
    expect(0, "Looked at: exits, CPU time, memory, requests");

    begin(0);
    run(start("Shop", 0), 0, 20, (struct second){.cpu = 0});
    run(services, 20, 60, (struct second){10, 900, calm.route, 12, 600, .cpu = 900});
    expect(0, "");

    begin(0);
    start("Shop", 0);
    for (int64_t minute = 0; minute < 4; minute++) {
        run(services, 60 * minute, 60 * minute + 54, calm);
        run(services, 60 * minute + 54, 60 * minute + 60,
            (struct second){20, 10, calm.route, 1, 5, .cpu = 50, .burn = 900});
    }
    expect(0, "");
}

TEST(explain, takes_no_idle_start_for_normal_because_the_load_waited_for_cpus) {
    const struct second loaded = {20, 10, calm.route, .cpu = 150, .runnable = 500};

    begin(0);
    run(start("Shop", 0), 0, 8, (struct second){.cpu = 0});
    run(services, 8, 40, loaded);
    run(services, 40, 55,
        (struct second){20, 90, calm.route, .cpu = 150, .burn = 600, .runnable = 500});
    run(services, 55, 70, loaded);
    expect(1, "CPU: 0.75 cores, against 0.13 normally");
}

TEST(explain, judges_what_was_always_there_by_fixed_limits) {
    begin(0);
    run(start("Shop", 0), 0, 30, (struct second){20, 200, calm.route, .locked = 4000});
    expect(1, "lock_convoy 3-30");
}

TEST(explain, leaves_out_what_ended_before_the_range_and_admits_to_bursts) {
    struct second shed = calm;

    shed.shed = true;
    begin(40);
    run(start("Shop", 0), 0, 20, calm);
    run(services, 20, 30, (struct second){20, 10, calm.route, 1, 5, .cpu = 50, .burn = 900});
    run(services, 30, 50, calm);
    run(services, 50, 70, shed);
    expect(0, "Recorded only in part, as in bursts: requests of Shop (pid 42)");
}

TEST(explain, compares_a_deploy_with_the_process_before_it) {
    const nt_recorder_event stop = {NT_RECORDER_EXIT, .reason = NT_EXIT_EXITED};

    for (int call_ms = 5; call_ms < 600; call_ms += 495) {
        begin(0);
        run(start("Shop", 0), 0, 30, calm);
        tell_recorder(services, 30, stop);
        run(start("Shop", 31), 31, 60,
            (struct second){20, call_ms + 5, calm.route, 1, call_ms, .cpu = 50});
        for (size_t i = 0; i < 2; i++)
            CHECK(nt_process_labels_set(&services[i].thread->process->labels, NT_PROCESS_VERSION,
                                        nt_span_of(i ? "1.1" : "1.0")) >= 0);
        expect(call_ms == 500,
               call_ms == 500 ? "the deploy of version 1.1, which replaced 1.0" : "");
    }
}

TEST(explain, takes_its_normal_from_a_replica_and_not_from_another_service) {
    for (size_t is_replica = 0; is_replica < 2; is_replica++) {
        const char *const places[2][2] = {{"web-0", "web"}, {"web-1", is_replica ? "web" : "jobs"}};

        begin(0);
        run(start("Shop", 0), 0, 30, calm);
        tell_recorder(services, 30,
                      (nt_recorder_event){NT_RECORDER_EXIT, .reason = NT_EXIT_EXITED});
        run(start("Shop", 31), 31, 60, (struct second){20, 505, calm.route, 1, 500, .cpu = 50});
        for (size_t i = 0; i < 2; i++) {
            nt_process_labels *labels = &services[i].thread->process->labels;

            CHECK(nt_process_labels_set(labels, NT_PROCESS_POD, nt_span_of(places[i][0])) > 0);
            CHECK(nt_process_labels_set(labels, NT_PROCESS_WORKLOAD, nt_span_of(places[i][1])) > 0);
        }
        expect(is_replica, is_replica ? "1. Shop in web-1 (pid " : "No incident");
    }
}

/* Runs version 1.0 for 30 s, and starts version 1.1. */
static struct service *deploy_after(struct second before) {
    begin(0);
    run(start("Shop", 0), 0, 30, before);
    tell_recorder(services, 30, (nt_recorder_event){NT_RECORDER_EXIT, .reason = NT_EXIT_EXITED});
    start("Shop", 31);
    for (size_t i = 0; i < 2; i++)
        CHECK(nt_process_labels_set(&services[i].thread->process->labels, NT_PROCESS_VERSION,
                                    nt_span_of(i ? "1.1" : "1.0")) >= 0);
    return &services[1];
}

TEST(explain, blames_a_deploy_for_a_slower_route_and_not_for_a_busy_host) {
    run(deploy_after((struct second){4, 1, calm.route, .cpu = 50}), 31, 60,
        (struct second){4, 45, calm.route, .cpu = 50});
    expect(1,
           "GET /orders was slow, and the evidence does not decide why. It began with the deploy");

    const struct second busy = {20, 10, calm.route, .cpu = 50, .runnable = 3000};
    run(deploy_after(busy), 31, 60, busy);
    expect(2, "does not account for that.\n   Felt:     Requests took 10 ms on average, against 10 "
              "ms before.");
}

TEST(explain, keeps_what_was_slow_before_a_cause_apart_from_it) {
    const struct second slow = {5, 100, .route = "GET /books"};

    for (int i = 0; i < 2; i++) {
        begin(0);
        run(start("Shop", 0), 0, 20,
            (struct second){20, 10, calm.route,
                            .also = &(struct second){5, 5, .route = slow.route}});
        run(services, 20, 50, (struct second){20, 10, calm.route, .also = &slow});
        run(services, 50, 60, (struct second){20, 500, calm.route, .locked = 8000, .also = &slow});
        expect(2, i ? "lock_convoy 50-60" : "unexplained 20-60: GET /books was slow");
    }
}

TEST(explain, does_not_take_a_bad_start_for_normal) {
    begin(30);
    run(start("Shop", 0), 0, 25, (struct second){20, 30, calm.route, .cpu = 50, .runnable = 5000});
    run(services, 25, 40, (struct second){20, 10, calm.route, .cpu = 50, .runnable = 200});
    run(services, 40, 55, (struct second){20, 90, calm.route, .cpu = 50, .runnable = 1500});
    expect(1, "cpu_wait 40-55");
}

TEST(explain, follows_a_call_to_itself_on_to_the_service_behind) {
    begin(0);

    struct service *stock = start("Stock", 0);
    struct service *shop = start("Shop", 0);
    run(stock, 0, 20, (struct second){20, 4, "GET /stock", .cpu = 50});
    run(stock, 20, 35, (struct second){20, 400, "GET /stock", .cpu = 50, .locked = 8000});
    run(shop, 0, 20, (struct second){20, 12, "GET /", 1, 11, .path = "/orders", .also = &calm});
    run(shop, 20, 35,
        (struct second){20, 420, "GET /", 1, 415, .path = "/orders",
                        .also = &(struct second){20, 410, calm.route, 1, .call_ms = 401}});
    expect(1, "Stock lock_convoy 20-35");
}

TEST(explain, words_a_storm_by_its_route_and_message) {
    const struct second failing = {5, 10, "GET /fines", .fails = true};
    const struct {
        struct second before, fault;
        const char *told;
    } cases[] = {
        {calm,
         {20, 10, calm.route, .thrown = 50, .also = &failing},
         "75 of 375 recorded requests failed, most often for GET /fines: 100% of those."},
        {{0}, {.thrown = 50}, "The first message from there was \"No digit\"."},
        {{0}, {.thrown = 50}, "It served no requests"},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        begin(0);
        run(start("Shop", 0), 0, 20, cases[i].before);
        run(services, 20, 35, cases[i].fault);
        expect(1, cases[i].told);
    }
}

/* The pool starves for 3 s, and six threads are seen blocked from then on until `until`. */
static void block_pool(int64_t until) {
    begin(0);
    start("Shop", 0);
    for (int64_t second = 0; second < 35; second++) {
        bool is_blocked = second >= 20 && second < until;

        if (second >= 20 && second < 23)
            tell(services, second, 0, 0, (nt_derived){NT_STARVATION, .pool.threads = 6});
        for (int i = 0; i < (is_blocked ? 6 : 1); i++)
            tell(
                services, second, 0, 1000,
                (nt_derived){NT_SAMPLE, .stack = scene_stack(RANK, is_blocked ? DISPATCH : SERVE)});
        run(services, second, second + 1, calm);
    }
}

TEST(explain, counts_and_dates_blocked_threads_by_the_looks_that_show_them) {
    block_pool(23);
    expect(1, "by the stacks that were taken: up to 6.");
    block_pool(35);
    expect(1, "blocked_pool 20-35");
    block_pool(35);
    expect(1, "and not over");
}

TEST(explain, calls_live_only_what_a_full_collection_kept) {
    begin(0);
    start("Shop", 0);
    for (int64_t second = 0; second < 40; second++) {
        uint64_t bytes = (uint64_t)NT_MAX(second - 19, 1) * 10 * NT_MIB;

        tell(services, second, 0, 0,
             (nt_derived){NT_HEAP,
                          .heap = {.objects = bytes, .survived = second <= 30 ? bytes : 0}});
        run(services, second, second + 1, calm);
    }
    expect(1, "found 100 MiB of the growth alive. The other 90 MiB");
}

TEST(explain, admits_to_a_short_normal) {
    begin(0);
    run(start("Shop", 0), 0, 7, calm);
    run(services, 7, 20, (struct second){20, 505, calm.route, 1, 500, .cpu = 50});
    expect(1, "Normal rests on only 4 s");
}

TEST(explain, names_the_signal_of_a_crash_without_a_stack) {
    const nt_crash crash = {.kind = "unknown",
                            .type = "",
                            .message = "",
                            .stack = "",
                            .inner = "",
                            .cause_type = "",
                            .cause_message = "",
                            .cause_stack = "",
                            .source = "",
                            .problem = "",
                            .advice = ""};

    begin(0);
    run(start("Shop", 0), 0, 20, calm);
    tell(services, 20, 0, 0,
         (nt_derived){NT_CRASH, .crash = {.kind = NT_CRASH_UNKNOWN, .details = &crash}});
    tell_recorder(services, 20,
                  (nt_recorder_event){NT_RECORDER_EXIT, .reason = NT_EXIT_KILLED, .code = 11});
    expect(1, "Killed by SIGSEGV");
}

TEST(explain, notes_growth_that_no_collection_has_looked_into) {
    begin(0);
    start("Shop", 0);
    for (int64_t second = 0; second < 60; second++) {
        uint64_t grown = second < 20 ? 0 : (uint64_t)(second - 20) * 4 * NT_MIB;

        tell(services, second, 0, 0,
             (nt_derived){NT_ALLOCATION, .stack = scene_stack(RANK, SERVE),
                          .allocation = {.type = nt_span_of("Draft"), .bytes = 4 * NT_MIB}});
        tell(services, second, 0, 0, (nt_derived){NT_MEMORY, .memory.rss = 100 * NT_MIB + grown});
        run(services, second, second + 1, calm);
    }
    expect(0, "above all Draft in Shop.Search.Rank. No collection ran");
}

TEST(explain, does_not_claim_to_have_looked_at_what_was_cut_out) {
    begin_with(0, true);
    run(start("Shop", 0), 0, 20, (struct second){0});
    expect(0, "Looked at: exits, CPU time, memory.");
}

TEST(explain, tells_a_loop_of_deaths_from_one) {
    const nt_recorder_event kill = {NT_RECORDER_EXIT, .reason = NT_EXIT_KILLED, .code = 9,
                                    .oom_kills = 1};

    for (int64_t deaths = 1; deaths <= 3; deaths += 2) {
        begin(0);
        for (int64_t i = 0; i < deaths; i++) {
            run(start("Shop", 11 * i), 11 * i, 11 * i + 10, calm);
            tell_recorder(&services[i], 11 * i + 10, kill);
        }
        expect(1, deaths == 1 ? "oom_kill 10-10" : "crash_loop 10-32: It died 3 times in 22 s");
    }
}

TEST(explain, says_how_sure_a_kill_for_memory_is) {
    static const struct {
        const char *reason, *kill, *scope, *cgroup;
        const char *told;
    } cases[] = {
        {NT_EXIT_KILLED, "confirmed", NT_OOM_OF_CGROUP, "shop.slice",
         "oom_kill 10-10: The kernel killed it for lack of memory, at the limit of 200 MiB on "
         "shop.slice."},
        {NT_EXIT_KILLED, "confirmed", NT_OOM_OF_CGROUP,
         "kubepods-burstable-pod00478371_04ad_4bda_9575_6fc7e9c3cfcf.slice",
         "oom_kill 10-10: The kernel killed it for lack of memory, at the limit of 200 MiB on "
         "its pod."},
        {NT_EXIT_KILLED, "confirmed", NT_OOM_OF_CGROUP, "kubepods-burstable.slice",
         "oom_kill 10-10: The kernel killed it for lack of memory, at the limit of 200 MiB on "
         "kubepods-burstable.slice."},
        {NT_EXIT_UNKNOWN, "possible", "", "pod00478371-04ad-4bda-9575-6fc7e9c3cfcf",
         "killed 10-10: Ended; the kernel did not tell how; the out-of-memory killer struck in "
         "its pod around then"},
        {NT_EXIT_KILLED, "confirmed", NT_OOM_OF_HOST, "",
         "oom_kill 10-10: The kernel killed it for lack of memory, when the host ran out."},
        {NT_EXIT_UNKNOWN, "likely", "", "",
         "oom_kill 10-10: The kernel most likely killed it for lack of memory, under a limit of "
         "200 MiB."},
        {NT_EXIT_UNKNOWN, "possible", "", "shop.slice",
         "killed 10-10: Ended; the kernel did not tell how; the out-of-memory killer struck in "
         "shop.slice around then, and nothing says whom"},
        {NT_EXIT_KILLED, "no", "", "",
         "killed 10-10: Killed by SIGKILL; the out-of-memory killer struck another process"},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        begin(0);
        run(start("Shop", 0), 0, 10, calm);
        tell_recorder(&services[0], 10,
                      (nt_recorder_event){NT_RECORDER_EXIT, .reason = cases[i].reason, .code = 9,
                                          .last_events = NT_LAST_EVENTS_MISSING, .oom_kills = 1,
                                          .oom_kill = cases[i].kill, .oom_scope = cases[i].scope,
                                          .cgroup = cases[i].cgroup,
                                          .resources.memory_limit = 200 * NT_MIB});
        expect(1, cases[i].told);
    }
}

TEST(explain, says_how_resident_memory_can_pass_the_limit) {
    begin(0);
    run(start("Shop", 0), 0, 10, calm);
    tell(services, 10, 0, 0,
         (nt_derived){NT_MEMORY, .memory = {.rss = 250 * NT_MIB, .limit = 200 * NT_MIB}});
    tell_recorder(
        &services[0], 10,
        (nt_recorder_event){NT_RECORDER_EXIT, .reason = NT_EXIT_KILLED, .code = 9, .oom_kills = 1});
    expect(1, "reach 250 MiB. That includes shared files");
}

TEST(explain, tells_hung_requests_from_connections_that_last) {
    static const struct {
        const char *route;
        bool hangs;
        const char *told;
    } cases[] = {
        {"GET /orders", true,
         "hung_requests 20-40: 10 requests for GET /orders hung, for up to 20 s"},
        {"GET /deliveries/feedback", true, "it may be meant to stay open"},
        {"GET /ws", false, "Requests for GET /ws stayed open for up to 20 s."},
        {"GET /chatHub", false, ""},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        begin(0);
        run(start("Shop", 0), 0, 40, calm);
        for (int64_t second = 20; second < 30; second++)
            tell(services, second, 0, (40 - second) * SECONDS,
                 (nt_derived){NT_REQUEST, NT_STILL_OPEN, .route = cases[i].route,
                              .request.outcome.certain = true});
        expect(cases[i].hangs, cases[i].told);
    }
}

TEST(explain, notes_a_burn_or_a_slow_call_that_it_takes_for_normal) {
    begin(0);
    run(start("Shop", 0), 0, 30, (struct second){20, 50, calm.route, .cpu = 50, .burn = 950});
    expect(0, "normal in Shop (pid 42): It used 1.0 cores, with 95% of the samples in Shop.Search");

    begin(0);
    run(start("Shop", 0), 0, 30, (struct second){20, 505, calm.route, 1, 500, .cpu = 50});
    expect(0, "(pid 42): Its requests waited 500 ms on average for 127.0.0.1:81/stock.");
}

TEST(explain, finds_ten_seconds_in_hours) {
    const struct second idle = {2, 10, calm.route, .cpu = 50};

    begin(0);
    run(start("Shop", 0), 0, 5000, idle);
    run(services, 5000, 5010, (struct second){2, 10, calm.route, .cpu = 50, .burn = 900});
    run(services, 5010, 15000, idle);
    expect(1, "cpu_burn 5000-5010");
}

/* Returns from a half to one and a half times `mean`. */
static int jitter(uint64_t *random, int mean) {
    return mean / 2 + (int)test_random(random, (uint64_t)mean + 1);
}

TEST(explain, finds_nothing_in_steady_noise) {
    for (uint64_t seed = 1; seed <= 40; seed++) {
        uint64_t random = seed;
        int requests = 1 + (int)test_random(&random, 30);
        int ms = 1 << test_random(&random, 11);
        int cpu = 20 << test_random(&random, 7);
        int thrown = (int)test_random(&random, 10);

        begin(0);
        start("Shop", 0);
        for (int64_t second = 0; second < 120; second++) {
            int hiccup = test_random(&random, 40) ? 0 : 150;

            run(services, second, second + 1,
                (struct second){jitter(&random, requests), jitter(&random, ms) + hiccup, calm.route,
                                1, jitter(&random, ms / 2) + hiccup,
                                .calls_fail = !test_random(&random, 200) && requests < 3,
                                .cpu = cpu * 4 / 5 + jitter(&random, cpu / 5),
                                .runnable = jitter(&random, cpu / 4), .pause = jitter(&random, 10),
                                .thrown = jitter(&random, thrown)});
        }
        expect(0, "");
    }
}

TEST(explain, keeps_a_timeline_bounded_and_its_sums_whole) {
    NT_CLEANUP(nt_timeline_deinit) nt_timeline timeline = {0};
    nt_sum sum = {0};

    for (int64_t time = 0; time < NT_HOUR; time += NT_SECOND) {
        CHECK_INT(nt_timeline_reach(&timeline, time, NT_SLOTS_MIN), 0);
        nt_timeline_count(&timeline, (nt_interval){time, time}, NT_THROWN, 1);
        CHECK(timeline.slots.count <= NT_SLOTS_MIN + 1);
    }
    CHECK_INT(nt_timeline_sum(&timeline, (nt_interval){0, NT_HOUR}, false, 0, &sum), 0);
    CHECK_INT(sum.figures[NT_THROWN], 3600);
}

/* A story is a recording of two services in many traces. Times are in seconds. */
#define STORY_TRACES 10
#define STORY_TRACE_LENGTH 120
#define STORY_LENGTH (STORY_TRACES * STORY_TRACE_LENGTH)
#define STORIES 24

struct story {
    uint64_t seed;
    struct second fault; /* The first service does this from `from` to `until`. */
    int64_t from, until;
    uint64_t leak; /* The second one keeps so many bytes in each second. */
};

/* The same seed and the same question always give the same number below `limit`. */
static int draw(uint64_t seed, int64_t question, int limit) {
    return (int)(XXH3_64bits_withSeed(&question, sizeof(question), seed) % (uint64_t)limit);
}

/* Faults range from too slight to plain, and a third of them begin near the edge of a trace. */
static struct story make_up_story(uint64_t seed) {
    struct story story = {.seed = seed, .fault = calm};
    int strength = 5 + draw(seed, -1, 95);
    int trace = 1 + draw(seed, -2, STORY_TRACES - 3);

    story.from = trace * STORY_TRACE_LENGTH +
                 (draw(seed, -3, 3) ? draw(seed, -4, STORY_TRACE_LENGTH) : draw(seed, -4, 9) - 4);
    story.until = story.from + 2 + draw(seed, -5, draw(seed, -6, 4) ? 20 : 800);
    story.leak = draw(seed, -7, 4) ? 0 : NT_MIB / 2;
    story.fault.ms += draw(seed, -8, 2) * 3 * strength;
    switch (seed % 8) {
    case 0:
        story.fault.burn = 50 * (strength / 5);
        break;
    case 1:
        story.fault.throttled = 4 * strength;
        break;
    case 2:
        story.fault.pause = 2 * strength;
        break;
    case 3:
        story.fault.call_ms += strength;
        story.fault.ms += strength;
        break;
    case 4:
        story.fault.locked = 500 * (strength / 20);
        break;
    case 5:
        story.fault.thrown = strength;
        break;
    case 6:
        story.fault.calls = strength / 3;
        break;
    default:
        story.fault.calls_fail = true;
    }
    return story;
}

static void play_trace(const struct story *story, int64_t trace, bool attaches) {
    int64_t from = trace * STORY_TRACE_LENGTH;

    for (size_t i = 0; i < service_count; i++) {
        if (attaches) {
            services[i].state = NULL;
            tell_recorder(
                &services[i], from,
                (nt_recorder_event){NT_RECORDER_ATTACH, .started = START, .since = START});
        }
        for (int64_t second = from; second < from + STORY_TRACE_LENGTH; second++) {
            bool is_faulty = i == 0 && second >= story->from && second < story->until;
            struct second does = is_faulty ? story->fault : calm;
            uint64_t live = 100 * NT_MIB + i * story->leak * (uint64_t)second;

            does.requests += draw(story->seed + i, 2 * second, 11) - 5;
            does.ms += draw(story->seed + i, 2 * second + 1, 4);
            run(&services[i], second, second + 1, does);
            if (second % 5 == 0)
                tell(&services[i], second, 0, 0,
                     (nt_derived){NT_HEAP, .heap = {live, .objects = live, .survived = live}});
        }
    }
}

static void begin_story(void) {
    begin(0);
    start("Shop", 0);
    start("Stock", 0);
    nt_explain_free(explain);
    for (size_t i = 0; i < service_count; i++)
        strcpy(services[i].thread->process->identity.boot_id, "boot");
}

static void end_story(void) {
    for (size_t i = 0; i < service_count; i++)
        nt_thread_unref(services[i].thread);
    scene_deinit(&s);
}

/* Appends who had which incident and when, by service, and then the notes. Frees `explain`. */
static void describe_incidents(nt_buf *out) {
    CHECK_INT(nt_explain_finish(explain, false, &found), 0);
    for (size_t i = 0; i < service_count * found.incidents.count; i++) {
        const nt_incident *incident = &found.incidents.items[i % found.incidents.count];

        if (incident->process->identity.pid !=
            services[i / found.incidents.count].thread->process->identity.pid)
            continue;
        nt_buf_printf(out, "%s %s %s, %zu frames", nt_process_name(incident->process),
                      incident->kind, incident->culprit ?: "-",
                      incident->stack ? (size_t)incident->stack->count : 0);

        /* A digest drops the readings of memory that differ little, so a growth's ends may move. */
        if (!incident->is_growth)
            nt_buf_printf(out, ", %d-%d", (int)((incident->span.from - START) / NT_SECOND),
                          (int)((incident->span.until - START) / NT_SECOND));
        nt_buf_put_u8(out, '\n');
    }
    for (size_t i = 0; i < found.notes.count; i++)
        nt_buf_printf(out, "%s\n", found.notes.items[i]);
    nt_explanation_deinit(&found);
    nt_explain_free(explain);
}

static void digest_trace(const struct story *story, int64_t trace, nt_buf *digest) {
    CHECK((explain = nt_explain_new_digest(false)));
    play_trace(story, trace, true);
    CHECK_INT(nt_explain_finish_digest(explain, false, digest), 0);
    nt_explain_free(explain);
}

/* Returns how many traces had to be read. */
static size_t explain_by_digests(const struct story *story, const nt_selection *selection,
                                 nt_buf *out) {
    nt_explain *joined = nt_explain_new((nt_interval){START, INT64_MAX}, false);
    const bool *chosen;
    size_t read = 0;

    for (int64_t trace = 0; trace < STORY_TRACES; trace++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf digest = {0};

        digest_trace(story, trace, &digest);
        CHECK_INT(nt_explain_add_digest(joined, nt_buf_span(&digest), selection, NULL), 0);
    }
    explain = joined;
    CHECK_INT(nt_explain_choose(explain, &chosen), 0);
    for (int64_t trace = 0; trace < STORY_TRACES; trace++) {
        if (chosen[trace])
            play_trace(story, trace, trace == 0 || !chosen[trace - 1]);
        read += chosen[trace];
    }
    describe_incidents(out);
    return read;
}

TEST(explain, finds_by_digests_what_it_finds_by_reading_everything) {
    size_t with_incidents = 0;
    size_t read = 0;

    for (uint64_t seed = 0; seed < STORIES; seed++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf whole = {0};
        NT_CLEANUP(nt_buf_deinit) nt_buf digested = {0};
        const struct story story = make_up_story(seed);

        nt_buf_printf(&whole, "Story %d:\n", (int)seed);
        nt_buf_put_text(&digested, nt_buf_text(&whole));
        begin_story();
        explain = nt_explain_new((nt_interval){START, INT64_MAX}, false);
        for (int64_t trace = 0; trace < STORY_TRACES; trace++)
            play_trace(&story, trace, trace == 0);
        describe_incidents(&whole);
        read += explain_by_digests(&story, &(nt_selection){0}, &digested);
        end_story();
        CHECK_TEXT(nt_buf_text(&digested), nt_buf_text(&whole));
        with_incidents += strstr(nt_buf_text(&whole), "Shop ") != NULL;
    }
    CHECK(with_incidents >= STORIES / 2);
    CHECK(read <= STORIES * STORY_TRACES / 2);
}

TEST(explain, reads_no_trace_for_a_service_without_incidents) {
    struct story story = {.fault = calm, .from = 500, .until = 520};
    const nt_selection stock = {.services = {.items = (char *[]){(char[]){"st*"}}, .count = 1}};
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    story.fault.burn = 900;
    begin_story();
    CHECK_INT(explain_by_digests(&story, &stock, &text), 0);
    CHECK(nt_span_starts_with(nt_buf_span(&text), "Looked at: "));
    CHECK_INT(explain_by_digests(&story, &(nt_selection){0}, &text), 2);
    CHECK_CONTAINS(nt_buf_text(&text), "Shop cpu_burn Shop.Search.Rank, 2 frames, 500-520");
    end_story();
}

TEST(explain, refuses_a_digest_that_is_cut_short_or_of_another_version) {
    NT_CLEANUP(nt_buf_deinit) nt_buf digest = {0};
    const nt_selection all = {0};

    begin_story();
    digest_trace(&(struct story){0}, 0, &digest);
    explain = nt_explain_new((nt_interval){START, INT64_MAX}, false);
    for (size_t size = 0; size < digest.size; size++)
        CHECK_INT(nt_explain_add_digest(explain, (nt_span){digest.data, size}, &all, NULL),
                  -EBADMSG);
    digest.data[0]++;
    CHECK_INT(nt_explain_add_digest(explain, nt_buf_span(&digest), &all, NULL), -ESTALE);
    CHECK_INT(nt_explain_finish(explain, false, &found), 0);
    CHECK_INT(found.processes, 0);
    nt_explanation_deinit(&found);
    nt_explain_free(explain);
    end_story();
}
