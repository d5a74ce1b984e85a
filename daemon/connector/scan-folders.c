#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/connector/runtime-socket.h"
#include "daemon/connector/scan.h"
#include "ipc/socket-name.h"
#include "lib/base/dict.h"
#include "lib/store/file.h"
#include "os/now.h"

/* inotify overflows silently and does not follow a folder that is made again, so we also poll. */
#define RESCAN_MS 1000

/* Gathers a burst of changes, and gives a runtime the moment between its bind and its listen. */
#define SETTLE_MS 10

/* A socket that still refuses after this many tries is stale. */
#define REFUSALS_MAX 4

/* File systems round times, so a folder can change again within this long and keep its time. */
#define FOLDER_TIME_STEP (3 * NT_SECOND)

/* What tells a file from a later one of the same name, and a folder from itself after a change. */
struct file_key {
    uint64_t device, inode;
    int64_t seconds, nanoseconds;
};

struct folder {
    struct scan_folders *scan;
    const char *path;
    uv_fs_event_t watch;
    ino_t watched; /* zero if nothing is */
    bool warned;
    struct file_key
        listed; /* It was like this when last listed. It is zero if that may be stale. */
};

struct socket_state {
    uint64_t round; /* in which it was last seen */
    unsigned refusals;
    bool settled; /* It has been admitted, or has failed for good. */
    bool warned;
};

struct scan_folders {
    struct registry *registry;
    uv_timer_t timer;
    nt_dict sockets;
    uint64_t round;
    bool scan_is_soon;
    bool must_list; /* Some socket is to be tried again, or inotify has told of a change. */
    size_t open_handles;
    size_t count;
    struct folder folders[];
};

static void on_timer(uv_timer_t *timer);

static void scan_soon(struct scan_folders *scan, uint64_t delay_ms) {
    if (!scan->scan_is_soon)
        uv_timer_start(&scan->timer, on_timer, delay_ms, RESCAN_MS);
    scan->scan_is_soon = scan->must_list = true;
}

static void try_socket(struct folder *folder, const char *file, int fd, const ipc_socket_name *name,
                       struct socket_state *state) {
    int r = registry_offer_socket(folder->scan->registry, fd, runtime_socket_knock(fd, 0),
                                  name->pid, name->key);

    if (r == -ECONNREFUSED && ++state->refusals < REFUSALS_MAX)
        scan_soon(folder->scan, (uint64_t)SETTLE_MS << (2 * state->refusals));
    else
        state->settled = !scan_should_retry(r);
    if (r < 0 && r != -ECONNREFUSED && r != -ESRCH && r != -EAGAIN && !state->warned) {
        log_warning("cannot use %s/%s: %s", folder->path, file, scan_explain(r));
        state->warned = true;
    }
}

static void check_entry(struct folder *folder, int folder_fd, const char *file) {
    struct scan_folders *scan = folder->scan;
    ipc_socket_name name;
    struct statx status;

    /* A symbolic link is not followed: it could point at any socket on the host. */
    if (!ipc_socket_name_parse(file, &name) || !runtime_socket_stat(folder_fd, file, &status))
        return;

    struct file_key key = {makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino,
                           status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec};
    struct socket_state *state = nt_dict_insert(&scan->sockets, BODY_OF(key), sizeof(*state));
    scan->must_list |= !state;
    if (!state)
        return;
    state->round = scan->round;

    int fd = state->settled ? -1 : openat(folder_fd, file, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && runtime_socket_stat(fd, "", &status))
        try_socket(folder, file, fd, &name, state);
    else
        nt_file_close(&fd);
    scan->must_list |= !state->settled;
}

static void on_change(uv_fs_event_t *watch, const char *file, int events NT_UNUSED,
                      int status NT_UNUSED) {
    struct folder *folder = NT_CONTAINER_OF(watch, struct folder, watch);

    if (file && strncmp(file, IPC_SOCKET_PREFIX, strlen(IPC_SOCKET_PREFIX)) == 0)
        scan_soon(folder->scan, SETTLE_MS);
}

static struct file_key key_of_folder(const struct stat *status) {
    return (struct file_key){status->st_dev, status->st_ino, status->st_ctim.tv_sec,
                             status->st_ctim.tv_nsec};
}

