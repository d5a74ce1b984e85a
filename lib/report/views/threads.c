#include <inttypes.h>
#include <stdio.h>

#include "lib/base/units.h"
#include "lib/report/process.h"
#include "lib/report/stuck.h"

/* Past these, a process's later snapshots are only counted. */
#define SNAPSHOTS_MAX 200
#define THREADS_MAX 100000

/* A snapshot comes a second or two after its cause, and the stall may have outlasted the signs. */
#define SNAPSHOT_DELAY_MAX (4 * NT_SECOND)

/* I/O stands out where it takes half a thread's time, and adds up to a second. */
#define DISK_WAIT_MIN NT_SECOND

enum {
    SUMMARY,
    LIMITS,
    SNAPSHOTS,
    STACKS,
    OVER_TIME
};

/* These add up over time. The first five are the parts of the threads' time. */
enum sum {
    RUNNING,
    WAITING,
    THROTTLED,
    IN_IO,
    BLOCKED,
    MINOR_FAULTS,
    MAJOR_FAULTS,
    CPU_PRESSURE,
    MEMORY_PRESSURE,
    IO_PRESSURE,
    METERED, /* This is the time that has readings. */
    SUMS,
};

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Time of all threads",
                 {
                     {"running_ms", "Running", NT_CELL_DURATION},
                     {"cpu_wait_ms", "Waiting for CPU", NT_CELL_DURATION},
                     {"throttled_ms", "Throttled", NT_CELL_DURATION},
                     {"io_ms", "In I/O", NT_CELL_DURATION},
                     {"blocked_ms", "Blocked", NT_CELL_DURATION},
                     {"max_cpu_share", "Peak CPU", NT_CELL_SHARE},
                     {"max_cpu_time", "At", NT_CELL_TIME},
                     {"max_threads", "Threads", NT_CELL_COUNT},
                     {"snapshot_count", "Snapshots", NT_CELL_COUNT},
                 }},
    [LIMITS] = {NT_FORM_LISTED,
                "resources",
                "Resources, and its cgroup's limits and pressure",
                {
                    {"max_descriptors", "Descriptors", NT_CELL_COUNT},
                    {"minor_faults", "Minor faults", NT_CELL_COUNT},
                    {"major_faults", "Major faults", NT_CELL_COUNT},
                    {"cpu_limit_share", "CPU limit", NT_CELL_SHARE, .optional = true},
                    {"memory_limit_bytes", "Memory limit", NT_CELL_BYTES, .optional = true},
                    {"cpu_pressure_ms", "CPU pressure", NT_CELL_DURATION, .optional = true},
                    {"memory_pressure_ms", "Memory pressure", NT_CELL_DURATION, .optional = true},
                    {"io_pressure_ms", "I/O pressure", NT_CELL_DURATION, .optional = true},
                }},
    [SNAPSHOTS] = {NT_FORM_RANKED,
                   "snapshots",
                   "Stack snapshots, the latest first",
                   {
                       {"snapshot", "No.", NT_CELL_COUNT},
                       {"time", "Time", NT_CELL_TIME},
                       {"threads", "Threads", NT_CELL_COUNT},
                       {"cause", NULL, NT_CELL_TEXT},
                       {"reason", "Why", NT_CELL_TEXT},
                       {"cycles", NULL, NT_CELL_COUNT},
                       {"problem", NULL, NT_CELL_TEXT},
                       {"text", "What it shows", NT_CELL_TEXT},
                   }},
    [STACKS] = {NT_FORM_RANKED,
                "stacks",
                "Threads in those snapshots, the stuck and the busy first",
                {
                    {"rank", NULL, NT_CELL_COUNT},
                    {"snapshot", "No.", NT_CELL_COUNT},
                    {"count", "Threads", NT_CELL_COUNT},
                    {"state", NULL, NT_CELL_TEXT},
                    {"doing", "State", NT_CELL_TEXT},
                    {"threads", "Who", NT_CELL_THREADS},
                    {"system_call", NULL, NT_CELL_TEXT},
                    {"lock", NULL, NT_CELL_TEXT},
                    {"owner", NULL, NT_CELL_COUNT},
                    {"waited_ms", NULL, NT_CELL_DURATION},
                    {"waiters", NULL, NT_CELL_COUNT},
                    {"presumed", NULL, NT_CELL_FLAG},
                    {"cycle", NULL, NT_CELL_COUNT},
                    {"stack", NULL, NT_CELL_STACK},
                }},
    [OVER_TIME] = {NT_FORM_LISTED,
                   "over_time",
                   "Threads over time, where 100% is one thread",
                   {
                       {"time", "From", NT_CELL_TIME},
                       {"running_share", "Running", NT_CELL_SHARE},
                       {"cpu_wait_share", "Waiting for CPU", NT_CELL_SHARE},
                       {"throttled_share", "Throttled", NT_CELL_SHARE, .optional = true},
                       {"io_share", "In I/O", NT_CELL_SHARE},
                       {"blocked_share", NULL, NT_CELL_SHARE},
                       {"max_threads", "Threads", NT_CELL_COUNT},
                       {"max_descriptors", "Descriptors", NT_CELL_COUNT},
                       {"minor_faults", "Minor faults", NT_CELL_COUNT},
                       {"major_faults", "Major faults", NT_CELL_COUNT, .optional = true},
                       {"cpu_pressure_share", "CPU pressure", NT_CELL_SHARE, .optional = true},
                       {"memory_pressure_share", "Memory pressure", NT_CELL_SHARE,
                        .optional = true},
                       {"io_pressure_share", "I/O pressure", NT_CELL_SHARE, .optional = true},
                   }},
};

