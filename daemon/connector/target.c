#include "daemon/connector/target.h"

#include <poll.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "conf/target.h"
#include "daemon/base/now.h"
#include "daemon/base/share.h"
#include "daemon/connector/cgroup.h"
#include "daemon/connector/delivery.h"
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

    /* This also escapes the limit on the length of a socket's path. */
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", socket_fd);
    if (fd >= 0 && connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0)
        return fd;

    int r = -errno;
    nt_file_close(&fd);
    return r;
}

static void on_closed(uv_handle_t *handle) {
    struct target *target = handle->data;

    if (--target->open_handles == 0)
        free(target);
}

void target_free(struct target *target) {
    struct connector *connector = target->connector;

    delivery_abandon(target);
    nt_list_remove(&target->link);
    nt_map_remove(&connector->targets_by_number, target->number);
    if (nt_map_get(&connector->targets_by_pid, target->pid) == target)
        nt_map_remove(&connector->targets_by_pid, target->pid);
    uv_close((uv_handle_t *)&target->timer, on_closed);
    if (target->exit_poll.data)
        uv_close((uv_handle_t *)&target->exit_poll, on_closed);
    nt_file_close(&target->pidfd);
    nt_file_close(&target->proc_fd);
    nt_file_close(&target->socket_fd);
    nt_map_deinit(&target->threads);
    free(target->cgroup);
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

static bool has_exited(const struct target *target) {
    return poll(&(struct pollfd){.fd = target->pidfd, .events = POLLIN}, 1, 0) > 0;
}

/* Looked up here because it may ask the network, and so block. */
static char *user_name(uid_t uid) {
    const struct passwd *entry = getpwuid(uid);
    return entry ? strdup(entry->pw_name) : NULL;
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
    r = has_exited(target)
            ? -ESRCH
            : uv_poll_init(&target->connector->loop, &target->exit_poll, target->pidfd);
    if (r < 0)
        return r;
    target->exit_poll.data = target;
    target->open_handles++;
    return uv_poll_start(&target->exit_poll, UV_READABLE, on_exit_poll);
}

static int investigate(struct target *target, uint64_t claimed_pid, struct facts *facts) {
    NT_CLEANUP(nt_buf_deinit) nt_buf cgroups = {0};
    struct proc_status status;
    struct proc_stat stat;

    if (proc_read_status(target->proc_fd, &status) < 0 ||
        proc_read_stat(target->proc_fd, &stat) < 0)
        return -ESRCH;
    if (status.local_id != claimed_pid)
        return -EPERM;
    if (proc_read(target->proc_fd, "cgroup", &cgroups) == 0)
        target->cgroup = nt_buf_steal_text(&cgroups);
    target->oom_kills = cgroup_oom_kills(target->cgroup);
    target->traceable = proc_read_variable(target->proc_fd, CONF_PROFILE_VARIABLE,
                                           &facts->texts[FACT_PROFILE]) == 0;
    facts->numbers.local_pid = status.namespaced ? status.local_id : 0;
    facts->numbers.start_time = stat.start_time;
    facts->numbers.started = now() - (now_on(CLOCK_BOOTTIME) - proc_ticks_to_time(stat.start_time));
    facts->numbers.clock_offset = proc_read_offsets(target->proc_fd).monotonic;
    facts->numbers.memory_room = cgroup_memory_room(target->cgroup);
    facts->texts[FACT_COMMAND_LINE] = proc_read_command_line(target->proc_fd);

    char *path = cgroup_path(target->cgroup);
    facts->texts[FACT_UNIT] = cgroup_unit(path);
    facts->texts[FACT_CONTAINER] = cgroup_container(path);
    free(path);
    return 0;
}

static int index_by(nt_map *map, uint64_t key, struct target *target) {
    nt_map_entry *entry = nt_map_insert(map, key);

    if (entry)
        entry->pointer = target;
    return entry ? 0 : -ENOMEM;
}

static int announce(struct target *target, struct facts *facts) {
    NT_CLEANUP(nt_buf_deinit) nt_buf body = {0};
    struct connector *connector = target->connector;
    int r = index_by(&connector->targets_by_number, target->number, target);

    if (r == 0 && target->pid)
        r = index_by(&connector->targets_by_pid, target->pid, target);
    facts->texts[FACT_USER] = user_name((uid_t)facts->numbers.uid);
    facts_encode(&body, facts);
    if (r < 0 || body.failed)
        return -ENOMEM;
    connector_say(connector, MESSAGE_FOUND, target->number, nt_buf_span(&body));
    return 0;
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
        .open_handles = 1,
    };
    nt_list_append(&connector->targets, &target->link);
    nt_list_init(&target->commands);
    uv_timer_init(&connector->loop, &target->timer);
    target->timer.data = target;
    return target;
}

