#include <inttypes.h>

#include "lib/base/units.h"
#include "lib/report/subject.h"
#include "lib/report/telling.h"

#define HISTORY_MAX 1000

/* What stands out: being throttled for this long between two readings. */
#define LONG_THROTTLING (100 * NT_MILLISECOND)

/* Only the first few of each kind stand out, since shedding and triggers repeat. */
#define FINDINGS_PER_KIND_MAX 5

/* Two readings closer than this give no meaningful rate. */
#define RATE_INTERVAL_MIN (500 * NT_MILLISECOND)

enum {
    SUMMARY,
    HISTORY,
    OVER_TIME
};

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Processes",
                 {
                     {"started", "Started", NT_CELL_TIME},
                     {"runtime", ".NET", NT_CELL_TEXT},
                     {"unit", NULL, NT_CELL_TEXT},
                     {"container", NULL, NT_CELL_TEXT},
                     {"user", NULL, NT_CELL_TEXT},
                     {"cpu_ms", "CPU time", NT_CELL_DURATION},
                     {"max_cpu_share", "Peak CPU", NT_CELL_SHARE},
                     {"max_rss_bytes", "Peak RSS", NT_CELL_BYTES},
                     {"last_rss_bytes", NULL, NT_CELL_BYTES},
                     {"throttled_ms", "Throttled", NT_CELL_DURATION},
                     {"exit_time", "Ended", NT_CELL_TIME},
                     {"exit_reason", "How", NT_CELL_TEXT},
                     {"exit_code", "Code", NT_CELL_COUNT},
                     {"oom_kills", NULL, NT_CELL_COUNT},
                 }},
    [HISTORY] = {NT_FORM_CHRONICLE,
                 "history",
                 "History",
                 {
                     {"time", "Time", NT_CELL_TIME},
                     {"kind", NULL, NT_CELL_TEXT},
                     {"text", "What", NT_CELL_TEXT},
                 }},
    [OVER_TIME] = {NT_FORM_LISTED,
                   "over_time",
                   "Usage over time",
                   {
                       {"time", "From", NT_CELL_TIME},
                       {"cpu_share", "CPU", NT_CELL_SHARE},
                       {"max_rss_bytes", "Peak RSS", NT_CELL_BYTES},
                       {"throttled_ms", "Throttled", NT_CELL_DURATION},
                   }},
};

struct reading {
    int64_t time, cpu, rss, throttled;
};

struct state {
    int64_t started;
    char *runtime, *unit, *container, *user;
    struct reading last, rated; /* the latter is where the next rate starts */
    int64_t first_cpu;
    int64_t exit_time, exit_code, oom_kills;
    char *exit_reason;
    NT_ARRAY(nt_finding) history;
    uint64_t told[NT_STORY_KINDS];
};

static void release(void *context) {
    struct state *state = context;

    free(state->runtime);
    free(state->unit);
    free(state->container);
    free(state->user);
    free(state->exit_reason);
    for (size_t i = 0; i < state->history.count; i++)
        free(state->history.items[i].text);
    free(state->history.items);
}

static bool keep(char **member, const char *text) {
    return !*text || nt_process_set(member, nt_span_of(text)) == 0;
}

static int note_rate(nt_subject *subject, struct state *state, struct reading now) {
    struct reading before = state->rated;

    if (now.time - before.time < RATE_INTERVAL_MIN)
        return 0;
    state->rated = now;

    double cores = (double)NT_MAX(now.cpu - before.cpu, 0) / (double)(now.time - before.time);
    return nt_series_add(&subject->tracks[NT_TRACK_CPU], now.time,
                         (uint64_t)(cores * NT_TRACK_CPU_CORE));
}

static int note_usage(nt_subject *subject, struct state *state, struct reading now) {
    struct reading before = state->last;
    int r = 0;

    state->last = now;
    if (!subject->tracks[NT_TRACK_RSS].total.count) {
        state->first_cpu = now.cpu;
        state->rated = before = now;
    }
    if (now.throttled >= 0 && before.throttled >= 0)
        r = nt_series_add(&subject->tracks[NT_TRACK_THROTTLING], now.time,
                          (uint64_t)NT_MAX(now.throttled - before.throttled, 0));
    if (r == 0)
        r = nt_series_add(&subject->tracks[NT_TRACK_RSS], now.time, (uint64_t)NT_MAX(now.rss, 0));
    return r < 0 ? r : note_rate(subject, state, now);
}

static int note_history(nt_subject *subject, struct state *state, const nt_story *story,
                        int64_t time) {
    nt_buf *text = &subject->setting->scratch;
    nt_telling telling = nt_telling_of(story, time, text);

    if (text->failed)
        return -ENOMEM;
    if (!telling.kind)
        return 0;
    if (telling.stands_out && state->told[story->kind]++ < FINDINGS_PER_KIND_MAX &&
        nt_subject_add_finding(subject, telling.time, telling.kind, "%s", nt_buf_text(text)) < 0)
        return -ENOMEM;
    if (state->history.count >= HISTORY_MAX && story->kind != NT_STORY_EXIT)
        return 0;

    nt_finding entry = {telling.time, telling.kind, nt_buf_steal_text(text)};
    if (entry.text && NT_ARRAY_PUSH(&state->history, entry))
        return 0;
    free(entry.text);
    return -ENOMEM;
}

