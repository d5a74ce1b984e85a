#include "daemon/connector/diagnosis.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conf/target.h"
#include "daemon/connector/build-options.h"
#include "daemon/connector/runtime-socket.h"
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

static void add(struct diagnoses *diagnoses, const struct diagnosis *diagnosis) {
    if (diagnoses->list.count - diagnoses->leftovers >= DIAGNOSES_MAX ||
        !NT_ARRAY_PUSH(&diagnoses->list, *diagnosis))
        diagnoses->incomplete = true;
}

static void add_leftover(struct diagnoses *diagnoses, struct diagnosis *diagnosis) {
    if (diagnoses->leftovers == DIAGNOSES_MAX)
        diagnosis->cause = DIAGNOSIS_MORE_LEFTOVERS;
    if (diagnoses->leftovers <= DIAGNOSES_MAX && NT_ARRAY_PUSH(&diagnoses->list, *diagnosis))
        diagnoses->leftovers++;
}

static void identify_user(int proc_fd, struct diagnosis *diagnosis) {
    struct proc_status status;

    if (proc_read_status(proc_fd, &status) < 0)
        return;
    diagnosis->uid = status.uid;

    char *user = proc_user_name(status.uid);
    set_text(diagnosis->user, sizeof(diagnosis->user), nt_span_of(user ? user : ""));
    free(user);
}

static void identify(int proc_fd, struct diagnosis *diagnosis) {
    char *command_line = proc_read_command_line(proc_fd);

    set_text(diagnosis->name, sizeof(diagnosis->name),
             nt_command_line_application(command_line ? command_line : ""));
    free(command_line);
    identify_user(proc_fd, diagnosis);
}

/* Anyone may read these names, and a single-file application has no library to go by. */
static bool has_runtime_thread(int proc_fd) {
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
    DIR *tasks = proc_list(proc_fd, "task");
    bool found = false;

    if (!tasks)
        return false;
    for (uint64_t tid, seen = 0;
         !found && seen++ < THREADS_LOOKED_AT && (tid = proc_next_id(tasks));) {
        char path[32];

        snprintf(path, sizeof(path), "%" PRIu64 "/comm", tid);
        found = proc_read(dirfd(tasks), path, &name) == 0 &&
                nt_span_starts_with(nt_buf_span(&name), THREAD_PREFIX);
    }
    closedir(tasks);
    return found;
}

static bool file_holds(int proc_fd, const char *name, const char *text) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    return proc_read(proc_fd, name, &file) == 0 && strstr(nt_buf_text(&file), text);
}

static bool is_dotnet(int proc_fd, bool named) {
    /* NativeAOT 8 may name no thread, but the programs of a whole host are not opened for that. */
    return has_runtime_thread(proc_fd) || file_holds(proc_fd, "maps", RUNTIME_LIBRARY) ||
           (named && (build_options_read(proc_fd) & BUILD_NATIVE_AOT));
}

static bool variable_is(int proc_fd, const char *name, const char *expected) {
    char *value;
    bool same =
        proc_read_variable(proc_fd, name, &value) == 0 && value && strcasecmp(value, expected) == 0;

    free(value);
    return same;
}

static void note_socket_folder(int proc_fd, struct diagnosis *diagnosis) {
    char *tmpdir;

    proc_read_variable(proc_fd, "TMPDIR", &tmpdir);
    set_text(diagnosis->detail, sizeof(diagnosis->detail),
             nt_span_of(tmpdir && *tmpdir ? tmpdir : "/tmp"));
    free(tmpdir);
}

static enum diagnosis_cause why_no_socket(int proc_fd, const struct proc_status *status,
                                          struct diagnosis *diagnosis) {
    struct proc_stat stat = {0};
    char name[64];

    if ((build_options_read(proc_fd) & BUILD_NATIVE_AOT) &&
        !build_options_have_diagnostics(proc_fd))
        return DIAGNOSIS_NATIVE_AOT;
    for (size_t i = 0; i < NT_COUNT(switches); i++) {
        if (variable_is(proc_fd, switches[i], "0")) {
            set_text(diagnosis->detail, sizeof(diagnosis->detail), nt_span_of(switches[i]));
            return DIAGNOSIS_DISABLED;
        }
    }
    /* The kernel remembers the name that a socket was bound to, even once the file is gone. */
    proc_read_stat(proc_fd, &stat);
    snprintf(name, sizeof(name), "/" IPC_SOCKET_PREFIX "%" PRIu64 "-%" PRIu64, status->local_id,
             stat.start_time);
    return file_holds(proc_fd, "net/unix", name) ? DIAGNOSIS_REMOVED : DIAGNOSIS_NO_SOCKET;
}

