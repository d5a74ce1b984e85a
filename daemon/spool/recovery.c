#include "daemon/spool/recovery.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "lib/store/repair.h"

int64_t recovery_finish(const char *path, int folder_fd, const nt_spool_entry *entry) {
    int64_t modified = entry->files[NT_SPOOL_PART].modified;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                               {modified / NT_SECOND, modified % NT_SECOND}};
    char part[NT_SPOOL_NAME_SIZE];
    char name[NT_SPOOL_NAME_SIZE];
    nt_repair repair;
    nt_error error;

    nt_spool_name(&entry->stem, NT_SPOOL_PART, part);
    nt_spool_name(&entry->stem, NT_SPOOL_TRACE, name);

    int r = nt_repair_in_place(folder_fd, part, &repair, &error);
    if (r == 0 && !repair.events) {
        unlinkat(folder_fd, part, 0);
        return 0;
    }
    /* Retention and snapshots go by when it was last written to, not by when it was mended. */
    if (r == 0)
        utimensat(folder_fd, part, times, AT_SYMLINK_NOFOLLOW);
    if (r == 0 && (renameat(folder_fd, part, folder_fd, name) < 0 || fsync(folder_fd) < 0))
        r = nt_fail_errno(&error, -errno, "cannot rename it");
    if (r < 0) {
        log_warning("%s/%s was left unfinished, and stays so: %s", path, part, error.message);
        return 0;
    }
    log_info("recovered %s with %" PRIu64 " events, which an earlier daemon left unfinished", name,
             repair.events);
    return repair.last_utc;
}
