/*
 * The file that a command writes. A regular file appears whole or not at all, so a failure spoils
 * no earlier one; "-", pipes and devices are written as they are. Each function explains its
 * failure and returns an exit status.
 */
#pragma once

#include "cli/cli.h"
#include "lib/store/file.h"
#include "lib/store/paths.h"

typedef struct cli_output {
    const char *path;
    int fd;
    nt_draft draft;
    int folder_fd;
    bool is_draft;
} cli_output;

/* Refuses to replace one of `inputs`, which may be NULL, and to send `binary` to a terminal. */
int cli_output_open(cli_output *output, const char *path, const nt_paths *inputs, bool binary);

static inline nt_sink cli_output_sink(cli_output *output) {
    return nt_file_sink(&output->fd);
}

int cli_output_commit(cli_output *output);

/* Removes what was not committed. Takes a zeroed output too. */
void cli_output_deinit(cli_output *output);
