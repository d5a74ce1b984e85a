/* What each format implements, and what they share. A new one is a file and a row in export.c. */
#pragma once

#include "lib/analysis/stacks.h"
#include "lib/export/export.h"
#include "lib/export/roster.h"

/* The names of what the timelines add to the events. */
#define NT_EXPORT_GC_PAUSE "GC pause"
#define NT_EXPORT_LOCK_WAIT "Lock wait"
#define NT_EXPORT_LOSS "Lost events"

/* The first member of each format's own state. */
struct nt_export {
    const struct nt_exporter *exporter;
    nt_export_options options;
    nt_export_counts counts;
    nt_roster roster;
    nt_stacks stacks;
    nt_buf out;  /* written whenever it has grown large, and at the end */
    nt_buf text; /* scratch */
    bool begun;
    nt_clock origin;         /* where the trace or the selection starts, and not before 1970 */
    int64_t end;             /* the latest time so far */
    const nt_record *record; /* the one being taken */
};

/* Those that return -ENOMEM need not fill in the error. Any may be NULL. */
typedef struct nt_exporter {
    size_t size;         /* of the state, which starts out zeroed */
    size_t process_size; /* of the roster's entries, where the format extends them */
    size_t thread_size;
    /* Ahead of the first record, and so not at all if there is none. */
    int (*begin)(nt_export *export, const nt_record *first, nt_error *error);
    int (*take)(nt_export *export, const nt_record *record, nt_error *error);
    /* The kinds of happening to notice, each after `take` has had the record that completes it. */
    unsigned wanted;
    int (*notice)(nt_export *export, nt_roster_thread *thread, const nt_happening *happening);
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

/* Writes `out` if it has grown large. */
int nt_export_relieve(nt_export *export, nt_error *error);

/* Empties `text`, and returns what it held, which is valid until the next write to it. */
static inline nt_span nt_export_take_text(nt_export *export) {
    nt_span text = nt_buf_span(&export->text);

    export->out.failed |= export->text.failed;
    nt_buf_clear(&export->text);
    return text;
}

/* For formats whose times have no sign. What came earlier is at the origin. */
static inline uint64_t nt_export_elapsed(const nt_export *export, int64_t time) {
    return time > export->origin.time ? (uint64_t)(time - export->origin.time) : 0;
}
