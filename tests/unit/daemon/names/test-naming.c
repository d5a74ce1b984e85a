#include <unistd.h>

#include "daemon/names/trust.h"
#include "lib/base/text.h"
#include "lib/decode/ids.h"
#include "os/now.h"
#include "tests/unit/daemon/names/rig.h"
#include "tests/unit/test.h"

#define RIG(major) NT_CLEANUP(rig_free) struct rig *rig = rig_new(major)
#define UNTESTED_MAJOR 12

static const nt_method *method_at(const struct rig *rig, size_t process, uint64_t address) {
    return nt_symbols_find(&rig->processes[process]->symbols, address);
}

static const char *name_at(const struct rig *rig, uint64_t address) {
    const nt_method *method = method_at(rig, 0, address);
    return method ? nt_method_name_parts(method->name).name : "(none)";
}

static const char *cause_of(const struct naming *naming) {
    const char *cause = naming_status(naming).cause;
    return cause ? cause : "(none)";
}

/* The event of the method that is at `address` in memory, but called `name` unless that is NULL. */
static void see_method(struct rig *rig, uint32_t event_id, uint64_t address, const char *name) {
    NT_CLEANUP(nt_buf_deinit) nt_buf payload = {0};
    nt_clr_method method = {0};
    nt_clr *clr;

    CHECK_INT(memory_open(&rig->memory, &clr, NULL), 0);
    CHECK_INT(nt_clr_lookup(clr, address, &method), 0);
    nt_buf_put_u64(&payload, method.id);
    nt_buf_put_u64(&payload, method.module_id);
    nt_buf_put_u64(&payload, method.named.start);
    nt_buf_put_u32(&payload, method.named.size);
    nt_buf_put_u32(&payload, method.named.token);
    nt_buf_put_u32(&payload, method.named.flags);
    nt_text_to_utf16(&payload, nt_buf_span(&method.named.type));
    nt_text_to_utf16(&payload, name ? nt_span_of(name) : nt_buf_span(&method.named.name));
    nt_text_to_utf16(&payload, nt_buf_span(&method.named.signature));
    rig_see_event(rig, event_id, nt_buf_span(&payload));
    nt_named_method_deinit(&method.named);
    nt_clr_free(clr);
}

static void let_events_arrive(struct rig *rig) {
    for (int i = 0; i < 2; i++) {
        naming_see_watermark(rig->namings[0], now());
        rig_tick(rig);
    }
}

TEST(naming, a_scan_names_compiled_code_and_its_modules) {
    RIG(8);
    struct naming *naming = rig_attach(rig, 0);

    CHECK_INT(naming_status(naming).reach, NAMING_MEMORY);
    CHECK_TEXT(name_at(rig, rig->sample.add), "(none)");
    naming_rescan(naming);
    rig_run(rig);
    CHECK_TEXT(name_at(rig, rig->sample.add), "Add");
    CHECK(nt_symbols_module(&rig->processes[0]->symbols, rig->sample.shop));
}

TEST(naming, the_merge_waits_for_precompiled_code_to_be_named) {
    RIG(8);
    struct naming *naming = rig_attach(rig, 0);
    int64_t before = now();

    rig_see_address(rig, RIG_PRECOMPILED + 5);
    CHECK(!naming_settled(naming));

    int64_t held = rig_tick(rig);
    CHECK(held >= before - RIG_HOLD_BACK && held <= now() - RIG_HOLD_BACK);
    CHECK_TEXT(name_at(rig, RIG_PRECOMPILED + 63), "Open");
    CHECK_TEXT(nt_symbols_module(&rig->processes[0]->symbols,
                                 method_at(rig, 0, RIG_PRECOMPILED)->module_id)
                   ->name,
               "Shop");
    CHECK_INT(rig_tick(rig), INT64_MAX);
    CHECK(naming_settled(naming));
}

TEST(naming, it_is_idle_only_from_a_tick_that_leaves_nothing_to_do) {
    RIG(8);
    struct naming *naming = rig_attach(rig, 0);

    CHECK(!naming_is_idle(naming));
    rig_tick(rig);
    CHECK(naming_is_idle(naming));
    rig_see_address(rig, RIG_PRECOMPILED);
    CHECK(!naming_is_idle(naming));
    rig_tick(rig);
    CHECK(!naming_is_idle(naming));
    rig_tick(rig);
    CHECK(naming_is_idle(naming));
    rig_see_address(rig, RIG_PRECOMPILED);
    CHECK(naming_is_idle(naming));
    rig_restart(rig);
    CHECK(!naming_is_idle(naming));
}

