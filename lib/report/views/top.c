#include "lib/report/idle.h"
#include "lib/report/process.h"

#define CURE "run 'nettrace attach PID --profile sampling --duration 10s'"

/* tabulate_methods() needs each form of inclusive times right after its form of own times. */
enum {
    SUMMARY,
    ALL,
    ALL_INCLUSIVE,
    ACTIVE,
    ACTIVE_INCLUSIVE,
    IDLE
};

/* clang-format off */
#define OWN_COLUMNS                                                                                \
    {"self_ms", "Self", NT_CELL_DURATION},                                                         \
    {"self_share", "Share", NT_CELL_SHARE},                                                        \
    {"managed_ms", "In managed code", NT_CELL_DURATION},                                           \
    {"total_ms", "With callees", NT_CELL_DURATION},                                                \
    {"method", "Method", NT_CELL_METHOD},                                                          \
    {"module", NULL, NT_CELL_TEXT}

#define INCLUSIVE_COLUMNS                                                                          \
    {"total_ms", "With callees", NT_CELL_DURATION},                                                \
    {"total_share", "Share", NT_CELL_SHARE},                                                       \
    {"method", "Method", NT_CELL_METHOD},                                                          \
    {"module", NULL, NT_CELL_TEXT}
/* clang-format on */

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Thread time",
                 {
                     {"samples", "Samples", NT_CELL_COUNT},
                     {"thread_ms", "Thread time", NT_CELL_DURATION},
                     {"managed_ms", "In managed code", NT_CELL_DURATION},
                     {"idle_ms", "Idle", NT_CELL_DURATION},
                     {"sampler", "Sampler", NT_CELL_TEXT},
                 }},
    [ALL] = {NT_FORM_RANKED, "methods", NULL, {OWN_COLUMNS}},
    [ALL_INCLUSIVE] = {NT_FORM_RANKED, "inclusive", NULL, {INCLUSIVE_COLUMNS}},
    [ACTIVE] = {NT_FORM_RANKED,
                "active_methods",
                "Thread time in the method itself",
                {OWN_COLUMNS}},
    [ACTIVE_INCLUSIVE] = {NT_FORM_RANKED,
                          "active_inclusive",
                          "Thread time with callees",
                          {INCLUSIVE_COLUMNS}},
    [IDLE] = {NT_FORM_RANKED,
              "idle",
              "Idle threads, which are left out above",
              {
                  {"idle_ms", "Idle", NT_CELL_DURATION},
                  {"method", "Waiting in", NT_CELL_METHOD},
                  {"caller", "For", NT_CELL_TEXT},
              }},
};

static void release(void *state) {
    nt_idle_deinit(state);
}

static int notice(nt_reported *reported, void *state, const nt_derived *sample) {
    /* The process keeps the profile of CPU samples for all views. */
    if (sample->kind != NT_SAMPLE)
        return 0;

    int r = nt_reported_profile(reported, NT_FLAME_THREAD_TIME, sample);
    return r < 0 ? r : nt_idle_take(state, &reported->shared->stacks, sample);
}

static int review(nt_reported *reported NT_UNUSED, void *state) {
    nt_idle_finish(state);
    return 0;
}

/* Fills the two forms from `form` on. With `idle`, that time is left out. */
static void tabulate_methods(const nt_profile *profile, const nt_idle *idle,
                             const nt_stacks *stacks, nt_section *section, size_t form) {
    NT_CLEANUP(nt_frame_weights_deinit) nt_frame_weights weights = {0};
    uint64_t whole = 0;

    for (const nt_profile_entry *entry = NULL; (entry = nt_profile_next(profile, entry));) {
        nt_profile_entry rest = *entry;

        rest.weight -= idle ? nt_idle_time(idle, entry) : 0;
        whole += rest.weight;
        section->result->failed |= nt_frame_weights_add(&weights, stacks, &rest) < 0;
    }
    for (size_t i = 0; weights.by_id && i < stacks->frames.count; i++) {
        const nt_frame_weight *method = &weights.by_id[i];
        nt_cell name = {.frame = stacks->frames.items[i]};

        if (method->own)
            NT_ROW(section, form, nt_cell_number(method->own), nt_cell_share(method->own, whole),
                   nt_cell_number(method->managed), nt_cell_number(method->total), name,
                   nt_cell_text(name.frame->module));
        if (method->total && strcmp(name.frame->name, NT_FRAME_CUT) != 0)
            NT_ROW(section, form + 1, nt_cell_number(method->total),
                   nt_cell_share(method->total, whole), name, nt_cell_text(name.frame->module));
    }
}

