/* What holds the inspector to reading its descriptors and answering the main process. */
#pragma once

#include "lib/base/error.h"

/*
 * Gives up every capability, every descriptor but the two sockets, and all system calls but a few.
 * Those that are left cannot open, create, run, signal or connect to anything, nor pass on a
 * descriptor. After a failure, stderr is still open.
 */
int sandbox_enter(int supply_fd, int main_fd, nt_error *error);
