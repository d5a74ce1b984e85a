#include "ship/rows.h"

#include <jansson.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/json.h"
#include "lib/store/summary.h"

#define FIRST_LINE_MAX (64 * NT_KIB)

void ship_rows_machine_id(int fd, char id[NT_MACHINE_ID_SIZE]) {
    char start[FIRST_LINE_MAX];
    ssize_t size = pread(fd, start, sizeof(start), 0);
    json_auto_t *row = json_loadb(start, (size_t)NT_MAX(size, 0), JSON_DISABLE_EOF_CHECK, NULL);
    const char *text = json_string_value(json_object_get(row, "machine_id"));

    if (text && nt_machine_id_valid(text))
        memcpy(id, text, NT_MACHINE_ID_SIZE);
}

static int convert_time(json_t *row, nt_error *error) {
    const char *text = json_string_value(json_object_get(row, "time"));
    struct tm date = {0};
    const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%SZ", &date) : NULL;

    if (!rest || *rest)
        return nt_fail(error, -EBADMSG, "it has no time such as 2026-12-25T03:12:00Z");
    if (json_object_set_new(row, "time", json_integer(timegm(&date))) < 0)
        return nt_fail_memory(error);
    return 0;
}

static int convert_labels(json_t *row, nt_error *error) {
    json_auto_t *names = json_array();
    json_auto_t *values = json_array();
    json_t *labels = json_object_get(row, "labels");

    for (void *at = json_object_iter(labels); at; at = json_object_iter_next(labels, at))
        if (json_array_append_new(names, json_string(json_object_iter_key(at))) < 0 ||
            json_array_append(values, json_object_iter_value(at)) < 0)
            return nt_fail_memory(error);
    json_object_del(row, "labels");
    if (json_object_set(row, "label_names", names) < 0 ||
        json_object_set(row, "label_values", values) < 0)
        return nt_fail_memory(error);
    return 0;
}

static int convert_line(nt_span line, nt_buf *rows, nt_error *error) {
    json_error_t problem;
    json_auto_t *row = json_loadb((const char *)line.data, line.size, JSON_ALLOW_NUL, &problem);

    if (!row)
        return nt_fail(error, -EBADMSG, "%s", problem.text);
    if (json_integer_value(json_object_get(row, "version")) != NT_SUMMARY_VERSION)
        return nt_fail(error, -EBADMSG, "it is not a summary of version %d", NT_SUMMARY_VERSION);

    int r = convert_time(row, error);
    if (r >= 0)
        r = convert_labels(row, error);
    if (r < 0)
        return r;
    nt_json_tree(&(nt_json){.out = rows}, NULL, row, false);
    nt_buf_put_u8(rows, '\n');
    return rows->failed ? nt_fail_memory(error) : 0;
}

int ship_rows_convert(nt_span summary, nt_buf *rows, nt_error *error) {
    nt_cursor cursor = nt_cursor_over(summary.data, summary.size);

    for (size_t number = 1; nt_cursor_left(&cursor); number++) {
        nt_span line = nt_cursor_until(&cursor, '\n');
        int r = line.size ? convert_line(line, rows, error) : 0;

        if (r < 0)
            return nt_error_prefix(error, r, "line %zu", number);
    }
    return 0;
}
