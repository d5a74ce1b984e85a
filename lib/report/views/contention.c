#include <inttypes.h>
#include <stdio.h>

#include "lib/analysis/waits.h"
#include "lib/base/units.h"
#include "lib/report/histogram.h"
#include "lib/report/main-route.h"
#include "lib/report/open-waits.h"

/* Waits stand out where they add up to this much in a second. */
#define HEAVY (100 * NT_MILLISECOND)

enum {
    SUMMARY,
    CYCLES,
    OPEN,
    LOCKS,
    OPEN_HANDLES,
    HANDLES
};

#define WAIT_COLUMNS                                                                               \
    {                                                                                              \
        {"wait_ms", "Waited", NT_CELL_DURATION}, {"count", "Waits", NT_CELL_COUNT},                \
            {"max_wait_ms", "Longest", NT_CELL_DURATION}, {"max_wait_time", "At", NT_CELL_TIME},   \
            NT_MAIN_ROUTE_COLUMNS, {"stack", NULL, NT_CELL_STACK},                                 \
    }

#define OPEN_COLUMNS                                                                               \
    {                                                                                              \
        {"open_ms", "Open for", NT_CELL_DURATION}, {"time", "Since", NT_CELL_TIME},                \
            {"until", "Last seen", NT_CELL_TIME}, {"thread", "Thread", NT_CELL_COUNT},             \
            {"owner", "Held by", NT_CELL_COUNT, .optional = true},                                 \
            {"cycle", "Cycle", NT_CELL_COUNT, .optional = true},                                   \
            {"lock", "Lock", NT_CELL_TEXT, .optional = true},                                      \
            {"doubtful", "May have timed out", NT_CELL_FLAG, .optional = true},                    \
            {"route", "Route", NT_CELL_TEXT, .optional = true}, {"stack", NULL, NT_CELL_STACK},    \
    }

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Lock contention",
                 {
                     {"waits", "Waits", NT_CELL_COUNT},
                     {"wait_ms", "Waited", NT_CELL_DURATION},
                     {"p50_wait_ms", "p50", NT_CELL_DURATION},
                     {"p99_wait_ms", "p99", NT_CELL_DURATION},
                     {"max_wait_ms", "Longest", NT_CELL_DURATION},
                     {"max_wait_time", "At", NT_CELL_TIME},
                     {"open", "Still open", NT_CELL_COUNT, .optional = true},
                     {"end_lost", "End lost", NT_CELL_COUNT, .optional = true},
                     {"handle_waits_recorded", NULL, NT_CELL_TEXT},
                 }},
    [CYCLES] = {NT_FORM_LISTED,
                "cycles",
                "Deadlocks",
                {
                    {"cycle", "Cycle", NT_CELL_COUNT},
                    {"time", "Since", NT_CELL_TIME},
                    {"threads", "Threads", NT_CELL_COUNT},
                    {"text", "What", NT_CELL_TEXT},
                }},
    [OPEN] = {NT_FORM_RANKED, "open_waits", "Lock waits that had not ended", OPEN_COLUMNS},
    [OPEN_HANDLES] = {NT_FORM_RANKED, "open_handle_waits",
                      "Waits for events, semaphores and tasks that had not ended", OPEN_COLUMNS},
    [LOCKS] = {NT_FORM_RANKED, "stacks", "Lock waits by stack", WAIT_COLUMNS},
    [HANDLES] = {NT_FORM_RANKED, "handle_waits", "Waits for events, semaphores and tasks by stack",
                 WAIT_COLUMNS},
};

struct state {
    nt_histogram durations;
    uint64_t count, end_lost;
    nt_open_waits locks, handles;
    nt_dict routes; /* This has an nt_main_route for each site of lock waits. */
    nt_episodes heavy, lasting;
};

static void release(void *context) {
    struct state *state = context;

    nt_histogram_deinit(&state->durations);
    nt_dict_deinit(&state->routes);
    nt_open_waits_deinit(&state->locks);
    nt_open_waits_deinit(&state->handles);
}

