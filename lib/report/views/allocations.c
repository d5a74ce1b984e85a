#include "lib/report/process.h"
#include "lib/runtime/readable.h"

#define BURSTS_MAX 200

enum {
    SUMMARY,
    BY_TYPE,
    BY_STACK,
    BURSTS
};

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Allocations",
                 {
                     {"samples", "Samples", NT_CELL_COUNT},
                     {"bytes", "Allocated", NT_CELL_BYTES},
                     {"bytes_per_second", "A second", NT_CELL_BYTES},
                     {"large_share", "Large objects", NT_CELL_SHARE, .optional = true},
                     {"burst_count", "Bursts", NT_CELL_COUNT, .optional = true},
                 }},
    [BY_TYPE] = {NT_FORM_RANKED,
                 "types",
                 "By type",
                 {
                     {"bytes", "Allocated", NT_CELL_BYTES},
                     {"share", "Share", NT_CELL_SHARE},
                     {"samples", "Samples", NT_CELL_COUNT},
                     {"type", NULL, NT_CELL_TEXT},
                     {"name", "Type", NT_CELL_TEXT},
                 }},
    [BY_STACK] = {NT_FORM_RANKED,
                  "stacks",
                  "By type and stack",
                  {
                      {"bytes", "Allocated", NT_CELL_BYTES},
                      {"share", "Share", NT_CELL_SHARE},
                      {"samples", "Samples", NT_CELL_COUNT},
                      {"type", NULL, NT_CELL_TEXT},
                      {"name", "Type", NT_CELL_TEXT},
                      {"stack", NULL, NT_CELL_STACK},
                  }},
    [BURSTS] = {NT_FORM_LISTED,
                "bursts",
                "Bursts",
                {
                    {"time", "At", NT_CELL_TIME},
                    {"ms", "Lasted", NT_CELL_DURATION},
                    {"bytes_per_second", "A second", NT_CELL_BYTES},
                    {"cause", NULL, NT_CELL_TEXT},
                    {"reason", "Why", NT_CELL_TEXT},
                }},
};

struct burst {
    nt_interval span;
    uint64_t bytes;
    char *cause, *reason;
};

struct state {
    NT_ARRAY(struct burst) bursts;
    uint64_t burst_count;
    bool in_burst; /* The last of `bursts` is under way. */
    uint64_t large;
};

static void release(void *context) {
    struct state *state = context;

    for (size_t i = 0; i < state->bursts.count; i++) {
        free(state->bursts.items[i].cause);
        free(state->bursts.items[i].reason);
    }
    free(state->bursts.items);
}

static int begin_burst(struct state *state, const nt_recorder_event *event, int64_t time) {
    state->burst_count++;
    state->in_burst = state->bursts.count < BURSTS_MAX;
    if (!state->in_burst)
        return 0;
    if (!NT_ARRAY_PUSH(&state->bursts, (struct burst){.span = {time, time}}))
        return -ENOMEM;

    struct burst *burst = &state->bursts.items[state->bursts.count - 1];
    burst->cause = strdup(event->what);
    burst->reason = strdup(event->reason);
    return burst->cause && burst->reason ? 0 : -ENOMEM;
}

static int notice(nt_reported *reported, void *context, const nt_derived *derived) {
    struct state *state = context;
    struct burst *burst = state->in_burst ? &state->bursts.items[state->bursts.count - 1] : NULL;

    if (derived->kind == NT_ALLOCATION) {
        if (burst)
            burst->bytes += derived->allocation.bytes;
        state->large += derived->allocation.large ? derived->allocation.bytes : 0;
        return nt_reported_profile(reported, NT_FLAME_ALLOCATIONS, derived);
    }
    if (derived->kind == NT_COVERAGE) {
        state->in_burst &= !!(derived->coverage.topics & NT_TOPIC(NT_TOPIC_ALLOCATIONS));
        if (burst && state->in_burst)
            burst->span.until = nt_reported_span(reported, derived).until;
        return 0;
    }
    if (derived->recorder->kind != NT_RECORDER_ALLOCATION_BURST)
        return 0;
    return begin_burst(state, derived->recorder, nt_reported_utc(reported, derived->start));
}

