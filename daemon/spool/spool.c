#include "daemon/spool/spool.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/base/host.h"
#include "daemon/base/log.h"
#include "daemon/base/now.h"
#include "daemon/spool/piece.h"
#include "lib/base/units.h"

/* With the hold-back, this bounds what a crash of the daemon can lose. */
#define FLUSH_INTERVAL (500 * NT_MILLISECOND)
#define RETRY_INTERVAL (2 * NT_SECOND)
#define COMPLAINT_INTERVAL NT_MINUTE

/* The failure of the last file but one may show only once the last is finished. */
#define CLOSING_ROUNDS 3

/* Moves a ledger to what is owed. */
static void write_off(struct spool *spool, struct ledger *ledger) {
    spool->counts.discarded += ledger->events;
    ledger_move(&spool->owed, ledger);
}

static void count_backlog(struct spool *spool, const struct ledger *ledger, bool queued) {
    for (size_t i = 0; i < ledger->shares.count; i++) {
        const struct share *share = &ledger->shares.items[i];
        nt_map_entry *entry = nt_map_insert(&spool->backlog, share->process->serial);

        if (!entry)
            continue;

        uint64_t bytes = queued ? share->bytes : -NT_MIN(share->bytes, entry->number);
        spool->backlog_bytes += bytes;
        entry->number += bytes;
        if (!entry->number)
            nt_map_remove(&spool->backlog, entry->key);
    }
}

static void note_failure(struct spool *spool, const nt_error *error) {
    if (!spool->failing)
        log_error("%s; events are discarded and counted until that mends", error->message);
    spool->failing = true;
    spool->discard_reason = *error;
    spool->retry_at = now() + RETRY_INTERVAL;
}

static void drop_open_file(struct spool *spool) {
    write_off(spool, &spool->unflushed);
    nt_composer_reset(spool->composer);
    nt_summarizer_clear(&spool->summarizer);
    spool->open = false;
}

static void on_piece_done(struct disk_job *job) {
    struct piece *piece = NT_CONTAINER_OF(job, struct piece, job);
    struct spool *spool = piece->spool;

    if (job->status < 0 && job->status != -ECANCELED)
        note_failure(spool, &job->error);
    if (job->status < 0 && spool->open && spool->stem.sequence == piece->stem.sequence)
        drop_open_file(spool);
    if (job->status == 0 && piece->size && spool->failing) {
        log_info("writing to %s works again", spool->config->output->directory);
        spool->failing = false;
    }
    if (!spool->failing && ledger_empty(&spool->owed) && piece->written)
        spool->discard_reason.message[0] = 0;
    count_backlog(spool, &piece->ledger, false);
    if (!piece->written)
        write_off(spool, &piece->ledger);
    ledger_clear(&piece->ledger);
    spool->counts.bytes += piece->written ? piece->size : 0;
    spool->counts.files += job->status == 0 && piece->ended;
    if (spool->on_file && (piece->ended || job->status < 0))
        spool->on_file(spool->file_context);
    if (piece->done)
        piece->done(piece->context);
    free(piece);
}

static struct piece *piece_new(struct spool *spool) {
    struct piece *piece = calloc(1, sizeof(*piece));

    if (!piece)
        return NULL;
    piece->job = (struct disk_job){.run = piece_write, .done = on_piece_done};
    piece->spool = spool;
    piece->stem = spool->stem;
    return piece;
}

static void fail_memory(struct spool *spool) {
    nt_error error;

    nt_fail_memory(&error);
    note_failure(spool, &error);
    drop_open_file(spool);
}

/* Returns the piece to submit, or NULL after giving up on the file. */
static struct piece *pack(struct spool *spool) {
    nt_buf *blocks = nt_composer_flush(spool->composer);
    struct piece *piece = blocks ? piece_new(spool) : NULL;

    if (!piece) {
        fail_memory(spool);
        return NULL;
    }
    piece->first = !spool->created;
    piece->summarized = spool->config->output->summaries;
    piece->blocks = *blocks;
    piece->job.size = sizeof(*piece) + blocks->capacity;
    *blocks = (nt_buf){0};
    piece->size = piece->blocks.size;
    piece->ledger = spool->unflushed;
    spool->unflushed = (struct ledger){0};
    count_backlog(spool, &piece->ledger, true);
    spool->created = true;
    spool->flushed = now();
    return piece;
}

static NT_NOINLINE void flush(struct spool *spool) {
    struct piece *piece = pack(spool);

    if (piece)
        disk_submit(&spool->disk, &piece->job);
}

static bool is_full(const struct spool *spool) {
    return spool->disk.queued >= spool->config->limits->write_queue;
}

static bool is_tight(const struct spool *spool) {
    return spool->disk.queued >= spool->config->limits->write_queue / 4 * 3;
}

