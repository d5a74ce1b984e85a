/* The triggers, behind a real analysis stage, on a clock that the test moves. */
#include "daemon/watch/watch.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

#define HOST_MEMORY (1000 * NT_MIB)

static scene s;
static nt_analysis analysis;
static struct watch watch;
static conf *config;
static nt_buf notes;
static bool refuses;
static nt_interval pinned;

static int burst(void *context NT_UNUSED, const conf_trigger *trigger NT_UNUSED,
                 const nt_process *process NT_UNUSED, nt_error *error) {
    return refuses ? nt_fail(error, -ESRCH, "refused") : 0;
}

static int pin(void *context NT_UNUSED, nt_interval window, const char *title) {
    CHECK_CONTAINS(title, ": Orders (pid 42): ");
    pinned = window;
    return refuses ? -EBUSY : 0;
}

static void announce(void *context NT_UNUSED, nt_process *process NT_UNUSED,
                     const nt_recorder_event *event, const char *title NT_UNUSED) {
    nt_buf_printf(&notes, "%s: %s", event->name, event->reason);
    if (strcmp(event->action, "snapshot") != 0)
        nt_buf_printf(&notes, " [%s]", event->action);
    nt_buf_put_u8(&notes, ';');
}

static conf *parse(const char *text) {
    conf *parsed;
    nt_error error = {0};

    conf_parse(&parsed, "test", nt_span_of(text), NULL, 0, &error);
    CHECK_TEXT(error.message, "");
    return parsed;
}

static void begin(const char *text) {
    refuses = false;
    config = parse(text);
    nt_analysis_init(&analysis, (nt_clock){0});
    CHECK_INT(watch_init(&watch, &analysis, config), 0);
    watch.matcher.host_memory = HOST_MEMORY;
    scene_init(&s, nt_analysis_consumer(&analysis));
    scene_attach(&s, 0, 1);
}

static void reload(const char *text) {
    conf *old = config;

    config = parse(text);
    CHECK_INT(watch_configure(&watch, config), 0);
    conf_free(old);
}

/* Ticks at that time, and checks what has fired since the last tick. */
static void expect(int64_t ms, const char *fired) {
    watch_advance(&watch, ms * MS);
    triggers_act(&watch.triggers, config,
                 (struct trigger_actions){burst, burst, pin, announce, NULL}, ms * MS);
    CHECK_TEXT(nt_buf_text(&notes), fired);
    nt_buf_deinit(&notes);
}

static void end(void) {
    CHECK_INT(s.status, 0);
    nt_analysis_deinit(&analysis);
    watch_deinit(&watch);
    scene_deinit(&s);
    conf_free(config);
}

static void pause_for(int64_t from, int64_t until, uint32_t reason) {
    scene_suspend(&s, from, 9, reason);
    scene_restart(&s, until, 9);
}

static void memory(int64_t ms, int64_t rss_mib, int64_t peak_mib) {
    scene_recorder_event(&s, ms,
                         (nt_recorder_event){.kind = NT_RECORDER_USAGE,
                                             .rss = rss_mib * (int64_t)NT_MIB,
                                             .peak_rss = peak_mib * (int64_t)NT_MIB});
}

TEST(triggers, a_long_pause_pins_its_surroundings_and_then_cools_down) {
    begin("[trigger t]\non = gc_pause\nbefore = 5s\nafter = 3s\ncooldown = 1m\n");
    pause_for(1000, 1499, NT_SUSPEND_FOR_GC);
    pause_for(2000, 4000, 0);
    expect(5000, "");
    pause_for(10000, 10500, NT_SUSPEND_FOR_GC);
    expect(11500, "t: GC pause of 500 ms;");
    CHECK_INT(pinned.from, 5000 * MS);
    CHECK_INT(pinned.until, 13500 * MS);
    pause_for(69000, 70000, NT_SUSPEND_FOR_GC);
    expect(71000, "");
    pause_for(71000, 72000, NT_SUSPEND_FOR_GC);
    expect(73000, "t: GC pause of 1 s;");
    CHECK_INT(watch.triggers.fired, 2);
    end();
}

