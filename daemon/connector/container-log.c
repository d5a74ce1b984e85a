#include "daemon/connector/container-log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/connector/monitor.h"
#include "lib/store/file.h"

#define ANCESTORS_MAX 16
#define DESCRIPTORS_MAX 4096

/* The kubelet links each container's log from here, as POD_NAMESPACE_NAME-ID.log. */
#define KUBELET_LINKS "/var/log/containers"

struct conmon_logs container_log_parse_arguments(nt_span arguments) {
    nt_cursor words = nt_cursor_over(arguments.data, arguments.size);
    struct conmon_logs logs = {0};

    while (nt_cursor_left(&words)) {
        nt_span word = nt_cursor_until(&words, 0);
        nt_cursor value = nt_cursor_over(word.data, word.size);

        if (nt_span_is(word, "-l") || nt_span_is(word, "--log-path")) {
            word = nt_cursor_until(&words, 0);
            value = nt_cursor_over(word.data, word.size);
        } else if (!nt_span_is(nt_cursor_until(&value, '='), "--log-path")) {
            continue;
        }

        /* The value is a path, a driver, or both with a colon between them. */
        if (nt_cursor_left(&value) && *value.at != '/') {
            nt_span driver = nt_cursor_until(&value, ':');

            logs.journal |= nt_span_is(driver, "journald");
            if (!nt_span_is(driver, "k8s-file"))
                continue;
        }
        if (nt_cursor_left(&value) < sizeof(logs.path))
            snprintf(logs.path, sizeof(logs.path), "%.*s", (int)nt_cursor_left(&value), value.at);
    }
    return logs;
}

/* Returns the number of a descriptor whose link reads `target`, or zero. */
static uint64_t find_descriptor(int proc_fd, const char *target) {
    DIR *folder = proc_list(proc_fd, "fd");
    uint64_t found = 0;

    for (uint64_t id, seen = 0;
         folder && !found && seen++ < DESCRIPTORS_MAX && (id = proc_next_id(folder));) {
        char name[24], link[STDERR_PATH_SIZE];

        snprintf(name, sizeof(name), "%" PRIu64, id);

        ssize_t size = readlinkat(dirfd(folder), name, link, sizeof(link));
        if (size > 0 && nt_span_is((nt_span){(const uint8_t *)link, (size_t)size}, target))
            found = id;
    }
    if (folder)
        closedir(folder);
    return found;
}

/* Opens a path of the host without following any link, and only to a regular file of `owner`. */
static int open_owned(struct log_file *file, const char *path, uid_t owner) {
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
    int r = log_file_adopt(file, fd < 0 ? -errno : fd);

    if (r < 0 || (S_ISREG(file->status.stx_mode) && file->status.stx_uid == owner))
        return r;
    log_file_close(file);
    return -EPERM;
}

/* Completes `source`, which has just got its file. */
static void take_file(struct stderr_source *source, enum stderr_kind kind) {
    NT_CLEANUP(log_file_close) struct log_file again = {.fd = -1};

    source->place.kind = kind;
    log_file_path(&source->file, source->place.path);

    /* In another mount namespace, the same path may mean a file that the monitor cannot write. */
    source->rotates = open_owned(&again, source->place.path, source->uid) == 0 &&
                      log_file_id_equal(again.id, source->file.id);
}

/* Anyone can run a conmon, so its log counts only if it has that open for writing. */
static void ask_conmon(struct stderr_source *source, int monitor_fd,
                       const struct proc_status *monitor) {
    NT_CLEANUP(nt_buf_deinit) nt_buf arguments = {0};
    NT_CLEANUP(log_file_close) struct log_file named = {.fd = -1};
    char path[STDERR_PATH_SIZE];

    proc_read(monitor_fd, "cmdline", &arguments);

    struct conmon_logs logs = container_log_parse_arguments(nt_buf_span(&arguments));
    source->pid = monitor->tgid;
    source->uid = (uid_t)monitor->uid;
    source->place.kind = logs.journal ? STDERR_CONTAINER_JOURNAL : STDERR_CONTAINER;
    if (!*logs.path || log_file_adopt(&named, proc_open_path(monitor_fd, logs.path)) < 0)
        return;
    log_file_path(&named, path);

    uint64_t descriptor = find_descriptor(monitor_fd, path);
    if (!descriptor ||
        log_file_open_written(&source->file, monitor_fd, descriptor, source->uid) < 0)
        return;
    if (S_ISREG(source->file.status.stx_mode))
        take_file(source, STDERR_CRI_FILE);
    else
        log_file_close(&source->file);
}

