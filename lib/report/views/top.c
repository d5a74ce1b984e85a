#include "lib/report/subject.h"

enum {
    SUMMARY,
    OWN,
    INCLUSIVE
};

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Thread time",
                 {
                     {"samples", "Samples", NT_CELL_COUNT},
                     {"thread_ms", "Thread time", NT_CELL_DURATION},
                     {"managed_ms", "In managed code", NT_CELL_DURATION},
                 }},
    [OWN] = {NT_FORM_RANKED,
             "methods",
             "Thread time in the method itself",
             {
                 {"self_ms", "Self", NT_CELL_DURATION},
                 {"self_share", "Share", NT_CELL_SHARE},
                 {"managed_ms", "In managed code", NT_CELL_DURATION},
                 {"total_ms", "With callees", NT_CELL_DURATION},
                 {"method", "Method", NT_CELL_METHOD},
                 {"module", NULL, NT_CELL_TEXT},
             }},
    [INCLUSIVE] = {NT_FORM_RANKED,
                   "inclusive",
                   "Thread time with callees",
                   {
                       {"total_ms", "With callees", NT_CELL_DURATION},
                       {"total_share", "Share", NT_CELL_SHARE},
                       {"method", "Method", NT_CELL_METHOD},
                       {"module", NULL, NT_CELL_TEXT},
                   }},
};

struct method {
    uint64_t own, managed, total;
    const nt_profile_entry *counted; /* so that recursion counts once */
};

static int notice(nt_subject *subject, void *state NT_UNUSED, const nt_happening *sample) {
    return nt_subject_profile(subject, NT_FLAME_THREAD_TIME, sample);
}

static void add_up(struct method *methods, const nt_profile_entry *entry) {
    for (size_t depth = 0; depth < entry->stack->count; depth++) {
        struct method *method = &methods[entry->stack->frames[depth]];

        if (depth == 0) {
            method->own += entry->weight;
            method->managed += entry->managed;
        }
        if (method->counted != entry)
            method->total += entry->weight;
        method->counted = entry;
    }
}

static void tabulate_methods(const nt_profile *profile, const nt_stacks *stacks,
                             nt_section *section) {
    struct method *methods = calloc(stacks->frames.count + 1, sizeof(*methods));

    if (!methods) {
        section->sheet->failed = true;
        return;
    }
    for (const nt_profile_entry *entry = NULL; (entry = nt_profile_next(profile, entry));)
        add_up(methods, entry);
    for (size_t i = 0; i < stacks->frames.count; i++) {
        const struct method *method = &methods[i];
        nt_cell name = {.frame = stacks->frames.items[i]};

        if (method->own)
            NT_ROW(section, OWN, nt_cell_number(method->own),
                   nt_cell_share(method->own, profile->weight), nt_cell_number(method->managed),
                   nt_cell_number(method->total), name, nt_cell_text(name.frame->module));
        if (method->total)
            NT_ROW(section, INCLUSIVE, nt_cell_number(method->total),
                   nt_cell_share(method->total, profile->weight), name,
                   nt_cell_text(name.frame->module));
    }
    free(methods);
}

static void tabulate(const nt_subject *subject, const void *state NT_UNUSED, nt_section *section) {
    const nt_profile *profile = &subject->flames[NT_FLAME_THREAD_TIME];
    uint64_t managed = 0;

    for (const nt_profile_entry *entry = NULL; (entry = nt_profile_next(profile, entry));)
        managed += entry->managed;
    NT_ROW(section, SUMMARY, nt_cell_number(profile->count), nt_cell_number(profile->weight),
           nt_cell_number(managed));
    if (profile->count)
        tabulate_methods(profile, &subject->setting->stacks, section);
}

const nt_view nt_view_top = {
    .name = "top",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .topic = NT_TOPIC_SAMPLES,
    .things = "samples",
    .cure = "run 'nettrace attach PID --profile sampling --duration 10s'",
    .caveat = "This is thread time, not CPU time: a thread that waits counts like one that runs.",
    .wanted = NT_WANT(NT_SAMPLE),
    .notice = notice,
    .tabulate = tabulate,
};
