/*
 * Walking /proc every second would cost in proportion to everything else on the host. But every
 * runtime starts threads once its socket is there, threads take their ids from the same counter as
 * processes, and /proc/loadavg shows that counter. So we look only at the ids handed out since the
 * last look, and only at those that are a further thread of some process. That also catches a
 * process that becomes .NET by exec. A full walk now and then is the safety net.
 */
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/connector/runtime-socket.h"
#include "daemon/connector/scan.h"
#include "lib/base/text.h"
#include "lib/store/file.h"

#define LOOK_MS 400
#define LOOKS_PER_WALK 150

/* Beyond this many new ids, a walk is cheaper. */
#define NEW_IDS_MAX 20000

/* A process is looked at again this often, for a thread or a socket that was not quite there. */
#define SECOND_LOOKS 1
#define RETRY_LOOKS 5

/* The links of /proc/PID/task: two, and one for each thread. */
#define SINGLE_THREAD_LINKS 3

struct scan_host {
    struct registry *registry;
    uv_timer_t timer;
    int loadavg_fd;
    uint64_t last_id;
    unsigned looks;
    nt_map candidates; /* These pids may be runtimes. Each has its number of looks left. */
    nt_map searching;  /* The searches that are under way, by key_of(). */
    nt_map warned;     /* The pids that the log has named. A walk empties a large map. */
    bool warned_of_no_access;
};

/* This job looks for one process's socket, and knocks on it. */
struct search {
    struct blocking_job job;
    struct scan_host *scan;
    uint64_t looks; /* This many are left, this one included. */
    uint64_t local_id;
    int socket_fd, connection; /* or a negative errno */
};

/* A stuck job outlives its process, and must not hide another user's that gets the pid. */
static uint64_t key_of(uint64_t uid, uint64_t pid) {
    return uid << 32 | pid;
}

static bool is_known(const struct scan_host *scan, uint64_t pid) {
    const struct found_process *process = nt_map_get(&scan->registry->by_pid, pid);

    return pid == (uint64_t)getppid() || pid == (uint64_t)getpid() ||
           (process && process->delivery->socket_fd >= 0) ||
           (scan->registry->only_pid && pid != scan->registry->only_pid);
}

static void warn(struct scan_host *scan, uint64_t pid, int error, bool has_socket) {
    if (!has_socket && error == -EACCES && !scan->warned_of_no_access) {
        log_info("other users' processes are out of reach: that takes root, or CAP_SYS_PTRACE and "
                 "CAP_DAC_OVERRIDE");
        scan->warned_of_no_access = true;
    } else if (!has_socket && error == -ENOSYS && !scan->warned_of_no_access) {
        log_warning("searching the host takes openat2(): Linux 5.6 or later, and a unit without "
                    "RestrictSUIDSGID=. Else use --socket-dir");
        scan->warned_of_no_access = true;
    } else if (has_socket && error != -ESRCH && error != -ECONNREFUSED && error != -EAGAIN &&
               !nt_map_find(&scan->warned, pid) && nt_map_insert(&scan->warned, pid)) {
        log_write(LOG_WARNING, pid, "cannot use the socket of pid %lu: %s", (unsigned long)pid,
                  scan_explain(error));
    }
}

static void look_again(struct scan_host *scan, uint64_t pid, uint64_t looks) {
    nt_map_entry *entry = looks ? nt_map_insert(&scan->candidates, pid) : NULL;

    if (entry)
        entry->number = NT_MAX(entry->number, looks);
}

static void add_candidate(struct scan_host *scan, uint64_t pid) {
    if (!is_known(scan, pid))
        look_again(scan, pid, 1 + SECOND_LOOKS);
}

static int open_process(uint64_t pid, struct proc_status *status) {
    int proc_fd = proc_open(pid);

    if (proc_fd >= 0 && (proc_read_status(proc_fd, status) < 0 || status->tgid != pid))
        nt_file_close(&proc_fd);
    return proc_fd >= 0 || proc_fd == -EMFILE ? proc_fd : -ESRCH;
}

static void find_socket(struct blocking_job *job) {
    struct search *search = NT_CONTAINER_OF(job, struct search, job);
    struct proc_status status = {0};
    NT_CLEANUP(nt_file_close) int proc_fd = open_process(job->pid, &status);

    /* Another user's process must not be waited for in this user's queue. */
    if (proc_fd < 0 || status.uid != job->uid) {
        search->socket_fd = proc_fd < 0 ? proc_fd : -EAGAIN;
        return;
    }
    search->local_id = status.local_id;
    search->socket_fd = runtime_socket_locate(proc_fd, &status);
    if (search->socket_fd >= 0)
        search->connection = runtime_socket_knock(search->socket_fd, job->pid);
}