struct state {
    nt_series sums[SUMS]; /* Only amounts above zero are in these. */
    unsigned known;       /* This has a bit for each sum that some reading has had. */
    nt_series threads, descriptors;
    double peak_cores;
    int64_t peak_time;
    bool has_peak; /* Some reading has given a rate. */
    int64_t cpu_limit, memory_limit;
    bool cgroup_hidden;
    nt_episodes disk_waits;

    NT_ARRAY(nt_stack_snapshot) snapshots;
    size_t kept_threads, omitted;
};

static void release(void *context) {
    struct state *state = context;

    for (size_t i = 0; i < SUMS; i++)
        nt_series_deinit(&state->sums[i]);
    nt_series_deinit(&state->threads);
    nt_series_deinit(&state->descriptors);
    for (size_t i = 0; i < state->snapshots.count; i++)
        nt_stack_snapshot_deinit(&state->snapshots.items[i]);
    free(state->snapshots.items);
}

static bool describe_disk_wait(const nt_episode *episode, nt_buf *text) {
    char sum[NT_UNITS_TEXT_SIZE];
    char span[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(text, "Threads were in I/O for about %s within %s",
                  nt_format_duration((int64_t)episode->sum, sum),
                  nt_format_duration(episode->span.until - episode->span.from, span));
    return episode->sum >= DISK_WAIT_MIN;
}

static const nt_episode_kind disk_wait = {"disk_wait", 1, describe_disk_wait};

/*
 * Fills `sums`, where a negative one is unknown. A throttled thread counts as waiting for a CPU
 * too, and the cgroup's throttling may be that of other processes, so only the time that both have
 * in common is taken as throttled.
 */
static void split(const nt_derived *usage, int64_t sums[SUMS]) {
    const nt_resources *resources = &usage->usage.resources;
    int64_t left = usage->usage.thread_time;

    sums[RUNNING] = usage->usage.cpu;
    sums[THROTTLED] = usage->usage.throttled;
    sums[WAITING] = resources->cpu_wait;
    if (sums[WAITING] >= 0 && sums[THROTTLED] > 0) {
        sums[THROTTLED] = NT_MIN(sums[THROTTLED], sums[WAITING]);
        sums[WAITING] -= sums[THROTTLED];
    }
    sums[IN_IO] = resources->io_wait;
    for (enum sum part = 0; left >= 0 && part < BLOCKED; part++)
        left -= NT_MIN(NT_MAX(sums[part], 0), left);
    sums[BLOCKED] = sums[WAITING] < 0 ? -1 : left;
    sums[MINOR_FAULTS] = resources->minor_faults;
    sums[MAJOR_FAULTS] = resources->major_faults;
    sums[CPU_PRESSURE] = resources->cpu_pressure;
    sums[MEMORY_PRESSURE] = resources->memory_pressure;
    sums[IO_PRESSURE] = resources->io_pressure;
    sums[METERED] = usage->duration;
}

/* Shares an amount out among the rows that its time can fall in, which are at least a second. */
static int share_out(nt_series *series, nt_interval span, int64_t amount) {
    int64_t width = NT_MAX(nt_series_width(series), NT_SECOND);

    while (amount > 0) {
        int64_t until = NT_MIN(span.from - nt_time_past(span.from, width) + width, span.until);
        int64_t part = until == span.until
                           ? amount
                           : (int64_t)((double)amount * (double)(until - span.from) /
                                       (double)(span.until - span.from));

        if (part && nt_series_add(series, span.from, (uint64_t)part) < 0)
            return -ENOMEM;
        amount -= part;
        span.from = until;
    }
    return 0;
}

static int note_level(nt_series *series, nt_interval span, int64_t level) {
    int64_t width = NT_MAX(nt_series_width(series), NT_SECOND);

    for (int64_t time = span.from; level >= 0 && time < span.until;
         time += width - nt_time_past(time, width))
        if (nt_series_add(series, time, (uint64_t)level) < 0)
            return -ENOMEM;
    return 0;
}

static int note_usage(nt_reported *reported, struct state *state, const nt_derived *usage) {
    const nt_resources *resources = &usage->usage.resources;
    nt_interval span = nt_reported_span(reported, usage);
    int64_t sums[SUMS];

    split(usage, sums);
    for (enum sum sum = 0; sum < SUMS; sum++) {
        state->known |= (unsigned)(sums[sum] >= 0) << sum;
        if (share_out(&state->sums[sum], span, sums[sum]) < 0)
            return -ENOMEM;
    }
    if (note_level(&state->threads, span, resources->threads) < 0 ||
        note_level(&state->descriptors, span, resources->descriptors) < 0)
        return -ENOMEM;
    if (resources->threads >= 0 && nt_series_add(&reported->tracks[NT_TRACK_THREADS], span.until,
                                                 (uint64_t)resources->threads) < 0)
        return -ENOMEM;
    state->cpu_limit = resources->cpu_limit;
    state->memory_limit = resources->memory_limit;
    if (usage->usage.cores >= 0 && (!state->has_peak || usage->usage.cores > state->peak_cores)) {
        state->peak_cores = usage->usage.cores;
        state->peak_time = span.from;
        state->has_peak = true;
    }
    if (sums[IN_IO] <= 0 || sums[IN_IO] < usage->duration / 2)
        return 0;
    return nt_episodes_add(&state->disk_waits, &disk_wait, &reported->findings,
                           (nt_episode){span, .max = (uint64_t)sums[IN_IO]});
}

static int begin_snapshot(struct state *state, const nt_derived *start) {
    if (state->snapshots.count == SNAPSHOTS_MAX || state->kept_threads > THREADS_MAX) {
        state->omitted++;
        return 0;
    }
    if (!NT_ARRAY_PUSH(&state->snapshots, (nt_stack_snapshot){0}))
        return -ENOMEM;

    nt_stack_snapshot *snapshot = &state->snapshots.items[state->snapshots.count - 1];
    int r = nt_stack_snapshot_init(snapshot, start);
    state->kept_threads += snapshot->expected;
    return r;
}

static int notice(nt_reported *reported, void *context, const nt_derived *derived) {
    struct state *state = context;

    if (derived->kind == NT_USAGE)
        return note_usage(reported, state, derived);
    if (derived->kind == NT_RECORDER && derived->recorder->kind == NT_RECORDER_STACK_SNAPSHOT)
        return begin_snapshot(state, derived);
    if (derived->kind == NT_RECORDER && derived->recorder->kind == NT_RECORDER_UNSUPPORTED)
        state->cgroup_hidden |= strcmp(derived->recorder->feature, NT_FEATURE_CGROUP) == 0;
    if (derived->kind != NT_THREAD_STACK || !state->snapshots.count)
        return 0;
    return nt_stack_snapshot_add(&state->snapshots.items[state->snapshots.count - 1],
                                 &reported->shared->stacks, derived);
}

/* Adds what the first snapshot that shows anything of the kind says, if one fell in its time. */
static int extend_from_snapshot(nt_reported *reported, const struct state *state,
                                nt_finding *finding, nt_stuck_kind kind) {
    nt_buf *text = &reported->shared->scratch;

    for (size_t i = 0; i < state->snapshots.count; i++) {
        const nt_stack_snapshot *snapshot = &state->snapshots.items[i];
        int64_t time = nt_reported_utc(reported, snapshot->time);

        /* Only starvation goes on unseen after its last event. */
        if (time < finding->span.from ||
            time - finding->span.until > (kind == NT_STUCK_IN_POOL ? SNAPSHOT_DELAY_MAX : 0))
            continue;
        nt_buf_clear(text);
        nt_buf_put_text(text, "; in a snapshot, ");
        if (nt_stuck_describe(text, snapshot, &reported->shared->stacks, kind))
            return nt_finding_extend(finding, text);
    }
    return 0;
}

static int review(nt_reported *reported, void *context) {
    static const char *const explained[NT_STUCK_KINDS] = {[NT_STUCK_ON_LOCK] = "lock_wait",
                                                          [NT_STUCK_IN_IO] = "disk_wait",
                                                          [NT_STUCK_IN_POOL] = "starvation"};
    struct state *state = context;
    int r = nt_episodes_finish(&state->disk_waits, &disk_wait, &reported->findings);

    for (size_t i = 0; r >= 0 && i < state->snapshots.count; i++)
        r = nt_stack_snapshot_finish(&state->snapshots.items[i], &reported->shared->stacks);
    for (size_t i = 0; i < reported->findings.list.count; i++) {
        nt_finding *finding = &reported->findings.list.items[i];

        for (nt_stuck_kind kind = 0; r >= 0 && kind < NT_STUCK_KINDS; kind++)
            if (explained[kind] && !finding->routine && strcmp(explained[kind], finding->kind) == 0)
                r = extend_from_snapshot(reported, state, finding, kind);
    }
    return r;
}

static nt_cell total(const struct state *state, enum sum sum) {
    return nt_cell_if(state->known >> sum & 1, nt_cell_number(state->sums[sum].total.sum));
}

static nt_cell highest(nt_point point) {
    return nt_cell_if(point.count, nt_cell_number(point.max));
}

static void tabulate_totals(const struct state *state, nt_section *section) {
    NT_ROW(section, SUMMARY, total(state, RUNNING), total(state, WAITING), total(state, THROTTLED),
           total(state, IN_IO), total(state, BLOCKED),
           nt_cell_if(state->has_peak, nt_cell_real(state->peak_cores)),
           nt_cell_if(state->has_peak, nt_cell_time(state->peak_time)),
           highest(state->threads.total), nt_cell_number(state->snapshots.count + state->omitted));
    if (state->threads.total.count)
        NT_ROW(section, LIMITS, highest(state->descriptors.total), total(state, MINOR_FAULTS),
               total(state, MAJOR_FAULTS),
               nt_cell_if(state->cpu_limit > 0,
                          nt_cell_share((uint64_t)state->cpu_limit, NT_TRACK_CPU_CORE)),
               nt_cell_if(state->memory_limit > 0, nt_cell_number((uint64_t)state->memory_limit)),
               total(state, CPU_PRESSURE), total(state, MEMORY_PRESSURE),
               total(state, IO_PRESSURE));
}

/* The rows of groups are ranked by these, the least first, and then by their snapshots. */
enum tier {
    TIER_IDLE,
    TIER_REPEATED, /* A later snapshot shows the same, so a lasting stall hides no earlier one. */
    TIER_BLOCKED,
    TIER_STUCK,
};

/* `latest` has the number of the last snapshot with each kind of group, so go backwards. */
static enum tier tier_of(const nt_seen_thread *thread, size_t number, nt_dict *latest,
                         nt_result *result) {
    NT_CLEANUP(nt_buf_deinit) nt_buf key = {0};
    const uint64_t kind[] = {thread->interest, thread->lock};

    if (thread->interest <= NT_INTEREST_IDLE)
        return TIER_IDLE;
    nt_buf_put(&key, kind, sizeof(kind));
    nt_buf_put(&key, thread->place.data, thread->place.size);

    size_t *last = key.failed ? NULL : nt_dict_insert(latest, nt_buf_span(&key), sizeof(*last));
    result->failed |= !last;
    if (last && (*last = NT_MAX(*last, number)) > number)
        return TIER_REPEATED;
    return thread->interest == NT_INTEREST_BLOCKED ? TIER_BLOCKED : TIER_STUCK;
}

static void tabulate_groups(const nt_stack_snapshot *snapshot, size_t number, nt_dict *latest,
                            nt_section *section) {
    NT_CLEANUP(nt_buf_deinit) nt_buf doing = {0};
    char lock[sizeof("0x1234567812345678")];

    for (size_t i = 0; i < snapshot->groups.count; i++) {
        const nt_thread_group *group = &snapshot->groups.items[i];
        const nt_seen_thread *first = group->threads;
        size_t tier = tier_of(first, number, latest, section->result);

        nt_buf_clear(&doing);
        nt_stuck_put_state(&doing, group);
        snprintf(lock, sizeof(lock), "0x%" PRIx64, first->lock);
        NT_ROW(section, STACKS, nt_cell_number(tier * SNAPSHOTS_MAX + number),
               nt_cell_number(number), nt_cell_number(group->count), nt_cell_text(first->state),
               nt_cell_text(nt_buf_text(&doing)), (nt_cell){.group = group},
               nt_cell_text(*first->system_call ? first->system_call : NULL),
               nt_cell_text(first->lock ? lock : NULL),
               nt_cell_if(first->owner, nt_cell_number(first->owner)),
               nt_cell_if(group->waited, nt_cell_duration(group->waited)),
               nt_cell_number(first->waiters), nt_cell_number(first->presumed),
               nt_cell_if(first->cycle, nt_cell_number(first->cycle)), nt_cell_stack(group->stack));
        section->result->failed |= doing.failed;
    }
}

static void tabulate_snapshot(const nt_reported *reported, const nt_stack_snapshot *snapshot,
                              size_t number, nt_section *section) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    for (nt_stuck_kind kind = 0; kind < NT_STUCK_KINDS; kind++) {
        size_t size = text.size;

        nt_buf_put_text(&text, size ? "; " : "");
        if (!nt_stuck_describe(&text, snapshot, &reported->shared->stacks, kind))
            text.size = size;
    }
    if (*snapshot->problem)
        nt_buf_printf(&text, "%sstacks are missing, since %s", text.size ? "; " : "",
                      snapshot->problem);
    if (!nt_stack_snapshot_is_whole(snapshot))
        nt_buf_printf(&text, "%sthese traces have only %zu of its threads", text.size ? "; " : "",
                      snapshot->threads.count);
    NT_ROW(
        section, SNAPSHOTS, nt_cell_number(number),
        nt_cell_time(nt_reported_utc(reported, snapshot->time)), nt_cell_number(snapshot->expected),
        nt_cell_text(snapshot->cause), nt_cell_text(snapshot->reason),
        nt_cell_number(snapshot->cycles),
        nt_cell_text(*snapshot->problem ? snapshot->problem : NULL),
        nt_cell_text(text.size ? nt_buf_text(&text) : "no lock wait, I/O or blocked pool thread"));
    section->result->failed |= text.failed;
}

