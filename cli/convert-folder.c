#include "cli/convert-folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/store/file.h"

#define FOLDER_MODE 0750

static int check_empty(const char *path) {
    DIR *listing = opendir(path);
    int r = 0;

    if (!listing)
        return -errno;
    for (const struct dirent *entry; r == 0 && (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            r = -ENOTEMPTY;
    closedir(listing);
    return r;
}

int cli_folder_open(cli_folder *folder, const char *path) {
    *folder = (cli_folder){.path = path, .fd = -1, .made = mkdir(path, FOLDER_MODE) == 0};

    int r = folder->made ? 0 : -errno;
    if (r == -EEXIST)
        r = check_empty(path);
    if (r == 0 && (folder->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        r = -errno;
    if (r == -ENOTEMPTY || r == -ENOTDIR)
        return cli_fail("%s is in the way; this format needs a new or an empty folder", path);
    return r < 0 ? cli_fail("cannot write %s: %s", path, strerror(-r)) : CLI_DONE;
}

int cli_folder_append(cli_folder *folder, const char *name, nt_span bytes) {
    bool known = nt_dict_find(&folder->files, nt_span_of(name));
    int flags = O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC | (known ? 0 : O_CREAT | O_EXCL);
    NT_CLEANUP(nt_file_close) int fd = openat(folder->fd, name, flags, NT_FILE_MODE);

    if (fd < 0)
        return -errno;
    if (!nt_dict_insert(&folder->files, nt_span_of(name), 0))
        return -ENOMEM;
    return nt_file_write(fd, bytes.data, bytes.size);
}

void cli_folder_deinit(cli_folder *folder) {
    if (!folder->path)
        return;
    for (void *file = NULL; !folder->committed && (file = nt_dict_next(&folder->files, file));)
        unlinkat(folder->fd, (const char *)nt_dict_key(file).data, 0);
    if (folder->made && !folder->committed)
        rmdir(folder->path);
    nt_file_close(&folder->fd);
    nt_dict_deinit(&folder->files);
    *folder = (cli_folder){0};
}
