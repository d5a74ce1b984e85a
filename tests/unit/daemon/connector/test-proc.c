/* A scratch folder stands in for a process's folder in /proc. */
#include <fcntl.h>
#include <unistd.h>

#include "daemon/connector/proc.h"
#include "lib/base/clock.h"
#include "tests/unit/test.h"

struct fake {
    char path[32];
    const char *name;
    int fd;
};

static struct fake fake_with(const char *name, nt_span content) {
    struct fake fake = {"/tmp/nt-proc-XXXXXX", name, -1};

    CHECK(mkdtemp(fake.path));
    fake.fd = open(fake.path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    int file = openat(fake.fd, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    CHECK_INT(write(file, content.data, content.size), content.size);
    close(file);
    return fake;
}

static void fake_remove(struct fake *fake) {
    unlinkat(fake->fd, fake->name, 0);
    close(fake->fd);
    rmdir(fake->path);
}

#define FAKE(name, text) NT_CLEANUP(fake_remove) struct fake fake = fake_with(name, BYTES(text))

TEST(proc, reads_the_innermost_id) {
    FAKE("status", "Name:\tPid: 1\nTgid:\t700\nPid:\t704\nNSpid:\t704\t31\t5\nThreads:\t12\n"
                   "VmHWM:\t  9 kB\nVmRSS:\t  4 kB\n");
    struct proc_status status;

    CHECK_INT(proc_read_status(fake.fd, &status), 0);
    CHECK_INT(status.tgid, 700);
    CHECK_INT(status.local_id, 5);
    CHECK_INT(status.threads, 12);
    CHECK(status.rss == 4 * NT_KIB && status.peak_rss == 9 * NT_KIB);
    CHECK(status.namespaced);
}

TEST(proc, reads_a_long_status_whole_and_again) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    struct proc_status status;

    nt_buf_put_text(&text, "Tgid:\t700\nPid:\t704\nGroups:\t");
    for (int group = 0; group < 2000; group++)
        nt_buf_printf(&text, "%d ", group);
    nt_buf_put_text(&text, "\nThreads:\t12\n");

    NT_CLEANUP(fake_remove) struct fake fake = fake_with("status", nt_buf_span(&text));
    int fd = openat(fake.fd, "status", O_RDONLY | O_CLOEXEC);
    for (int i = 0; i < 2; i++) {
        CHECK_INT(proc_read_open_status(fd, &status), 0);
        CHECK_INT(status.threads, 12);
    }
    close(fd);
}

TEST(proc, is_not_misled_by_the_name_in_stat) {
    FAKE("stat", "7 (a) R 1 (b\n) Z 1 7 7 0 -1 4194560 10 0 0 0 30 12 -3 0 -20 -5 9 0 987654 "
                 "1000 321 18446744073709551615 0 0 0 0 0 0 0 0 0 0 0 0 17 1 0 0 0 0 0 0 0 0 0 0 0 "
                 "0 768\n");
    struct proc_stat stat;

    CHECK_INT(proc_read_stat(fake.fd, &stat), 0);
    CHECK_INT(stat.state, 'Z');
    CHECK_INT(stat.start_time, 987654);
    CHECK_INT(stat.exit_status, 768);
}

TEST(proc, reads_offsets_of_either_sign) {
    FAKE("timens_offsets", "monotonic        -2 500000000\nboottime     172800         0\n");
    struct proc_offsets theirs = proc_read_offsets(fake.fd);
    struct proc_offsets none = proc_read_offsets(-1);

    CHECK_INT(theirs.monotonic - none.monotonic, -1500 * NT_MILLISECOND);
    CHECK_INT(theirs.boottime - none.boottime, 172800 * NT_SECOND);
}

TEST(proc, finds_a_variable_by_its_whole_name) {
    FAKE("environ", "OLD_TMPDIR=/a\0TMPDIRS=/b\0TMPDIR=/c=d\0TMPDIR=/second\0LAST=unended");
    static const char *const cases[][2] = {{"TMPDIR", "/c=d"}, {"LAST", "unended"}, {"TMP", "-"}};

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        char *value;

        CHECK_INT(proc_read_variable(fake.fd, cases[i][0], &value), 0);
        CHECK_TEXT(value ? value : "-", cases[i][1]);
        free(value);
    }
}

TEST(proc, quotes_arguments_with_spaces) {
    FAKE("cmdline", "dotnet\0/srv/My Shop.dll\0-v\0");
    char *line = proc_read_command_line(fake.fd);

    CHECK_TEXT(line, "dotnet \"/srv/My Shop.dll\" -v");
    free(line);
}
