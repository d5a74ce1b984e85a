#include "lib/explain/digest.h"

/* A process's slots are merged down to this many, and further while that loses next to nothing. */
#define SLOTS_MAX 8

/* No sign looks at code or at objects, so a slot keeps only this many names of each such subject.
 */
#define HEAVIEST_KEPT 8

void nt_digest_deinit(nt_digest *digest) {
    for (size_t i = 0; i < digest->processes.count; i++) {
        free(digest->processes.items[i].suspects.items);
        free(digest->processes.items[i].readings.list.items);
        nt_timeline_deinit(&digest->processes.items[i].timeline);
    }
    free(digest->processes.items);
    *digest = (nt_digest){0};
}

static bool is_kept(const nt_sum *sum, const nt_tally *tally) {
    size_t heavier = 0;

    for (const nt_tally *other = NULL; (other = nt_sum_next(sum, tally->subject, other));)
        heavier += other->amount > tally->amount;
    return tally->subject < NT_BY_METHOD || heavier < HEAVIEST_KEPT;
}

/* A tally that loses its stack loses its votes too, so that any stack from a trace wins them. */
static void strip(nt_sum *sum) {
    uint32_t kept = 0;

    for (size_t i = 0; i < sum->count; i++)
        if (!is_kept(sum, &sum->tallies[i]))
            sum->tallies[i].name = NULL;
    for (size_t i = 0; i < sum->count; i++) {
        nt_tally tally = sum->tallies[i];

        if (tally.stack) {
            tally.stack = NULL;
            tally.route = NULL;
            tally.votes = 0;
        }
        if (tally.name)
            sum->tallies[kept++] = tally;
    }
    sum->count = kept;
}

static int take_process(nt_digest_process *process, nt_observed *observed) {
    const nt_reported *reported = observed->reported;

    process->identity = reported->process->identity;
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        process->labels[label] = reported->process->labels.values[label];
    process->span = reported->span;
    process->seen = reported->coverage.seen;
    process->exited = reported->exited;
    process->exited_with_error = observed->end.how == NT_END_FAILED;
    process->has_served = observed->has_served;
    process->peak_memory = observed->memory.peak;
    process->memory_limit = observed->memory.limit;
    process->readings = observed->readings;
    process->timeline = observed->timeline;
    observed->readings = (nt_readings){0};
    observed->timeline = (nt_timeline){0};

    nt_readings_finish(&process->readings);
    if (nt_timeline_condense(&process->timeline, SLOTS_MAX) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < process->timeline.slots.count; i++)
        strip(&process->timeline.slots.items[i].sum);
    return 0;
}

/* Another tool's trace does not say who its process is, or what was being recorded. */
static bool can_be_joined(const nt_observed *observed) {
    return *nt_observed_process(observed)->identity.boot_id && observed->reported->coverage.stated;
}

/* Adds an entry, otherwise empty, for each set of labels that a process has given up. */
static int add_former_labels(nt_digest *digest, const nt_observed *observed) {
    int64_t start = observed->reported->span.from;

    for (size_t i = 0; i < observed->former_labels.count; i++) {
        nt_digest_process former = {.identity = nt_observed_process(observed)->identity,
                                    .span = {start, start}};

        memcpy(former.labels, observed->former_labels.items[i].values, sizeof(former.labels));
        if (!NT_ARRAY_PUSH(&digest->processes, former))
            return -ENOMEM;
    }
    return 0;
}

int nt_digest_make(nt_digest *digest, nt_host *host) {
    nt_observed **all = host->processes.items;

    digest->is_partial = host->shared.damaged;
    digest->filtered = host->shared.filtered;

    for (size_t i = 0; i < host->processes.count; i++)
        if (can_be_joined(all[i]) && add_former_labels(digest, all[i]) < 0)
            return -ENOMEM;

    /* Judging one process looks at the timelines of others, so none is taken away before that. */
    size_t taken = digest->processes.count;
    for (size_t i = 0; i < host->processes.count; i++) {
        if (!can_be_joined(all[i]))
            digest->is_partial = true;
        else if (!NT_ARRAY_PUSH(&digest->processes, (nt_digest_process){0}) ||
                 nt_judge_alone(all[i],
                                &digest->processes.items[digest->processes.count - 1].suspects) < 0)
            return -ENOMEM;
    }
    for (size_t i = 0; i < host->processes.count; i++)
        if (can_be_joined(all[i]) && take_process(&digest->processes.items[taken++], all[i]) < 0)
            return -ENOMEM;
    return 0;
}
