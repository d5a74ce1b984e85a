#include <inttypes.h>

#include "lib/base/units.h"
#include "lib/decode/layout.h"
#include "lib/report/leaders.h"
#include "lib/report/spread.h"
#include "lib/report/subject.h"

#define GENERATIONS 3
#define REASONS 32 /* the last stands for all that are newer than we are */

/* What stands out. */
#define LONG_PAUSE (100 * NT_MILLISECOND)
#define LONG_PAUSES_SHOWN 3
#define HEAVY_PERCENT 10
#define HEAP_GROWTH (100 * NT_MIB)

enum {
    SUMMARY,
    LONGEST,
    BY_GENERATION,
    BY_REASON,
    OVER_TIME,
    SUSPENSIONS
};

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Garbage collection",
                 {
                     {"pauses", NULL, NT_CELL_COUNT},
                     {"collections", "GCs", NT_CELL_COUNT},
                     {"pause_ms", "Paused", NT_CELL_DURATION},
                     {"stopped_ms", "Stopped", NT_CELL_DURATION},
                     {"stopped_share", "Share", NT_CELL_SHARE},
                     {"p50_pause_ms", "p50", NT_CELL_DURATION},
                     {"p90_pause_ms", "p90", NT_CELL_DURATION},
                     {"p99_pause_ms", "p99", NT_CELL_DURATION},
                     {"max_pause_ms", "Longest", NT_CELL_DURATION},
                     {"max_heap_bytes", "Peak heap", NT_CELL_BYTES},
                     {"last_heap_bytes", NULL, NT_CELL_BYTES},
                 }},
    [LONGEST] = {NT_FORM_RANKED,
                 "longest",
                 "Longest pauses",
                 {
                     {"pause_ms", "Pause", NT_CELL_DURATION},
                     {"time", "At", NT_CELL_TIME},
                     {"number", "GC", NT_CELL_COUNT},
                     {"generation", "Gen", NT_CELL_COUNT},
                     {"type", "Type", NT_CELL_TEXT},
                     {"reason", "Reason", NT_CELL_TEXT},
                 }},
    [BY_GENERATION] = {NT_FORM_LISTED,
                       "generations",
                       "Generations",
                       {
                           {"generation", "Gen", NT_CELL_COUNT},
                           {"collections", "GCs", NT_CELL_COUNT},
                           {"background", "Background", NT_CELL_COUNT},
                           {"pause_ms", "Paused", NT_CELL_DURATION},
                           {"max_pause_ms", "Most for one", NT_CELL_DURATION},
                       }},
    [BY_REASON] = {NT_FORM_RANKED,
                   "reasons",
                   "Reasons",
                   {
                       {"collections", "GCs", NT_CELL_COUNT},
                       {"pause_ms", "Paused", NT_CELL_DURATION},
                       {"reason", "Reason", NT_CELL_TEXT},
                   }},
    [OVER_TIME] = {NT_FORM_LISTED,
                   "over_time",
                   "Pauses and heap over time",
                   {
                       {"time", "From", NT_CELL_TIME},
                       {"pauses", "Pauses", NT_CELL_COUNT},
                       {"stopped_ms", "Stopped", NT_CELL_DURATION},
                       {"max_pause_ms", "Longest", NT_CELL_DURATION},
                       {"max_heap_bytes", "Peak heap", NT_CELL_BYTES},
                   }},
    [SUSPENSIONS] = {NT_FORM_LISTED,
                     "other_suspensions",
                     "Suspensions by the sampler or a debugger, which are not GC pauses",
                     {
                         {"count", "Count", NT_CELL_COUNT},
                         {"total_ms", "Total", NT_CELL_DURATION},
                         {"max_ms", "Longest", NT_CELL_DURATION},
                     }},
};

struct tally {
    uint64_t count, background, sum, max;
};

struct state {
    nt_spread pauses;
    nt_leaders longest;
    uint64_t long_pauses;
    struct tally all, generations[GENERATIONS], reasons[REASONS], suspensions;
    uint64_t first_heap, last_heap;
};

static void release(void *context) {
    struct state *state = context;

    nt_spread_deinit(&state->pauses);
    free(state->longest.items);
}

static void count(struct tally *tally, int64_t duration, bool background) {
    tally->count++;
    tally->background += background;
    tally->sum += (uint64_t)duration;
    tally->max = NT_MAX(tally->max, (uint64_t)duration);
}