/* Names the wait, and the innermost frame that is the application's or else the outermost. */
static void tabulate_idle(const nt_stacks *stacks, const nt_named_stack *stack, uint64_t time,
                          nt_section *section) {
    size_t depth = 0;

    while (depth + 1 < stack->count &&
           nt_stacks_frame(stacks, stack, depth)->kind == NT_CODE_UNKNOWN)
        depth++;

    const nt_frame *wait = nt_stacks_frame(stacks, stack, depth);
    while (depth + 1 < stack->count && nt_frame_is_framework(nt_stacks_frame(stacks, stack, depth)))
        depth++;
    NT_ROW(section, IDLE, nt_cell_number(time), (nt_cell){.frame = wait},
           nt_cell_text(nt_stacks_frame(stacks, stack, depth)->readable));
}

static void tabulate(const nt_reported *reported, const void *state, nt_section *section) {
    const nt_stacks *stacks = &reported->shared->stacks;
    const nt_profile *profile = &reported->flames[NT_FLAME_THREAD_TIME];
    uint64_t managed = 0;
    uint64_t idle = 0;

    /*
     * Another tool's trace may have only CPU samples. The daemon's files always have those, and
     * scripts rely on this view to say whether thread time was recorded there.
     */
    bool only_cpu = !profile->count && reported->flames[NT_FLAME_CPU].count;
    bool from_cpu = only_cpu && !reported->coverage.stated;
    if (from_cpu) {
        profile = &reported->flames[NT_FLAME_CPU];
        section->recorded = nt_reported_recorded(reported, NT_TOPIC_CPU);
        section->recorded_time = (int64_t)nt_reported_time(reported, NT_TOPIC_CPU);
        nt_section_remark(section,
                          "these are CPU samples, which 'report cpu' tells more of. To see "
                          "where threads wait too, " CURE ".");
        nt_reported_remark_lost_samples(reported, section);
    } else if (only_cpu) {
        nt_section_remark(section, "there are CPU samples, which 'report cpu' shows.");
    } else if (profile->count) {
        nt_section_remark(section, "this is thread time, not CPU time: a thread that waits counts "
                                   "like one that runs.");
    }

    for (const nt_profile_entry *entry = NULL; (entry = nt_profile_next(profile, entry));) {
        uint64_t time = nt_idle_time(state, entry);

        managed += entry->managed;
        idle += time;
        if (time)
            tabulate_idle(stacks, entry->stack, time, section);
    }
    NT_ROW(section, SUMMARY, nt_cell_number(profile->count), nt_cell_number(profile->weight),
           nt_cell_number(managed), nt_cell_if(!from_cpu, nt_cell_number(idle)),
           nt_cell_if(profile->count, nt_cell_text(from_cpu ? "kernel" : "runtime")));
    tabulate_methods(profile, NULL, stacks, section, ALL);
    tabulate_methods(profile, state, stacks, section, ACTIVE);
}

const nt_view nt_view_top = {
    .name = "top",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .topic = NT_TOPIC_SAMPLES,
    .things = "samples",
    .cure = CURE,
    .state_size = sizeof(nt_idle),
    .release = release,
    .wanted = NT_WANT(NT_SAMPLE) | NT_WANT(NT_CPU_SAMPLE) | NT_WANT(NT_CPU_LOSS),
    .notice = notice,
    .review = review,
    .tabulate = tabulate,
};
