#include "lib/crash/log.h"

#include <jansson.h>

/* Docker cuts lines at 16 KiB, and escaping makes at most six bytes of one. */
#define DOCKER_RECORD_MAX (128 * NT_KIB)

struct decoder {
    nt_log *log;
    bool with_stdout;
    size_t record; /* The record that is being read begins at this offset. */
    bool is_open;  /* The last line has not ended, and `line` has its beginning. */
    nt_log_line line;
};

void nt_log_deinit(nt_log *log) {
    nt_buf_deinit(&log->text);
    free(log->lines.items);
    *log = (nt_log){0};
}

static void add_text(struct decoder *decoder, nt_span text) {
    nt_buf *all = &decoder->log->text;

    /* A file that was emptied under its writer has a hole, which reads as zeros. */
    const uint8_t *zero = text.size ? memrchr(text.data, 0, text.size) : NULL;
    if (zero)
        text = (nt_span){zero + 1, (size_t)(text.data + text.size - zero - 1)};
    if (zero || !decoder->is_open)
        decoder->line = (nt_log_line){(uint32_t)all->size, 0, (uint32_t)decoder->record};
    decoder->is_open = true;
    nt_buf_put_span(all, text);
}

static void end_line(struct decoder *decoder) {
    nt_log *log = decoder->log;
    nt_log_line line = decoder->line;

    if (!decoder->is_open || log->text.failed)
        return;
    decoder->is_open = false;
    line.size = (uint32_t)(log->text.size - line.start);
    if (line.size && log->text.data[log->text.size - 1] == '\r')
        line.size--;
    if (log->lines.count == NT_LOG_LINES_MAX) {
        log->lines.count /= 2;
        memcpy(log->lines.items, log->lines.items + log->lines.count,
               log->lines.count * sizeof(line));
    }
    log->text.failed = !NT_ARRAY_PUSH(&log->lines, line);
}

static bool is_wanted(const struct decoder *decoder, nt_span stream) {
    return nt_span_is(stream, "stderr") || (decoder->with_stdout && nt_span_is(stream, "stdout"));
}

static void take_plain(struct decoder *decoder, nt_span record) {
    add_text(decoder, record);
    end_line(decoder);
}

/* A text that does not end in a newline goes on in the next record. */
static void take_docker(struct decoder *decoder, nt_span record) {
    json_t *object = record.size <= DOCKER_RECORD_MAX
                         ? json_loadb((const char *)record.data, record.size, JSON_ALLOW_NUL, NULL)
                         : NULL;
    const char *stream = json_string_value(json_object_get(object, "stream"));
    const json_t *text = json_object_get(object, "log");

    if (stream && is_wanted(decoder, nt_span_of(stream))) {
        nt_cursor lines = nt_cursor_over(json_string_value(text), json_string_length(text));

        while (nt_cursor_left(&lines)) {
            add_text(decoder, nt_cursor_until(&lines, '\n'));
            if (lines.at[-1] == '\n')
                end_line(decoder);
        }
    }
    json_decref(object);
}

/* The first of the tags is F for a line's last part, and P for any other. */
static void take_cri(struct decoder *decoder, nt_span record) {
    nt_cursor cursor = nt_cursor_over(record.data, record.size);

    nt_cursor_until(&cursor, ' ');

    nt_span stream = nt_cursor_until(&cursor, ' ');
    nt_span tags = nt_cursor_until(&cursor, ' ');
    if (!is_wanted(decoder, stream) || !tags.size)
        return;
    add_text(decoder, nt_cursor_take(&cursor, nt_cursor_left(&cursor)));
    if (tags.data[0] != 'P')
        end_line(decoder);
}

int nt_log_decode(nt_log *log, nt_span bytes, nt_log_format format, bool with_stdout) {
    static void (*const takers[NT_LOG_FORMATS])(struct decoder *, nt_span) = {
        [NT_LOG_PLAIN] = take_plain,
        [NT_LOG_DOCKER] = take_docker,
        [NT_LOG_CRI] = take_cri,
    };
    struct decoder decoder = {.log = log, .with_stdout = with_stdout};
    nt_cursor records = nt_cursor_over(bytes.data, bytes.size);

    while (nt_cursor_left(&records) && !log->text.failed) {
        decoder.record = bytes.size - nt_cursor_left(&records);
        takers[format](&decoder, nt_cursor_until(&records, '\n'));
    }
    end_line(&decoder);
    return nt_buf_status(&log->text);
}
