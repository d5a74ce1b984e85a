#include "daemon/connector/target.h"

#include <poll.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/base/listener.h"
#include "daemon/base/now.h"
#include "daemon/base/share.h"
#include "daemon/connector/cgroup.h"
#include "daemon/connector/delivery.h"
#include "daemon/connector/inquiry.h"
#include "daemon/connector/proc.h"
#include "lib/store/file.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

int target_peer(int fd, struct ucred *peer) {
    socklen_t size = sizeof(*peer);
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &size) < 0 ? -errno : 0;
}

int target_connect(int socket_fd) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0)
        listener_refuse_descriptors(fd);
    /* This also escapes the limit on the length of a socket's path. */
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", socket_fd);
    if (fd >= 0 && connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0)
        return fd;

    int r = -errno;
    nt_file_close(&fd);
    return r;
}

int target_connect_to(int socket_fd, uint64_t pid) {
    int fd = target_connect(socket_fd);
    struct ucred peer;

    if (fd >= 0 && (target_peer(fd, &peer) < 0 || (uint64_t)peer.pid != pid)) {
        close(fd);
        return -EPERM;
    }
    return fd;
}

int target_add_errand(struct target *target, struct errand *errand) {
    errand->owner = target;
    errand->uid = target->uid;
    errand->pid = target->pid;

    int r = errands_add(&target->connector->errands, errand);
    target->holds += r == 0;
    return r;
}

void target_release(struct target *target) {
    if (--target->holds > 0)
        return;
    nt_file_close(&target->proc_fd);
    nt_file_close(&target->socket_fd);
    free(target->cgroup);
    free(target);
}

static void on_closed(uv_handle_t *handle) {
    target_release(handle->data);
}

void target_free(struct target *target) {
    struct connector *connector = target->connector;

    errands_cancel(&connector->errands, target->uid, target);
    delivery_abandon(target);
    nt_list_remove(&target->link);
    nt_map_remove(&connector->targets_by_number, target->number);
    if (nt_map_get(&connector->targets_by_pid, target->pid) == target)
        nt_map_remove(&connector->targets_by_pid, target->pid);
    uv_close((uv_handle_t *)&target->timer, on_closed);
    if (target->exit_poll.data)
        uv_close((uv_handle_t *)&target->exit_poll, on_closed);
    nt_file_close(&target->pidfd);
    nt_map_deinit(&target->threads);
}

void target_end(struct target *target) {
    int64_t oom_kills = cgroup_oom_kills(target->cgroup);
    struct ending ending = {.status = -1};

    if (target->pid)
        ending.status = proc_exit_status(target->proc_fd, target->pidfd, target->traceable);
    if (target->oom_kills >= 0 && oom_kills > target->oom_kills)
        ending.oom_kills = (int32_t)NT_MIN(oom_kills - target->oom_kills, INT32_MAX);
    connector_say(target->connector, MESSAGE_GONE, target->number, BODY_OF(ending));
    target_free(target);
}

static void on_exit_poll(uv_poll_t *poll, int status NT_UNUSED, int events NT_UNUSED) {
    target_end(poll->data);
}

bool target_has_exited(const struct target *target) {
    return poll(&(struct pollfd){.fd = target->pidfd, .events = POLLIN}, 1, 0) > 0;
}

/* The pidfd comes first: while its process lives, the folder in /proc is that process's. */
static int hold(struct target *target, int connection) {
    socklen_t size = sizeof(target->pidfd);

    if (getsockopt(connection, SOL_SOCKET, SO_PEERPIDFD, &target->pidfd, &size) < 0)
        target->pidfd =
            errno == ENOPROTOOPT ? (int)syscall(SYS_pidfd_open, (pid_t)target->pid, 0) : -1;
    if (target->pidfd < 0)
        return errno == EINVAL ? -ESRCH : -errno;

    int r = proc_open(target->pid);
    if (r < 0)
        return r == -ENOENT ? -ESRCH : r;
    target->proc_fd = r;
    r = target_has_exited(target)
            ? -ESRCH
            : uv_poll_init(&target->connector->loop, &target->exit_poll, target->pidfd);
    if (r < 0)
        return r;
    target->exit_poll.data = target;
    target->holds++;
    return uv_poll_start(&target->exit_poll, UV_READABLE, on_exit_poll);
}

