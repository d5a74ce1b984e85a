#include <inttypes.h>

#include "lib/decode/layout.h"
#include "lib/report/subject.h"

#define REASONS 16 /* the last stands for all that are newer than we are */

/* A starved pool adds a thread about twice a second. A longer wait begins a new spell. */
#define SPELL_BREAK (5 * NT_SECOND)
#define SPELLS_MAX 1000

enum {
    SUMMARY,
    SPELLS,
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
    [SPELLS] = {NT_FORM_RANKED,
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

struct spell {
    nt_interval span;
    uint64_t count;
    uint32_t threads;
};

struct state {
    uint64_t adjustments, reasons[REASONS];
    uint32_t fewest, most;
    int64_t most_time;
    NT_ARRAY(struct spell) spells;
};

static void release(void *context) {
    free(((struct state *)context)->spells.items);
}

static int note_starvation(struct state *state, int64_t time, uint32_t threads) {
    size_t count = state->spells.count;
    bool goes_on = count && (time - state->spells.items[count - 1].span.until <= SPELL_BREAK ||
                             count == SPELLS_MAX);

    if (!goes_on && !NT_ARRAY_PUSH(&state->spells, (struct spell){.span.from = time}))
        return -ENOMEM;

    struct spell *spell = &state->spells.items[state->spells.count - 1];
    spell->span.until = time;
    spell->count++;
    spell->threads = threads;
    return 0;
}

static int notice(nt_subject *subject, void *context, const nt_happening *happening) {
    struct state *state = context;
    int64_t time = nt_subject_utc(subject, happening->start);
    uint32_t threads = happening->pool.threads;

    state->fewest = state->adjustments++ ? NT_MIN(state->fewest, threads) : threads;
    state->reasons[NT_MIN(happening->pool.reason, REASONS - 1)]++;
    if (threads > state->most) {
        state->most = threads;
        state->most_time = time;
    }
    if (happening->kind != NT_STARVATION)
        return 0;
    if (note_starvation(state, time, threads) < 0)
        return -ENOMEM;
    return nt_subject_plot(subject, NT_TRACK_STARVATION, happening, threads);
}

static int review(nt_subject *subject, const void *context) {
    const struct state *state = context;
    const struct spell *worst = state->spells.items;

    if (!state->spells.count)
        return 0;
    for (size_t i = 1; i < state->spells.count; i++)
        if (state->spells.items[i].count > worst->count)
            worst = &state->spells.items[i];
    return nt_subject_add_finding(
        subject, worst->span.from, "starvation",
        "Thread pool starved, and grew to %" PRIu32 " threads (+%" PRIu64 ")%s", worst->threads,
        worst->count, state->spells.count > 1 ? "; it also starved at other times" : "");
}

static void tabulate(const nt_subject *subject NT_UNUSED, const void *context,
                     nt_section *section) {
    const struct state *state = context;

    NT_ROW(section, SUMMARY, nt_cell_number(state->adjustments),
           nt_cell_number(state->reasons[NT_POOL_STARVATION]),
           nt_cell_number(state->reasons[NT_POOL_COOPERATIVE_BLOCKING]),
           nt_cell_if(state->most, nt_cell_number(state->fewest)),
           nt_cell_if(state->most, nt_cell_number(state->most)),
           nt_cell_if(state->most, nt_cell_time(state->most_time)));
    for (size_t i = 0; i < state->spells.count; i++) {
        const struct spell *spell = &state->spells.items[i];

        NT_ROW(section, SPELLS, nt_cell_number(spell->count), nt_cell_time(spell->span.from),
               nt_cell_duration(spell->span.until - spell->span.from),
               nt_cell_number(spell->threads));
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
