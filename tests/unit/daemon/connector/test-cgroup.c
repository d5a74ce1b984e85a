/* The trees of groups here are plain folders, which a made-up mountinfo lists. */
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/connector/cgroup.h"
#include "lib/base/clock.h"
#include "lib/store/file.h"
#include "tests/unit/test.h"

#define ID "4f1d7c2ab9e0000000000000000000000000000000000000000000000000abcd"

static void check_and_free(char *actual, const char *expected) {
    CHECK_TEXT(actual ? actual : "(none)", expected ? expected : "(none)");
    free(actual);
}

TEST(cgroup, takes_the_path_that_names_the_process) {
    static const char *const cases[][2] = {
        {"0::/system.slice/shop.service\n", "/system.slice/shop.service"},
        {"0::/with:colon", "/with:colon"},
        {"4:cpu,cpuacct:/other\n1:name=systemd:/legacy.service\n", "/legacy.service"},
        {"1:name=systemd:/legacy.service\n0::/\n", "/legacy.service"},
        {"1:name=systemd:/legacy.service\n0::/hybrid.service\n", "/hybrid.service"},
        {"4:memory:/only\n", NULL},
        {"0:\n1\n\n:", NULL},
        {NULL, NULL},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++)
        check_and_free(cgroup_path(cases[i][0]), cases[i][1]);
}

TEST(cgroup, finds_the_unit_that_its_owner_cannot_forge) {
    static const char *const cases[][2] = {
        {"/system.slice/system-shop.slice/shop@2.service", "shop@2.service"},
        {"/system.slice/shop.service/sshd.service", "shop.service"},
        {"/user.slice/user-1000.slice/session-4.scope", "session-4.scope"},
        {"/user.slice/user-1000.slice/user@1000.service/app.slice/own.service", "own.service"},
        {"/system.slice", NULL},
        {"/.service", NULL},
        {NULL, NULL},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++)
        check_and_free(cgroup_unit(cases[i][0]), cases[i][1]);
}

TEST(cgroup, finds_the_container_of_each_engine) {
    static const char *const containers[] = {
        "/docker/" ID,
        "/machine.slice/libpod-" ID ".scope/container",
        "/kubepods/burstable/pod0b9c2f4e-8d1a-4c57-9e63-5a7f10d2b3c4/" ID,
        "/kubepods.slice/kubepods-pod0b9c2f4e_8d1a.slice/cri-containerd-" ID ".scope",
    };

    for (size_t i = 0; i < NT_COUNT(containers); i++)
        check_and_free(cgroup_container(containers[i]), "4f1d7c2ab9e0");
    check_and_free(cgroup_container("/docker/" ID "0"), NULL);
    check_and_free(cgroup_container(NULL), NULL);
}

static char tree[64];

/* Writes a file of the tree, and makes its folders. */
static void put(const char *name, const char *text) {
    char path[256];

    snprintf(path, sizeof(path), "%s/%s", tree, name);
    for (char *slash = path + strlen(tree); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, 0700);
    }

    NT_CLEANUP(nt_file_close) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    CHECK_INT(nt_file_write(fd, text, strlen(text)), 0);
}

static void put_us(const char *name) {
    char members[32];

    snprintf(members, sizeof(members), "0\n%d\n", getpid());
    put(name, members);
}

static void begin_tree(void) {
    strcpy(tree, "/tmp/nettraced-cgroup-XXXXXX");
    CHECK(mkdtemp(tree));
}

static int remove_entry(const char *path, const struct stat *status NT_UNUSED, int type NT_UNUSED,
                        struct FTW *walk NT_UNUSED) {
    return remove(path);
}

