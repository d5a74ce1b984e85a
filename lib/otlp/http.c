#include "lib/otlp/http.h"

#include <ctype.h>

#include "lib/base/protobuf.h"
#include "lib/base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define VARIABLE "OTEL_EXPORTER_OTLP_HEADERS"

/* The numbers of the messages' fields. */
enum {
    RESPONSE_PARTIAL_SUCCESS = 1,
    PARTIAL_REJECTED = 1,
    PARTIAL_MESSAGE = 2,
    STATUS_MESSAGE = 2,
};

static nt_span unquote(nt_span text) {
    text = nt_text_trim(text);
    if (text.size < 2 || (text.data[0] != '"' && text.data[0] != '\'') ||
        text.data[text.size - 1] != text.data[0] ||
        memchr(text.data + 1, text.data[0], text.size - 2))
        return text;
    return nt_text_trim((nt_span){text.data + 1, text.size - 2});
}

/* A comment begins with a '#' that is outside quotes, and at the start or after a blank. */
static nt_span without_comment(nt_span line) {
    uint8_t quote = 0;

    for (size_t i = 0; i < line.size; i++) {
        uint8_t byte = line.data[i];

        if (!quote && byte == '#' && (i == 0 || isblank(line.data[i - 1])))
            line.size = i;
        else if (quote ? byte == quote : byte == '"' || byte == '\'')
            quote = quote ? 0 : byte;
    }
    return nt_text_trim(line);
}

/* Takes a header's name and the sign after it, and returns that sign, or zero for none. */
static uint8_t take_name(nt_span *line, nt_span *name) {
    size_t size = 0;

    while (size < line->size && line->data[size] &&
           (isalnum(line->data[size]) || strchr("-_.", line->data[size])))
        size++;
    *name = (nt_span){line->data, size};

    nt_span rest = nt_text_trim(nt_span_after(*line, size));
    if (!size || !rest.size || (rest.data[0] != ':' && rest.data[0] != '='))
        return 0;
    *line = unquote(nt_span_after(rest, 1));
    return rest.data[0];
}

static int add_header(nt_strings *headers, nt_span name, nt_span value, nt_error *error) {
    static const char *const own[] = {"Content-Type",      "Content-Length",  "Content-Encoding",
                                      "Transfer-Encoding", "Accept-Encoding", "Expect"};

    /* A bare token in Base64 can end in equals signs, and must not be sent as a name. */
    if (!value.size || value.data[0] == '=')
        return nt_fail(error, -EBADMSG, "the header has no value; write 'Name: value'");
    for (size_t i = 0; i < value.size; i++)
        if ((value.data[i] < ' ' && value.data[i] != '\t') || value.data[i] > '~')
            return nt_fail(error, -EBADMSG, "a header's value must be printable ASCII");
    for (size_t i = 0; i < NT_COUNT(own); i++)
        if (nt_text_is_caseless(name, own[i]))
            return nt_fail(error, -EBADMSG, "the shipper sets %s itself; remove it", own[i]);
    for (size_t i = 0; i < headers->count; i += 2)
        if (nt_text_is_caseless(name, headers->items[i]))
            return nt_fail(error, -EBADMSG, "the header is given twice; keep one");
    if (headers->count / 2 == NT_OTLP_HEADERS_MAX ||
        name.size + value.size > NT_OTLP_HEADER_SIZE_MAX)
        return nt_fail(error, -E2BIG, "there may be %d headers, of %zu KiB each",
                       NT_OTLP_HEADERS_MAX, NT_OTLP_HEADER_SIZE_MAX / NT_KIB);
    if (nt_strings_add(headers, name) < 0 || nt_strings_add(headers, value) < 0)
        return nt_fail_memory(error);
    return 0;
}

static void percent_decode(nt_buf *out, nt_span text) {
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];

        if (byte == '%' && text.size - i > 2 && isxdigit(text.data[i + 1]) &&
            isxdigit(text.data[i + 2])) {
            byte = (uint8_t)strtoul((char[]){(char)text.data[i + 1], (char)text.data[i + 2], 0},
                                    NULL, 16);
            i += 2;
        }
        nt_buf_put_u8(out, byte);
    }
}

