/*
 * The spool folder and the file that is being written in it. Everything here blocks, and so runs
 * before the loop does or on the disk's thread. A lock on the folder keeps a second daemon out.
 */
#pragma once

#include "daemon/spool/recovery.h"
#include "lib/base/array.h"
#include "lib/base/buf.h"
#include "lib/store/names.h"

/* Holds the last sequence number, once retention has deleted the file that had it. */
#define FOLDER_SEQUENCE_FILE ".sequence"

struct folder {
    char *path;
    char *full_path; /* It is only for clients: we may have no right to pass its parents. */
    int fd;
    uint64_t last_sequence;                 /* The files at the start went up to this. */
    int64_t last_written;                   /* This is their last event's UTC, or zero. */
    bool was_left_open;                     /* One of them was never finished. */
    NT_ARRAY(struct unfinished) unfinished; /* The disk would not let us finish these. */
    NT_ARRAY(nt_stem) unsummarized;         /* These traces may still lack their summary. */

    int file_fd; /* It is -1 if no file is open. */
    nt_stem stem;
    uint64_t size;    /* This is always at the end of a block. */
    bool summary_due; /* The file is to have a summary, and has none yet. */
};

/* Makes the folder if need be. Needs folder_close() even after a failure. */
int folder_open(struct folder *folder, const char *path, nt_error *error);
void folder_close(struct folder *folder);

/* Checks that the folder can be written, and recovers .part files. Drop privileges first. */
int folder_prepare(struct folder *folder, bool summaries, nt_error *error);

int folder_begin_file(struct folder *folder, const nt_stem *stem, bool summary, nt_error *error);

/* `blocks` are whole. On failure none of them is kept, and the file is finished without them. */
int folder_append(struct folder *folder, nt_span blocks, nt_error *error);

/* Puts the summary beside the open file. Do it before finishing that: see lib/store/listing.h. */
int folder_write_summary(struct folder *folder, nt_span lines, nt_error *error);

/* Syncs the file, gives it its finished name and syncs that. Adds the end marker unless `ended`. */
int folder_finish_file(struct folder *folder, bool ended, nt_error *error);

/* Tries again to finish the .part files, oldest first, until one fails. */
void folder_retry_unfinished(struct folder *folder);

/* Does the same for missing summaries. It reads whole traces, so call it once the disk works. */
void folder_retry_summaries(struct folder *folder);

/* Keeps the numbering going, in the folder `fd`, when no file is left to show it. */
int folder_keep_sequence(int fd, uint64_t sequence);
