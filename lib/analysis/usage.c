#include "lib/analysis/usage.h"

#include "lib/store/summary.h"

/* Readings closer than this give no meaningful rate, and no piece is cut shorter. */
#define PIECE_MIN (400 * NT_MILLISECOND)

/* The daemon reads every 10 s. After a much longer silence, nobody knows when the time was used. */
#define SILENCE_MAX NT_HOUR

/* These members of an NT_USAGE add up over time. Each is negative if it is unknown. */
static const size_t amounts[] = {
    offsetof(nt_derived, usage.cpu),
    offsetof(nt_derived, usage.throttled),
    offsetof(nt_derived, usage.thread_time),
    offsetof(nt_derived, usage.resources.minor_faults),
    offsetof(nt_derived, usage.resources.major_faults),
    offsetof(nt_derived, usage.resources.cpu_wait),
    offsetof(nt_derived, usage.resources.io_wait),
    offsetof(nt_derived, usage.resources.cpu_pressure),
    offsetof(nt_derived, usage.resources.memory_pressure),
    offsetof(nt_derived, usage.resources.io_pressure),
};

static int64_t *amount(nt_derived *usage, size_t index) {
    return (int64_t *)((char *)usage + amounts[index]);
}

void nt_usage_scale(nt_derived *usage, int64_t part, int64_t whole) {
    for (size_t i = 0; part != whole && i < NT_COUNT(amounts); i++)
        if (*amount(usage, i) > 0)
            *amount(usage, i) = (int64_t)((double)*amount(usage, i) * (double)part / (double)whole);
}

static int64_t growth(int64_t before, int64_t after) {
    return before < 0 || after < 0 ? -1 : NT_MAX(after - before, 0);
}

/* Describes all the time between two readings. */
static nt_derived between(const nt_usage *before, const nt_usage *now, nt_thread *thread) {
    nt_derived whole = nt_derived_over(NT_USAGE, thread, before->time, now->time);
    const nt_resources *old = &before->resources;
    nt_resources *new = &whole.usage.resources;
    double threads = ((double)old->threads + (double)now->resources.threads) / 2;

    whole.usage.cpu = NT_MAX(growth(before->cpu, now->cpu), 0);
    whole.usage.throttled = growth(before->throttled, now->throttled);
    whole.usage.cores =
        whole.duration < PIECE_MIN ? -1 : (double)whole.usage.cpu / (double)whole.duration;
    *new = now->resources;
    whole.usage.thread_time =
        old->threads < 0 || new->threads < 0
            ? -1
            : (int64_t)NT_MIN(threads * (double)whole.duration, (double)NT_TIME_MAX);
    new->minor_faults = growth(old->minor_faults, new->minor_faults);
    new->major_faults = growth(old->major_faults, new->major_faults);
    new->cpu_wait = growth(old->cpu_wait, new->cpu_wait);
    new->io_wait = growth(old->io_wait, new->io_wait);
    new->cpu_pressure = growth(old->cpu_pressure, new->cpu_pressure);
    new->memory_pressure = growth(old->memory_pressure, new->memory_pressure);
    new->io_pressure = growth(old->io_pressure, new->io_pressure);
    return whole;
}

/* Cuts pieces off the front of `left` until nothing is. */
static int publish_pieces(nt_derived left, nt_clock clock, nt_observer observer) {
    int64_t end = nt_derived_end(&left);
    int r;

    do {
        int64_t from = left.start + PIECE_MIN;
        int64_t until = from - nt_time_past(nt_clock_to_utc(clock, from), NT_SUMMARY_INTERVAL) +
                        NT_SUMMARY_INTERVAL;
        nt_derived piece = left;

        piece.duration = (until + PIECE_MIN > end ? end : until) - left.start;
        nt_usage_scale(&piece, piece.duration, left.duration);
        for (size_t i = 0; i < NT_COUNT(amounts); i++)
            *amount(&left, i) -= NT_MAX(*amount(&piece, i), 0);
        left.began = left.start += piece.duration;
        left.duration -= piece.duration;
        r = nt_observer_notice(observer, &piece);
    } while (r >= 0 && left.duration);
    return r;
}

int nt_usage_take(nt_usage *usage, const nt_record *record, const nt_recorder_event *event,
                  nt_clock clock, nt_observer observer) {
    const nt_usage before = *usage;
    int64_t time = nt_time_clamp(record->time - NT_MIN(NT_MAX(event->age, 0), SILENCE_MAX));
    bool follows = before.known && time >= before.time && time - before.time <= SILENCE_MAX;
    int r = 0;

    usage->known = true;
    usage->time = time;
    usage->cpu = event->cpu;
    usage->throttled = event->throttled;
    usage->peak_rss = event->peak_rss;
    usage->resources = usage->has_latest ? usage->latest : NT_RESOURCES_UNKNOWN;
    if (follows)
        r = publish_pieces(between(&before, usage, record->thread), clock, observer);

    nt_derived memory = nt_derived_over(NT_MEMORY, record->thread, time, time);
    memory.memory.limit = (uint64_t)NT_MAX(usage->resources.memory_limit, 0);
    memory.memory.limit_known = usage->resources.memory_limit >= 0;
    if (r >= 0 && follows && before.peak_rss > 0 &&
        event->peak_rss > NT_MAX(before.peak_rss, event->rss)) {
        nt_derived peak = memory;

        peak.began = peak.start = before.time + (time - before.time) / 2;
        peak.memory.rss = (uint64_t)event->peak_rss;
        peak.memory.is_peak = true;
        r = nt_observer_notice(observer, &peak);
    }

    /* A process that has ended has no memory, which is not a reading of its size. */
    memory.record = record;
    memory.memory.rss = (uint64_t)event->rss;
    memory.memory.files = (uint64_t)NT_MAX(NT_MIN(event->file_rss, event->rss), 0);
    return r < 0 || event->rss <= 0 ? r : nt_observer_notice(observer, &memory);
}
