/*
 * [metrics] file: the metrics for node_exporter's textfile collector. The file is replaced whole,
 * off the loop, and a round is left out while the last is still being written.
 */
#pragma once

#include <uv.h>

#include "lib/base/buf.h"

struct core;

struct textfile {
    const struct core *core; /* NULL until it is open */
    uv_timer_t timer;
    struct textfile_job *writing;
    struct textfile_job *last; /* waits for that one */
    bool failing;
};

void textfile_open(struct textfile *textfile, struct core *core);

/* Takes up the daemon's configuration, and writes at once. */
void textfile_configure(struct textfile *textfile);

/* Writes once more, to say that the daemon has stopped. The loop must run afterwards. */
void textfile_close(struct textfile *textfile);
