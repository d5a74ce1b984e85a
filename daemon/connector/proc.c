#include "daemon/connector/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/runtime/symbols.h"
#include "lib/store/file.h"

#define FILE_SIZE_MAX (2 * NT_MIB)

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
    STAT_STATE = 3,
    STAT_UTIME = 14,
    STAT_STIME = 15,
    STAT_START_TIME = 22,
    STAT_RSS = 24,
    STAT_EXIT_CODE = 52,
};

/* Linux 6.15 keeps the status of a reaped process with its pidfd. Older headers lack this. */
struct pidfd_exit_info {
    uint64_t mask;
    uint64_t cgroup_id;
    uint32_t ids[11];
    int32_t exit_code;
};
#define PIDFD_EXIT_INFO_REQUEST _IOWR(0xff, 11, struct pidfd_exit_info)
#define PIDFD_EXIT_INFO_MASK UINT64_C(0x8)

int proc_open(uint64_t pid) {
    char path[32];

    snprintf(path, sizeof(path), "/proc/%" PRIu64, pid);

    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int proc_read(int directory_fd, const char *name, nt_buf *out) {
    NT_CLEANUP(nt_file_close) int fd = openat(directory_fd, name, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return -errno;
    nt_buf_clear(out);

    int r = nt_file_read_all(fd, FILE_SIZE_MAX, out);
    nt_buf_text(out);
    return r < 0 && r != -E2BIG ? r : nt_buf_status(out);
}

static const char *find_line(const char *text, const char *key) {
    size_t size = strlen(key);

    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (strncmp(line, key, size) == 0)
            return line + size;
    }
    return NULL;
}

/* Stays within the line. */
static bool next_number(const char **at, uint64_t *number) {
    const char *start = *at + strspn(*at, " \t");
    size_t size = strspn(start, "0123456789");

    *at = start + size;
    return nt_text_to_number((nt_span){(const uint8_t *)start, size}, number);
}

bool proc_find_number(const char *text, const char *key, uint64_t *number) {
    const char *at = find_line(text, key);
    return at && next_number(&at, number);
}

static int read_status_file(int directory_fd, const char *name, struct proc_status *status) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    int r = proc_read(directory_fd, name, &file);
    const char *text = nt_buf_text(&file);

    *status = (struct proc_status){0};
    if (r < 0)
        return r;
    if (!proc_find_number(text, "Tgid:", &status->tgid) ||
        !proc_find_number(text, "Pid:", &status->local_id))
        return -ESRCH;
    proc_find_number(text, "Uid:", &status->uid);
    proc_find_number(text, "Threads:", &status->threads);

    const char *ids = find_line(text, "NSpid:");
    for (size_t depth = 0; ids && next_number(&ids, &status->local_id); depth++)
        status->namespaced = depth > 0;
    return 0;
}

int proc_read_status(int proc_fd, struct proc_status *status) {
    return read_status_file(proc_fd, "status", status);
}

int proc_read_stat(int proc_fd, struct proc_stat *stat) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    uint64_t fields[STAT_EXIT_CODE + 1] = {0};
    int r = proc_read(proc_fd, "stat", &file);

    /* The name before the state may hold anything, parentheses too. */
    const char *at = strrchr(nt_buf_text(&file), ')');
    if (r < 0 || !at || at[1] != ' ')
        return r < 0 ? r : -ESRCH;
    stat->state = at[2];
    for (int field = STAT_STATE; field <= STAT_EXIT_CODE && (at = strchr(at, ' ')); field++)
        next_number(&at, &fields[field]);
    stat->cpu_ticks = fields[STAT_UTIME] + fields[STAT_STIME];
    stat->start_time = fields[STAT_START_TIME];
    stat->rss_pages = fields[STAT_RSS];
    stat->exit_status = (int)fields[STAT_EXIT_CODE];
    return 0;
}

static int64_t find_offset(const char *text, const char *clock) {
    const char *at = find_line(text, clock);
    char *end;

    if (!at)
        return 0;

    int64_t seconds = strtoll(at, &end, 10);
    return nt_time_from_ticks(seconds, 1) + strtoll(end, NULL, 10) % NT_SECOND;
}

static struct proc_offsets read_offsets_file(int directory_fd, const char *name) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};

    proc_read(directory_fd, name, &file);
    return (struct proc_offsets){find_offset(nt_buf_text(&file), "monotonic"),
                                 find_offset(nt_buf_text(&file), "boottime")};
}

struct proc_offsets proc_read_offsets(int proc_fd) {
    struct proc_offsets theirs = read_offsets_file(proc_fd, "timens_offsets");
    struct proc_offsets ours = read_offsets_file(AT_FDCWD, "/proc/self/timens_offsets");

