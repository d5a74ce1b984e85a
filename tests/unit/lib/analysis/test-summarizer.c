#include "lib/analysis/summarizer.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

static int take(void *context, const nt_record *record, nt_error *error NT_UNUSED) {
    nt_summarizer_take(context, record);
    return 0;
}

/* Ends a file, as other processes bring the time to `ms`. */
static int lines_until(nt_summarizer *summarizer, int64_t ms) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    nt_summary_source source = {.stem = nt_stem_make("web-1", 0, 1), .machine_id = "0"};
    int lines = 0;

    summarizer->time = ms * MS;
    CHECK_INT(nt_summarizer_write(summarizer, &source, &out), 0);
    for (size_t i = 0; i < out.size; i++)
        lines += out.data[i] == '\n';
    return lines;
}

TEST(summarizer, a_trigger_after_the_detach_does_not_bring_a_process_back) {
    nt_summarizer summarizer;
    scene s;

    nt_summarizer_init(&summarizer);
    scene_init(&s, (nt_consumer){take, &summarizer});
    scene_story(&s, 1000, (nt_story){.kind = NT_STORY_ATTACH, .service = "Orders"});
    CHECK_INT(lines_until(&summarizer, 25000), 3);
    scene_story(&s, 26000, (nt_story){.kind = NT_STORY_DETACH});
    scene_story(&s, 27000, (nt_story){.kind = NT_STORY_TRIGGER});
    CHECK_INT(lines_until(&summarizer, 65000), 1);
    CHECK_INT(lines_until(&summarizer, 125000), 0);
    CHECK_INT(s.process->user != NULL, false);
    nt_summarizer_deinit(&summarizer);
    scene_deinit(&s);
}
