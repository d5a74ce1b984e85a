#include <math.h>

#include "lib/analysis/cpu.h"
#include "lib/base/units.h"
#include "lib/report/cpu-episodes.h"
#include "lib/report/process.h"

/* Further threads share one row. */
#define THREADS_MAX 10000
#define OTHER_THREADS "[other threads]"

/* In less time than this, one sample more or less would make nonsense of a share of a core. */
#define RATE_TIME_MIN (500 * NT_MILLISECOND)

/* Samples that miss the kernel's count by this much, and by more than chance, get a remark. */
#define MISMATCH_SHARE 0.1
#define MISMATCH_DEVIATIONS 3
#define MISMATCH_SAMPLES_MIN 20

/* A reading that was written this late is out of order with the samples, so it is not used. */
#define READING_AGE_MAX (100 * NT_MILLISECOND)

enum {
    SUMMARY,
    CALLERS,
    OWN,
    INCLUSIVE,
    THREADS,
    OVER_TIME
};

/* clang-format off */
#define PART_COLUMNS(optional)                                                                     \
    {"application_share", "App", NT_CELL_SHARE},                                                   \
    {"gc_share", "GC", NT_CELL_SHARE, optional},                                                   \
    {"jit_share", "JIT", NT_CELL_SHARE, optional},                                                 \
    {"runtime_share", "Runtime", NT_CELL_SHARE, optional},                                         \
    {"native_share", "Native", NT_CELL_SHARE, optional},                                           \
    {"kernel_share", "Kernel", NT_CELL_SHARE, optional},                                           \
    {"unknown_share", "Unknown", NT_CELL_SHARE, true}
/* clang-format on */

#define PART_CELLS(state, sum)                                                                     \
    part_cell(state, sum, NT_CPU_APPLICATION), part_cell(state, sum, NT_CPU_GC),                   \
        part_cell(state, sum, NT_CPU_JIT), part_cell(state, sum, NT_CPU_RUNTIME),                  \
        part_cell(state, sum, NT_CPU_NATIVE), part_cell(state, sum, NT_CPU_KERNEL),                \
        part_cell(state, sum, NT_CPU_UNKNOWN)

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "CPU time",
                 {
                     {"samples", "Samples", NT_CELL_COUNT},
                     {"lost_samples", "Lost samples", NT_CELL_COUNT, true},
                     {"cpu_ms", "CPU time", NT_CELL_DURATION},
                     {"counted_ms", NULL, NT_CELL_DURATION},
                     {"sampled_share", "Of counted", NT_CELL_SHARE, true},
                     PART_COLUMNS(false),
                 }},
    [CALLERS] = {NT_FORM_RANKED,
                 "callers",
                 "By the application's method that it was spent for",
                 {
                     {"ms", "CPU time", NT_CELL_DURATION},
                     {"share", "Share", NT_CELL_SHARE},
                     {"method", "Method", NT_CELL_METHOD},
                     {"part", "Mostly", NT_CELL_TEXT},
                     {"part_share", NULL, NT_CELL_SHARE},
                     {"hottest_callee", "Hottest callee", NT_CELL_TEXT},
                     {"module", NULL, NT_CELL_TEXT},
                 }},
    [OWN] = {NT_FORM_RANKED,
             "methods",
             "CPU time in the method itself",
             {
                 {"ms", "Self", NT_CELL_DURATION},
                 {"share", "Share", NT_CELL_SHARE},
                 {"total_ms", "With callees", NT_CELL_DURATION},
                 {"method", "Method", NT_CELL_METHOD},
                 {"caller", "Mostly for", NT_CELL_TEXT},
                 {"module", NULL, NT_CELL_TEXT},
             }},
    [INCLUSIVE] = {NT_FORM_RANKED,
                   "inclusive",
                   "CPU time with callees",
                   {
                       {"ms", "With callees", NT_CELL_DURATION},
                       {"share", "Share", NT_CELL_SHARE},
                       {"method", "Method", NT_CELL_METHOD},
                       {"module", NULL, NT_CELL_TEXT},
                   }},
    [THREADS] = {NT_FORM_RANKED,
                 "threads",
                 "By thread",
                 {
                     {"ms", "CPU time", NT_CELL_DURATION},
                     {"share", "Share", NT_CELL_SHARE},
                     {"thread", "Thread", NT_CELL_COUNT},
                     {"thread_name", "Name", NT_CELL_TEXT, true},
                     {"part", "Mostly", NT_CELL_TEXT},
                     {"method", "Hottest", NT_CELL_METHOD},
                 }},
    [OVER_TIME] = {NT_FORM_LISTED,
                   "over_time",
                   "CPU over time",
                   {
                       {"time", "From", NT_CELL_TIME},
                       {"ms", NULL, NT_CELL_DURATION},
                       {"cpu_share", "CPU", NT_CELL_SHARE},
                       PART_COLUMNS(true),
                       {"method", "Hottest", NT_CELL_METHOD},
                   }},
};

