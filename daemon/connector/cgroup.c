#include "daemon/connector/cgroup.h"

#include <fcntl.h>

#include "daemon/connector/proc.h"
#include "lib/base/clock.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define CONTAINER_ID_SIZE 64
#define CONTAINER_ID_SHOWN 12

static char *path_after(const char *file, const char *marker) {
    for (const char *line = file; *line; line += strcspn(line, "\n"), line += *line != 0) {
        const char *at = line + strspn(line, "0123456789");

        if (strncmp(at, marker, strlen(marker)) == 0) {
            at += strlen(marker);
            return strndup(at, strcspn(at, "\n"));
        }
    }
    return NULL;
}

char *cgroup_path(const char *file) {
    char *path = path_after(file, "::");
    char *legacy = !path || strcmp(path, "/") == 0 ? path_after(file, ":name=systemd:") : NULL;

    if (!legacy)
        return path;
    free(path);
    return legacy;
}

static bool has_suffix(const char *name, size_t size, const char *suffix) {
    size_t length = strlen(suffix);
    return size > length && memcmp(name + size - length, suffix, length) == 0;
}

/*
 * The outermost unit, because its owner can create any name below it. Only a user's own service
 * manager is looked into.
 */
char *cgroup_unit(const char *path) {
    for (const char *name = path; name && *name; name += strcspn(name, "/")) {
        name += *name == '/';

        size_t size = strcspn(name, "/");
        bool manager = strncmp(name, "user@", strlen("user@")) == 0 && name[size];
        if (!manager && (has_suffix(name, size, ".service") || has_suffix(name, size, ".scope")))
            return strndup(name, size);
    }
    return NULL;
}

/* Docker, containerd, CRI-O and Podman all put 64 hexadecimal digits somewhere in the path. */
char *cgroup_container(const char *path) {
    const char *found = NULL;

    for (const char *at = path; at && *at;) {
        size_t size = strspn(at, "0123456789abcdef");

        if (size == CONTAINER_ID_SIZE)
            found = at;
        at += size ? size : 1;
    }
    return found ? strndup(found, CONTAINER_ID_SHOWN) : NULL;
}

static bool read_number(const char *path, size_t size, const char *file, const char *key,
                        uint64_t *number) {
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    /* A group outside our own cgroup namespace shows with "..", and is not under our mount. */
    if (!path || strstr(path, "/.."))
        return false;
    nt_buf_printf(&name, CGROUP_ROOT "%.*s/%s", (int)size, path, file);
    return proc_read(AT_FDCWD, nt_buf_text(&name), &text) == 0 &&
           proc_find_number(nt_buf_text(&text), key, number);
}

static int64_t read_counter(const char *path, const char *file, const char *key) {
    uint64_t number;

    if (!read_number(path, path ? strlen(path) : 0, file, key, &number))
        return -1;
    return (int64_t)NT_MIN(number, (uint64_t)(NT_TIME_MAX / NT_MICROSECOND));
}

uint64_t cgroup_memory_room(const char *path) {
    uint64_t room = UINT64_MAX;

    for (size_t size = path ? strlen(path) + 1 : 0; size--;) {
        uint64_t limit;
        uint64_t used = 0;

        if ((path[size] && path[size] != '/') || !read_number(path, size, "memory.max", "", &limit))
            continue;
        /* The page cache counts towards the limit too, but gives way. */
        read_number(path, size, "memory.stat", "anon ", &used);
        room = NT_MIN(room, limit > used ? limit - used : 0);
    }
    return room;
}

void cgroup_read_throttling(const char *path, struct usage *usage) {
    int64_t microseconds = read_counter(path, "cpu.stat", "throttled_usec ");

    usage->throttled = microseconds < 0 ? -1 : microseconds * NT_MICROSECOND;
    usage->throttled_periods = read_counter(path, "cpu.stat", "nr_throttled ");
}

int64_t cgroup_oom_kills(const char *path) {
    return read_counter(path, "memory.events", "oom_kill ");
}