static void on_searched(struct blocking_job *job) {
    struct search *search = NT_CONTAINER_OF(job, struct search, job);
    struct scan_host *scan = search->scan;
    int r = search->socket_fd;

    if (job->cancelled) {
        nt_file_close(&search->socket_fd);
        nt_file_close(&search->connection);
        free(search);
        return;
    }
    if (r >= 0)
        r = registry_offer_socket(scan->registry, r, search->connection, search->local_id, 0);
    if (r < 0)
        warn(scan, job->pid, r, search->socket_fd >= 0);
    if (scan_should_retry(r))
        look_again(scan, job->pid, RETRY_LOOKS);
    else if (r == -ENOENT || r == -ECONNREFUSED)
        look_again(scan, job->pid, search->looks - 1);
    nt_map_remove(&scan->searching, key_of(job->uid, job->pid));
    registry_end_search(scan->registry);
    free(search);
}

static int begin_search(struct scan_host *scan, uint64_t pid, uint64_t looks) {
    struct proc_status status = {0};
    NT_CLEANUP(nt_file_close) int proc_fd = open_process(pid, &status);
    uint64_t key = key_of(status.uid, pid);

    if (proc_fd < 0 || nt_map_find(&scan->searching, key))
        return proc_fd < 0 ? proc_fd : -EAGAIN;

    struct search *search = malloc(sizeof(*search));
    if (!search)
        return -ENOMEM;
    *search = (struct search){
        .job = {.run = find_socket, .done = on_searched, .uid = (uid_t)status.uid, .pid = pid},
        .scan = scan,
        .looks = looks,
        .socket_fd = -1,
        .connection = -1,
    };

    int r = nt_map_insert(&scan->searching, key)
                ? blocking_jobs_add(scan->registry->jobs, &search->job)
                : -ENOMEM;
    if (r < 0) {
        nt_map_remove(&scan->searching, key);
        free(search);
        return r;
    }
    registry_begin_search(scan->registry);
    return 0;
}

static void search_candidates(struct scan_host *scan) {
    nt_map candidates = scan->candidates;

    scan->candidates = (nt_map){0};
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&candidates, entry));)
        if (!is_known(scan, entry->key) &&
            scan_should_retry(begin_search(scan, entry->key, entry->number)))
            look_again(scan, entry->key, entry->number);
    nt_map_deinit(&candidates);
}

static void walk(struct scan_host *scan) {
    DIR *entries = opendir("/proc");

    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        char tasks[sizeof(entry->d_name) + sizeof("/task")];
        struct stat status;
        uint64_t pid;

        if (!nt_text_to_number(nt_span_of(entry->d_name), &pid) || is_known(scan, pid))
            continue;
        memcpy(stpcpy(tasks, entry->d_name), "/task", sizeof("/task"));
        if (fstatat(dirfd(entries), tasks, &status, 0) == 0 &&
            status.st_nlink > SINGLE_THREAD_LINKS)
            add_candidate(scan, pid);
    }
    if (entries)
        closedir(entries);
    if (scan->warned.count > NEW_IDS_MAX)
        nt_map_deinit(&scan->warned);
    scan->looks = 0;
}

static void look_at_id(struct scan_host *scan, uint64_t id) {
    NT_CLEANUP(nt_file_close) int proc_fd = proc_open(id);
    struct proc_status status;

    if (proc_fd >= 0 && proc_read_status(proc_fd, &status) == 0 && status.threads > 1)
        add_candidate(scan, status.tgid);
}

/* The last id handed out in our PID namespace, or zero if that is hidden. */
static uint64_t read_last_id(const struct scan_host *scan) {
    char text[128];
    ssize_t size = pread(scan->loadavg_fd, text, sizeof(text) - 1, 0);
    uint64_t id = 0;

    text[size > 0 ? size : 0] = 0;
    if (strrchr(text, ' '))
        proc_find_number(strrchr(text, ' '), "", &id);
    return id;
}

static void on_timer(uv_timer_t *timer) {
    struct scan_host *scan = timer->data;
    uint64_t last_id = read_last_id(scan);

    /* A counter that has wrapped around is also past the limit. */
    if (!last_id || !scan->last_id || last_id - scan->last_id > NEW_IDS_MAX ||
        ++scan->looks >= LOOKS_PER_WALK)
        walk(scan);
    else
        for (uint64_t id = scan->last_id + 1; id <= last_id; id++)
            look_at_id(scan, id);
    scan->last_id = last_id;
    search_candidates(scan);
}

int scan_host_new(struct scan_host **out, struct registry *registry, nt_error *error) {
    struct scan_host *scan = calloc(1, sizeof(*scan));

    if (!scan)
        return nt_fail_memory(error);
    scan->registry = registry;
    scan->loadavg_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    uv_timer_init(registry->loop, &scan->timer);
    scan->timer.data = scan;
    uv_timer_start(&scan->timer, on_timer, LOOK_MS, LOOK_MS);
    on_timer(&scan->timer);
    *out = scan;
    return 0;
}

static void on_closed(uv_handle_t *handle) {
    free(handle->data);
}

void scan_host_free(struct scan_host *scan) {
    if (!scan)
        return;
    nt_file_close(&scan->loadavg_fd);
    nt_map_deinit(&scan->candidates);
    nt_map_deinit(&scan->searching);
    nt_map_deinit(&scan->warned);
    uv_close((uv_handle_t *)&scan->timer, on_closed);
}