TEST(naming, a_stack_that_needed_nothing_is_looked_up_again_once_its_names_are_gone) {
    RIG(8);

    rig_attach(rig, 0);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 3; i++) {
            rig_see_address(rig, RIG_PRECOMPILED);
            rig_tick(rig);
        }
        CHECK_TEXT(name_at(rig, RIG_PRECOMPILED), "Open");
        nt_symbols_forget(&rig->processes[0]->symbols);
    }
}

TEST(naming, the_merge_does_not_wait_long_for_an_inspector_that_stalls) {
    RIG(8);
    struct naming *naming = rig_attach(rig, 0);

    rig->inspector_stalls = true;
    rig_see_address(rig, RIG_PRECOMPILED);
    CHECK(rig_tick(rig) < now());
    CHECK_INT(naming_tick(naming, now() + RIG_HOLD_BACK + 4 * NT_SECOND), INT64_MAX);
}

TEST(naming, the_merge_waits_for_an_address_for_three_seconds_beyond_the_hold_back) {
    RIG(8);
    struct naming *naming = rig_attach(rig, 0);
    int64_t before = now();

    rig->inspector_stalls = true;
    rig_see_address(rig, RIG_PRECOMPILED);
    CHECK(naming_tick(naming, before + RIG_HOLD_BACK + 3 * NT_SECOND) < now());
}

TEST(naming, a_first_inspector_that_is_slow_to_start_is_waited_for) {
    RIG(8);

    rig->namer.running = false;
    rig->namer.absent_since = now() - 5 * NT_SECOND;

    struct naming *naming = rig_attach(rig, 0);
    rig_see_address(rig, RIG_PRECOMPILED);
    CHECK_INT(naming_status(naming).reach, NAMING_PENDING);
    CHECK(rig_tick(rig) < now());

    rig->namer.restarts = 1;
    CHECK_TEXT(cause_of(naming), "no_inspector");
    CHECK_INT(rig_tick(rig), INT64_MAX);
}

TEST(naming, a_file_is_passed_once_for_all_processes_and_goes_with_the_last) {
    RIG(8);

    rig_attach(rig, 0);
    rig_attach(rig, 1);
    CHECK_INT(rig->descriptors, 1);
    for (size_t i = 0; i < RIG_PROCESSES; i++) {
        CHECK_INT(rig->inspector.files.by_id.count, 1);
        naming_free(rig->namings[i]);
        rig->namings[i] = NULL;
        rig_run(rig);
    }
    CHECK_INT(rig->inspector.files.by_id.count, 0);
}

TEST(naming, an_address_outside_the_map_renews_it_once) {
    RIG(8);

    rig->hide_image = true;
    rig_attach(rig, 0);
    rig->hide_image = false;
    rig_see_address(rig, RIG_PRECOMPILED);
    rig_see_address(rig, 0x1234);
    rig_tick(rig);
    CHECK_TEXT(name_at(rig, RIG_PRECOMPILED), "Open");
    CHECK_INT(naming_take_unnamed(rig->namings[0]), 1);

    unsigned work = rig->maps + rig->lookups;
    rig_see_address(rig, 0x1234);
    CHECK_INT(rig_tick(rig), INT64_MAX);
    CHECK_INT(rig->maps + rig->lookups, work);
    CHECK_INT(naming_take_unnamed(rig->namings[0]), 0);
}

TEST(naming, a_storm_of_modules_renews_the_map_only_so_often) {
    RIG(8);

    rig_attach(rig, 0);
    for (int i = 0; i < 1000; i++) {
        rig_see_event(rig, NT_CLR_MODULE_LOAD, (nt_span){0});
        rig_run(rig);
    }
    CHECK(rig->maps > 2 && rig->maps < 200);
}

TEST(naming, files_still_name_a_process_that_has_ended) {
    RIG(8);

    naming_exited(rig_attach(rig, 0));
    CHECK_INT(ftruncate(rig->memory_fd, 0), 0);
    rig_see_address(rig, RIG_PRECOMPILED);
    rig_see_address(rig, rig->sample.add);
    rig_tick(rig);
    CHECK_TEXT(name_at(rig, RIG_PRECOMPILED), "Open");
    CHECK_INT(naming_take_unnamed(rig->namings[0]), 1);
}

