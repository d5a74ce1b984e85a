/*
 * Takes the merger's records and makes files of them: it begins a file at its first record, hands
 * blocks to the disk, and finishes the file when it is full or told to.
 *
 * It never refuses a record. While the disk is behind or failing, records are discarded and counted
 * for their process, and the counts go into the next file that can be written, as do the story
 * events of that time. A disk that is only behind costs the processes that send the most first.
 */
#pragma once

#include "conf/conf.h"
#include "daemon/spool/disk.h"
#include "daemon/spool/ledger.h"
#include "lib/analysis/summarizer.h"
#include "lib/compose/composer.h"
#include "lib/merge/merger.h"

/* Called on the loop once the file, if there was one, is on disk under its finished name. */
typedef void spool_finished_fn(void *context);

struct spool_counts {
    uint64_t events;    /* taken into a file */
    uint64_t lost;      /* before they reached us */
    uint64_t discarded; /* by us */
    uint64_t bytes;
    uint64_t files;
};

struct spool {
    const conf *config; /* the owner replaces it on a reload */
    nt_merger *merger;
    nt_composer *composer;
    nt_summarizer summarizer;
    struct disk disk;
    nt_clock clock; /* for the next file */
    struct spool_counts counts;
    spool_finished_fn *on_file; /* after each file that is finished, or has failed */
    void *file_context;

    bool open;
    nt_stem stem; /* of the open file, or the last */
    bool created; /* the disk has been told of it */
    int64_t opened;
    int64_t flushed;
    int64_t reached; /* the newest time in any file */

    struct ledger unflushed;
    struct ledger owed; /* what was discarded, and no file says so yet */
    nt_map backlog;     /* bytes that wait for the disk, by the serial of their process */
    uint64_t backlog_bytes;
    uint64_t exited; /* the serial of the last process to do so */
    int64_t complain_at;
    nt_error discard_reason;
    int64_t retry_at; /* after a failure, when to try another file */
    bool failing;

    struct {
        unsigned rounds;
        spool_finished_fn *done;
        void *context;
    } closing;
};

/* Open `spool->disk.folder` first. Needs spool_deinit() even after a failure. */
int spool_init(struct spool *spool, uv_loop_t *loop, const conf *config, nt_merger *merger,
               nt_error *error);

/* Call it once spool_idle(). The loop must run afterwards. */
void spool_deinit(struct spool *spool);

void spool_take(struct spool *spool, const nt_record *record);

/* Everything up to `time` has been taken. Flushes, and finishes a file that is old enough. */
void spool_tick(struct spool *spool, int64_t time);

/* Names the frames of `process` that were waiting for a refresh. */
void spool_catch_up(struct spool *spool, nt_process *process);

/* Finishes the open file. `done` may be NULL. */
void spool_finish(struct spool *spool, spool_finished_fn *done, void *context);

/* No record will follow: finishes the open file, and writes another if something is still owed. */
void spool_close(struct spool *spool, spool_finished_fn *done, void *context);

static inline bool spool_idle(const struct spool *spool) {
    return !spool->open && disk_idle(&spool->disk);
}
