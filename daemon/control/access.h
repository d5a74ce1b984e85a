/*
 * Who may use the control socket: root, the daemon's user, and the members of one group, by the
 * kernel's word on the peer. Looking a group up may ask the network, so it happens off the loop.
 */
#pragma once

#include <sys/socket.h>
#include <uv.h>

#include <stdbool.h>

struct access;

typedef void access_done_fn(struct access *access);

/* A zeroed one knows no group. */
struct access {
    bool has_group;
    gid_t group;
    struct access_lookup *lookup; /* under way */
};

/*
 * Looks the group up again, since it may have been made or changed meanwhile. Returns false if no
 * lookup is under way, and then `done` is not called.
 */
bool access_refresh(struct access *access, uv_loop_t *loop, const char *group,
                    access_done_fn *done);

/* Forgets the group, and abandons a lookup. */
void access_reset(struct access *access);

bool access_allows(const struct access *access, int connection, const struct ucred *peer);