static enum diagnosis_cause knock(const struct diagnoses *diagnoses, int socket_fd,
                                  uint64_t *peer_pid) {
    struct ucred peer;
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", socket_fd);
    if (diagnoses->passive)
        return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0 ? DIAGNOSIS_USABLE
                                                                : DIAGNOSIS_DENIED;

    NT_CLEANUP(nt_file_close) int connection = runtime_socket_knock(socket_fd, 0);
    if (connection == -EACCES || connection == -EPERM)
        return DIAGNOSIS_DENIED;
    if (connection == -ECONNREFUSED)
        return DIAGNOSIS_STALE;
    if (connection >= 0 && runtime_socket_peer(connection, &peer) == 0)
        *peer_pid = (uint64_t)peer.pid;
    return DIAGNOSIS_USABLE;
}

typedef bool socket_fn(struct diagnoses *diagnoses, const char *folder, const char *file, int fd,
                       void *context);

/* Calls `visit` with an O_PATH descriptor of each runtime's socket, until it returns true. */
static bool each_socket(struct diagnoses *diagnoses, const char *folder, socket_fn *visit,
                        void *context) {
    DIR *entries = opendir(folder);
    bool done = false;

    for (const struct dirent *entry; entries && !done && (entry = readdir(entries));) {
        struct statx status;

        if (strncmp(entry->d_name, IPC_SOCKET_PREFIX, strlen(IPC_SOCKET_PREFIX)) != 0)
            continue;

        NT_CLEANUP(nt_file_close)
        int fd = openat(dirfd(entries), entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (fd >= 0 && runtime_socket_stat(fd, "", &status) &&
            !nt_map_find(&diagnoses->known_inodes, status.stx_ino))
            done = visit(diagnoses, folder, entry->d_name, fd, context);
    }
    if (entries)
        closedir(entries);
    return done;
}

static bool is_same_file(struct diagnoses *diagnoses NT_UNUSED, const char *folder NT_UNUSED,
                         const char *file NT_UNUSED, int fd, void *other_fd) {
    struct stat one, other;

    return fstat(fd, &one) == 0 && fstat(*(int *)other_fd, &other) == 0 &&
           one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

static bool is_within_reach(struct diagnoses *diagnoses, int socket_fd) {
    for (size_t i = 0; i < diagnoses->folders->count; i++)
        if (each_socket(diagnoses, diagnoses->folders->items[i], is_same_file, &socket_fd))
            return true;
    return !diagnoses->folders->count;
}

static enum diagnosis_cause diagnose(struct diagnoses *diagnoses, int proc_fd,
                                     const struct proc_status *status,
                                     struct diagnosis *diagnosis) {
    NT_CLEANUP(nt_file_close) int socket_fd = runtime_socket_locate(proc_fd, status);
    uint64_t peer_pid = diagnosis->pid;

    if (socket_fd < 0 && !is_dotnet(proc_fd, diagnoses->pid != 0))
        return DIAGNOSIS_NOT_DOTNET;
    note_socket_folder(proc_fd, diagnosis);
    if (socket_fd == -EACCES || socket_fd == -EPERM)
        return DIAGNOSIS_DENIED;
    if (socket_fd == -ENOSYS)
        return DIAGNOSIS_OLD_KERNEL;
    if (socket_fd < 0)
        return why_no_socket(proc_fd, status, diagnosis);
    if (diagnoses->only_pid && diagnoses->only_pid != diagnosis->pid)
        return DIAGNOSIS_OTHER_PID;
    if (!is_within_reach(diagnoses, socket_fd))
        return DIAGNOSIS_ELSEWHERE;

    enum diagnosis_cause cause = knock(diagnoses, socket_fd, &peer_pid);
    if (cause == DIAGNOSIS_USABLE && variable_is(proc_fd, CONF_PROFILE_VARIABLE, "off"))
        cause = DIAGNOSIS_OPTED_OUT;
    return peer_pid == diagnosis->pid ? cause : DIAGNOSIS_IMPOSTOR;
}

/* Whatever has held up the connector's jobs would hold up this one. */
static bool skip_if_stuck(struct diagnoses *diagnoses, uint64_t pid, bool named) {
    NT_CLEANUP(nt_file_close) int proc_fd = diagnoses->stuck_pids.count ? proc_open(pid) : -1;
    struct diagnosis diagnosis = {.pid = pid, .uid = DIAGNOSIS_NO_UID, .cause = DIAGNOSIS_STUCK};
    struct proc_status status;

    if (proc_fd < 0 || proc_read_status(proc_fd, &status) < 0)
        return false;

    bool stuck = nt_map_find(&diagnoses->stuck_pids, status.tgid);
    if (!stuck && !nt_map_find(&diagnoses->stuck_uids, status.uid))
        return false;
    if (stuck || named || has_runtime_thread(proc_fd)) {
        identify_user(proc_fd, &diagnosis);
        add(diagnoses, &diagnosis);
    }
    return true;
}

/* Unless it was `named`, only a .NET process makes a diagnosis. Returns whether it exists. */
static bool examine(struct diagnoses *diagnoses, uint64_t pid, bool named) {
    NT_CLEANUP(nt_file_close) int proc_fd = proc_open(pid);
    struct diagnosis diagnosis = {
        .pid = pid, .uid = DIAGNOSIS_NO_UID, .cause = DIAGNOSIS_NO_PROCESS};
    struct proc_status status;
    struct proc_stat stat;

    if (skip_if_stuck(diagnoses, pid, named))
        return true;

    bool exists = proc_fd >= 0 && proc_read_status(proc_fd, &status) == 0 &&
                  proc_read_stat(proc_fd, &stat) == 0 && (stat.state != 'Z' || status.threads > 1);

    if (exists && status.tgid != pid) {
        diagnosis.cause = DIAGNOSIS_THREAD;
        snprintf(diagnosis.detail, sizeof(diagnosis.detail), "%" PRIu64, status.tgid);
    } else if (exists && (named || status.threads > 1)) {
        diagnosis.cause = diagnose(diagnoses, proc_fd, &status, &diagnosis);
    }
    if (!named &&
        (diagnosis.cause == DIAGNOSIS_NO_PROCESS || diagnosis.cause == DIAGNOSIS_NOT_DOTNET))
        return exists;
    if (exists && diagnosis.cause != DIAGNOSIS_NOT_DOTNET)
        identify(proc_fd, &diagnosis);
    add(diagnoses, &diagnosis);
    return exists;
}

static void walk_host(struct diagnoses *diagnoses) {
    DIR *entries = opendir("/proc");

    diagnoses->incomplete |= !entries;
    for (uint64_t pid; entries && (pid = proc_next_id(entries));)
        if (!nt_map_find(&diagnoses->known_pids, pid))
            examine(diagnoses, pid, false);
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

static bool examine_socket(struct diagnoses *diagnoses, const char *folder, const char *file,
                           int fd, void *context NT_UNUSED) {
    struct diagnosis diagnosis = {.uid = DIAGNOSIS_NO_UID};
    ipc_socket_name name;

    if (!ipc_socket_name_parse(file, &name) || (diagnoses->pid && name.pid != diagnoses->pid) ||
        skip_if_stuck(diagnoses, name.pid, true))
        return false;

    NT_CLEANUP(nt_file_close) int proc_fd = open_owner(&name);
    diagnosis.pid = name.pid;
    diagnosis.cause =
        diagnoses->passive && proc_fd < 0 ? DIAGNOSIS_STALE : knock(diagnoses, fd, &diagnosis.pid);
    snprintf(diagnosis.detail, sizeof(diagnosis.detail), "%s", folder);
    if (diagnosis.cause == DIAGNOSIS_STALE && proc_fd < 0) {
        diagnosis.cause = DIAGNOSIS_LEFTOVER;
        snprintf(diagnosis.detail, sizeof(diagnosis.detail), "%s/%s", folder, file);
    } else if (diagnosis.cause == DIAGNOSIS_USABLE && proc_fd >= 0 && diagnosis.pid != name.pid) {
        diagnosis.cause = DIAGNOSIS_IMPOSTOR;
        diagnosis.pid = name.pid;
    }
    if (proc_fd >= 0)
        identify(proc_fd, &diagnosis);
    if (diagnosis.cause == DIAGNOSIS_LEFTOVER)
        add_leftover(diagnoses, &diagnosis);
    else if (!nt_map_find(&diagnoses->known_pids, diagnosis.pid))
        add(diagnoses, &diagnosis);
    return false;
}

static void walk_folders(struct diagnoses *diagnoses) {
    for (size_t i = 0; i < diagnoses->folders->count; i++)
        each_socket(diagnoses, diagnoses->folders->items[i], examine_socket, NULL);
}

void diagnoses_collect(struct diagnoses *diagnoses) {
    if (diagnoses->pid) {
        if (examine(diagnoses, diagnoses->pid, true))
            return;
        walk_folders(diagnoses);
        if (!diagnoses->folders->count)
            each_socket(diagnoses, "/tmp", examine_socket, NULL);
    } else if (diagnoses->only_pid) {
        if (!nt_map_find(&diagnoses->known_pids, diagnoses->only_pid))
            examine(diagnoses, diagnoses->only_pid, false);
    } else if (diagnoses->folders->count) {
        walk_folders(diagnoses);
    } else {
        walk_host(diagnoses);
    }
}

void diagnoses_deinit(struct diagnoses *diagnoses) {
    nt_map_deinit(&diagnoses->known_pids);
    nt_map_deinit(&diagnoses->known_inodes);
    nt_map_deinit(&diagnoses->stuck_pids);
    nt_map_deinit(&diagnoses->stuck_uids);
    free(diagnoses->list.items);
}