static int add_pairs(nt_strings *headers, nt_span pairs, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf value = {0};
    nt_cursor cursor = nt_cursor_over(pairs.data, pairs.size);
    int r = 0;

    while (r >= 0 && nt_cursor_left(&cursor)) {
        nt_span pair = nt_text_trim(nt_cursor_until(&cursor, ','));
        nt_span name;

        if (take_name(&pair, &name) != '=')
            return nt_fail(error, -EBADMSG, "write name=value between the commas");
        nt_buf_clear(&value);
        percent_decode(&value, pair);
        r = value.failed ? nt_fail_memory(error)
                         : add_header(headers, name, nt_buf_span(&value), error);
    }
    return r;
}

static int add_line(nt_strings *headers, nt_span line, nt_error *error) {
    if (nt_span_skip(&line, "export "))
        line = nt_text_trim(line);
    line = unquote(line);

    nt_span value = line;
    nt_span name;
    uint8_t sign = take_name(&value, &name);
    if (!sign)
        return nt_fail(error, -EBADMSG, "write 'Name: value'; a bare token goes in token_file");
    if (nt_text_is_caseless(name, VARIABLE))
        return add_pairs(headers, value, error);
    if (nt_span_starts_with(name, "OTEL_"))
        return nt_fail(error, -EBADMSG, "of the variables, only " VARIABLE " can stand here");
    return sign == ':' ? add_header(headers, name, value, error) : add_pairs(headers, line, error);
}

int nt_otlp_parse_headers(nt_span text, nt_strings *headers, nt_error *error) {
    if (text.size && memchr(text.data, 0, text.size))
        return nt_fail(error, -EBADMSG, "it has zero bytes, as UTF-16 does; save it as UTF-8");
    nt_span_skip(&text, BYTE_ORDER_MARK);

    char line_end = text.size && memchr(text.data, '\n', text.size) ? '\n' : '\r';
    nt_cursor cursor = nt_cursor_over(text.data, text.size);
    for (size_t number = 1; nt_cursor_left(&cursor); number++) {
        nt_span line = without_comment(nt_cursor_until(&cursor, line_end));
        int r = line.size ? add_line(headers, line, error) : 0;

        if (r < 0)
            return nt_error_prefix(error, r, "line %zu", number);
    }
    return headers->count ? 0 : nt_fail(error, -ENODATA, "it has no header");
}

bool nt_otlp_has_grpc_port(const char *url) {
    nt_span rest = nt_span_of(url);

    nt_text_take_until(&rest, "://");
    return nt_span_ends_with(nt_text_take_until(&rest, "/"), ":4317");
}

bool nt_otlp_is_retryable(long status) {
    enum {
        TOO_MANY_REQUESTS = 429,
        BAD_GATEWAY = 502,
        UNAVAILABLE = 503,
        GATEWAY_TIMEOUT = 504,
    };

    return status == TOO_MANY_REQUESTS || status == BAD_GATEWAY || status == UNAVAILABLE ||
           status == GATEWAY_TIMEOUT;
}

static bool read_partial_success(nt_span message, nt_otlp_answer *answer) {
    nt_cursor cursor = nt_cursor_over(message.data, message.size);

    for (nt_protobuf_field field; nt_protobuf_next(&cursor, &field);) {
        if (field.id == PARTIAL_REJECTED)
            answer->rejected = field.number <= INT64_MAX ? field.number : 0;
        else if (field.id == PARTIAL_MESSAGE)
            answer->message = field.bytes;
    }
    return !cursor.failed;
}

bool nt_otlp_parse_answer(nt_span body, bool success, nt_otlp_answer *answer) {
    nt_cursor cursor = nt_cursor_over(body.data, body.size);

    *answer = (nt_otlp_answer){0};
    for (nt_protobuf_field field; nt_protobuf_next(&cursor, &field);) {
        if (!success && field.id == STATUS_MESSAGE)
            answer->message = field.bytes;
        else if (success && field.id == RESPONSE_PARTIAL_SUCCESS &&
                 !read_partial_success(field.bytes, answer))
            nt_cursor_fail(&cursor);
    }
    if (cursor.failed)
        *answer = (nt_otlp_answer){0};
    return !cursor.failed;
}
