#include "daemon/spool/recovery.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/spool/resummary.h"
#include "lib/base/units.h"
#include "lib/store/file.h"
#include "lib/store/prescan.h"
#include "lib/store/repair.h"

/* Linux reports a failed write-back once, and then takes the pages for clean. So dirty them. */
static int write_again(int fd, uint64_t size) {
    uint8_t data[64 * NT_KIB];
    int r = ftruncate(fd, (off_t)size) < 0 ? -errno : 0;

    for (off_t offset = 0; r == 0;) {
        ssize_t got = pread(fd, data, sizeof(data), offset);

        if (got <= 0)
            return got < 0 ? -errno : 0;
        r = nt_file_write(fd, data, (size_t)got);
        offset += got;
    }
    return r;
}

/* Retention and snapshots go by when it was last written to, not by when it was mended. */
static int mend(int folder_fd, const char *part, const struct unfinished *unfinished,
                nt_repair *repair, nt_error *error) {
    NT_CLEANUP(nt_file_close) int fd = nt_file_open(folder_fd, part, O_RDWR | O_NOFOLLOW);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return nt_fail_errno(error, fd < 0 ? fd : -errno, "cannot open it");

    int r = unfinished->own ? write_again(fd, unfinished->size) : 0;
    if (r < 0)
        nt_fail_errno(error, r, "cannot write it");
    else
        r = nt_repair_in_place(folder_fd, part, repair, error);
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, status.st_mtim});
    return r;
}

/* Finds the form that the trace has by now, and its path. Returns false if it is gone. */
static bool locate(const char *path, int folder_fd, nt_spool_entry *entry, nt_spool_kind *kind,
                   char full[PATH_MAX]) {
    char name[NT_SPOOL_NAME_SIZE];

    nt_spool_probe(folder_fd, entry);
    for (*kind = NT_SPOOL_PART; *kind <= NT_SPOOL_COMPRESSED; ++*kind) {
        if (entry->files[*kind].exists) {
            snprintf(full, PATH_MAX, "%s/%s", path, nt_spool_name(&entry->stem, *kind, name));
            return true;
        }
    }
    return false;
}

int recovery_summarize(const char *path, int folder_fd, const nt_stem *stem) {
    NT_CLEANUP(nt_buf_deinit) nt_buf lines = {0};
    nt_spool_entry entry = {.stem = *stem};
    char name[NT_SPOOL_NAME_SIZE];
    char full[PATH_MAX];
    nt_spool_kind kind;
    nt_error error = {0};

    if (!locate(path, folder_fd, &entry, &kind, full) || entry.files[NT_SPOOL_SUMMARY].exists)
        return 0;
    nt_spool_name(stem, NT_SPOOL_SUMMARY, name);

    int r = resummary_make(full, stem, &lines, &error);
    if (r < 0 && r != -ENOMEM && r != -ENOENT) {
        log_warning("%s/%s is left out: %s", path, name, error.message);
        return 0;
    }
    return r >= 0 && lines.size ? nt_file_replace(folder_fd, name, nt_buf_span(&lines))
                                : NT_MIN(r, 0);
}

int recovery_finish(const char *path, int folder_fd, const struct unfinished *unfinished,
                    nt_error *error) {
    char part[NT_SPOOL_NAME_SIZE];
    char name[NT_SPOOL_NAME_SIZE];
    nt_repair repair = {0};

    nt_spool_name(&unfinished->stem, NT_SPOOL_PART, part);
    nt_spool_name(&unfinished->stem, NT_SPOOL_TRACE, name);

    int r = mend(folder_fd, part, unfinished, &repair, error);
    if (r < 0)
        return r;
    if (!repair.events)
        return unlinkat(folder_fd, part, 0) < 0 ? nt_fail_errno(error, -errno, "cannot remove it")
                                                : 0;
    /* The summary should precede the rename, but a trace without one is better than no trace. */
    if (unfinished->summarize)
        recovery_summarize(path, folder_fd, &unfinished->stem);
    if (renameat(folder_fd, part, folder_fd, name) < 0 || fsync(folder_fd) < 0)
        return nt_fail_errno(error, -errno, "cannot rename it");
    log_info("recovered %s with %" PRIu64 " %s, which %s left unfinished", name, repair.events,
             nt_plural(repair.events, "event", "events"),
             unfinished->own ? "the failing disk had" : "an earlier daemon");
    return 0;
}

/* The time of modification is later, since events wait for the hold-back to be written. */
int64_t recovery_last_event(const char *path, int folder_fd, nt_spool_entry *entry) {
    NT_CLEANUP(nt_prescan_deinit) nt_prescan prescan = {0};
    NT_CLEANUP(nt_input_deinit) nt_input input;
    char full[PATH_MAX] = "";
    nt_spool_kind kind;
    nt_error error;

    nt_input_init(&input, full);
    if (!locate(path, folder_fd, entry, &kind, full))
        return 0;
    if (nt_prescan_run(&prescan, &input, (nt_progress){0}, &error) < 0 || !prescan.certain)
        return entry->files[kind].modified;
    return nt_clock_to_utc(prescan.header.clock, prescan.last);
}
