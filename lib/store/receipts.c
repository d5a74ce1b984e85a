#include "lib/store/receipts.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "lib/store/file.h"

#define MAGIC "nettrace-receipts"
#define FORMAT_VERSION "1"
#define SUFFIX ".receipts"
#define LINE_SIZE_MAX 512
#define FILE_SIZE_MAX (16 * NT_MIB)

/* Keeps sums and differences of the figures from overflowing. */
#define FIGURE_MAX (INT64_MAX / 2)

static const struct figure {
    const char *name;
    size_t offset;
} figures[] = {
    {"target", offsetof(nt_receipts, target)},
    {"updated", offsetof(nt_receipts, status.updated)},
    {"backlog_files", offsetof(nt_receipts, status.backlog_files)},
    {"backlog_bytes", offsetof(nt_receipts, status.backlog_bytes)},
    {"backlog_oldest", offsetof(nt_receipts, status.backlog_oldest)},
    {"shipped_files", offsetof(nt_receipts, status.shipped_files)},
    {"shipped_bytes", offsetof(nt_receipts, status.shipped_bytes)},
    {"failures", offsetof(nt_receipts, status.failures)},
    {"failures_in_a_row", offsetof(nt_receipts, status.failures_in_a_row)},
    {"last_success", offsetof(nt_receipts, status.last_success)},
    {"last_failure", offsetof(nt_receipts, status.last_failure)},
};

static const char *const part_names[] = {
    [NT_PART_SUMMARY] = "summary",
    [NT_PART_TRACE] = "trace",
    [NT_PART_SUMMARY | NT_PART_TRACE] = "both",
};

void nt_receipts_deinit(nt_receipts *receipts) {
    free(receipts->stems.items);
    *receipts = (nt_receipts){0};
}

/* Sets `index` to where `stem` is, or would go. */
static bool locate(const nt_receipts *receipts, const nt_stem *stem, size_t *index) {
    size_t low = 0;

    for (size_t high = receipts->stems.count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (nt_stem_compare(&receipts->stems.items[middle].stem, stem) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *index = low;
    return low < receipts->stems.count &&
           nt_stem_compare(&receipts->stems.items[low].stem, stem) == 0;
}

unsigned nt_receipts_held(const nt_receipts *receipts, const nt_stem *stem) {
    size_t index;

    return locate(receipts, stem, &index) ? receipts->stems.items[index].parts : 0;
}

unsigned nt_receipts_owed(const nt_receipts *receipts, unsigned takes,
                          const nt_spool_entry *entry) {
    unsigned wanted = 0;

    if (!nt_spool_finished(entry))
        return 0;
    if ((takes & NT_TAKES_SUMMARIES) && entry->files[NT_SPOOL_SUMMARY].exists)
        wanted |= NT_PART_SUMMARY;
    if ((takes & (entry->stem.heap ? NT_TAKES_HEAPS : NT_TAKES_TRACES)) ||
        ((takes & NT_TAKES_SNAPSHOTS) && entry->files[NT_SPOOL_PIN].exists))
        wanted |= NT_PART_TRACE;
    return wanted & ~nt_receipts_held(receipts, &entry->stem);
}

static void count_file(nt_ship_status *status, const nt_spool_file *file) {
    int64_t finished = NT_MAX(file->modified, 1);

    status->backlog_files++;
    status->backlog_bytes += (int64_t)file->size;
    if (!status->backlog_oldest || finished < status->backlog_oldest)
        status->backlog_oldest = finished;
}

void nt_receipts_count_backlog(nt_receipts *receipts, unsigned takes,
                               const nt_spool_listing *listing) {
    nt_ship_status *status = &receipts->status;

    status->backlog_files = status->backlog_bytes = status->backlog_oldest = 0;
    for (size_t i = 0; i < listing->count; i++) {
        const nt_spool_file *files = listing->items[i].files;
        unsigned owed = nt_receipts_owed(receipts, takes, &listing->items[i]);

        if (owed & NT_PART_SUMMARY)
            count_file(status, &files[NT_SPOOL_SUMMARY]);
        if (owed & NT_PART_TRACE)
            count_file(status,
                       &files[files[NT_SPOOL_TRACE].exists ? NT_SPOOL_TRACE : NT_SPOOL_COMPRESSED]);
    }
}

int nt_receipts_add(nt_receipts *receipts, const nt_stem *stem, unsigned parts) {
    size_t index;

    if (!locate(receipts, stem, &index)) {
        if (receipts->stems.count >= NT_RECEIPTS_STEMS_MAX)
            return -E2BIG;
        if (!NT_ARRAY_RESERVE(&receipts->stems, receipts->stems.count + 1))
            return -ENOMEM;

        nt_receipt *at = &receipts->stems.items[index];
        memmove(at + 1, at, (receipts->stems.count++ - index) * sizeof(*at));
        *at = (nt_receipt){.stem = *stem};
    }
    receipts->stems.items[index].parts |= parts;
    return 0;
}

/* A listing can miss a trace that is renamed meanwhile, so each absence is checked again. */
void nt_receipts_prune(nt_receipts *receipts, const nt_spool_listing *listing, int spool_fd) {
    size_t kept = 0;

    for (size_t i = 0; i < receipts->stems.count; i++) {
        nt_spool_entry entry = {.stem = receipts->stems.items[i].stem};

        if (nt_spool_find(listing, &entry.stem) || nt_spool_probe(spool_fd, &entry) != 0)
            receipts->stems.items[kept++] = receipts->stems.items[i];
    }
    receipts->stems.count = kept;
}

void nt_receipts_set_error(nt_receipts *receipts, const char *message) {
    char *text = receipts->status.last_error;

    snprintf(text, sizeof(receipts->status.last_error), "%s", message);
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || (unsigned char)*text > '~')
            *text = '?';
}

void nt_receipts_format(const nt_receipts *receipts, nt_buf *out) {
    nt_buf_put_text(out, MAGIC " " FORMAT_VERSION "\n");
    for (size_t i = 0; i < NT_COUNT(figures); i++) {
        int64_t value;

        memcpy(&value, (const char *)receipts + figures[i].offset, sizeof(value));
        nt_buf_printf(out, "%s %" PRId64 "\n", figures[i].name,
                      NT_MIN(NT_MAX(value, 0), FIGURE_MAX));
    }
    nt_buf_printf(out, "last_error %s\n", receipts->status.last_error);
    for (size_t i = 0; i < receipts->stems.count; i++) {
        const nt_receipt *receipt = &receipts->stems.items[i];
        char stem[NT_SPOOL_NAME_SIZE];

        nt_buf_printf(out, "%s %s\n", part_names[receipt->parts],
                      nt_stem_text(&receipt->stem, stem));
    }
}

int nt_receipts_save(const nt_receipts *receipts, int directory_fd, const char *name,
                     nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};

    nt_receipts_format(receipts, &text);
    nt_buf_printf(&file, "%s" SUFFIX, name);

    const char *file_name = nt_buf_text(&file);
    if (text.failed || file.failed)
        return nt_fail_memory(error);
    int r = nt_file_replace(directory_fd, file_name, nt_buf_span(&text));
    return r < 0 ? nt_fail_errno(error, r, "cannot write %s", file_name) : 0;
}

