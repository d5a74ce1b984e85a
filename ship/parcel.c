#include "ship/parcel.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/store/compress.h"
#include "lib/store/file.h"
#include "lib/store/machine-id.h"
#include "lib/store/receipts.h"
#include "ship/rows.h"

#define OUTBOX_MODE 0700

typedef struct staging {
    ship_link *link;
    int fd;
    bool failed;
} staging;

int ship_outbox_clear(const char *path, nt_error *error) {
    DIR *folder = mkdir(path, OUTBOX_MODE) == 0 || errno == EEXIST ? opendir(path) : NULL;

    if (!folder)
        return nt_fail_errno(error, -errno, "cannot use %s", path);
    for (const struct dirent *file; (file = readdir(folder));)
        unlinkat(dirfd(folder), file->d_name, 0);
    closedir(folder);
    return 0;
}

void ship_parcel_deinit(ship_parcel *parcel) {
    nt_file_close(&parcel->fd);
    if (parcel->staged)
        unlink(parcel->path);
}

/* Through a link, whoever can write to the spool could have the shipper send its own secrets. */
static int open_in_spool(int spool_fd, const nt_stem *stem, nt_spool_kind kind) {
    char name[NT_SPOOL_NAME_SIZE];

    return nt_file_open(spool_fd, nt_spool_name(stem, kind, name), O_NOFOLLOW);
}

/* The summary names the trace's key, so its machine id wins over that of the shipper's host. */
static void find_key(ship_parcel *parcel, int spool_fd, const nt_stem *stem, nt_spool_kind kind) {
    char machine_id[NT_MACHINE_ID_SIZE];
    NT_CLEANUP(nt_file_close) int summary = open_in_spool(spool_fd, stem, NT_SPOOL_SUMMARY);

    nt_machine_id_read(machine_id);
    if (summary >= 0)
        ship_rows_machine_id(summary, machine_id);
    nt_spool_key(stem, kind, machine_id, parcel->key);
}

static int write_staged(void *context, const void *data, size_t size) {
    staging *copy = context;
    int r = copy->link->wait(copy->link, 0) ? nt_file_write(copy->fd, data, size) : -ECANCELED;

    copy->failed = r < 0;
    return r;
}

/* The copy gets its name last: a command left over from a killed shipper may still open that. */
static ship_outcome stage(ship_parcel *parcel, ship_link *link, const char *outbox) {
    char draft[PATH_MAX + sizeof("/draft")];
    staging copy = {.link = link};

    snprintf(draft, sizeof(draft), "%s/draft", outbox);
    copy.fd = open(draft, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, NT_FILE_MODE);
    if (copy.fd < 0) {
        nt_fail_errno(&link->error, -errno, "cannot create %s", draft);
        return SHIP_FAILED;
    }

    int r = nt_compress(parcel->fd, (nt_sink){write_staged, &copy}, &link->error);
    bool unreadable = r == -EIO && !copy.failed;
    nt_file_close(&parcel->fd);
    parcel->fd = copy.fd;
    snprintf(parcel->path, sizeof(parcel->path), "%s%s", outbox, strrchr(parcel->key, '/'));
    if (r >= 0 && (lseek(copy.fd, 0, SEEK_SET) < 0 || rename(draft, parcel->path) < 0))
        r = nt_fail_errno(&link->error, -errno, "cannot finish %s", draft);
    if (r < 0) {
        unlink(draft);
        return unreadable ? SHIP_REJECTED : SHIP_FAILED;
    }
    parcel->staged = true;
    return SHIP_DELIVERED;
}

ship_outcome ship_parcel_pack(ship_parcel *parcel, ship_link *link, const ship_folders *folders,
                              const nt_stem *stem, unsigned part, bool compressed) {
    nt_spool_kind kind = part == NT_PART_SUMMARY ? NT_SPOOL_SUMMARY : NT_SPOOL_TRACE;
    char name[NT_SPOOL_NAME_SIZE];
    ship_outcome outcome = SHIP_DELIVERED;

    *parcel = (ship_parcel){.fd = -1};
    find_key(parcel, folders->spool_fd, stem, kind);
    parcel->fd = open_in_spool(folders->spool_fd, stem, kind);
    if (parcel->fd == -ENOENT && kind == NT_SPOOL_TRACE) {
        kind = NT_SPOOL_COMPRESSED;
        parcel->fd = open_in_spool(folders->spool_fd, stem, kind);
    }
    snprintf(parcel->path, sizeof(parcel->path), "%s/%s", folders->spool,
             nt_spool_name(stem, kind, name));
    if (parcel->fd < 0) {
        nt_fail_errno(&link->error, parcel->fd, "cannot open %s", parcel->path);
        return parcel->fd == -ENOENT ? SHIP_VANISHED : SHIP_REJECTED;
    }
    if (compressed && kind != NT_SPOOL_COMPRESSED)
        outcome = stage(parcel, link, folders->outbox);

    struct stat status;
    if (outcome == SHIP_DELIVERED && fstat(parcel->fd, &status) < 0) {
        nt_fail_errno(&link->error, -errno, "cannot read %s", parcel->path);
        return SHIP_FAILED;
    }
    if (outcome == SHIP_DELIVERED)
        parcel->size = (uint64_t)status.st_size;
    return outcome;
}
