#include "daemon/spool/keeper.h"

#include <inttypes.h>
#include <stdio.h>

#include "conf/ship.h"
#include "daemon/base/heap.h"
#include "daemon/base/host.h"
#include "daemon/base/log.h"
#include "daemon/base/now.h"
#include "daemon/base/work.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

/*
 * Between rounds, for what changes without us: age, free space, and the shipper's progress. A round
 * looks at every file, so a large spool waits longer, and its rounds take the same share of the
 * time.
 */
#define PAUSE_MS_PER_FILE 5
#define PAUSE_MS_MIN 10000
#define PAUSE_MS_MAX 60000

/* With more than this waiting to be sorted, what is free now is about to be used again. */
#define QUIET_MEMORY_MAX (16 * NT_MIB)

#define SNAPSHOTS_MAX 64

struct snapshot {
    struct keeper *keeper;
    nt_list link;
    struct pin_window window;
    bool complete; /* its last file is finished */
    bool closing;  /* and the round under way knows that */
    keeper_snapshot_fn *done;
    void *context;
};

static int add_destinations(struct chores *chores, const conf *config) {
    for (const conf_ship *ship = NULL; (ship = conf_next(config, &conf_ship_kind, ship));) {
        struct destination destination = {.takes = ship->send};

        snprintf(destination.name, sizeof(destination.name), "%s", ship->section.name);
        if (!NT_ARRAY_PUSH(&chores->stock.destinations, destination))
            return -ENOMEM;
    }
    return 0;
}

static int prepare(struct keeper *keeper) {
    const struct spool *spool = &keeper->recorder->spool;
    const conf_output *output = spool->config->output;
    struct chores *chores = &keeper->chores;

    *chores = (struct chores){
        .directory = strdup(spool->disk.folder.path),
        .full_path = strdup(spool->disk.folder.full_path),
        .receipts = strdup(output->receipts),
        .host = host_stem(spool->config, 0, 0),
        .rules = {output->keep_size, output->keep_time, output->min_free, output->snapshot_size},
        .compress = output->compress == CONF_COMPRESS_ZSTD,
    };
    NT_LIST_FOR_EACH (struct snapshot, snapshot, &keeper->snapshots, link) {
        snapshot->closing = snapshot->complete;
        if (!NT_ARRAY_PUSH(&chores->windows, snapshot->window))
            return -ENOMEM;
    }
    return chores->directory && chores->full_path && chores->receipts
               ? add_destinations(chores, spool->config)
               : -ENOMEM;
}

static void work(uv_work_t *request) {
    struct keeper *keeper = NT_CONTAINER_OF(request, struct keeper, work);

    if (keeper->chores.status == 0)
        chores_run(&keeper->chores);
    /* The listing has just been freed, and so, after a file, have that file's tables. */
    if (keeper->trim)
        heap_trim();
}

static void conclude(struct snapshot *snapshot, const struct chores *chores) {
    const struct pin_window *window = &snapshot->window;

    for (size_t i = 0; i < chores->windows.count; i++)
        if (chores->windows.items[i].id == window->id)
            window = &chores->windows.items[i];
    log_info("snapshot: %zu %s pinned (%s)", window->files.count,
             nt_plural(window->files.count, "file is", "files are"), window->reason);
    if (window->dropped && chores->status == 0)
        log_warning("[output] snapshot_size has no room for %zu older %s of the snapshot",
                    window->dropped, nt_plural(window->dropped, "file", "files"));
    nt_list_remove(&snapshot->link);
    if (snapshot->done)
        snapshot->done(snapshot->context, window,
                       chores->status < 0 && !window->files.count ? &chores->error : NULL);
    free(snapshot);
}

static void log_round(struct keeper *keeper, const struct chores *chores) {
    if (chores->status < 0 && !keeper->failing)
        log_error("%s", chores->error.message);
    keeper->failing = chores->status < 0;
    if (chores->deleted_unshipped)
        log_warning("retention deleted %" PRIu64 " %s that had not been shipped",
                    chores->deleted_unshipped,
                    nt_plural(chores->deleted_unshipped, "file", "files"));
    if (chores->stock.foreign_files && !keeper->told_of_foreign)
        log_info("%s holds %" PRIu64 " %s of other hosts, which retention leaves alone unless "
                 "their names are in " NT_SPOOL_HOSTS_FILE " there",
                 chores->directory, chores->stock.foreign_files,
                 nt_plural(chores->stock.foreign_files, "trace", "traces"));
    keeper->told_of_foreign |= chores->stock.foreign_files > 0;
    if (chores->unpinned)
        log_info("%" PRIu64 " %s no longer pinned, to stay within [output] snapshot_size",
                 chores->unpinned, nt_plural(chores->unpinned, "file is", "files are"));
}

