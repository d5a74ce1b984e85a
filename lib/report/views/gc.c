#include <inttypes.h>

#include "lib/base/units.h"
#include "lib/decode/layout.h"
#include "lib/report/histogram.h"
#include "lib/report/process.h"
#include "lib/report/top-n.h"

#define GENERATIONS 3
#define REASONS 32

/* These stand for all reasons that newer runtimes may add, and for the recorder's own doing. */
#define OTHER_REASON (REASONS - 2)
#define SNAPSHOT_REASON (REASONS - 1)

/* A pause this long stands out, and so do pauses that take this share of a second or more. */
#define LONG_PAUSE (100 * NT_MILLISECOND)
#define HEAVY_PERCENT 10

/* So does a heap that doubles and grows by this much. */
#define HEAP_GROWTH (100 * NT_MIB)

/* A heap is rising once it is this far above its low, and has settled after this long. */
#define HEAP_NOISE_PERCENT 10
#define HEAP_SETTLED (5 * NT_MINUTE)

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

struct growth {
    uint64_t low, high; /* Both are zero before the first reading. */
    bool rising;
    nt_interval span; /* This runs from the first reading of the rise to its last new high. */
};

struct state {
    nt_histogram pauses;
    nt_top_n longest;
    nt_episodes long_pauses, load, snapshots;
    struct growth growth;
    struct tally all, generations[GENERATIONS], reasons[REASONS], suspensions;
    uint64_t last_heap;
};

static void release(void *context) {
    struct state *state = context;

    nt_histogram_deinit(&state->pauses);
    free(state->longest.items);
}

static void count(struct tally *tally, int64_t duration, bool background) {
    tally->count++;
    tally->background += background;
    tally->sum += (uint64_t)duration;
    tally->max = NT_MAX(tally->max, (uint64_t)duration);
}

static uint32_t reason_of(const nt_gc *gc) {
    return gc->for_heap_snapshot ? SNAPSHOT_REASON : NT_MIN(gc->reason, OTHER_REASON);
}

static const char *reason_name(uint64_t reason) {
    const char *name =
        reason == SNAPSHOT_REASON ? "HeapSnapshot" : nt_style_name(NT_STYLE_GC_REASON, reason);

    return name ? name : "Other";
}

static const char *type_name(const nt_gc *gc) {
    return gc->type == NT_GC_BACKGROUND ? "background" : "blocking";
}

