#include "daemon/connector/cgroup-mounts.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "daemon/connector/proc.h"
#include "lib/base/text.h"

/* These are the fields of a line of mountinfo, up to the optional ones. */
enum {
    FIELD_ID,
    FIELD_DEVICE = 2,
    FIELD_ROOT,
    FIELD_POINT,
    FIELDS,
};

const char *const cgroup_hierarchy_names[CGROUP_HIERARCHIES] = {
    [CGROUP_UNIFIED] = "",
    [CGROUP_CPU] = "cpu",
    [CGROUP_MEMORY] = "memory",
    [CGROUP_FREEZER] = "freezer",
    [CGROUP_SYSTEMD] = "name=systemd",
};

/* The list has commas between its names. An empty one holds the empty name. */
static bool lists(nt_span list, const char *name) {
    do
        if (nt_span_is(nt_text_take_until(&list, ","), name))
            return true;
    while (list.size);
    return false;
}

/* A line reads "ID:CONTROLLERS:PATH". Returns the path, whose data is NULL if it is another's. */
static nt_span path_in_line(nt_span line, enum cgroup_hierarchy hierarchy) {
    nt_text_take_until(&line, ":");

    nt_span list = nt_text_take_until(&line, ":");
    return nt_span_starts_with(line, "/") && lists(list, cgroup_hierarchy_names[hierarchy])
               ? line
               : (nt_span){0};
}

nt_span cgroup_find_path(const char *file, enum cgroup_hierarchy hierarchy) {
    nt_span path = {0};

    for (nt_span left = nt_span_of(file ?: ""); left.size && !path.data;)
        path = path_in_line(nt_text_take_until(&left, "\n"), hierarchy);
    return path;
}

/* Takes `groups` off the front of a path, if they are whole names there. */
static bool skip_groups(nt_span *path, const char *groups) {
    nt_span rest = *path;

    if (!nt_span_skip(&rest, groups) || (rest.size && rest.data[0] != '/'))
        return false;
    *path = rest;
    return true;
}

/* Returns how many levels above our namespace's root the mount's top is, or -1 if it is beside. */
static int height_of(const struct cgroup_mount *mount) {
    nt_span root = nt_span_of(mount->root);
    int height = 0;

    while (skip_groups(&root, "/.."))
        height++;
    return root.size ? -1 : height;
}

/* The kernel writes spaces, newlines and backslashes as three octal digits after a backslash. */
static bool unescape(nt_span text, char out[static CGROUP_MOUNT_PATH_SIZE]) {
    size_t size = 0;

    for (size_t i = 0; i < text.size && size < CGROUP_MOUNT_PATH_SIZE; i++) {
        const uint8_t *at = text.data + i;
        bool escaped = *at == '\\' && text.size - i > 3;

        out[size++] = (char)(escaped ? (at[1] & 3) << 6 | (at[2] & 7) << 3 | (at[3] & 7) : *at);
        i += escaped ? 3 : 0;
    }
    if (size == CGROUP_MOUNT_PATH_SIZE)
        return false;
    out[size] = 0;
    return *out == '/';
}

bool cgroup_mount_parse(nt_span line, struct cgroup_mount *mount) {
    nt_span fields[FIELDS];
    uint64_t major, minor;

    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = nt_text_take_until(&line, " ");
    while (line.size && !nt_span_is(nt_text_take_until(&line, " "), "-"))
        continue;

    nt_span type = nt_text_take_until(&line, " ");
    nt_text_take_until(&line, " ");
    *mount = (struct cgroup_mount){
        .hierarchies = nt_span_is(type, "cgroup2") ? 1U << CGROUP_UNIFIED : 0,
        .local_events = lists(line, "memory_localevents"),
    };
    for (unsigned each = CGROUP_UNIFIED + 1; each < CGROUP_HIERARCHIES; each++)
        if (nt_span_is(type, "cgroup") && lists(line, cgroup_hierarchy_names[each]))
            mount->hierarchies |= 1U << each;
    if (!mount->hierarchies || !nt_text_to_number(fields[FIELD_ID], &mount->id) ||
        !nt_text_to_number(nt_text_take_until(&fields[FIELD_DEVICE], ":"), &major) ||
        !nt_text_to_number(fields[FIELD_DEVICE], &minor) ||
        !unescape(fields[FIELD_ROOT], mount->root) || !unescape(fields[FIELD_POINT], mount->point))
        return false;
    mount->device = makedev((unsigned)major, (unsigned)minor);
    if (strcmp(mount->root, "/") == 0)
        *mount->root = 0;
    return true;
}

static bool holds_us(const struct cgroup_mount *mount, nt_span own_path) {
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf members = {0};
    uint64_t pid;

    nt_buf_printf(&name, "%s%s%.*s/cgroup.procs", mount->point, mount->home, (int)own_path.size,
                  own_path.data);
    if (proc_read(AT_FDCWD, nt_buf_text(&name), &members) < 0)
        return false;
    for (nt_span left = nt_buf_span(&members); left.size;)
        if (nt_text_to_number(nt_text_take_until(&left, "\n"), &pid) && pid == (uint64_t)getpid())
            return true;
    return false;
}