static int create(struct connector *connector, int connection, const struct ucred *peer,
                  uint64_t claimed_pid, uint64_t key, struct target **out) {
    NT_CLEANUP(facts_deinit)
    struct facts facts = {.numbers = {
                              .pid = (uint64_t)peer->pid,
                              .local_pid = claimed_pid,
                              .start_time = key,
                              .started = now(),
                              .memory_room = UINT64_MAX,
                              .uid = peer->uid,
                          }};
    struct target *target = target_new(connector, facts.numbers.pid);

    if (!target)
        return -ENOMEM;
    target->uid = peer->uid;

    int r = target->pid ? hold(target, connection) : 0;
    if (r == 0 && target->pid)
        r = investigate(target, claimed_pid, &facts);
    if (r == 0)
        r = announce(target, &facts);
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
    if (known && !has_exited(known)) {
        *out = known;
        return 0;
    }
    if (known)
        target_end(known);
    if (!has_room(connector, peer.uid))
        return -EMFILE;
    return create(connector, connection, &peer, claimed_pid, key, out);
}

/* The connection is closed at once: a runtime serves nobody else while one stays silent. */
static int admit_listener(struct connector *connector, int socket_fd, uint64_t pid,
                          uint64_t claimed_pid, uint64_t key, struct target **out) {
    NT_CLEANUP(nt_file_close) int connection = target_connect(socket_fd);
    struct ucred peer;

    if (connection < 0)
        return connection;
    shutdown(connection, SHUT_WR);
    if (pid && (target_peer(connection, &peer) < 0 || (uint64_t)peer.pid != pid))
        return -EPERM;
    return target_admit(connector, connection, claimed_pid, key, out);
}

int target_offer_socket(struct connector *connector, int socket_fd, uint64_t pid,
                        uint64_t claimed_pid, uint64_t key) {
    struct target *target = NULL;
    int r = admit_listener(connector, socket_fd, pid, claimed_pid, key, &target);

    if (target && target->socket_fd < 0)
        target->socket_fd = socket_fd;
    else
        close(socket_fd);
    return r;
}

void target_report_threads(struct target *target) {
    NT_CLEANUP(nt_buf_deinit) nt_buf body = {0};
    size_t count = 0;

    if (target->pid)
        proc_update_threads(target->proc_fd, &target->threads);
    for (nt_map_entry *entry = NULL;
         (entry = nt_map_next(&target->threads, entry)) && count++ < PROTOCOL_THREADS_MAX;) {
        struct thread_ids ids = {.local = (uint32_t)entry->number, .host = (uint32_t)entry->key};
        nt_buf_put(&body, &ids, sizeof(ids));
    }
    connector_say(target->connector, MESSAGE_THREADS, target->number, nt_buf_span(&body));
}

void target_report_images(struct target *target) {
    NT_CLEANUP(nt_buf_deinit) nt_buf body = {0};

    /* A process that has just ended has none, and the last list still holds for its stacks. */
    if (target->pid && proc_read_images(target->proc_fd, &body) == 0 && body.size)
        connector_say(target->connector, MESSAGE_IMAGES, target->number, nt_buf_span(&body));
}

void target_report_usage(struct target *target) {
    struct proc_stat stat;

    if (!target->pid || proc_read_stat(target->proc_fd, &stat) < 0 || stat.state == 'Z')
        return;

    struct usage usage = {
        .cpu = proc_ticks_to_time(stat.cpu_ticks),
        .rss = (int64_t)stat.rss_pages * sysconf(_SC_PAGESIZE),
    };
    cgroup_read_throttling(target->cgroup, &usage);
    target->oom_kills = cgroup_oom_kills(target->cgroup);
    connector_say(target->connector, MESSAGE_USAGE, target->number, BODY_OF(usage));
}
