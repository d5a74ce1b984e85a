/* Any bytes as each file that the connector reads about a process, and as its socket's name. */
#include <fcntl.h>

#include "daemon/connector/build-options.h"
#include "daemon/connector/cgroup-mounts.h"
#include "daemon/connector/cgroup.h"
#include "daemon/connector/kernel-log.h"
#include "daemon/connector/maps.h"
#include "daemon/connector/proc.h"
#include "daemon/connector/tasks.h"
#include "ipc/socket-name.h"
#include "tests/fuzz/fuzz.h"

#define CGROUP_ROOT "/sys/fs/cgroup/"

/* The kernel allows no deeper path, and each level costs a read. */
#define CGROUP_FILE_MAX 4096

static nt_span cgroup_contents;

/* These two are linked in place of the real ones, so that nothing of this machine's is read. */
int fake_proc_read(int directory_fd, const char *name, nt_buf *out) __asm__("__wrap_proc_read");
int fake_proc_read_whole(int directory_fd, const char *name,
                         nt_buf *out) __asm__("__wrap_proc_read_whole");

int fake_proc_read(int directory_fd, const char *name, nt_buf *out) {
    REQUIRE(directory_fd != AT_FDCWD || strncmp(name, CGROUP_ROOT, strlen(CGROUP_ROOT)) == 0);
    REQUIRE(!strchr(name, '\n'));
    nt_buf_clear(out);
    nt_buf_put_span(out, cgroup_contents);
    return nt_buf_status(out);
}

int fake_proc_read_whole(int directory_fd, const char *name, nt_buf *out) {
    return fake_proc_read(directory_fd, name, out);
}

/* What follows the first zero byte is the contents of each of the group's own files. */
static void read_cgroup(nt_span input) {
    nt_cursor cursor = nt_cursor_over(input.data, NT_MIN(input.size, CGROUP_FILE_MAX));
    char *file = fuzz_text((nt_span){cursor.at, nt_cursor_left(&cursor)});
    char *path = cgroup_path(file);
    char *unit = cgroup_unit(path);
    char *container = cgroup_container(path);
    struct usage usage = {0};
    struct cgroup_cpu cpu = {0};
    int64_t kills[CGROUP_LEVELS];

    REQUIRE(!path || (strstr(file, path) && !strchr(path, '\n')));
    REQUIRE(!unit || (path && strstr(path, unit) && !strchr(unit, '/')));
    REQUIRE(!container || (strspn(container, "0123456789abcdef") == 12 && !container[12]));
    nt_cursor_take(&cursor, strlen(file) + 1);
    cgroup_contents = nt_cursor_take(&cursor, nt_cursor_left(&cursor));
    cgroup_read_memory(file, &usage.resources.memory_limit);
    usage.resources.cpu_limit = cgroup_read_cpu_limits(file, &cpu);
    cgroup_read_pressure(file, &usage.resources);
    cgroup_read_throttling(file, &cpu, &usage);
    cgroup_read_oom_kills(file, kills);
    cgroup_is_frozen(file);
    REQUIRE(usage.resources.cpu_limit >= -1 && usage.resources.memory_limit >= -1);
    REQUIRE(usage.resources.cpu_pressure >= -1);
    REQUIRE(usage.throttled >= -1 && usage.throttled_periods >= -1);
    REQUIRE(kills[0] >= -1 && kills[CGROUP_LEVELS - 1] >= -1);
    free(container);
    free(unit);
    free(path);
    free(file);
}

static void read_mounts(nt_span input) {
    struct cgroup_mount mounts[CGROUP_HIERARCHIES] = {[CGROUP_UNIFIED] = {.home = "/pods/ours"}};
    NT_CLEANUP(nt_buf_deinit) nt_buf completed = {0};
    char *file = fuzz_text(input);

    if (cgroup_mount_parse(input, &mounts[CGROUP_CPU]))
        REQUIRE(*mounts[CGROUP_CPU].point == '/' && mounts[CGROUP_CPU].hierarchies);
    cgroup_mounts_complete(mounts, file, &completed);

    nt_span path = cgroup_find_path(nt_buf_text(&completed), CGROUP_UNIFIED);
    REQUIRE(!path.data == !cgroup_find_path(file, CGROUP_UNIFIED).data);
    if (cgroup_mount_locate(&mounts[CGROUP_UNIFIED], &path))
        REQUIRE(!nt_span_starts_with(path, "/../"));
    free(file);
}

