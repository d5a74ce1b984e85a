#include "daemon/control/access.h"

#include <grp.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "lib/base/clock.h"
#include "os/now.h"

/* A group's entry lists all its members. */
#define ENTRY_SIZE_MIN (4 * NT_KIB)
#define ENTRY_SIZE_MAX (16 * NT_MIB)

#define COMPLAINT_INTERVAL (10 * NT_SECOND)

struct access_lookup {
    struct worker_job work;
    struct access *access; /* NULL once abandoned */
    bool found;
    gid_t group;
    char name[];
};

static void look_up(struct worker_job *work) {
    struct access_lookup *lookup = NT_CONTAINER_OF(work, struct access_lookup, work);
    int r = ERANGE;

    for (size_t size = ENTRY_SIZE_MIN; r == ERANGE && size <= ENTRY_SIZE_MAX; size *= 4) {
        char *room = malloc(size);
        struct group entry, *found = NULL;

        r = room ? getgrnam_r(lookup->name, &entry, room, size, &found) : ENOMEM;
        lookup->found = found != NULL;
        lookup->group = found ? found->gr_gid : 0;
        free(room);
    }
}

static void on_looked_up(struct worker_job *work) {
    struct access_lookup *lookup = NT_CONTAINER_OF(work, struct access_lookup, work);
    struct access *access = lookup->access;

    if (access) {
        access->lookup = NULL;
        access->lookups_done++;
        access->looked_up = true;
        access->has_group = lookup->found;
        access->group = lookup->group;
    }
    free(lookup);
}

static bool begin_lookup(struct access *access, uv_loop_t *loop, const char *group) {
    if (!worker_is_open(&access->worker) && worker_open(&access->worker, loop, 1) < 0)
        return false;
    access->lookup = calloc(1, sizeof(*access->lookup) + strlen(group) + 1);
    if (!access->lookup)
        return false;
    access->lookup->work = (struct worker_job){.run = look_up, .done = on_looked_up};
    access->lookup->access = access;
    memcpy(access->lookup->name, group, strlen(group) + 1);
    worker_submit(&access->worker, &access->lookup->work);
    return true;
}

static bool is_supplementary(int connection, gid_t group) {
    socklen_t size = 0;
    bool found = false;

    /* The first call fails, and says how much room the second needs. */
    getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);

    gid_t *groups = size ? malloc(size) : NULL;
    if (groups && getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0)
        for (size_t i = 0; i < size / sizeof(*groups); i++)
            found |= groups[i] == group;
    free(groups);
    return found;
}

enum access_verdict access_judge(struct access *access, uv_loop_t *loop, const char *group,
                                 struct access_claim *claim) {
    const struct ucred *peer = &claim->peer;

    if (peer->uid == 0 || peer->uid == geteuid())
        return ACCESS_ALLOWED;
    if (access->has_group &&
        (peer->gid == access->group || is_supplementary(claim->fd, access->group)))
        return ACCESS_ALLOWED;

    bool answered = claim->lookup && access->looked_up && access->lookups_done >= claim->lookup;
    if (answered || !group || (!access->lookup && !begin_lookup(access, loop, group)))
        return ACCESS_DENIED;
    claim->lookup = access->lookups_done + 1;
    return ACCESS_PENDING;
}

void access_deny(struct access *access, const char *group, const struct access_claim *claim,
                 nt_error *error) {
    if (now() >= access->complain_at) {
        access->complain_at = now() + COMPLAINT_INTERVAL;
        log_warning("uid %lu (pid %ld) may not use the control socket",
                    (unsigned long)claim->peer.uid, (long)claim->peer.pid);
    }
    nt_fail(error, 0, "permission denied: the daemon obeys only root%s its own user%s%s",
            group ? "," : " and", group ? " and the group " : "", group ? group : "");
}

void access_forget(struct access *access) {
    if (access->lookup)
        access->lookup->access = NULL;
    access->lookup = NULL;
    access->looked_up = access->has_group = false;
}

void access_deinit(struct access *access) {
    worker_close(&access->worker);
}
