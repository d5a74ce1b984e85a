#include "daemon/process/request-ids.h"
#include "tests/unit/daemon/process/rig.h"
#include "tests/unit/test.h"

#define SETTLED                                                                                    \
    NT_CLEANUP(process_rig_deinit) struct process_rig rig;                                         \
    process_rig_init(&rig, false, "");                                                             \
    process_rig_settle(&rig)

#define BUDGET 0.005
#define SWITCHED_ON "start(activity ids) stop(activity ids)"

/* Lets a second pass with that many requests, which have no ids. Returns the rig's notes. */
static const char *serve(struct process_rig *rig, struct request_ids *ids, int per_second) {
    for (int tick = 0; tick < 10; tick++) {
        request_ids_run(ids, &rig->scheduler, BUDGET, rig->time);
        for (int i = 0; i < per_second / 10; i++)
            request_ids_see_start(ids, false, rig->time + i * NT_SECOND / per_second);
        process_rig_tick(rig, NT_SECOND / 10);
        while (process_rig_answer(rig))
            continue;
    }
    return process_rig_settle(rig);
}

TEST(request_ids, a_process_gets_them_once_it_has_a_use_for_them) {
    SETTLED;
    struct request_ids ids = {0};

    CHECK_TEXT(serve(&rig, &ids, 0), "");
    CHECK(!request_ids_are_due(&ids, &rig.scheduler));
    CHECK_TEXT(serve(&rig, &ids, 10), SWITCHED_ON);
    request_ids_see_start(&ids, true, rig.time);
    CHECK_TEXT(serve(&rig, &ids, 10), "");
}

TEST(request_ids, an_idle_web_server_gets_them_before_its_first_request) {
    SETTLED;
    struct request_ids ids = {.is_web_server = true};

    request_ids_run(&ids, &rig.scheduler, BUDGET, rig.time);
    CHECK(request_ids_are_due(&ids, &rig.scheduler));
    CHECK_TEXT(serve(&rig, &ids, 0), SWITCHED_ON);
    CHECK(!request_ids_are_due(&ids, &rig.scheduler));
    CHECK_TEXT(serve(&rig, &ids, 0), "");
}

TEST(request_ids, they_wait_for_a_rate_at_which_they_fit_the_budget) {
    SETTLED;
    struct request_ids ids = {.is_web_server = true};

    CHECK_TEXT(serve(&rig, &ids, 20000), "");
    CHECK(ids.withheld && !request_ids_are_due(&ids, &rig.scheduler));
    serve(&rig, &ids, 1000);
    CHECK_TEXT(serve(&rig, &ids, 1000), SWITCHED_ON);
}

TEST(request_ids, a_process_that_never_shows_any_is_asked_only_a_few_times) {
    SETTLED;
    struct request_ids ids = {0};

    for (int second = 0; second < 10; second++)
        serve(&rig, &ids, 10);
    CHECK(ids.tries > 1);
    CHECK_TEXT(serve(&rig, &ids, 10), "");
}
