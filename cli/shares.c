#include "cli/shares.h"

#include "cli/inputs.h"
#include "cli/parallel.h"

/* Each thread parses everything, which is worth the CPU time only when the wait would be long. */
#define FILES_MIN 4

struct reading {
    cli_shares *shares;
    const nt_paths *paths;
    nt_report *report;
    nt_reader *reader;
};

void cli_shares_deinit(cli_shares *shares) {
    for (size_t i = 0; i < shares->count; i++) {
        nt_report_deinit(&shares->items[i].report);
        nt_reader_free(shares->items[i].reader);
    }
    free(shares->items);
    nt_dict_deinit(&shares->owners);
    *shares = (cli_shares){0};
}

/* Processes are dealt out in turn, as any thread first meets them. The host's goes to the first. */
static int owns(void *context, const nt_process *process) {
    const cli_share *share = context;
    const nt_identity *identity = &process->identity;
    cli_shares *shares = share->all;
    char key[NT_IDENTITY_KEY_SIZE];

    if (identity->pid == 0)
        return share == shares->items;
    pthread_mutex_lock(&shares->lock);

    const cli_share **owner =
        nt_dict_insert(&shares->owners, nt_identity_key(identity, key), sizeof(void *));
    if (owner && !*owner)
        *owner = &shares->items[shares->owners.count % shares->count];

    int r = owner ? *owner == share : -ENOMEM;
    pthread_mutex_unlock(&shares->lock);
    return r;
}

static bool is_worth_sharing(const nt_paths *paths, const nt_selection *selection) {
    for (size_t i = 0; i < paths->count; i++)
        if (strcmp(paths->items[i], "-") == 0)
            return false;
    return paths->count >= FILES_MIN && selection->pids.count != 1 &&
           cli_inputs_can_be_read_twice(paths);
}

const nt_selection *cli_shares_plan(cli_shares *shares, const nt_paths *paths,
                                    const nt_selection *selection) {
    size_t count = cli_parallel_width();
    cli_share *items =
        count > 1 && is_worth_sharing(paths, selection) ? calloc(count, sizeof(*items)) : NULL;

    if (!items)
        return selection;
    *shares = (cli_shares){items, count, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < count; i++) {
        items[i].all = shares;
        items[i].selection = *selection;
        items[i].selection.owns = owns;
        items[i].selection.owner = &items[i];
    }
    return &items[0].selection;
}

/* A file may be deleted after one reader has opened it, and before another does. */
bool cli_shares_damaged(const cli_shares *shares, const nt_reader *reader) {
    for (size_t i = 1; i < shares->count; i++)
        if (nt_reader_damaged(shares->items[i].reader))
            return true;
    return nt_reader_damaged(reader);
}

/* Only the caller's reader warns, or each warning would come once for every thread. */
static void read_share(void *context, size_t index) {
    const struct reading *reading = context;
    cli_share *share = &reading->shares->items[index];
    const nt_reader_options options = {.selection = &share->selection};

    if (index == 0) {
        share->status =
            nt_analysis_read(&reading->report->analysis, reading->reader, &share->error);
        return;
    }
    share->status = nt_reader_open(&share->reader, reading->paths, &options, &share->error);
    if (share->status < 0)
        return;
    share->report.shared.clock = nt_reader_header(share->reader)->clock;
    share->status = nt_analysis_read(&share->report.analysis, share->reader, &share->error);
}

int cli_shares_read(cli_shares *shares, const nt_paths *paths, nt_report *report, nt_reader *reader,
                    nt_error *error) {
    if (!shares->count)
        return nt_analysis_read(&report->analysis, reader, error);
    for (size_t i = 1; i < shares->count; i++)
        nt_report_init_like(&shares->items[i].report, report);
    cli_parallel_run(shares->count, read_share, &(struct reading){shares, paths, report, reader});
    for (size_t i = 0; i < shares->count; i++) {
        cli_share *share = &shares->items[i];

        if (share->status < 0)
            return nt_fail(error, share->status, "%s", share->error.message);
        if (i > 0 && nt_report_absorb(report, &share->report) < 0)
            return nt_fail_memory(error);
    }
    return 0;
}