TEST(naming, a_short_command_is_mapped_before_any_event_asks_for_it) {
    RIG(8);

    rig->hide_image = true;

    struct naming *naming = rig_attach(rig, 0);
    rig->hide_image = false;
    naming_started(naming);
    while (!rig->descriptors && uv_is_active((uv_handle_t *)&rig->namer.poll)) {
        uv_run(&rig->loop, UV_RUN_ONCE);
        rig_run(rig);
    }
    naming_exited(naming);
    rig_see_address(rig, RIG_PRECOMPILED);
    rig_tick(rig);
    CHECK_TEXT(name_at(rig, RIG_PRECOMPILED), "Open");

    while (uv_is_active((uv_handle_t *)&rig->namer.poll))
        uv_run(&rig->loop, UV_RUN_ONCE);
}

TEST(naming, a_file_that_was_written_over_or_cut_short_names_nothing) {
    for (int cut = 0; cut < 2; cut++) {
        RIG(8);

        rig_attach(rig, 0);
        if (cut)
            CHECK_INT(ftruncate(rig->image_fd, 0), 0);
        else
            CHECK_INT(pwrite(rig->image_fd, "new", 3, 4), 3);
        rig_see_address(rig, RIG_PRECOMPILED);
        rig_tick(rig);
        CHECK_TEXT(name_at(rig, RIG_PRECOMPILED), "(none)");
        CHECK_INT(naming_take_unnamed(rig->namings[0]), 1);
    }
}

TEST(naming, an_unloadable_method_waits_for_the_events_before_its_reading) {
    RIG(8);

    rig_attach(rig, 0);
    rig_see_address(rig, rig->sample.lambda);
    rig_tick(rig);
    CHECK(rig_tick(rig) < now());
    CHECK_TEXT(name_at(rig, rig->sample.lambda), "(none)");
    let_events_arrive(rig);
    CHECK_TEXT(name_at(rig, rig->sample.lambda), "lambda_one");
    CHECK_INT(rig_tick(rig), INT64_MAX);
    CHECK_INT(naming_take_unnamed(rig->namings[0]), 0);
}

TEST(naming, a_stack_gets_the_method_that_went_and_not_its_successor_in_memory) {
    RIG(8);

    rig_attach(rig, 0);
    rig_see_address(rig, rig->sample.lambda);
    rig_tick(rig);
    see_method(rig, NT_CLR_METHOD_UNLOAD_VERBOSE, rig->sample.lambda, "earlier");
    see_method(rig, NT_CLR_METHOD_LOAD_VERBOSE, rig->sample.lambda, NULL);
    let_events_arrive(rig);
    CHECK_TEXT(name_at(rig, rig->sample.lambda), "earlier");
}

TEST(naming, a_rescan_replaces_a_method_whose_unload_was_lost) {
    RIG(8);
    struct naming *naming = rig_attach(rig, 0);

    see_method(rig, NT_CLR_METHOD_UNLOAD_VERBOSE, rig->sample.lambda, "stale");
    for (int i = 0; i < 2; i++) {
        rig->recorder.watermark = now() + NT_MINUTE;
        rig_tick(rig);
    }
    CHECK_TEXT(name_at(rig, rig->sample.lambda), "stale");
    naming_rescan(naming);
    rig_run(rig);
    let_events_arrive(rig);
    CHECK_TEXT(name_at(rig, rig->sample.lambda), "lambda_one");
}

TEST(naming, a_load_event_brings_its_module_from_before_the_attach) {
    RIG(8);

    rig_attach(rig, 0);
    see_method(rig, NT_CLR_METHOD_LOAD_VERBOSE, rig->sample.lambda, NULL);
    CHECK(rig_tick(rig) < now());
    CHECK_INT(rig->processes[0]->symbols.modules.count, 1);
}

TEST(naming, a_load_event_that_differs_condemns_the_build_in_all_its_processes) {
    RIG(8);

    rig_attach(rig, 0);
    naming_rescan(rig_attach(rig, 1));
    rig_run(rig);
    CHECK(method_at(rig, 1, rig->sample.sort));
    see_method(rig, NT_CLR_METHOD_LOAD_VERBOSE, rig->sample.add, "Other");
    rig_tick(rig);
    rig_see_address(rig, RIG_PRECOMPILED);
    rig_tick(rig);
    CHECK(!method_at(rig, 1, rig->sample.sort));
    CHECK_TEXT(name_at(rig, RIG_PRECOMPILED), "Open");
    for (size_t i = 0; i < RIG_PROCESSES; i++) {
        CHECK_INT(naming_status(rig->namings[i]).reach, NAMING_FILES);
        CHECK_TEXT(cause_of(rig->namings[i]), "unknown_build");
    }
}

