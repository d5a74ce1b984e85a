#include "lib/store/position.h"

#include <fcntl.h>
#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/store/file.h"

#define END_WORD "end"
#define SPACES " \t\r\n"
#define FILE_SIZE_MAX 1024

bool nt_position_equal(const nt_position *a, const nt_position *b) {
    return a->known == b->known && a->offset == b->offset &&
           nt_stem_compare(&a->stem, &b->stem) == 0;
}

bool nt_position_is_before(const nt_position *a, const nt_position *b) {
    if (!a->known || !b->known)
        return b->known;

    int order = nt_stem_compare(&a->stem, &b->stem);
    return order < 0 || (order == 0 && a->offset < b->offset);
}

static bool parse(char *text, nt_position *position) {
    char *rest;
    const char *stem = strtok_r(text, SPACES, &rest);
    const char *offset = stem ? strtok_r(NULL, SPACES, &rest) : NULL;

    if (!stem)
        return true;
    if (!offset || strtok_r(NULL, SPACES, &rest) || !nt_stem_parse(stem, &position->stem))
        return false;
    position->known = true;
    position->offset = NT_POSITION_END;
    return strcmp(offset, END_WORD) == 0 ||
           nt_text_to_number(nt_span_of(offset), &position->offset);
}

int nt_position_load(nt_position *position, const char *path, nt_error *error) {
    NT_CLEANUP(nt_file_close) int fd = nt_file_open(AT_FDCWD, path, 0);
    NT_CLEANUP(nt_buf_deinit) nt_buf contents = {0};
    int r = fd < 0 ? fd : nt_file_read_all(fd, FILE_SIZE_MAX, &contents);

    *position = (nt_position){0};
    if (r == -ENOENT)
        return 0;
    if (r < 0 && r != -E2BIG)
        return nt_fail_errno(error, r, "cannot read %s", path);

    size_t size = contents.size;
    char *text = nt_buf_steal_text(&contents);
    if (!text)
        return nt_fail_memory(error);

    bool valid = r >= 0 && strlen(text) == size && parse(text, position);
    free(text);
    if (!valid)
        return nt_fail(error, -EBADMSG, "%s is not a cursor file; name another, or remove it",
                       path);
    return 0;
}

int nt_position_save(const nt_position *position, const char *path, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf line = {0};
    const char *name;
    char stem[NT_SPOOL_NAME_SIZE];

    if (position->known && position->offset == NT_POSITION_END)
        nt_buf_printf(&line, "%s " END_WORD "\n", nt_stem_text(&position->stem, stem));
    else if (position->known)
        nt_buf_printf(&line, "%s %" PRIu64 "\n", nt_stem_text(&position->stem, stem),
                      position->offset);
    if (line.failed)
        return nt_fail_memory(error);

    NT_CLEANUP(nt_file_close) int fd = nt_file_open_folder_of(path, &name);
    int r = fd < 0 ? fd : nt_file_replace(fd, name, nt_buf_span(&line));
    return r < 0 ? nt_fail_errno(error, r, "cannot write %s", path) : 0;
}
