#include <inttypes.h>

#include "lib/base/units.h"
#include "lib/report/spread.h"
#include "lib/report/subject.h"

/* What stands out: one wait this long, or all of them adding up to this share of the time. */
#define LONG_WAIT (100 * NT_MILLISECOND)
#define HEAVY_PERCENT 10

#define LOCKING_CODE "System.Threading."

enum {
    SUMMARY,
    LOCKS,
    HANDLES
};

#define WAIT_COLUMNS                                                                               \
    {                                                                                              \
        {"wait_ms", "Waited", NT_CELL_DURATION}, {"count", "Waits", NT_CELL_COUNT},                \
            {"max_wait_ms", "Longest", NT_CELL_DURATION}, {"max_wait_time", "At", NT_CELL_TIME},   \
            {"stack", NULL, NT_CELL_STACK},                                                        \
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
                 }},
    [LOCKS] = {NT_FORM_RANKED, "stacks", "Lock waits by stack", WAIT_COLUMNS},
    [HANDLES] = {NT_FORM_RANKED, "handle_waits", "Waits for events, semaphores and tasks by stack",
                 WAIT_COLUMNS},
};

static void release(void *waits) {
    nt_spread_deinit(waits);
}

static int notice(nt_subject *subject, void *waits, const nt_happening *wait) {
    if (wait->kind == NT_HANDLE_WAIT)
        return nt_subject_profile(subject, NT_FLAME_HANDLE_WAITS, wait);
    if (nt_spread_add(waits, (uint64_t)wait->duration) < 0 ||
        nt_subject_plot(subject, NT_TRACK_LOCKS, wait, (uint64_t)wait->duration) < 0)
        return -ENOMEM;
    return nt_subject_profile(subject, NT_FLAME_LOCKS, wait);
}

/* The method that asked for the lock in the longest wait, or NULL. */
static const nt_frame *longest_waiter(const nt_subject *subject, uint64_t longest) {
    const nt_profile *profile = &subject->flames[NT_FLAME_LOCKS];
    const nt_profile_entry *entry = nt_profile_next(profile, NULL);

    while (entry && entry->largest != longest)
        entry = nt_profile_next(profile, entry);
    for (size_t i = 0; entry && i < entry->stack->count; i++) {
        const nt_frame *frame = nt_stacks_frame(&subject->setting->stacks, entry->stack, i);

        if (strncmp(frame->name, LOCKING_CODE, strlen(LOCKING_CODE)) != 0)
            return frame;
    }
    return NULL;
}

static int review(nt_subject *subject, const void *waits NT_UNUSED) {
    const nt_point *all = &subject->tracks[NT_TRACK_LOCKS].total;
    uint64_t time = NT_MAX(nt_subject_time(subject, NT_TOPIC_LOCKS), NT_SECOND);
    char longest[NT_UNITS_TEXT_SIZE];
    char sum[NT_UNITS_TEXT_SIZE];

    if (all->max < LONG_WAIT && all->sum < time / 100 * HEAVY_PERCENT)
        return 0;

    const nt_frame *waiter = longest_waiter(subject, all->max);
    return nt_subject_add_finding(
        subject, all->time, "lock_wait", "Waited %s for a lock%s%.*s; %s in all, in %" PRIu64 " %s",
        nt_format_duration((int64_t)all->max, longest), waiter ? " in " : "",
        waiter ? (int)waiter->plain_size : 0, waiter ? waiter->name : "",
        nt_format_duration((int64_t)all->sum, sum), all->count,
        nt_plural(all->count, "wait", "waits"));
}

static void tabulate_stacks(const nt_subject *subject, nt_flame flame, nt_section *section,
                            size_t form) {
    for (const nt_profile_entry *entry = NULL;
         (entry = nt_profile_next(&subject->flames[flame], entry));)
        NT_ROW(section, form, nt_cell_number(entry->weight), nt_cell_number(entry->count),
               nt_cell_number(entry->largest),
               nt_cell_time(nt_subject_utc(subject, entry->largest_at)),
               nt_cell_stack(entry->stack));
}

static void tabulate(const nt_subject *subject, const void *waits, nt_section *section) {
    const nt_point *all = &subject->tracks[NT_TRACK_LOCKS].total;

    NT_ROW(section, SUMMARY, nt_cell_number(all->count), nt_cell_number(all->sum),
           nt_cell_if(all->count, nt_cell_number(nt_spread_percentile(waits, 50))),
           nt_cell_if(all->count, nt_cell_number(nt_spread_percentile(waits, 99))),
           nt_cell_number(all->max), nt_cell_if(all->count, nt_cell_time(all->time)));
    tabulate_stacks(subject, NT_FLAME_LOCKS, section, LOCKS);
    tabulate_stacks(subject, NT_FLAME_HANDLE_WAITS, section, HANDLES);
}

const nt_view nt_view_contention = {
    .name = "contention",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .topic = NT_TOPIC_LOCKS,
    .things = "lock waits",
    .cure = "use the profile 'default'",
    .state_size = sizeof(nt_spread),
    .release = release,
    .wanted = NT_WANT(NT_LOCK_WAIT) | NT_WANT(NT_HANDLE_WAIT),
    .notice = notice,
    .review = review,
    .tabulate = tabulate,
};
