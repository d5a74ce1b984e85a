/*
 * Runs the command of `record -- COMMAND` with its runtimes pointed at the private daemon's port.
 *
 * A runtime waits at that port until it is resumed, and every descendant inherits the setting. So
 * the port must stay open for as long as any descendant lives, which can be long after the
 * recording. Two child processes see to that. The reaper adopts all descendants, and ends with the
 * last of them. Until then, the port holder serves the port with a daemon that records nothing.
 */
#pragma once

#include "cli/private-daemon.h"

typedef struct launch {
    pid_t command;
    int status_fd;    /* readable when the command has ended */
    int recording_fd; /* closed to tell the port holder that the port is free */
    bool stdout_to_stderr;
    bool ended;
    bool survivors; /* descendants outlived the command */
    int status;     /* as a shell would give it */
} launch;

/* Pass `stdout_to_stderr` when the trace is written to stdout, so that the command keeps out. */
int launch_start(launch *child, const private_daemon *daemon, char **argv, bool stdout_to_stderr,
                 nt_error *error);

/* Waits for the command's end, unless `status_fd` is readable already. */
void launch_wait(launch *child);

/* Lets the port holder take over. Call it once the recording's daemon has stopped. */
void launch_release_port(launch *child);
