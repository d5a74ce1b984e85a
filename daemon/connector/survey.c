#include "daemon/connector/survey.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conf/target.h"
#include "daemon/connector/locate.h"
#include "daemon/connector/target.h"
#include "ipc/socket-name.h"
#include "lib/base/text.h"
#include "lib/merge/process.h"
#include "lib/runtime/command-line.h"
#include "lib/store/file.h"

/* A runtime starts its own threads before any of the application's. */
#define THREADS_LOOKED_AT 16
#define THREAD_PREFIX ".NET "
#define RUNTIME_LIBRARY "/libcoreclr.so"

/* Each of these, set to 0, keeps a runtime from making its socket. */
static const char *const switches[] = {
    "DOTNET_EnableDiagnostics",
    "DOTNET_EnableDiagnostics_IPC",
    "COMPlus_EnableDiagnostics",
    "COMPlus_EnableDiagnostics_IPC",
};

static void set_text(char *to, size_t size, nt_span text) {
    text = nt_text_prefix(text, size - 1);
    snprintf(to, size, "%.*s", (int)text.size, text.size ? (const char *)text.data : "");
}

static void add(struct survey *survey, const struct finding *finding) {
    if (survey->findings.count >= SURVEY_FINDINGS_MAX ||
        !NT_ARRAY_PUSH(&survey->findings, *finding))
        survey->incomplete = true;
}

static void identify_user(int proc_fd, struct finding *finding) {
    struct proc_status status;

    if (proc_read_status(proc_fd, &status) < 0)
        return;
    finding->uid = status.uid;

    char *user = proc_user_name(status.uid);
    set_text(finding->user, sizeof(finding->user), nt_span_of(user ? user : ""));
    free(user);
}

static void identify(int proc_fd, struct finding *finding) {
    char *command_line = proc_read_command_line(proc_fd);

    set_text(finding->name, sizeof(finding->name),
             nt_command_line_application(command_line ? command_line : ""));
    free(command_line);
    identify_user(proc_fd, finding);
}

/* Anyone may read these names, and a single-file application has no library to go by. */
static bool has_runtime_thread(int proc_fd) {
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
    int fd = openat(proc_fd, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *tasks = fd < 0 ? NULL : fdopendir(fd);
    const struct dirent *task;
    bool found = false;

    for (int i = 0; tasks && !found && i < THREADS_LOOKED_AT && (task = readdir(tasks)); i++) {
        char path[sizeof(task->d_name) + sizeof("/comm")];

        snprintf(path, sizeof(path), "%s/comm", task->d_name);
        found = proc_read(fd, path, &name) == 0 &&
                strncmp(nt_buf_text(&name), THREAD_PREFIX, strlen(THREAD_PREFIX)) == 0;
    }
    if (tasks)
        closedir(tasks);
    else
        nt_file_close(&fd);
    return found;
}

static bool file_holds(int proc_fd, const char *name, const char *text) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    return proc_read(proc_fd, name, &file) == 0 && strstr(nt_buf_text(&file), text);
}

static bool is_dotnet(int proc_fd) {
    return has_runtime_thread(proc_fd) || file_holds(proc_fd, "maps", RUNTIME_LIBRARY);
}

static bool variable_is(int proc_fd, const char *name, const char *expected) {
    char *value;
    bool same =
        proc_read_variable(proc_fd, name, &value) == 0 && value && strcasecmp(value, expected) == 0;

    free(value);
    return same;
}

static void note_socket_folder(int proc_fd, struct finding *finding) {
    char *tmpdir;

    proc_read_variable(proc_fd, "TMPDIR", &tmpdir);
    set_text(finding->detail, sizeof(finding->detail),
             nt_span_of(tmpdir && *tmpdir ? tmpdir : "/tmp"));
    free(tmpdir);
}

static enum finding_cause why_no_socket(int proc_fd, const struct proc_status *status,
                                        struct finding *finding) {
    struct proc_stat stat = {0};
    char name[64];

    for (size_t i = 0; i < NT_COUNT(switches); i++) {
        if (variable_is(proc_fd, switches[i], "0")) {
            set_text(finding->detail, sizeof(finding->detail), nt_span_of(switches[i]));
            return FINDING_DISABLED;
        }
    }
    /* The kernel remembers the name that a socket was bound to, even once the file is gone. */
    proc_read_stat(proc_fd, &stat);
    snprintf(name, sizeof(name), "/" IPC_SOCKET_PREFIX "%" PRIu64 "-%" PRIu64, status->local_id,
             stat.start_time);
    return file_holds(proc_fd, "net/unix", name) ? FINDING_REMOVED : FINDING_NO_SOCKET;
}

