#include "daemon/control/access.h"

#include <grp.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/work.h"
#include "lib/base/macros.h"

/* A group's entry lists all its members. */
#define ENTRY_SIZE_MIN (4 * NT_KIB)
#define ENTRY_SIZE_MAX (16 * NT_MIB)

struct access_lookup {
    uv_work_t work;
    struct access *access; /* NULL once abandoned */
    access_done_fn *done;
    bool found;
    gid_t group;
    char name[];
};

static void look_up(uv_work_t *work) {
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

static void on_looked_up(uv_work_t *work, int status NT_UNUSED) {
    struct access_lookup *lookup = NT_CONTAINER_OF(work, struct access_lookup, work);

    if (lookup->access) {
        *lookup->access = (struct access){.has_group = lookup->found, .group = lookup->group};
        lookup->done(lookup->access);
    }
    free(lookup);
}

bool access_refresh(struct access *access, uv_loop_t *loop, const char *group,
                    access_done_fn *done) {
    if (access->lookup || !group)
        return access->lookup != NULL;
    access->lookup = calloc(1, sizeof(*access->lookup) + strlen(group) + 1);
    if (!access->lookup)
        return false;
    access->lookup->access = access;
    access->lookup->done = done;
    memcpy(access->lookup->name, group, strlen(group) + 1);
    work_queue(loop, &access->lookup->work, look_up, on_looked_up);
    return true;
}

void access_reset(struct access *access) {
    if (access->lookup)
        access->lookup->access = NULL;
    *access = (struct access){0};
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

bool access_allows(const struct access *access, int connection, const struct ucred *peer) {
    if (peer->uid == 0 || peer->uid == geteuid())
        return true;
    return access->has_group &&
           (peer->gid == access->group || is_supplementary(connection, access->group));
}
