#include "cli/output.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_input(const char *path, const char *suffix, const nt_paths *inputs) {
    struct stat existing, status;
    char name[PATH_MAX];

    if (!inputs || snprintf(name, sizeof(name), "%s%s", path, suffix) >= PATH_MAX ||
        stat(name, &existing) < 0)
        return false;
    for (size_t i = 0; i < inputs->count; i++) {
        const char *input = inputs->items[i];
        int r = strcmp(input, "-") == 0 ? fstat(STDIN_FILENO, &status) : stat(input, &status);

        if (r == 0 && S_ISREG(status.st_mode) && status.st_dev == existing.st_dev &&
            status.st_ino == existing.st_ino)
            return true;
    }
    return false;
}

static int begin_draft(cli_output *output) {
    const char *name;

    output->is_draft = true;
    output->folder_fd = nt_file_open_folder_of(output->path, &name);
    if (output->folder_fd < 0)
        return output->folder_fd;

    int r = nt_draft_begin(&output->draft, output->folder_fd, name);
    return r < 0 ? r : output->draft.fd;
}

int cli_output_open(cli_output *output, const char *path, const nt_paths *inputs, bool binary) {
    bool standard = strcmp(path, "-") == 0;
    struct stat status;
    int fd;

    *output = (cli_output){.path = path, .fd = -1, .folder_fd = -1};
    if (!standard && is_input(path, "", inputs))
        return cli_usage(NULL, "%s is also an input; write to another file", path);
    if (!standard && is_input(path, NT_DRAFT_SUFFIX, inputs))
        return cli_usage(
            NULL, "writing %s would replace the input %s" NT_DRAFT_SUFFIX "; write to another file",
            path, path);
    if (!standard && (lstat(path, &status) < 0 || S_ISREG(status.st_mode))) {
        fd = begin_draft(output);
    } else {
        fd = standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                      : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, NT_FILE_MODE);
        fd = fd < 0 ? -errno : fd;
    }
    if (fd < 0)
        return cli_fail("cannot write %s: %s", path, strerror(-fd));
    output->fd = fd;
    if (binary && isatty(fd))
        return cli_usage(NULL, "the output is binary; send it to a file or a pipe");
    return CLI_DONE;
}

int cli_output_commit(cli_output *output) {
    int r = output->is_draft ? nt_draft_commit(&output->draft) : 0;
    return r < 0 ? cli_fail("cannot write %s: %s", output->path, strerror(-r)) : CLI_DONE;
}

void cli_output_deinit(cli_output *output) {
    if (!output->path)
        return;
    if (!output->is_draft)
        nt_file_close(&output->fd);
    nt_draft_deinit(&output->draft);
    nt_file_close(&output->folder_fd);
    *output = (cli_output){0};
}
