/*
 * Runs the command of `record -- COMMAND` with its runtimes pointed at the private daemon's port.
 *
 * A runtime waits at that port until it is resumed, and every descendant inherits the setting. So
 * the port must stay open for as long as any descendant lives, which can be long after the
 * recording. Two helpers see to that: a parent that adopts all descendants and ends with the last,
 * and a warden that meanwhile serves the port with a daemon that records nothing.
 */
#pragma once

#include "cli/private-daemon.h"

typedef struct launch {
    pid_t command;
    int news_fd;      /* readable when the command has ended */
    int recording_fd; /* closed to tell the warden that the port is free */
    bool spares_stdout;
    bool ended;
    bool survivors; /* descendants outlived the command */
    int status;     /* as a shell would give it */
} launch;

/* With `spare_stdout` the command's output goes to stderr, since ours is for the trace. */
int launch_start(launch *child, const private_daemon *daemon, char **argv, bool spare_stdout,
                 nt_error *error);

/* Waits for the command's end, unless `news_fd` is readable already. */
void launch_wait(launch *child);

/* The private daemon has stopped. */
void launch_hand_over(launch *child);