static bool describe_heavy(const nt_episode *episode, nt_buf *text) {
    const nt_frame *waiter = episode->about;
    char time[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(text, "Waited %s for a lock", nt_format_duration((int64_t)episode->max, time));
    if (waiter)
        nt_buf_printf(text, " in %s", waiter->readable);
    if (episode->count > 1) {
        nt_buf_printf(text, "; %s in all,", nt_format_duration((int64_t)episode->sum, time));
        nt_buf_printf(text, " in %" PRIu64 " waits within %s", episode->count,
                      nt_format_duration(episode->span.until - episode->span.from, time));
    }
    nt_buf_put_text(text,
                    episode->open ? "; still waiting when the range or the recording ended" : "");
    return true;
}

static const nt_episode_kind heavy = {"lock_wait", HEAVY, describe_heavy};

static int add_to_episode(nt_reported *reported, struct state *state, const nt_derived *wait,
                          const nt_named_stack *stack) {
    const nt_stacks *stacks = &reported->shared->stacks;
    bool is_open = wait->ending == NT_STILL_OPEN;
    bool is_lasting = nt_episodes_is_lasting(nt_derived_age(wait), is_open);

    if (nt_waits_is_doubtful(wait))
        return 0;
    return nt_episodes_add(
        is_lasting ? &state->lasting : &state->heavy, &heavy, &reported->findings,
        (nt_episode){nt_reported_span(reported, wait), .max = (uint64_t)wait->duration,
                     .open = is_open, .about = nt_open_waits_waiter(stacks, stack)});
}

static nt_span key_of(const nt_named_stack *const *site) {
    return (nt_span){(const uint8_t *)site, sizeof(void *)};
}

static int note_route(nt_reported *reported, struct state *state, const nt_derived *wait,
                      const nt_named_stack *site) {
    nt_main_route *routes = nt_dict_insert(&state->routes, key_of(&site), sizeof(*routes));

    return routes ? nt_main_route_add(routes, reported, wait, (uint64_t)wait->duration) : -ENOMEM;
}

static int notice_wait(nt_reported *reported, void *context, const nt_derived *wait) {
    struct state *state = context;
    nt_stacks *stacks = &reported->shared->stacks;
    const nt_named_stack *stack = nt_stacks_name(stacks, reported->process, wait->stack);
    uint64_t duration = (uint64_t)wait->duration;

    if (!stack || nt_open_waits_take(wait->kind == NT_LOCK_WAIT ? &state->locks : &state->handles,
                                     reported, wait, stack) < 0)
        return -ENOMEM;
    if (wait->kind == NT_HANDLE_WAIT)
        return nt_reported_profile(reported, NT_FLAME_HANDLE_WAITS, wait);
    state->count += !wait->repeated;
    state->end_lost -= wait->repeated && state->end_lost; /* It has turned up after the gap. */
    state->end_lost += wait->ending == NT_END_LOST;
    if ((wait->ending != NT_END_LOST && nt_histogram_add(&state->durations, duration) < 0) ||
        nt_reported_plot(reported, NT_TRACK_LOCKS, wait, duration) < 0 ||
        (wait->route && note_route(reported, state, wait, stack->site) < 0) ||
        add_to_episode(reported, state, wait, stack) < 0)
        return -ENOMEM;
    return nt_reported_profile(reported, NT_FLAME_LOCKS, wait);
}

/* Requests are wanted only so that waits have their routes. */
static int notice(nt_reported *reported, void *context, const nt_derived *derived) {
    return derived->kind == NT_REQUEST ? 0 : notice_wait(reported, context, derived);
}

static int review(nt_reported *reported, void *context) {
    struct state *state = context;
    int r = nt_open_waits_find_cycles(&state->locks, reported);

    if (r >= 0)
        r = nt_episodes_finish(&state->lasting, &heavy, &reported->findings);
    return r < 0 ? r : nt_episodes_finish(&state->heavy, &heavy, &reported->findings);
}

static void tabulate_open(const nt_open_waits *waits, nt_section *section, size_t form) {
    for (size_t i = 0; i < waits->list.count; i++) {
        const nt_open_wait *wait = &waits->list.items[i];
        char lock[sizeof("0x1234567812345678")];

        snprintf(lock, sizeof(lock), "0x%" PRIx64, wait->lock);
        NT_ROW(section, form, nt_cell_duration(wait->span.until - wait->span.from),
               nt_cell_time(wait->span.from), nt_cell_time(wait->span.until),
               nt_cell_number(wait->thread), nt_cell_if(wait->owner, nt_cell_number(wait->owner)),
               nt_cell_if(wait->cycle, nt_cell_number(wait->cycle)),
               nt_cell_text(wait->lock ? lock : NULL), nt_cell_number(wait->doubtful),
               nt_cell_text(wait->route), nt_cell_stack(wait->stack));
    }
    section->omitted[form] = waits->omitted;
}

static void tabulate_stacks(const nt_reported *reported, nt_flame flame, const nt_dict *routes,
                            nt_section *section, size_t form) {
    NT_CLEANUP(nt_profile_deinit) nt_profile sites = {0};

    section->result->failed |= nt_profile_by_site(&sites, &reported->flames[flame]) < 0;
    for (const nt_profile_entry *entry = NULL; (entry = nt_profile_next(&sites, entry));) {
        const nt_main_route none = {0};
        const nt_main_route *route = nt_dict_find(routes, key_of(&entry->stack)) ?: &none;

        NT_ROW(section, form, nt_cell_number(entry->weight), nt_cell_number(entry->count),
               nt_cell_number(entry->largest),
               nt_cell_time(nt_reported_utc(reported, entry->largest_at)),
               nt_main_route_name(route), nt_main_route_share(route, entry->weight),
               nt_cell_stack(entry->stack));
    }
}

static void tabulate(const nt_reported *reported, const void *context, nt_section *section) {
    const struct state *state = context;
    const nt_histogram *durations = &state->durations;
    const nt_point *all = &reported->tracks[NT_TRACK_LOCKS].total;

    NT_ROW(section, SUMMARY, nt_cell_number(state->count), nt_cell_number(all->sum),
           nt_cell_if(durations->count, nt_cell_number(nt_histogram_percentile(durations, 50))),
           nt_cell_if(durations->count, nt_cell_number(nt_histogram_percentile(durations, 99))),
           nt_cell_number(all->max), nt_cell_if(all->count, nt_cell_time(all->time)),
           nt_cell_number(state->locks.list.count + state->locks.omitted),
           nt_cell_number(state->end_lost),
           nt_cell_text(nt_recorded_name(nt_reported_recorded(reported, NT_TOPIC_HANDLE_WAITS))));
    for (size_t i = 0; i < state->locks.cycles.count; i++) {
        const nt_finding *cycle = &state->locks.cycles.items[i];

        NT_ROW(section, CYCLES, nt_cell_number(i + 1), nt_cell_time(cycle->span.from),
               nt_cell_number(cycle->weight), nt_cell_text(cycle->text));
    }
    tabulate_open(&state->locks, section, OPEN);
    tabulate_open(&state->handles, section, OPEN_HANDLES);
    tabulate_stacks(reported, NT_FLAME_LOCKS, &state->routes, section, LOCKS);
    tabulate_stacks(reported, NT_FLAME_HANDLE_WAITS, &(nt_dict){0}, section, HANDLES);
    if (state->locks.list.count && !state->locks.list.items[0].lock)
        nt_section_remark(section, "runtimes before .NET 8 do not say who holds a lock, so a "
                                   "deadlock shows only as waits that do not end.");
    if (reported->coverage.unavailable & NT_TOPIC(NT_TOPIC_HANDLE_WAITS))
        nt_section_remark(section,
                          "waits for events, semaphores and tasks were not recorded, though they "
                          "were asked for. Only .NET %d and later send them.",
                          NT_HANDLE_WAITS_SINCE);
}

const nt_view nt_view_contention = {
    .name = "contention",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .topic = NT_TOPIC_LOCKS,
    .things = "lock waits",
    .cure = "use the profile 'default'",
    .state_size = sizeof(struct state),
    .release = release,
    .wanted = NT_WANT(NT_LOCK_WAIT) | NT_WANT(NT_HANDLE_WAIT) | NT_WANT(NT_REQUEST),
    .notice = notice,
    .review = review,
    .tabulate = tabulate,
};
