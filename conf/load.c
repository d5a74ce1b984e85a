/*
 * Which files and flags make up a configuration, and in what order.
 *
 * The default file may be missing. A build with a prefix other than /usr or /usr/local looks for it
 * under that prefix.
 */
#include "conf/conf.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conf/profile.h"
#include "conf/syntax.h"
#include "lib/base/text.h"
#include "lib/store/file.h"

#define FILE_MAX_SIZE NT_MIB
#define DROP_IN_FOLDER "conf.d"
#define DROP_IN_SUFFIX ".conf"

static int add_text(conf *config, const char *name, nt_span text, nt_error *error) {
    if (text.size > FILE_MAX_SIZE)
        return nt_fail(error, -E2BIG, "%s is larger than 1 MiB; is it the right file?", name);
    if (nt_strings_add(&config->files, nt_span_of(name)) < 0)
        return nt_fail_memory(error);
    return conf_syntax_read(config, config->files.items[config->files.count - 1], text, error);
}

static int add_file(conf *config, const char *path, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    NT_CLEANUP(nt_file_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    int r = fd < 0 ? -errno : nt_file_read_all(fd, FILE_MAX_SIZE, &text);

    /* add_text() explains a file that is too large. */
    if (r < 0 && r != -E2BIG)
        return nt_fail_errno(error, r, "cannot read %s", path);
    return add_text(config, path, nt_buf_span(&text), error);
}

static int is_drop_in(const struct dirent *entry) {
    const char *suffix = strrchr(entry->d_name, '.');

    return entry->d_name[0] != '.' && suffix && strcmp(suffix, DROP_IN_SUFFIX) == 0;
}

/* Unlike that of alphasort(), this order is the same in every locale. */
static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int add_folder(conf *config, nt_buf *path, nt_error *error) {
    struct dirent **entries = NULL;
    size_t folder_size = path->size;
    int count = scandir(nt_buf_text(path), &entries, is_drop_in, by_name);
    int r = count < 0 ? nt_fail_errno(error, -errno, "cannot read %s", nt_buf_text(path)) : 0;

    for (int i = 0; i < count; i++) {
        path->size = folder_size;
        nt_buf_printf(path, "/%s", entries[i]->d_name);

        const char *file = nt_buf_text(path);
        if (r >= 0)
            r = path->failed ? nt_fail_memory(error) : add_file(config, file, error);
        free(entries[i]);
    }
    free(entries);
    return r;
}

static int add_drop_ins(conf *config, const char *main_path, uid_t main_owner, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf path = {0};
    const char *slash = strrchr(main_path, '/');
    struct stat status;

    nt_buf_put(&path, main_path, slash ? (size_t)(slash + 1 - main_path) : 0);
    nt_buf_put_text(&path, DROP_IN_FOLDER);

    const char *folder = nt_buf_text(&path);
    if (path.failed)
        return nt_fail_memory(error);
    if (stat(folder, &status) < 0)
        return errno == ENOENT ? 0 : nt_fail_errno(error, -errno, "cannot read %s", folder);
    /* If the main file is in a shared folder such as /tmp, any user could have made its conf.d. */
    if (status.st_uid != 0 && status.st_uid != geteuid() && status.st_uid != main_owner)
        return nt_fail(error, -EPERM, "%s belongs to another user; give it to the owner of %s",
                       folder, main_path);
    return add_folder(config, &path, error);
}

static int add_files(conf *config, const char *given, nt_error *error) {
    const char *path = given ? given : CONF_DEFAULT_FILE;
    struct stat status;

    if (stat(path, &status) < 0) {
        if (given || errno != ENOENT)
            return nt_fail_errno(error, -errno, "cannot read %s", path);
        return add_drop_ins(config, path, 0, error);
    }

    int r = add_file(config, path, error);
    return r < 0 || !S_ISREG(status.st_mode) ? r : add_drop_ins(config, path, status.st_uid, error);
}

static int add_override(conf *config, const conf_override *override, nt_error *error) {
    if (nt_strings_add(&config->flags, nt_span_of(override->flag)) < 0)
        return nt_fail_memory(error);

    conf_place place = {CONF_LAYER_FLAG, config->flags.items[config->flags.count - 1], 0};
    conf_value value = {
        .text = strdup(override->value), .place = place, .warnings = &config->warnings};
    char *header = strdup(override->section);
    conf_section *section = NULL;
    int r = header && value.text ? conf_open_header(config, header, place, &section, error)
                                 : nt_fail_memory(error);

    if (r >= 0)
        r = conf_section_set(section, override->key, value, error);
    free(header);
    free(value.text);
    return r < 0 ? conf_error_at(place, r, error) : 0;
}

static int begin(conf **out, nt_error *error) {
    conf_section *section;
    int r = 0;

    *out = calloc(1, sizeof(conf));
    if (!*out)
        return nt_fail_memory(error);
    for (const conf_kind *const *kind = conf_kinds; *kind && r >= 0; kind++)
        if (!(*kind)->named)
            r = conf_open_section(*out, *kind, NULL, &section, error);
    return r;
}

static int finish(conf *config, const conf_override *overrides, size_t count, nt_error *error) {
    int r = 0;

    for (size_t i = 0; i < count && r >= 0; i++)
        r = add_override(config, &overrides[i], error);
    if (r >= 0)
        r = conf_profile_add_built_ins(config, error);
    for (const conf_kind *const *kind = conf_kinds; *kind; kind++)
        for (conf_section *section = config->first; section && r >= 0; section = section->next)
            if (section->kind == *kind && (*kind)->finish)
                r = (*kind)->finish(config, section, error);
    return r;
}

/* A message quotes the file, which may hold anything. */
static void make_printable(nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf printable = {0};

    nt_text_printable(&printable, nt_span_of(error->message));

    const char *text = nt_buf_text(&printable);
    if (!printable.failed)
        nt_fail(error, 0, "%s", text);
}

static int conclude(conf **out, conf *config, int r, nt_error *error) {
    if (r >= 0) {
        *out = config;
        return 0;
    }
    conf_free(config);
    if (error)
        make_printable(error);
    return r;
}

int conf_load(conf **out, const char *path, const conf_override *overrides, size_t override_count,
              nt_error *error) {
    conf *config;
    int r = begin(&config, error);

    if (r >= 0)
        r = add_files(config, path, error);
    if (r >= 0)
        r = finish(config, overrides, override_count, error);
    return conclude(out, config, r, error);
}

int conf_parse(conf **out, const char *name, nt_span text, const conf_override *overrides,
               size_t override_count, nt_error *error) {
    conf *config;
    int r = begin(&config, error);

    if (r >= 0)
        r = add_text(config, name, text, error);
    if (r >= 0)
        r = finish(config, overrides, override_count, error);
    return conclude(out, config, r, error);
}