static int note_pause(nt_subject *subject, struct state *state, const nt_happening *pause) {
    nt_leader leader = {pause->duration, nt_subject_utc(subject, pause->start), {pause->gc}};

    state->long_pauses += pause->duration >= LONG_PAUSE;
    if (nt_spread_add(&state->pauses, (uint64_t)pause->duration) < 0 ||
        nt_leaders_add(&state->longest, &leader) < 0)
        return -ENOMEM;
    return nt_subject_plot(subject, NT_TRACK_PAUSES, pause, (uint64_t)pause->duration);
}

static int notice(nt_subject *subject, void *context, const nt_happening *happening) {
    struct state *state = context;
    const nt_gc *gc = &happening->gc;

    switch (happening->kind) {
    case NT_GC_PAUSE:
        return note_pause(subject, state, happening);
    case NT_COLLECTION:
        count(&state->all, gc->paused, false);
        count(&state->generations[gc->generation], gc->paused, gc->type == NT_GC_BACKGROUND);
        count(&state->reasons[NT_MIN(gc->reason, REASONS - 1)], gc->paused, false);
        return 0;
    case NT_HEAP:
        if (!state->first_heap)
            state->first_heap = happening->heap.bytes;
        state->last_heap = happening->heap.bytes;
        return nt_subject_plot(subject, NT_TRACK_HEAP, happening, happening->heap.bytes);
    default:
        count(&state->suspensions, happening->duration, false);
        return 0;
    }
}

static const char *reason_name(uint64_t reason) {
    const char *name = nt_style_name(NT_STYLE_GC_REASON, reason);
    return name ? name : "Other";
}

static const char *type_name(const nt_gc *gc) {
    return gc->type == NT_GC_BACKGROUND ? "background" : "blocking";
}

static int review_pause(nt_subject *subject, const nt_leader *pause, uint64_t longest_of) {
    nt_buf *text = &subject->setting->scratch;
    char duration[NT_UNITS_TEXT_SIZE];

    nt_buf_clear(text);
    nt_buf_printf(text, "GC pause of %s", nt_format_duration(pause->duration, duration));
    if (pause->gc.known)
        nt_buf_printf(text, " (gen %" PRIu32 ", %s, %s)", pause->gc.generation,
                      type_name(&pause->gc), reason_name(pause->gc.reason));
    if (longest_of > LONG_PAUSES_SHOWN)
        nt_buf_printf(text, ", the longest of %" PRIu64 " that took %s or more", longest_of,
                      nt_format_duration(LONG_PAUSE, duration));
    return text->failed
               ? -ENOMEM
               : nt_subject_add_finding(subject, pause->time, "gc_pause", "%s", nt_buf_text(text));
}

static int review_load(nt_subject *subject, const struct state *state) {
    uint64_t time = nt_subject_time(subject, NT_TOPIC_GC);
    const nt_point *heap = &subject->tracks[NT_TRACK_HEAP].total;
    char from[NT_UNITS_TEXT_SIZE];
    char to[NT_UNITS_TEXT_SIZE];
    int r = 0;

    if (time >= NT_SECOND && state->pauses.sum >= time / 100 * HEAVY_PERCENT)
        r = nt_subject_add_finding(subject, state->longest.items[0].time, "gc_load",
                                   "Paused for GC %.0f%% of the time, in %" PRIu64 " %s",
                                   100.0 * (double)state->pauses.sum / (double)time,
                                   state->pauses.count,
                                   nt_plural(state->pauses.count, "pause", "pauses"));
    if (r == 0 && heap->max >= 2 * state->first_heap &&
        heap->max >= state->first_heap + HEAP_GROWTH)
        r = nt_subject_add_finding(subject, heap->time, "heap_growth", "Heap grew from %s to %s",
                                   nt_format_size(state->first_heap, from),
                                   nt_format_size(heap->max, to));
    return r;
}

static int review(nt_subject *subject, const void *context) {
    const struct state *state = context;
    const nt_suspension *open = nt_collections_pausing(&subject->tracker.collections);
    size_t shown = (size_t)NT_MIN(state->long_pauses, LONG_PAUSES_SHOWN);
    int r = review_load(subject, state);

    for (size_t i = 0; r == 0 && i < shown; i++)
        r = review_pause(subject, &state->longest.items[i], i == 0 ? state->long_pauses : 0);
    if (r == 0 && open && subject->span.until - nt_subject_utc(subject, open->start) >= NT_SECOND)
        r = nt_subject_add_finding(subject, nt_subject_utc(subject, open->start), "gc_unfinished",
                                   "A GC pause began, and its end is not in the trace");
    return r;
}

