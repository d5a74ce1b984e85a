/*
 * Runs a program to its end, with no shell, on a destination's thread. The program and all that it
 * started are killed when its time is up, when the shipper stops, and when the program itself ends.
 *
 * If it fails, the last line of its messages is logged. That leaves out the values of variables
 * with SECRET, TOKEN, PASS, KEY or SAS_URL in their names, since it inherits the environment.
 */
#pragma once

#include "ship/transport.h"

typedef struct ship_child {
    const nt_strings *words; /* the program, which is looked for in PATH, and its arguments */
    int input_fd;
    int64_t timeout;

    /*
     * For a program that prints secrets. Its standard output goes here and is never quoted, and
     * whatever looks like a key is left out of what it says on stderr.
     */
    nt_buf *secret_output;
} ship_child;

/*
 * Returns 0 if the program exits with that status. Otherwise the destination's error says why, with
 * the program's last line. More than 64 KiB of `secret_output` is -E2BIG.
 */
int ship_child_run(const ship_child *child, ship_destination *destination);