/* The last quarter of the queue is for those with less than the average in it. */
static bool has_room_for(const struct spool *spool, const nt_record *record) {
    if (is_full(spool))
        return false;
    if (!is_tight(spool) || ledger_story_kind(record))
        return true;

    const nt_map_entry *own = nt_map_find(&spool->backlog, nt_record_process(record)->serial);
    return !own || own->number < spool->backlog_bytes / spool->backlog.count;
}

/* Counted twice on purpose: as loss, which readers add up, and in words that give the cause. */
static void report_share(struct spool *spool, nt_process *process, const struct share *share) {
    const char *reason = spool->discard_reason.message;
    nt_story story = {
        .kind = NT_STORY_DISCARDED,
        .since = nt_clock_to_utc(spool->clock, spool->owed.since),
        .count = (int64_t)share->events,
        .reason = *reason ? reason : "the disk did not keep up",
    };

    nt_composer_lose(spool->composer, process, share->events + share->lost);
    if (!share->events)
        return;
    nt_composer_tell(spool->composer, process, &story);
    nt_summarizer_discarded(&spool->summarizer, process, share->events);
}

static int report_others(struct spool *spool) {
    nt_identity identity = {0};

    if (!spool->owed.others.events && !spool->owed.others.lost)
        return 0;
    snprintf(identity.boot_id, sizeof(identity.boot_id), "%s", host_boot_id());

    nt_process *host = nt_merger_process(spool->merger, &identity);
    if (!host)
        return -ENOMEM;
    report_share(spool, host, &spool->owed.others);
    nt_process_unref(host);
    return 0;
}

/* It stays in a ledger, since this file may fail too. */
static void report_owed(struct spool *spool) {
    struct ledger *owed = &spool->owed;

    if (report_others(spool) < 0) {
        fail_memory(spool);
        return;
    }
    for (size_t i = 0; i < owed->shares.count; i++)
        report_share(spool, owed->shares.items[i].process, &owed->shares.items[i]);
    for (size_t i = 0; i < owed->story.count; i++)
        nt_composer_retell(spool->composer, owed->story.items[i]);
    ledger_move(&spool->unflushed, owed);
}

static void begin_file(struct spool *spool, int64_t time) {
    NT_CLEANUP(nt_header_deinit) nt_header header = {0};
    int r = host_describe(&header, spool->config);

    header.clock = (nt_clock){time, nt_clock_to_utc(spool->clock, time)};
    if (r == 0)
        r = nt_composer_begin(spool->composer, &header);
    for (nt_process *process = NULL;
         r == 0 && (process = nt_merger_next_process(spool->merger, process));)
        if (process->standing.count)
            r = nt_composer_introduce(spool->composer, process);
    if (r < 0) {
        fail_memory(spool);
        return;
    }
    spool->stem = host_stem(spool->config, header.clock.utc, spool->stem.sequence + 1);
    spool->summarizer.clock = spool->clock;
    spool->open = true;
    spool->created = false;
    spool->opened = time;
}

/* Whether there is a file to write to. */
static bool make_ready(struct spool *spool, int64_t time) {
    if (!spool->open && (!spool->failing || now() >= spool->retry_at))
        begin_file(spool, time);
    if (spool->open && !ledger_empty(&spool->owed) && !is_tight(spool))
        report_owed(spool);
    return spool->open;
}

static inline void keep_in_bounds(struct spool *spool) {
    if (nt_composer_size(spool->composer) >= spool->config->output->max_size)
        spool_finish(spool, NULL, NULL);
    else if (nt_composer_buffered(spool->composer) >= NT_COMPOSER_BLOCK_SIZE)
        flush(spool);
}

static void discard(struct spool *spool, const nt_record *record) {
    uint64_t before = spool->owed.events;

    if (ledger_empty(&spool->owed) && !spool->failing && now() >= spool->complain_at) {
        log_warning("the disk does not keep up, so events are discarded and counted");
        spool->complain_at = now() + COMPLAINT_INTERVAL;
    }
    ledger_add(&spool->owed, record);
    spool->counts.discarded += spool->owed.events - before;
    nt_summarizer_miss(&spool->summarizer, record);
}

static NT_ALWAYS_INLINE void add(struct spool *spool, const nt_record *record) {
    spool->counts.events += record->metadata != NULL;
    spool->reached = NT_MAX(spool->reached, record->time);
    ledger_add(&spool->unflushed, record);
    nt_summarizer_take(&spool->summarizer, record);
    if (NT_UNLIKELY(nt_composer_add(spool->composer, record) < 0))
        fail_memory(spool);
    else
        keep_in_bounds(spool);
}

/* While the disk is out, ledgers hold on to processes that have ended, but need no names. */
static void note_story(struct spool *spool, const nt_record *record) {
    nt_process *process = nt_record_process(record);

    if (ledger_story_kind(record) == NT_STORY_EXIT)
        spool->exited = process->serial;
    else if (ledger_story_kind(record) == NT_STORY_DETACH && spool->exited == process->serial &&
             !nt_composer_holds(spool->composer, process))
        nt_symbols_forget(&process->symbols);
}

