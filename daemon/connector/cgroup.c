#include "daemon/connector/cgroup.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "daemon/connector/cgroup-mounts.h"
#include "daemon/connector/proc.h"
#include "lib/base/clock.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define CONTAINER_ID_SHOWN 12

/* Version 1 shows "no limit" as a number just below 2^63. */
#define NO_MEMORY_LIMIT (UINT64_C(1) << 62)

#define MILLICORES 1000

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

/* A process's group in one hierarchy. */
struct group {
    const struct dialect *dialect;
    const struct cgroup_mount *mount;
    const char *usual_mount; /* This is its folder in CGROUP_ROOT, for when no mount is known. */
    nt_span path;            /* It lies within the mount. Its data is NULL if it is out of sight. */
};

/* Only cgroup_use_mounts() writes these. */
static struct cgroup_mount mounts[CGROUP_HIERARCHIES];

void cgroup_use_mounts(const char *mountinfo, const char *own_groups) {
    cgroup_mounts_find(mounts, mountinfo, own_groups);
}

char *cgroup_read(int proc_fd) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf completed = {0};

    if (proc_read_whole(proc_fd, "cgroup", &file) < 0)
        return NULL;
    cgroup_mounts_complete(mounts, nt_buf_text(&file), &completed);
    return nt_buf_steal_text(&completed);
}

char *cgroup_path(const char *file) {
    nt_span path = cgroup_find_path(file, CGROUP_UNIFIED);
    nt_span legacy = cgroup_find_path(file, CGROUP_SYSTEMD);

    if (legacy.data && path.size <= strlen("/"))
        path = legacy;
    return path.data ? strndup((const char *)path.data, path.size) : NULL;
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
static const char *find_container_id(const char *at) {
    for (size_t size; at && *at; at += size ? size : 1)
        if ((size = strspn(at, "0123456789abcdef")) == CGROUP_CONTAINER_ID_SIZE)
            return at;
    return NULL;
}

char *cgroup_container(const char *path) {
    const char *last = NULL;

    for (const char *id; (id = find_container_id(path)); path = id + CGROUP_CONTAINER_ID_SIZE)
        last = id;
    return last ? strndup(last, CONTAINER_ID_SHOWN) : NULL;
}

bool cgroup_outermost_container(const char *file, char id[static CGROUP_CONTAINER_ID_SIZE + 1]) {
    char *path = cgroup_path(file);

    snprintf(id, CGROUP_CONTAINER_ID_SIZE + 1, "%.*s", CGROUP_CONTAINER_ID_SIZE,
             find_container_id(path) ?: "");
    free(path);
    return *id;
}

/* Version 2 has each controller that version 1 has not. */
static enum cgroup_hierarchy hierarchy_with(const char *file, enum cgroup_hierarchy controller) {
    return cgroup_find_path(file, controller).data ? controller : CGROUP_UNIFIED;
}

static struct group find_group(const char *file, enum cgroup_hierarchy controller) {
    enum cgroup_hierarchy hierarchy = hierarchy_with(file, controller);
    struct group group = {&v1, &mounts[hierarchy], cgroup_hierarchy_names[hierarchy],
                          cgroup_find_path(file, hierarchy)};

    if (hierarchy == CGROUP_UNIFIED) {
        bool is_hybrid = cgroup_find_path(file, CGROUP_MEMORY).data ||
                         cgroup_find_path(file, CGROUP_SYSTEMD).data;

        group.dialect = &v2;
        group.usual_mount = is_hybrid ? "unified" : ".";
    }
    if (!cgroup_mount_locate(group.mount, &group.path))
        group.path = (nt_span){0};
    return group;
}

static bool is_top(nt_span path) {
    return path.size <= strlen("/");
}

static nt_span parent_of(nt_span path) {
    while (path.size && path.data[--path.size] != '/')
        continue;
    return path;
}

/* Moves to the parent, or returns false. The very top has no limits, and so is left out. */
static bool ascend(struct group *group) {
    if (is_top(group->path))
        return false;
    group->path = parent_of(group->path);
    return !is_top(group->path) || !group->mount->whole;
}

static const char *name_file(struct group group, const char *file, nt_buf *name) {
    if (*group.mount->point)
        nt_buf_put_text(name, group.mount->point);
    else
        nt_buf_printf(name, CGROUP_ROOT "/%s", group.usual_mount);
    nt_buf_printf(name, "%.*s/%s", (int)group.path.size, group.path.data, file);
    return nt_buf_text(name);
}

/* Returns the file's text, which is empty if it cannot be read. */
static const char *read_file(struct group group, const char *file, nt_buf *text) {
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};

    if (!group.path.data || proc_read_whole(AT_FDCWD, name_file(group, file, &name), text) < 0)
        return "";
    return nt_buf_text(text);
}