struct thread {
    uint64_t id;
    char *name;
    nt_cpu_sum sum;
};

struct step {
    int64_t from;
    nt_cpu_sum sum;
};

/* These are two measures of the CPU time of the same stretches. */
struct comparison {
    uint64_t sampled, counted;
};

struct state {
    nt_cpu_sum all;
    nt_dict threads; /* It holds struct thread by local id, and the others under zero. */
    nt_interval sampled_span;
    int64_t step_width;
    NT_ARRAY(struct step) steps;
    nt_cpu_episodes episodes;
    char *without_kernel; /* This says why time in the kernel was not sampled, or is NULL. */
    char *without_cpus;   /* Likewise for some of the CPUs. */

    bool metered;
    uint64_t counted;
    int64_t last_reading;      /* It is zero until there has been one of the usage in the range. */
    struct comparison pending; /* This is since that reading. */
    struct comparison compared;
};

static void release(void *context) {
    struct state *state = context;

    for (struct thread *thread = NULL; (thread = nt_dict_next(&state->threads, thread));)
        free(thread->name);
    nt_dict_deinit(&state->threads);
    free(state->steps.items);
    free(state->without_kernel);
    free(state->without_cpus);
}

/* Returns NULL when out of memory. */
static struct thread *thread_of(struct state *state, const nt_thread *source) {
    uint64_t local_tid = source->local_tid;
    nt_span key = {(const uint8_t *)&local_tid, sizeof(local_tid)};

    if (state->threads.count >= THREADS_MAX && !nt_dict_find(&state->threads, key))
        local_tid = 0;

    struct thread *thread = nt_dict_insert(&state->threads, key, sizeof(*thread));
    const char *name = local_tid ? source->name : OTHER_THREADS;
    if (!thread)
        return NULL;
    thread->id = local_tid ? nt_thread_id(source) : 0;
    if (name && (!thread->name || strcmp(thread->name, name) != 0) &&
        nt_process_set(&thread->name, nt_span_of(name)) < 0)
        return NULL;
    return thread;
}

static struct step *find_step(const struct state *state, size_t count, int64_t from) {
    while (count--)
        if (state->steps.items[count].from == from)
            return &state->steps.items[count];
    return NULL;
}

/*
 * Steps are as wide as a table of the samples so far would have them, so there are few. Each width
 * divides all wider ones, so they also add up to those of the final table. Returns NULL when
 * out of memory.
 */
static struct step *step_at(struct state *state, int64_t utc) {
    nt_interval *span = &state->sampled_span;

    *span = state->steps.count ? (nt_interval){NT_MIN(span->from, utc), NT_MAX(span->until, utc)}
                               : (nt_interval){utc, utc};

    nt_interval first = nt_series_first_step(*span, NT_SECOND);
    int64_t width = first.until - first.from;
    if (width != state->step_width) {
        size_t kept = 0;

        for (size_t i = 0; i < state->steps.count; i++) {
            struct step step = state->steps.items[i];

            step.from -= nt_time_past(step.from, width);

            struct step *wider = find_step(state, kept, step.from);
            if (wider)
                nt_cpu_sum_merge(&wider->sum, &step.sum);
            else
                state->steps.items[kept++] = step;
        }
        state->steps.count = kept;
        state->step_width = width;
    }

    int64_t from = utc - nt_time_past(utc, width);
    struct step *step = find_step(state, state->steps.count, from);
    if (!step && NT_ARRAY_PUSH(&state->steps, (struct step){.from = from}))
        step = &state->steps.items[state->steps.count - 1];
    return step;
}

