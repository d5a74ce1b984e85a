/* What each format implements, and what they share. A new one is a file and a row in formats.c. */
#pragma once

#include "lib/analysis/stacks.h"
#include "lib/export/export-ids.h"
#include "lib/export/export.h"

/* The names of what the timelines add to the events. */
#define NT_EXPORT_GC_PAUSE "GC pause"
#define NT_EXPORT_LOCK_WAIT "Lock wait"
#define NT_EXPORT_LOSS "Lost events"
#define NT_EXPORT_UNFINISHED "Unfinished"

/* This is the first member of each format's own state. */
struct nt_export {
    const struct nt_exporter *exporter;
    nt_export_options options;
    nt_analysis analysis;
    nt_subscriber subscriber;
    nt_export_counts counts;
    nt_export_ids ids;
    nt_stacks stacks;
    nt_buf out;  /* It is written whenever it has grown large, and at the end. */
    nt_buf text; /* A name is put together here, and taken at once. */
    bool begun;
    nt_clock origin; /* The trace or the selection starts here, but not before 1970. */
    int64_t end;     /* This is the latest time so far. */
};

/* Any hook may be NULL. A hook that returns -ENOMEM need not fill in the error. */
typedef struct nt_exporter {
    size_t size;         /* The format's state has this size, and starts zeroed. */
    size_t process_size; /* Set these two to extend the entries of export-ids.h. */
    size_t thread_size;
    /* This is called ahead of the first record, and so not at all if there is none. */
    int (*begin)(nt_export *export, const nt_record *first, nt_error *error);
    int (*take)(nt_export *export, const nt_record *record, nt_error *error);
    /* These kinds of derived event are noticed, each after `take` has had its last record. */
    unsigned wanted;
    int (*notice)(nt_export *export, nt_export_thread *thread, const nt_derived *derived);
    int (*finish)(nt_export *export, nt_error *error);
    void (*deinit)(nt_export *export);
} nt_exporter;

extern const nt_exporter nt_exporter_chromium;
extern const nt_exporter nt_exporter_ctf;
extern const nt_exporter nt_exporter_folded;
extern const nt_exporter nt_exporter_heph;
extern const nt_exporter nt_exporter_pprof;
extern const nt_exporter nt_exporter_speedscope;
extern const nt_exporter nt_exporter_v5;

/* Writes `bytes` to a file of the folder, or for NULL to the one output, and clears it. */
int nt_export_write(nt_export *export, const char *file, nt_buf *bytes, nt_error *error);

/* Writes `out` once it is worth a write. Fails also if `out` has failed. */
int nt_export_write_if_large(nt_export *export, nt_error *error);

/* Empties `text`, and returns what it held, which is valid until the next write to it. */
static inline nt_span nt_export_take_text(nt_export *export) {
    nt_span text = nt_buf_span(&export->text);

    export->out.failed |= export->text.failed;
    nt_buf_clear(&export->text);
    return text;
}

/* Returns the time since the origin, or zero for an earlier one, for formats with no sign. */
static inline uint64_t nt_export_elapsed(const nt_export *export, int64_t time) {
    return time > export->origin.time ? (uint64_t)(time - export->origin.time) : 0;
}