static bool read_number(struct group group, const char *file, const char *key, uint64_t *number) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    return proc_find_number(read_file(group, file, &text), key, number);
}

uint64_t cgroup_memory_id(const char *file) {
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
    struct group group = find_group(file, CGROUP_MEMORY);
    struct stat status;

    return group.path.data && stat(name_file(group, "", &name), &status) == 0 ? status.st_ino : 0;
}

nt_span cgroup_memory_path(const char *file) {
    nt_span path = cgroup_find_path(file, hierarchy_with(file, CGROUP_MEMORY));

    return path.data ? path : nt_span_of("");
}

void cgroup_name_group(nt_span path, size_t levels, char name[static GROUP_NAME_SIZE]) {
    while (levels--)
        path = parent_of(path);

    nt_span last = is_top(path) ? nt_span_of("/") : nt_span_after(path, parent_of(path).size + 1);
    snprintf(name, GROUP_NAME_SIZE, "%.*s", (int)last.size, last.data);
}

static int64_t to_counter(uint64_t number, int64_t unit) {
    return (int64_t)NT_MIN(number, (uint64_t)(NT_TIME_MAX / unit)) * unit;
}

static int64_t find_counter(const char *text, const char *key, int64_t unit) {
    uint64_t number;

    return proc_find_number(text, key, &number) ? to_counter(number, unit) : -1;
}

/* This and the next return zero for no limit, and -1 if the group does not tell. */
static int64_t read_cpu_limit(struct group group) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const char *at = read_file(group, group.dialect == &v2 ? "cpu.max" : "cpu.cfs_quota_us", &text);
    uint64_t quota;
    uint64_t period = 0;

    if (!*at)
        return -1;
    if (!proc_next_number(&at, &quota))
        return 0;
    if (!proc_next_number(&at, &period))
        read_number(group, "cpu.cfs_period_us", "", &period);
    return period ? NT_MAX((int64_t)((uint64_t)to_counter(quota, MILLICORES) / period), 1) : -1;
}

static int64_t read_memory_limit(struct group group) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const char *at = read_file(group, group.dialect->memory_limit, &text);
    uint64_t limit;

    if (!*at)
        return -1;
    return proc_next_number(&at, &limit) && limit < NO_MEMORY_LIMIT ? to_counter(limit, 1) : 0;
}

static int64_t tighter(int64_t a, int64_t b) {
    return a > 0 && b > 0 ? NT_MIN(a, b) : NT_MAX(a, b);
}

/*
 * Takes the tightest limit of the levels that told. There is surely none only if no level lies
 * above the mount, and if some level did tell or the group is the top, which can have none.
 */
static int64_t conclude(struct group group, int64_t tightest) {
    if (tightest > 0)
        return tightest;
    return group.path.data && group.mount->whole && (tightest == 0 || is_top(group.path)) ? 0 : -1;
}

uint64_t cgroup_read_memory(const char *file, int64_t *limit) {
    const struct group own = find_group(file, CGROUP_MEMORY);
    struct group group = own;
    uint64_t room = UINT64_MAX;
    int64_t tightest = -1;

    do {
        int64_t here = read_memory_limit(group);
        uint64_t used = 0;

        tightest = tighter(tightest, here);
        if (here <= 0)
            continue;
        /* The page cache counts towards the limit too, but gives way. */
        read_number(group, "memory.stat", group.dialect->anonymous, &used);
        room = NT_MIN(room, (uint64_t)here - NT_MIN(used, (uint64_t)here));
    } while (ascend(&group));
    *limit = conclude(own, tightest);
    return room;
}

int64_t cgroup_read_cpu_limits(const char *file, struct cgroup_cpu *cpu) {
    const struct group own = find_group(file, CGROUP_CPU);
    struct group group = own;
    int64_t tightest = -1;
    size_t level = 0;

    do {
        int64_t limit = read_cpu_limit(group);

        tightest = tighter(tightest, limit);
        if (level < CGROUP_LEVELS)
            cpu->levels[level++].limit = limit;
    } while (ascend(&group));
    return conclude(own, tightest);
}