static int note_sample(nt_reported *reported, struct state *state, const nt_derived *sample) {
    nt_stacks *stacks = &reported->shared->stacks;
    const nt_named_stack *stack = nt_stacks_name(stacks, reported->process, sample->stack);
    int64_t utc = nt_reported_utc(reported, sample->start);
    struct thread *thread = thread_of(state, sample->thread);
    struct step *step = step_at(state, utc);

    if (!stack || !thread || !step)
        return -ENOMEM;

    const nt_frame *caller = nt_cpu_caller(stacks, stack, sample->cpu.part);
    nt_cpu_sum_add(&state->all, sample, caller);
    nt_cpu_sum_add(&thread->sum, sample, caller);
    nt_cpu_sum_add(&step->sum, sample, caller);
    state->pending.sampled += sample->cpu.time;
    state->episodes.findings = &reported->findings;
    state->episodes.started = reported->started;
    return nt_cpu_episodes_add(&state->episodes, utc, sample, caller);
}

/* The two measures can be compared only between two readings, with sampling on all along. */
static void note_reading(const nt_reported *reported, struct state *state, int64_t utc) {
    nt_interval since = {state->last_reading, utc};
    nt_interval off;

    if (state->last_reading &&
        !nt_coverage_find_break(&reported->coverage, NT_TOPIC_CPU, since, &off)) {
        state->compared.sampled += state->pending.sampled;
        state->compared.counted += state->pending.counted;
    }
    state->pending = (struct comparison){0};
    state->last_reading = utc;
}

static int notice(nt_reported *reported, void *context, const nt_derived *derived) {
    struct state *state = context;
    nt_buf *text = &reported->shared->scratch;

    if (derived->kind == NT_CPU_SAMPLE)
        return note_sample(reported, state, derived);
    if (derived->kind == NT_CPU_LOSS)
        return 0;
    if (derived->kind == NT_USAGE) {
        state->metered = true;
        state->counted += (uint64_t)derived->usage.cpu;
        state->pending.counted += (uint64_t)derived->usage.cpu;
        return 0;
    }

    const nt_recorder_event *event = derived->recorder;
    if (event->kind == NT_RECORDER_USAGE && event->age < READING_AGE_MAX)
        note_reading(reported, state, nt_reported_utc(reported, derived->start));
    if (event->kind != NT_RECORDER_UNSUPPORTED)
        return 0;

    bool of_kernel = strcmp(event->feature, NT_FEATURE_KERNEL_CPU) == 0;
    if (!of_kernel && strcmp(event->feature, NT_FEATURE_ALL_CPUS) != 0)
        return 0;
    nt_buf_clear(text);
    nt_buf_printf(text, "%s.%s%s", event->reason, *event->action ? " " : "", event->action);
    return text->failed ? -ENOMEM
                        : nt_process_set(of_kernel ? &state->without_kernel : &state->without_cpus,
                                         nt_buf_span(text));
}

static int review(nt_reported *reported NT_UNUSED, void *context) {
    return nt_cpu_episodes_finish(&((struct state *)context)->episodes);
}

static nt_cell part_cell(const struct state *state, const nt_cpu_sum *sum, nt_cpu_part part) {
    bool unknown = part == NT_CPU_KERNEL && state->without_kernel && !state->all.parts[part];

    return nt_cell_if(!unknown, nt_cell_share(sum->parts[part], sum->time));
}

static const nt_frame *heaviest_frame(const nt_heavy *slots) {
    return nt_heaviest_first(slots, NT_HEAVIEST_FEW)->key;
}

static nt_cell hottest_cell(const nt_cpu_sum *sum) {
    return nt_cell_if(sum->time, (nt_cell){.frame = heaviest_frame(sum->callers)});
}

/* Names a frame in the row of another. It is absent where both are the same. */
static nt_cell other_cell(const nt_frame *other, const nt_frame *frame) {
    if (!other || other == frame)
        return nt_cell_text(NULL);
    return nt_cell_text(other->kind == NT_CODE_MANAGED ? other->readable : other->name);
}

