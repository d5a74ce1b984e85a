/*
 * The names of the files in a spool folder, and a listing of it. All files of one trace share a
 * stem, HOST-20261225T031200Z-000042: the host, the time at which it was opened, and its sequence
 * number. The suffix says what each is.
 *
 * The daemon changes the folder while others read it. It writes the summary before it gives a trace
 * its finished name, unless the disk has no room for it then; makes X.nettrace.zst before it
 * removes X.nettrace; may pin a trace long after it was finished; and deletes at any time. A
 * listing is therefore only a hint: expect -ENOENT.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/array.h"
#include "lib/base/error.h"

#define NT_HOST_SIZE 65
#define NT_MACHINE_ID_SIZE 33
#define NT_SPOOL_NAME_SIZE 128
#define NT_SPOOL_KEY_SIZE 288

/* Lists the host names under which daemons have written to the folder. */
#define NT_SPOOL_HOSTS_FILE ".hosts"

/* The three forms of a trace come first, in the order of its life. */
typedef enum nt_spool_kind {
    NT_SPOOL_PART,       /* .nettrace.part: still being written */
    NT_SPOOL_TRACE,      /* .nettrace */
    NT_SPOOL_COMPRESSED, /* .nettrace.zst */
    NT_SPOOL_SUMMARY,    /* .summary.jsonl */
    NT_SPOOL_PIN,        /* .pin: a snapshot holds the trace */
    NT_SPOOL_KINDS,
} nt_spool_kind;

typedef struct nt_stem {
    char host[NT_HOST_SIZE];
    int64_t opened; /* UTC, in whole seconds */
    uint64_t sequence;
} nt_stem;

typedef struct nt_spool_file {
    bool exists;
    uint64_t size;
    int64_t modified; /* UTC */
} nt_spool_file;

typedef struct nt_spool_entry {
    nt_stem stem;
    nt_spool_file files[NT_SPOOL_KINDS];
} nt_spool_entry;

/* Ordered by nt_stem_compare(). A zeroed listing is empty and ready. */
typedef NT_ARRAY(nt_spool_entry) nt_spool_listing;

/* Makes any host name safe in a file name, a key and an argument: others than A-Za-z0-9.- are _. */
nt_stem nt_stem_make(const char *host, int64_t utc, uint64_t sequence);

/* By sequence number; the time and the host only break ties. */
int nt_stem_compare(const nt_stem *a, const nt_stem *b);

/* Each returns `out`. */
char *nt_stem_text(const nt_stem *stem, char out[NT_SPOOL_NAME_SIZE]);
char *nt_spool_name(const nt_stem *stem, nt_spool_kind kind, char out[NT_SPOOL_NAME_SIZE]);

/* Each accepts exactly the text that its counterpart above can produce. */
bool nt_stem_parse(const char *text, nt_stem *stem);
bool nt_spool_parse(const char *name, nt_stem *stem, nt_spool_kind *kind);

/*
 * Where a trace or its summary goes below a destination's prefix, always compressed. Returns `out`.
 *
 *     traces/date=2026-12-25/host=HOST/machine=ID/STEM.nettrace.zst
 *     summaries/date=2026-12-25/host=HOST/machine=ID/STEM.summary.jsonl.zst
 */
char *nt_spool_key(const nt_stem *stem, nt_spool_kind kind, const char *machine_id,
                   char out[NT_SPOOL_KEY_SIZE]);

/* Whether `text` is 32 lowercase hexadecimal digits. */
bool nt_machine_id_valid(const char *text);

/* This host's id from /etc/machine-id or D-Bus's copy, or 32 zeros if it has none. */
void nt_machine_id_read(char out[NT_MACHINE_ID_SIZE]);

/* Replaces the contents of `listing`. Only regular files with a spool name count. */
int nt_spool_list(const char *directory, nt_spool_listing *listing, nt_error *error);
void nt_spool_listing_deinit(nt_spool_listing *listing);

/* The entry of `stem`, or NULL. */
nt_spool_entry *nt_spool_find(const nt_spool_listing *listing, const nt_stem *stem);

/* Looks again at the files of `entry->stem`. Returns how many exist. */
int nt_spool_probe(int directory_fd, nt_spool_entry *entry);

/*
 * Opens the trace of `stem` for reading, in whichever form it has by now, from `*kind` on: pass
 * NT_SPOOL_TRACE for finished traces only. Returns the descriptor, and the form in `*kind`.
 */
int nt_spool_open_trace(int directory_fd, const nt_stem *stem, nt_spool_kind *kind);

static inline bool nt_spool_finished(const nt_spool_entry *entry) {
    return entry->files[NT_SPOOL_TRACE].exists || entry->files[NT_SPOOL_COMPRESSED].exists;
}

/* The size of all of the entry's files together. */
uint64_t nt_spool_bytes(const nt_spool_entry *entry);
