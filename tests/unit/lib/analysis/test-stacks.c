#include "lib/analysis/profile.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

enum {
    MAIN = 0x100,
    WORK = 0x200,
    WORK_AGAIN = 0x300,
    POLL = 0x400,
    NOWHERE = 0x500,
    ASYNC = 0x600,
    RESUME = 0x700,
    ROUTE = 0x800,
    FILTER = 0x900,
};

static scene s;
static nt_stacks stacks;

static void begin(void) {
    scene_init(&s, (nt_consumer){0});
    scene_method(&s, MAIN, "App", "Main");
    scene_method(&s, WORK, "App", "Work");
    scene_method(&s, WORK_AGAIN, "App", "Work");
    scene_method(&s, POLL, "System.Threading.Thread", "<PollGC>g__PollGCWorker|67_0");
    scene_method(&s, ASYNC, "App+<Load>d__0", "MoveNext");
    scene_method(&s, RESUME, "System.Threading.ExecutionContext", "RunInternal");
}

static void end(void) {
    nt_stacks_deinit(&stacks);
    scene_deinit(&s);
}

static const nt_named_stack *name(uint64_t inner, uint64_t outer) {
    nt_stack *stack = scene_stack(inner, outer);
    const nt_named_stack *named = nt_stacks_name(&stacks, s.process, stack);

    nt_stack_unref(stack);
    CHECK(named);
    return named;
}

TEST(stacks, are_equal_when_their_names_are) {
    begin();
    CHECK(name(WORK, MAIN) == name(WORK_AGAIN + 3, MAIN + 1));
    CHECK(name(WORK, MAIN) != name(MAIN, WORK));
    CHECK_TEXT(nt_stacks_frame(&stacks, name(WORK, MAIN), 0)->name, "App.Work()");
    CHECK_TEXT(nt_stacks_frame(&stacks, name(NOWHERE, MAIN), 0)->name, NT_FRAME_UNNAMED);
    CHECK_INT(name(NOWHERE, MAIN)->unnamed, 1);
    end();
}

TEST(stacks, fold_a_poll_into_its_caller) {
    begin();
    CHECK_INT(name(POLL, WORK)->count, 1);
    CHECK_TEXT(nt_stacks_frame(&stacks, name(POLL, WORK), 0)->name, "App.Work()");
    end();
}

TEST(stacks, have_a_site_with_the_callers_that_all_share) {
    begin();
    stacks.fold = true;

    const nt_named_stack *site = name(ASYNC, MAIN)->site;
    CHECK_INT(site->count, 2);
    CHECK(name(ASYNC, RESUME)->site == site && name(ASYNC, WORK)->site == site);
    CHECK_INT(site->count, 1);
    CHECK_TEXT(nt_stacks_frame(&stacks, site, 0)->readable, "App.Load");
    CHECK_INT(name(ASYNC, MAIN)->count, 2);
    CHECK(name(WORK, MAIN)->site == name(WORK, MAIN));
    end();
}

TEST(stacks, have_one_site_whichever_of_the_framework_calls_the_application) {
    begin();
    scene_method(&s, ROUTE, "Microsoft.AspNetCore.Routing", "Invoke");
    scene_method(&s, FILTER, "Microsoft.AspNetCore.HostFiltering", "Invoke");
    stacks.fold = true;
    CHECK_INT(name(WORK, ROUTE)->site->count, 2);
    CHECK(name(WORK, FILTER)->site == name(WORK, ROUTE)->site);
    CHECK_INT(name(WORK, ROUTE)->site->count, 1);
    CHECK(name(ROUTE, WORK)->site != name(FILTER, WORK)->site);
    CHECK(name(ROUTE, FILTER)->site != name(ROUTE, ROUTE)->site);
    end();
}

static bool is_cut(size_t depth, uint64_t inner, uint64_t rest) {
    nt_stack *stack = nt_stack_new(depth);

    for (size_t i = 0; i < depth; i++)
        stack->frames[i] = i ? rest : inner;

    bool cut = nt_stacks_is_cut(&stacks, nt_stacks_name(&stacks, s.process, stack));
    nt_stack_unref(stack);
    return cut;
}

TEST(stacks, are_cut_at_the_runtimes_limit_unless_they_end_before_it) {
    begin();
    stacks.fold = true;
    CHECK(is_cut(100, WORK, MAIN) && is_cut(100, WORK, RESUME));
    CHECK(!is_cut(99, WORK, MAIN) && !is_cut(101, WORK, MAIN) && !is_cut(100, ASYNC, RESUME));
    end();
}

TEST(profile, adds_up_the_stacks_of_a_site) {
    nt_profile profile = {0}, sites = {0};

    begin();
    stacks.fold = true;
    for (int64_t i = 1; i <= 2; i++) {
        nt_derived wait = {.kind = NT_LOCK_WAIT,
                           .thread = nt_process_thread(s.process, 1),
                           .stack = scene_stack(ASYNC, i == 1 ? MAIN : RESUME),
                           .start = 10 * i,
                           .duration = i};

        CHECK_INT(nt_profile_add(&profile, &stacks, 0, &wait), 0);
        nt_stack_unref(wait.stack);
        nt_thread_unref(wait.thread);
    }
    CHECK_INT(nt_profile_by_site(&sites, &profile), 0);
    CHECK(profile.entries.count == 2 && sites.entries.count == 1);

    const nt_profile_entry *site = nt_profile_next(&sites, NULL);
    CHECK(site->count == 2 && site->weight == 3 && site->largest == 2 && site->largest_at == 20);
    CHECK(site->first == 10 && site->last == 20);
    nt_profile_deinit(&profile);
    nt_profile_deinit(&sites);
    end();
}

