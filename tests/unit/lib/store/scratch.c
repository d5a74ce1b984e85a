#include "tests/unit/lib/store/scratch.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/store/file.h"
#include "tests/unit/test.h"

scratch scratch_make(void) {
    const char *parent = getenv("TMPDIR");
    scratch folder;

    snprintf(folder.path, sizeof(folder.path), "%s/nettrace-XXXXXX", parent ? parent : "/tmp");
    CHECK(mkdtemp(folder.path));
    folder.fd = open(folder.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CHECK(folder.fd >= 0);
    return folder;
}

static size_t visit(const scratch *folder, bool removing) {
    DIR *files = opendir(folder->path);
    size_t count = 0;

    CHECK(files);
    for (const struct dirent *file; (file = readdir(files));) {
        if (strcmp(file->d_name, ".") == 0 || strcmp(file->d_name, "..") == 0)
            continue;
        count++;
        if (removing && unlinkat(folder->fd, file->d_name, 0) < 0)
            unlinkat(folder->fd, file->d_name, AT_REMOVEDIR);
    }
    closedir(files);
    return count;
}

void scratch_remove(scratch *folder) {
    visit(folder, true);
    nt_file_close(&folder->fd);
    rmdir(folder->path);
}

void scratch_write(const scratch *folder, const char *name, nt_span contents) {
    NT_CLEANUP(nt_file_close)
    int fd = openat(folder->fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, NT_FILE_MODE);

    CHECK(fd >= 0);
    CHECK_INT(nt_file_write(fd, contents.data, contents.size), 0);
}

void scratch_read(const scratch *folder, const char *name, nt_buf *out) {
    NT_CLEANUP(nt_file_close) int fd = nt_file_open(folder->fd, name, 0);

    CHECK(fd >= 0);
    CHECK_INT(nt_file_read_all(fd, SIZE_MAX, out), 0);
}

size_t scratch_count(const scratch *folder) {
    return visit(folder, false);
}
