#include "daemon/spool/spool.h"

#include <inttypes.h>

#include "daemon/base/host.h"
#include "daemon/base/log.h"
#include "daemon/base/now.h"

/* With the hold-back, this bounds what a crash of the daemon can lose. */
#define FLUSH_INTERVAL (500 * NT_MILLISECOND)
#define RETRY_INTERVAL (2 * NT_SECOND)

struct share {
    nt_process *process;
    uint64_t count; /* of its events and losses */
};

/* Blocks for a file, perhaps its first, perhaps its last. */
struct parcel {
    struct disk_job job;
    struct spool *spool;
    nt_stem stem;
    bool first, last;
    bool ended;   /* the blocks include the end marker */
    bool written; /* the blocks are in the file, even if finishing it failed */
    nt_buf blocks;
    nt_buf summary;
    spool_finished_fn *done;
    void *context;
    size_t share_count;
    struct share shares[];
};

static void discard(struct spool *spool, nt_process *process, uint64_t count) {
    nt_map_entry *entry = count ? nt_map_insert(&spool->discards, (uintptr_t)process) : NULL;

    spool->counts.discarded += count;
    if (!entry)
        return;
    if (spool->discards.count == 1 && !entry->number)
        spool->discarding_since = now_utc();
    if (!entry->number)
        nt_process_ref(process);
    entry->number += count;
}

static nt_process *discarded_process(const nt_map_entry *entry) {
    nt_process *process;

    memcpy(&process, &entry->key, sizeof(process));
    return process;
}

static void contribute(struct spool *spool, nt_process *process, uint64_t count) {
    if (NT_UNLIKELY(!process->tally)) {
        if (!NT_ARRAY_PUSH(&spool->contributors, process))
            return;
        nt_process_ref(process);
    }
    process->tally += count;
}

/* Moves the tallies into `parcel`, or for NULL counts them as discarded. */
static void settle_contributors(struct spool *spool, struct parcel *parcel) {
    for (size_t i = 0; i < spool->contributors.count; i++) {
        nt_process *process = spool->contributors.items[i];

        if (parcel) {
            parcel->shares[parcel->share_count++] = (struct share){process, process->tally};
            process->tally = 0;
        } else {
            discard(spool, process, process->tally);
            process->tally = 0;
            nt_process_unref(process);
        }
    }
    spool->contributors.count = 0;
}

static void note_failure(struct spool *spool, const nt_error *error) {
    if (!spool->failing)
        log_error("%s; events are discarded and counted until that mends", error->message);
    spool->failing = true;
    spool->discard_reason = *error;
    spool->retry_at = now() + RETRY_INTERVAL;
}

static void drop_open_file(struct spool *spool) {
    settle_contributors(spool, NULL);
    nt_composer_reset(spool->composer);
    nt_summarizer_clear(&spool->summarizer);
    spool->open = false;
}

static int write_parcel(struct disk_job *job, struct folder *folder) {
    struct parcel *parcel = NT_CONTAINER_OF(job, struct parcel, job);
    int r = 0;

    /* A file is still open here only if memory ran out before it could be finished. */
    if (parcel->first) {
        folder_finish_file(folder, false, NULL);
        r = folder_begin_file(folder, &parcel->stem, &job->error);
    }
    if (r == 0 && parcel->blocks.size)
        r = folder_append(folder, nt_buf_span(&parcel->blocks), &job->error);
    parcel->written = r == 0;
    nt_buf_deinit(&parcel->blocks);
    if (r == 0 && parcel->summary.size &&
        folder_write_summary(folder, nt_buf_span(&parcel->summary), &job->error) < 0)
        log_warning("%s", job->error.message);
    nt_buf_deinit(&parcel->summary);
    if (r == 0 && parcel->last)
        r = folder_finish_file(folder, parcel->ended, &job->error);
    return r;
}

static void on_parcel_done(struct disk_job *job) {
    struct parcel *parcel = NT_CONTAINER_OF(job, struct parcel, job);
    struct spool *spool = parcel->spool;

    if (job->status < 0 && job->status != -ECANCELED)
        note_failure(spool, &job->error);
    if (job->status < 0 && spool->open && spool->stem.sequence == parcel->stem.sequence)
        drop_open_file(spool);
    if (job->status == 0 && parcel->share_count && spool->failing) {
        log_info("writing to %s works again", spool->config->output->directory);
        spool->failing = false;
    }
    for (size_t i = 0; i < parcel->share_count; i++) {
        if (!parcel->written)
            discard(spool, parcel->shares[i].process, parcel->shares[i].count);
        nt_process_unref(parcel->shares[i].process);
    }
    spool->counts.files += job->status == 0 && parcel->ended;
    if (spool->on_file && (parcel->ended || job->status < 0))
        spool->on_file(spool->file_context);
    if (parcel->done)
        parcel->done(parcel->context);
    free(parcel);
}

static struct parcel *parcel_new(struct spool *spool) {
    struct parcel *parcel =
        calloc(1, sizeof(*parcel) + spool->contributors.count * sizeof(struct share));

    if (!parcel)
        return NULL;
    parcel->job = (struct disk_job){.run = write_parcel, .done = on_parcel_done};
    parcel->spool = spool;
    parcel->stem = spool->stem;
    return parcel;
}

static void fail_memory(struct spool *spool) {
    nt_error error;

    nt_fail_memory(&error);
    note_failure(spool, &error);
    drop_open_file(spool);
}

/* Returns the parcel to submit, or NULL after giving up on the file. */
static struct parcel *pack(struct spool *spool) {
    nt_buf *blocks = nt_composer_flush(spool->composer);
    struct parcel *parcel = blocks ? parcel_new(spool) : NULL;

