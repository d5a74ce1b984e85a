#include <inttypes.h>

#include "lib/base/units.h"
#include "lib/decode/layout.h"
#include "lib/report/process.h"

#define REASONS 16 /* The last one stands for all that newer runtimes may add. */

/* The last of this many episodes takes in all later starvation. */
#define EPISODES_MAX 1000

enum {
    SUMMARY,
    EPISODES,
    BY_REASON
};

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Thread pool",
                 {
                     {"adjustments", "Adjustments", NT_CELL_COUNT},
                     {"starvations", "Starvations", NT_CELL_COUNT},
                     {"blockings", "For blocking", NT_CELL_COUNT},
                     {"min_threads", "Fewest threads", NT_CELL_COUNT},
                     {"max_threads", "Most threads", NT_CELL_COUNT},
                     {"max_threads_time", "At", NT_CELL_TIME},
                 }},
    [EPISODES] = {NT_FORM_RANKED,
                  "starvation",
                  "Starvation: work stood queued, and the pool added threads",
                  {
                      {"count", "Added", NT_CELL_COUNT},
                      {"time", "From", NT_CELL_TIME},
                      {"duration_ms", "Over", NT_CELL_DURATION},
                      {"threads", "Threads then", NT_CELL_COUNT},
                  }},
    [BY_REASON] = {NT_FORM_RANKED,
                   "reasons",
                   "Adjustments by reason",
                   {
                       {"count", "Count", NT_CELL_COUNT},
                       {"reason", "Reason", NT_CELL_TEXT},
                   }},
};

struct episode {
    nt_interval span;
    uint64_t count;
    uint32_t threads, most; /* The pool can shrink between two steps. */
    bool blocking;          /* Its threads waited for tasks. */
    bool routine;
};

struct state {
    uint64_t adjustments, reasons[REASONS];
    uint32_t fewest, most;
    int64_t most_time;
    NT_ARRAY(struct episode) episodes;
};

static void release(void *context) {
    free(((struct state *)context)->episodes.items);
}

static int note_starvation(nt_reported *reported, struct state *state, const nt_derived *step) {
    int64_t onset = NT_MAX(nt_reported_utc(reported, step->began), reported->span.from);
    size_t count = state->episodes.count;
    bool goes_on =
        count && (onset <= state->episodes.items[count - 1].span.until || count == EPISODES_MAX);

    if (!goes_on && !NT_ARRAY_PUSH(&state->episodes, (struct episode){.span.from = onset}))
        return -ENOMEM;

    struct episode *episode = &state->episodes.items[state->episodes.count - 1];
    episode->span.until = nt_reported_utc(reported, step->start);
    episode->count++;
    episode->threads = step->pool.threads;
    episode->most = NT_MAX(episode->most, step->pool.threads);
    episode->routine = step->pool.routine;
    episode->blocking |= step->pool.reason == NT_POOL_COOPERATIVE_BLOCKING;
    return nt_reported_plot(reported, NT_TRACK_STARVATION, step, step->pool.threads);
}

static int notice(nt_reported *reported, void *context, const nt_derived *derived) {
    struct state *state = context;
    uint32_t threads = derived->pool.threads;

    if (derived->kind == NT_STARVATION)
        return note_starvation(reported, state, derived);
    state->fewest = state->adjustments++ ? NT_MIN(state->fewest, threads) : threads;
    state->reasons[NT_MIN(derived->pool.reason, REASONS - 1)]++;
    if (threads > state->most) {
        state->most = threads;
        state->most_time = nt_reported_utc(reported, derived->start);
    }
    return 0;
}

static void describe(const struct episode *episode, nt_buf *text) {
    char duration[NT_UNITS_TEXT_SIZE];

    if (episode->routine) {
        nt_buf_printf(text, "Thread pool grew to %" PRIu32 " threads during start-up, as is usual",
                      episode->most);
        return;
    }
    nt_buf_printf(text, "Thread pool starved %" PRIu64 " %s", episode->count,
                  nt_plural(episode->count, "time", "times"));
    if (episode->span.until > episode->span.from)
        nt_buf_printf(text, " in %s",
                      nt_format_duration(episode->span.until - episode->span.from, duration));
    nt_buf_printf(text, ", and grew to %" PRIu32 " threads", episode->most);
    if (episode->blocking)
        nt_buf_put_text(text, "; its threads were blocked on tasks");
}

static int review(nt_reported *reported, void *context) {
    const struct state *state = context;
    nt_buf *text = &reported->shared->scratch;
    int r = 0;

    for (size_t i = 0; r >= 0 && i < state->episodes.count; i++) {
        const struct episode *episode = &state->episodes.items[i];

        nt_buf_clear(text);
        describe(episode, text);
        r = nt_findings_add(
            &reported->findings,
            (nt_finding){"starvation", episode->span, episode->count, .routine = episode->routine},
            text);
    }
    return r;
}

static void tabulate(const nt_reported *reported, const void *context, nt_section *section) {
    const struct state *state = context;

    NT_ROW(section, SUMMARY, nt_cell_number(state->adjustments),
           nt_cell_number(reported->tracks[NT_TRACK_STARVATION].total.count),
           nt_cell_number(state->reasons[NT_POOL_COOPERATIVE_BLOCKING]),
           nt_cell_if(state->most, nt_cell_number(state->fewest)),
           nt_cell_if(state->most, nt_cell_number(state->most)),
           nt_cell_if(state->most, nt_cell_time(state->most_time)));
    for (size_t i = 0; i < state->episodes.count; i++) {
        const struct episode *episode = &state->episodes.items[i];

        NT_ROW(section, EPISODES, nt_cell_number(episode->count), nt_cell_time(episode->span.from),
               nt_cell_duration(episode->span.until - episode->span.from),
               nt_cell_number(episode->threads));
    }
    for (size_t i = 0; i < REASONS; i++) {
        const char *name = nt_style_name(NT_STYLE_POOL_REASON, i);

        if (state->reasons[i])
            NT_ROW(section, BY_REASON, nt_cell_number(state->reasons[i]),
                   nt_cell_text(name ? name : "Other"));
    }
}

const nt_view nt_view_threadpool = {
    .name = "threadpool",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .topic = NT_TOPIC_THREAD_POOL,
    .things = "thread pool adjustments",
    .cure = "use the profile 'default'",
    .state_size = sizeof(struct state),
    .release = release,
    .wanted = NT_WANT(NT_STARVATION) | NT_WANT(NT_POOL_CHANGE),
    .notice = notice,
    .review = review,
    .tabulate = tabulate,
};