TEST(triggers, a_burst_lengthens_the_snapshot_and_a_refusal_is_told) {
    begin("[trigger t]\non = starvation\nprofile = sampling\nduration = 30s\ncooldown = 1s\n");
    scene_pool(&s, 60000, 5, NT_POOL_STARVATION);
    expect(61000, "t: thread-pool starvation, now 5 threads [burst of 30 s, snapshot];");
    CHECK_INT(pinned.until, 92000 * MS);
    refuses = true;
    scene_pool(&s, 70000, 6, NT_POOL_STARVATION);
    expect(71000, "t: thread-pool starvation, now 6 threads "
                  "[no burst (refused), no snapshot (too many are under way)];");
    CHECK_INT(pinned.until, 80000 * MS);
    end();
}

TEST(triggers, exceptions_count_by_type_service_and_second) {
    begin("[trigger storm]\non = exception\nrate = 3\n"
          "[trigger io]\non = exception\ntype = *.IO.*\n"
          "[trigger other]\non = exception\nservice = Billing\n");
    for (int64_t ms = 1000; ms <= 4000; ms += 600)
        scene_throw(&s, ms, "Late", "secret");
    expect(5000, "");
    scene_throw(&s, 6000, "Late", "secret");
    scene_throw(&s, 6100, "System.IO.Full", "secret");
    scene_throw(&s, 6999, "Late", "secret");
    expect(8000, "io: System.IO.Full;storm: 3 exceptions in a second, the last Late;");
    end();
}

TEST(triggers, events_logs_and_bad_exits_fire) {
    begin("[trigger event]\non = event\nprovider = Shop\nevent = Sold\n"
          "[trigger log]\non = log\n[trigger exit]\non = exit\n");
    scene_event(&s, 1000, 1, "Shop", 1, "Viewed");
    scene_event(&s, 1000, 1, "Mall", 2, "Sold");
    scene_recorder_event(&s, 1000,
                         (nt_recorder_event){.kind = NT_RECORDER_EXIT, .reason = NT_EXIT_EXITED});
    expect(2000, "");
    scene_event(&s, 3000, 1, "Shop", 2, "Sold");
    scene_event(&s, 3000, 1, "Microsoft-Extensions-Logging", 1, "FormattedMessage");
    scene_recorder_event(
        &s, 3000,
        (nt_recorder_event){.kind = NT_RECORDER_EXIT, .reason = NT_EXIT_KILLED, .code = 9});
    expect(4000, "event: Shop/Sold;log: Microsoft-Extensions-Logging/FormattedMessage;"
                 "exit: killed by signal 9;");
    end();
}

TEST(triggers, a_lock_wait_fires_once_whether_it_ends_or_not) {
    begin("[trigger t]\non = lock_wait\nthreshold = 2s\ncooldown = 1s\n");
    scene_wait(&s, 1000, 1, 0x10, 2);
    expect(2000, "");
    scene_acquire(&s, 2900, 1, 0);
    expect(4000, "");

    scene_wait(&s, 5000, 1, 0x10, 2);
    expect(6900, "");
    scene_acquire(&s, 7100, 1, 0);
    expect(8000, "t: thread 1 waited 2.1 s for a lock;");

    scene_wait(&s, 10000, 1, 0x10, 2);
    expect(11000, "");
    expect(12500, "t: thread 1 has waited 2.5 s for a lock that thread 2 holds;");
    expect(20000, "");
    scene_usage(&s, 20000, 0);
    scene_acquire(&s, 30000, 1, 0);
    expect(31000, "");
    end();
}