/* Lengthens `home` by so many levels, to the group from which `own_path` leads to our process. */
static bool find_home(struct cgroup_mount *mount, int levels, nt_span own_path) {
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
    size_t size = strlen(mount->home);
    size_t room = sizeof(mount->home) - size;
    bool found = false;

    if (!levels)
        return holds_us(mount, own_path);
    nt_buf_printf(&name, "%s%s", mount->point, mount->home);

    DIR *folder = proc_list(AT_FDCWD, nt_buf_text(&name));
    if (!folder)
        return false;
    for (const struct dirent *entry; !found && (entry = readdir(folder));)
        found = entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
                strcmp(entry->d_name, "..") != 0 &&
                (size_t)snprintf(mount->home + size, room, "/%s", entry->d_name) < room &&
                find_home(mount, levels - 1, own_path);
    closedir(folder);
    return found;
}

static bool has_file(const struct cgroup_mount *mount, const char *file) {
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};

    nt_buf_printf(&name, "%s/%s", mount->point, file);
    return access(nt_buf_text(&name), F_OK) == 0;
}

/* The list also has mounts that another covers. Before Linux 5.8, only their devices tell. */
static bool is_uncovered(const struct cgroup_mount *mount) {
    struct statx status;

    if (statx(AT_FDCWD, mount->point, 0, STATX_MNT_ID, &status) < 0)
        return false;
    return status.stx_mask & STATX_MNT_ID
               ? status.stx_mnt_id == mount->id
               : makedev(status.stx_dev_major, status.stx_dev_minor) == mount->device;
}

/* Replaces `chosen` if the other mount shows more, or covers it. */
static void consider(struct cgroup_mount *chosen, struct cgroup_mount mount,
                     enum cgroup_hierarchy hierarchy, const char *own_groups) {
    nt_span own_path = cgroup_find_path(own_groups, hierarchy);
    int height = height_of(&mount);

    if (*chosen->point && strcmp(chosen->point, mount.point) != 0 && height <= height_of(chosen))
        return;
    if (height > 0 && !(own_path.data && find_home(&mount, height, own_path))) {
        /*
         * No path can be completed with this mount. Keeping it stops us from reading wrong groups.
         */
        if (*chosen->point && strcmp(chosen->point, mount.point) != 0)
            return;
        *mount.home = 0;
    }
    /* Only the root group lacks cgroup.events in version 2, or has release_agent in version 1. */
    mount.whole = hierarchy == CGROUP_UNIFIED ? !has_file(&mount, "cgroup.events")
                                              : has_file(&mount, "release_agent");
    *chosen = mount;
}

void cgroup_mounts_find(struct cgroup_mount mounts[static CGROUP_HIERARCHIES],
                        const char *mountinfo, const char *own_groups) {
    memset(mounts, 0, CGROUP_HIERARCHIES * sizeof(*mounts));
    for (nt_span left = nt_span_of(mountinfo); left.size;) {
        struct cgroup_mount mount;

        if (!cgroup_mount_parse(nt_text_take_until(&left, "\n"), &mount) || !is_uncovered(&mount))
            continue;
        for (unsigned each = 0; each < CGROUP_HIERARCHIES; each++)
            if (mount.hierarchies >> each & 1)
                consider(&mounts[each], mount, each, own_groups);
    }
}

static void put_completed(nt_buf *out, const char *home, nt_span path) {
    size_t kept = strlen(home);

    while (kept && skip_groups(&path, "/.."))
        while (home[--kept] != '/')
            continue;
    nt_buf_put(out, home, kept);
    if (path.size > strlen("/"))
        nt_buf_put_span(out, path);
    else if (!kept)
        nt_buf_put_u8(out, '/');
}

void cgroup_mounts_complete(const struct cgroup_mount mounts[static CGROUP_HIERARCHIES],
                            const char *file, nt_buf *out) {
    for (nt_span left = nt_span_of(file); left.size;) {
        nt_span line = nt_text_take_until(&left, "\n");
        const char *home = "";
        nt_span path = {0};

        for (unsigned each = 0; each < CGROUP_HIERARCHIES && !path.data; each++)
            if (*mounts[each].home && (path = path_in_line(line, each)).data)
                home = mounts[each].home;
        nt_buf_put(out, line.data, line.size - path.size);
        if (path.data)
            put_completed(out, home, path);
        nt_buf_put_u8(out, '\n');
    }
}

bool cgroup_mount_locate(const struct cgroup_mount *mount, nt_span *path) {
    /* A path that was completed already starts at the mount's top. */
    return path->data && (*mount->home || skip_groups(path, mount->root)) &&
           !skip_groups(path, "/..");
}
