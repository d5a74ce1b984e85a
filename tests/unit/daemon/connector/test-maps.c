/* The test's own process stands in for a traced one. */
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "daemon/connector/mapped.h"
#include "daemon/connector/proc.h"
#include "lib/store/file.h"
#include "tests/unit/test.h"

TEST(maps, lists_the_files_that_may_hold_code) {
    nt_span text = BYTES("1000-2000 r--s 00000000 fe:01 7    /my app/Shop.dll (deleted)\n"
                         "2000-3000 r-xp 00000000 fe:01 8    /lib/libc.so.6\n"
                         "3000-4000 rw-p 00000000 00:00 0\n"
                         "4000-5000 rw-s 00000000 fe:01 9    /data/orders.db\n"
                         "nonsense\n"
                         "6000-7f00 r-xp 00001000 fe:01 7    /my app/Shop.dll (deleted)\n"
                         "9000-a000 r-xp 00000000 fe:01 12   /srv/single-file-2.1\n"
                         "b000-a000 r-xp 00000000 fe:01 13   /backwards.dll");
    const struct file_range ranges[] = {{0x1000, 0x2000, 0, true, false},
                                        {0x6000, 0x7f00, 0x1000, false, true}};
    NT_CLEANUP(maps_files_deinit) nt_dict files = {0};

    CHECK_INT(maps_list_files(text, &files), 0);
    CHECK_INT(files.count, 3);

    const struct maps_file *file = nt_dict_next(&files, NULL);
    CHECK_BYTES(file->first.path, BYTES("/my app/Shop.dll (deleted)"));
    CHECK_INT(file->first.device, makedev(0xfe, 1));
    CHECK_BYTES(nt_buf_span(&file->ranges), BODY_OF(ranges));
    file = nt_dict_next(&files, file);
    CHECK_INT(file->first.inode, 8);
    file = nt_dict_next(&files, file);
    CHECK_INT(file->first.inode, 12);
}

TEST(maps, gathers_the_code_that_is_in_no_file) {
    nt_span text = BYTES("1000-2000 r-xs 00000000 00:01 10   /memfd:doublemapper (deleted)\n"
                         "2000-3000 rw-s 00001000 00:01 10   /memfd:doublemapper (deleted)\n"
                         "3000-5000 ---s 00002000 00:01 10   /memfd:doublemapper (deleted)\n"
                         "5000-6000 ---p 00000000 00:01 19   /memfd:dotnet_ipc_created (deleted)\n"
                         "6000-7000 rwxp 00000000 00:00 0\n"
                         "7000-8000 rw-p 00000000 00:00 0    [stack]\n"
                         "8000-9000 r-xp 00000000 00:00 0    [vdso]\n");
    const struct file_range ranges[] = {{0x1000, 0x5000, 0, false, true},
                                        {0x6000, 0x7000, 0, false, true}};
    NT_CLEANUP(maps_files_deinit) nt_dict files = {0};

    CHECK_INT(maps_list_files(text, &files), 0);
    CHECK_INT(files.count, 2);

    const struct maps_file *file = nt_dict_next(&files, NULL);
    CHECK_INT(file->first.device, SUPPLY_GENERATED);
    CHECK_BYTES(nt_buf_span(&file->ranges), BODY_OF(ranges));
    file = nt_dict_next(&files, file);
    CHECK_INT(file->first.device, SUPPLY_VDSO);
}

TEST(maps, keeps_apart_two_files_that_have_the_same_numbers) {
    nt_span text = BYTES("1000-2000 r-xp 00000000 00:1c 257  /usr/System.Linq.dll\n"
                         "2000-3000 r-xp 00000000 00:1c 257  /home/Shop.dll\n");
    const struct file_range ranges[] = {{0x1000, 0x2000, 0, false, true}};
    NT_CLEANUP(maps_files_deinit) nt_dict files = {0};

    CHECK_INT(maps_list_files(text, &files), 0);

    const struct maps_file *file = nt_dict_next(&files, NULL);
    CHECK_BYTES(nt_buf_span(&file->ranges), BODY_OF(ranges));
}

struct fixture {
    char folder[32], path[64], other[64];
    int fd;
    void *page;
    nt_buf maps;
    struct maps_line line;
};

