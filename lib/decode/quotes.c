#include "lib/decode/quotes.h"

/* Each line costs a search of the whole event. */
#define LINES_MAX 64

#define FRAME_START "   at "
#define FRAMES_END "   --- End of "
#define AWAIT_END "--- End of "
#define INNER_START " ---> "
#define INNER_END "<---"

/* In a report, the message, an error code or type arguments follow a type's name. */
static const char *const after_type[] = {": ", " (", "`"};

void nt_quotes_deinit(nt_quotes *quotes) {
    nt_buf_deinit(&quotes->lines);
}

/* Returns the offset of `part`, or the size of `text` if it is not there. */
static size_t find(nt_span text, nt_span part) {
    const uint8_t *at = text.size ? memmem(text.data, text.size, part.data, part.size) : NULL;

    return at ? (size_t)(at - text.data) : text.size;
}

static nt_span skip(nt_span text, size_t size) {
    return size < text.size ? (nt_span){text.data + size, text.size - size} : nt_span_of("");
}

static void add_line(nt_quotes *quotes, nt_span line) {
    while (line.size && line.data[0] <= ' ')
        line = skip(line, 1);
    while (line.size && line.data[line.size - 1] <= ' ')
        line.size--;
    if (line.size && ++quotes->count <= LINES_MAX) {
        nt_buf_put_span(&quotes->lines, line);
        nt_buf_put_u8(&quotes->lines, '\n');
    }
}

void nt_quotes_add_message(nt_quotes *quotes, nt_span message) {
    nt_cursor lines = nt_cursor_over(message.data, message.size);

    while (nt_cursor_left(&lines))
        add_line(quotes, nt_cursor_until(&lines, '\n'));
}

void nt_quotes_add_report(nt_quotes *quotes, nt_span report) {
    nt_cursor lines = nt_cursor_over(report.data, report.size);

    for (bool first = true; nt_cursor_left(&lines); first = false) {
        nt_span line = nt_cursor_until(&lines, '\n');

        if (nt_span_starts_with(line, FRAME_START) || nt_span_starts_with(line, FRAMES_END) ||
            nt_span_starts_with(line, AWAIT_END))
            continue;
        if (nt_span_ends_with(line, INNER_END))
            line.size -= strlen(INNER_END);
        if (first || nt_span_starts_with(line, INNER_START))
            line = skip(line, find(line, nt_span_of(": ")) + 1);
        add_line(quotes, line);
    }
}

static bool is_complete(const nt_quotes *quotes) {
    return quotes->count <= LINES_MAX && !quotes->lines.failed;
}

/* Returns the end of the first name that ends in "Exception" and has more of a report after it. */
static size_t find_type_end(nt_span text) {
    const nt_span suffix = nt_span_of("Exception");

    for (size_t end = 0; end < text.size;) {
        end += find(skip(text, end), suffix) + suffix.size;
        for (size_t i = 0; i < NT_COUNT(after_type); i++)
            if (nt_span_starts_with(skip(text, end), after_type[i]))
                return end;
    }
    return text.size;
}

nt_span nt_quotes_cut(const nt_quotes *quotes, nt_span text) {
    nt_cursor lines = nt_cursor_over(quotes->lines.data, quotes->lines.size);
    size_t size = is_complete(quotes) ? find_type_end(text) : 0;

    while (size && nt_cursor_left(&lines)) {
        size_t at = find(text, nt_cursor_until(&lines, '\n'));

        size = NT_MIN(size, at);
    }
    return (nt_span){text.data, size};
}

/* A message can hold a stack trace of its own, such as that of a server which failed. */
static bool is_quoted_frame(const nt_quotes *quotes, nt_span frame) {
    nt_cursor lines = nt_cursor_over(quotes->lines.data, quotes->lines.size);

    frame = skip(frame, strspn(FRAME_START, " "));
    while (nt_cursor_left(&lines))
        if (nt_span_equal(nt_cursor_until(&lines, '\n'), frame))
            return true;
    return false;
}

void nt_quotes_put_frames(const nt_quotes *quotes, nt_span report, nt_buf *out) {
    nt_cursor lines = nt_cursor_over(report.data, is_complete(quotes) ? report.size : 0);
    const char *separator = "";

    for (bool first = true; nt_cursor_left(&lines); first = false) {
        nt_span line = nt_cursor_until(&lines, '\n');

        if (first || nt_span_starts_with(line, INNER_START)) {
            line.size = find_type_end(line);
            if (!nt_span_ends_with(line, "Exception") || find(line, nt_span_of(":")) < line.size)
                continue;
        } else if (!nt_span_starts_with(line, FRAME_START) || is_quoted_frame(quotes, line)) {
            continue;
        }
        nt_buf_put_text(out, separator);
        nt_buf_put_span(out, line);
        separator = "\n";
    }
}
