#include "lib/explain/leaks.h"

/* A heap may wait long for a full collection, so a growth that none has checked needs this much. */
#define UNCHECKED_MIN (100.0 * NT_MIB)

/* What it allocates is the leak itself if at least this part of it stays. */
#define KEPT_SHARE 0.2

#define START_UP (10 * NT_SECOND)

/* A managed growth is dated by the full collection that proves it, which can come much later. */
static int64_t end_of(const nt_growth_log *log, const nt_growth *growth) {
    uint64_t nearly = growth->to - (growth->to - growth->from) / 3;

    for (size_t i = 0; growth->kind == NT_GROWTH_MANAGED && i < log->managed.points.count; i++) {
        const nt_bound *point = &log->managed.points.items[i];

        if (nt_interval_has(growth->span, point->time) && point->time > growth->span.from &&
            point->time >= log->heap.first && point->high >= nearly &&
            point->time - growth->span.from < nt_length(growth->span) / 4)
            return point->time;
    }
    return growth->span.until;
}

/* A cache that is loaded at the start, and then stays as it is, is no leak. */
static bool is_warm_up(const nt_observed *observed, const nt_growth *growth) {
    const nt_growth_log *log = &observed->growth;
    int64_t end = end_of(log, growth);

    if (!log->started || growth->span.from - log->started >= START_UP)
        return false;
    if (end - log->started < START_UP && observed->end.how <= NT_END_CLEAN)
        return true;
    return end < growth->span.until && log->end - end >= START_UP;
}

bool nt_leaks_find(const nt_observed *observed, size_t index, nt_interval *span) {
    if (index >= observed->growth.found.count)
        return false;

    const nt_growth *growth = &observed->growth.found.items[index];
    *span = (nt_interval){growth->span.from, end_of(&observed->growth, growth)};
    return true;
}

const nt_growth *nt_leaks_growth(const nt_scene *scene, nt_growth_kind kind, nt_growth_kind other) {
    const nt_growth *growth = &scene->observed->growth.found.items[scene->index];

    /* What looks native may be a heap whose collections were cut out of the trace. */
    nt_growth_kind seen = growth->kind == NT_GROWTH_NATIVE && scene->observed->host->shared.filtered
                              ? NT_GROWTH_UNDECIDED
                              : growth->kind;
    if (nt_growth_is_routine(growth) || is_warm_up(scene->observed, growth) ||
        (seen != kind && seen != other))
        return NULL;
    if (growth->kind > NT_GROWTH_NATIVE && (double)(growth->to - growth->from) < UNCHECKED_MIN)
        return NULL;
    return growth;
}

void nt_leaks_describe(const nt_scene *scene, nt_case *found, const char *what,
                       const nt_growth *growth) {
    const typeof(scene->observed->memory) *memory = &scene->observed->memory;
    double bytes = (double)(growth->to - growth->from);
    double seconds = nt_seconds(nt_length(scene->span));

    nt_case_say(found, "%s grew by %s%s in %s", what, growth->estimated ? "an estimated " : "",
                nt_say_size(bytes).text, nt_say_time(seconds).text);
    nt_case_note(found, "That is %s a minute.", nt_say_size(nt_ratio(60 * bytes, seconds)).text);
    if (memory->peak)
        nt_case_note(found, "Resident memory reached %s%s%s.%s",
                     nt_say_size((double)memory->peak).text,
                     memory->limit ? ", of a limit of " : "",
                     memory->limit ? nt_say_size((double)memory->limit).text : "",
                     nt_observed_excess(scene->observed));
    if (bytes < KEPT_SHARE * nt_scene_rise(scene, NT_ALLOCATED) * seconds)
        found->explains &= ~(NT_KIND(allocation_churn) | NT_KIND(large_objects));
}
