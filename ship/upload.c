#include "ship/upload.h"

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

typedef struct outbox_copy {
    ship_destination *destination;
    int fd;
    bool failed;
} outbox_copy;

int ship_outbox_clear(const char *path, nt_error *error) {
    DIR *folder = mkdir(path, OUTBOX_MODE) == 0 || errno == EEXIST ? opendir(path) : NULL;

    if (!folder)
        return nt_fail_errno(error, -errno, "cannot use %s", path);
    for (const struct dirent *file; (file = readdir(folder));)
        unlinkat(dirfd(folder), file->d_name, 0);
    closedir(folder);
    return 0;
}

void ship_upload_deinit(ship_upload *upload) {
    nt_file_close(&upload->fd);
    if (upload->in_outbox)
        unlink(upload->path);
}

/* A symbolic link is refused: it would let whoever can write the spool have any secret sent. */
static int open_in_spool(int spool_fd, const nt_stem *stem, nt_spool_kind kind) {
    char name[NT_SPOOL_NAME_SIZE];

    return nt_file_open(spool_fd, nt_spool_name(stem, kind, name), O_NOFOLLOW);
}

/* The summary already states the trace's key, so the key takes the summary's machine id. */
static void find_key(ship_upload *upload, int spool_fd, const nt_stem *stem, nt_spool_kind kind) {
    char machine_id[NT_MACHINE_ID_SIZE];
    NT_CLEANUP(nt_file_close) int summary = open_in_spool(spool_fd, stem, NT_SPOOL_SUMMARY);

    nt_machine_id_read(machine_id);
    if (summary >= 0)
        ship_rows_machine_id(summary, machine_id);
    nt_spool_key(stem, kind, machine_id, upload->key);
}

static int write_copy(void *context, const void *data, size_t size) {
    outbox_copy *copy = context;
    int r = copy->destination->wait(copy->destination, 0) ? nt_file_write(copy->fd, data, size)
                                                          : -ECANCELED;

    copy->failed = r < 0;
    return r;
}

/*
 * The copy is renamed only once it is whole, because a command that outlived a killed shipper may
 * still open the final name.
 */
static ship_outcome compress_to_outbox(ship_upload *upload, ship_destination *destination,
                                       const char *outbox) {
    char draft[PATH_MAX + sizeof("/draft")];
    outbox_copy copy = {.destination = destination};

    snprintf(draft, sizeof(draft), "%s/draft", outbox);
    copy.fd = open(draft, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, NT_FILE_MODE);
    if (copy.fd < 0) {
        nt_fail_errno(&destination->error, -errno, "cannot create %s", draft);
        return SHIP_FAILED;
    }

    int r = nt_compress(upload->fd, (nt_sink){write_copy, &copy}, &destination->error);
    bool unreadable = r == -EIO && !copy.failed;
    nt_file_close(&upload->fd);
    upload->fd = copy.fd;
    snprintf(upload->path, sizeof(upload->path), "%s%s", outbox, strrchr(upload->key, '/'));
    if (r >= 0 && (lseek(copy.fd, 0, SEEK_SET) < 0 || rename(draft, upload->path) < 0))
        r = nt_fail_errno(&destination->error, -errno, "cannot finish %s", draft);
    if (r < 0) {
        unlink(draft);
        return unreadable ? SHIP_REJECTED : SHIP_FAILED;
    }
    upload->in_outbox = true;
    return SHIP_OK;
}

ship_outcome ship_upload_prepare(ship_upload *upload, ship_destination *destination,
                                 const ship_folders *folders, const nt_stem *stem, unsigned part,
                                 bool compressed) {
    nt_spool_kind kind = part == NT_PART_SUMMARY ? NT_SPOOL_SUMMARY : NT_SPOOL_TRACE;
    char name[NT_SPOOL_NAME_SIZE];
    ship_outcome outcome = SHIP_OK;

    *upload = (ship_upload){.fd = -1};
    find_key(upload, folders->spool_fd, stem, kind);
    upload->fd = open_in_spool(folders->spool_fd, stem, kind);
    if (upload->fd == -ENOENT && kind == NT_SPOOL_TRACE) {
        kind = NT_SPOOL_COMPRESSED;
        upload->fd = open_in_spool(folders->spool_fd, stem, kind);
    }
    snprintf(upload->path, sizeof(upload->path), "%s/%s", folders->spool,
             nt_spool_name(stem, kind, name));
    if (upload->fd < 0) {
        nt_fail_errno(&destination->error, upload->fd, "cannot open %s", upload->path);
        return upload->fd == -ENOENT ? SHIP_VANISHED : SHIP_REJECTED;
    }
    if (compressed && kind != NT_SPOOL_COMPRESSED)
        outcome = compress_to_outbox(upload, destination, folders->outbox);

    struct stat status;
    if (outcome == SHIP_OK && fstat(upload->fd, &status) < 0) {
        nt_fail_errno(&destination->error, -errno, "cannot read %s", upload->path);
        return SHIP_FAILED;
    }
    if (outcome == SHIP_OK)
        upload->size = (uint64_t)status.st_size;
    return outcome;
}
