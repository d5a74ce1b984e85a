#include "lib/report/cpu-episodes.h"

#include "lib/analysis/cpu.h"
#include "lib/base/units.h"
#include "lib/report/wording.h"

/* A second is busy from half a core on. An episode has at least this many, and this much CPU. */
#define BUSY (NT_SECOND / 2)
#define SECONDS_MIN 2
#define TIME_MIN (1500 * NT_MILLISECOND)

/* Episodes are ranked by their load. Length adds to that only up to here, so that spikes stay. */
#define RANKED_SECONDS_MAX 10

/*
 * One method has taken over a second with half of it, and leads an episode with two thirds. Its
 * share must differ by this factor to count as a change, which chance hardly does in 19 samples.
 */
#define TAKEOVER_SHARE (1.0 / 2)
#define LEAD_SHARE (2.0 / 3)
#define CHANGE_FACTOR 4

#define START_UP (10 * NT_SECOND)

static const char *const part_names[NT_CPU_PARTS] = {
    [NT_CPU_GC] = "the GC",           [NT_CPU_JIT] = "the JIT",
    [NT_CPU_RUNTIME] = "the runtime", [NT_CPU_NATIVE] = "native libraries",
    [NT_CPU_KERNEL] = "the kernel",
};

void nt_cpu_sum_add(nt_cpu_sum *sum, const nt_derived *sample, const nt_frame *caller) {
    sum->time += sample->cpu.time;
    sum->parts[sample->cpu.part] += sample->cpu.time;
    nt_heaviest_add(sum->callers, NT_HEAVIEST_FEW, caller, sample->cpu.time);
}

void nt_cpu_sum_merge(nt_cpu_sum *sum, const nt_cpu_sum *more) {
    sum->time += more->time;
    for (nt_cpu_part part = 0; part < NT_CPU_PARTS; part++)
        sum->parts[part] += more->parts[part];
    nt_heaviest_merge(sum->callers, NT_HEAVIEST_FEW, more->callers);
}

/* Empties `later`. */
static void append(nt_cpu_stretch *stretch, nt_cpu_stretch *later) {
    if (!later->seconds)
        return;
    if (!stretch->seconds) {
        stretch->span.from = later->span.from;
        stretch->used_from = later->used_from;
    }
    stretch->span.until = later->span.until;
    stretch->used_until = later->used_until;
    stretch->seconds += later->seconds;
    nt_cpu_sum_merge(&stretch->sum, &later->sum);
    *later = (nt_cpu_stretch){0};
}

static void describe(const nt_cpu_stretch *episode, nt_buf *text) {
    const nt_cpu_sum *sum = &episode->sum;
    const nt_heavy *hottest = nt_heaviest_first(sum->callers, NT_HEAVIEST_FEW);
    nt_cpu_part part = nt_cpu_largest_part(sum->parts);
    char used[NT_UNITS_TEXT_SIZE];
    char span[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(text, "Used %s of CPU within %s, ",
                  nt_format_duration((int64_t)(episode->used_until - episode->used_from), used),
                  nt_format_duration(episode->span.until - episode->span.from, span));
    if (part_names[part])
        nt_buf_printf(text, "%.0f%% of it in %s; ",
                      100.0 * (double)sum->parts[part] / (double)sum->time, part_names[part]);
    nt_buf_printf(text, "%.0f%% for ", 100.0 * (double)hottest->weight / (double)sum->time);
    nt_wording_method(text, hottest->key);
}

/* Ends the current episode, and makes `next` the current one. */
static int end_episode(nt_cpu_episodes *episodes) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const nt_cpu_stretch episode = episodes->current;
    const nt_cpu_sum *sum = &episode.sum;

    episodes->current = episodes->next;
    episodes->next = (nt_cpu_stretch){0};
    if (episode.seconds < SECONDS_MIN || sum->time < TIME_MIN)
        return 0;

    const nt_finding finding = {
        .kind = "cpu",
        .span = episode.span,
        .weight = sum->time / episode.seconds * NT_MIN(episode.seconds, RANKED_SECONDS_MAX),
        .routine = episodes->started > 0 && episode.span.until - episodes->started < START_UP &&
                   sum->parts[NT_CPU_JIT] + sum->parts[NT_CPU_RUNTIME] > sum->time / 2,
    };
    describe(&episode, &text);
    return nt_findings_add(episodes->findings, finding, &text);
}

