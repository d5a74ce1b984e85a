/*
 * What the daemon tells a service manager, or `nettrace record`: readiness, a line of status, and
 * the watchdog's pulse, which comes from the loop and so stops when that does. Without a
 * NOTIFY_SOCKET it does nothing.
 */
#pragma once

#include "daemon/process/processes.h"

struct notifier {
    uv_timer_t timer;
    const struct processes *processes;
    bool watched;
    char sent[192];
};

void notifier_init(struct notifier *notifier, uv_loop_t *loop, const struct processes *processes);

/* The loop must run afterwards. */
void notifier_close(struct notifier *notifier);

/* Also ends a reload. */
void notifier_ready(struct notifier *notifier);
void notifier_reloading(void);
void notifier_stopping(const conf_limits *limits);
