#include "daemon/connector/mapped.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "daemon/connector/proc.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/image/ecma.h"
#include "lib/store/file.h"

/* A runtime opens its assemblies early, so they have low numbers. */
#define DESCRIPTORS_MAX 16384
#define DESCRIPTOR_PATHS_MAX (2 * NT_MIB)

/* These bound the search for PDBs in the folder of a program. */
#define FOLDER_ENTRIES_MAX 16384
#define PDBS_MAX 1024

#define MAGIC_SIZE 4
#define ELF_MAGIC "\177ELF"

#define DEBUG_FOLDER "/usr/lib/debug"

#ifndef BCACHEFS_SUPER_MAGIC
#define BCACHEFS_SUPER_MAGIC 0xca451a4e
#endif

void mapped_init(struct mapped *mapped, int proc_fd) {
    *mapped =
        (struct mapped){.proc_fd = proc_fd, .root_fd = openat(proc_fd, "root", O_PATH | O_CLOEXEC)};
}

void mapped_deinit(struct mapped *mapped) {
    nt_file_close(&mapped->root_fd);
    nt_dict_deinit(&mapped->descriptors);
}

static bool begins_with(int fd, const char *magic) {
    uint8_t bytes[MAGIC_SIZE];

    return pread(fd, bytes, sizeof(bytes), 0) == sizeof(bytes) &&
           nt_span_starts_with(BODY_OF(bytes), magic);
}

int mapped_open(int path_fd) {
    int fd = proc_reopen(path_fd);

    /* An application maps its data too, which is none of the inspector's business. */
    if (fd < 0 || begins_with(fd, "MZ") || begins_with(fd, ELF_MAGIC))
        return fd;
    close(fd);
    return -ENOEXEC;
}

/* Whether the maps and stat() can give this file different numbers. */
static bool has_two_numbers(int path_fd) {
    struct statfs system;
    uint32_t type = fstatfs(path_fd, &system) < 0 ? 0 : (uint32_t)system.f_type;

    return type == OVERLAYFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
           type == BCACHEFS_SUPER_MAGIC;
}

/*
 * Mapping the file here shows which numbers the maps have for it. That opens a file of the
 * process's choice, and locks the memory of all our threads while its file system is asked, so it
 * is done only where nothing else tells.
 */
static bool maps_alike(int path_fd, const struct maps_line *line) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    NT_CLEANUP(nt_file_close) int fd = proc_reopen(path_fd);
    void *page = fd < 0 ? MAP_FAILED : mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    struct maps_line own;

    if (page == MAP_FAILED)
        return false;
    proc_read(AT_FDCWD, "/proc/self/maps", &text);
    munmap(page, 1);
    for (nt_cursor cursor = nt_cursor_over(text.data, text.size); maps_next(&cursor, &own);)
        if (own.start == (uintptr_t)page)
            return own.device == line->device && own.inode == line->inode;
    return false;
}

/* False unless `fd` is a regular file with something in it. */
static bool identify(int fd, struct file_id *id) {
    struct statx status;

    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &status) < 0 ||
        !S_ISREG(status.stx_mode) || !status.stx_size)
        return false;
    *id = (struct file_id){
        .device = makedev(status.stx_dev_major, status.stx_dev_minor),
        .inode = status.stx_ino,
        .size = status.stx_size,
        .changed = (uint64_t)status.stx_ctime.tv_sec * NT_SECOND + status.stx_ctime.tv_nsec,
    };
    return true;
}

/* Takes over `fd`, and returns it if it is the mapping's file. */
static int confirm(struct mapped *mapped, int fd, const struct maps_line *line,
                   struct file_id *id) {
    if (!identify(fd, id)) {
        nt_file_close(&fd);
        return -ENOENT;
    }

    bool same_device = id->device == line->device ||
                       (id->device == mapped->stat_device && line->device == mapped->maps_device);
    if (same_device && id->inode == line->inode)
        return fd;
    if (!has_two_numbers(fd) || !maps_alike(fd, line)) {
        close(fd);
        return -ENOENT;
    }
    if (id->inode == line->inode) {
        mapped->stat_device = id->device;
        mapped->maps_device = line->device;
    }
    return fd;
}

/* The kernel gives a mapping's path without links, so any link on it was put there since. */
static int open_by_path(const struct mapped *mapped, nt_span text) {
    /* Without the right to its root, ours may well have the same files. */
    int root_fd = mapped->root_fd < 0 ? AT_FDCWD : mapped->root_fd;
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve =
                               RESOLVE_NO_SYMLINKS | (root_fd == AT_FDCWD ? 0 : RESOLVE_IN_ROOT)};
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%.*s", (int)text.size, (const char *)text.data);
    return (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
}

#define LINK_NAME_SIZE sizeof("fd/4294967295")

static void note_link(struct mapped *mapped, const char *name) {
    char path[PATH_MAX];
    ssize_t size = readlinkat(mapped->proc_fd, name, path, sizeof(path));

    if (size <= 0 || path[0] != '/' || mapped->descriptors.bytes > DESCRIPTOR_PATHS_MAX)
        return;

    char *kept = nt_dict_insert(&mapped->descriptors, (nt_span){(uint8_t *)path, (size_t)size},
                                LINK_NAME_SIZE);
    if (kept && !*kept)
        snprintf(kept, LINK_NAME_SIZE, "%s", name);
}

