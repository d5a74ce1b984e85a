/* Any bytes as each file that the connector reads about a process, and as its socket's name. */
#include "daemon/connector/cgroup.h"
#include "daemon/connector/proc.h"
#include "ipc/socket-name.h"
#include "lib/runtime/symbols.h"
#include "tests/fuzz/fuzz.h"

#define CGROUP_ROOT "/sys/fs/cgroup/"

/* The kernel allows no deeper path, and each level costs a read. */
#define CGROUP_FILE_MAX 4096

static nt_span cgroup_contents;

/* Linked in place of proc_read() for cgroup.c, which so reads nothing of this machine's. */
int fake_proc_read(int directory_fd, const char *name, nt_buf *out) __asm__("__wrap_proc_read");

int fake_proc_read(int directory_fd NT_UNUSED, const char *name, nt_buf *out) {
    REQUIRE(strncmp(name, CGROUP_ROOT, strlen(CGROUP_ROOT)) == 0 && !strchr(name, '\n'));
    nt_buf_clear(out);
    nt_buf_put_span(out, cgroup_contents);
    return nt_buf_status(out);
}

/* What follows the first zero byte is the contents of each of the group's own files. */
static void read_cgroup(nt_span input) {
    nt_cursor cursor = nt_cursor_over(input.data, NT_MIN(input.size, CGROUP_FILE_MAX));
    char *file = fuzz_text((nt_span){cursor.at, nt_cursor_left(&cursor)});
    char *path = cgroup_path(file);
    char *unit = cgroup_unit(path);
    char *container = cgroup_container(path);
    struct usage usage;

    REQUIRE(!path || (strstr(file, path) && !strchr(path, '\n')));
    REQUIRE(!unit || (path && strstr(path, unit) && !strchr(unit, '/')));
    REQUIRE(!container || (strspn(container, "0123456789abcdef") == 12 && !container[12]));
    nt_cursor_take(&cursor, strlen(file) + 1);
    cgroup_contents = nt_cursor_take(&cursor, nt_cursor_left(&cursor));
    cgroup_memory_room(file);
    cgroup_read_throttling(file, &usage);
    REQUIRE(usage.throttled >= -1 && usage.throttled_periods >= -1);
    REQUIRE(cgroup_oom_kills(file) >= -1);
    free(container);
    free(unit);
    free(path);
    free(file);
}

static void read_images(int folder) {
    NT_CLEANUP(nt_name_pool_deinit) nt_name_pool pool = {0};
    NT_CLEANUP(nt_symbols_clear) nt_symbols symbols;
    NT_CLEANUP(nt_buf_deinit) nt_buf images = {0};

    nt_symbols_init(&symbols, &pool);
    REQUIRE(proc_read_images(folder, &images) == 0);
    REQUIRE(nt_symbols_set_images(&symbols, nt_buf_span(&images)) >= 0);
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
    static const char *const names[] = {"status", "stat", "timens_offsets", "environ", "cmdline",
                                        "maps",   NULL};
    struct proc_status status;
    struct proc_stat stat;

    fuzz_file(input);

    int folder = fuzz_folder(names);
    proc_read_status(folder, &status);
    if (proc_read_stat(folder, &stat) == 0)
        proc_ticks_to_time(stat.start_time);
    proc_read_offsets(folder);
    read_facts(folder);
    read_images(folder);
    read_cgroup(input);
    read_socket_name(input);
}
