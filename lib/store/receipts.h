/*
 * What one destination has received, and how shipping to it goes. The shipper keeps one file,
 * NAME.receipts, for each [ship NAME] in its own folder, [output] receipts, and replaces it whole.
 * The daemon reads the files of the destinations in its configuration, to delete shipped traces
 * first and to report the backlog.
 *
 * The file is text. Its first line is "nettrace-receipts 1", and new kinds of line can come without
 * a new version. Then come "target" and each member of nt_ship_status, as a name and a value, with
 * times in nanoseconds since 1970. Last, "summary STEM", "trace STEM" or "both STEM" says what the
 * destination has of each stem that is still in the spool, in order of sequence.
 *
 * The shipper talks to the network, so its files are not trusted: the reader follows no link,
 * blocks on no FIFO, holds bounded memory, and lets only printable text through. False receipts can
 * change the order of deletion and the reported figures, and nothing else.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/store/listing.h"

#define NT_RECEIPTS_STEMS_MAX 100000

/* The shipper saves at least this often, so much older receipts mean that it is not running. */
#define NT_RECEIPTS_HEARTBEAT_SECONDS 60

/* An entry of the spool has these parts, which are bits. */
enum {
    NT_PART_SUMMARY = 1,
    NT_PART_TRACE = 2,
};

/* These bits say what a destination takes. */
enum {
    NT_TAKES_SUMMARIES = 1,
    NT_TAKES_SNAPSHOTS = 2, /* It takes the traces and heap snapshots that are pinned. */
    NT_TAKES_TRACES = 4,    /* It takes all traces, pinned or not. */
    NT_TAKES_HEAPS = 8,     /* It takes all heap snapshots. */
    NT_TAKES_ALL = 15,
};

/* Every figure is zero or more. Times are UTC, and zero for "never" or "none". */
typedef struct nt_ship_status {
    int64_t updated;
    int64_t backlog_files;  /* This many traces and summaries are still to be sent. */
    int64_t backlog_bytes;  /* They have this size in the spool. */
    int64_t backlog_oldest; /* The oldest of them was finished at this time. */
    int64_t shipped_files;  /* This and the next two only grow, also across restarts. */
    int64_t shipped_bytes;  /* This counts the bytes as they were sent. */
    int64_t failures;
    int64_t failures_in_a_row;
    int64_t last_success;
    int64_t last_failure;
    char last_error[400];
} nt_ship_status;

typedef struct nt_receipt {
    nt_stem stem;
    unsigned parts;
} nt_receipt;

/* Zeroed receipts are empty and ready. */
typedef struct nt_receipts {
    int64_t target; /* Receipts hold only for the address of which this is a digest. */
    nt_ship_status status;
    NT_ARRAY(nt_receipt) stems; /* They are ordered by nt_stem_compare(). */
} nt_receipts;

void nt_receipts_deinit(nt_receipts *receipts);

/* Returns the parts of `stem` that the destination has. */
unsigned nt_receipts_held(const nt_receipts *receipts, const nt_stem *stem);

/*
 * Returns the parts of `entry` that a destination which `takes` these wants and does not have. An
 * unfinished trace owes nothing yet, and a pin can make a shipped one owe again.
 */
unsigned nt_receipts_owed(const nt_receipts *receipts, unsigned takes, const nt_spool_entry *entry);

/* Sets the backlog in `receipts->status`. It needs no running shipper to be right. */
void nt_receipts_count_backlog(nt_receipts *receipts, unsigned takes,
                               const nt_spool_listing *listing);

/* Records `parts` as received. Fails with -E2BIG past NT_RECEIPTS_STEMS_MAX. */
int nt_receipts_add(nt_receipts *receipts, const nt_stem *stem, unsigned parts);

/* Forgets the stems that have no file in the spool any more. */
void nt_receipts_prune(nt_receipts *receipts, const nt_spool_listing *listing, int spool_fd);

void nt_receipts_set_error(nt_receipts *receipts, const char *message);

void nt_receipts_format(const nt_receipts *receipts, nt_buf *out);
int nt_receipts_save(const nt_receipts *receipts, int directory_fd, const char *name,
                     nt_error *error);

/*
 * Each replaces `receipts`, and leaves them empty on failure, which reads as "nothing is shipped".
 * -ENOENT means that the shipper has not run yet, and -EPROTONOSUPPORT that a later version wrote
 * them.
 */
int nt_receipts_parse(nt_receipts *receipts, nt_span text, nt_error *error);
int nt_receipts_load(nt_receipts *receipts, const char *directory, const char *name,
                     nt_error *error);
