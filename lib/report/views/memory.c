#include <inttypes.h>

#include "lib/analysis/growth.h"
#include "lib/base/units.h"
#include "lib/decode/ids.h"
#include "lib/report/process.h"

/* Allocation stands out from this many bytes a second on. */
#define CHURN_RATE (400 * NT_MIB)

/* An episode of allocation has at least this many collections, in at least this long. */
#define COLLECTIONS_MIN 5
#define EPISODE_MIN NT_SECOND

enum {
    SUMMARY,
    GROWTH,
    OVER_TIME
};

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Memory",
                 {
                     {"max_rss_bytes", "Peak RSS", NT_CELL_BYTES},
                     {"max_native_bytes", "Native", NT_CELL_BYTES},
                     {"max_committed_bytes", "Committed", NT_CELL_BYTES},
                     {"max_heap_bytes", "Heap", NT_CELL_BYTES},
                     {"max_large_bytes", "Large objects", NT_CELL_BYTES},
                     {"max_live_bytes", "Live", NT_CELL_BYTES},
                     {"allocated_bytes", NULL, NT_CELL_BYTES},
                     {"large_allocated_bytes", NULL, NT_CELL_BYTES},
                     {"allocated_per_second", "Allocated/s", NT_CELL_BYTES},
                     {"limit_bytes", "Limit", NT_CELL_BYTES, .optional = true},
                     {"last_collection_time", "Last GC", NT_CELL_TIME},
                 }},
    [GROWTH] = {NT_FORM_CHRONICLE,
                "growth",
                "Growth",
                {
                    {"time", "From", NT_CELL_TIME},
                    {"until", NULL, NT_CELL_TIME},
                    {"kind", NULL, NT_CELL_TEXT},
                    {"bytes", NULL, NT_CELL_BYTES},
                    {"estimated", NULL, NT_CELL_FLAG},
                    {"routine", NULL, NT_CELL_FLAG},
                    {"text", "What", NT_CELL_TEXT},
                }},
    [OVER_TIME] = {NT_FORM_LISTED,
                   "over_time",
                   "Memory over time",
                   {
                       {"time", "From", NT_CELL_TIME},
                       {"max_rss_bytes", "RSS", NT_CELL_BYTES},
                       {"max_native_bytes", "Native", NT_CELL_BYTES, .optional = true},
                       {"max_committed_bytes", "Committed", NT_CELL_BYTES, .optional = true},
                       {"max_heap_bytes", "Heap", NT_CELL_BYTES},
                       {"max_large_bytes", "Large objects", NT_CELL_BYTES, .optional = true},
                       {"max_live_bytes", "Live", NT_CELL_BYTES, .optional = true},
                       {"allocated_per_second", "Allocated/s", NT_CELL_BYTES, .optional = true},
                       {"collections", "GCs", NT_CELL_COUNT},
                   }},
};

enum series {
    RSS,
    COMMITTED,
    HEAP,
    LARGE,
    LIVE,
    ALLOCATED,
    ALLOCATED_IN, /* This is the time that ALLOCATED is known for. */
    SERIES,
};

struct state {
    nt_series series[SERIES];
    nt_growth_log growth;
    nt_episodes churn, large_objects;
    uint64_t large_allocated, limit;
    uint64_t large_counted; /* This was large_allocated at the last full collection. */
    int64_t last_collection;
};

/* Each sentence goes on with the sizes and the time, and then with its second part. */
static const struct {
    const char *kind, *opening, *meaning;
} growth_words[NT_GROWTH_KINDS] = {
    [NT_GROWTH_MANAGED] = {"managed_leak", "Live objects grew",
                           "full collections could not free them"},
    [NT_GROWTH_NATIVE] = {"native_leak", "Native memory grew", "it is not in the managed heap"},
    [NT_GROWTH_PROMOTED] = {"uncollected", "Objects that outlive young collections grew",
                            "no full collection has shown yet whether they are garbage"},
    [NT_GROWTH_YOUNG] = {"uncollected", "Resident memory grew",
                         "new objects can account for it, and wait for a collection"},
    [NT_GROWTH_UNDECIDED] = {"memory_growth", "Resident memory grew",
                             "no collection or allocation sample tells whether it is the heap"},
};

static void release(void *context) {
    struct state *state = context;

    for (size_t i = 0; i < SERIES; i++)
        nt_series_deinit(&state->series[i]);
    nt_growth_log_deinit(&state->growth);
}

static uint64_t per_second(uint64_t bytes, uint64_t time) {
    return (uint64_t)NT_MIN((double)bytes * NT_SECOND / (double)NT_MAX(time, 1), (double)INT64_MAX);
}