/* This links a frame with those at the other end of its samples. */
struct relation {
    const nt_frame *frame;
    uint64_t time;
    uint64_t parts[NT_CPU_PARTS];
    nt_heavy others[NT_HEAVIEST_FEW];
};

static nt_span key_of(const nt_frame *const *frame) {
    return (nt_span){(const uint8_t *)frame, sizeof(uintptr_t)};
}

static bool relate(nt_dict *relations, const nt_frame *frame, const nt_frame *other,
                   const nt_profile_entry *entry) {
    struct relation *relation = nt_dict_insert(relations, key_of(&frame), sizeof(*relation));

    if (!relation)
        return false;
    relation->frame = frame;
    relation->time += entry->weight;
    relation->parts[entry->owner] += entry->weight;
    nt_heaviest_add(relation->others, NT_HEAVIEST_FEW, other, entry->weight);
    return true;
}

static void tabulate_methods(const nt_profile *profile, const nt_stacks *stacks,
                             nt_section *section) {
    NT_CLEANUP(nt_frame_weights_deinit) nt_frame_weights weights = {0};
    NT_CLEANUP(nt_dict_deinit) nt_dict callers = {0};
    NT_CLEANUP(nt_dict_deinit) nt_dict leaves = {0};
    NT_CLEANUP(nt_dict_deinit) nt_dict stand_ins = {0}; /* These are for samples without frames. */

    for (const nt_profile_entry *entry = NULL; (entry = nt_profile_next(profile, entry));) {
        const nt_frame *caller = nt_cpu_caller(stacks, entry->stack, (nt_cpu_part)entry->owner);
        bool frameless = nt_stacks_is_frameless(stacks, entry->stack);
        const nt_frame *leaf = frameless ? caller : nt_stacks_frame(stacks, entry->stack, 0);

        if (nt_frame_weights_add(&weights, stacks, entry) < 0 ||
            !relate(&callers, caller, leaf, entry) ||
            !relate(frameless ? &stand_ins : &leaves, leaf, caller, entry)) {
            section->result->failed = true;
            return;
        }
    }
    for (const struct relation *each = NULL; (each = nt_dict_next(&callers, each));) {
        nt_cpu_part part = nt_cpu_largest_part(each->parts);

        NT_ROW(section, CALLERS, nt_cell_number(each->time),
               nt_cell_share(each->time, profile->weight), (nt_cell){.frame = each->frame},
               nt_cell_text(nt_cpu_part_name(part)), nt_cell_share(each->parts[part], each->time),
               other_cell(heaviest_frame(each->others), each->frame),
               nt_cell_text(each->frame->module));
    }
    for (const struct relation *each = NULL; (each = nt_dict_next(&stand_ins, each));)
        NT_ROW(section, OWN, nt_cell_number(each->time), nt_cell_share(each->time, profile->weight),
               nt_cell_number(each->time), (nt_cell){.frame = each->frame}, nt_cell_text(NULL),
               nt_cell_text(each->frame->module));
    for (size_t i = 0; weights.by_id && i < stacks->frames.count; i++) {
        const nt_frame *frame = stacks->frames.items[i];
        const nt_frame_weight *weight = &weights.by_id[i];
        const struct relation *leaf = weight->own ? nt_dict_find(&leaves, key_of(&frame)) : NULL;

        if (leaf)
            NT_ROW(section, OWN, nt_cell_number(weight->own),
                   nt_cell_share(weight->own, profile->weight), nt_cell_number(weight->total),
                   (nt_cell){.frame = frame}, other_cell(heaviest_frame(leaf->others), frame),
                   nt_cell_text(frame->module));
        if (weight->total && strcmp(frame->name, NT_FRAME_CUT) != 0)
            NT_ROW(section, INCLUSIVE, nt_cell_number(weight->total),
                   nt_cell_share(weight->total, profile->weight), (nt_cell){.frame = frame},
                   nt_cell_text(frame->module));
    }
}

