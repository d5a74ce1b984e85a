#include "lib/store/paths.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/store/listing.h"

static int add(nt_paths *paths, const char *folder, const char *name) {
    nt_buf path = {0};

    nt_buf_printf(&path, "%s%s%s", folder, *folder && folder[strlen(folder) - 1] != '/' ? "/" : "",
                  name);

    return nt_strings_take(paths, &path);
}

static int is_other_trace(const struct dirent *entry) {
    const char *suffix = strstr(entry->d_name, ".nettrace");
    nt_spool_kind kind;
    nt_stem stem;

    if (!suffix || entry->d_type == DT_DIR || nt_spool_parse(entry->d_name, &stem, &kind))
        return 0;
    suffix += strlen(".nettrace");
    return !*suffix || strcmp(suffix, ".zst") == 0 || strcmp(suffix, ".part") == 0;
}

static int add_path(nt_paths *paths, const char *path, bool heaps, nt_error *error) {
    NT_CLEANUP(nt_spool_listing_deinit) nt_spool_listing listing = {0};
    char name[NT_SPOOL_NAME_SIZE];
    size_t before = paths->count;
    struct dirent **others;
    struct stat status;

    if (strcmp(path, "-") == 0 || stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
        return add(paths, "", path) < 0 ? nt_fail_memory(error) : 0;

    int r = nt_spool_list_only(path, heaps, &listing, error);
    if (r < 0)
        return r;

    int count = scandir(path, &others, is_other_trace, versionsort);
    if (count < 0)
        return nt_fail_errno(error, -errno, "cannot list %s", path);

    /* A trace of a spool may exist in two forms for a moment, and only the earlier is added. */
    for (size_t i = 0; r == 0 && i < listing.count; i++) {
        nt_spool_kind kind = heaps ? NT_SPOOL_TRACE : NT_SPOOL_PART;

        while (kind <= NT_SPOOL_COMPRESSED && !listing.items[i].files[kind].exists)
            kind++;
        if (kind <= NT_SPOOL_COMPRESSED)
            r = add(paths, path, nt_spool_name(&listing.items[i].stem, kind, name));
    }
    for (int i = 0; i < count; i++) {
        if (r == 0)
            r = add(paths, path, others[i]->d_name);
        free(others[i]);
    }
    free(others);
    if (r < 0)
        return nt_fail_memory(error);
    return paths->count > before ? 0 : nt_fail(error, -ENOENT, "%s holds no .nettrace files", path);
}

int nt_paths_add(nt_paths *paths, const char *path, nt_error *error) {
    return add_path(paths, path, false, error);
}

int nt_paths_add_heaps(nt_paths *paths, const char *path, nt_error *error) {
    int r = add_path(paths, path, true, error);

    return r == -ENOENT ? add_path(paths, path, false, error) : r;
}