    if (!parcel) {
        fail_memory(spool);
        return NULL;
    }
    parcel->first = !spool->created;
    parcel->blocks = *blocks;
    parcel->job.size = sizeof(*parcel) + blocks->capacity;
    *blocks = (nt_buf){0};
    settle_contributors(spool, parcel);
    spool->counts.bytes += parcel->blocks.size;
    spool->created = true;
    spool->flushed = now();
    return parcel;
}

static void flush(struct spool *spool) {
    struct parcel *parcel = pack(spool);

    if (parcel)
        disk_submit(&spool->disk, &parcel->job);
}

static bool can_write(const struct spool *spool) {
    return spool->disk.queued < spool->config->limits->write_queue;
}

/* Counted twice on purpose: as loss, which every reader adds up, and in words that give the cause.
 */
static void report_discards(struct spool *spool) {
    nt_map discards = spool->discards;
    nt_story story = {
        .kind = NT_STORY_DISCARDED,
        .since = spool->discarding_since,
        .reason = *spool->discard_reason.message ? spool->discard_reason.message
                                                 : "the disk did not keep up",
    };

    spool->discards = (nt_map){0};
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&discards, entry));) {
        nt_process *process = discarded_process(entry);

        story.count = (int64_t)entry->number;
        nt_composer_lose(spool->composer, process, entry->number);
        nt_composer_tell(spool->composer, process, &story);
        nt_summarizer_discarded(&spool->summarizer, process, entry->number);
        contribute(spool, process, entry->number);
        nt_process_unref(process);
    }
    nt_map_deinit(&discards);
    spool->discard_reason.message[0] = 0;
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

/* Whether there is a file to write to, and the disk can take more. */
static bool make_ready(struct spool *spool, int64_t time) {
    if (!can_write(spool))
        return false;
    if (!spool->open && (!spool->failing || now() >= spool->retry_at))
        begin_file(spool, time);
    if (spool->open && spool->discards.count)
        report_discards(spool);
    return spool->open;
}

static void keep_in_bounds(struct spool *spool) {
    if (nt_composer_size(spool->composer) >= spool->config->output->max_size)
        spool_finish(spool, NULL, NULL);
    else if (nt_composer_buffered(spool->composer) >= NT_COMPOSER_BLOCK_SIZE)
        flush(spool);
}

void spool_take(struct spool *spool, const nt_record *record) {
    uint64_t count = record->metadata ? 1 : record->lost;
    nt_process *process = nt_record_process(record);

    if (!record->metadata)
        spool->counts.lost += count;
    /* A late record does not date a file: its place in it is now. */
    if (NT_UNLIKELY(!spool->open || spool->discards.count || !can_write(spool)) &&
        !make_ready(spool, NT_MAX(record->time, spool->reached))) {
        discard(spool, process, count);
        nt_summarizer_miss(&spool->summarizer, record);
        return;
    }
    spool->counts.events += record->metadata != NULL;
    spool->reached = NT_MAX(spool->reached, record->time);
    contribute(spool, process, count);
    nt_summarizer_take(&spool->summarizer, record);
    if (NT_UNLIKELY(nt_composer_add(spool->composer, record) < 0))
        fail_memory(spool);
    else
        keep_in_bounds(spool);
}

void spool_tick(struct spool *spool, int64_t time) {
    int64_t max_age = spool->config->output->max_age;

    if (spool->discards.count)
        make_ready(spool, NT_MAX(time, spool->reached));
    if (!spool->open)
        return;
    if (max_age && time - spool->opened >= max_age)
        spool_finish(spool, NULL, NULL);
    else if ((spool->contributors.count || nt_composer_buffered(spool->composer)) &&
             now() - spool->flushed >= FLUSH_INTERVAL && can_write(spool))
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
        log_error("out of memory for a summary, so a file has none");
        nt_buf_deinit(out);
    }
    free(labels);
}

void spool_finish(struct spool *spool, spool_finished_fn *done, void *context) {
    struct parcel *parcel = NULL;

    if (spool->open) {
        nt_composer_end(spool->composer);
        parcel = pack(spool);
        if (parcel && spool->config->output->summaries)
            summarize(spool, &parcel->summary);
        drop_open_file(spool);
    }
    if (parcel)
        parcel->ended = true;
    else
        parcel = parcel_new(spool);
    if (!parcel) {
        if (done)
            done(context);
        return;
    }
    parcel->last = true;
    parcel->done = done;
    parcel->context = context;
    disk_submit(&spool->disk, &parcel->job);
}

int spool_init(struct spool *spool, uv_loop_t *loop, const conf *config, nt_merger *merger,
               nt_error *error) {
    spool->config = config;
    spool->merger = merger;
    spool->clock = now_pair();
    spool->composer = nt_composer_new();
    nt_summarizer_init(&spool->summarizer);

    int r = spool->composer ? folder_prepare(&spool->disk.folder, error) : nt_fail_memory(error);
    if (r < 0)
        return r;
    spool->stem.sequence = spool->disk.folder.last_sequence;
    return disk_start(&spool->disk, loop, error);
}

void spool_deinit(struct spool *spool) {
    uint64_t unwritten = 0;

    disk_stop(&spool->disk);
    settle_contributors(spool, NULL);
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&spool->discards, entry));) {
        unwritten += entry->number;
        nt_process_unref(discarded_process(entry));
    }
    if (unwritten)
        log_error("%" PRIu64 " events were discarded, and no file could be written to say so",
                  unwritten);
    nt_map_deinit(&spool->discards);
    free(spool->contributors.items);
    nt_composer_free(spool->composer);
    nt_summarizer_deinit(&spool->summarizer);
    folder_close(&spool->disk.folder);
}
