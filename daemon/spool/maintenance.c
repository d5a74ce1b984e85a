#include "daemon/spool/maintenance.h"

#include <inttypes.h>
#include <stdio.h>

#include "conf/ship.h"
#include "daemon/base/heap.h"
#include "daemon/base/host.h"
#include "daemon/base/log.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "os/now.h"

/*
 * Age, free space and the shipper's progress change without us, so rounds also run after a pause. A
 * round looks at every file, so a large spool pauses longer, and spends the same share of its time.
 */
#define PAUSE_MS_PER_FILE 5
#define PAUSE_MS_MIN 10000
#define PAUSE_MS_MAX 60000

/* With more than this waiting to be sorted, what is free now is about to be used again. */
#define QUIET_MEMORY_MAX (16 * NT_MIB)

/* A digest costs a reading of its trace, so one that could not be saved is not made again soon. */
#define DIGEST_RETRY (10 * NT_MINUTE)

#define SNAPSHOTS_MAX 64

struct snapshot {
    struct maintenance *maintenance;
    nt_list link;
    struct pin_window window;
    bool complete; /* Its last file is finished. */
    bool closing;  /* It was complete when this round began, so the round has its result. */
    maintenance_snapshot_fn *done;
    void *context;
};

/* Neither a stop nor a snapshot waits for a digest. */
static bool is_awaited(const struct maintenance *maintenance) {
    return maintenance->on_idle || !nt_list_empty(&maintenance->snapshots);
}

/* Gives the round copies of all that it needs. */
static int prepare(struct maintenance *maintenance) {
    const conf *config = maintenance->recorder->config;
    const conf_output *output = config->output;
    struct round *round = &maintenance->round;

    *round = (struct round){
        .directory = strdup(output->directory),
        .full_path = strdup(recorder_status(maintenance->recorder).directory),
        .receipts = strdup(output->receipts),
        .host = host_stem(config, 0, 0),
        .rules = {output->keep_size, output->keep_time, output->min_free, output->snapshot_size},
        .compress = output->compress == CONF_COMPRESS_ZSTD,
        .digest = now() >= maintenance->digest_after,
        .check_digests = !maintenance->checked_digests,
        .is_awaited = is_awaited(maintenance),
        .utc = now_utc(),
    };
    NT_LIST_FOR_EACH (struct snapshot, snapshot, &maintenance->snapshots, link) {
        snapshot->closing = snapshot->complete;
        if (!NT_ARRAY_PUSH(&round->windows, snapshot->window))
            return -ENOMEM;
    }
    for (const conf_ship *ship = NULL; (ship = conf_next(config, &conf_ship_kind, ship));) {
        struct destination destination = {.takes = ship->send};

        snprintf(destination.name, sizeof(destination.name), "%s", ship->section.name);
        if (!NT_ARRAY_PUSH(&round->inventory.destinations, destination))
            return -ENOMEM;
    }
    return round->directory && round->full_path && round->receipts ? 0 : -ENOMEM;
}

static void run_round(struct worker_job *job) {
    struct maintenance *maintenance = NT_CONTAINER_OF(job, struct maintenance, job);

    if (maintenance->round.status == 0)
        round_run(&maintenance->round);
    /* The listing has just been freed, and so, after a file, have that file's tables. */
    if (maintenance->trim)
        heap_trim();
}

static void conclude(struct snapshot *snapshot, const struct pin_window *window,
                     const struct round *round) {
    log_info("snapshot: %zu %s pinned (%s)", window->files.count,
             nt_plural(window->files.count, "file is", "files are"), window->reason);
    if (window->dropped && round->status == 0)
        log_warning("[output] snapshot_size has no room for %zu older %s of the snapshot",
                    window->dropped, nt_plural(window->dropped, "file", "files"));
    nt_list_remove(&snapshot->link);
    if (snapshot->done)
        snapshot->done(snapshot->context, window,
                       round->status < 0 && !window->files.count ? &round->error : NULL);
    free(snapshot);
}

static void log_round(struct maintenance *maintenance, const struct round *round) {
    if (round->status < 0 && !maintenance->failing)
        log_error("%s", round->error.message);
    maintenance->failing = round->status < 0;
    if (round->deleted_unshipped)
        log_warning("retention deleted %" PRIu64 " %s that had not been shipped",
                    round->deleted_unshipped, nt_plural(round->deleted_unshipped, "file", "files"));
    if (round->inventory.foreign_files && !maintenance->logged_foreign)
        log_info("%s holds %" PRIu64 " %s of other hosts, which retention leaves alone unless "
                 "their names are in " NT_SPOOL_HOSTS_FILE " there",
                 round->directory, round->inventory.foreign_files,
                 nt_plural(round->inventory.foreign_files, "trace", "traces"));
    maintenance->logged_foreign |= round->inventory.foreign_files > 0;
    if (round->unpinned)
        log_info("%" PRIu64 " %s no longer pinned, to stay within [output] snapshot_size",
                 round->unpinned, nt_plural(round->unpinned, "file is", "files are"));
}

