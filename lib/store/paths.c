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

/* A trace may exist in two forms for a moment. Each counts once. */
static int add_spool(nt_paths *paths, const char *folder, nt_error *error) {
    NT_CLEANUP(nt_spool_listing_deinit) nt_spool_listing listing = {0};
    char name[NT_SPOOL_NAME_SIZE];
    int r = nt_spool_list(folder, &listing, error);

    for (size_t i = 0; r >= 0 && i < listing.count; i++) {
        const nt_spool_entry *entry = &listing.items[i];
        nt_spool_kind kind = NT_SPOOL_PART;

        while (kind <= NT_SPOOL_COMPRESSED && !entry->files[kind].exists)
            kind++;
        if (kind <= NT_SPOOL_COMPRESSED &&
            add(paths, folder, nt_spool_name(&entry->stem, kind, name)) < 0)
            r = nt_fail_memory(error);
    }
    return r;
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

static int add_others(nt_paths *paths, const char *folder, nt_error *error) {
    struct dirent **entries;
    int count = scandir(folder, &entries, is_other_trace, versionsort);
    int r = 0;

    if (count < 0)
        return nt_fail_errno(error, -errno, "cannot list %s", folder);
    for (int i = 0; i < count; i++) {
        if (r == 0 && add(paths, folder, entries[i]->d_name) < 0)
            r = nt_fail_memory(error);
        free(entries[i]);
    }
    free(entries);
    return r;
}

int nt_paths_add(nt_paths *paths, const char *path, nt_error *error) {
    size_t before = paths->count;
    struct stat status;

    if (strcmp(path, "-") == 0 || stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
        return add(paths, "", path) < 0 ? nt_fail_memory(error) : 0;

    int r = add_spool(paths, path, error);
    if (r >= 0)
        r = add_others(paths, path, error);
    if (r >= 0 && paths->count == before)
        return nt_fail(error, -ENOENT, "%s holds no .nettrace files", path);
    return r;
}
