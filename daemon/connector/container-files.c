#include "daemon/connector/container-files.h"

#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/connector/cgroup.h"
#include "daemon/connector/container-log.h"
#include "daemon/connector/monitor.h"
#include "lib/container/container.h"
#include "lib/store/file.h"

/* These are namespaces of containerd. */
#define DOCKER_NAMESPACE "/moby"
#define CRI_NAMESPACE "/k8s.io"

struct copying {
    int monitor_fd;
    uid_t owner; /* This is the monitor's real user. */
    nt_buf arguments;
    char folder[PATH_MAX];
    char container[CGROUP_CONTAINER_ID_SIZE + 1];
    nt_buf files[NT_CONTAINER_FILES];
    nt_container_copy copy; /* It borrows from the members above. */
};

static void copying_deinit(struct copying *copying) {
    nt_file_close(&copying->monitor_fd);
    nt_buf_deinit(&copying->arguments);
    for (size_t i = 0; i < NT_CONTAINER_FILES; i++)
        nt_buf_deinit(&copying->files[i]);
}

/* Anyone can run a monitor and choose its paths, so only files of that user's own are read. */
static NT_PRINTF(3, 4) bool read_file(const struct copying *copying, nt_buf *out,
                                      const char *format, ...) {
    char path[PATH_MAX];
    struct stat status;
    va_list arguments;

    va_start(arguments, format);
    int size = vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);
    if (size < 0 || (size_t)size >= sizeof(path))
        return false;

    NT_CLEANUP(nt_file_close) int path_fd = proc_open_path(copying->monitor_fd, path);
    if (path_fd < 0 || fstat(path_fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        status.st_uid != copying->owner)
        return false;

    NT_CLEANUP(nt_file_close) int fd = proc_reopen(path_fd);
    if (fd >= 0 && nt_file_read_all(fd, NT_CONTAINER_FILE_SIZE_MAX, out) >= 0)
        return true;
    nt_buf_clear(out);
    return false;
}

struct conmon_arguments container_files_split_arguments(nt_span arguments) {
    nt_cursor words = nt_cursor_over(arguments.data, arguments.size);
    struct conmon_arguments found = {0};

    /* Later words are for other programs, such as the command that cleans up after an exit. */
    while (nt_cursor_left(&words)) {
        nt_span word = nt_cursor_until(&words, 0);
        nt_span *value = nt_span_is(word, "-c")   ? &found.id
                         : nt_span_is(word, "-n") ? &found.name
                         : nt_span_is(word, "-b") ? &found.bundle
                                                  : NULL;

        if (value && !value->size)
            *value = nt_cursor_until(&words, 0);
    }
    return found;
}

/* The bundle is STORE/ID/userdata, or a folder below that for `podman exec`. */
static void ask_conmon(struct copying *copying) {
    proc_read(copying->monitor_fd, "cmdline", &copying->arguments);

    struct conmon_arguments found =
        container_files_split_arguments(nt_buf_span(&copying->arguments));
    const uint8_t *store = found.bundle.data;
    const uint8_t *end = found.id.size && found.bundle.size
                             ? memmem(store, found.bundle.size, found.id.data, found.id.size)
                             : NULL;

    /* A pod's labels are believed only if the monitor runs as root. */
    bool in_pod = copying->owner == 0 && nt_span_starts_with(found.name, NT_CONTAINER_POD_PREFIX);
    copying->copy = (nt_container_copy){
        in_pod ? NT_ENGINE_CRIO : NT_ENGINE_PODMAN, found.id, found.name, {{0}}};
    if (end && in_pod) {
        read_file(copying, &copying->files[0], "%.*s/config.json", (int)found.bundle.size, store);
    } else if (end) {
        int size = (int)(end - store);

        read_file(copying, &copying->files[0], "%.*s/containers.json", size, store);
        read_file(copying, &copying->files[1], "%.*s/volatile-containers.json", size, store);
    }
}

/* Call it only for a shim that runs as root, so that no other user has chosen the settings. */
static void ask_docker(struct copying *copying, const char *id) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    json_t *settings =
        read_file(copying, &text, DOCKER_SETTINGS) ? json_loads(nt_buf_text(&text), 0, NULL) : NULL;

    read_file(copying, &copying->files[0], "%s/containers/%s/config.v2.json",
              json_string_value(json_object_get(settings, "data-root")) ?: DOCKER_ROOT, id);
    json_decref(settings);
}

/* A shim works in the bundle that it was started for, which is STATE/NAMESPACE/ID. */
static void ask_shim(struct copying *copying, const char *cgroups) {
    char *folder = copying->folder;
    ssize_t size = readlinkat(copying->monitor_fd, "cwd", folder, sizeof(copying->folder) - 1);
    char *id = size > 0 ? memrchr(folder, '/', (size_t)size) : NULL;
    nt_container_copy *copy = &copying->copy;

    if (!id)
        return;
    folder[size] = *id++ = 0;
    copy->id = copy->monitored = nt_span_of(id);
    if (nt_span_ends_with(nt_span_of(folder), DOCKER_NAMESPACE)) {
        copy->engine = NT_ENGINE_DOCKER;
        if (copying->owner == 0)
            ask_docker(copying, id);
        return;
    }

    /* A pod's containers share the shim of its sandbox, and their cgroups tell them apart. */
    if (copying->owner == 0 && nt_span_ends_with(nt_span_of(folder), CRI_NAMESPACE)) {
        copy->engine = NT_ENGINE_CRI;
        if (cgroup_outermost_container(cgroups, copying->container) &&
            read_file(copying, &copying->files[0], "%s/%s/config.json", folder,
                      copying->container)) {
            copy->id = nt_span_of(copying->container);
            return;
        }
    }
    read_file(copying, &copying->files[0], "%s/%s/config.json", folder, id);
}

int container_files_copy(int proc_fd, const char *cgroups) {
    NT_CLEANUP(copying_deinit) struct copying copying = {.monitor_fd = monitor_open(proc_fd)};
    NT_CLEANUP(nt_buf_deinit) nt_buf bytes = {0};
    struct proc_status monitor;

    if (copying.monitor_fd < 0 || proc_read_status(copying.monitor_fd, &monitor) < 0)
        return -ENOENT;
    copying.owner = (uid_t)monitor.uid;
    if (monitor_kind_of(copying.monitor_fd) == MONITOR_CONMON)
        ask_conmon(&copying);
    else
        ask_shim(&copying, cgroups);
    for (size_t i = 0; i < NT_CONTAINER_FILES; i++)
        copying.copy.files[i] = nt_buf_span(&copying.files[i]);
    nt_container_copy_encode(&bytes, &copying.copy);

    int fd = bytes.failed ? -1 : memfd_create("container", MFD_CLOEXEC);
    if (fd >= 0 && nt_file_write(fd, bytes.data, bytes.size) >= 0 && lseek(fd, 0, SEEK_SET) == 0)
        return fd;
    nt_file_close(&fd);
    return -ENOMEM;
}
