/*
 * The host names under which daemons have written to a folder, kept in a file there. They tell the
 * traces of a host that was renamed, or of a container's earlier lives, from traces that someone
 * has copied in, which are not ours to delete. It blocks, as part of a round of maintenance.
 */
#pragma once

#include "lib/base/dict.h"
#include "lib/store/listing.h"

struct hosts {
    const char *current; /* It is borrowed. */
    nt_dict recorded;    /* These are the lines of the file, the latest name last. */
    bool loaded;
};

/* After a failure only `current` counts, and the file is left as it is. Needs hosts_deinit(). */
int hosts_load(struct hosts *hosts, int folder_fd, const char *current);
void hosts_deinit(struct hosts *hosts);

bool hosts_include(const struct hosts *hosts, const char *name);

/* Records the current name if it is new, and then forgets old ones that `listing` lacks. */
int hosts_save(struct hosts *hosts, int folder_fd, const nt_spool_listing *listing);
