#include "cli/digests.h"

#include "cli/inputs.h"
#include "cli/parallel.h"
#include "cli/progress.h"
#include "lib/explain/digest.h"
#include "lib/store/digest-file.h"
#include "lib/store/relevance.h"

/* With fewer traces, those around an incident would be most of them, and would be read twice. */
#define TRACES_MIN 8

/* So many digests are in memory at a time. */
#define BATCH_SIZE 64

struct batch {
    cli_digest *items;
    int64_t until;
};

void cli_digests_deinit(cli_digests *digests) {
    for (size_t i = 0; i < digests->count; i++)
        nt_buf_deinit(&digests->items[i].bytes);
    free(digests->items);
    *digests = (cli_digests){0};
}

static int by_time(const void *a, const void *b) {
    const nt_stem *first = &((const cli_digest *)a)->stem;
    const nt_stem *second = &((const cli_digest *)b)->stem;

    if (first->opened != second->opened)
        return first->opened < second->opened ? -1 : 1;
    return nt_stem_compare(first, second);
}

static bool is_long(const cli_digests *digests) {
    return digests->count >= TRACES_MIN &&
           digests->items[digests->count - 1].stem.opened - digests->items[0].stem.opened >=
               (int64_t)(digests->count - 1) * NT_EXPLAIN_DIGESTED_MIN;
}

int cli_digests_list(cli_digests *digests, const nt_paths *paths, const nt_selection *selection) {
    bool applies = !nt_selection_limits_events(selection) && cli_inputs_can_be_read_twice(paths);

    for (size_t i = 0; applies && i < paths->count; i++) {
        cli_digest digest = {.path = paths->items[i]};
        nt_spool_kind kind;

        applies = nt_spool_parse(basename(digest.path), &digest.stem, &kind) &&
                  kind <= NT_SPOOL_COMPRESSED && !digest.stem.heap;
        if (applies && nt_relevance_of_path(selection, paths, i) != NT_RELEVANCE_NONE &&
            !NT_ARRAY_PUSH(digests, digest))
            return -ENOMEM;
    }
    if (digests->count)
        qsort(digests->items, digests->count, sizeof(*digests->items), by_time);
    if (!applies || !is_long(digests))
        cli_digests_deinit(digests);
    return 0;
}

static void make(cli_digest *digest, int64_t until) {
    nt_buf_deinit(&digest->bytes);
    digest->lacks_memory = nt_explain_digest_trace(digest->path, until, NULL, &digest->bytes) < 0;
    digest->is_made = true;
}

/* A stored digest is of the whole trace, so it cannot stand for one that the range ends in. */
static void obtain(void *context, size_t index) {
    const struct batch *batch = context;
    cli_digest *digest = &batch->items[index];

    if (digest->is_made)
        return;

    int r = nt_digest_file_load(digest->path, &digest->bytes);
    digest->was_refused = r == -ESTALE || r == -EBADMSG;
    if (r < 0 || !nt_digest_ends_before(nt_buf_span(&digest->bytes), batch->until))
        make(digest, batch->until);
}

static int add(const cli_digest *digest, nt_explain *explain, const nt_selection *selection,
               nt_unmatched *unmatched) {
    if (digest->lacks_memory)
        return -ENOMEM;
    return nt_explain_add_digest(explain, nt_buf_span(&digest->bytes), selection, unmatched);
}

int cli_digests_add(cli_digests *digests, nt_explain *explain, const nt_selection *selection,
                    nt_unmatched *unmatched) {
    int64_t until = selection->has_until ? selection->until : NT_TIME_MAX;
    int r = 0;

    for (size_t i = 0; r >= 0 && i < digests->count; i++) {
        cli_digest *digest = &digests->items[i];

        if (i % BATCH_SIZE == 0) {
            cli_progress_show("Looked at %zu of %zu files", i, digests->count);
            cli_parallel_run(NT_MIN(digests->count - i, BATCH_SIZE), obtain,
                             &(struct batch){digest, until});
        }
        r = add(digest, explain, selection, unmatched);
        if (r == -EBADMSG && !digest->is_made) {
            digest->was_refused = true;
            make(digest, until);
            r = add(digest, explain, selection, unmatched);
        }
        if (!digest->is_made || !nt_selection_limits_processes(selection)) {
            nt_buf_deinit(&digest->bytes);
            digest->is_made = false;
        }
    }
    cli_progress_erase();
    return r;
}