static int tell(nt_subject *subject, void *context, const nt_story *story, int64_t time) {
    struct state *state = context;
    bool kept = true;

    if (story->kind == NT_STORY_USAGE)
        return note_usage(subject, state,
                          (struct reading){time, story->cpu, story->rss, story->throttled});
    if (story->kind == NT_STORY_ATTACH) {
        state->started = story->started;
        kept = keep(&state->runtime, story->runtime) && keep(&state->unit, story->unit) &&
               keep(&state->container, story->container) && keep(&state->user, story->user);
    } else if (story->kind == NT_STORY_EXIT) {
        state->exit_time = time;
        state->exit_code = story->code;
        state->oom_kills = story->oom_kills;
        kept = keep(&state->exit_reason, story->reason);
    }
    return kept ? note_history(subject, state, story, time) : -ENOMEM;
}

static int review(nt_subject *subject, const void *context NT_UNUSED) {
    const nt_point *throttled = &subject->tracks[NT_TRACK_THROTTLING].total;
    const nt_point *loss = &subject->tracks[NT_TRACK_LOSS].total;
    char most[NT_UNITS_TEXT_SIZE];
    char sum[NT_UNITS_TEXT_SIZE];
    int r = 0;

    if (throttled->max >= LONG_THROTTLING)
        r = nt_subject_add_finding(
            subject, throttled->time, "throttling",
            "Its cgroup was throttled for %s since the reading before; %s in all",
            nt_format_duration((int64_t)throttled->max, most),
            nt_format_duration((int64_t)throttled->sum, sum));
    if (r == 0 && loss->sum)
        r = nt_subject_add_finding(
            subject, loss->time, "loss", "At least %" PRIu64 " %s lost here; %" PRIu64 " in all",
            loss->max, nt_plural(loss->max, "event was", "events were"), loss->sum);
    return r;
}

static void tabulate_summary(const nt_subject *subject, const struct state *state,
                             nt_section *section) {
    const nt_point *cpu = &subject->tracks[NT_TRACK_CPU].total;
    const nt_point *rss = &subject->tracks[NT_TRACK_RSS].total;
    const nt_point *throttled = &subject->tracks[NT_TRACK_THROTTLING].total;
    bool has_code = state->exit_reason && strcmp(state->exit_reason, NT_EXIT_UNKNOWN) != 0;

    NT_ROW(section, SUMMARY, nt_cell_if(state->started > 0, nt_cell_time(state->started)),
           nt_cell_text(state->runtime), nt_cell_text(state->unit), nt_cell_text(state->container),
           nt_cell_text(state->user),
           nt_cell_if(rss->count > 1, nt_cell_duration(state->last.cpu - state->first_cpu)),
           nt_cell_if(cpu->count, nt_cell_share(cpu->max, NT_TRACK_CPU_CORE)),
           nt_cell_if(rss->count, nt_cell_number(rss->max)),
           nt_cell_if(rss->count, nt_cell_number((uint64_t)NT_MAX(state->last.rss, 0))),
           nt_cell_if(throttled->count, nt_cell_number(throttled->sum)),
           nt_cell_if(subject->exited, nt_cell_time(state->exit_time)),
           nt_cell_text(state->exit_reason),
           nt_cell_if(has_code, nt_cell_number((uint64_t)NT_MAX(state->exit_code, 0))),
           nt_cell_if(subject->exited && state->oom_kills >= 0,
                      nt_cell_number((uint64_t)state->oom_kills)));
}

static void tabulate(const nt_subject *subject, const void *context, nt_section *section) {
    const struct state *state = context;

    tabulate_summary(subject, state, section);
    for (size_t i = 0; i < state->history.count; i++) {
        const nt_finding *entry = &state->history.items[i];

        NT_ROW(section, HISTORY, nt_cell_time(entry->time), nt_cell_text(entry->kind),
               nt_cell_text(entry->text));
    }
    for (nt_interval step = nt_series_first_step(subject->span); step.from <= subject->span.until;
         step = nt_series_next_step(step)) {
        nt_point cpu = nt_series_over(&subject->tracks[NT_TRACK_CPU], step);
        nt_point rss = nt_series_over(&subject->tracks[NT_TRACK_RSS], step);
        nt_point throttled = nt_series_over(&subject->tracks[NT_TRACK_THROTTLING], step);

        if (rss.count)
            NT_ROW(section, OVER_TIME, nt_cell_time(step.from),
                   nt_cell_share(cpu.sum, cpu.count * NT_TRACK_CPU_CORE), nt_cell_number(rss.max),
                   nt_cell_if(throttled.count, nt_cell_number(throttled.sum)));
    }
}

const nt_view nt_view_processes = {
    .name = "processes",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .caveat = "A dash means not recorded, or not ended. Only nettraced records starts, exits and "
              "usage. 100% of CPU is one core.",
    .state_size = sizeof(struct state),
    .release = release,
    .tell = tell,
    .review = review,
    .tabulate = tabulate,
};
