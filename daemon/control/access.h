/*
 * Who may use the control socket: root, the daemon's user, and the members of one group, by the
 * kernel's word on the peer. Looking a group up may ask the network, so it happens off the loop.
 * Nothing is called back: a connection that has to wait asks again.
 */
#pragma once

#include <sys/socket.h>

#include "daemon/base/worker.h"
#include "lib/base/error.h"

enum access_verdict {
    ACCESS_PENDING,
    ACCESS_ALLOWED,
    ACCESS_DENIED
};

/* A zeroed one knows no group. */
struct access {
    struct worker worker;         /* It is opened for the first lookup. */
    struct access_lookup *lookup; /* the one under way, or NULL */
    uint64_t lookups_done;
    bool looked_up; /* The next two hold a result for the configured group. */
    bool has_group;
    gid_t group;
    int64_t complain_at;
};

/* One connection's claim to be let in. */
struct access_claim {
    int fd;
    struct ucred peer;
    uint64_t lookup; /* the number of the lookup that it waits for, or zero */
};

/*
 * Before a peer is denied, `group` is looked up again, since it may have been made or changed
 * meanwhile. `group` may be NULL.
 */
enum access_verdict access_judge(struct access *access, uv_loop_t *loop, const char *group,
                                 struct access_claim *claim);

/* Words the refusal for the peer, and logs it unless another was logged lately. */
void access_deny(struct access *access, const char *group, const struct access_claim *claim,
                 nt_error *error);

/* Forgets the group, and abandons a lookup. */
void access_forget(struct access *access);

/* Waits for lookups that are under way. The loop must run afterwards. */
void access_deinit(struct access *access);
