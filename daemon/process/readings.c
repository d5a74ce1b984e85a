#include "daemon/process/readings.h"

#include <math.h>

#include "lib/base/clock.h"

/* CPU use has changed if it is this far, and a third, from what the last rate would give. */
#define CPU_CHANGE_MIN (100 * NT_MILLISECOND)

/* While a process is busier than this, readings are written 1, 2, 4 and 8 s after each change. */
#define BUSY_CORES 0.2
#define FOLLOW_UP_MIN (900 * NT_MILLISECOND)

#define RSS_CHANGE_MIN (8 * NT_MIB)
#define THREADS_CHANGE_MIN 8
#define DESCRIPTORS_CHANGE_MIN 4

/* Totals are written once they have grown by this much. Until then they add up unseen. */
#define WAIT_MIN (50 * NT_MILLISECOND)
#define MINOR_FAULTS_MIN 1000
#define MAJOR_FAULTS_MIN 10

/* Whether two figures differ by at least `least`, and by one part in `parts` of the larger. */
static bool differ(double a, double b, double least, double parts) {
    return fabs(a - b) >= NT_MAX(least, NT_MAX(a, b) / parts);
}

static bool has_grown(int64_t before, int64_t after, int64_t least) {
    return (before < 0) != (after < 0) || (double)after - (double)before >= (double)least;
}

static bool are_materially_new(const nt_resources *old, const nt_resources *new) {
    return old->threads != new->threads || old->cpu_limit != new->cpu_limit ||
           old->memory_limit != new->memory_limit ||
           (old->descriptors < 0) != (new->descriptors < 0) ||
           differ((double)old->descriptors, (double)new->descriptors, DESCRIPTORS_CHANGE_MIN, 20) ||
           has_grown(old->minor_faults, new->minor_faults, MINOR_FAULTS_MIN) ||
           has_grown(old->major_faults, new->major_faults, MAJOR_FAULTS_MIN) ||
           has_grown(old->cpu_wait, new->cpu_wait, WAIT_MIN) ||
           has_grown(old->io_wait, new->io_wait, WAIT_MIN) ||
           has_grown(old->cpu_pressure, new->cpu_pressure, WAIT_MIN) ||
           has_grown(old->memory_pressure, new->memory_pressure, WAIT_MIN) ||
           has_grown(old->io_pressure, new->io_pressure, WAIT_MIN);
}

/* Whether something has changed since the connector's last round. */
static bool is_news(const struct readings *readings, const struct usage *usage) {
    const struct usage *written = &readings->written;
    double expected = readings->cores * (double)(usage->time - usage->earlier_time);

    return differ((double)(usage->cpu - usage->earlier_cpu), expected, CPU_CHANGE_MIN, 3) ||
           differ((double)usage->rss, (double)written->rss, RSS_CHANGE_MIN, 20) ||
           differ((double)usage->resources.threads, (double)written->resources.threads,
                  THREADS_CHANGE_MIN, 4) ||
           (usage->io_for > 0) != (written->io_for > 0);
}

/* A trigger that waits for a lasting load would otherwise hear of it only after 10 s. */
static bool is_follow_up(const struct readings *readings, const struct usage *usage) {
    int64_t since = readings->written.time;

    return (readings->cores > BUSY_CORES || usage->io_for > 0) &&
           usage->time - since >= NT_MAX(since - readings->changed, FOLLOW_UP_MIN);
}

static void write_reading(struct readings *readings, const struct usage *usage, bool is_last,
                          int64_t floor) {
    int64_t time = NT_MAX(usage->time, floor);
    int64_t elapsed = usage->time - readings->written.time;

    if (!readings->begun || are_materially_new(&readings->resources, &usage->resources) ||
        memcmp(&readings->written.throttled_by, &usage->throttled_by, sizeof(struct throttler)) !=
            0 ||
        (is_last && memcmp(&readings->resources, &usage->resources, sizeof(nt_resources)) != 0)) {
        readings->resources = usage->resources;
        readings->emit(readings,
                       &(nt_recorder_event){.kind = NT_RECORDER_RESOURCES,
                                            .resources = usage->resources,
                                            .cgroup = usage->throttled_by.group,
                                            .cgroup_cpu_limit = usage->throttled_by.limit},
                       time);
    }
    readings->emit(readings,
                   &(nt_recorder_event){.kind = NT_RECORDER_USAGE,
                                        .cpu = usage->cpu,
                                        .rss = usage->rss,
                                        .peak_rss = usage->peak_rss,
                                        .file_rss = usage->file_rss,
                                        .throttled = usage->throttled,
                                        .throttled_periods = usage->throttled_periods,
                                        .age = time - usage->time},
                   time);
    /* A shorter time says too little about the rate. */
    if (readings->begun && elapsed >= CPU_CHANGE_MIN)
        readings->cores = (double)(usage->cpu - readings->written.cpu) / (double)elapsed;
    readings->written = *usage;
    readings->begun = true;
}

void readings_take(struct readings *readings, const struct usage *usage, enum reading_need need,
                   int64_t time, int64_t floor) {
    struct usage before = readings->latest;
    struct usage now = *usage;

    now.time = NT_MAX(time, readings->written.time);
    now.throttled_by.group[GROUP_NAME_SIZE - 1] = 0;
    now.cpu = nt_time_clamp(now.cpu);
    before.time = now.earlier_time = nt_time_clamp(now.earlier_time);
    now.earlier_cpu = nt_time_clamp(now.earlier_cpu);
    before.cpu = NT_MAX(now.earlier_cpu, readings->written.cpu);
    readings->latest = now;
    if (!readings->begun && need == READING_IF_NEW)
        return;

    bool news = readings->begun && is_news(readings, &now);
    if (news && before.time > readings->written.time && before.time < now.time) {
        /*
         * The merge may have passed the earlier reading's time, so both events get the later one.
         */
        floor = NT_MAX(floor, now.time);
        write_reading(readings, &before, false, floor);
    }
    if (news)
        readings->changed = now.time;

    /* The page faults come a moment after the first reading, and are counted only from here. */
    bool completes = readings->resources.minor_faults < 0 && now.resources.minor_faults >= 0;
    if (news || need != READING_IF_NEW || completes || is_follow_up(readings, &now))
        write_reading(readings, &now, need == READING_LAST, floor);
    readings->begun = need != READING_LAST;
}
