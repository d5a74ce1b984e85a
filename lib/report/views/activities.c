#include <inttypes.h>

#include "lib/analysis/activities.h"
#include "lib/analysis/request-events.h"
#include "lib/base/units.h"
#include "lib/report/histogram.h"
#include "lib/report/process.h"
#include "lib/report/top-n.h"

#define KINDS_MAX 1000
#define OTHER_KINDS "[other activities]"

/* An activity stands out if it took this long, and this many times the median of its kind. */
#define SLOW NT_SECOND
#define SLOW_FACTOR 5

enum {
    SUMMARY,
    OPEN,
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
    [OPEN] = {NT_FORM_RANKED,
              "open_activities",
              "Still open when the range, the recording or the process ended",
              {
                  {"open_ms", "Open for", NT_CELL_DURATION},
                  {"time", "Started", NT_CELL_TIME},
                  {"doubtful", "Stop may be missed", NT_CELL_FLAG, .optional = true},
                  {"provider", "Provider", NT_CELL_TEXT},
                  {"name", "Activity", NT_CELL_TEXT},
                  {"details", "Details", NT_CELL_TEXT},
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

/* These last for as long as a client likes, so a long one is not slow. */
static const struct {
    const char *provider, *name;
} connections[] = {
    {"Microsoft-AspNetCore-Server-Kestrel", "Connection"},
    {"Microsoft.AspNetCore.Http.Connections", "Connection"},
};

struct state {
    nt_dict kinds; /* This has a histogram for each key of a provider, a zero byte and a name. */
    nt_top_n slowest, oldest;
    uint64_t finished, open, unpaired, without_id;
};

static void release(void *context) {
    struct state *state = context;

    for (nt_histogram *kind = NULL; (kind = nt_dict_next(&state->kinds, kind));)
        nt_histogram_deinit(kind);
    nt_dict_deinit(&state->kinds);
    free(state->slowest.items);
    free(state->oldest.items);
}

static const char *provider_of(const nt_histogram *kind) {
    return (const char *)nt_dict_key(kind).data;
}

static const char *name_of(const nt_histogram *kind) {
    return provider_of(kind) + strlen(provider_of(kind)) + 1;
}

static nt_histogram *kind_of(struct state *state, nt_buf *key, const nt_derived *derived) {
    nt_buf_clear(key);
    nt_buf_put_text(key, derived->activity.provider);
    nt_buf_put_u8(key, 0);
    nt_buf_put_span(key, derived->activity.name);
    if (state->kinds.count >= KINDS_MAX && !nt_dict_find(&state->kinds, nt_buf_span(key))) {
        key->size = 0;
        nt_buf_put_u8(key, 0);
        nt_buf_put_text(key, OTHER_KINDS);
    }
    return key->failed ? NULL
                       : nt_dict_insert(&state->kinds, nt_buf_span(key), sizeof(nt_histogram));
}

/* A request's whole duration is what its user felt, so the range does not clip it. */
static int notice(nt_reported *reported, void *context, const nt_derived *derived) {
    struct state *state = context;
    nt_buf *text = &reported->shared->scratch;
    bool ended = derived->ending == NT_ENDED;
    nt_top_n *top = ended ? &state->slowest : &state->oldest;
    nt_ranked item = {.duration = nt_derived_age(derived),
                      .time = nt_reported_utc(reported, derived->began)};

    reported->coverage.seen |= NT_TOPIC(NT_TOPIC_ACTIVITIES);

    /* HostStart and HostStop are the life of a web service, and no piece of its work. */
    if (nt_span_is(derived->activity.name, "Host") &&
        !strcmp(derived->activity.provider, NT_NAME_HOSTING))
        return 0;

    /*
     * An activity that a gap interrupted has turned out to be open after it, so its earlier count
     * is taken back. It may have counted as open without being among the oldest.
     */
    if (derived->repeated) {
        if (nt_top_n_remove(&state->oldest, item.time) || !state->unpaired)
            state->open -= state->open > 0;
        else
            state->unpaired--;
    }
    if (derived->ending == NT_END_LOST) {
        state->unpaired++;
        return 0;
    }

    nt_histogram *kind = kind_of(state, text, derived);
    if (!kind || (ended && nt_histogram_add(kind, (uint64_t)item.duration) < 0))
        return -ENOMEM;
    state->finished += ended;
    state->open += !ended;
    state->without_id += ended && nt_guid_is_zero(&derived->activity.id);
    if (!nt_top_n_admit(top, item.duration))
        return 0;
    item.kind = kind;
    item.open = !ended;
    item.doubtful = !ended && derived->activity.doubtful;
    nt_buf_clear(text);
    nt_activity_put_details(text, derived);
    nt_ranked_describe(&item, nt_buf_span(text));
    return text->failed ? -ENOMEM : nt_top_n_add(top, &item);
}

static bool describe_slow(const nt_episode *episode, nt_buf *text) {
    const nt_ranked *slowest = episode->about;
    char duration[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(text, "%s/%s %s %s", provider_of(slowest->kind), name_of(slowest->kind),
                  slowest->open ? "was still open after" : "took",
                  nt_format_duration(slowest->duration, duration));
    if (episode->count > 1)
        nt_buf_printf(text, ", the slowest of %" PRIu64 " or more", episode->count);
    nt_buf_printf(text, "%s%s", *slowest->text ? ": " : "", slowest->text);
    return true;
}

static bool is_slow(const nt_ranked *item) {
    for (size_t i = 0; i < NT_COUNT(connections); i++)
        if (!strcmp(provider_of(item->kind), connections[i].provider) &&
            !strcmp(name_of(item->kind), connections[i].name))
            return false;
    return item->duration >= SLOW && !item->doubtful &&
           (uint64_t)item->duration / SLOW_FACTOR >= nt_histogram_percentile(item->kind, 50);
}

static int by_start(const void *a, const void *b) {
    const nt_ranked *first = *(const nt_ranked *const *)a;
    const nt_ranked *second = *(const nt_ranked *const *)b;

    return first->time < second->time ? -1 : first->time > second->time;
}

/* What is slow for a kind is known only at the end, so episodes are made of the slowest few. */
static int review(nt_reported *reported, void *context) {
    static const nt_episode_kind slow = {"slow_activity", SLOW, describe_slow};
    const struct state *state = context;
    const nt_ranked *items[2 * NT_TOP_N];
    nt_episodes brief = {0}, lasting = {0};
    size_t count = 0;
    int r = 0;

    for (size_t i = 0; i < state->slowest.count + state->oldest.count; i++) {
        const nt_ranked *item = i < state->slowest.count
                                    ? &state->slowest.items[i]
                                    : &state->oldest.items[i - state->slowest.count];

        if (is_slow(item))
            items[count++] = item;
    }
    qsort(items, count, sizeof(*items), by_start);
    for (size_t i = 0; r >= 0 && i < count; i++) {
        const nt_ranked *item = items[i];
        nt_interval span = {item->time, nt_time_clamp(item->time + nt_time_clamp(item->duration))};

        r = nt_episodes_add(nt_episodes_is_lasting(item->duration, item->open) ? &lasting : &brief,
                            &slow, &reported->findings,
                            (nt_episode){span, .max = (uint64_t)item->duration, .about = item});
    }
    if (r >= 0)
        r = nt_episodes_finish(&lasting, &slow, &reported->findings);
    return r < 0 ? r : nt_episodes_finish(&brief, &slow, &reported->findings);
}

static void tabulate(const nt_reported *reported NT_UNUSED, const void *context,
                     nt_section *section) {
    const struct state *state = context;

    NT_ROW(section, SUMMARY, nt_cell_number(state->finished),
           nt_cell_duration(state->slowest.count ? state->slowest.items[0].duration : 0),
           nt_cell_number(state->open), nt_cell_number(state->unpaired),
           nt_cell_number(state->without_id));
    section->busy = state->open || state->unpaired;
    for (size_t i = 0; i < state->oldest.count; i++) {
        const nt_ranked *activity = &state->oldest.items[i];

        NT_ROW(section, OPEN, nt_cell_duration(activity->duration), nt_cell_time(activity->time),
               nt_cell_number(activity->doubtful), nt_cell_text(provider_of(activity->kind)),
               nt_cell_text(name_of(activity->kind)), nt_cell_text(activity->text));
    }
    section->omitted[OPEN] = NT_MAX(state->open, state->oldest.count) - state->oldest.count;
    for (size_t i = 0; i < state->slowest.count; i++) {
        const nt_ranked *activity = &state->slowest.items[i];

        NT_ROW(section, SLOWEST, nt_cell_duration(activity->duration), nt_cell_time(activity->time),
               nt_cell_text(provider_of(activity->kind)), nt_cell_text(name_of(activity->kind)),
               nt_cell_text(activity->text));
    }
    section->omitted[SLOWEST] = (size_t)state->finished - state->slowest.count;
    for (const nt_histogram *kind = NULL; (kind = nt_dict_next(&state->kinds, kind));)
        if (kind->count)
            NT_ROW(section, BY_KIND, nt_cell_number(kind->max),
                   nt_cell_number(nt_histogram_percentile(kind, 99)),
                   nt_cell_number(nt_histogram_percentile(kind, 50)), nt_cell_number(kind->sum),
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
    .by_name = true,
    .state_size = sizeof(struct state),
    .release = release,
    .wanted = NT_WANT(NT_ACTIVITY),
    .notice = notice,
    .review = review,
    .tabulate = tabulate,
};