static int create(const char *path, const char *contents) {
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    CHECK_INT(write(fd, contents, strlen(contents)), strlen(contents));
    return fd;
}

static void read_line(struct fixture *f) {
    CHECK_INT(proc_read(AT_FDCWD, "/proc/self/maps", &f->maps), 0);

    nt_cursor cursor = nt_cursor_over(f->maps.data, f->maps.size);
    do
        CHECK(maps_next(&cursor, &f->line));
    while (f->line.start != (uintptr_t)f->page);
}

static void fixture_init(struct fixture *f, const char *contents) {
    *f = (struct fixture){.folder = "/tmp/nt-maps-XXXXXX"};
    CHECK(mkdtemp(f->folder));
    snprintf(f->path, sizeof(f->path), "%s/Shop.dll", f->folder);
    snprintf(f->other, sizeof(f->other), "%s/other", f->folder);
    close(create(f->other, "MZ of another"));
    f->fd = create(f->path, contents);
    f->page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, f->fd, 0);
    read_line(f);
}

static void fixture_deinit(struct fixture *f) {
    munmap(f->page, 1);
    nt_file_close(&f->fd);
    nt_buf_deinit(&f->maps);
    unlink(f->path);
    unlink(f->other);
    rmdir(f->folder);
}

/* Returns the size of what could be opened. */
static int open_size(const struct fixture *f) {
    NT_CLEANUP(nt_file_close) int proc_fd = proc_open((uint64_t)getpid());
    NT_CLEANUP(mapped_deinit) struct mapped mapped;
    struct file_id id;

    mapped_init(&mapped, proc_fd);

    NT_CLEANUP(nt_file_close) int path_fd = mapped_find(&mapped, &f->line, &id);
    NT_CLEANUP(nt_file_close) int fd = path_fd < 0 ? path_fd : mapped_open(path_fd);
    return fd < 0 ? fd : (int)id.size;
}

TEST(mapped, opens_a_replaced_file_only_while_the_process_has_it_open) {
    NT_CLEANUP(fixture_deinit) struct fixture f;

    fixture_init(&f, "MZ..");
    CHECK_INT(open_size(&f), 4);
    CHECK_INT(rename(f.other, f.path), 0);
    read_line(&f);
    CHECK_INT(open_size(&f), 4);
    nt_file_close(&f.fd);
    CHECK_INT(open_size(&f), -ENOENT);
}

TEST(mapped, takes_nothing_else_that_has_come_to_the_path) {
    NT_CLEANUP(fixture_deinit) struct fixture f;

    fixture_init(&f, "MZ..");
    CHECK_INT(unlink(f.path), 0);
    CHECK_INT(symlink(f.other, f.path), 0);
    CHECK_INT(open_size(&f), -ENOENT);
    CHECK_INT(unlink(f.path), 0);
    CHECK_INT(mkfifo(f.path, 0600), 0);
    CHECK_INT(open_size(&f), -ENOENT);
    CHECK_INT(rename(f.other, f.path), 0);
    CHECK_INT(open_size(&f), -ENOENT);
}

/* A lease shows whether a file has been opened, other than with O_PATH. */
TEST(mapped, does_not_even_open_another_file_where_numbers_tell_them_apart) {
    NT_CLEANUP(fixture_deinit) struct fixture f;
    struct statfs system;

    fixture_init(&f, "MZ..");
    CHECK_INT(rename(f.other, f.path), 0);

    NT_CLEANUP(nt_file_close) int other = open(f.path, O_RDWR | O_CLOEXEC);
    CHECK_INT(fstatfs(other, &system), 0);
    CHECK_INT(fcntl(other, F_SETSIG, SIGURG), 0); /* This one is ignored. */
    CHECK_INT(fcntl(other, F_SETLEASE, F_WRLCK), 0);
    CHECK_INT(open_size(&f), -ENOENT);
    if (system.f_type == EXT4_SUPER_MAGIC || system.f_type == TMPFS_MAGIC ||
        system.f_type == XFS_SUPER_MAGIC)
        CHECK_INT(fcntl(other, F_GETLEASE), F_WRLCK);
}

TEST(mapped, leaves_data_alone) {
    NT_CLEANUP(fixture_deinit) struct fixture f;

    fixture_init(&f, "secret");
    CHECK_INT(open_size(&f), -ENOEXEC);
}