static bool describe_episode(const nt_episode *episode, const char *what, nt_buf *text) {
    int64_t time = episode->span.until - episode->span.from;
    char rate[NT_UNITS_TEXT_SIZE];
    char span[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(text, "Allocated %s/s%s for %s, which caused %" PRIu64,
                  nt_format_size(per_second(episode->sum, (uint64_t)time), rate), what,
                  nt_format_duration(time, span), episode->count);
    return episode->count >= COLLECTIONS_MIN && time >= EPISODE_MIN;
}

static bool describe_churn(const nt_episode *episode, nt_buf *text) {
    bool stands_out = describe_episode(episode, "", text);

    nt_buf_put_text(text, " collections");
    return stands_out;
}

static bool describe_large_objects(const nt_episode *episode, nt_buf *text) {
    bool stands_out = describe_episode(episode, " or more of large objects", text);

    nt_buf_put_text(text, " full collections");
    return stands_out;
}

static const nt_episode_kind churn = {"allocation", CHURN_RATE / 2, describe_churn};
static const nt_episode_kind large_objects = {"large_objects", 1, describe_large_objects};

static int note_episodes(nt_reported *reported, struct state *state, const nt_derived *derived) {
    const typeof(derived->heap) *heap = &derived->heap;
    int64_t time = nt_reported_utc(reported, derived->start);
    nt_episode item = {{NT_MAX(time - heap->allocated_in, reported->span.from), time},
                       .max = heap->allocated};

    if (per_second(heap->allocated, (uint64_t)heap->allocated_in) >= CHURN_RATE &&
        nt_episodes_add(&state->churn, &churn, &reported->findings, item) < 0)
        return -ENOMEM;
    if (heap->gc.generation != 2 || heap->gc.reason != NT_GC_FOR_LARGE)
        return 0;

    /* The first of them may come long after the collection before it. */
    item.span.from = NT_MAX(item.span.from, time - NT_SECOND);
    item.max = NT_MAX(state->large_allocated - state->large_counted, 1);
    return nt_episodes_add(&state->large_objects, &large_objects, &reported->findings, item);
}

static int note_heap(nt_reported *reported, struct state *state, const nt_derived *derived) {
    const typeof(derived->heap) *heap = &derived->heap;
    const struct {
        bool known;
        uint64_t value;
    } figures[SERIES] = {
        [COMMITTED] = {heap->committed, heap->committed_most},
        [HEAP] = {true, heap->bytes},
        [LARGE] = {true, heap->parts[NT_HEAP_LARGE]},
        [LIVE] = {heap->survived, heap->survived},
        [ALLOCATED] = {heap->allocated_in, heap->allocated},
        [ALLOCATED_IN] = {heap->allocated_in, (uint64_t)heap->allocated_in},
    };

    state->last_collection = nt_reported_utc(reported, derived->start);
    state->large_allocated += heap->allocated_large;
    for (size_t i = 0; i < SERIES; i++)
        if (figures[i].known &&
            nt_series_add(&state->series[i], state->last_collection, figures[i].value) < 0)
            return -ENOMEM;

    int r = note_episodes(reported, state, derived);
    if (heap->gc.generation == 2)
        state->large_counted = state->large_allocated;
    return r;
}

static int notice(nt_reported *reported, void *context, const nt_derived *derived) {
    struct state *state = context;

    if (nt_growth_log_take(&state->growth, derived, reported->shared->clock) < 0)
        return -ENOMEM;
    if (derived->kind == NT_HEAP)
        return note_heap(reported, state, derived);
    if (derived->kind != NT_MEMORY)
        return 0;
    state->limit = derived->memory.limit;
    return nt_series_add(&state->series[RSS], nt_reported_utc(reported, derived->start),
                         derived->memory.rss);
}

/* Returns the finding, and puts its sentence in place of what `text` had. */
static nt_finding describe_growth(const nt_reported *reported, const nt_growth *growth,
                                  nt_buf *text) {
    char size[NT_UNITS_TEXT_SIZE];
    char other[NT_UNITS_TEXT_SIZE];

    nt_buf_clear(text);
    nt_buf_put_text(text, growth_words[growth->kind].opening);
    if (growth->kind == NT_GROWTH_NATIVE)
        nt_buf_printf(text, " by %s %s", growth->estimated ? "about" : "at least",
                      nt_format_size(growth->to - growth->from, size));
    else
        nt_buf_printf(text, " from %s to %s", nt_format_size(growth->from, size),
                      nt_format_size(growth->to, other));
    nt_buf_printf(text, " in %s: %s",
                  nt_format_duration(growth->span.until - growth->span.from, size),
                  growth_words[growth->kind].meaning);
    if (growth->estimated)
        nt_buf_put_text(text, ", going by allocation samples");
    if (growth->kind == NT_GROWTH_MANAGED && growth->unchecked)
        nt_buf_printf(text, ", though the last %s have yet to meet one",
                      nt_format_size(growth->unchecked, size));
    if (growth->given_back)
        nt_buf_put_text(text, ". Most of it was freed later");
    else if (growth->warm_up)
        nt_buf_put_text(text, ". It began at start-up, and was not seen to go on");
    return (nt_finding){growth_words[growth->kind].kind,
                        {nt_reported_utc(reported, growth->span.from),
                         nt_reported_utc(reported, growth->span.until)},
                        .weight = growth->to - growth->from,
                        .routine = nt_growth_is_routine(growth)};
}

static int review(nt_reported *reported, void *context) {
    struct state *state = context;
    nt_buf *text = &reported->shared->scratch;
    int r = nt_growth_log_finish(&state->growth);

    for (size_t i = 0; r >= 0 && i < state->growth.found.count; i++)
        r = nt_findings_add(&reported->findings,
                            describe_growth(reported, &state->growth.found.items[i], text), text);
    if (r >= 0)
        r = nt_episodes_finish(&state->churn, &churn, &reported->findings);
    return r < 0 ? r
                 : nt_episodes_finish(&state->large_objects, &large_objects, &reported->findings);
}

static nt_cell peak(const nt_point *points, enum series series) {
    return nt_cell_if(points[series].count, nt_cell_number(points[series].max));
}

static nt_cell native(const nt_reported *reported, const struct state *state, nt_interval span) {
    nt_clock clock = reported->shared->clock;
    uint64_t bytes =
        nt_growth_log_native(&state->growth, (nt_interval){nt_clock_from_utc(clock, span.from),
                                                           nt_clock_from_utc(clock, span.until)});

    return nt_cell_if(bytes, nt_cell_number(bytes));
}

static nt_cell rate(const nt_point *points) {
    return nt_cell_if(points[ALLOCATED].count,
                      nt_cell_number(per_second(points[ALLOCATED].sum, points[ALLOCATED_IN].sum)));
}

static void tabulate_summary(const nt_reported *reported, const struct state *state,
                             nt_section *section) {
    nt_recorded recorded = nt_reported_recorded(reported, NT_TOPIC_GC);
    nt_point all[SERIES];

    for (size_t i = 0; i < SERIES; i++)
        all[i] = state->series[i].total;
    NT_ROW(section, SUMMARY, peak(all, RSS),
           native(reported, state, (nt_interval){reported->span.from, reported->span.until + 1}),
           peak(all, COMMITTED), peak(all, HEAP), peak(all, LARGE), peak(all, LIVE),
           nt_cell_if(all[ALLOCATED].count, nt_cell_number(all[ALLOCATED].sum)),
           nt_cell_if(all[ALLOCATED].count, nt_cell_number(state->large_allocated)), rate(all),
           nt_cell_if(state->limit, nt_cell_number(state->limit)),
           nt_cell_if(all[HEAP].count, nt_cell_time(state->last_collection)));
    if (section == &section->result->host)
        return;
    if (recorded == NT_RECORDED_NO || recorded == NT_RECORDED_PARTLY)
        nt_section_remark(section, "collections, which give the heap's figures, were %s.",
                          recorded == NT_RECORDED_NO ? "not recorded" : "recorded only in part");
    else if (!all[HEAP].count)
        nt_section_remark(section, "no collection was seen, so the size of its heap is unknown.");
}

static void tabulate(const nt_reported *reported, const void *context, nt_section *section) {
    const struct state *state = context;
    nt_buf *text = &reported->shared->scratch;

    tabulate_summary(reported, state, section);
    for (size_t i = 0; i < state->growth.found.count; i++) {
        const nt_growth *growth = &state->growth.found.items[i];
        nt_finding finding = describe_growth(reported, growth, text);

        section->result->failed |= text->failed;
        NT_ROW(section, GROWTH, nt_cell_time(finding.span.from), nt_cell_time(finding.span.until),
               nt_cell_text(finding.kind), nt_cell_number(finding.weight),
               nt_cell_number(growth->estimated), nt_cell_number(finding.routine),
               nt_cell_text(nt_buf_text(text)));
    }
    for (nt_interval step = nt_series_first_step(reported->span, NT_SECOND);
         step.from <= reported->span.until; step = nt_series_next_step(step)) {
        nt_point points[SERIES];

        for (size_t i = 0; i < SERIES; i++)
            points[i] = nt_series_over(&state->series[i], step);
        if (points[RSS].count || points[HEAP].count)
            NT_ROW(section, OVER_TIME, nt_cell_time(step.from), peak(points, RSS),
                   native(reported, state, step), peak(points, COMMITTED), peak(points, HEAP),
                   peak(points, LARGE), peak(points, LIVE), rate(points),
                   nt_cell_number(points[HEAP].count));
    }
}

const nt_view nt_view_memory = {
    .name = "memory",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .caveat = "Sizes are peaks, and a dash is unknown. The heap is known only at collections, and "
              "holds garbage and free space; Live is what a full one kept. Native is a lower bound "
              "of the resident memory that is neither the GC's nor a file's.",
    .state_size = sizeof(struct state),
    .release = release,
    .wanted = NT_GROWTH_WANTED,
    .notice = notice,
    .review = review,
    .tabulate = tabulate,
};