static void on_timer(uv_timer_t *timer) {
    keeper_poke(NT_CONTAINER_OF(timer, struct keeper, timer));
}

static uint64_t pause_ms(const struct stock *stock) {
    uint64_t files = stock->files + stock->foreign_files;

    return NT_MIN(NT_MAX(files * PAUSE_MS_PER_FILE, PAUSE_MS_MIN), PAUSE_MS_MAX);
}

static void after_work(uv_work_t *request, int status NT_UNUSED) {
    struct keeper *keeper = NT_CONTAINER_OF(request, struct keeper, work);
    struct chores *chores = &keeper->chores;
    struct stock previous = keeper->stock;

    log_round(keeper, chores);
    keeper->deleted += chores->deleted;
    keeper->deleted_unshipped += chores->deleted_unshipped;
    keeper->stock = chores->stock;
    chores->stock = previous;
    NT_LIST_FOR_EACH (struct snapshot, snapshot, &keeper->snapshots, link)
        if (snapshot->closing)
            conclude(snapshot, chores);

    /* A stop does not wait for a backlog to be compressed. */
    bool again = keeper->again || (chores->more && !keeper->on_idle);
    chores_deinit(chores);
    keeper->busy = keeper->again = false;
    if (again)
        keeper_poke(keeper);
    else if (keeper->on_idle)
        keeper->on_idle(keeper->idle_context);
    else
        uv_timer_start(&keeper->timer, on_timer, pause_ms(&keeper->stock), 0);
}

void keeper_poke(struct keeper *keeper) {
    keeper->again = keeper->busy;
    if (keeper->busy)
        return;
    keeper->busy = true;
    keeper->trim = nt_merger_memory(&keeper->recorder->merger) <= QUIET_MEMORY_MAX;
    if (prepare(keeper) < 0)
        keeper->chores.status = nt_fail_memory(&keeper->chores.error);
    work_queue(keeper->loop, &keeper->work, work, after_work);
}

static void on_file(void *context) {
    keeper_poke(context);
}

static void on_cut(void *context) {
    struct snapshot *snapshot = context;

    snapshot->complete = true;
    keeper_poke(snapshot->keeper);
}

int keeper_snapshot(struct keeper *keeper, int64_t since, int64_t until, const char *reason,
                    keeper_snapshot_fn *done, void *context) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    nt_clock clock = now_pair();
    size_t count = 0;

    NT_LIST_FOR_EACH (struct snapshot, other, &keeper->snapshots, link)
        count++;
    if (count >= SNAPSHOTS_MAX || keeper->on_idle)
        return -EBUSY;

    struct snapshot *snapshot = calloc(1, sizeof(*snapshot));
    if (!snapshot || recorder_cut(keeper->recorder, until, on_cut, snapshot) < 0) {
        free(snapshot);
        return -ENOMEM;
    }
    *snapshot = (struct snapshot){.keeper = keeper, .done = done, .context = context};
    snapshot->window.id = ++keeper->last_id;
    snapshot->window.utc =
        (nt_interval){nt_clock_to_utc(clock, since), nt_clock_to_utc(clock, until)};
    nt_text_printable(&text, nt_span_of(reason));
    snprintf(snapshot->window.reason, CHORES_REASON_SIZE, "%.*s",
             (int)nt_text_prefix(nt_buf_span(&text), CHORES_REASON_SIZE - 1).size,
             nt_buf_text(&text));
    nt_list_append(&keeper->snapshots, &snapshot->link);
    /* What is finished already is pinned now, before retention can take it. */
    keeper_poke(keeper);
    return 0;
}

void keeper_finish(struct keeper *keeper, void (*done)(void *context), void *context) {
    uv_timer_stop(&keeper->timer);
    keeper->on_idle = done;
    keeper->idle_context = context;
    keeper_poke(keeper);
}

void keeper_init(struct keeper *keeper, uv_loop_t *loop, struct recorder *recorder) {
    *keeper = (struct keeper){.loop = loop, .recorder = recorder};
    nt_list_init(&keeper->snapshots);
    recorder->spool.on_file = on_file;
    recorder->spool.file_context = keeper;
    uv_timer_init(loop, &keeper->timer);
    uv_timer_start(&keeper->timer, on_timer, 0, 0);
}

void keeper_deinit(struct keeper *keeper) {
    if (!keeper->loop)
        return;
    free(keeper->stock.destinations.items);
    uv_close((uv_handle_t *)&keeper->timer, NULL);
}