static bool describe_pauses(const nt_episode *episode, nt_buf *text) {
    char duration[NT_UNITS_TEXT_SIZE];
    char span[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(text, "GC pause of %s", nt_format_duration((int64_t)episode->max, duration));
    if (episode->gc.known)
        nt_buf_printf(text, " (gen %" PRIu32 ", %s, %s)", episode->gc.generation,
                      type_name(&episode->gc), reason_name(reason_of(&episode->gc)));
    if (episode->count > 1)
        nt_buf_printf(text, ", the longest of %" PRIu64 " in %s that took %s or more",
                      episode->count,
                      nt_format_duration(episode->span.until - episode->span.from, span),
                      nt_format_duration(LONG_PAUSE, duration));
    return true;
}

static bool describe_load(const nt_episode *episode, nt_buf *text) {
    int64_t time = episode->span.until - episode->span.from;
    char span[NT_UNITS_TEXT_SIZE];

    if (episode->count < 2 || time < NT_SECOND ||
        episode->sum < (uint64_t)time / 100 * HEAVY_PERCENT)
        return false;
    nt_buf_printf(text, "Paused for GC %.0f%% of the time for %s, in %" PRIu64 " pauses",
                  100.0 * (double)episode->sum / (double)time, nt_format_duration(time, span),
                  episode->count);
    return true;
}

static bool describe_snapshot(const nt_episode *episode, nt_buf *text) {
    char duration[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(text, "Paused for %s by a heap snapshot, in %" PRIu64 " forced %s",
                  nt_format_duration((int64_t)episode->sum, duration), episode->count,
                  nt_plural(episode->count, "collection", "collections"));
    return true;
}

static const nt_episode_kind snapshots = {"heap_snapshot", 1, describe_snapshot};
static const nt_episode_kind long_pauses = {"gc_pause", LONG_PAUSE, describe_pauses};
static const nt_episode_kind load = {"gc_load", NT_SECOND / 100 * HEAVY_PERCENT, describe_load};

static int note_unfinished(nt_reported *reported, const nt_derived *pause) {
    nt_buf *text = &reported->shared->scratch;
    char duration[NT_UNITS_TEXT_SIZE];

    nt_buf_clear(text);
    nt_buf_printf(text, "A GC pause had lasted %s, and its end is not in the trace or the range",
                  nt_format_duration(nt_derived_age(pause), duration));
    return nt_findings_add(&reported->findings,
                           (nt_finding){"gc_unfinished", nt_reported_span(reported, pause),
                                        .weight = (uint64_t)pause->duration},
                           text);
}

static int note_pause(nt_reported *reported, struct state *state, const nt_derived *pause) {
    nt_episode item = {nt_reported_span(reported, pause), .max = (uint64_t)pause->duration,
                       .gc = pause->gc};
    nt_ranked ranked = {pause->duration, item.span.from, {pause->gc}};
    nt_findings *findings = &reported->findings;
    bool forced = pause->gc.for_heap_snapshot;

    if ((!pause->repeated && nt_histogram_add(&state->pauses, item.max) < 0) ||
        nt_top_n_add(&state->longest, &ranked) < 0 ||
        (forced ? nt_episodes_add(&state->snapshots, &snapshots, findings, item)
                : nt_episodes_add(&state->load, &load, findings, item)) < 0 ||
        (!forced && pause->duration >= LONG_PAUSE &&
         nt_episodes_add(&state->long_pauses, &long_pauses, findings, item) < 0) ||
        (pause->ending != NT_ENDED && nt_derived_age(pause) >= NT_SECOND &&
         note_unfinished(reported, pause) < 0))
        return -ENOMEM;
    if (nt_reported_slice(reported, NT_SLICE_PAUSES, "", pause,
                          (nt_amount){item.max, item.max, .count = !pause->repeated}) < 0)
        return -ENOMEM;
    return nt_reported_plot(reported, NT_TRACK_PAUSES, pause, item.max);
}

static bool has_grown(const struct growth *growth) {
    return growth->high >= 2 * growth->low && growth->high >= growth->low + HEAP_GROWTH;
}

static int end_growth(nt_reported *reported, const struct growth *growth) {
    nt_buf *text = &reported->shared->scratch;
    char from[NT_UNITS_TEXT_SIZE];
    char to[NT_UNITS_TEXT_SIZE];
    char span[NT_UNITS_TEXT_SIZE];

    if (!has_grown(growth))
        return 0;
    nt_buf_clear(text);
    nt_buf_printf(text, "Heap grew from %s to %s", nt_format_size(growth->low, from),
                  nt_format_size(growth->high, to));
    if (growth->span.until > growth->span.from)
        nt_buf_printf(text, " in %s",
                      nt_format_duration(growth->span.until - growth->span.from, span));
    return nt_findings_add(
        &reported->findings,
        (nt_finding){"heap_growth", growth->span, .weight = growth->high - growth->low}, text);
}

/* A rise ends when the heap falls back, or when it has grown and then stayed level for a while. */
static int note_heap(nt_reported *reported, struct growth *growth, uint64_t bytes, int64_t time) {
    uint64_t noise = NT_MAX(growth->low, HEAP_GROWTH) / 100 * HEAP_NOISE_PERCENT;
    bool settled = has_grown(growth) && time - growth->span.until > HEAP_SETTLED;
    bool fell = has_grown(growth) ? bytes < growth->low / 2 + growth->high / 2
                                  : bytes <= growth->low + noise;
    int r = 0;

    if (!growth->high || fell || settled) {
        uint64_t level = has_grown(growth) ? growth->high : growth->low;
        uint64_t low = growth->high ? NT_MIN(bytes, level) : bytes;

        r = end_growth(reported, growth);
        *growth = (struct growth){.low = low, .high = low};
        if (bytes <= low + noise)
            return r;
    }
    if (!growth->rising)
        growth->span.from = time;
    if (!growth->rising || bytes > growth->high)
        growth->span.until = time;
    growth->rising = true;
    growth->high = NT_MAX(growth->high, bytes);
    return r;
}

static int notice(nt_reported *reported, void *context, const nt_derived *derived) {
    struct state *state = context;
    const nt_gc *gc = &derived->gc;

    switch (derived->kind) {
    case NT_GC_PAUSE:
        return note_pause(reported, state, derived);
    case NT_COLLECTION:
        count(&state->all, gc->paused, false);
        count(&state->generations[gc->generation], gc->paused, gc->type == NT_GC_BACKGROUND);
        count(&state->reasons[reason_of(gc)], gc->paused, false);
        return 0;
    case NT_HEAP:
        state->last_heap = derived->heap.bytes;
        if (note_heap(reported, &state->growth, derived->heap.bytes,
                      nt_reported_utc(reported, derived->start)) < 0)
            return -ENOMEM;
        return nt_reported_plot(reported, NT_TRACK_HEAP, derived, derived->heap.bytes);
    default:
        count(&state->suspensions, derived->duration, false);
        return 0;
    }
}

static int review(nt_reported *reported, void *context) {
    struct state *state = context;

    if (nt_episodes_finish(&state->long_pauses, &long_pauses, &reported->findings) < 0 ||
        nt_episodes_finish(&state->snapshots, &snapshots, &reported->findings) < 0 ||
        nt_episodes_finish(&state->load, &load, &reported->findings) < 0)
        return -ENOMEM;
    return end_growth(reported, &state->growth);
}

static void tabulate_summary(const nt_reported *reported, const struct state *state,
                             nt_section *section) {
    const nt_histogram *pauses = &state->pauses;
    const nt_point *stopped = &reported->tracks[NT_TRACK_PAUSES].total;
    const nt_point *heap = &reported->tracks[NT_TRACK_HEAP].total;

    section->busy = state->all.count;
    NT_ROW(section, SUMMARY, nt_cell_number(pauses->count), nt_cell_number(state->all.count),
           nt_cell_number(state->all.sum), nt_cell_number(stopped->sum),
           nt_cell_share(stopped->sum, nt_reported_time(reported, NT_TOPIC_GC)),
           nt_cell_if(pauses->count, nt_cell_number(nt_histogram_percentile(pauses, 50))),
           nt_cell_if(pauses->count, nt_cell_number(nt_histogram_percentile(pauses, 90))),
           nt_cell_if(pauses->count, nt_cell_number(nt_histogram_percentile(pauses, 99))),
           nt_cell_number(stopped->max), nt_cell_if(heap->count, nt_cell_number(heap->max)),
           nt_cell_if(heap->count, nt_cell_number(state->last_heap)));
}

static void tabulate_time(const nt_reported *reported, nt_section *section) {
    for (nt_interval step = nt_series_first_step(reported->span, NT_SECOND);
         step.from <= reported->span.until; step = nt_series_next_step(step)) {
        nt_point pauses = nt_series_over(&reported->tracks[NT_TRACK_PAUSES], step);
        nt_point heap = nt_series_over(&reported->tracks[NT_TRACK_HEAP], step);

        if (pauses.count || heap.count)
            NT_ROW(section, OVER_TIME, nt_cell_time(step.from), nt_cell_number(pauses.count),
                   nt_cell_number(pauses.sum), nt_cell_number(pauses.max),
                   nt_cell_if(heap.count, nt_cell_number(heap.max)));
    }
}

static void tabulate(const nt_reported *reported, const void *context, nt_section *section) {
    const struct state *state = context;

    tabulate_summary(reported, state, section);
    for (size_t i = 0; i < state->longest.count; i++) {
        const nt_ranked *pause = &state->longest.items[i];
        const nt_gc *gc = &pause->gc;

        NT_ROW(section, LONGEST, nt_cell_duration(pause->duration), nt_cell_time(pause->time),
               nt_cell_if(gc->known, nt_cell_number(gc->number)),
               nt_cell_if(gc->known, nt_cell_number(gc->generation)),
               nt_cell_if(gc->known, nt_cell_text(type_name(gc))),
               nt_cell_if(gc->known, nt_cell_text(reason_name(reason_of(gc)))));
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
    section->omitted[LONGEST] =
        (size_t)reported->tracks[NT_TRACK_PAUSES].total.count - state->longest.count;
    tabulate_time(reported, section);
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