/* Only root can write where these paths lead, so their links are followed. */
static bool open_engine_log(struct stderr_source *source, int folder_fd, const char *path,
                            enum stderr_kind kind) {
    int fd = openat(folder_fd, path, O_PATH | O_CLOEXEC);

    if (log_file_adopt(&source->file, fd < 0 ? -errno : fd) < 0)
        return false;
    take_file(source, kind);
    return true;
}

static void find_engine_log(struct stderr_source *source) {
    json_t *settings = json_load_file(DOCKER_SETTINGS, 0, NULL);
    char name[PATH_MAX];

    snprintf(name, sizeof(name), "%s/containers/%s/%s-json.log",
             json_string_value(json_object_get(settings, "data-root")) ?: DOCKER_ROOT,
             source->container, source->container);
    json_decref(settings);
    if (open_engine_log(source, AT_FDCWD, name, STDERR_DOCKER_FILE))
        return;

    DIR *links = opendir(KUBELET_LINKS);
    snprintf(name, sizeof(name), "-%s.log", source->container);
    for (const struct dirent *entry; links && (entry = readdir(links));)
        if (nt_span_ends_with(nt_span_of(entry->d_name), name) &&
            open_engine_log(source, dirfd(links), entry->d_name, STDERR_CRI_FILE))
            break;
    if (links)
        closedir(links);
}

/*
 * A shim does not know where the log is, so this goes by the container's id. That is believed only
 * if the shim runs as root.
 */
static void ask_shim(struct stderr_source *source, int proc_fd, const struct proc_status *monitor) {
    char *cgroups = monitor->uid == 0 && !monitor->namespaced ? cgroup_read(proc_fd) : NULL;
    bool is_known = cgroups && cgroup_outermost_container(cgroups, source->container);

    free(cgroups);
    source->place.kind = STDERR_CONTAINER;
    if (!is_known)
        return;
    source->pid = source->uid = 0;
    source->place.kind = STDERR_CONTAINER_JOURNAL;
    find_engine_log(source);
}

void container_log_find(struct stderr_source *source, int proc_fd) {
    NT_CLEANUP(nt_file_close) int ancestor_fd = proc_open_parent(proc_fd);
    char pipe[32];

    snprintf(pipe, sizeof(pipe), "pipe:[%" PRIu64 "]", source->stream.inode);
    for (int i = 0; i < ANCESTORS_MAX && ancestor_fd >= 0; i++) {
        enum monitor_kind kind = monitor_kind_of(ancestor_fd);
        struct proc_status status;

        if (kind && find_descriptor(ancestor_fd, pipe) &&
            proc_read_status(ancestor_fd, &status) == 0) {
            if (kind == MONITOR_CONMON)
                ask_conmon(source, ancestor_fd, &status);
            else
                ask_shim(source, proc_fd, &status);
            return;
        }

        int next_fd = proc_open_parent(ancestor_fd);
        close(ancestor_fd);
        ancestor_fd = next_fd;
    }
}

void container_log_refresh(struct stderr_source *source) {
    struct log_file present;

    /* The kubelet makes its link only after the container has started. */
    if (source->file.fd < 0 && *source->container)
        find_engine_log(source);
    if (!source->rotates || open_owned(&present, source->place.path, source->uid) < 0)
        return;
    if (log_file_id_equal(present.id, source->file.id)) {
        log_file_close(&present);
        return;
    }
    log_file_close(&source->rotated);
    source->rotated = source->file;
    source->rotated_mark = source->marks[0];
    source->file = present;
    memset(source->marks, 0, sizeof(source->marks));
}
