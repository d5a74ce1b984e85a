/*
 * [metrics] file: the metrics for node_exporter's textfile collector. The file is replaced whole,
 * off the loop, and a write is left out while the last is still under way.
 */
#pragma once

#include "daemon/base/worker.h"

struct core;

struct textfile {
    const struct core *core; /* NULL until it is open */
    uv_timer_t timer;
    struct worker worker; /* It is opened for the first write. */
    bool failing;
};

void textfile_open(struct textfile *textfile, struct core *core);

/* Takes up the daemon's configuration, and writes at once. */
void textfile_configure(struct textfile *textfile);

/* Writes once more, to say that the daemon has stopped, and waits for it. Run the loop after. */
void textfile_close(struct textfile *textfile);
