/* A listening Unix socket at a path of the operator's choosing. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

/*
 * Returns a non-blocking descriptor. A socket left behind by a dead process is replaced; one that
 * answers is -EADDRINUSE, and anything else at that path is left alone.
 */
int listener_open(const char *path, mode_t mode, nt_error *error);

/*
 * Dropping a descriptor that a peer has sent can block, as for a socket that lingers. This keeps
 * peers from sending any, where the kernel can. A listener's connections have it already.
 */
void listener_refuse_descriptors(int fd);