static int parse_line(nt_receipts *receipts, const char *word, const char *value) {
    for (unsigned parts = 1; parts < NT_COUNT(part_names); parts++) {
        size_t count = receipts->stems.count;
        nt_stem stem;

        if (strcmp(word, part_names[parts]) != 0)
            continue;
        /* The order is required, because inserting in another one would take quadratic time. */
        if (!nt_stem_parse(value, &stem) ||
            (count && nt_stem_compare(&receipts->stems.items[count - 1].stem, &stem) >= 0))
            return -EBADMSG;
        return nt_receipts_add(receipts, &stem, parts);
    }
    for (size_t i = 0; i < NT_COUNT(figures); i++) {
        char *end;

        if (strcmp(word, figures[i].name) != 0)
            continue;

        int64_t number = strtoll(value, &end, 10);
        if (end == value || *end || number < 0 || number > FIGURE_MAX)
            return -EBADMSG;
        memcpy((char *)receipts + figures[i].offset, &number, sizeof(number));
    }
    if (strcmp(word, "last_error") == 0)
        nt_receipts_set_error(receipts, value);

    /* Other words may be added without a new version. */
    return 0;
}

/* Copies the next line and ends it after its first word. Returns the rest, or NULL if malformed. */
static const char *take_line(nt_cursor *cursor, char line[LINE_SIZE_MAX]) {
    const uint8_t *end = memchr(cursor->at, '\n', NT_MIN(nt_cursor_left(cursor), LINE_SIZE_MAX));

    if (!end)
        return NULL;

    size_t length = (size_t)(end - cursor->at);
    nt_cursor_copy(cursor, line, length + 1);
    line[length] = '\0';

    char *space = strchr(line, ' ');
    if (!space)
        return NULL;
    *space = '\0';
    return space + 1;
}

static int parse_lines(nt_receipts *receipts, nt_cursor cursor, nt_error *error) {
    char word[LINE_SIZE_MAX];
    const char *value = take_line(&cursor, word);

    if (!value || strcmp(word, MAGIC) != 0)
        return nt_fail(error, -EBADMSG, "these are not receipts");
    if (strcmp(value, FORMAT_VERSION) != 0)
        return nt_fail(error, -EPROTONOSUPPORT, "the receipts are not of version " FORMAT_VERSION);
    for (size_t number = 2; nt_cursor_left(&cursor); number++) {
        value = take_line(&cursor, word);

        int r = value ? parse_line(receipts, word, value) : -EBADMSG;
        if (r == -ENOMEM)
            return nt_fail_memory(error);
        if (r == -E2BIG)
            return nt_fail(error, r, "more than %d receipts", NT_RECEIPTS_STEMS_MAX);
        if (r < 0)
            return nt_fail(error, r, "line %zu is damaged", number);
    }
    return 0;
}

int nt_receipts_parse(nt_receipts *receipts, nt_span text, nt_error *error) {
    nt_receipts_deinit(receipts);

    int r = parse_lines(receipts, nt_cursor_over(text.data, text.size), error);
    if (r < 0)
        nt_receipts_deinit(receipts);
    return r;
}

int nt_receipts_load(nt_receipts *receipts, const char *directory, const char *name,
                     nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    NT_CLEANUP(nt_file_close) int fd = -ENAMETOOLONG;
    char path[PATH_MAX];

    nt_receipts_deinit(receipts);
    if (snprintf(path, sizeof(path), "%s/%s" SUFFIX, directory, name) < (int)sizeof(path))
        fd = nt_file_open(AT_FDCWD, path, O_NOFOLLOW);
    if (fd == -EINVAL || fd == -ELOOP)
        return nt_fail(error, -EBADMSG, "%s is not a regular file", path);

    int r = fd < 0 ? fd : nt_file_read_all(fd, FILE_SIZE_MAX, &text);
    if (r == -E2BIG)
        return nt_fail(error, r, "%s is larger than %zu MiB", path, FILE_SIZE_MAX / NT_MIB);
    if (r < 0)
        return nt_fail_errno(error, r, "cannot read %s", path);
    r = nt_receipts_parse(receipts, nt_buf_span(&text), error);
    return r < 0 ? nt_error_prefix(error, r, "%s", path) : 0;
}
