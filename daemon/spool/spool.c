#include "daemon/spool/spool.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/base/host.h"
#include "daemon/base/log.h"
#include "lib/base/units.h"

/* With the hold-back, this bounds what a crash of the daemon can lose. */
#define FLUSH_INTERVAL (500 * NT_MILLISECOND)
#define RETRY_INTERVAL (2 * NT_SECOND)
#define COMPLAINT_INTERVAL NT_MINUTE

/* The failure of the last file but one may show only once the last is finished. */
#define CLOSING_ATTEMPTS 3

/* While no file can be begun, the rows for the next summary may take this much. */
#define WAITING_ROWS_MAX (4 * NT_MIB)

/* StillOpen events may take this share of a file, so that there is always room for others. */
#define STILL_OPEN_SHARE 4

/* A write job, with what it costs if it fails and who waits for it. */
struct pending_write {
    struct write_job job;
    struct spool *spool;
    struct unwritten contents;
    spool_finished_fn *done;
    void *context;
};

/* These records will reach no file, so a later file has to report them. */
static void write_off(struct spool *spool, struct unwritten *unwritten) {
    spool->counts.discarded += unwritten->events;
    unwritten_move(&spool->unreported, unwritten);
}

static void count_backlog(struct spool *spool, const struct unwritten *unwritten, bool queued) {
    for (size_t i = 0; i < unwritten->counts.count; i++) {
        const struct unwritten_count *count = &unwritten->counts.items[i];
        nt_map_entry *entry = nt_map_insert(&spool->backlog, count->process->serial);

        if (!entry)
            continue;

        uint64_t bytes = queued ? count->bytes : -NT_MIN(count->bytes, entry->number);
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
    spool->retry_at = spool->now + RETRY_INTERVAL;
}

static void drop_open_file(struct spool *spool) {
    write_off(spool, &spool->unflushed);
    nt_composer_reset(spool->composer);
    nt_summarizer_clear(&spool->summarizer);
    spool->open = false;
}

static void fail_memory(struct spool *spool) {
    nt_error error;

    nt_fail_memory(&error);
    note_failure(spool, &error);
    drop_open_file(spool);
}

static void on_written(struct write_job *job) {
    struct pending_write *write = NT_CONTAINER_OF(job, struct pending_write, job);
    struct spool *spool = write->spool;

    if (job->status < 0 && job->status != -ECANCELED) {
        note_failure(spool, &job->error);
    } else if (job->status == 0 && job->size && spool->failing) {
        log_info("writing to %s works again", spool->config->output->directory);
        spool->failing = false;
    }

    count_backlog(spool, &write->contents, false);
    if (job->written) {
        spool->counts.bytes += job->size;
        spool->counts.files += job->status == 0 && job->ended;
        unwritten_clear(&write->contents);
        if (!spool->failing && unwritten_empty(&spool->unreported))
            spool->discard_reason.message[0] = 0;
    } else {
        /* Whichever file is open by now, its records follow this gap and do not mention it. */
        write_off(spool, &write->contents);
        if (spool->open)
            drop_open_file(spool);
    }

    if (spool->on_file && (job->ended || job->status < 0))
        spool->on_file(spool->file_context);
    if (write->done)
        write->done(write->context);
    free(write);
}

static struct pending_write *write_new(struct spool *spool) {
    struct pending_write *write = malloc(sizeof(*write));

    if (write)
        *write = (struct pending_write){{.stem = spool->stem, .done = on_written}, .spool = spool};
    return write;
}

/* Takes what the composer holds. Returns the write to submit, or NULL after giving up the file. */
static struct pending_write *pack(struct spool *spool) {
    nt_buf *blocks = nt_composer_flush(spool->composer);
    struct pending_write *write = blocks ? write_new(spool) : NULL;

    if (!write) {
        fail_memory(spool);
        return NULL;
    }
    write->job.first = !spool->created;
    write->job.summarized = spool->config->output->summaries;
    write->job.blocks = *blocks;
    *blocks = (nt_buf){0};
    write->contents = spool->unflushed;
    spool->unflushed = (struct unwritten){0};
    count_backlog(spool, &write->contents, true);
    spool->created = true;
    spool->flushed = spool->now;
    return write;
}

static NT_NOINLINE void flush(struct spool *spool) {
    struct pending_write *write = pack(spool);

    if (write)
        disk_submit(&spool->disk, &write->job);
}

static bool is_full(const struct spool *spool) {
    return spool->disk.queued >= spool->config->limits->write_queue;
}

static bool is_tight(const struct spool *spool) {
    return spool->disk.queued >= spool->config->limits->write_queue / 4 * 3;
}

/*
 * The last quarter of the queue is for processes with less than the average in it. It is not for
 * one that has an unreported gap, since gaps are reported only when that quarter is free again.
 */
static bool has_room_for(const struct spool *spool, const nt_record *record) {
    const nt_process *process = nt_record_process(record);

    if (!is_tight(spool))
        return true;
    if (is_full(spool) || unwritten_concerns(&spool->unreported, process))
        return false;

    const nt_map_entry *own = nt_map_find(&spool->backlog, process->serial);
    return nt_record_is_from_recorder(record) || !own ||
           own->number < spool->backlog_bytes / spool->backlog.count;
}

static int add_still_open(void *context, const nt_record *record, nt_error *error NT_UNUSED) {
    struct spool *spool = context;

    if (nt_composer_size(spool->composer) >= spool->still_open_limit)
        return 0;
    return nt_composer_add(spool->composer, record);
}

/* A reader that comes from no earlier file, or from a gap, learns here what has begun before. */
static int restate_open(struct spool *spool, const nt_process *process, int64_t time) {
    spool->still_open_limit =
        nt_composer_size(spool->composer) + spool->config->output->max_size / STILL_OPEN_SHARE;
    return nt_analysis_restate_open(spool->analysis, process, time,
                                    (nt_consumer){add_still_open, spool}, NULL);
}

/* A file states discards twice: as loss, which readers add up, and in an event with the cause. */
static void report_count(struct spool *spool, nt_process *process,
                         const struct unwritten_count *count) {
    const char *reason = spool->discard_reason.message;
    nt_recorder_event event = {
        .kind = NT_RECORDER_DISCARDED,
        .since = nt_clock_to_utc(spool->analysis->clock, spool->unreported.since),
        .count = (int64_t)count->events,
        .reason = *reason ? reason : "the disk did not keep up",
    };

    nt_composer_lose(spool->composer, process, count->events + count->lost);
    if (!count->events)
        return;
    nt_composer_emit(spool->composer, process, &event);
    nt_summarizer_discarded(&spool->summarizer, process, count->events);
}

static void report_gaps(struct spool *spool, int64_t time) {
    struct unwritten *gaps = &spool->unreported;

    if (unwritten_has_others(gaps)) {
        nt_identity identity = {0};

        snprintf(identity.boot_id, sizeof(identity.boot_id), "%s", host_boot_id());

        nt_process *host = nt_merger_process(spool->merger, &identity);
        if (!host) {
            fail_memory(spool);
            return;
        }
        report_count(spool, host, &gaps->others);
        nt_process_unref(host);
    }
    for (size_t i = 0; i < gaps->counts.count; i++)
        report_count(spool, gaps->counts.items[i].process, &gaps->counts.items[i]);
    /* A loss that no event follows shows only in a sequence point, which this writes. */
    nt_composer_flush(spool->composer);
    for (size_t i = 0; i < gaps->recorder_events.count; i++)
        nt_composer_emit_record(spool->composer, gaps->recorder_events.items[i]);
    for (size_t i = 0; i < gaps->counts.count; i++)
        restate_open(spool, gaps->counts.items[i].process, time);
    /* The counts are kept, since this file may fail too. */
    unwritten_move(&spool->unflushed, gaps);
}

static void begin_file(struct spool *spool, int64_t time) {
    NT_CLEANUP(nt_header_deinit) nt_header header = {0};
    int r = host_describe(&header, spool->config);

    header.clock = (nt_clock){time, nt_clock_to_utc(spool->analysis->clock, time)};
    if (r == 0)
        r = nt_composer_begin(spool->composer, &header);
    for (nt_process *process = NULL;
         r == 0 && (process = nt_merger_next_process(spool->merger, process));)
        if (process->active_states.count)
            r = nt_composer_introduce(spool->composer, process);
    if (r == 0)
        r = restate_open(spool, NULL, time);
    if (r < 0) {
        fail_memory(spool);
        return;
    }
    spool->stem = host_stem(spool->config, header.clock.utc, spool->stem.sequence + 1);
    spool->open = true;
    spool->created = false;
    spool->opened = time;
}

/* Begins a file and reports gaps where that is possible. Returns whether a file is open. */
static bool make_ready(struct spool *spool, int64_t time) {
    if (!spool->open && (!spool->failing || spool->now >= spool->retry_at))
        begin_file(spool, time);
    if (spool->open && !unwritten_empty(&spool->unreported) && !is_tight(spool))
        report_gaps(spool, time);
    return spool->open;
}

static inline void keep_in_bounds(struct spool *spool) {
    if (nt_composer_size(spool->composer) >= spool->config->output->max_size)
        spool_finish(spool, spool->reached, NULL, NULL);
    else if (nt_composer_buffered(spool->composer) >= NT_COMPOSER_BLOCK_SIZE)
        flush(spool);
}

static void discard(struct spool *spool, const nt_record *record) {
    uint64_t before = spool->unreported.events;

    if (unwritten_empty(&spool->unreported) && !spool->failing &&
        spool->now >= spool->complain_at) {
        log_warning("the disk does not keep up, so events are discarded and counted");
        spool->complain_at = spool->now + COMPLAINT_INTERVAL;
    }
    unwritten_add(&spool->unreported, record);
    spool->counts.discarded += spool->unreported.events - before;
}

static NT_ALWAYS_INLINE void add(struct spool *spool, const nt_record *record) {
    spool->counts.events += record->metadata != NULL;
    spool->reached = NT_MAX(spool->reached, record->time);
    unwritten_add(&spool->unflushed, record);
    if (NT_UNLIKELY(nt_composer_add(spool->composer, record) < 0))
        fail_memory(spool);
    else
        keep_in_bounds(spool);
}

static NT_NOINLINE int take_any(struct spool *spool, const nt_record *record, nt_error *error) {
    nt_recorder_event_kind kind = unwritten_event_kind(record);
    nt_process *process = nt_record_process(record);

    if (!record->metadata)
        spool->counts.lost += record->lost;

    /*
     * A new file says what was open before this record, so it is begun before the analysis moves
     * on. A late record does not date a file: its place in it is now.
     */
    bool stored =
        has_room_for(spool, record) && make_ready(spool, NT_MAX(record->time, spool->reached));
    spool->summarizer.discarding = !stored;

    int r = nt_analysis_take(spool->analysis, record, error);
    spool->summarizer.discarding = false;
    if (stored)
        add(spool, record);
    else
        discard(spool, record);

    /* While the disk is out, the counts hold on to processes that have ended, but need no names. */
    if (kind == NT_RECORDER_EXIT)
        spool->exited = process->serial;
    else if (kind == NT_RECORDER_DETACH && spool->exited == process->serial &&
             !nt_composer_holds(spool->composer, process))
        nt_symbols_forget(&process->symbols);
    return r;
}

int spool_take(struct spool *spool, const nt_record *record, nt_error *error) {
    bool troubled = !spool->open || !unwritten_empty(&spool->unreported) || is_tight(spool);

    if (NT_UNLIKELY(troubled || !record->metadata || nt_record_is_from_recorder(record)))
        return take_any(spool, record, error);

    int r = nt_analysis_take(spool->analysis, record, error);
    add(spool, record);
    return r;
}

void spool_tick(struct spool *spool, int64_t watermark, int64_t now) {
    int64_t max_age = spool->config->output->max_age;

    spool->now = now;
    if (!unwritten_empty(&spool->unreported) && !is_tight(spool))
        make_ready(spool, NT_MAX(watermark, spool->reached));
    if (!spool->open && nt_summarizer_memory(&spool->summarizer) > WAITING_ROWS_MAX)
        nt_summarizer_clear(&spool->summarizer);
    if (!spool->open)
        return;
    if (max_age && watermark - spool->opened >= max_age)
        spool_finish(spool, watermark, NULL, NULL);
    else if ((!unwritten_empty(&spool->unflushed) || nt_composer_buffered(spool->composer)) &&
             now - spool->flushed >= FLUSH_INTERVAL && !is_full(spool))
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

void spool_finish(struct spool *spool, int64_t time, spool_finished_fn *done, void *context) {
    struct pending_write *write = NULL;

    if (spool->open) {
        spool->reached = NT_MAX(spool->reached, NT_MIN(time, spool->now));
        nt_analysis_advance(spool->analysis, spool->reached);
        nt_composer_advance(spool->composer, spool->reached);
        nt_composer_end(spool->composer);
        write = pack(spool);
        if (write && spool->config->output->summaries)
            summarize(spool, &write->job.summary);
        drop_open_file(spool);
    }
    if (write)
        write->job.ended = true;
    else
        write = write_new(spool);
    if (!write) {
        if (done)
            done(context);
        return;
    }
    write->job.last = true;
    write->done = done;
    write->context = context;
    disk_submit(&spool->disk, &write->job);
}

void spool_retry(struct spool *spool) {
    spool->retry_at = 0;
}

static void try_to_close(void *context) {
    struct spool *spool = context;

    if (spool->closing.attempts == CLOSING_ATTEMPTS ||
        (spool->closing.attempts && unwritten_empty(&spool->unreported))) {
        spool->closing.done(spool->closing.context);
        return;
    }
    spool->closing.attempts++;
    spool_retry(spool);
    spool_tick(spool, spool->now, spool->now);
    spool_finish(spool, spool->now, try_to_close, spool);
}

void spool_close(struct spool *spool, int64_t now, spool_finished_fn *done, void *context) {
    spool->now = now;
    spool->closing.done = done;
    spool->closing.context = context;
    try_to_close(spool);
}

struct spool_status spool_status(const struct spool *spool) {
    struct spool_status status = {
        .counts = spool->counts,
        .late = nt_composer_late(spool->composer),
        .sequence = spool->stem.sequence,
        .directory = spool->disk.folder.full_path,
        .error = spool->failing ? spool->discard_reason.message : NULL,
    };

    if (spool->open)
        nt_spool_name(&spool->stem, NT_SPOOL_PART, status.open_file);
    return status;
}

int spool_open(struct spool *spool, const conf *config, nt_error *error) {
    spool->config = config;
    return folder_open(&spool->disk.folder, config->output->directory, error);
}

int spool_start(struct spool *spool, uv_loop_t *loop, nt_merger *merger, nt_analysis *analysis,
                nt_error *error) {
    spool->merger = merger;
    spool->analysis = analysis;
    spool->now = analysis->clock.time;
    spool->composer = nt_composer_new();
    analysis->follows |= NT_WANT_OPEN;
    nt_summarizer_init(&spool->summarizer, analysis);
    if (!spool->composer)
        return nt_fail_memory(error);

    int r = folder_prepare(&spool->disk.folder, spool->config->output->summaries, error);
    if (r < 0)
        return r;
    spool->stem.sequence = spool->disk.folder.last_sequence;
    return disk_start(&spool->disk, loop, error);
}

void spool_deinit(struct spool *spool) {
    disk_stop(&spool->disk);
    write_off(spool, &spool->unflushed);

    uint64_t unwritten = spool->unreported.others.events + spool->unreported.recorder_events.count;
    for (size_t i = 0; i < spool->unreported.counts.count; i++)
        unwritten += spool->unreported.counts.items[i].events;
    if (unwritten)
        log_error("%" PRIu64 " %s discarded, and no file could be written to say so", unwritten,
                  nt_plural(unwritten, "event was", "events were"));
    unwritten_clear(&spool->unreported);
    nt_map_deinit(&spool->backlog);
    nt_composer_free(spool->composer);
    nt_summarizer_deinit(&spool->summarizer);
    folder_close(&spool->disk.folder);
}
