#include "daemon/connector/cgroup.h"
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

TEST(cgroup, knows_nothing_of_a_group_out_of_sight) {
    static const char *const files[] = {NULL, "", "0::/../other\n", "3:cpu,memory:/..\n"};

    for (size_t i = 0; i < NT_COUNT(files); i++) {
        struct usage usage;

        cgroup_read_throttling(files[i], &usage);
        CHECK_INT(usage.throttled, -1);
        CHECK_INT(cgroup_oom_kills(files[i]), -1);
        CHECK(cgroup_memory_room(files[i]) == UINT64_MAX);
    }
}