/* Reads a level's counters. Returns their growth, which is all of them if `from_zero`. */
static struct cgroup_cpu_level count_throttling(struct group group, struct cgroup_cpu_level *level,
                                                bool from_zero) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const char *stat = read_file(group, "cpu.stat", &text);
    const struct cgroup_cpu_level before =
        from_zero ? (struct cgroup_cpu_level){.counted = true} : *level;

    level->throttled = find_counter(stat, group.dialect->throttled, group.dialect->throttled_unit);
    level->periods = find_counter(stat, "nr_throttled ", 1);
    level->counted = level->throttled >= 0 && level->periods >= 0;
    if (!before.counted || !level->counted)
        return (struct cgroup_cpu_level){0};
    return (struct cgroup_cpu_level){.throttled = NT_MAX(level->throttled - before.throttled, 0),
                                     .periods = NT_MAX(level->periods - before.periods, 0)};
}

void cgroup_read_throttling(const char *file, struct cgroup_cpu *cpu, struct usage *usage) {
    struct group group = find_group(file, CGROUP_CPU);
    struct cgroup_cpu_level most = {0};
    int64_t blamed = 0;
    bool known = false;
    size_t index = 0;

    do {
        struct cgroup_cpu_level *level = &cpu->levels[index];

        /* The group itself is always read, so that a new limit there shows at once. */
        if (index && level->limit <= 0) {
            level->counted = false;
            continue;
        }

        struct cgroup_cpu_level grown = count_throttling(group, level, !cpu->counted);
        known |= level->counted;
        if (grown.throttled > most.throttled)
            most = grown;
        /* A pod often has the same limit as its one container, and the blame must not flicker. */
        if (grown.throttled / 2 <= blamed)
            continue;
        blamed = grown.throttled;
        usage->throttled_by = (struct throttler){.limit = index ? level->limit : 0};
        if (index)
            cgroup_name_group(group.path, 0, usage->throttled_by.group);
    } while (++index < CGROUP_LEVELS && ascend(&group));

    cpu->counted |= known;
    cpu->throttled = NT_MIN(cpu->throttled + most.throttled, NT_TIME_MAX);
    cpu->periods = NT_MIN(cpu->periods + most.periods, NT_TIME_MAX);
    usage->throttled = known ? cpu->throttled : -1;
    usage->throttled_periods = known ? cpu->periods : -1;
}

/* The first line reads "some avg10=0.00 avg60=0.00 avg300=0.00 total=MICROSECONDS". */
static int64_t read_pressure(struct group group, const char *file) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const char *total = strstr(read_file(group, file, &text), "total=");

    return total ? find_counter(total, "total=", NT_MICROSECOND) : -1;
}

void cgroup_read_pressure(const char *file, nt_resources *resources) {
    struct group group = find_group(file, CGROUP_UNIFIED);

    if (is_top(group.path) && group.mount->whole)
        group.path = (nt_span){0};
    resources->cpu_pressure = read_pressure(group, "cpu.pressure");
    resources->memory_pressure = read_pressure(group, "memory.pressure");
    resources->io_pressure = read_pressure(group, "io.pressure");
}

bool cgroup_is_frozen(const char *file) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    struct group legacy = find_group(file, CGROUP_FREEZER);
    uint64_t frozen = 0;

    /* The state is THAWED, FREEZING or FROZEN. */
    if (legacy.dialect == &v1 && *read_file(legacy, "freezer.state", &text) == 'F')
        return true;
    return read_number(find_group(file, CGROUP_UNIFIED), "cgroup.events", "frozen ", &frozen) &&
           frozen;
}

void cgroup_read_oom_kills(const char *file, int64_t kills[static CGROUP_LEVELS]) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    struct group group = find_group(file, CGROUP_MEMORY);
    bool parents_tell = group.dialect == &v2 && !group.mount->local_events;
    size_t level = 0;

    do
        kills[level++] =
            find_counter(read_file(group, group.dialect->memory_events, &text), "oom_kill ", 1);
    while (parents_tell && level < CGROUP_LEVELS && ascend(&group));
    while (level < CGROUP_LEVELS)
        kills[level++] = -1;
}