    return (struct proc_offsets){nt_time_clamp(theirs.monotonic - ours.monotonic),
                                 nt_time_clamp(theirs.boottime - ours.boottime)};
}

int proc_read_variable(int proc_fd, const char *name, char **value) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    size_t size = strlen(name);
    int r = proc_read(proc_fd, "environ", &file);
    const char *text = nt_buf_text(&file);

    *value = NULL;
    for (const char *at = text; r == 0 && at < text + file.size; at += strlen(at) + 1)
        if (strncmp(at, name, size) == 0 && at[size] == '=')
            return (*value = strndup(at + size + 1, PROTOCOL_TEXT_MAX)) ? 0 : -ENOMEM;
    return r;
}

char *proc_read_command_line(int proc_fd) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    nt_buf line = {0};

    if (proc_read(proc_fd, "cmdline", &file) < 0 || !file.size)
        return NULL;

    const char *text = nt_buf_text(&file);
    for (const char *at = text; at < text + file.size && line.size < PROTOCOL_TEXT_MAX;
         at += strlen(at) + 1) {
        const char *quote = strchr(at, ' ') ? "\"" : "";
        nt_buf_printf(&line, "%s%s%s%s", at == text ? "" : " ", quote, at, quote);
    }
    return nt_buf_steal_text(&line);
}

/* A line reads "START-END r-xp OFFSET DEVICE INODE PATH". A replaced file has a remark after it. */
static void take_mapping(const char *line, nt_buf *out) {
    const char *name = strrchr(line, '/');
    const char *extension = name ? strrchr(name, '.') : NULL;
    char *at;
    uint64_t start = strtoull(line, &at, 16);
    uint64_t end = *at == '-' ? strtoull(at + 1, &at, 16) : 0;

    if (extension && extension - name <= NAME_MAX && strncmp(at, " r-x", strlen(" r-x")) == 0 &&
        (strcmp(extension, ".dll") == 0 || strcmp(extension, ".dll (deleted)") == 0))
        nt_image_write(out, start, end,
                       (nt_span){(const uint8_t *)name + 1, (size_t)(extension - name - 1)});
}

int proc_read_images(int proc_fd, nt_buf *out) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    int r = proc_read(proc_fd, "maps", &file);
    char *rest = r == 0 ? (char *)file.data : NULL;

    while (rest && out->size < PROTOCOL_IMAGES_SIZE_MAX)
        take_mapping(strsep(&rest, "\n"), out);
    return r < 0 ? r : nt_buf_status(out);
}

char *proc_user_name(uint64_t uid) {
    struct passwd entry, *found = NULL;
    char room[16 * NT_KIB];

    getpwuid_r((uid_t)uid, &entry, room, sizeof(room), &found);
    return found ? strdup(found->pw_name) : NULL;
}

int64_t proc_ticks_to_time(uint64_t ticks) {
    return nt_time_from_ticks((int64_t)ticks, sysconf(_SC_CLK_TCK));
}

static uint64_t local_id_of(int tasks_fd, uint64_t tid, const nt_map *known) {
    const nt_map_entry *entry = nt_map_find(known, tid);
    struct proc_status status;
    char name[40];

    if (entry)
        return entry->number;
    snprintf(name, sizeof(name), "%" PRIu64 "/status", tid);
    return read_status_file(tasks_fd, name, &status) < 0 ? 0 : status.local_id;
}

int proc_update_threads(int proc_fd, nt_map *threads) {
    int fd = openat(proc_fd, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *tasks = fd < 0 ? NULL : fdopendir(fd);
    nt_map present = {0};
    int r = tasks ? 0 : -errno;

    for (const struct dirent *task; tasks && r == 0 && (task = readdir(tasks));) {
        uint64_t tid = 0;
        uint64_t local_id =
            nt_text_to_number(nt_span_of(task->d_name), &tid) ? local_id_of(fd, tid, threads) : 0;
        nt_map_entry *entry = local_id ? nt_map_insert(&present, tid) : NULL;

        if (entry)
            entry->number = local_id;
        else if (local_id)
            r = -ENOMEM;
    }
    if (tasks)
        closedir(tasks);
    else
        nt_file_close(&fd);
    nt_map_deinit(threads);
    *threads = present;
    return r;
}

int proc_exit_status(int proc_fd, int pidfd, bool traceable) {
    struct pidfd_exit_info info = {.mask = PIDFD_EXIT_INFO_MASK};
    struct proc_stat stat;

    if (traceable && proc_read_stat(proc_fd, &stat) == 0 && stat.state == 'Z')
        return stat.exit_status;
    if (ioctl(pidfd, PIDFD_EXIT_INFO_REQUEST, &info) == 0 && (info.mask & PIDFD_EXIT_INFO_MASK))
        return info.exit_code;
    return -1;
}
