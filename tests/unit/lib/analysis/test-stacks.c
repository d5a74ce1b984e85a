#include "lib/analysis/profile.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

enum {
    MAIN = 0x100,
    WORK = 0x200,
    WORK_AGAIN = 0x300,
    POLL = 0x400,
    NOWHERE = 0x500
};

static scene s;
static nt_stacks stacks;

static void begin(void) {
    scene_init(&s, (nt_consumer){0});
    scene_method(&s, MAIN, "App", "Main");
    scene_method(&s, WORK, "App", "Work");
    scene_method(&s, WORK_AGAIN, "App", "Work");
    scene_method(&s, POLL, "System.Threading.Thread", "<PollGC>g__PollGCWorker|67_0");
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

        nt_happening wait = {.kind = NT_LOCK_WAIT,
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