static bool has_other_load(const nt_cpu_stretch *episode, const nt_cpu_stretch *second) {
    if (episode->seconds < SECONDS_MIN)
        return false;

    uint64_t usual = episode->sum.time / episode->seconds;
    return second->sum.time >= 2 * usual || second->sum.time <= usual / 2;
}

static const nt_heavy *hottest_of(const nt_cpu_stretch *stretch) {
    return nt_heaviest_first(stretch->sum.callers, NT_HEAVIEST_FEW);
}

/* Returns whether one caller has at least `least` of `stretch`, and far less of `other`. */
static bool has_own_caller(const nt_cpu_stretch *stretch, double least,
                           const nt_cpu_stretch *other) {
    const nt_heavy *hottest = hottest_of(stretch);
    double share = (double)hottest->weight / (double)stretch->sum.time;
    uint64_t elsewhere = 0;

    for (size_t i = 0; i < NT_HEAVIEST_FEW; i++)
        if (other->sum.callers[i].key == hottest->key)
            elsewhere = other->sum.callers[i].weight;
    return share >= least && CHANGE_FACTOR * (double)elsewhere <= share * (double)other->sum.time;
}

static int end_second(nt_cpu_episodes *episodes) {
    nt_cpu_stretch second = episodes->second;
    const nt_cpu_stretch *last = episodes->next.seconds ? &episodes->next : &episodes->current;
    int r = 0;

    episodes->second = (nt_cpu_stretch){0};
    if (second.sum.time < BUSY)
        return 0;
    if (last->seconds && second.span.from - last->span.until > NT_EPISODE_BREAK) {
        append(&episodes->current, &episodes->next);
        r = end_episode(episodes);
    }

    /* A change of method does not cut off what would be too little for a finding. */
    const nt_cpu_stretch *current = &episodes->current;
    bool stands = current->seconds >= SECONDS_MIN && current->sum.time >= TIME_MIN;
    bool fades = has_other_load(current, &second) ||
                 (stands && has_own_caller(current, LEAD_SHARE, &second));
    if (fades || (stands && has_own_caller(&second, TAKEOVER_SHARE, current))) {
        /* Methods that merely take turns are one episode. */
        if (!fades && hottest_of(&episodes->next)->key != hottest_of(&second)->key)
            append(&episodes->current, &episodes->next);
        append(&episodes->next, &second);
        return episodes->next.seconds < SECONDS_MIN ? 0 : end_episode(episodes);
    }
    append(&episodes->current, &episodes->next);
    append(&episodes->current, &second);
    return r;
}

int nt_cpu_episodes_add(nt_cpu_episodes *episodes, int64_t utc, const nt_derived *sample,
                        const nt_frame *caller) {
    nt_cpu_stretch *second = &episodes->second;
    int r = utc - second->span.from >= NT_SECOND ? end_second(episodes) : 0;

    if (!second->seconds)
        *second = (nt_cpu_stretch){.span = {utc, utc}, .seconds = 1, .used_from = episodes->used};
    episodes->used += sample->cpu.time;
    second->used_until = episodes->used;
    second->span.until = NT_MAX(second->span.until, utc);
    nt_cpu_sum_add(&second->sum, sample, caller);
    return r;
}

int nt_cpu_episodes_finish(nt_cpu_episodes *episodes) {
    int r = end_second(episodes);

    append(&episodes->current, &episodes->next);
    return r < 0 ? r : end_episode(episodes);
}
