#include "lib/base/units.h"
#include "lib/decode/layout.h"
#include "lib/decode/render.h"
#include "lib/report/leaders.h"
#include "lib/report/spread.h"
#include "lib/report/subject.h"

#define KINDS_MAX 1000
#define OTHER_KINDS "[other activities]"

/* What stands out: one that took this long, and this many times the median of its kind. */
#define SLOW NT_SECOND
#define SLOW_FACTOR 5

enum {
    SUMMARY,
    SLOWEST,
    BY_KIND
};

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Activities",
                 {
                     {"finished", "Finished", NT_CELL_COUNT},
                     {"max_ms", "Slowest", NT_CELL_DURATION},
                     {"open", "Still open", NT_CELL_COUNT},
                     {"unpaired", "Unpaired", NT_CELL_COUNT},
                     {"without_id", "Without id", NT_CELL_COUNT},
                 }},
    [SLOWEST] = {NT_FORM_RANKED,
                 "slowest",
                 "Slowest",
                 {
                     {"duration_ms", "Duration", NT_CELL_DURATION},
                     {"time", "Started", NT_CELL_TIME},
                     {"provider", "Provider", NT_CELL_TEXT},
                     {"name", "Activity", NT_CELL_TEXT},
                     {"details", "Details", NT_CELL_TEXT},
                 }},
    [BY_KIND] = {NT_FORM_RANKED,
                 "activities",
                 "By name",
                 {
                     {"max_ms", "Slowest", NT_CELL_DURATION},
                     {"p99_ms", "p99", NT_CELL_DURATION},
                     {"p50_ms", "p50", NT_CELL_DURATION},
                     {"total_ms", "Total", NT_CELL_DURATION},
                     {"count", "Count", NT_CELL_COUNT},
                     {"provider", "Provider", NT_CELL_TEXT},
                     {"name", "Activity", NT_CELL_TEXT},
                 }},
};

struct state {
    nt_dict kinds; /* spreads, by provider, a zero byte and name */
    nt_leaders slowest;
    uint64_t finished, without_id;
};

static void release(void *context) {
    struct state *state = context;

    for (nt_spread *kind = NULL; (kind = nt_dict_next(&state->kinds, kind));)
        nt_spread_deinit(kind);
    nt_dict_deinit(&state->kinds);
    free(state->slowest.items);
}

static const char *provider_of(const nt_spread *kind) {
    return (const char *)nt_dict_key(kind).data;
}

static const char *name_of(const nt_spread *kind) {
    return provider_of(kind) + strlen(provider_of(kind)) + 1;
}

static nt_spread *kind_of(struct state *state, nt_buf *key, const nt_happening *happening) {
    nt_buf_clear(key);
    nt_buf_put_text(key, happening->activity.metadata->provider);
    nt_buf_put_u8(key, 0);
    nt_buf_put_span(key, happening->activity.name);
    if (state->kinds.count >= KINDS_MAX && !nt_dict_find(&state->kinds, nt_buf_span(key))) {
        key->size = 0;
        nt_buf_put_u8(key, 0);
        nt_buf_put_text(key, OTHER_KINDS);
    }
    return key->failed ? NULL : nt_dict_insert(&state->kinds, nt_buf_span(key), sizeof(nt_spread));
}

static int notice(nt_subject *subject, void *context, const nt_happening *happening) {
    struct state *state = context;
    nt_buf *text = &subject->setting->scratch;
    nt_spread *kind = kind_of(state, text, happening);

    if (!kind || nt_spread_add(kind, (uint64_t)happening->duration) < 0)
        return -ENOMEM;
    state->finished++;
    state->without_id += nt_guid_is_zero(&happening->activity.id);
    if (!nt_leaders_admit(&state->slowest, happening->duration))
        return 0;

    nt_leader leader = {.duration = happening->duration,
                        .time = nt_subject_utc(subject, happening->start),
                        .kind = kind};
    nt_buf_clear(text);
    if (happening->activity.payload.size)
        nt_render_text(text, nt_layout_of(happening->activity.metadata).fields,
                       happening->activity.payload);
    nt_leader_describe(&leader, nt_buf_span(text));
    return text->failed ? -ENOMEM : nt_leaders_add(&state->slowest, &leader);
}

static int review(nt_subject *subject, const void *context) {
    const struct state *state = context;
    char duration[NT_UNITS_TEXT_SIZE];

    for (size_t i = 0; i < state->slowest.count && state->slowest.items[i].duration >= SLOW; i++) {
        const nt_leader *activity = &state->slowest.items[i];

        if ((uint64_t)activity->duration / SLOW_FACTOR >= nt_spread_percentile(activity->kind, 50))
            return nt_subject_add_finding(subject, activity->time, "slow_activity",
                                          "%s/%s took %s%s%s", provider_of(activity->kind),
                                          name_of(activity->kind),
                                          nt_format_duration(activity->duration, duration),
                                          *activity->text ? ": " : "", activity->text);
    }
    return 0;
}

static void tabulate(const nt_subject *subject, const void *context, nt_section *section) {
    const struct state *state = context;

    NT_ROW(section, SUMMARY, nt_cell_number(state->finished),
           nt_cell_duration(state->slowest.count ? state->slowest.items[0].duration : 0),
           nt_cell_number(subject->tracker.activities.open_count),
           nt_cell_number(subject->tracker.activities.unpaired), nt_cell_number(state->without_id));
    for (size_t i = 0; i < state->slowest.count; i++) {
        const nt_leader *activity = &state->slowest.items[i];

        NT_ROW(section, SLOWEST, nt_cell_duration(activity->duration), nt_cell_time(activity->time),
               nt_cell_text(provider_of(activity->kind)), nt_cell_text(name_of(activity->kind)),
               nt_cell_text(activity->text));
    }
    section->omitted[SLOWEST] = (size_t)state->finished - state->slowest.count;
    for (const nt_spread *kind = NULL; (kind = nt_dict_next(&state->kinds, kind));)
        NT_ROW(section, BY_KIND, nt_cell_number(kind->max),
               nt_cell_number(nt_spread_percentile(kind, 99)),
               nt_cell_number(nt_spread_percentile(kind, 50)), nt_cell_number(kind->sum),
               nt_cell_number(kind->count), nt_cell_text(provider_of(kind)),
               nt_cell_text(name_of(kind)));
}

const nt_view nt_view_activities = {
    .name = "activities",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .topic = NT_TOPIC_ACTIVITIES,
    .things = "EventSources",
    .cure = "add the profile 'http', or one with the application's own provider",
    .caveat = "Activities without an id are paired by thread, which overlapping async work can "
              "confuse. System.Threading.Tasks.TplEventSource:0x80 gives them ids.",
    .state_size = sizeof(struct state),
    .release = release,
    .wanted = NT_WANT(NT_ACTIVITY),
    .notice = notice,
    .review = review,
    .tabulate = tabulate,
};