TEST(triggers, a_lock_wait_that_may_have_timed_out_fires_only_if_it_ends) {
    begin("[trigger t]\non = lock_wait\nthreshold = 2s\n");
    scene_method(&s, 0x1000, "Shop", "Pay");
    scene_method(&s, 0x2000, "System.Threading.Lock", "TryEnter_Outlined");
    s.stack = scene_stack(0x2000, 0x1000);
    scene_wait(&s, 1000, 1, 0x10, 2);
    expect(8000, "");
    scene_acquire(&s, 9000, 1, 0);
    expect(10000, "t: thread 1 waited 8 s for a lock;");
    end();
}

TEST(triggers, cpu_fires_once_for_each_stay_that_lasts) {
    begin("[trigger t]\non = cpu\nthreshold = 150%\nfor = 2s\nbefore = 1s\ncooldown = 1s\n");
    scene_usage(&s, 0, 0);
    scene_usage(&s, 1500, 3000);
    scene_usage(&s, 5000, 8000);
    expect(5000, "");
    scene_usage(&s, 6000, 10000);
    scene_usage(&s, 6100, 10000); /* This is too short to say anything. */
    scene_usage(&s, 7100, 11800);
    expect(8000, "t: CPU at 180% of a core, and high for 2.1 s;");
    CHECK_INT(pinned.from, 4000 * MS);
    scene_usage(&s, 10000, 20000);
    scene_usage(&s, 20000, 20000);
    expect(21000, "");
    scene_usage(&s, 30000, 40000);
    expect(31000, "t: CPU at 200% of a core, and high for 10 s;");
    end();
}

TEST(triggers, memory_goes_by_a_size_or_by_the_tightest_limit) {
    nt_recorder_event limited = {.kind = NT_RECORDER_RESOURCES, .resources = NT_RESOURCES_UNKNOWN};

    begin("[trigger size]\non = memory\nthreshold = 300M\ncooldown = 1s\n"
          "[trigger share]\non = memory\ncooldown = 1s\n");
    limited.resources.memory_limit = 0;
    scene_recorder_event(&s, 0, limited);
    memory(0, 100, 100);
    memory(10000, 100, 400);
    expect(11000, "size: resident memory peaked at 400 MiB of 1000 MiB;");
    memory(20000, 899, 899);
    memory(30000, 899, 899);
    expect(31000, "size: resident memory at 899 MiB of 1000 MiB;");
    memory(40000, 900, 900);
    expect(41000, "share: resident memory at 900 MiB of 1000 MiB;");

    memory(50000, 200, 900);
    limited.resources.memory_limit = 220 * NT_MIB;
    scene_recorder_event(&s, 60000, limited);
    memory(60000, 200, 900);
    expect(61000, "share: resident memory at 200 MiB of 220 MiB;");

    limited.resources.memory_limit = -1;
    scene_recorder_event(&s, 70000, limited);
    memory(70000, 200, 900);
    memory(80000, 300, 900);
    expect(81000, "size: resident memory at 300 MiB, with its limit unknown;");
    memory(90000, 900, 900);
    expect(91000, "share: resident memory at 900 MiB, with its limit unknown;");
    end();
}

TEST(triggers, a_reload_keeps_the_cooldown_and_drops_what_is_no_longer_configured) {
    begin("[trigger kept]\non = memory\nthreshold = 1M\n[trigger gone]\non = starvation\n");
    memory(1000, 100, 100);
    expect(2000, "kept: resident memory at 100 MiB, with its limit unknown;");
    scene_pool(&s, 60000, 5, NT_POOL_STARVATION);
    reload("[trigger a]\non = cpu\n[trigger b]\non = cpu\n"
           "[trigger kept]\non = memory\nthreshold = 1M\n");
    memory(61000, 100, 100);
    expect(62000, "");
    end();
}

static size_t firings_after_throw(int64_t ms, const char *type) {
    scene_throw(&s, ms, type, "");
    return watch.triggers.due.count;
}