/* Like discovery, it hangs up at once: a runtime serves nobody else while a client is silent. */
static enum finding_cause knock(const struct survey *survey, int socket_fd, uint64_t *peer_pid) {
    struct ucred peer;
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", socket_fd);
    if (survey->passive)
        return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0 ? FINDING_USABLE : FINDING_DENIED;

    NT_CLEANUP(nt_file_close) int connection = target_connect(socket_fd);
    if (connection == -EACCES || connection == -EPERM)
        return FINDING_DENIED;
    if (connection == -ECONNREFUSED)
        return FINDING_STALE;
    if (connection >= 0 && target_peer(connection, &peer) == 0)
        *peer_pid = (uint64_t)peer.pid;
    return FINDING_USABLE;
}

typedef bool socket_fn(struct survey *survey, const char *folder, const char *file, int fd,
                       void *context);

/* Calls `visit` with an O_PATH descriptor of each runtime's socket, until it returns true. */
static bool each_socket(struct survey *survey, const char *folder, socket_fn *visit,
                        void *context) {
    DIR *entries = opendir(folder);
    bool done = false;

    for (const struct dirent *entry; entries && !done && (entry = readdir(entries));) {
        struct statx status;

        if (strncmp(entry->d_name, IPC_SOCKET_PREFIX, strlen(IPC_SOCKET_PREFIX)) != 0)
            continue;

        NT_CLEANUP(nt_file_close)
        int fd = openat(dirfd(entries), entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (fd >= 0 && locate_is_socket(fd, "", &status) &&
            !nt_map_find(&survey->known_inodes, status.stx_ino))
            done = visit(survey, folder, entry->d_name, fd, context);
    }
    if (entries)
        closedir(entries);
    return done;
}

static bool is_same_file(struct survey *survey NT_UNUSED, const char *folder NT_UNUSED,
                         const char *file NT_UNUSED, int fd, void *other_fd) {
    struct stat one, other;

    return fstat(fd, &one) == 0 && fstat(*(int *)other_fd, &other) == 0 &&
           one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

static bool is_within_reach(struct survey *survey, int socket_fd) {
    for (size_t i = 0; i < survey->folders->count; i++)
        if (each_socket(survey, survey->folders->items[i], is_same_file, &socket_fd))
            return true;
    return !survey->folders->count;
}

static enum finding_cause diagnose(struct survey *survey, int proc_fd,
                                   const struct proc_status *status, struct finding *finding) {
    NT_CLEANUP(nt_file_close) int socket_fd = locate_socket(proc_fd, status);
    uint64_t peer_pid = finding->pid;

    if (socket_fd < 0 && !is_dotnet(proc_fd))
        return FINDING_NOT_DOTNET;
    note_socket_folder(proc_fd, finding);
    if (socket_fd == -EACCES || socket_fd == -EPERM)
        return FINDING_DENIED;
    if (socket_fd == -ENOSYS)
        return FINDING_OLD_KERNEL;
    if (socket_fd < 0)
        return why_no_socket(proc_fd, status, finding);
    if (survey->only_pid && survey->only_pid != finding->pid)
        return FINDING_OTHER_PID;
    if (!is_within_reach(survey, socket_fd))
        return FINDING_ELSEWHERE;

    enum finding_cause cause = knock(survey, socket_fd, &peer_pid);
    if (cause == FINDING_USABLE && variable_is(proc_fd, CONF_PROFILE_VARIABLE, "off"))
        cause = FINDING_OPTED_OUT;
    return peer_pid == finding->pid ? cause : FINDING_IMPOSTOR;
}

/* Whatever has held up the connector's errands would hold up this one. */
static bool passes_over(struct survey *survey, uint64_t pid, bool named) {
    NT_CLEANUP(nt_file_close) int proc_fd = survey->stuck_pids.count ? proc_open(pid) : -1;
    struct finding finding = {.pid = pid, .uid = FINDING_NO_UID, .cause = FINDING_STUCK};
    struct proc_status status;

    if (proc_fd < 0 || proc_read_status(proc_fd, &status) < 0)
        return false;

    bool stuck = nt_map_find(&survey->stuck_pids, status.tgid);
    if (!stuck && !nt_map_find(&survey->stuck_uids, status.uid))
        return false;
    if (stuck || named || has_runtime_thread(proc_fd)) {
        identify_user(proc_fd, &finding);
        add(survey, &finding);
    }
    return true;
}

/* Unless it was `named`, only a .NET process makes a finding. Returns whether it exists. */
static bool examine(struct survey *survey, uint64_t pid, bool named) {
    NT_CLEANUP(nt_file_close) int proc_fd = proc_open(pid);
    struct finding finding = {.pid = pid, .uid = FINDING_NO_UID, .cause = FINDING_NO_PROCESS};
    struct proc_status status;
    struct proc_stat stat;

    if (passes_over(survey, pid, named))
        return true;

    bool exists = proc_fd >= 0 && proc_read_status(proc_fd, &status) == 0 &&
                  proc_read_stat(proc_fd, &stat) == 0 && (stat.state != 'Z' || status.threads > 1);

    if (exists && status.tgid != pid) {
        finding.cause = FINDING_THREAD;
        snprintf(finding.detail, sizeof(finding.detail), "%" PRIu64, status.tgid);
    } else if (exists && (named || status.threads > 1)) {
        finding.cause = diagnose(survey, proc_fd, &status, &finding);
    }
    if (!named && (finding.cause == FINDING_NO_PROCESS || finding.cause == FINDING_NOT_DOTNET))
        return exists;
    if (exists && finding.cause != FINDING_NOT_DOTNET)
        identify(proc_fd, &finding);
    add(survey, &finding);
    return exists;
}

static void walk_host(struct survey *survey) {
    DIR *entries = opendir("/proc");
    uint64_t pid;

    survey->incomplete |= !entries;
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (nt_text_to_number(nt_span_of(entry->d_name), &pid) &&
            !nt_map_find(&survey->known_pids, pid))
            examine(survey, pid, false);
    if (entries)
        closedir(entries);
}

/* A name from a container gives a pid that means some other process here, or none. */
static int open_owner(const ipc_socket_name *name) {
    int proc_fd = proc_open(name->pid);
    struct proc_stat stat;

    if (proc_fd >= 0 && (proc_read_stat(proc_fd, &stat) < 0 || stat.state == 'Z' ||
                         (name->has_key && stat.start_time != name->key)))
        nt_file_close(&proc_fd);
    return proc_fd;
}

static bool examine_socket(struct survey *survey, const char *folder, const char *file, int fd,
                           void *context NT_UNUSED) {
    struct finding finding = {.uid = FINDING_NO_UID};
    ipc_socket_name name;

    if (!ipc_socket_name_parse(file, &name) || (survey->pid && name.pid != survey->pid) ||
        passes_over(survey, name.pid, true))
        return false;

    NT_CLEANUP(nt_file_close) int proc_fd = open_owner(&name);
    finding.pid = name.pid;
    finding.cause =
        survey->passive && proc_fd < 0 ? FINDING_STALE : knock(survey, fd, &finding.pid);
    snprintf(finding.detail, sizeof(finding.detail), "%s", folder);
    if (finding.cause == FINDING_STALE && proc_fd < 0) {
        finding.cause = FINDING_LEFTOVER;
        snprintf(finding.detail, sizeof(finding.detail), "%s/%s", folder, file);
    } else if (finding.cause == FINDING_USABLE && proc_fd >= 0 && finding.pid != name.pid) {
        finding.cause = FINDING_IMPOSTOR;
        finding.pid = name.pid;
    }
    if (proc_fd >= 0)
        identify(proc_fd, &finding);
    if (finding.cause == FINDING_LEFTOVER || !nt_map_find(&survey->known_pids, finding.pid))
        add(survey, &finding);
    return false;
}

static void walk_folders(struct survey *survey) {
    for (size_t i = 0; i < survey->folders->count; i++)
        each_socket(survey, survey->folders->items[i], examine_socket, NULL);
}

void survey_run(struct survey *survey) {
    if (survey->pid) {
        if (examine(survey, survey->pid, true))
            return;
        walk_folders(survey);
        if (!survey->folders->count)
            each_socket(survey, "/tmp", examine_socket, NULL);
    } else if (survey->only_pid) {
        if (!nt_map_find(&survey->known_pids, survey->only_pid))
            examine(survey, survey->only_pid, false);
    } else if (survey->folders->count) {
        walk_folders(survey);
    } else {
        walk_host(survey);
    }
}

void survey_deinit(struct survey *survey) {
    nt_map_deinit(&survey->known_pids);
    nt_map_deinit(&survey->known_inodes);
    nt_map_deinit(&survey->stuck_pids);
    nt_map_deinit(&survey->stuck_uids);
    free(survey->findings.items);
}