static void on_timer(uv_timer_t *timer) {
    maintenance_run_soon(NT_CONTAINER_OF(timer, struct maintenance, timer));
}

static void on_round_done(struct worker_job *job) {
    struct maintenance *maintenance = NT_CONTAINER_OF(job, struct maintenance, job);
    struct round *round = &maintenance->round;
    struct inventory previous = maintenance->inventory;

    log_round(maintenance, round);
    maintenance->deleted += round->deleted;
    maintenance->deleted_unshipped += round->deleted_unshipped;
    maintenance->inventory = round->inventory;
    round->inventory = previous;
    maintenance->checked_digests |= !round->is_awaited;
    if (round->digest_failed)
        maintenance->digest_after = now() + DIGEST_RETRY;

    /* The round's windows are in the order of the list, unless memory ran out for some. */
    size_t i = 0;
    NT_LIST_FOR_EACH (struct snapshot, snapshot, &maintenance->snapshots, link) {
        if (snapshot->closing)
            conclude(snapshot,
                     i < round->windows.count ? &round->windows.items[i] : &snapshot->window,
                     round);
        i++;
    }

    /* A stop does not wait for a backlog to be compressed. */
    bool again = maintenance->again || (round->more && !maintenance->on_idle);
    uint64_t pause_ms =
        (maintenance->inventory.files + maintenance->inventory.foreign_files) * PAUSE_MS_PER_FILE;
    round_deinit(round);
    maintenance->busy = maintenance->again = false;
    if (again)
        maintenance_run_soon(maintenance);
    else if (maintenance->on_idle)
        maintenance->on_idle(maintenance->idle_context);
    else
        uv_timer_start(&maintenance->timer, on_timer,
                       NT_MIN(NT_MAX(pause_ms, PAUSE_MS_MIN), PAUSE_MS_MAX), 0);
}

void maintenance_run_soon(struct maintenance *maintenance) {
    maintenance->again = maintenance->busy;
    if (maintenance->busy) {
        if (is_awaited(maintenance))
            maintenance->round.is_awaited = true;
        return;
    }
    maintenance->busy = true;
    maintenance->trim = nt_merger_memory(&maintenance->recorder->merger) <= QUIET_MEMORY_MAX;
    if (prepare(maintenance) < 0)
        maintenance->round.status = nt_fail_memory(&maintenance->round.error);
    maintenance->job = (struct worker_job){.run = run_round, .done = on_round_done};
    worker_submit(&maintenance->worker, &maintenance->job);
}

static void on_file(void *context) {
    maintenance_run_soon(context);
}

static void on_cut(void *context) {
    struct snapshot *snapshot = context;

    snapshot->complete = true;
    maintenance_run_soon(snapshot->maintenance);
}

int maintenance_snapshot(struct maintenance *maintenance, int64_t since, int64_t until,
                         const char *reason, maintenance_snapshot_fn *done, void *context) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    nt_clock clock = now_pair();
    size_t count = 0;

    NT_LIST_FOR_EACH (struct snapshot, other, &maintenance->snapshots, link)
        count++;
    if (count >= SNAPSHOTS_MAX || maintenance->on_idle)
        return -EBUSY;

    struct snapshot *snapshot = calloc(1, sizeof(*snapshot));
    if (!snapshot || recorder_cut(maintenance->recorder, until, on_cut, snapshot) < 0) {
        free(snapshot);
        return -ENOMEM;
    }
    *snapshot = (struct snapshot){.maintenance = maintenance, .done = done, .context = context};
    snapshot->window.utc =
        (nt_interval){nt_clock_to_utc(clock, since), nt_clock_to_utc(clock, until)};
    nt_text_printable(&text, nt_span_of(reason));
    snprintf(snapshot->window.reason, ROUND_REASON_SIZE, "%.*s",
             (int)nt_text_prefix(nt_buf_span(&text), ROUND_REASON_SIZE - 1).size,
             nt_buf_text(&text));
    nt_list_append(&maintenance->snapshots, &snapshot->link);
    /* What is finished already is pinned now, before retention can take it. */
    maintenance_run_soon(maintenance);
    return 0;
}

void maintenance_finish(struct maintenance *maintenance, void (*done)(void *context),
                        void *context) {
    uv_timer_stop(&maintenance->timer);
    maintenance->on_idle = done;
    maintenance->idle_context = context;
    maintenance_run_soon(maintenance);
}

int maintenance_init(struct maintenance *maintenance, uv_loop_t *loop, struct recorder *recorder) {
    *maintenance = (struct maintenance){.recorder = recorder};
    nt_list_init(&maintenance->snapshots);
    recorder_on_file(recorder, on_file, maintenance);
    uv_timer_init(loop, &maintenance->timer);
    uv_timer_start(&maintenance->timer, on_timer, 0, 0);
    return worker_open(&maintenance->worker, loop, 1);
}

void maintenance_deinit(struct maintenance *maintenance) {
    if (!maintenance->recorder)
        return;
    worker_close(&maintenance->worker);
    free(maintenance->inventory.destinations.items);
    uv_close((uv_handle_t *)&maintenance->timer, NULL);
}
