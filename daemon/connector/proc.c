#include "daemon/connector/proc.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/openat2.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/store/file.h"
#include "os/now.h"

#define FILE_SIZE_MAX (2 * NT_MIB)
#define WHOLE_READ_SIZE 2048

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
    STAT_STATE = 3,
    STAT_MINOR_FAULTS = 10,
    STAT_MAJOR_FAULTS = 12,
    STAT_START_TIME = 22,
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

static bool read_parent(int proc_fd, uint64_t *parent) {
    NT_CLEANUP(nt_buf_deinit) nt_buf status = {0};

    return proc_read_whole(proc_fd, "status", &status) == 0 &&
           proc_find_number(nt_buf_text(&status), "PPid:", parent);
}

int proc_open_parent(int proc_fd) {
    uint64_t parent, again;

    if (!read_parent(proc_fd, &parent))
        return -ESRCH;
    if (parent <= 1)
        return -ENOENT;

    /* If the parent has ended meanwhile, its pid may have gone to another process. */
    int fd = proc_open(parent);
    if (fd >= 0 && read_parent(proc_fd, &again) && again == parent)
        return fd;
    nt_file_close(&fd);
    return -ESRCH;
}

int proc_open_path(int proc_fd, const char *path) {
    NT_CLEANUP(nt_file_close) int root_fd = openat(proc_fd, "root", O_PATH | O_CLOEXEC);
    struct open_how how = {
        .flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    char absolute[2 * PATH_MAX];

    if (root_fd < 0)
        return -errno;

    ssize_t size = path[0] == '/' ? 0 : readlinkat(proc_fd, "cwd", absolute, PATH_MAX);
    if (size < 0)
        return -ENOENT;
    snprintf(absolute + size, sizeof(absolute) - (size_t)size, "/%s", path);

    int fd = (int)syscall(SYS_openat2, root_fd, absolute, &how, sizeof(how));
    if (fd >= 0)
        return fd;
    return errno == EACCES || errno == EMFILE || errno == EAGAIN || errno == ENOSYS ? -errno
                                                                                    : -ENOENT;
}

/* Without O_NONBLOCK, whoever holds a lease on the file could make this wait. */
int proc_reopen(int path_fd) {
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);

    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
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

static int read_whole(int fd, nt_buf *out) {
    char text[WHOLE_READ_SIZE];

    nt_buf_clear(out);
    for (ssize_t size = sizeof(text); size == sizeof(text) && out->size < FILE_SIZE_MAX;) {
        size = pread(fd, text, sizeof(text), (off_t)out->size);
        if (size < 0)
            return -errno;
        nt_buf_put(out, text, (size_t)size);
        if (out->failed)
            break;
    }
    nt_buf_text(out);
    return nt_buf_status(out);
}

int proc_read_whole(int directory_fd, const char *name, nt_buf *out) {
    NT_CLEANUP(nt_file_close) int fd = openat(directory_fd, name, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? -errno : read_whole(fd, out);
}

static const char *find_line(const char *text, const char *key) {
    size_t size = strlen(key);

    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if ((!size || *line == *key) && strncmp(line, key, size) == 0)
            return line + size;
    }
    return NULL;
}

bool proc_next_number(const char **at, uint64_t *number) {
    const char *start = *at + strspn(*at, " \t");
    size_t size = strspn(start, "0123456789");

    *at = start + size;
    return nt_text_to_number((nt_span){(const uint8_t *)start, size}, number);
}

bool proc_find_number(const char *text, const char *key, uint64_t *number) {
    const char *at = find_line(text, key);
    return at && proc_next_number(&at, number);
}

int proc_read_open_status(int fd, struct proc_status *status) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    int r = read_whole(fd, &file);
    const char *text = nt_buf_text(&file);

    *status = (struct proc_status){0};
    if (r < 0)
        return r;
    if (!proc_find_number(text, "Tgid:", &status->tgid) ||
        !proc_find_number(text, "Pid:", &status->local_id))
        return -ESRCH;
    proc_find_number(text, "Uid:", &status->uid);
    proc_find_number(text, "Threads:", &status->threads);
    proc_find_number(text, "VmRSS:", &status->rss);
    proc_find_number(text, "VmHWM:", &status->peak_rss);
    proc_find_number(text, "RssFile:", &status->file_rss);
    status->rss *= NT_KIB;
    status->file_rss *= NT_KIB;
    status->peak_rss *= NT_KIB;

    const char *own_name = find_line(text, "Name:\t") ?: "";
    snprintf(status->name, sizeof(status->name), "%.*s", (int)strcspn(own_name, "\n"), own_name);
    status->state = *(find_line(text, "State:\t") ?: "");

    const char *ids = find_line(text, "NSpid:");
    for (size_t depth = 0; ids && proc_next_number(&ids, &status->local_id); depth++)
        status->namespaced = depth > 0;
    return 0;
}