static nt_cell rate(uint64_t bytes, uint64_t time) {
    uint64_t milliseconds = time / NT_MILLISECOND;
    double each = (double)bytes * 1000 / (double)NT_MAX(milliseconds, 1);

    return nt_cell_if(milliseconds, nt_cell_number((uint64_t)NT_MIN(each, (double)INT64_MAX)));
}

static void tabulate_bursts(const struct state *state, nt_section *section) {
    for (size_t i = 0; i < state->bursts.count; i++) {
        const struct burst *burst = &state->bursts.items[i];
        nt_cell duration = nt_cell_duration(burst->span.until - burst->span.from);

        NT_ROW(section, BURSTS, nt_cell_time(burst->span.from), duration,
               rate(burst->bytes, duration.number), nt_cell_text(burst->cause),
               nt_cell_text(burst->reason));
    }
    section->omitted[BURSTS] = (size_t)state->burst_count - state->bursts.count;
    if (state->burst_count)
        nt_section_remark(section, "allocations were sampled in bursts, when memory grew or "
                                   "collections were costly. Amounts and rates are of that time "
                                   "alone; 'nettrace report memory' has the rate throughout.");
}

/* The cell borrows from `text`. */
static nt_cell readable_cell(nt_section *section, nt_buf *text, const char *type) {
    nt_buf_clear(text);
    nt_readable_type(text, nt_span_of(type));

    nt_cell cell = nt_cell_text(nt_buf_text(text));
    section->result->failed |= text->failed;
    return cell;
}

static void tabulate_types(const nt_profile *profile, nt_section *section) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    NT_CLEANUP(nt_dict_deinit) nt_dict types = {0};

    for (const nt_profile_entry *entry = NULL; (entry = nt_profile_next(profile, entry));) {
        nt_point *type = nt_dict_insert(&types, nt_span_of(entry->label), sizeof(*type));

        if (!type) {
            section->result->failed = true;
            return;
        }
        type->count += entry->count;
        type->sum += entry->weight;
    }
    for (const nt_point *type = NULL; (type = nt_dict_next(&types, type));)
        NT_ROW(section, BY_TYPE, nt_cell_number(type->sum),
               nt_cell_share(type->sum, profile->weight), nt_cell_number(type->count),
               nt_cell_text((const char *)nt_dict_key(type).data),
               readable_cell(section, &text, (const char *)nt_dict_key(type).data));
}

static void tabulate(const nt_reported *reported, const void *context, nt_section *section) {
    const nt_profile *profile = &reported->flames[NT_FLAME_ALLOCATIONS];
    const struct state *state = context;
    NT_CLEANUP(nt_profile_deinit) nt_profile sites = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    NT_ROW(section, SUMMARY, nt_cell_number(profile->count), nt_cell_number(profile->weight),
           rate(profile->weight, nt_reported_time(reported, NT_TOPIC_ALLOCATIONS)),
           nt_cell_share(state->large, profile->weight), nt_cell_number(state->burst_count));
    tabulate_bursts(state, section);
    tabulate_types(profile, section);
    section->result->failed |= nt_profile_by_site(&sites, profile) < 0;
    for (const nt_profile_entry *entry = NULL; (entry = nt_profile_next(&sites, entry));)
        NT_ROW(section, BY_STACK, nt_cell_number(entry->weight),
               nt_cell_share(entry->weight, profile->weight), nt_cell_number(entry->count),
               nt_cell_text(entry->label), readable_cell(section, &text, entry->label),
               nt_cell_stack(entry->stack));
}

const nt_view nt_view_allocations = {
    .name = "allocations",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .topic = NT_TOPIC_ALLOCATIONS,
    .things = "allocation samples",
    .cure = "add the profile 'allocations'; the default samples them only when memory grows or "
            "collections get costly",
    .caveat = "These are estimates: one object is sampled for about every 100 KB allocated.",
    .state_size = sizeof(struct state),
    .release = release,
    .wanted = NT_WANT(NT_ALLOCATION) | NT_WANT(NT_COVERAGE) | NT_WANT(NT_RECORDER),
    .notice = notice,
    .tabulate = tabulate,
};
