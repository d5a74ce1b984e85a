#include "daemon/core/notifier.h"

#include <inttypes.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "ipc/session.h"
#include "lib/base/units.h"
#include "os/now.h"

#define STATUS_MS 1000
#define PULSES_PER_DEADLINE 3

/* This is time for the last events to be written, and for the connector to end. */
#define STOP_MARGIN (10 * NT_SECOND)

static void send_status(struct notifier *notifier) {
    const struct processes *processes = notifier->processes;
    struct spool_status spool = recorder_status(processes->recorder);
    char size[NT_UNITS_TEXT_SIZE];
    char text[sizeof(notifier->sent)];

    snprintf(text, sizeof(text),
             "STATUS=%s %zu %s: %" PRIu64 " %s, %" PRIu64 " lost, %s\n"
             "X_ATTACHED=%zu\nX_ATTACHED_EVER=%" PRIu64,
             spool.error ? "CANNOT WRITE for" : "Recording", processes->attached,
             nt_plural(processes->attached, "process", "processes"), spool.counts.events,
             nt_plural(spool.counts.events, "event", "events"),
             spool.counts.lost + spool.counts.discarded, nt_format_size(spool.counts.bytes, size),
             processes->attached, processes->attached_ever);
    if (strcmp(text, notifier->sent) != 0)
        sd_notify(0, text);
    memcpy(notifier->sent, text, sizeof(text));
}

static void on_timer(uv_timer_t *timer) {
    struct notifier *notifier = NT_CONTAINER_OF(timer, struct notifier, timer);

    if (notifier->watched)
        sd_notify(0, "WATCHDOG=1");
    send_status(notifier);
}

void notifier_init(struct notifier *notifier, uv_loop_t *loop, const struct processes *processes) {
    *notifier = (struct notifier){.processes = processes};
    uv_timer_init(loop, &notifier->timer);
}

void notifier_close(struct notifier *notifier) {
    uv_close((uv_handle_t *)&notifier->timer, NULL);
}

void notifier_ready(struct notifier *notifier) {
    uint64_t deadline_us = 0;
    uint64_t interval_ms = STATUS_MS;

    if (!getenv("NOTIFY_SOCKET"))
        return;
    notifier->watched = sd_watchdog_enabled(0, &deadline_us) > 0;
    if (notifier->watched)
        interval_ms = NT_MIN(interval_ms, deadline_us / 1000 / PULSES_PER_DEADLINE + 1);
    send_status(notifier);
    sd_notify(0, "READY=1");
    uv_timer_start(&notifier->timer, on_timer, interval_ms, interval_ms);
}

void notifier_reloading(void) {
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, now() / NT_MICROSECOND);
}

/* The unit's own timeout knows nothing of the configuration. */
void notifier_stopping(const conf_limits *limits) {
    int64_t longest = IPC_STOP_STRETCH * limits->stop_timeout + limits->stall_timeout + STOP_MARGIN;

    sd_notify(0, "STOPPING=1");
    sd_notifyf(0, "EXTEND_TIMEOUT_USEC=%" PRId64, longest / NT_MICROSECOND);
}