TEST(triggers, count_exceptions_of_their_type_within_a_second) {
    begin("[trigger storm]\non = exception\ntype = Oops\nrate = 3/s\n");
    CHECK_INT(firings_after_throw(1000, "Oops"), 0);
    CHECK_INT(firings_after_throw(1900, "Oops"), 0);
    CHECK_INT(firings_after_throw(2000, "Oops"), 0);
    CHECK_INT(firings_after_throw(2100, "Other"), 0);
    CHECK_INT(firings_after_throw(2200, "Oops"), 0);
    CHECK_INT(firings_after_throw(2999, "Oops"), 1);
    end();
}

TEST(triggers, cool_down_for_each_service_and_across_a_reload) {
    static const char text[] = "[trigger any]\non = exception\ncooldown = 1m\n";

    begin(text);
    CHECK_INT(firings_after_throw(1 * SECONDS, "Oops"), 1);
    reload(text);
    CHECK_INT(firings_after_throw(61 * SECONDS - 1, "Oops"), 1);
    CHECK_INT(firings_after_throw(61 * SECONDS, "Oops"), 2);
    CHECK(nt_process_labels_set(&s.process->labels, NT_PROCESS_SERVICE, nt_span_of("Other")) > 0);
    CHECK_INT(firings_after_throw(62 * SECONDS, "Oops"), 3);
    end();
}

TEST(triggers, take_a_pause_whole_and_not_one_that_spans_a_loss) {
    begin("[trigger slow]\non = gc_pause\nthreshold = 15s\n");
    scene_suspend(&s, 1 * SECONDS, 1, NT_SUSPEND_FOR_GC);
    scene_loss(&s, 2 * SECONDS, 1, 1);
    scene_restart(&s, 20 * SECONDS, 1);
    CHECK_INT(watch.triggers.due.count, 0);
    scene_suspend(&s, 22 * SECONDS, 1, NT_SUSPEND_FOR_GC);
    scene_usage(&s, 30 * SECONDS, 0);
    scene_restart(&s, 37 * SECONDS, 1);
    CHECK_INT(watch.triggers.due.count, 1);
    end();
}

TEST(triggers, are_not_cooled_down_by_the_starvation_of_a_start_up) {
    begin("[trigger starved]\non = starvation\n");
    scene_recorder_event(&s, 1, (nt_recorder_event){.kind = NT_RECORDER_DETACH});
    scene_recorder_event(&s, 2, (nt_recorder_event){.kind = NT_RECORDER_ATTACH, .started = MS});
    scene_pool(&s, 1 * SECONDS, 3, NT_POOL_STARVATION);
    scene_pool(&s, 2 * SECONDS, 4, NT_POOL_STARVATION);
    CHECK_INT(watch.triggers.due.count, 1);
    scene_pool(&s, 30 * SECONDS, 5, NT_POOL_STARVATION);
    CHECK_INT(watch.triggers.due.count, 2);
    scene_pool(&s, 60 * SECONDS, 6, NT_POOL_STARVATION);
    CHECK_INT(watch.triggers.due.count, 2);
    end();
}

TEST(triggers, a_slow_request_fires_once_whether_it_has_ended_or_not) {
    begin("[trigger t]\non = slow_request\nthreshold = 2s\ncooldown = 1s\n"
          "route = /orders/*, \"GET /cart\"\n");
    scene_requests_session(&s, 0, NT_RECORDER_SESSION_START);
    scene_request(&s, 1000, 1, "1", "/orders/7");
    scene_request(&s, 1000, 2, "2", "/events");
    scene_stop(&s, 2999, 1, "1", SCENE_HOSTING);
    expect(4000, "");

    scene_request(&s, 5000, 1, "3", "/cart");
    scene_stop(&s, 8000, 1, "3", SCENE_HOSTING);
    expect(9000, "t: GET /cart took 3 s;");

    scene_request(&s, 10000, 1, "4", "/orders/8");
    scene_command(&s, 10100, 1, "4/1", "SELECT 1");
    expect(11000, "");
    expect(12500, "t: GET /orders/{n} has been open for 2.5 s, and waits for PostgreSQL;");
    expect(20000, "");
    scene_stop(&s, 21000, 1, "4", SCENE_HOSTING);
    expect(22000, "");
    end();
}
