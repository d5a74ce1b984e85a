/* A nettraced of `record`'s own, in a private folder, which reports as it would to systemd. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "cli/cli.h"
#include "conf/words.h"

/* Short enough for a socket's path. */
#define PRIVATE_PATH_SIZE 108

typedef struct private_daemon {
    char folder[PRIVATE_PATH_SIZE - 16];
    char traces[PRIVATE_PATH_SIZE];
    char port[PRIVATE_PATH_SIZE];
    char nowhere[PRIVATE_PATH_SIZE]; /* a folder in which there is no process to find */
    pid_t pid;                       /* zero unless it runs */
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

/* It stops by itself if we die, and no key pressed at the terminal reaches it. */
int private_daemon_start(private_daemon *daemon, const conf_list *flags, nt_error *error);

/* Takes in what it has reported, without waiting. Returns false once it has ended. */
bool private_daemon_listen(private_daemon *daemon);

/* Waits for it to finish its file. Returns its exit status, which is also there if it had ended. */
int private_daemon_stop(private_daemon *daemon);

/* Passes its messages on: all, or only its warnings. */
void private_daemon_relay(private_daemon *daemon, bool all);

/* Removes the folder, unless traces are left in it. */
void private_daemon_remove(const private_daemon *daemon);