/* Neither of these files is for the process to hold up. */
static int verify(struct target *target, uint64_t claimed_pid, struct facts_numbers *numbers) {
    NT_CLEANUP(nt_buf_deinit) nt_buf cgroups = {0};
    struct proc_status status;

    if (proc_read_status(target->proc_fd, &status) < 0)
        return -ESRCH;
    if (status.local_id != claimed_pid)
        return -EPERM;
    if (proc_read(target->proc_fd, "cgroup", &cgroups) == 0)
        target->cgroup = nt_buf_steal_text(&cgroups);
    target->oom_kills = cgroup_oom_kills(target->cgroup);
    numbers->local_pid = status.namespaced ? status.local_id : 0;
    return 0;
}

static int index_by(nt_map *map, uint64_t key, struct target *target) {
    nt_map_entry *entry = nt_map_insert(map, key);

    if (entry)
        entry->pointer = target;
    return entry ? 0 : -ENOMEM;
}

static struct target *target_new(struct connector *connector, uint64_t pid) {
    struct target *target = malloc(sizeof(*target));

    if (!target)
        return NULL;
    *target = (struct target){
        .connector = connector,
        .number = ++connector->last_number,
        .pid = pid,
        .proc_fd = -1,
        .pidfd = -1,
        .socket_fd = -1,
        .oom_kills = -1,
        .holds = 1,
    };
    nt_list_append(&connector->targets, &target->link);
    nt_list_init(&target->commands);
    uv_timer_init(&connector->loop, &target->timer);
    target->timer.data = target;
    return target;
}

static int create(struct connector *connector, int connection, const struct ucred *peer,
                  uint64_t claimed_pid, uint64_t key, struct target **out) {
    struct facts_numbers numbers = {
        .pid = (uint64_t)peer->pid,
        .local_pid = claimed_pid,
        .start_time = key,
        .started = now(),
        .memory_room = UINT64_MAX,
        .uid = peer->uid,
    };
    struct target *target = target_new(connector, numbers.pid);

    if (!target)
        return -ENOMEM;
    target->uid = peer->uid;

    int r = target->pid ? hold(target, connection) : 0;
    if (r == 0 && target->pid)
        r = verify(target, claimed_pid, &numbers);
    if (r == 0)
        r = index_by(&connector->targets_by_number, target->number, target);
    if (r == 0 && target->pid)
        r = index_by(&connector->targets_by_pid, target->pid, target);
    if (r == 0)
        r = inquiry_facts(target, &numbers);
    if (r < 0)
        target_free(target);
    else
        *out = target;
    return r;
}

static bool has_room(const struct connector *connector, uid_t uid) {
    size_t used = connector->targets_by_number.count;
    size_t own = 0;

    NT_LIST_FOR_EACH (struct target, target, &connector->targets, link)
        own += target->uid == uid;
    return share_allows(used, own, connector->targets_max);
}

int target_admit(struct connector *connector, int connection, uint64_t claimed_pid, uint64_t key,
                 struct target **out) {
    struct ucred peer;
    int r = target_peer(connection, &peer);

    if (r < 0)
        return r;
    if (connector->only_pid && connector->only_pid != (uint64_t)peer.pid)
        return -ESRCH;

    struct target *known = nt_map_get(&connector->targets_by_pid, (uint64_t)peer.pid);
    if (known && !target_has_exited(known)) {
        *out = known;
        return 0;
    }
    if (known)
        target_end(known);
    if (!has_room(connector, peer.uid))
        return -EMFILE;
    return create(connector, connection, &peer, claimed_pid, key, out);
}

/* A runtime serves nobody else while a connection stays silent. */
int target_knock(int socket_fd, uint64_t pid) {
    int connection = pid ? target_connect_to(socket_fd, pid) : target_connect(socket_fd);

    if (connection >= 0)
        shutdown(connection, SHUT_WR);
    return connection;
}

int target_offer_socket(struct connector *connector, int socket_fd, int connection,
                        uint64_t claimed_pid, uint64_t key) {
    struct target *target = NULL;
    int r = connection < 0 ? connection
                           : target_admit(connector, connection, claimed_pid, key, &target);

    nt_file_close(&connection);
    if (target && target->socket_fd < 0)
        target->socket_fd = socket_fd;
    else
        close(socket_fd);
    return r;
}