static bool is_unchanged(const struct folder *folder) {
    struct stat status;

    if (stat(folder->path, &status) < 0)
        return false;

    struct file_key key = key_of_folder(&status);
    return memcmp(&key, &folder->listed, sizeof(key)) == 0;
}

static void keep_watching(struct folder *folder, int fd) {
    struct stat status;

    if (fstat(fd, &status) < 0)
        return;
    if (now_utc() - nt_time_from_ticks(status.st_ctim.tv_sec, 1) > FOLDER_TIME_STEP)
        folder->listed = key_of_folder(&status);
    if (status.st_ino == folder->watched)
        return;
    uv_fs_event_stop(&folder->watch);
    folder->watched =
        uv_fs_event_start(&folder->watch, on_change, folder->path, 0) == 0 ? status.st_ino : 0;
}

static bool scan_folder(struct folder *folder) {
    DIR *entries = opendir(folder->path);
    int cause = errno;

    folder->listed = (struct file_key){0};
    if (!entries) {
        if (!folder->warned)
            log_warning("cannot look for sockets in %s yet: %s", folder->path, strerror(cause));
        folder->warned = true;
        folder->watched = 0;
        return cause == ENOENT;
    }
    keep_watching(folder, dirfd(entries));
    for (const struct dirent *entry; (entry = readdir(entries));)
        check_entry(folder, dirfd(entries), entry->d_name);
    closedir(entries);
    return true;
}

static void forget_vanished(struct scan_folders *scan) {
    for (struct socket_state *state = nt_dict_next(&scan->sockets, NULL), *next; state;
         state = next) {
        next = nt_dict_next(&scan->sockets, state);
        if (state->round != scan->round)
            nt_dict_remove(&scan->sockets, state);
    }
}

/* A process that we cannot see gives no other sign of its exit. */
static void end_unlinked(struct registry *registry) {
    struct statx status;

    NT_LIST_FOR_EACH (struct found_process, process, &registry->processes, link)
        if (!process->pid && runtime_socket_stat(process->delivery->socket_fd, "", &status) &&
            !status.stx_nlink)
            registry_end(process);
}

static void on_timer(uv_timer_t *timer) {
    struct scan_folders *scan = timer->data;
    bool complete = true;

    for (size_t i = 0; i < scan->count && !scan->must_list; i++)
        scan->must_list = !is_unchanged(&scan->folders[i]);
    if (!scan->must_list)
        return;
    scan->scan_is_soon = scan->must_list = false;
    scan->round++;
    for (size_t i = 0; i < scan->count; i++)
        complete &= scan_folder(&scan->folders[i]);
    if (!complete)
        return;
    forget_vanished(scan);
    end_unlinked(scan->registry);
}

int scan_folders_new(struct scan_folders **out, struct registry *registry, const conf_list *paths,
                     nt_error *error) {
    struct scan_folders *scan = calloc(1, sizeof(*scan) + paths->count * sizeof(struct folder));

    if (!scan)
        return nt_fail_memory(error);
    scan->registry = registry;
    scan->count = paths->count;
    scan->open_handles = scan->count + 1;
    for (size_t i = 0; i < scan->count; i++) {
        scan->folders[i] = (struct folder){.scan = scan, .path = paths->items[i]};
        uv_fs_event_init(registry->loop, &scan->folders[i].watch);
        scan->folders[i].watch.data = scan;
    }
    uv_timer_init(registry->loop, &scan->timer);
    scan->timer.data = scan;
    uv_timer_start(&scan->timer, on_timer, RESCAN_MS, RESCAN_MS);
    on_timer(&scan->timer);
    *out = scan;
    return 0;
}

static void on_closed(uv_handle_t *handle) {
    struct scan_folders *scan = handle->data;

    if (--scan->open_handles == 0)
        free(scan);
}

void scan_folders_free(struct scan_folders *scan) {
    if (!scan)
        return;
    nt_dict_deinit(&scan->sockets);
    for (size_t i = 0; i < scan->count; i++)
        uv_close((uv_handle_t *)&scan->folders[i].watch, on_closed);
    uv_close((uv_handle_t *)&scan->timer, on_closed);
}