static void end_tree(void) {
    cgroup_use_mounts("", "");
    CHECK_INT(nftw(tree, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

struct mounted {
    const char *root, *folder, *kind;
};

#define V2 "cgroup2 cgroup2 rw,nsdelegate"

/* The list ends with an empty one. */
static void use_mounts(const char *own_groups, const struct mounted *list) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    struct statx status = {0};

    CHECK_INT(statx(AT_FDCWD, tree, 0, STATX_MNT_ID, &status), 0);
    nt_buf_put_text(&text, "20 1 0:5 / /proc rw - proc proc rw\n");
    for (; list->root; list++) {
        nt_buf_printf(&text, "%llu 20 %u:%u %s %s/%s ro shared:4 master:1 - %s\n",
                      status.stx_mnt_id, status.stx_dev_major, status.stx_dev_minor, list->root,
                      tree, list->folder, list->kind);
        /* A mount that was moved is listed ahead of the one that it covers. */
        if (status.stx_mask & STATX_MNT_ID)
            nt_buf_printf(&text, "%llu 20 %u:%u / %s/%s ro - %s\n", status.stx_mnt_id + 1,
                          status.stx_dev_major, status.stx_dev_minor, tree, list->folder,
                          list->kind);
    }
    cgroup_use_mounts(nt_buf_text(&text), own_groups);
}

/* Says what is known of a process for which /proc shows `groups`. */
static void check_process(const char *groups, const char *path, int64_t memory_limit) {
    NT_CLEANUP(nt_file_close) int folder = open(tree, O_PATH | O_CLOEXEC);
    int64_t limit;

    put("cgroup", groups);

    char *file = cgroup_read(folder);
    check_and_free(cgroup_path(file), path);
    cgroup_read_memory(file, &limit);
    free(file);
    CHECK_INT(limit, memory_limit);
}

TEST(cgroup, completes_paths_from_a_namespace_by_the_hosts_mount) {
    begin_tree();
    put("own/cgroup.events", "populated 1\n");
    put("own/memory.max", "max\n");
    put("the host/pods/a/ours/cgroup.procs", "1\n");
    put_us("the host/pods/b/ours/cgroup.procs");
    put("the host/pods/b/memory.max", "3000\n");
    put("the host/pods/b/beside/memory.max", "1000\n");
    put("the host/pods/a/memory.max", "2000\n");
    put("the host/shop.service/memory.max", "max\n");

    use_mounts("0::/\n",
               (struct mounted[]){{"/", "own", V2}, {"/../../..", "the\\040host", V2}, {0}});
    check_process("0::/\n", "/pods/b/ours", 3000);
    check_process("0::/..\n", "/pods/b", 3000);
    check_process("0::/../beside\n", "/pods/b/beside", 1000);
    check_process("0::/../../a/ours\n", "/pods/a/ours", 2000);
    check_process("0::/../../../shop.service\n", "/shop.service", 0);
    check_process("0::/../../..\n", "/", 0);
    check_process("0::/../../../../beyond\n", "/../beyond", -1);
    check_process("0::/../../../gone.service\n", "/gone.service", -1);

    /* Without that mount, not even a process beside us is known to have no limit. */
    use_mounts("0::/\n", (struct mounted[]){{"/", "own", V2}, {0}});
    check_process("0::/\n", "/", -1);
    check_process("0::/../beside\n", "/../beside", -1);
    CHECK(cgroup_memory_id("0::/\n") && !cgroup_memory_id("0::/../beside\n"));

    /* The host's tree covers our own, and has no group with us in it. */
    put("own/memory.max", "5000\n");
    use_mounts("0::/\n", (struct mounted[]){{"/", "own", V2}, {"/../..", "own", V2}, {0}});
    check_process("0::/\n", "/", -1);
    end_tree();
}

TEST(cgroup, finds_each_hierarchy_of_version_1) {
    const char *memory = "cgroup cgroup rw,memory";

    begin_tree();
    put("memory/release_agent", "");
    put_us("memory/docker/ours/cgroup.procs");
    put("memory/docker/other/memory.limit_in_bytes", "4096\n");
    put("memory/free/memory.limit_in_bytes", "9223372036854771712\n");
    put_us("named/system.slice/ours.scope/cgroup.procs");
    use_mounts("4:memory:/\n1:name=systemd:/\n",
               (struct mounted[]){{"/../..", "memory", memory},
                                  {"/../..", "named", "cgroup cgroup rw,xattr,name=systemd"},
                                  {0}});
    check_process("4:memory:/../other\n1:name=systemd:/../b.scope\n", "/system.slice/b.scope",
                  4096);
    check_process("4:memory:/../../free\n", NULL, 0);

    /* Without a namespace, an engine mounts only the container's own group. */
    use_mounts("4:memory:/docker/other\n",
               (struct mounted[]){{"/docker/other", "memory/docker/other", memory}, {0}});
    check_process("4:memory:/docker/other\n", NULL, 4096);
    check_process("4:memory:/docker/other2\n", NULL, -1);
    end_tree();
}

static void put_throttled(const char *name, int ms) {
    char text[64];

    snprintf(text, sizeof(text), "nr_throttled %d\nthrottled_usec %d\n", ms / 10, ms * 1000);
    put(name, text);
}

TEST(cgroup, counts_throttling_once_and_against_the_limit_that_caused_it) {
    static const struct {
        int own, pod, top; /* These are the counters, in milliseconds. */
        int total;
        const char *group;
        int64_t limit;
    } readings[] = {
        {0, 100, 9000, 100, "pod", 2000},   {0, 400, 9000, 400, "pod", 2000},
        {200, 610, 9000, 610, "", 0}, /* Both were throttled at once. */
        {200, 610, 9000, 610, "", 0}, /* The top's limit is now known, and its past is not ours. */
        {200, 610, 9050, 660, "top", 4000}, {0, 610, 9050, 660, "top", 4000},
    };
    const char *file = "0::/top/pod/own\n";
    struct cgroup_cpu cpu = {0};
    struct usage usage = {0};

    begin_tree();
    put("top/pod/cpu.max", "200000 100000\n");
    put("top/pod/own/cpu.max", "100000 100000\n");
    use_mounts("0::/\n", (struct mounted[]){{"/", ".", V2}, {0}});
    for (size_t i = 0; i < NT_COUNT(readings); i++) {
        put("top/cpu.max", i < 3 ? "max 100000\n" : "400000 100000\n");
        put_throttled("top/pod/own/cpu.stat", readings[i].own);
        put_throttled("top/pod/cpu.stat", readings[i].pod);
        put_throttled("top/cpu.stat", readings[i].top);
        CHECK_INT(cgroup_read_cpu_limits(file, &cpu), 1000);
        cgroup_read_throttling(file, &cpu, &usage);
        CHECK_INT(usage.throttled, readings[i].total * NT_MILLISECOND);
        CHECK_INT(usage.throttled_periods, readings[i].total / 10);
        CHECK_TEXT(usage.throttled_by.group, readings[i].group);
        CHECK_INT(usage.throttled_by.limit, readings[i].limit);
    }
    end_tree();
}

TEST(cgroup, takes_the_kills_of_parents_only_where_they_include_those_below) {
    int64_t kills[CGROUP_LEVELS];

    begin_tree();
    put("pod/memory.events", "oom 9\noom_kill 3\n");
    use_mounts("0::/\n", (struct mounted[]){{"/", ".", V2}, {0}});
    cgroup_read_oom_kills("0::/pod/gone\n", kills);
    CHECK(kills[0] == -1 && kills[1] == 3 && kills[2] == -1);
    use_mounts("0::/\n", (struct mounted[]){{"/", ".", V2 ",memory_localevents"}, {0}});
    cgroup_read_oom_kills("0::/pod/gone\n", kills);
    CHECK_INT(kills[1], -1);
    end_tree();
}

TEST(cgroup, knows_nothing_of_a_group_out_of_sight) {
    static const char *const files[] = {NULL, "", "0::/../other\n", "3:cpu,memory:/..\n"};

    for (size_t i = 0; i < NT_COUNT(files); i++) {
        struct cgroup_cpu cpu = {0};
        int64_t kills[CGROUP_LEVELS];
        struct usage usage;
        int64_t limit;

        CHECK(cgroup_read_memory(files[i], &limit) == UINT64_MAX && limit == -1);
        CHECK_INT(cgroup_read_cpu_limits(files[i], &cpu), -1);
        cgroup_read_pressure(files[i], &usage.resources);
        cgroup_read_throttling(files[i], &cpu, &usage);
        cgroup_read_oom_kills(files[i], kills);
        CHECK_INT(usage.resources.io_pressure, -1);
        CHECK(!cgroup_is_frozen(files[i]) && !cgroup_memory_id(files[i]));
        CHECK_INT(usage.throttled, -1);
        CHECK_INT(kills[0], -1);
    }
}
