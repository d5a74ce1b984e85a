/* The daemon's state in numbers, gathered once for both `status` and the metrics. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct daemon;

struct figures {
    size_t found, attached;                       /* processes */
    size_t running, starting, shed, failed, idle; /* sessions that record */
    int64_t lag; /* how old an event can be that has not gone to the file */
};

struct figures figures_gather(const struct daemon *daemon);