static void tabulate_summary(const nt_subject *subject, const struct state *state,
                             nt_section *section) {
    const nt_spread *pauses = &state->pauses;
    const nt_point *heap = &subject->tracks[NT_TRACK_HEAP].total;

    NT_ROW(section, SUMMARY, nt_cell_number(pauses->count), nt_cell_number(state->all.count),
           nt_cell_number(state->all.sum), nt_cell_number(pauses->sum),
           nt_cell_share(pauses->sum, nt_subject_time(subject, NT_TOPIC_GC)),
           nt_cell_if(pauses->count, nt_cell_number(nt_spread_percentile(pauses, 50))),
           nt_cell_if(pauses->count, nt_cell_number(nt_spread_percentile(pauses, 90))),
           nt_cell_if(pauses->count, nt_cell_number(nt_spread_percentile(pauses, 99))),
           nt_cell_number(pauses->max), nt_cell_if(heap->count, nt_cell_number(heap->max)),
           nt_cell_if(heap->count, nt_cell_number(state->last_heap)));
}

static void tabulate_time(const nt_subject *subject, nt_section *section) {
    for (nt_interval step = nt_series_first_step(subject->span); step.from <= subject->span.until;
         step = nt_series_next_step(step)) {
        nt_point pauses = nt_series_over(&subject->tracks[NT_TRACK_PAUSES], step);
        nt_point heap = nt_series_over(&subject->tracks[NT_TRACK_HEAP], step);

        if (pauses.count || heap.count)
            NT_ROW(section, OVER_TIME, nt_cell_time(step.from), nt_cell_number(pauses.count),
                   nt_cell_number(pauses.sum), nt_cell_number(pauses.max),
                   nt_cell_if(heap.count, nt_cell_number(heap.max)));
    }
}

static void tabulate(const nt_subject *subject, const void *context, nt_section *section) {
    const struct state *state = context;

    tabulate_summary(subject, state, section);
    for (size_t i = 0; i < state->longest.count; i++) {
        const nt_leader *pause = &state->longest.items[i];
        const nt_gc *gc = &pause->gc;

        NT_ROW(section, LONGEST, nt_cell_duration(pause->duration), nt_cell_time(pause->time),
               nt_cell_if(gc->known, nt_cell_number(gc->number)),
               nt_cell_if(gc->known, nt_cell_number(gc->generation)),
               nt_cell_if(gc->known, nt_cell_text(type_name(gc))),
               nt_cell_if(gc->known, nt_cell_text(reason_name(gc->reason))));
    }
    for (size_t i = 0; state->all.count && i < GENERATIONS; i++)
        NT_ROW(
            section, BY_GENERATION, nt_cell_number(i), nt_cell_number(state->generations[i].count),
            nt_cell_number(state->generations[i].background),
            nt_cell_number(state->generations[i].sum), nt_cell_number(state->generations[i].max));
    for (size_t i = 0; i < REASONS; i++)
        if (state->reasons[i].count)
            NT_ROW(section, BY_REASON, nt_cell_number(state->reasons[i].count),
                   nt_cell_number(state->reasons[i].sum), nt_cell_text(reason_name(i)));
    section->omitted[LONGEST] = (size_t)state->pauses.count - state->longest.count;
    tabulate_time(subject, section);
    if (state->suspensions.count)
        NT_ROW(section, SUSPENSIONS, nt_cell_number(state->suspensions.count),
               nt_cell_number(state->suspensions.sum), nt_cell_number(state->suspensions.max));
}

const nt_view nt_view_gc = {
    .name = "gc",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .topic = NT_TOPIC_GC,
    .things = "collections",
    .cure = "use the profile 'default'",
    .caveat =
        "Paused is what PerfView counts. Stopped, like the share and the longest, has every pause.",
    .state_size = sizeof(struct state),
    .release = release,
    .wanted =
        NT_WANT(NT_GC_PAUSE) | NT_WANT(NT_COLLECTION) | NT_WANT(NT_HEAP) | NT_WANT(NT_SUSPENSION),
    .notice = notice,
    .review = review,
    .tabulate = tabulate,
};