int proc_read_status_at(int directory_fd, const char *name, struct proc_status *status) {
    NT_CLEANUP(nt_file_close) int fd = openat(directory_fd, name, O_RDONLY | O_CLOEXEC);

    *status = (struct proc_status){0};
    return fd < 0 ? -errno : proc_read_open_status(fd, status);
}

int proc_read_status(int proc_fd, struct proc_status *status) {
    return proc_read_status_at(proc_fd, "status", status);
}

bool proc_is_runnable(uint64_t id) {
    NT_CLEANUP(nt_file_close) int proc_fd = proc_open(id);
    struct proc_status status;

    return proc_fd >= 0 && proc_read_status(proc_fd, &status) == 0 && status.state == 'R';
}

int proc_read_thread_status(int proc_fd, uint32_t tid, struct proc_status *status) {
    char name[sizeof("task/4294967295/status")];

    snprintf(name, sizeof(name), "task/%u/status", tid);
    return proc_read_status_at(proc_fd, name, status);
}

int proc_read_stat(int proc_fd, struct proc_stat *stat) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    uint64_t fields[STAT_EXIT_CODE + 1] = {0};
    int r = proc_read_whole(proc_fd, "stat", &file);

    /* The name before the state may hold anything, parentheses too. */
    const char *at = strrchr(nt_buf_text(&file), ')');
    if (r < 0 || !at || at[1] != ' ')
        return r < 0 ? r : -ESRCH;
    stat->state = at[2];
    for (int field = STAT_STATE; field <= STAT_EXIT_CODE && (at = strchr(at, ' ')); field++)
        proc_next_number(&at, &fields[field]);
    stat->start_time = fields[STAT_START_TIME];
    stat->minor_faults = fields[STAT_MINOR_FAULTS];
    stat->major_faults = fields[STAT_MAJOR_FAULTS];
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

struct proc_offsets proc_own_offsets(void) {
    return read_offsets_file(AT_FDCWD, "/proc/self/timens_offsets");
}

struct proc_offsets proc_read_offsets(int proc_fd) {
    struct proc_offsets theirs = read_offsets_file(proc_fd, "timens_offsets");
    struct proc_offsets ours = proc_own_offsets();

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

char *proc_user_name(uint64_t uid) {
    struct passwd entry, *found = NULL;
    char room[16 * NT_KIB];

    getpwuid_r((uid_t)uid, &entry, room, sizeof(room), &found);
    return found ? strdup(found->pw_name) : NULL;
}

uint64_t proc_available_memory(void) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    uint64_t kib;

    if (proc_read_whole(AT_FDCWD, "/proc/meminfo", &file) < 0 ||
        !proc_find_number(nt_buf_text(&file), "MemAvailable:", &kib))
        return UINT64_MAX;
    return kib * NT_KIB;
}

int64_t proc_ticks_to_time(uint64_t ticks) {
    return nt_time_from_ticks((int64_t)ticks, sysconf(_SC_CLK_TCK));
}

int64_t proc_started_at(const struct proc_stat *stat) {
    return now() - (now_on(CLOCK_BOOTTIME) - proc_ticks_to_time(stat->start_time));
}

DIR *proc_list(int proc_fd, const char *name) {
    int fd = openat(proc_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);

    if (!folder)
        nt_file_close(&fd);
    return folder;
}

uint64_t proc_next_id(DIR *folder) {
    uint64_t id;

    for (const struct dirent *entry; (entry = readdir(folder));)
        if (nt_text_to_number(nt_span_of(entry->d_name), &id) && id)
            return id;
    return 0;
}

int64_t proc_count_descriptors(int proc_fd) {
    struct stat status;
    int64_t count = 0;

    if (fstatat(proc_fd, "fd", &status, 0) == 0 && status.st_size > 0)
        return status.st_size;

    DIR *folder = proc_list(proc_fd, "fd");
    if (!folder)
        return -1;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static uint64_t local_id_of(int tasks_fd, uint64_t tid, const nt_map *known) {
    const nt_map_entry *entry = nt_map_find(known, tid);
    struct proc_status status;
    char name[40];

    if (entry)
        return entry->number;
    snprintf(name, sizeof(name), "%" PRIu64 "/status", tid);
    return proc_read_status_at(tasks_fd, name, &status) < 0 ? 0 : status.local_id;
}

int proc_update_threads(int proc_fd, nt_map *threads) {
    DIR *tasks = proc_list(proc_fd, "task");
    nt_map present = {0};
    int r = tasks ? 0 : -errno;

    for (uint64_t tid; tasks && r == 0 && (tid = proc_next_id(tasks));) {
        uint64_t local_id = local_id_of(dirfd(tasks), tid, threads);
        nt_map_entry *entry = local_id ? nt_map_insert(&present, tid) : NULL;

        if (entry)
            entry->number = local_id;
        else if (local_id)
            r = -ENOMEM;
    }
    if (tasks)
        closedir(tasks);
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