TEST(naming, an_untested_version_is_read_only_after_its_load_events_have_matched) {
    RIG(UNTESTED_MAJOR);
    struct naming *naming = rig_attach(rig, 0);

    naming_rescan(naming);
    rig_see_address(rig, rig->sample.sort);
    for (int i = 0; i < TRUST_MATCHES_NEEDED; i++) {
        CHECK_TEXT(cause_of(naming), "untested_build");
        CHECK(!method_at(rig, 0, rig->sample.sort));
        see_method(rig, NT_CLR_METHOD_LOAD_VERBOSE, rig->sample.add, NULL);
        rig_tick(rig);
    }
    CHECK_INT(naming_status(naming).reach, NAMING_MEMORY);
    CHECK(method_at(rig, 0, rig->sample.sort));
}

TEST(naming, each_obstacle_has_its_cause_and_advice) {
    const struct {
        int32_t failure;
        bool hide_image;
        enum naming_reach reach;
        const char *cause;
    } cases[] = {
        {0, false, NAMING_FILES, "denied"},         {0, true, NAMING_NOTHING, "denied"},
        {-EACCES, false, NAMING_NOTHING, "denied"}, {-ENXIO, false, NAMING_NOTHING, "hidden"},
        {-ESRCH, false, NAMING_NOTHING, "exited"},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        RIG(8);

        rig->deny_memory = true;
        rig->hide_image = cases[i].hide_image;
        rig->failure = cases[i].failure;

        struct naming_status status = naming_status(rig_attach(rig, 0));
        CHECK_INT(status.reach, cases[i].reach);
        CHECK_TEXT(status.cause, cases[i].cause);
        CHECK(status.reason && status.advice);
        rig_see_address(rig, RIG_PRECOMPILED);
        rig_tick(rig);
        CHECK_INT(naming_take_unnamed(rig->namings[0]), cases[i].reach == NAMING_NOTHING);
    }
}

TEST(naming, the_next_inspector_takes_over_what_was_asked) {
    RIG(8);

    rig_attach(rig, 0);
    rig->inspector_stalls = true;
    rig_see_address(rig, RIG_PRECOMPILED);
    rig_tick(rig);
    rig->inspector_stalls = false;
    rig_restart(rig);
    rig_tick(rig);
    CHECK_TEXT(name_at(rig, RIG_PRECOMPILED), "Open");
    CHECK_INT(rig->namer.restarts, 1);
}

/* Returns after how many beats a silent inspector is given up. */
static unsigned beats_until_replaced(struct rig *rig) {
    unsigned beats = 0;

    rig_attach(rig, 0);
    while (!rig->namer.pinged)
        rig->namer.pulse.timer_cb(&rig->namer.pulse);
    for (; !rig->namer.restarts; beats++)
        rig->namer.pulse.timer_cb(&rig->namer.pulse);
    return beats;
}

/* The rig's inspector is this very process, so it is running whenever it is looked at. */
TEST(naming, an_inspector_that_is_short_of_cpu_time_is_given_a_minute) {
    RIG(8);

    CHECK_INT(beats_until_replaced(rig), 60);
}

TEST(naming, an_inspector_that_wants_no_cpu_is_given_five_seconds) {
    RIG(8);

    rig->namer.pid = 0;
    CHECK_INT(beats_until_replaced(rig), 5);
}

TEST(naming, a_process_that_ends_two_inspectors_is_left_out) {
    RIG(8);

    rig_attach(rig, 0);
    rig_attach(rig, 1);
    for (int i = 0; i < 2; i++) {
        CHECK_INT(naming_status(rig->namings[1]).reach, NAMING_MEMORY);
        rig_answer(rig, &(struct message){.type = MESSAGE_SERVING, .process_number = 2});
        rig_restart(rig);
        rig_tick(rig);
    }
    CHECK_TEXT(cause_of(rig->namings[1]), "inspector_failed");
    CHECK_INT(naming_status(rig->namings[0]).reach, NAMING_MEMORY);
    CHECK_INT(rig->inspector.inspected.count, 1);
}

TEST(naming, a_full_table_is_not_scanned_into) {
    RIG(8);
    struct naming *naming = rig_attach(rig, 0);
    uint64_t turn = rig->inspector.files.turn;

    rig->processes[0]->symbols.memory_limit = 0;
    naming_rescan(naming);
    rig->failure = -EAGAIN;
    rig_run(rig);
    CHECK_INT(rig->inspector.files.turn, turn);
}

TEST(naming, an_inspector_that_has_tidied_up_sleeps) {
    RIG(8);

    naming_rescan(rig_attach(rig, 0));
    rig_run(rig);
    CHECK_INT(inspector_work(&rig->inspector, now() + NT_MINUTE), INT64_MAX);
}
