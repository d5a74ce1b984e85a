/*
 * inih tells headers from keys, but is shown only what it cannot get wrong. Left to itself, and
 * depending on how it was built, it parses the rest of a long line as a new one, ends a value at
 * " ;" even in quotes, joins an indented line to the key above, cuts long headers and hides empty
 * sections. So it gets each line unindented and only up to its separator, with the value kept
 * aside here, and after each header a made-up key that makes it report the section.
 */
#include "conf/syntax.h"

#include <iconv.h>
#include <ini.h>
#include <stdio.h>

#include "lib/base/text.h"

#define HEADER_MAX_LENGTH 49
#define KEY_MAX_LENGTH 64
#define SECTION_PROBE "section="

#define UTF8_BOM "\xef\xbb\xbf"
#define UTF16LE_BOM "\xff\xfe"
#define UTF16BE_BOM "\xfe\xff"
#define END_OF_FILE_MARK "\x1a"
#define UTF8_BYTES_PER_UNIT_MAX 3

typedef enum expectation {
    EXPECT_NOTHING,
    EXPECT_PROBE,   /* a header went to inih, and the made-up key is next */
    EXPECT_SECTION, /* from inih, for the made-up key */
    EXPECT_KEY,
} expectation;

typedef struct reader {
    conf *config;
    conf_section *section;
    char *rest; /* of the text; NULL at its end */
    unsigned lines_taken;
    conf_place place; /* where the current line starts */
    char *value;
    expectation expected;
    int status;
    nt_error *error;
} reader;

/* These undo what word processors and web pages put into pasted text. */
static const struct {
    const char *from;
    const char *to;
} replacements[] = {
    {"\r\n", "\n"},   {"\r", "\n"},     {UTF8_BOM, ""},  {"\u200b", ""},
    {"\u00a0", " "},  {"\u202f", " "},  {"\f", " "},     {END_OF_FILE_MARK, ""},
    {"\u201c", "\""}, {"\u201d", "\""}, {"\u2018", "'"}, {"\u2019", "'"},
};

/*
 * iconv() takes the byte order from the mark. It stops at half of a surrogate pair, which is passed
 * over, so that a damaged character in a comment does not keep the daemon from starting.
 */
static int decode_utf16(nt_span text, nt_buf *out) {
    size_t room = text.size / 2 * UTF8_BYTES_PER_UNIT_MAX;
    char *from = (char *)text.data;
    char *to = (char *)nt_buf_reserve(out, room);

    if (!to)
        return -ENOMEM;

    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return -errno;
    while (iconv(converter, &from, &text.size, &to, &room) == (size_t)-1 && text.size >= 2) {
        from += 2;
        text.size -= 2;
    }
    out->size = (size_t)(to - (char *)out->data);
    iconv_close(converter);
    return 0;
}

/*
 * Leaves a C string with plain line ends, blanks and quotes in `out`. Only values have to be valid
 * UTF-8, which check_value() sees to; a comment may be in any 8-bit encoding.
 */
static int normalize(const char *file, nt_span text, nt_buf *out, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf decoded = {0};

    if (nt_span_starts_with(text, UTF16LE_BOM) || nt_span_starts_with(text, UTF16BE_BOM)) {
        int r = decode_utf16(text, &decoded);

        if (r < 0)
            return nt_fail_errno(error, r, "cannot decode the UTF-16 of %s", file);
        text = nt_buf_span(&decoded);
    }
    if (text.size > 0 && memchr(text.data, 0, text.size))
        return nt_fail(error, -EBADMSG, "%s holds zero bytes; save it as UTF-8 text", file);
    while (text.size > 0) {
        size_t taken = 1;
        size_t i = 0;

        while (i < NT_COUNT(replacements) && !nt_span_starts_with(text, replacements[i].from))
            i++;
        if (i < NT_COUNT(replacements)) {
            taken = strlen(replacements[i].from);
            nt_buf_put_text(out, replacements[i].to);
        } else {
            nt_buf_put_u8(out, text.data[0]);
        }
        text = (nt_span){text.data + taken, text.size - taken};
    }
    nt_buf_put_u8(out, 0);
    return out->failed ? nt_fail_memory(error) : 0;
}

static char *take_physical_line(reader *in) {
    in->lines_taken++;
    return conf_trim(strsep(&in->rest, "\n"));
}

static bool is_comment(const char *line) {
    return *line == '#' || *line == ';';
}

/* The next line that says something, with its continuations joined to it. NULL at the end. */
static char *take_line(reader *in) {
    char *line;

    do {
        if (!in->rest)
            return NULL;
        line = take_physical_line(in);
    } while (!*line || is_comment(line));
    in->place.line = in->lines_taken;

    for (char *end = line + strlen(line); end > line && end[-1] == '\\' && in->rest;) {
        const char *more = take_physical_line(in);
        size_t size = strlen(more);

        if (!is_comment(more)) {
            memmove(end - 1, more, size + 1);
            end = end - 1 + size;
        }
    }
    return line;
}

static int refuse_line(nt_error *error) {
    return nt_fail(error, -EINVAL,
                   "this is neither [section] nor key = value; start a comment with #, and end a "
                   "line with \\ to continue it");
}

