#include "lib/diff/deploys.h"

/* This is a process whose version is known. */
struct run {
    int side;
    int64_t start;
    const char *version;
};

static int by_start(const void *a, const void *b) {
    const struct run *first = a, *second = b;

    if (first->start != second->start)
        return first->start < second->start ? -1 : 1;
    return first->side != second->side ? first->side - second->side
                                       : strcmp(first->version, second->version);
}

int nt_deploys_find(const nt_diff *diff, nt_diff_service *service) {
    NT_ARRAY(struct run) runs = {0};
    int64_t earliest = INT64_MAX;
    bool has_memory = true;

    for (int side = 0; side < NT_SIDES; side++) {
        const nt_side_service *own = service->sides[side];

        for (size_t i = 0; has_memory && own && i < own->processes.count; i++) {
            const nt_reported *process = own->processes.items[i];
            struct run run = {side, process->started > 0 ? process->started : process->span.from,
                              process->process->labels.values[NT_PROCESS_VERSION]};

            earliest = NT_MIN(earliest, diff->sides[side]->report.span.from);
            has_memory = !run.version || NT_ARRAY_PUSH(&runs, run);
        }
    }
    if (runs.count)
        qsort(runs.items, runs.count, sizeof(struct run), by_start);
    for (size_t i = 0; has_memory && i < runs.count; i++) {
        const struct run *run = &runs.items[i];
        const char *before = i ? run[-1].version : run->version;

        /* Versions that already ran side by side before both ranges are no deploy. */
        if (strcmp(before, run->version) != 0 &&
            (run->start >= earliest || run->side != run[-1].side))
            has_memory =
                NT_ARRAY_PUSH(&service->deploys, (nt_deploy){run->start, before, run->version});
        service->versions[run->side] = run->version;
    }
    free(runs.items);
    return has_memory ? 0 : -ENOMEM;
}
