#include <inttypes.h>

#include "lib/base/dict.h"
#include "lib/base/units.h"
#include "lib/report/history.h"
#include "lib/report/process.h"
#include "lib/store/summary.h"

/* Past this many entries, only a crash and an exit are still listed. */
#define HISTORY_MAX 1000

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
                     {"version", "Version", NT_CELL_TEXT, .optional = true},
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
                     {"oom_kill", NULL, NT_CELL_TEXT},
                     {"crash", "Crash", NT_CELL_TEXT, .optional = true},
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

struct state {
    nt_series cpu, metered; /* These are the CPU time, and the time that it was read for. */
    uint64_t last_rss;
    int64_t exit_time, exit_code, oom_kills;
    nt_oom_kill oom_kill;
    char *exit_reason;
    const char *crash; /* This is the word for its kind, or NULL. */
    NT_ARRAY(nt_finding) history;
    size_t history_omitted;
    nt_finding freeze;    /* Later events may prolong it. Its text is NULL if there is none. */
    size_t freeze_listed; /* This is its place in the history, from 1, or zero for none. */
    nt_dict sheds;        /* This maps a shed session to its index in `history`. */
    nt_episodes throttling, loss;
};

static void release(void *context) {
    struct state *state = context;

    nt_series_deinit(&state->cpu);
    nt_series_deinit(&state->metered);
    free(state->exit_reason);
    free(state->freeze.text);
    nt_dict_deinit(&state->sheds);
    for (size_t i = 0; i < state->history.count; i++)
        free(state->history.items[i].text);
    free(state->history.items);
}

