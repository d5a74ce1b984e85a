#include <stdio.h>

#include "daemon/watch/stalls.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

static scene s;
static nt_analysis analysis;
static struct stalls stalls;

static void note(void *notes, const nt_process *process, enum stall stall, const char *reason) {
    CHECK(process == s.process);
    nt_buf_printf(notes, "%d: %s", stall, reason);
}

static void expect(int64_t ms, const char *text) {
    NT_CLEANUP(nt_buf_deinit) nt_buf notes = {0};

    CHECK_INT(nt_analysis_peek(&analysis, ms * MS), 0);
    stalls_act(&stalls, note, &notes);
    CHECK_TEXT(nt_buf_text(&notes), text);
}

static void wait_briefly(int64_t from, int64_t count, int64_t ms) {
    for (int64_t i = 0; i < count; i++)
        scene_wait(&s, from, (uint64_t)(10 + i), 0x10, 2);
    for (int64_t i = 0; i < count; i++)
        scene_acquire(&s, from + ms, (uint64_t)(10 + i), 0);
}

TEST(stalls, are_starvation_convoys_and_open_waits_but_not_their_harmless_kin) {
    nt_analysis_init(&analysis, (nt_clock){0});
    stalls_init(&stalls, &analysis);
    scene_init(&s, nt_analysis_consumer(&analysis));
    scene_recorder_event(&s, 1000, (nt_recorder_event){.kind = NT_RECORDER_ATTACH, .started = MS});

    scene_pool(&s, 2000, 3, NT_POOL_STARVATION);
    expect(3000, "");
    scene_pool(&s, 20000, 4, NT_POOL_STARVATION);
    expect(21000, "0: the thread pool is starved, and has grown to 4 threads");

    wait_briefly(30000, 1, 900);
    wait_briefly(32000, 50, 5);
    expect(33000, "");
    wait_briefly(40000, 4, 200);
    expect(41000, "2: 3 lock waits of 600 ms in all ended within a second");

    scene_wait(&s, 50000, 7, 0x10, 2);
    expect(50900, "");
    expect(51500, "1: thread 7 has waited 1.5 s for a lock");
    nt_analysis_deinit(&analysis);
    scene_deinit(&s);
}

/* Four requests, one after the other, that begin at this second. */
static void serve(int64_t second, int64_t ms) {
    for (int64_t i = 0; i < 4; i++) {
        char path[16];

        snprintf(path, sizeof(path), "%d", (int)(4 * second + i));
        scene_request(&s, second * SECONDS + i * ms, 1, path, "/orders");
        scene_stop(&s, second * SECONDS + (i + 1) * ms, 1, path, SCENE_HOSTING);
    }
}

TEST(stalls, are_requests_that_become_slow_but_not_those_that_always_were) {
    for (int64_t usual = 5; usual < 400; usual += 295) {
        nt_analysis_init(&analysis, (nt_clock){0});
        stalls_init(&stalls, &analysis);
        scene_init(&s, nt_analysis_consumer(&analysis));
        scene_attach(&s, 1000, 1000);
        scene_requests_session(&s, 1000, NT_RECORDER_SESSION_START);
        for (int64_t second = 2; second < 30; second += 2)
            serve(second, usual);
        expect(30000, "");
        serve(30, 300);
        expect(32000,
               usual == 300 ? "" : "4: 4 requests were slow, by 1.2 s in all, within a second");
        nt_analysis_deinit(&analysis);
        scene_deinit(&s);
    }
}

TEST(stalls, are_not_slow_requests_that_keep_coming_back) {
    nt_analysis_init(&analysis, (nt_clock){0});
    stalls_init(&stalls, &analysis);
    scene_init(&s, nt_analysis_consumer(&analysis));
    scene_attach(&s, 1000, 1000);
    scene_requests_session(&s, 1000, NT_RECORDER_SESSION_START);
    for (int64_t minute = 0; minute < 100; minute++) {
        for (int64_t second = 2; second < 56; second += 2)
            serve(60 * minute + second, 5);
        serve(60 * minute + 56, 300);
        expect((60 * minute + 60) * SECONDS,
               minute < 6 ? "4: 4 requests were slow, by 1.2 s in all, within a second" : "");
    }
    nt_analysis_deinit(&analysis);
    scene_deinit(&s);
}