static void tabulate_step(const struct state *state, nt_interval step, nt_section *section) {
    uint64_t metered = nt_series_over(&state->sums[METERED], step).sum;
    nt_cell cells[SUMS];

    if (!metered)
        return;
    for (enum sum sum = 0; sum < SUMS; sum++) {
        uint64_t amount = nt_series_over(&state->sums[sum], step).sum;
        bool is_count = sum == MINOR_FAULTS || sum == MAJOR_FAULTS;

        cells[sum] = nt_cell_if(state->known >> sum & 1,
                                is_count ? nt_cell_number(amount) : nt_cell_share(amount, metered));
    }
    NT_ROW(section, OVER_TIME, nt_cell_time(step.from), cells[RUNNING], cells[WAITING],
           cells[THROTTLED], cells[IN_IO], cells[BLOCKED],
           highest(nt_series_over(&state->threads, step)),
           highest(nt_series_over(&state->descriptors, step)), cells[MINOR_FAULTS],
           cells[MAJOR_FAULTS], cells[CPU_PRESSURE], cells[MEMORY_PRESSURE], cells[IO_PRESSURE]);
}

static void tabulate(const nt_reported *reported, const void *context, nt_section *section) {
    NT_CLEANUP(nt_dict_deinit) nt_dict latest = {0};
    const struct state *state = context;

    tabulate_totals(state, section);
    for (size_t i = state->snapshots.count; i--;) {
        tabulate_snapshot(reported, &state->snapshots.items[i], i + 1, section);
        tabulate_groups(&state->snapshots.items[i], i + 1, &latest, section);
    }
    for (nt_interval step = nt_series_first_step(reported->span, NT_SECOND);
         step.from <= reported->span.until; step = nt_series_next_step(step))
        tabulate_step(state, step, section);
    section->busy = state->snapshots.count;
    if (state->cgroup_hidden)
        nt_section_remark(section, "its limits and its throttling are unknown, since the daemon "
                                   "could not see its cgroup. 'nettrace doctor' names the cure.");
    if (state->omitted)
        nt_section_remark(section,
                          "only the first stack snapshots are shown. A shorter range shows "
                          "the others.");
}

const nt_view nt_view_threads = {
    .name = "threads",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .caveat =
        "A dash means not recorded. Times add up all threads, and idle ones count as blocked. "
        "Time in I/O is estimated from a look each second. No snapshot does not mean that no "
        "thread was stuck: they may be off, and miss stalls of under two seconds.",
    .state_size = sizeof(struct state),
    .release = release,
    /* The stage must follow lock waits, so that a thread's stack comes with its open wait. */
    .wanted =
        NT_WANT(NT_USAGE) | NT_WANT(NT_RECORDER) | NT_WANT(NT_THREAD_STACK) | NT_WANT(NT_LOCK_WAIT),
    .notice = notice,
    .review = review,
    .tabulate = tabulate,
};
