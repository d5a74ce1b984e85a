/*
 * The names of the files in a spool folder. All files of one trace share a stem,
 * HOST-20261225T031200Z-000042: the host, the time at which it was opened, and its sequence number.
 * The suffix says what each is.
 *
 * The stem of a heap snapshot ends in ".heap". It takes no number of its own but repeats that of
 * the latest trace, so that the traces' numbers have no gap and all files sort by age.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NT_HOST_SIZE 65
#define NT_SPOOL_NAME_SIZE 128
#define NT_SPOOL_KEY_SIZE 288

/* This file lists the host names under which daemons have written to the folder. */
#define NT_SPOOL_HOSTS_FILE ".hosts"

/* The three forms of a trace come first, in the order of its life. */
typedef enum nt_spool_kind {
    NT_SPOOL_PART,       /* A .nettrace.part is still being written. */
    NT_SPOOL_TRACE,      /* A .nettrace is finished. */
    NT_SPOOL_COMPRESSED, /* A .nettrace.zst is finished and compressed. */
    NT_SPOOL_SUMMARY,    /* A .summary.jsonl has the trace's figures. */
    NT_SPOOL_PIN,        /* A .pin says that a snapshot holds the trace. */
    NT_SPOOL_DIGEST,     /* A .digest lets `explain` leave the trace unread. */
    NT_SPOOL_KINDS,
} nt_spool_kind;

typedef struct nt_stem {
    char host[NT_HOST_SIZE];
    bool heap;
    int64_t opened; /* This is UTC, rounded down to a second. */
    uint64_t sequence;
} nt_stem;

/*
 * Makes any host name safe in a file name, a key and an argument, by turning each character other
 * than A-Z, a-z, 0-9, the dot and the dash into an underscore.
 */
nt_stem nt_stem_make(const char *host, int64_t utc, uint64_t sequence);

/* Orders by sequence number. The rest only breaks ties. */
int nt_stem_compare(const nt_stem *a, const nt_stem *b);

/* Each returns `out`. */
char *nt_stem_text(const nt_stem *stem, char out[NT_SPOOL_NAME_SIZE]);
char *nt_spool_name(const nt_stem *stem, nt_spool_kind kind, char out[NT_SPOOL_NAME_SIZE]);

/* Each accepts exactly the text that its counterpart above can produce. */
bool nt_stem_parse(const char *text, nt_stem *stem);
bool nt_spool_parse(const char *name, nt_stem *stem, nt_spool_kind *kind);

const char *nt_spool_suffix(nt_spool_kind kind);

/* Returns the length of what comes before the suffix, or zero if that cannot be a stem. */
size_t nt_spool_split(const char *name, nt_spool_kind *kind);

/*
 * Where a trace or its summary goes below a destination's prefix, always compressed. Returns `out`.
 *
 *     traces/date=2026-12-25/host=HOST/machine=ID/STEM.nettrace.zst
 *     summaries/date=2026-12-25/host=HOST/machine=ID/STEM.summary.jsonl.zst
 *     heaps/date=2026-12-25/host=HOST/machine=ID/STEM.nettrace.zst
 */
char *nt_spool_key(const nt_stem *stem, nt_spool_kind kind, const char *machine_id,
                   char out[NT_SPOOL_KEY_SIZE]);
