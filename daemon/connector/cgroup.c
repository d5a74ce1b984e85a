#include "daemon/connector/cgroup.h"

#include <fcntl.h>

#include "daemon/connector/proc.h"
#include "lib/base/clock.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define CONTAINER_ID_SIZE 64
#define CONTAINER_ID_SHOWN 12

/* Version 1 shows "no limit" as a number just below 2^63. */
#define NO_MEMORY_LIMIT (UINT64_C(1) << 62)

/* What differs between the two versions of cgroups. */
struct dialect {
    const char *memory_limit;  /* a file */
    const char *anonymous;     /* a key of memory.stat */
    const char *memory_events; /* a file */
    const char *throttled;     /* a key of cpu.stat */
    int64_t throttled_unit;
};

static const struct dialect v1 = {"memory.limit_in_bytes", "total_rss ", "memory.oom_control",
                                  "throttled_time ", 1};
static const struct dialect v2 = {"memory.max", "anon ", "memory.events", "throttled_usec ",
                                  NT_MICROSECOND};

/* A process's group for one controller. */
struct group {
    const struct dialect *dialect;
    const char *mount; /* below CGROUP_ROOT */
    const char *path;  /* not terminated; NULL if unknown */
    size_t size;
};

/* The list has commas between its names, and ends in a colon. Version 2's is one empty name. */
static bool lists(const char *list, const char *controller) {
    for (const char *name = list;; name++) {
        size_t size = strcspn(name, ",:\n");

        if (size == strlen(controller) && memcmp(name, controller, size) == 0)
            return true;
        name += size;
        if (*name != ',')
            return false;
    }
}

/* Each line reads "ID:CONTROLLERS:PATH". */
static const char *find_path(const char *file, const char *controller) {
    for (const char *line = file; line && *line; line += strcspn(line, "\n"), line += *line != 0) {
        const char *list = line + strspn(line, "0123456789");

        if (*list++ == ':' && list[strcspn(list, ":\n")] == ':' && lists(list, controller))
            return strchr(list, ':') + 1;
    }
    return NULL;
}

char *cgroup_path(const char *file) {
    const char *path = find_path(file, "");
    const char *legacy = find_path(file, "name=systemd");

    if (legacy && (!path || strcspn(path, "\n") == strlen("/")))
        path = legacy;
    return path ? strndup(path, strcspn(path, "\n")) : NULL;
}

/* A suffix alone is no name. */
static bool is_unit(nt_span name) {
    return (nt_span_ends_with(name, ".service") && !nt_span_is(name, ".service")) ||
           (nt_span_ends_with(name, ".scope") && !nt_span_is(name, ".scope"));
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
        if (!manager && is_unit((nt_span){(const uint8_t *)name, size}))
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

static struct group find_group(const char *file, const char *controller) {
    struct group group = {&v1, controller, find_path(file, controller), 0};

    if (!group.path)
        group = (struct group){&v2, ".", find_path(file, ""), 0};
    group.size = group.path ? strcspn(group.path, "\n") : 0;
    /* A group outside our own cgroup namespace begins with "..", and is not under our mount. */
    if (group.path && strncmp(group.path, "/..", strlen("/..")) == 0)
        group.path = NULL;
    return group;
}

static bool read_number(struct group group, const char *file, const char *key, uint64_t *number) {
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    if (!group.path)
        return false;
    nt_buf_printf(&name, CGROUP_ROOT "/%s%.*s/%s", group.mount, (int)group.size, group.path, file);
    return proc_read(AT_FDCWD, nt_buf_text(&name), &text) == 0 &&
           proc_find_number(nt_buf_text(&text), key, number);
}

static int64_t read_counter(struct group group, const char *file, const char *key, int64_t unit) {
    uint64_t number;

    if (!read_number(group, file, key, &number))
        return -1;
    return (int64_t)NT_MIN(number, (uint64_t)(NT_TIME_MAX / unit)) * unit;
}

static uint64_t room_in(struct group group) {
    uint64_t limit;
    uint64_t used = 0;

    if (!read_number(group, group.dialect->memory_limit, "", &limit) || limit >= NO_MEMORY_LIMIT)
        return UINT64_MAX;
    /* The page cache counts towards the limit too, but gives way. */
    read_number(group, "memory.stat", group.dialect->anonymous, &used);
    return limit > used ? limit - used : 0;
}

uint64_t cgroup_memory_room(const char *file) {
    struct group group = find_group(file, "memory");
    uint64_t room = room_in(group);

    while (group.path && group.size--) {
        uint64_t above = group.path[group.size] == '/' ? room_in(group) : UINT64_MAX;
        room = NT_MIN(room, above);
    }
    return room;
}

void cgroup_read_throttling(const char *file, struct usage *usage) {
    struct group group = find_group(file, "cpu");

    usage->throttled =
        read_counter(group, "cpu.stat", group.dialect->throttled, group.dialect->throttled_unit);
    usage->throttled_periods = read_counter(group, "cpu.stat", "nr_throttled ", 1);
}

int64_t cgroup_oom_kills(const char *file) {
    struct group group = find_group(file, "memory");
    return read_counter(group, group.dialect->memory_events, "oom_kill ", 1);
}
