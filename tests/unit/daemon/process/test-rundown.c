#include "daemon/process/rundown.h"
#include "tests/unit/daemon/process/rig.h"
#include "tests/unit/test.h"

#define YOUNG NT_SECOND
#define OLD NT_HOUR
#define UNKNOWN INT64_MAX

TEST(rundown, each_setting_allows_only_its_own_moment) {
    const struct rundowns first = {.needed = true};

    CHECK(!rundown_is_due(&first, CONF_RUNDOWN_NEVER, YOUNG, false, 0));
    CHECK(!rundown_is_due(&first, CONF_RUNDOWN_NEVER, YOUNG, true, 0));
    CHECK(rundown_is_due(&first, CONF_RUNDOWN_START, YOUNG, false, 0));
    CHECK(!rundown_is_due(&first, CONF_RUNDOWN_START, YOUNG, true, 0));
    CHECK(!rundown_is_due(&first, CONF_RUNDOWN_START, NT_MILLISECOND, false, 0));
    CHECK(!rundown_is_due(&first, CONF_RUNDOWN_START, OLD, false, 0));
    CHECK(!rundown_is_due(&first, CONF_RUNDOWN_START, UNKNOWN, false, 0));
    CHECK(!rundown_is_due(&first, CONF_RUNDOWN_END, YOUNG, false, 0));
    CHECK(rundown_is_due(&first, CONF_RUNDOWN_END, OLD, true, 0));
    CHECK(rundown_is_due(&first, CONF_RUNDOWN_REPEAT, UNKNOWN, false, 0));
}

TEST(rundown, is_near_for_an_old_process_only_while_one_is_due) {
    const struct rundowns none = {0}, needed = {.needed = true, .allowed = NT_SECOND};

    CHECK(rundown_is_near(&none, CONF_RUNDOWN_START, YOUNG, 0));
    CHECK(!rundown_is_near(&needed, CONF_RUNDOWN_START, OLD, NT_SECOND));
    CHECK(!rundown_is_near(&needed, CONF_RUNDOWN_END, OLD, NT_SECOND));
    CHECK(!rundown_is_near(&none, CONF_RUNDOWN_REPEAT, OLD, NT_SECOND));
    CHECK(!rundown_is_near(&needed, CONF_RUNDOWN_REPEAT, OLD, 0));
    CHECK(rundown_is_near(&needed, CONF_RUNDOWN_REPEAT, OLD, NT_SECOND));
}

TEST(rundown, one_that_failed_is_tried_again_only_if_they_may_repeat) {
    NT_CLEANUP(process_rig_deinit) struct process_rig rig;
    struct rundowns rundowns = {.needed = true};

    process_rig_init(&rig, true, "");
    process_rig_settle(&rig);
    CHECK_INT(rundown_begin(&rundowns, &rig.scheduler, rig.time), 0);
    CHECK_TEXT(process_rig_settle(&rig), "start(rundown) stop(rundown)");
    rundown_end(&rundowns, false, rig.time);
    CHECK(!rundown_is_due(&rundowns, CONF_RUNDOWN_START, YOUNG, false, rig.time + NT_SECOND));
    CHECK(!rundown_is_due(&rundowns, CONF_RUNDOWN_END, YOUNG, true, rig.time + NT_SECOND));
    CHECK(!rundown_is_due(&rundowns, CONF_RUNDOWN_REPEAT, YOUNG, false, rig.time));
    CHECK(rundown_is_due(&rundowns, CONF_RUNDOWN_REPEAT, YOUNG, false, rig.time + NT_SECOND));
}