static void list_descriptors(struct mapped *mapped) {
    DIR *folder = proc_list(mapped->proc_fd, "fd");
    const struct dirent *entry;

    mapped->listed = true;
    note_link(mapped, "exe");
    if (!folder)
        return;
    for (size_t i = 0; i < DESCRIPTORS_MAX && (entry = readdir(folder)); i++) {
        char name[LINK_NAME_SIZE];
        uint64_t number;

        if (!nt_text_to_number(nt_span_of(entry->d_name), &number))
            continue;
        snprintf(name, sizeof(name), "fd/%u", (unsigned)number);
        note_link(mapped, name);
    }
    closedir(folder);
}

int mapped_find(struct mapped *mapped, const struct maps_line *line, struct file_id *id) {
    int fd = confirm(mapped, open_by_path(mapped, line->path), line, id);

    if (fd >= 0)
        return fd;

    /* A deploy may have replaced the file, but the runtime keeps its assemblies open. */
    if (!mapped->listed)
        list_descriptors(mapped);

    const char *name = nt_dict_find(&mapped->descriptors, line->path);
    return name ? confirm(mapped, openat(mapped->proc_fd, name, O_PATH | O_CLOEXEC), line, id)
                : -ENOENT;
}

/* A link, or something that is mounted over the name, could be any file of the process's choice. */
static int open_in_folder(int folder_fd, const char *name) {
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV | RESOLVE_BENEATH};

    return (int)syscall(SYS_openat2, folder_fd, name, &how, sizeof(how));
}

/* Takes over `path_fd`, which may be negative. */
static int offer(int path_fd, const char *magic, mapped_found_fn *found, void *context) {
    struct file_id id;
    NT_CLEANUP(nt_file_close) int fd = identify(path_fd, &id) ? proc_reopen(path_fd) : -1;

    nt_file_close(&path_fd);
    return fd >= 0 && begins_with(fd, magic) ? found(context, &id, fd) : 0;
}

static int offer_pdb(int folder_fd, const char *name, mapped_found_fn *found, void *context) {
    return offer(open_in_folder(folder_fd, name), NT_ECMA_MAGIC, found, context);
}

static int offer_all_pdbs(int folder_fd, mapped_found_fn *found, void *context) {
    DIR *folder = proc_list(folder_fd, ".");
    const struct dirent *entry;
    size_t pdbs = 0;
    int r = 0;

    if (!folder)
        return 0;
    for (size_t i = 0; r == 0 && i < FOLDER_ENTRIES_MAX && (entry = readdir(folder)); i++)
        if (nt_span_ends_with(nt_span_of(entry->d_name), ".pdb") && pdbs++ < PDBS_MAX)
            r = offer_pdb(folder_fd, entry->d_name, found, context);
    closedir(folder);
    return r;
}

int mapped_find_pdbs(struct mapped *mapped, const struct maps_line *line, int fd,
                     mapped_found_fn *found, void *context) {
    const uint8_t *slash = memrchr(line->path.data, '/', line->path.size);
    char name[NAME_MAX + sizeof(".pdb")];
    struct file_id id;

    if (!slash || maps_is_library(line->path))
        return 0;

    nt_span folder = {line->path.data, (size_t)(slash + 1 - line->path.data)};
    snprintf(name, NAME_MAX + 1, "%.*s", (int)(line->path.size - folder.size), slash + 1);

    NT_CLEANUP(nt_file_close) int folder_fd = open_by_path(mapped, folder);
    NT_CLEANUP(nt_file_close)
    int proof = confirm(mapped, open_in_folder(folder_fd, name), line, &id);
    if (proof < 0)
        return 0;
    if (!begins_with(fd, "MZ"))
        return offer_all_pdbs(folder_fd, found, context);
    memcpy(strrchr(name, '.') ?: name + strlen(name), ".pdb", sizeof(".pdb"));
    return offer_pdb(folder_fd, name, found, context);
}

/* Some distributions make these links, which the process's root then confines. */
static int open_by_build_id(const struct mapped *mapped, nt_span build_id) {
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    NT_CLEANUP(nt_buf_deinit) nt_buf path = {0};

    nt_buf_put_text(&path, DEBUG_FOLDER "/.build-id/");
    for (size_t i = 0; i < build_id.size; i++)
        nt_buf_printf(&path, "%02x%s", build_id.data[i], i == 0 ? "/" : "");
    nt_buf_put_text(&path, ".debug");

    int fd = (int)syscall(SYS_openat2, mapped->root_fd, nt_buf_text(&path), &how, sizeof(how));
    return fd >= 0 ? fd : open(nt_buf_text(&path), O_PATH | O_CLOEXEC);
}

int mapped_find_debug(const struct mapped *mapped, const struct maps_line *line,
                      const struct wanted_file *wanted, mapped_found_fn *found, void *context) {
    static const struct {
        const char *before, *after; /* the folder of the mapped file */
    } places[] = {{"", "/"}, {"", "/.debug/"}, {DEBUG_FOLDER, "/"}};
    const uint8_t *slash = memrchr(line->path.data, '/', line->path.size);
    int r = wanted->build_id.size
                ? offer(open_by_build_id(mapped, wanted->build_id), ELF_MAGIC, found, context)
                : 0;

    for (size_t i = 0; r == 0 && slash && wanted->link.size && i < NT_COUNT(places); i++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf path = {0};

        nt_buf_put_text(&path, places[i].before);
        nt_buf_put(&path, line->path.data, (size_t)(slash - line->path.data));
        nt_buf_put_text(&path, places[i].after);
        nt_buf_put_span(&path, wanted->link);
        if (!path.failed && path.size < PATH_MAX)
            r = offer(open_by_path(mapped, nt_buf_span(&path)), ELF_MAGIC, found, context);
    }
    return r;
}