static bool describe_throttling(const nt_episode *episode, nt_buf *text) {
    char sum[NT_UNITS_TEXT_SIZE];
    char span[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(text, "Its cgroup was throttled for %s within %s",
                  nt_format_duration((int64_t)episode->sum, sum),
                  nt_format_duration(episode->span.until - episode->span.from, span));
    return true;
}

static bool describe_loss(const nt_episode *episode, nt_buf *text) {
    char span[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(text, "At least %" PRIu64 " %s lost", episode->sum,
                  nt_plural(episode->sum, "event was", "events were"));
    if (episode->span.until - episode->span.from >= NT_SECOND)
        nt_buf_printf(text, " within %s",
                      nt_format_duration(episode->span.until - episode->span.from, span));
    return true;
}

static const nt_episode_kind throttling = {"throttling", 100 * NT_MILLISECOND, describe_throttling};
static const nt_episode_kind loss = {"loss", 1, describe_loss};

static int note_usage(nt_reported *reported, struct state *state, const nt_derived *usage) {
    int64_t time = nt_reported_utc(reported, nt_derived_middle(usage));
    uint64_t throttled = (uint64_t)usage->usage.throttled;

    if (nt_series_add(&state->cpu, time, (uint64_t)usage->usage.cpu) < 0 ||
        nt_series_add(&state->metered, time, (uint64_t)usage->duration) < 0 ||
        (usage->usage.cores >= 0 &&
         nt_series_add(&reported->tracks[NT_TRACK_CPU], time,
                       (uint64_t)(usage->usage.cores * NT_TRACK_CPU_CORE)) < 0))
        return -ENOMEM;
    if (usage->usage.throttled < 0)
        return 0;
    if (nt_series_add(&reported->tracks[NT_TRACK_THROTTLING], time, throttled) < 0)
        return -ENOMEM;
    return nt_episodes_add(&state->throttling, &throttling, &reported->findings,
                           (nt_episode){nt_reported_span(reported, usage), .max = throttled});
}

static int finish_freeze(nt_reported *reported, struct state *state) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    nt_finding freeze = state->freeze;

    if (!freeze.text)
        return 0;
    nt_buf_put_text(&text, freeze.text);
    if (state->freeze_listed) {
        free(state->history.items[state->freeze_listed - 1].text);
        state->history.items[state->freeze_listed - 1] = freeze;
    } else {
        free(freeze.text);
    }
    state->freeze.text = freeze.text = NULL;
    freeze.weight = (uint64_t)(freeze.span.until - freeze.span.from);
    return nt_findings_add(&reported->findings, freeze, &text);
}

/* The recorder repeats its event every few seconds during a freeze. All make one entry. */
static int note_freeze(nt_reported *reported, struct state *state, nt_finding entry, nt_buf *text) {
    if (!state->freeze.text || entry.span.from > state->freeze.span.until) {
        bool fits = state->history.count < HISTORY_MAX;

        if (finish_freeze(reported, state) < 0 || (fits && !NT_ARRAY_PUSH(&state->history, entry)))
            return -ENOMEM;
        state->freeze_listed = fits ? state->history.count : 0;
        state->history_omitted += !fits;
    }
    free(state->freeze.text);
    state->freeze = entry;
    state->freeze.text = nt_buf_steal_text(text);
    return state->freeze.text ? 0 : -ENOMEM;
}

/* Adds the length of a session's pause to what was said of its shedding. */
static int note_start(nt_reported *reported, struct state *state, const char *session,
                      int64_t time) {
    NT_CLEANUP(nt_buf_deinit) nt_buf more = {0};
    size_t *index = nt_dict_find(&state->sheds, nt_span_of(session));
    char pause[NT_UNITS_TEXT_SIZE];

    if (!index)
        return 0;

    nt_finding *entry = &state->history.items[*index];
    nt_dict_remove(&state->sheds, index);
    nt_buf_printf(&more, "; it came back after %s",
                  nt_format_duration(time - entry->span.from, pause));
    for (size_t i = 0; i < reported->findings.list.count; i++) {
        nt_finding *finding = &reported->findings.list.items[i];

        if (finding->span.from == entry->span.from && strcmp(finding->text, entry->text) == 0 &&
            nt_finding_extend(finding, &more) < 0)
            return -ENOMEM;
    }
    return nt_finding_extend(entry, &more);
}

static int note_recorder_event(nt_reported *reported, struct state *state,
                               const nt_recorder_event *event, int64_t time) {
    nt_buf *text = &reported->shared->scratch;
    nt_finding entry = nt_history_describe(event, time, text);

    if (event->kind == NT_RECORDER_FROZEN)
        return note_freeze(reported, state, entry, text);
    if (event->kind == NT_RECORDER_SESSION_START)
        return note_start(reported, state, event->session, entry.span.from);
    if (event->kind == NT_RECORDER_CRASH)
        state->crash = nt_crash_kind_name(nt_crash_kind_of(&event->crash));
    if (event->kind == NT_RECORDER_EXIT) {
        state->exit_time = time;
        state->exit_code = event->code;
        state->oom_kills = event->oom_kills;
        state->oom_kill = nt_oom_kill_of(event);
        if (*event->reason && nt_process_set(&state->exit_reason, nt_span_of(event->reason)) < 0)
            return -ENOMEM;
    }
    if (nt_history_stands_out(event) && nt_findings_add(&reported->findings, entry, text) < 0)
        return -ENOMEM;
    if (!entry.kind)
        return 0;
    if (state->history.count >= HISTORY_MAX && event->kind != NT_RECORDER_EXIT &&
        event->kind != NT_RECORDER_CRASH) {
        state->history_omitted++;
        return 0;
    }
    entry.text = nt_buf_steal_text(text);
    if (!entry.text || !NT_ARRAY_PUSH(&state->history, entry)) {
        free(entry.text);
        return -ENOMEM;
    }
    if (event->kind != NT_RECORDER_SHED)
        return 0;

    size_t *index = nt_dict_insert(&state->sheds, nt_span_of(event->session), sizeof(*index));
    if (!index)
        return -ENOMEM;
    *index = state->history.count - 1;
    return 0;
}

static int notice(nt_reported *reported, void *context, const nt_derived *derived) {
    struct state *state = context;

    switch (derived->kind) {
    case NT_USAGE:
        return note_usage(reported, state, derived);
    case NT_MEMORY:
        if (!derived->memory.is_peak)
            state->last_rss = derived->memory.rss;
        return nt_reported_plot(reported, NT_TRACK_RSS, derived, derived->memory.rss);
    case NT_LOSS:
        return nt_episodes_add(
            &state->loss, &loss, &reported->findings,
            (nt_episode){nt_reported_span(reported, derived), .max = derived->loss.count});
    default:
        return note_recorder_event(reported, state, derived->recorder,
                                   nt_reported_utc(reported, derived->start));
    }
}

static int review(nt_reported *reported, void *context) {
    struct state *state = context;
    int r = nt_episodes_finish(&state->throttling, &throttling, &reported->findings);

    if (r >= 0)
        r = finish_freeze(reported, state);
    return r < 0 ? r : nt_episodes_finish(&state->loss, &loss, &reported->findings);
}

static void tabulate_summary(const nt_reported *reported, const struct state *state,
                             nt_section *section) {
    const nt_point *cpu = &reported->tracks[NT_TRACK_CPU].total;
    const nt_point *rss = &reported->tracks[NT_TRACK_RSS].total;
    const nt_point *throttled = &reported->tracks[NT_TRACK_THROTTLING].total;
    char *const *labels = reported->process->labels.values;
    bool has_code = state->exit_reason && strcmp(state->exit_reason, NT_EXIT_UNKNOWN) != 0;

    NT_ROW(section, SUMMARY, nt_cell_if(reported->started > 0, nt_cell_time(reported->started)),
           nt_cell_text(labels[NT_PROCESS_RUNTIME]), nt_cell_text(labels[NT_PROCESS_VERSION]),
           nt_cell_text(labels[NT_PROCESS_UNIT]), nt_cell_text(labels[NT_PROCESS_CONTAINER]),
           nt_cell_text(labels[NT_PROCESS_USER]),
           nt_cell_if(state->cpu.total.count, nt_cell_number(state->cpu.total.sum)),
           nt_cell_if(cpu->count, nt_cell_share(cpu->max, NT_TRACK_CPU_CORE)),
           nt_cell_if(rss->count, nt_cell_number(rss->max)),
           nt_cell_if(state->last_rss, nt_cell_number(state->last_rss)),
           nt_cell_if(throttled->count, nt_cell_number(throttled->sum)),
           nt_cell_if(reported->exited, nt_cell_time(state->exit_time)),
           nt_cell_text(state->exit_reason),
           nt_cell_if(has_code, nt_cell_number((uint64_t)NT_MAX(state->exit_code, 0))),
           nt_cell_if(reported->exited && state->oom_kills >= 0,
                      nt_cell_number((uint64_t)state->oom_kills)),
           nt_cell_text(reported->exited ? nt_oom_kill_word(state->oom_kill) : NULL),
           nt_cell_text(state->crash));
}

static void tabulate(const nt_reported *reported, const void *context, nt_section *section) {
    const struct state *state = context;

    tabulate_summary(reported, state, section);
    for (size_t i = 0; i < state->history.count; i++) {
        const nt_finding *entry = &state->history.items[i];

        NT_ROW(section, HISTORY, nt_cell_time(entry->span.from), nt_cell_text(entry->kind),
               nt_cell_text(entry->text));
    }
    if (state->history_omitted)
        nt_section_remark(section, "%zu later %s not listed. A shorter range shows all.",
                          state->history_omitted,
                          nt_plural(state->history_omitted, "entry of its history is",
                                    "entries of its history are"));
    for (nt_interval step = nt_series_first_step(reported->span, NT_SUMMARY_INTERVAL);
         step.from <= reported->span.until; step = nt_series_next_step(step)) {
        nt_point cpu = nt_series_over(&state->cpu, step);
        nt_point metered = nt_series_over(&state->metered, step);
        nt_point rss = nt_series_over(&reported->tracks[NT_TRACK_RSS], step);
        nt_point throttled = nt_series_over(&reported->tracks[NT_TRACK_THROTTLING], step);

        if (rss.count || cpu.count)
            NT_ROW(section, OVER_TIME, nt_cell_time(step.from), nt_cell_share(cpu.sum, metered.sum),
                   nt_cell_if(rss.count, nt_cell_number(rss.max)),
                   nt_cell_if(throttled.count, nt_cell_number(throttled.sum)));
    }
}

const nt_view nt_view_processes = {
    .name = "processes",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .caveat = "A dash means not recorded, or not ended. Only nettraced records starts, exits and "
              "usage. 100% of CPU is one core. Peak RSS is a lower bound.",
    .state_size = sizeof(struct state),
    .release = release,
    .wanted = NT_WANT(NT_USAGE) | NT_WANT(NT_MEMORY) | NT_WANT(NT_LOSS) | NT_WANT(NT_RECORDER),
    .notice = notice,
    .review = review,
    .tabulate = tabulate,
};
