#include "daemon/process/allocation-burst.h"
#include "lib/decode/ids.h"
#include "tests/unit/daemon/process/rig.h"
#include "tests/unit/test.h"

static struct process_rig rig;
static struct cost cost;
static struct pace pace;
static struct allocation_burst burst;

static void begin(const char *configuration, unsigned major) {
    process_rig_init(&rig, false, configuration);
    process_rig_settle(&rig);
    cost = (struct cost){.limits.cpu = rig.decision.cpu_budget};
    pace = (struct pace){0};
    burst = (struct allocation_burst){&rig.scheduler, &rig.tools, &rig.decision,
                                      &cost,          &pace,      .major = major};
}

static void end(void) {
    cost_deinit(&cost);
    process_rig_deinit(&rig);
}

static bool ask(void) {
    return allocation_burst_begin(&burst, BURST_GROWTH, "it grew", rig.time);
}

static const char *after(int64_t elapsed) {
    rig.time += elapsed;
    allocation_burst_run(&burst, rig.time);

    const char *notes = process_rig_settle(&rig);
    allocation_burst_run(&burst, rig.time);
    return notes;
}

TEST(allocation_burst, has_a_stream_of_its_own_for_two_seconds_and_backs_off) {
    for (unsigned major = 9; major <= 10; major++) {
        begin("", major);
        CHECK(ask() && !ask());
        CHECK_TEXT(after(0), "start(allocation burst) on(allocation burst)");
        CHECK_INT(process_rig_stream(&rig, "allocation burst")->asked.items[0].keywords,
                  major < 10 ? NT_KEYWORD_GC : NT_KEYWORD_ALLOCATION_SAMPLING);
        CHECK_TEXT(after(NT_SECOND), "why(allocation burst)");
        CHECK_CONTAINS(after(NT_SECOND),
                       "off(allocation burst) stop(allocation burst) start(reset)");
        CHECK(!burst.under_way && !ask());
        after(10 * NT_SECOND);
        CHECK(ask());
        end();
    }
}

TEST(allocation_burst, ends_when_it_has_cost_its_share_and_then_waits_longer) {
    const nt_event sample = {.metadata = &(nt_metadata){0}, .capture = &(nt_thread_row){.tid = 1}};

    begin("", 10);
    CHECK(ask());
    after(0);
    for (int i = 0; i < 50000; i++)
        cost_count(&cost, COST_BURSTS, &sample, rig.time);
    CHECK_CONTAINS(after(0), "stop(allocation burst)");
    CHECK_CONTAINS(rig.reason, "cpu_budget");
    after(55 * NT_SECOND);
    CHECK(!ask());
    after(10 * NT_SECOND);
    CHECK(ask());
    end();
}

TEST(allocation_burst, neither_starts_nor_stops_around_a_heap_dump) {
    begin("", 8);
    rig.tools.last_stop = rig.time;
    CHECK(!ask());
    after(5 * NT_SECOND);
    rig.scheduler.held_until = rig.time + NT_MINUTE;
    CHECK(!ask());
    rig.scheduler.held_until = 0;
    CHECK(ask());
    after(0);
    rig.scheduler.held_until = rig.time + NT_MINUTE;
    CHECK(!strstr(after(30 * NT_SECOND), "stop"));
    rig.scheduler.held_until = 0;
    CHECK_CONTAINS(after(0), "stop(allocation burst)");
    end();
}

TEST(allocation_burst, is_only_for_the_default_profile_and_only_where_needed) {
    static const char *const configurations[] = {
        "[discovery]\nallocation_bursts = no\n",
        "[discovery]\nprofile = jit\n",
        "[discovery]\nprofile = default, allocations\n",
    };

    for (size_t i = 0; i < NT_COUNT(configurations); i++) {
        begin(configurations[i], 10);
        CHECK(!ask());
        end();
    }
    begin("", 5);
    CHECK(!ask());
    end();
}