TEST(stacks, are_named_again_when_an_address_gets_another_name) {
    nt_stack *stack = scene_stack(WORK, NOWHERE);

    begin();
    CHECK_INT(nt_stacks_name(&stacks, s.process, stack)->unnamed, 1);
    scene_method(&s, NOWHERE, "App", "Late");
    CHECK_INT(nt_stacks_name(&stacks, s.process, stack)->unnamed, 0);
    scene_method(&s, WORK, "App", "Other");
    CHECK_TEXT(nt_stacks_frame(&stacks, nt_stacks_name(&stacks, s.process, stack), 0)->name,
               "App.Other()");
    nt_stack_unref(stack);
    end();
}

TEST(profile, adds_up_by_owner_and_stack_or_fails_for_memory) {
    for (long successes = 0;; successes++) {
        nt_profile profile = {0};
        int r = 0;

        begin();

        nt_derived wait = {.kind = NT_LOCK_WAIT,
                           .thread = nt_process_thread(s.process, 1),
                           .stack = scene_stack(NOWHERE, MAIN)};
        test_fail_allocation_after(successes);
        for (wait.duration = 1; r == 0 && wait.duration <= 3; wait.duration++)
            r = nt_profile_add(&profile, &stacks, wait.duration == 3, &wait);

        bool failed = test_allocation_failed();
        test_fail_allocation_after(-1);
        CHECK_INT(r, failed ? -ENOMEM : 0);
        if (!failed) {
            CHECK_INT(profile.entries.count, 2);
            CHECK_INT(nt_profile_next(&profile, NULL)->weight, 3);
            CHECK_INT(nt_profile_next(&profile, NULL)->largest, 2);
            CHECK_INT(profile.unnamed_frames * 2, profile.frames);
        }
        nt_profile_deinit(&profile);
        nt_stack_unref(wait.stack);
        nt_thread_unref(wait.thread);
        end();
        if (!failed)
            break;
    }
}

enum {
    LIBRARY = 0x10000,
    READ = LIBRARY + 0x100,
    STRIPPED = LIBRARY + 0x200,
};

static void map_library(nt_span build_id) {
    nt_symbols *symbols = &s.process->symbols;

    CHECK_INT(
        nt_symbols_add_mapping(symbols, LIBRARY, 2 * LIBRARY, 0, BYTES("/lib/a.so"), build_id), 0);
    CHECK_INT(nt_symbols_add_native(symbols, READ, READ + 16, BYTES("read")), 0);
    CHECK_INT(nt_symbols_add_native(symbols, STRIPPED, STRIPPED + 16, BYTES("a.so+0x200")), 0);
}

static const nt_frame *innermost(uint64_t address) {
    return nt_stacks_frame(&stacks, name(address, MAIN), 0);
}

TEST(stacks, tell_managed_native_and_kernel_frames_apart) {
    begin();
    map_library(BYTES("\1"));
    CHECK_INT(innermost(WORK)->kind, NT_CODE_MANAGED);
    CHECK_INT(innermost(NOWHERE)->kind, NT_CODE_UNKNOWN);
    CHECK_INT(innermost(READ)->kind, NT_CODE_NATIVE);
    CHECK_TEXT(innermost(READ)->name, "a.so!read");
    CHECK_TEXT(innermost(READ)->readable, "read");
    CHECK_TEXT(innermost(READ)->module, "a.so");
    CHECK_TEXT(innermost(LIBRARY)->name, "[a.so]");
    CHECK_INT(innermost(NT_ADDRESS_KERNEL)->kind, NT_CODE_KERNEL);
    CHECK_TEXT(innermost(NT_ADDRESS_KERNEL)->name, "[kernel]");

    /* Two builds share a function's name, but not its place. */
    const nt_frame *read = innermost(READ), *stripped = innermost(STRIPPED);
    map_library(BYTES("\2"));
    CHECK(innermost(READ) == read && innermost(STRIPPED) != stripped);
    CHECK_TEXT(stripped->name, "a.so+0x200");
    CHECK_TEXT(stripped->build_id, "01");
    end();
}

TEST(stacks, of_the_kernel_are_cut_only_where_they_say_so) {
    begin();
    map_library(BYTES("\1"));
    stacks.fold = true;
    CHECK(!is_cut(100, WORK, READ) && is_cut(2, WORK, NT_ADDRESS_CUT));
    CHECK_INT(name(WORK, NT_ADDRESS_CUT)->count, 2);
    CHECK(name(READ, WORK)->site == name(WORK, READ)->site);
    CHECK_INT(name(READ, WORK)->site->count, 1);
    CHECK(name(READ, STRIPPED)->site == name(READ, STRIPPED));
    end();
}
