/*
 * All the .NET processes that the connector has reported, recorded or not, and what they share.
 *
 *     apps ── app ── session ── ipc_session, nt_source
 *              └──── nt_process, shared with the merger's records
 *
 * Timing goes by ticks rather than by a timer for each thing: apps_tick() starts, retries, expires
 * and frees. So nothing is freed under a callback, and an app may be kept across calls only by its
 * number.
 */
#pragma once

#include "daemon/connector/link.h"
#include "daemon/spool/recorder.h"

struct app;

struct apps {
    const conf *config;
    struct link *link;
    struct recorder *recorder;
    ipc_hub *hub;

    nt_list list;
    nt_map by_number;
    nt_map sessions_by_uid; /* counts of those that are not waiting */
    nt_map attached_by_uid;
    size_t attached;
    uint64_t attached_ever;
    size_t sessions;
    uint64_t sheds;  /* so far */
    uint64_t hidden; /* processes whose pid we cannot see, so far */

    int64_t started;       /* UTC, of the daemon */
    int64_t last_recorded; /* UTC, by an earlier daemon in this folder; zero if none */
    int64_t next_refresh;  /* before which no process begins a rundown */
    int64_t stop_by;       /* once the daemon is stopping; else zero */
};

int apps_init(struct apps *apps, uv_loop_t *loop, const conf *config, struct link *link,
              struct recorder *recorder);

/* Cuts off whatever is left. The loop must run afterwards. */
void apps_deinit(struct apps *apps);

void apps_handle(struct apps *apps, const struct message *message);

/* Does what is due, and returns the watermark: the time up to which all sessions have delivered. */
int64_t apps_tick(struct apps *apps);

/* Applies a new configuration, changing only the sessions that it must. */
void apps_configure(struct apps *apps, const conf *config);

/* Stops all sessions. The list empties within IPC_STOP_STRETCH times the configured timeout. */
void apps_stop(struct apps *apps);

static inline bool apps_empty(const struct apps *apps) {
    return nt_list_empty(&apps->list);
}
