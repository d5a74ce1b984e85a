#include "daemon/watch/heaps.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

#define INDUCED 1

static scene s;
static nt_analysis analysis;
static struct heaps heaps;

static void note(void *notes, const nt_process *process, enum burst_cause cause, const char *why) {
    CHECK(process == s.process);
    nt_buf_printf(notes, "%d: %s", cause, why);
}

static void expect(const char *text) {
    NT_CLEANUP(nt_buf_deinit) nt_buf notes = {0};

    heaps_act(&heaps, note, &notes);
    CHECK_TEXT(nt_buf_text(&notes), text);
}

static void reading(int64_t second, int64_t rss, int64_t files) {
    scene_recorder_event(&s, second * SECONDS,
                         (nt_recorder_event){.kind = NT_RECORDER_USAGE,
                                             .rss = rss * (int64_t)NT_MIB,
                                             .file_rss = files * (int64_t)NT_MIB});
}

static void collect(int64_t second, int64_t count, int64_t ms, uint32_t reason) {
    static uint32_t number;

    for (int64_t at = second * SECONDS; count--; at += 100) {
        scene_suspend(&s, at, 1, NT_SUSPEND_FOR_GC);
        nt_buf_put(&s.payload, (uint32_t[]){++number, 2, reason, NT_GC_BLOCKING}, 16);
        nt_buf_put_u16(&s.payload, 0);
        scene_event(&s, at, 1, NT_NAME_RUNTIME, NT_CLR_GC_START, "");
        scene_gc_stop(&s, at + ms, number);
        scene_restart(&s, at + ms, 1);
    }
}

TEST(heaps, growth_and_costly_collections_are_causes_but_not_their_harmless_kin) {
    nt_analysis_init(&analysis, (nt_clock){0});
    heaps_init(&heaps, &analysis);
    scene_init(&s, nt_analysis_consumer(&analysis));
    scene_recorder_event(&s, 1, (nt_recorder_event){.kind = NT_RECORDER_ATTACH, .started = MS});

    /* It starts up, warms up, maps a file, and goes down and up again. */
    reading(1, 10, 0);
    collect(2, 5, 50, NT_GC_FOR_LARGE);
    reading(4, 100, 0);
    reading(10, 140, 0);
    reading(20, 441, 300);
    reading(21, 60, 0);
    reading(22, 150, 0);
    expect("");
    reading(23, 160, 0);
    expect("2: its memory apart from files grew from 140 MiB to 160 MiB");

    collect(30, 5, 50, INDUCED);
    collect(33, 15, 2, NT_GC_FOR_SMALL);
    expect("");
    collect(40, 2, 60, NT_GC_FOR_SMALL);
    expect("1: 2 collections paused it for 120 ms within 2 s");

    collect(50, 2, 1, NT_GC_FOR_LARGE);
    collect(60, 2, 1, NT_GC_FOR_LARGE);
    expect("");
    collect(62, 1, 1, NT_GC_FOR_LARGE);
    expect("0: large objects caused 3 full collections, one soon after the other");
    nt_analysis_deinit(&analysis);
    scene_deinit(&s);
}
