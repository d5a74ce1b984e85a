/*
 * The connector: the daemon's one privileged process. A diagnostics socket can load code into its
 * application, so whoever can reach them all is as good as root. The connector finds .NET
 * processes, checks who is behind each socket, sends only harmless commands, and hands the
 * connections to the main process. It never reads a trace.
 *
 *     connector.c   its loop, and the main process's requests
 *     target.c      a process that was found, and its end
 *     inquiry.c     what is read about it
 *     delivery.c    getting a command to a target
 *     scan-*.c      finding processes: in given folders, or on the whole host
 *     survey*.c     on request, the processes that were not found, and why
 *     port.c        runtimes that come to us
 *     errand.c      threads for whatever a process can make block
 */
#pragma once

#include "conf/conf.h"
#include "daemon/connector/errand.h"
#include "daemon/connector/wire.h"
#include "lib/base/map.h"

struct connector {
    uv_loop_t loop;
    struct wire wire;
    const conf_discovery *discovery; /* as it was at the start: a reload does not change it */
    uint64_t only_pid;               /* zero for any */
    bool started;
    int status;

    nt_list targets;
    nt_map targets_by_number;
    nt_map targets_by_pid;
    uint64_t last_number;
    size_t targets_max;
    size_t surveys; /* under way */

    struct errands errands;
    size_t searches;         /* errands that may yet announce a target */
    uv_timer_t first_search; /* runs until that is done */

    struct scan_folders *folders;
    struct scan_host *host;
    struct port *port;
};

/* Serves the main process on `fd` until that closes, and returns the exit status. */
int connector_run(int fd, const conf_discovery *discovery, uint64_t only_pid);

/* Around such an errand. */
void connector_begin_search(struct connector *connector);
void connector_end_search(struct connector *connector);

static inline void connector_say(struct connector *connector, enum message_type type,
                                 uint64_t target, nt_span body) {
    wire_send(&connector->wire, &(struct message){.type = type, .target = target, .body = body},
              -1);
}