static void tabulate_steps(const nt_reported *reported, const struct state *state,
                           nt_section *section) {
    const nt_interval span = reported->span;

    for (nt_interval step = nt_series_first_step(span, NT_SECOND); step.from <= span.until;
         step = nt_series_next_step(step)) {
        nt_interval within = {NT_MAX(step.from, span.from), NT_MIN(step.until, span.until)};
        int64_t on = nt_coverage_time(&reported->coverage, NT_TOPIC_CPU, within);
        nt_cpu_sum sum = {0};

        for (size_t i = 0; i < state->steps.count; i++)
            if (nt_interval_has(step, state->steps.items[i].from))
                nt_cpu_sum_merge(&sum, &state->steps.items[i].sum);
        if (sum.time || on >= RATE_TIME_MIN)
            NT_ROW(section, OVER_TIME, nt_cell_time(step.from), nt_cell_number(sum.time),
                   nt_cell_if(on >= RATE_TIME_MIN, nt_cell_share(sum.time, (uint64_t)on)),
                   PART_CELLS(state, &sum), hottest_cell(&sum));
    }
}

static void remark(const struct state *state, const nt_profile *profile, nt_section *section) {
    double period = profile->count ? (double)profile->weight / (double)profile->count : 0;
    double sampled = (double)state->compared.sampled;
    double counted = (double)state->compared.counted;
    char first[NT_UNITS_TEXT_SIZE];
    char second[NT_UNITS_TEXT_SIZE];

    if (state->without_kernel && section->recorded != NT_RECORDED_NO)
        nt_section_remark(section, "time in the kernel was not sampled, because %s",
                          state->without_kernel);
    if (state->without_cpus && section->recorded != NT_RECORDED_NO) {
        nt_section_remark(section, "samples are missing, because %s", state->without_cpus);
        section->incomplete = true;
    }

    /* Chance moves a count of N samples by about the square root of N. */
    period = period > 0 ? period : (double)NT_CPU_USUAL_PERIOD;
    if (NT_MAX(sampled, counted) < MISMATCH_SAMPLES_MIN * period ||
        fabs(sampled - counted) <=
            NT_MAX(MISMATCH_SHARE * counted, MISMATCH_DEVIATIONS * sqrt(counted * period)))
        return;
    nt_section_remark(section, "the samples add up to %s where the kernel counted %s, so %s.",
                      nt_format_duration((int64_t)state->compared.sampled, first),
                      nt_format_duration((int64_t)state->compared.counted, second),
                      sampled < counted ? "the rest is in none of these tables"
                                        : "these times are too high");
}

static void tabulate(const nt_reported *reported, const void *context, nt_section *section) {
    const struct state *state = context;
    const nt_profile *profile = &reported->flames[NT_FLAME_CPU];

    NT_ROW(section, SUMMARY, nt_cell_number(profile->count), nt_cell_number(reported->lost_samples),
           nt_cell_number(profile->weight),
           nt_cell_if(state->metered, nt_cell_number(state->counted)),
           nt_cell_share(state->compared.sampled, state->compared.counted),
           PART_CELLS(state, &state->all));
    nt_reported_remark_lost_samples(reported, section);
    remark(state, profile, section);
    if (!profile->count)
        return;
    tabulate_methods(profile, &reported->shared->stacks, section);
    for (const struct thread *each = NULL; (each = nt_dict_next(&state->threads, each));)
        NT_ROW(section, THREADS, nt_cell_number(each->sum.time),
               nt_cell_share(each->sum.time, profile->weight),
               nt_cell_if(each->id, nt_cell_number(each->id)), nt_cell_text(each->name),
               nt_cell_text(nt_cpu_part_name(nt_cpu_largest_part(each->sum.parts))),
               hottest_cell(&each->sum));
    tabulate_steps(reported, state, section);
}

const nt_view nt_view_cpu = {
    .name = "cpu",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .topic = NT_TOPIC_CPU,
    .things = "CPU samples",
    .cure = "use the profile 'default' or 'cpu', with 'samples = yes' in [cpu]",
    .none = "No sample found a running thread in",
    .caveat = "These times are estimates, so a few samples say little. 100% of CPU is one core.",
    .state_size = sizeof(struct state),
    .release = release,
    .wanted =
        NT_WANT(NT_CPU_SAMPLE) | NT_WANT(NT_CPU_LOSS) | NT_WANT(NT_USAGE) | NT_WANT(NT_RECORDER),
    .notice = notice,
    .review = review,
    .tabulate = tabulate,
};
