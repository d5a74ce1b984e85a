#include "lib/report/subject.h"

enum {
    SUMMARY,
    BY_TYPE,
    BY_STACK
};

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Allocations",
                 {
                     {"samples", "Samples", NT_CELL_COUNT},
                     {"bytes", "Allocated", NT_CELL_BYTES},
                     {"bytes_per_second", "A second", NT_CELL_BYTES},
                 }},
    [BY_TYPE] = {NT_FORM_RANKED,
                 "types",
                 "By type",
                 {
                     {"bytes", "Allocated", NT_CELL_BYTES},
                     {"share", "Share", NT_CELL_SHARE},
                     {"samples", "Samples", NT_CELL_COUNT},
                     {"type", "Type", NT_CELL_TEXT},
                 }},
    [BY_STACK] = {NT_FORM_RANKED,
                  "stacks",
                  "By type and stack",
                  {
                      {"bytes", "Allocated", NT_CELL_BYTES},
                      {"share", "Share", NT_CELL_SHARE},
                      {"samples", "Samples", NT_CELL_COUNT},
                      {"type", "Type", NT_CELL_TEXT},
                      {"stack", NULL, NT_CELL_STACK},
                  }},
};

static int notice(nt_subject *subject, void *state NT_UNUSED, const nt_happening *allocation) {
    return nt_subject_profile(subject, NT_FLAME_ALLOCATIONS, allocation);
}

static void tabulate_types(const nt_profile *profile, nt_section *section) {
    NT_CLEANUP(nt_dict_deinit) nt_dict types = {0};

    for (const nt_profile_entry *entry = NULL; (entry = nt_profile_next(profile, entry));) {
        nt_point *type = nt_dict_insert(&types, nt_span_of(entry->label), sizeof(*type));

        if (!type) {
            section->sheet->failed = true;
            return;
        }
        type->count += entry->count;
        type->sum += entry->weight;
    }
    for (const nt_point *type = NULL; (type = nt_dict_next(&types, type));)
        NT_ROW(section, BY_TYPE, nt_cell_number(type->sum),
               nt_cell_share(type->sum, profile->weight), nt_cell_number(type->count),
               nt_cell_text((const char *)nt_dict_key(type).data));
}

static void tabulate(const nt_subject *subject, const void *state NT_UNUSED, nt_section *section) {
    const nt_profile *profile = &subject->flames[NT_FLAME_ALLOCATIONS];
    uint64_t milliseconds = nt_subject_time(subject, NT_TOPIC_ALLOCATIONS) / NT_MILLISECOND;
    double rate = (double)profile->weight * 1000 / (double)NT_MAX(milliseconds, 1);

    NT_ROW(section, SUMMARY, nt_cell_number(profile->count), nt_cell_number(profile->weight),
           nt_cell_if(milliseconds, nt_cell_number((uint64_t)NT_MIN(rate, (double)INT64_MAX))));
    tabulate_types(profile, section);
    for (const nt_profile_entry *entry = NULL; (entry = nt_profile_next(profile, entry));)
        NT_ROW(section, BY_STACK, nt_cell_number(entry->weight),
               nt_cell_share(entry->weight, profile->weight), nt_cell_number(entry->count),
               nt_cell_text(entry->label), nt_cell_stack(entry->stack));
}

const nt_view nt_view_allocations = {
    .name = "allocations",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .topic = NT_TOPIC_ALLOCATIONS,
    .things = "allocation samples",
    .cure = "add the profile 'allocations'",
    .caveat = "These are estimates: one object is sampled for about every 100 KB allocated.",
    .wanted = NT_WANT(NT_ALLOCATION),
    .notice = notice,
    .tabulate = tabulate,
};
