#include "daemon/connector/maps.h"

#include <limits.h>
#include <sys/sysmacros.h>

#include "lib/base/text.h"

static uint64_t take_hex(nt_cursor *cursor, char separator) {
    nt_span digits = nt_cursor_until(cursor, separator);
    uint64_t number = 0;

    if (!digits.size || digits.size > 2 * sizeof(number))
        nt_cursor_fail(cursor);
    for (size_t i = 0; i < digits.size && !cursor->failed; i++) {
        uint8_t digit = digits.data[i];

        if (digit >= '0' && digit <= '9')
            number = number << 4 | (uint64_t)(digit - '0');
        else if (digit >= 'a' && digit <= 'f')
            number = number << 4 | (uint64_t)(digit - 'a' + 10);
        else
            nt_cursor_fail(cursor);
    }
    return number;
}

/* A line reads "START-END r-xp OFFSET MAJOR:MINOR INODE", then spaces and perhaps a path. */
static bool parse(nt_span text, struct maps_line *line) {
    nt_cursor cursor = nt_cursor_over(text.data, text.size);

    line->start = take_hex(&cursor, '-');
    line->end = take_hex(&cursor, ' ');

    nt_span rights = nt_cursor_until(&cursor, ' ');
    line->writable = memchr(rights.data, 'w', rights.size);
    line->executable = memchr(rights.data, 'x', rights.size);
    line->shared = nt_span_ends_with(rights, "s");
    line->offset = take_hex(&cursor, ' ');

    unsigned major = (unsigned)take_hex(&cursor, ':');
    unsigned minor = (unsigned)take_hex(&cursor, ' ');
    line->device = makedev(major, minor);
    if (!nt_text_to_number(nt_cursor_until(&cursor, ' '), &line->inode))
        return false;
    while (nt_cursor_left(&cursor) && *cursor.at == ' ')
        nt_cursor_u8(&cursor);
    line->path = nt_cursor_take(&cursor, nt_cursor_left(&cursor));
    return !cursor.failed && line->start < line->end && line->path.size < PATH_MAX &&
           !memchr(line->path.data, 0, line->path.size);
}

bool maps_next(nt_cursor *text, struct maps_line *line) {
    while (nt_cursor_left(text))
        if (parse(nt_cursor_until(text, '\n'), line))
            return true;
    return false;
}

static nt_span without_remark(nt_span path) {
    if (nt_span_ends_with(path, PROC_DELETED))
        path.size -= strlen(PROC_DELETED);
    return path;
}

bool maps_is_library(nt_span path) {
    path = without_remark(path);
    while (path.size && (path.data[path.size - 1] == '.' ||
                         (path.data[path.size - 1] >= '0' && path.data[path.size - 1] <= '9')))
        path.size--;
    return nt_span_ends_with(path, ".so");
}

/*
 * Returns false for what holds no code. Assemblies and programs can have any name, so of files this
 * rules out only the plain cases. Code that is in no file gets the numbers that stand for it.
 */
static bool classify(struct maps_line *line) {
    nt_span path = without_remark(line->path);

    /* The runtime reserves this for its code, so it will cover what is compiled after the map. */
    bool is_for_jit = nt_span_is(path, "/memfd:doublemapper");
    /* This empty mapping only tells tools of the socket. No search for its file could succeed. */
    bool is_marker = nt_span_is(path, "/memfd:dotnet_ipc_created");

    if (line->inode && nt_span_starts_with(path, "/") && !(line->shared && line->writable) &&
        !nt_span_is(path, "/dev/zero") && !is_for_jit && !is_marker)
        return true;
    if (!line->executable && !is_for_jit)
        return false;

    bool is_vdso = nt_span_is(path, "[vdso]");
    *line = (struct maps_line){.start = line->start,
                               .end = line->end,
                               .device = is_vdso ? SUPPLY_VDSO : SUPPLY_GENERATED,
                               .executable = true,
                               .path = is_vdso ? path : nt_span_of("[generated]")};
    return true;
}

static void add_range(struct maps_file *file, const struct maps_line *line) {
    struct file_range range = {line->start, line->end, line->offset, line->shared,
                               line->executable};
    struct file_range last;

    /* The runtime's code and its data alternate page by page. */
    if (!line->inode && file->ranges.size) {
        memcpy(&last, file->ranges.data + file->ranges.size - sizeof(last), sizeof(last));
        if (last.end == range.start) {
            range.start = last.start;
            file->ranges.size -= sizeof(last);
        }
    }
    if (file->ranges.size < SUPPLY_RANGES_MAX * sizeof(range))
        nt_buf_put(&file->ranges, &range, sizeof(range));
}

int maps_list_files(nt_span text, nt_dict *files) {
    struct maps_line line;

    for (nt_cursor cursor = nt_cursor_over(text.data, text.size); maps_next(&cursor, &line);) {
        if (!classify(&line))
            continue;

        uint64_t key[] = {line.device, line.inode};
        if (files->count == SUPPLY_FILES_MAX && !nt_dict_find(files, BODY_OF(key)))
            continue;

        struct maps_file *file = nt_dict_insert(files, BODY_OF(key), sizeof(*file));
        if (!file)
            return -ENOMEM;
        if (!file->ranges.size)
            file->first = line;
        /* Two subvolumes of btrfs, or layers of an overlay, can give two files the same numbers. */
        if (nt_span_equal(line.path, file->first.path))
            add_range(file, &line);
        if (file->ranges.failed)
            return -ENOMEM;
    }
    return 0;
}

void maps_files_deinit(nt_dict *files) {
    for (struct maps_file *file = NULL; (file = nt_dict_next(files, file));)
        nt_buf_deinit(&file->ranges);
    nt_dict_deinit(files);
}
