/*
 * The nettraced that `record` and `heap` start in a temporary folder. It reports its state by
 * sd_notify().
 */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "cli/cli.h"
#include "conf/words.h"

/* This is the limit on a socket's path. */
#define PRIVATE_PATH_SIZE 108

typedef struct private_daemon {
    char folder[PRIVATE_PATH_SIZE - 16];
    char traces[PRIVATE_PATH_SIZE];
    char port[PRIVATE_PATH_SIZE];
    char empty_folder[PRIVATE_PATH_SIZE]; /* a folder in which there is no process to find */
    pid_t pid;                            /* zero unless it runs */
    int notify_fd;
    int log_fd;
    int exit_status;

    bool ready;
    unsigned long attached;      /* now */
    unsigned long attached_ever; /* so far */
    char status[96];
} private_daemon;

/* Makes the folder. Needs private_daemon_deinit() even after a failure. */
int private_daemon_init(private_daemon *daemon, nt_error *error);
void private_daemon_deinit(private_daemon *daemon);

/* The daemon stops by itself if the caller dies. Ctrl-C at the terminal does not reach it. */
int private_daemon_start(private_daemon *daemon, const conf_list *flags, nt_error *error);

/* Reads the daemon's reports without waiting. Returns false once it has ended. */
bool private_daemon_poll(private_daemon *daemon);

/* Stops the daemon if it still runs, waits until its file is finished, and returns its status. */
int private_daemon_stop(private_daemon *daemon);

/* Copies the daemon's log to stderr, or without `all` only its warnings. */
void private_daemon_show_log(private_daemon *daemon, bool all);

/* Removes the folder, unless traces are left in it. */
void private_daemon_remove(const private_daemon *daemon);