static NT_NOINLINE void take_any(struct spool *spool, const nt_record *record, bool troubled) {
    if (!record->metadata)
        spool->counts.lost += record->lost;
    /* A late record does not date a file: its place in it is now. */
    if (!troubled ||
        (has_room_for(spool, record) && make_ready(spool, NT_MAX(record->time, spool->reached))))
        add(spool, record);
    else
        discard(spool, record);
    if (nt_record_is_story(record))
        note_story(spool, record);
}

void spool_take(struct spool *spool, const nt_record *record) {
    bool troubled = !spool->open || !ledger_empty(&spool->owed) || is_tight(spool);

    if (NT_LIKELY(!troubled && record->metadata && !nt_record_is_story(record)))
        add(spool, record);
    else
        take_any(spool, record, troubled);
}

void spool_tick(struct spool *spool, int64_t time) {
    int64_t max_age = spool->config->output->max_age;

    if (!ledger_empty(&spool->owed) && !is_tight(spool))
        make_ready(spool, NT_MAX(time, spool->reached));
    if (!spool->open)
        return;
    if (max_age && time - spool->opened >= max_age)
        spool_finish(spool, NULL, NULL);
    else if ((!ledger_empty(&spool->unflushed) || nt_composer_buffered(spool->composer)) &&
             now() - spool->flushed >= FLUSH_INTERVAL && !is_full(spool))
        flush(spool);
}

void spool_catch_up(struct spool *spool, nt_process *process) {
    if (!spool->open)
        return;
    if (nt_composer_catch_up(spool->composer, process) < 0)
        fail_memory(spool);
    else
        keep_in_bounds(spool);
}

static void summarize(struct spool *spool, nt_buf *out) {
    const conf_labels *configured = spool->config->labels;
    nt_summary_label *labels = calloc(configured->list.count + 1, sizeof(*labels));
    nt_summary_source source = {spool->stem, host_machine_id(), labels, configured->list.count};

    for (size_t i = 0; labels && i < source.label_count; i++)
        labels[i] =
            (nt_summary_label){configured->list.items[i].name, configured->list.items[i].value};
    if (!labels || nt_summarizer_write(&spool->summarizer, &source, out) < 0) {
        log_error("out of memory for a summary, which is left for later");
        nt_buf_deinit(out);
    }
    free(labels);
}

void spool_finish(struct spool *spool, spool_finished_fn *done, void *context) {
    struct piece *piece = NULL;

    if (spool->open) {
        nt_composer_end(spool->composer);
        piece = pack(spool);
        if (piece && spool->config->output->summaries)
            summarize(spool, &piece->summary);
        drop_open_file(spool);
    }
    if (piece)
        piece->ended = true;
    else
        piece = piece_new(spool);
    if (!piece) {
        if (done)
            done(context);
        return;
    }
    piece->last = true;
    piece->done = done;
    piece->context = context;
    disk_submit(&spool->disk, &piece->job);
}

static void close_round(void *context) {
    struct spool *spool = context;

    if (spool->closing.rounds == CLOSING_ROUNDS ||
        (spool->closing.rounds && ledger_empty(&spool->owed))) {
        spool->closing.done(spool->closing.context);
        return;
    }
    spool->closing.rounds++;
    spool->retry_at = 0;
    spool_tick(spool, now());
    spool_finish(spool, close_round, spool);
}

void spool_close(struct spool *spool, spool_finished_fn *done, void *context) {
    spool->closing.done = done;
    spool->closing.context = context;
    close_round(spool);
}

int spool_init(struct spool *spool, uv_loop_t *loop, const conf *config, nt_merger *merger,
               nt_error *error) {
    spool->config = config;
    spool->merger = merger;
    spool->clock = now_pair();
    spool->composer = nt_composer_new();
    nt_summarizer_init(&spool->summarizer);

    int r = spool->composer ? folder_prepare(&spool->disk.folder, config->output->summaries, error)
                            : nt_fail_memory(error);
    if (r < 0)
        return r;
    spool->stem.sequence = spool->disk.folder.last_sequence;
    return disk_start(&spool->disk, loop, error);
}

void spool_deinit(struct spool *spool) {
    disk_stop(&spool->disk);
    write_off(spool, &spool->unflushed);

    uint64_t unwritten = spool->owed.others.events + spool->owed.story.count;
    for (size_t i = 0; i < spool->owed.shares.count; i++)
        unwritten += spool->owed.shares.items[i].events;
    if (unwritten)
        log_error("%" PRIu64 " %s discarded, and no file could be written to say so", unwritten,
                  nt_plural(unwritten, "event was", "events were"));
    ledger_clear(&spool->owed);
    nt_map_deinit(&spool->backlog);
    nt_composer_free(spool->composer);
    nt_summarizer_deinit(&spool->summarizer);
    folder_close(&spool->disk.folder);
}
