#include "lib/store/names.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/macros.h"

#define HEAP_MARK ".heap"
#define STAMP_LENGTH (sizeof("-20261225T031200Z") - 1)

/* A name made under a clock that is wildly wrong must still parse. */
#define LATEST_TIME (NT_TIME_MAX - 366 * NT_DAY)

static const char *const suffixes[NT_SPOOL_KINDS] = {
    [NT_SPOOL_PART] = ".nettrace.part",
    [NT_SPOOL_TRACE] = ".nettrace",
    [NT_SPOOL_COMPRESSED] = ".nettrace.zst",
    [NT_SPOOL_SUMMARY] = ".summary.jsonl",
    [NT_SPOOL_PIN] = ".pin",
    [NT_SPOOL_DIGEST] = ".digest",
};

/* A leading dot would hide the file, and a leading dash would read as an option. */
static bool safe_in_host(char c, size_t position) {
    if (c == '.' || c == '-')
        return position > 0;
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

nt_stem nt_stem_make(const char *host, int64_t utc, uint64_t sequence) {
    nt_stem stem = {.opened = NT_MIN(NT_MAX(utc, 0), LATEST_TIME), .sequence = sequence};

    stem.opened -= stem.opened % NT_SECOND;
    snprintf(stem.host, sizeof(stem.host), "%s", *host ? host : "unknown");
    for (size_t i = 0; stem.host[i]; i++)
        if (!safe_in_host(stem.host[i], i))
            stem.host[i] = '_';
    return stem;
}

int nt_stem_compare(const nt_stem *a, const nt_stem *b) {
    if (a->sequence != b->sequence)
        return a->sequence < b->sequence ? -1 : 1;
    if (a->opened != b->opened)
        return a->opened < b->opened ? -1 : 1;
    return a->heap != b->heap ? a->heap - b->heap : strcmp(a->host, b->host);
}

static char *compose(const nt_stem *stem, const char *suffix, char out[NT_SPOOL_NAME_SIZE]) {
    nt_date date = nt_date_from_utc(stem->opened);
    int length =
        snprintf(out, NT_SPOOL_NAME_SIZE, "%s-%04d%02d%02dT%02d%02d%02dZ-%06" PRIu64 "%s%s",
                 stem->host, date.year, date.month, date.day, date.hour, date.minute, date.second,
                 stem->sequence, stem->heap ? HEAP_MARK : "", suffix);

    assert(length < NT_SPOOL_NAME_SIZE);
    (void)length;
    return out;
}

char *nt_stem_text(const nt_stem *stem, char out[NT_SPOOL_NAME_SIZE]) {
    return compose(stem, "", out);
}

char *nt_spool_name(const nt_stem *stem, nt_spool_kind kind, char out[NT_SPOOL_NAME_SIZE]) {
    return compose(stem, suffixes[kind], out);
}

/* Whatever is not a digit gives a number that does not compose to the same text again. */
static int digits(const char *text, size_t count) {
    int value = 0;

    for (size_t i = 0; i < count; i++)
        value = value * 10 + (text[i] >= '0' && text[i] <= '9' ? text[i] - '0' : 0);
    return value;
}

bool nt_stem_parse(const char *text, nt_stem *stem) {
    const char *dash = strrchr(text, '-');
    char host[NT_HOST_SIZE];
    char again[NT_SPOOL_NAME_SIZE];
    int64_t opened;

    if (!dash || (size_t)(dash - text) <= STAMP_LENGTH)
        return false;

    const char *stamp = dash - STAMP_LENGTH;
    nt_date date = {.year = digits(stamp + 1, 4),
                    .month = digits(stamp + 5, 2),
                    .day = digits(stamp + 7, 2),
                    .hour = digits(stamp + 10, 2),
                    .minute = digits(stamp + 12, 2),
                    .second = digits(stamp + 14, 2)};
    if (stamp - text >= NT_HOST_SIZE || !nt_date_to_utc(&date, &opened))
        return false;
    snprintf(host, sizeof(host), "%.*s", (int)(stamp - text), text);
    *stem = nt_stem_make(host, opened, strtoull(dash + 1, NULL, 10));
    stem->heap = strstr(dash, HEAP_MARK) != NULL;
    return strcmp(nt_stem_text(stem, again), text) == 0;
}

const char *nt_spool_suffix(nt_spool_kind kind) {
    return suffixes[kind];
}

size_t nt_spool_split(const char *name, nt_spool_kind *kind) {
    size_t length = strlen(name);

    for (nt_spool_kind each = 0; each < NT_SPOOL_KINDS && length < NT_SPOOL_NAME_SIZE; each++) {
        size_t suffix = strlen(suffixes[each]);

        if (length > suffix && strcmp(name + length - suffix, suffixes[each]) == 0) {
            *kind = each;
            return length - suffix;
        }
    }
    return 0;
}

bool nt_spool_parse(const char *name, nt_stem *stem, nt_spool_kind *kind) {
    char text[NT_SPOOL_NAME_SIZE];

    snprintf(text, sizeof(text), "%.*s", (int)nt_spool_split(name, kind), name);
    return nt_stem_parse(text, stem);
}

/* Each kind has a prefix of its own, so that a bucket's lifecycle rules can tell them apart. */
char *nt_spool_key(const nt_stem *stem, nt_spool_kind kind, const char *machine_id,
                   char out[NT_SPOOL_KEY_SIZE]) {
    bool summary = kind == NT_SPOOL_SUMMARY;
    const char *traces = stem->heap ? "heaps" : "traces";
    nt_date date = nt_date_from_utc(stem->opened);
    char name[NT_SPOOL_NAME_SIZE];

    assert(kind <= NT_SPOOL_SUMMARY);
    nt_spool_name(stem, summary ? NT_SPOOL_SUMMARY : NT_SPOOL_TRACE, name);
    snprintf(out, NT_SPOOL_KEY_SIZE, "%s/date=%04d-%02d-%02d/host=%s/machine=%.32s/%s.zst",
             summary ? "summaries" : traces, date.year, date.month, date.day, stem->host,
             machine_id, name);
    return out;
}
