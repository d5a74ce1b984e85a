#include "lib/report/process.h"
#include "lib/report/top-n.h"

/* Three bits of a method's flags say how well it was compiled. */
#define TIER_SHIFT 7
#define TIERS 8

static const char *const tiers[TIERS] = {
    "Unknown",
    "MinOptJitted",
    "Optimized",
    "QuickJitted",
    "OptimizedTier1",
    "OptimizedTier1OSR",
    "QuickJittedInstrumented",
    "OptimizedTier1Instrumented",
};

enum {
    SUMMARY,
    SLOWEST,
    BY_TIER,
    OVER_TIME
};

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Just-in-time compilation",
                 {
                     {"methods", "Methods", NT_CELL_COUNT},
                     {"jit_ms", "Time", NT_CELL_DURATION},
                     {"max_jit_ms", "Slowest", NT_CELL_DURATION},
                     {"il_bytes", "IL", NT_CELL_BYTES},
                     {"native_bytes", "Native", NT_CELL_BYTES},
                 }},
    [SLOWEST] = {NT_FORM_RANKED,
                 "slowest",
                 "Slowest to compile",
                 {
                     {"jit_ms", "Time", NT_CELL_DURATION},
                     {"time", "At", NT_CELL_TIME},
                     {"tier", "Tier", NT_CELL_TEXT},
                     {"method", "Method", NT_CELL_TEXT},
                 }},
    [BY_TIER] = {NT_FORM_RANKED,
                 "tiers",
                 "Tiers",
                 {
                     {"methods", "Methods", NT_CELL_COUNT},
                     {"jit_ms", "Time", NT_CELL_DURATION},
                     {"tier", "Tier", NT_CELL_TEXT},
                 }},
    [OVER_TIME] = {NT_FORM_LISTED,
                   "over_time",
                   "Compilation over time",
                   {
                       {"time", "From", NT_CELL_TIME},
                       {"methods", "Methods", NT_CELL_COUNT},
                       {"jit_ms", "Time", NT_CELL_DURATION},
                   }},
};

struct state {
    nt_series times;
    nt_top_n slowest;
    nt_point by_tier[TIERS];
    uint64_t il_bytes, native_bytes;
};

static void release(void *context) {
    struct state *state = context;

    nt_series_deinit(&state->times);
    free(state->slowest.items);
}

static int notice(nt_reported *reported, void *context, const nt_derived *derived) {
    struct state *state = context;
    uint32_t tier = (derived->compilation.flags >> TIER_SHIFT) % TIERS;
    nt_ranked item = {.duration = derived->duration,
                      .time = nt_reported_utc(reported, derived->start),
                      .kind = tiers[tier]};

    state->il_bytes += derived->compilation.il_size;
    state->native_bytes += derived->compilation.native_size;
    state->by_tier[tier].count++;
    state->by_tier[tier].sum += (uint64_t)derived->duration;
    nt_ranked_describe(&item, derived->compilation.method);
    if (nt_top_n_add(&state->slowest, &item) < 0)
        return -ENOMEM;
    return nt_series_add(&state->times, item.time, (uint64_t)derived->duration);
}

static void tabulate(const nt_reported *reported, const void *context, nt_section *section) {
    const struct state *state = context;
    const nt_point *all = &state->times.total;

    NT_ROW(section, SUMMARY, nt_cell_number(all->count), nt_cell_number(all->sum),
           nt_cell_number(all->max), nt_cell_number(state->il_bytes),
           nt_cell_number(state->native_bytes));
    for (size_t i = 0; i < state->slowest.count; i++) {
        const nt_ranked *method = &state->slowest.items[i];

        NT_ROW(section, SLOWEST, nt_cell_duration(method->duration), nt_cell_time(method->time),
               nt_cell_text(method->kind), nt_cell_text(method->text));
    }
    section->omitted[SLOWEST] = (size_t)all->count - state->slowest.count;
    for (size_t i = 0; i < TIERS; i++)
        if (state->by_tier[i].count)
            NT_ROW(section, BY_TIER, nt_cell_number(state->by_tier[i].count),
                   nt_cell_number(state->by_tier[i].sum), nt_cell_text(tiers[i]));
    for (nt_interval step = nt_series_first_step(reported->span, NT_SECOND);
         step.from <= reported->span.until; step = nt_series_next_step(step)) {
        nt_point point = nt_series_over(&state->times, step);

        if (point.count)
            NT_ROW(section, OVER_TIME, nt_cell_time(step.from), nt_cell_number(point.count),
                   nt_cell_number(point.sum));
    }
}

const nt_view nt_view_jit = {
    .name = "jit",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .topic = NT_TOPIC_JIT,
    .things = "compilations",
    .cure = "add the profile 'jit'",
    .state_size = sizeof(struct state),
    .release = release,
    .wanted = NT_WANT(NT_COMPILATION),
    .notice = notice,
    .tabulate = tabulate,
};
