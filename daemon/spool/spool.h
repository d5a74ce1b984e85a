/*
 * Takes the merger's records and makes files of them: it begins a file at its first record, hands
 * blocks to the disk, and finishes the file when it is full or told to.
 *
 * It never refuses a record. While the disk is behind or failing, records are discarded and counted
 * for their process. The counts, and the recorder events of that time, are written ahead of that
 * process's next record, so that a reader knows of a gap before it sees what follows. A disk that
 * is only behind costs the processes that send the most first.
 *
 * It reads no clock: the owner gives it the time at each tick.
 */
#pragma once

#include "conf/conf.h"
#include "daemon/spool/disk.h"
#include "daemon/spool/unwritten.h"
#include "lib/analysis/summarizer.h"
#include "lib/compose/composer.h"
#include "lib/merge/merger.h"

/* Called on the loop once the file, if there was one, is on disk under its finished name. */
typedef void spool_finished_fn(void *context);

struct spool_counts {
    uint64_t events;    /* These were taken into a file. */
    uint64_t lost;      /* These were lost before they reached us. */
    uint64_t discarded; /* These were discarded by us. */
    uint64_t bytes;
    uint64_t files;
};

struct spool_status {
    struct spool_counts counts;
    uint64_t late;                      /* These came after newer events had been written. */
    uint64_t sequence;                  /* This is that of the open file, or of the last. */
    const char *directory;              /* This is an absolute path. */
    char open_file[NT_SPOOL_NAME_SIZE]; /* It is empty if there is none. */
    const char *error;                  /* It is NULL unless writing fails. */
};

struct spool {
    const conf *config; /* The owner replaces it on a reload. */
    nt_merger *merger;
    nt_analysis *analysis; /* Its clock dates the next file. */
    nt_composer *composer;
    nt_summarizer summarizer;
    struct disk disk;
    struct spool_counts counts;
    spool_finished_fn *on_file; /* It is called after each file that is finished, or has failed. */
    void *file_context;
    int64_t now; /* This is the time of the last tick. */

    bool open;
    nt_stem stem; /* This is that of the open file, or of the last. */
    bool created; /* The disk has been told of the open file. */
    int64_t opened;
    int64_t flushed;
    int64_t reached; /* This is the newest time in any file. */

    uint64_t still_open_limit; /* No StillOpen event is written once the file is this large. */

    struct unwritten unflushed;  /* The composer holds these records. */
    struct unwritten unreported; /* These were discarded, and no file says so yet. */
    nt_map backlog;              /* This has the bytes that wait, by their process's serial. */
    uint64_t backlog_bytes;
    uint64_t exited; /* This is the serial of the last process that exited. */
    int64_t complain_at;
    nt_error discard_reason;
    int64_t retry_at; /* After a failure, another file is tried at this time. */
    bool failing;

    struct {
        unsigned attempts;
        spool_finished_fn *done;
        void *context;
    } closing;
};

/* Makes and locks the folder of a zeroed spool, which then needs spool_deinit() in any case. */
int spool_open(struct spool *spool, const conf *config, nt_error *error);

/* Recovers what an earlier daemon left, and starts the thread that writes. */
int spool_start(struct spool *spool, uv_loop_t *loop, nt_merger *merger, nt_analysis *analysis,
                nt_error *error);

/* Call it when idle, and after releasing the analysis stage. The loop must run afterwards. */
void spool_deinit(struct spool *spool);

/* Also gives the record to the analysis stage, even if it is discarded, and returns its result. */
int spool_take(struct spool *spool, const nt_record *record, nt_error *error);

/* Everything up to `watermark` has been taken. Flushes, and finishes a file that is old enough. */
void spool_tick(struct spool *spool, int64_t watermark, int64_t now);

/* Names the frames of `process` that came before their names. */
void spool_catch_up(struct spool *spool, nt_process *process);

/* Finishes the open file, which holds everything up to `time`. `done` may be NULL. */
void spool_finish(struct spool *spool, int64_t time, spool_finished_fn *done, void *context);

/* After a failure, has the next record try a new file without the usual pause. */
void spool_retry(struct spool *spool);

/* No record will follow. Finishes the open file, and writes another if discards are unreported. */
void spool_close(struct spool *spool, int64_t now, spool_finished_fn *done, void *context);

/* Its texts are borrowed from the spool. */
struct spool_status spool_status(const struct spool *spool);

/* Whether there is nothing that a tick would move on. */
static inline bool spool_idle(const struct spool *spool) {
    return !spool->open && disk_idle(&spool->disk) && unwritten_empty(&spool->unreported);
}