static int prepare_header(reader *in, char *line) {
    char *end = strchr(line, ']');

    if (!end)
        return nt_fail(in->error, -EINVAL, "the section's header lacks its closing ]");

    const char *after = conf_trim(end + 1);
    if (*after && !is_comment(after))
        return nt_fail(in->error, -EINVAL, "text follows the header; give it a line of its own");
    if (end - line - 1 > HEADER_MAX_LENGTH)
        return nt_fail(in->error, -E2BIG, "a header holds at most %d characters; shorten the name",
                       HEADER_MAX_LENGTH);
    end[1] = '\0';
    in->expected = EXPECT_PROBE;
    return 0;
}

/* Leaves the key in `line`. */
static int prepare_key(reader *in, char *line) {
    char *separator = strpbrk(line, "=:");

    if (!separator || separator == line)
        return refuse_line(in->error);
    *separator = '\0';
    if (strlen(conf_trim(line)) > KEY_MAX_LENGTH)
        return refuse_line(in->error);
    in->value = separator + 1;
    in->expected = EXPECT_KEY;
    return 0;
}

static char *feed_inih(char *out, int room, void *context) {
    reader *in = context;

    if (in->status >= 0 && in->expected == EXPECT_PROBE) {
        in->expected = EXPECT_SECTION;
        snprintf(out, (size_t)room, SECTION_PROBE);
        return out;
    }
    if (in->status >= 0 && in->expected != EXPECT_NOTHING)
        in->status = refuse_line(in->error);

    char *line = in->status >= 0 ? take_line(in) : NULL;
    if (!line)
        return NULL;
    in->status = *line == '[' ? prepare_header(in, line) : prepare_key(in, line);
    snprintf(out, (size_t)room, "%s%s", line, in->expected == EXPECT_KEY ? "=" : "");
    return in->status >= 0 ? out : NULL;
}

/* The first # or ; that follows a blank outside quotes, or NULL. */
static char *find_comment(char *value) {
    char *at = value + strspn(value, CONF_BLANKS);
    bool quoted = false;

    if (*at == '\'' && strchr(at + 1, '\''))
        at = strchr(at + 1, '\'');
    for (; *at; at++) {
        quoted ^= *at == '"';
        if (!quoted && at > value && is_comment(at) && strchr(CONF_BLANKS, at[-1]))
            return at;
    }
    return NULL;
}

/* In free text, "team #1" and "a=1 ; b=2" may well be meant whole, so neither is cut. */
static int drop_comment(char *value, bool free_text, nt_error *error) {
    char *comment = find_comment(value);

    if (!comment)
        return 0;
    if (free_text &&
        (!strchr(CONF_BLANKS, comment[1]) || (*comment == ';' && strchr(comment, '='))))
        return nt_fail(error, -EINVAL,
                       "' %c' could start a comment or belong to the value; quote the value, or "
                       "give the comment a line of its own",
                       *comment);
    *comment = '\0';
    return 0;
}

static int check_value(const char *value, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf clean = {0};

    if ((*value == '"' || *value == '\'') && !strchr(value + 1, *value))
        return nt_fail(error, -EINVAL, "the value's quote is not closed");
    nt_text_clean(&clean, nt_span_of(value));
    if (clean.failed)
        return nt_fail_memory(error);
    if (!nt_span_is(nt_buf_span(&clean), value))
        return nt_fail(error, -EBADMSG, "the value is not UTF-8; save the file as UTF-8");
    return 0;
}

static int take_key(reader *in, const char *name) {
    if (!in->section)
        return nt_fail(in->error, -EINVAL,
                       "'%s' comes before any section; put a header such as [output] above it",
                       name);

    const conf_key *key = conf_kind_key(in->section->kind, name);
    int r = drop_comment(in->value, !key || key->type->clear, in->error);
    char *text = conf_trim(in->value);

    if (r >= 0)
        r = check_value(text, in->error);
    if (r < 0)
        return r;

    conf_value value = {
        .text = conf_unquote(text), .place = in->place, .warnings = &in->config->warnings};
    value.quoted = value.text != text;
    return conf_section_set(in->section, name, value, in->error);
}

static int take_from_inih(void *context, const char *section, const char *name,
                          const char *value NT_UNUSED) {
    char header[HEADER_MAX_LENGTH + 1];
    reader *in = context;

    if (in->expected == EXPECT_SECTION) {
        snprintf(header, sizeof(header), "%s", section);
        in->status = conf_open_header(in->config, header, in->place, &in->section, in->error);
    } else {
        in->status = take_key(in, name);
    }
    in->expected = EXPECT_NOTHING;
    return in->status >= 0;
}

int conf_syntax_read(conf *config, const char *file, nt_span text, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf normal = {0};
    int r = normalize(file, text, &normal, error);

    if (r < 0)
        return r;

    reader in = {
        .config = config,
        .rest = (char *)normal.data,
        .place = {CONF_LAYER_FILE, file, 0},
        .error = error,
    };
    r = ini_parse_stream(feed_inih, &in, take_from_inih, &in);
    if (r != 0 && in.status >= 0)
        in.status = r < 0 ? nt_fail_memory(error) : refuse_line(error);
    return in.status < 0 ? conf_error_at(in.place, in.status, error) : 0;
}