static void read_kernel_log(nt_span text) {
    char name[GROUP_NAME_SIZE];
    struct logged_kill kill;

    if (kernel_log_find_kill(text, 0, 4242, nt_span_of("/shop.slice/shop.service"), &kill) !=
        KERNEL_LOG_FOUND)
        return;
    REQUIRE(kernel_log_count_kills(text) > 0 && kill.limit >= 0 && !(kill.by_host && kill.limit));
    if (kill.limit)
        cgroup_name_group(kill.group, 0, name);
}

/* Each file's description must fit a message, and say the same to the inspector. */
static void read_maps(nt_span text) {
    NT_CLEANUP(maps_files_deinit) nt_dict files = {0};

    REQUIRE(maps_list_files(text, &files) == 0 && files.count <= SUPPLY_FILES_MAX);
    for (const struct maps_file *file = NULL; (file = nt_dict_next(&files, file));) {
        struct supplied_file sent = {.path = file->first.path,
                                     .ranges = nt_buf_span(&file->ranges)};
        NT_CLEANUP(nt_buf_deinit) nt_buf body = {0};
        struct supplied_file taken;

        /* Code that is in no file has a name such as "[generated]". */
        REQUIRE(nt_span_starts_with(sent.path, file->first.inode ? "/" : "["));
        REQUIRE(file->first.start < file->first.end);
        supplied_file_encode(&body, &sent);
        REQUIRE(body.size < PROTOCOL_MESSAGE_MAX &&
                supplied_file_decode(nt_buf_span(&body), &taken));
        REQUIRE(nt_span_equal(taken.path, sent.path) && nt_span_equal(taken.ranges, sent.ranges));
    }
}

/* However long they are, the main process must be able to take them. */
static void read_facts(int folder) {
    NT_CLEANUP(facts_deinit) struct facts facts = {0};
    NT_CLEANUP(facts_deinit) struct facts taken = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf body = {0};

    facts.texts[FACT_COMMAND_LINE] = proc_read_command_line(folder);
    REQUIRE(proc_read_variable(folder, "TMPDIR", &facts.texts[FACT_PROFILE]) == 0);
    facts_encode(&body, &facts);
    REQUIRE(body.size < PROTOCOL_MESSAGE_MAX && facts_decode(nt_buf_span(&body), &taken) == 0);
}

/* The one thread's status is the whole input. Its other files are what a cgroup's are. */
static void read_tasks(int folder) {
    NT_CLEANUP(nt_buf_deinit) nt_buf states = {0};
    NT_CLEANUP(tasks_deinit) struct tasks tasks = {0};

    for (int64_t second = 1; second <= 3; second++)
        tasks_scan(&tasks, INT32_MAX, folder, second * NT_SECOND);
    REQUIRE(tasks.cpu_wait == 0 && tasks.io_wait >= 0 && tasks.io_wait <= 2 * NT_SECOND);
    tasks_read_states(folder, &states);
    REQUIRE(states.size == 0 || states.size == sizeof(struct thread_state));
}

static void read_socket_name(nt_span input) {
    char path[IPC_SOCKET_PATH_SIZE];
    char *text = fuzz_text(input);
    ipc_socket_name name;
    ipc_socket_name again;

    if (ipc_socket_name_parse(text, &name)) {
        REQUIRE(ipc_socket_path(path, NULL, name.pid, name.key) == 0);
        REQUIRE(ipc_socket_name_parse(strrchr(path, '/') + 1, &again));
        REQUIRE(again.pid == name.pid && again.key == name.key && again.has_key);
    }
    /* As a TMPDIR, it may cut the name, but never into that of another process. */
    if (ipc_socket_path(path, text, 4242, 99) >= 0 &&
        ipc_socket_name_parse(strrchr(path, '/') + 1, &name))
        REQUIRE(name.pid == 4242 && (!name.has_key || name.key == 99));
    free(text);
}

FUZZ(proc) {
    static const char *const names[] = {
        "status", "stat", "timens_offsets", "environ", "cmdline", "task/", "7/", NULL};
    struct proc_status status;
    struct proc_stat stat;

    fuzz_file(input);

    int folder = fuzz_folder(names);
    proc_read_status(folder, &status);
    if (proc_read_stat(folder, &stat) == 0)
        proc_ticks_to_time(stat.start_time);
    proc_read_offsets(folder);
    read_facts(folder);
    read_maps(input);
    read_cgroup(input);
    read_mounts(input);
    read_kernel_log(input);
    read_tasks(folder);
    read_socket_name(input);
    build_options_disable_event_source(input);
    build_options_find_bundled_config(input, &(uint64_t){0}, &(uint64_t){0});
}
