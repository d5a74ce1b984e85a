#include "lib/decode/normalize.h"

#include "lib/base/text.h"

#define CUT_MARK "..."

#define HASH_MIN 16
#define EXTENSION_MAX 5

/* Names such as "v2", "oauth2" and "sha256" have fewer digits, in fewer places. */
#define ID_DIGITS_MIN 4
#define ID_DIGIT_RUNS_MIN 3

/* A segment is a token if it is this long, or has so many letters and digits without a break. */
#define SEGMENT_MAX 64
#define UNBROKEN_MAX 40

/* So is a shorter run that keeps changing between capitals, small letters and digits. */
#define RANDOM_MIN 16

/* A segment of letters that is shorter than this is neither a hash nor random. */
#define WORD_LIMIT 16

/* The locale must not decide what is stored, so these do not come from ctype.h. */
static bool is_digit(uint8_t byte) {
    return byte >= '0' && byte <= '9';
}

static bool is_upper(uint8_t byte) {
    return byte >= 'A' && byte <= 'Z';
}

static bool is_letter(uint8_t byte) {
    return is_upper(byte) || (byte >= 'a' && byte <= 'z');
}

static bool is_hex(uint8_t byte) {
    return is_digit(byte) || (is_letter(byte) && (byte | 0x20) <= 'f');
}

static bool is_one_of(uint8_t byte, const char *set) {
    return byte && strchr(set, byte);
}

static bool contains(nt_span text, const char *part) {
    return text.size && memmem(text.data, text.size, part, strlen(part));
}

static bool is_guid(nt_span text) {
    static const char form[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

    if (text.size != strlen(form))
        return false;
    for (size_t i = 0; i < text.size; i++)
        if (form[i] == '-' ? text.data[i] != '-' : !is_hex(text.data[i]))
            return false;
    return true;
}

/* Most segments are such words, to which none of the rules below applies. */
static bool is_short_word(nt_span text) {
    for (size_t i = 0; i < text.size; i++)
        if (!is_letter(text.data[i]) && text.data[i] != '-')
            return false;
    return text.size < WORD_LIMIT;
}

/* Returns what stands for a segment, or NULL if it stays. */
static const char *placeholder_of(nt_span text) {
    size_t digits = 0, digit_runs = 0, letters = 0, hex = 0, case_changes = 0;
    size_t unbroken = 0, longest = 0;

    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        uint8_t before = i ? text.data[i - 1] : 0;

        digits += is_digit(byte);
        digit_runs += is_digit(byte) && !is_digit(before);
        letters += is_letter(byte);
        hex += is_hex(byte);
        case_changes += is_letter(byte) && is_letter(before) && is_upper(byte) != is_upper(before);
        unbroken = is_letter(byte) || is_digit(byte) ? unbroken + 1 : 0;
        longest = NT_MAX(longest, unbroken);
    }
    if (contains(text, "@") || contains(text, "%40"))
        return "{email}";
    if (is_guid(text))
        return "{guid}";
    if (digits && !letters)
        return "{n}";
    if (hex == text.size && hex >= HASH_MIN)
        return "{hash}";

    size_t changes = case_changes + 2 * digit_runs;
    bool is_random = longest >= RANDOM_MIN && changes * 2 >= text.size;
    bool is_keyed = contains(text, "=") || contains(text, "'");
    if (digits >= ID_DIGITS_MIN || digit_runs >= ID_DIGIT_RUNS_MIN || is_random || is_keyed ||
        text.size > SEGMENT_MAX || longest > UNBROKEN_MAX)
        return "{id}";
    return NULL;
}

static uint8_t hex_value(uint8_t byte) {
    return (uint8_t)(is_digit(byte) ? byte - '0' : (byte | 0x20) - 'a' + 10);
}

/*
 * The digits that encode a word's letters beyond ASCII identify nothing, so such a segment is
 * judged as it reads. Encoded bytes that are no UTF-8 are judged as they stand.
 */
static const char *placeholder_of_encoded(nt_span text) {
    uint8_t word[SEGMENT_MAX + 1];
    size_t size = 0, owed = 0; /* The last character lacks so many bytes. */

    for (size_t i = 0; i < text.size && size < sizeof(word); i++) {
        const uint8_t *at = text.data + i;
        uint8_t byte = *at;

        if (byte == '%' && i + 2 < text.size && is_hex(at[1]) && is_hex(at[2]) && at[1] >= '8') {
            byte = (uint8_t)(hex_value(at[1]) << 4 | hex_value(at[2]));
            i += 2;
        }
        if ((owed > 0) != ((byte & 0xc0) == 0x80))
            return placeholder_of(text);
        owed = owed ? owed - 1 : (size_t)((byte >= 0xc0) + (byte >= 0xe0) + (byte >= 0xf0));
        word[size++] = byte;
    }
    return placeholder_of(owed || size == sizeof(word) ? text : (nt_span){word, size});
}

/* Returns the size of a final dot and a few letters, or zero. */
static size_t extension_size(nt_span segment) {
    for (size_t size = 1; size <= EXTENSION_MAX + 1 && size < segment.size; size++) {
        uint8_t byte = segment.data[segment.size - size];

        if (!is_letter(byte))
            return byte == '.' && size > 1 ? size : 0;
    }
    return 0;
}

void nt_normalize_path(nt_buf *out, nt_span path) {
    nt_cursor whole = nt_cursor_over(path.data, path.size);
    nt_span before_query = nt_cursor_until(&whole, '?');
    nt_cursor rest = nt_cursor_over(before_query.data, before_query.size);
    nt_span kept = nt_cursor_until(&rest, '#');
    size_t start = out->size;
    size_t cut = start; /* The last start of a segment that leaves room for the mark. */

    for (rest = nt_cursor_over(kept.data, kept.size); nt_cursor_left(&rest);) {
        nt_span segment = nt_cursor_until(&rest, '/');
        nt_span stem = {segment.data, segment.size - extension_size(segment)};
        const char *placeholder = is_short_word(stem) ? NULL : placeholder_of_encoded(stem);

        if (out->size - start + strlen(CUT_MARK) <= NT_ROUTE_MAX)
            cut = out->size;
        nt_buf_put_span(out, placeholder ? nt_span_of(placeholder) : stem);
        if (!placeholder || strcmp(placeholder, "{email}") != 0)
            nt_buf_put(out, stem.data + stem.size, segment.size - stem.size);
        if (rest.at > segment.data + segment.size)
            nt_buf_put_u8(out, '/');
        if (out->size - start > NT_ROUTE_MAX) {
            out->size = cut;
            nt_buf_put_text(out, CUT_MARK);
            return;
        }
    }
}

enum token_kind {
    TOKEN_END,
    TOKEN_SPACE, /* White space, or a comment. */
    TOKEN_LITERAL,
    TOKEN_PARAMETER,
    TOKEN_WORD, /* A keyword or a name, quoted or not. */
    TOKEN_SIGN, /* Any other byte. */
};

struct token {
    enum token_kind kind;
    nt_span text;
};

struct lexer {
    nt_cursor cursor;
    nt_sql_dialect dialect;
    bool name_is_due;  /* The last token was a dot, or a word such as FROM. */
    bool values_began; /* There has been a place for a value, such as after "=". */
};

/* Zero stands for the end. */
static uint8_t peek(const nt_cursor *cursor, size_t ahead) {
    return ahead < nt_cursor_left(cursor) ? cursor->at[ahead] : 0;
}

static bool is_name_byte(uint8_t byte) {
    return is_letter(byte) || is_digit(byte) || byte == '_' || byte >= 0x80;
}

static bool skip_text(nt_cursor *cursor, const char *text) {
    bool found = nt_span_starts_with((nt_span){cursor->at, nt_cursor_left(cursor)}, text);

    if (found)
        nt_cursor_take(cursor, strlen(text));
    return found;
}

static void skip_name(nt_cursor *cursor) {
    while (is_name_byte(peek(cursor, 0)) || peek(cursor, 0) == '$')
        nt_cursor_u8(cursor);
}

/* Skips from an opening quote past `close`, which stands for itself if it is doubled. */
static void skip_quoted(struct lexer *lexer, uint8_t close, bool escapes) {
    nt_cursor *cursor = &lexer->cursor;

    nt_cursor_u8(cursor);
    while (nt_cursor_left(cursor)) {
        uint8_t byte = nt_cursor_u8(cursor);

        if (byte == close && peek(cursor, 0) != close)
            return;
        if (byte == '\\' && peek(cursor, 0) == close && lexer->dialect == NT_SQL_UNKNOWN)
            nt_cursor_take(cursor, nt_cursor_left(cursor));
        else if (byte == close || (byte == '\\' && escapes))
            nt_cursor_u8(cursor);
    }
}

/* PostgreSQL and SQL Server both nest these. */
static void skip_block_comment(nt_cursor *cursor) {
    for (size_t depth = 1; depth && nt_cursor_left(cursor);) {
        if (skip_text(cursor, "/*"))
            depth++;
        else if (skip_text(cursor, "*/"))
            depth--;
        else
            nt_cursor_u8(cursor);
    }
}

/* Takes "$1", "$tag$text$tag$", or a word that begins with a dollar sign. */
static enum token_kind take_dollar(struct lexer *lexer) {
    nt_cursor *cursor = &lexer->cursor;
    bool is_number = is_digit(peek(cursor, 1));
    size_t size = 1;

    while (is_name_byte(peek(cursor, size)))
        size++;
    if (is_number && lexer->dialect == NT_SQL_SERVER) {
        nt_cursor_u8(cursor); /* It is the currency of the number that follows. */
        return TOKEN_SIGN;
    }
    if (is_number || peek(cursor, size) != '$' || lexer->dialect == NT_SQL_SERVER) {
        nt_cursor_take(cursor, size);
        return is_number ? TOKEN_PARAMETER : TOKEN_WORD;
    }

    nt_span tag = nt_cursor_take(cursor, size + 1);
    const uint8_t *end = memmem(cursor->at, nt_cursor_left(cursor), tag.data, tag.size);
    nt_cursor_take(cursor, end ? (size_t)(end - cursor->at) + tag.size : nt_cursor_left(cursor));
    return TOKEN_LITERAL;
}

/* Letters are taken along, for 0x1F and 1e-3. */
static void skip_number(nt_cursor *cursor) {
    for (uint8_t last = 0;; last = nt_cursor_u8(cursor)) {
        uint8_t byte = peek(cursor, 0);

        if (!is_name_byte(byte) && byte != '.' && !(is_one_of(byte, "+-") && is_one_of(last, "eE")))
            return;
    }
}

static enum token_kind take_token(struct lexer *lexer) {
    nt_cursor *cursor = &lexer->cursor;
    uint8_t first = peek(cursor, 0);
    uint8_t second = peek(cursor, 1);

    if (skip_text(cursor, "--")) {
        nt_cursor_until(cursor, '\n');
        return TOKEN_SPACE;
    }
    if (skip_text(cursor, "/*")) {
        skip_block_comment(cursor);
        return TOKEN_SPACE;
    }
    if (first == '\'' || (second == '\'' && is_one_of(first, "bBeEnNxX"))) {
        nt_cursor_take(cursor, first != '\'');
        skip_quoted(lexer, '\'', is_one_of(first, "eE") && lexer->dialect != NT_SQL_SERVER);
        return TOKEN_LITERAL;
    }
    if (first == '"' || first == '`' || (first == '[' && lexer->dialect == NT_SQL_SERVER)) {
        skip_quoted(lexer, first == '[' ? ']' : first, false);

        /* To MySQL and SQLite this may be a text, unless its place shows it to be a name. */
        bool is_qualifier = peek(cursor, 0) == '.' && !is_digit(peek(cursor, 1));
        bool may_be_text = first == '"' && lexer->dialect == NT_SQL_UNKNOWN &&
                           lexer->values_began && !lexer->name_is_due && !is_qualifier;
        return may_be_text ? TOKEN_LITERAL : TOKEN_WORD;
    }
    if (first == '$')
        return take_dollar(lexer);
    if (is_digit(first) || (first == '.' && is_digit(second))) {
        skip_number(cursor);
        return TOKEN_LITERAL;
    }
    if (skip_text(cursor, "::"))
        return TOKEN_SIGN;
    nt_cursor_u8(cursor);
    if (is_name_byte(first) ||
        (is_one_of(first, "@:") && is_name_byte(second) && !is_digit(second))) {
        skip_name(cursor);
        return is_name_byte(first) ? TOKEN_WORD : TOKEN_PARAMETER;
    }
    if (first == '?')
        return TOKEN_LITERAL;
    return first <= ' ' ? TOKEN_SPACE : TOKEN_SIGN;
}

static bool is_any_word(struct token token, const char *const *words) {
    for (; token.kind == TOKEN_WORD && *words; words++)
        if (nt_text_is_caseless(token.text, *words))
            return true;
    return false;
}

static struct token next_token(struct lexer *lexer) {
    static const char *const before_name[] = {"from", "join", "as", "into", "update", NULL};
    static const char *const before_values[] = {"where", "values", "in", "like", "case", NULL};
    const uint8_t *start = lexer->cursor.at;
    struct token token = {.kind = nt_cursor_left(&lexer->cursor) ? take_token(lexer) : TOKEN_END};

    token.text = (nt_span){start, (size_t)(lexer->cursor.at - start)};
    if (lexer->dialect == NT_SQL_UNKNOWN && token.kind != TOKEN_SPACE) {
        lexer->name_is_due = nt_span_is(token.text, ".") || is_any_word(token, before_name);
        lexer->values_began |= nt_span_is(token.text, "=") || is_any_word(token, before_values);
    }
    return token;
}

static struct token next_solid_token(struct lexer *lexer) {
    struct token token;

    do
        token = next_token(lexer);
    while (token.kind == TOKEN_SPACE);
    return token;
}

/* Skips values up to and including `close`. If anything else is among them, it skips nothing. */
static bool skip_values(struct lexer *lexer, const char *close) {
    static const char *const constants[] = {"null", "default", "true", "false", NULL};
    struct lexer ahead = *lexer;

    for (bool any = false;; any = true) {
        struct token token = next_solid_token(&ahead);

        if (any && nt_span_is(token.text, close)) {
            *lexer = ahead;
            return true;
        }
        if (token.kind != TOKEN_LITERAL && token.kind != TOKEN_PARAMETER &&
            !(token.kind == TOKEN_SIGN && is_one_of(token.text.data[0], ",-")) &&
            !is_any_word(token, constants))
            return false;
    }
}

static void skip_more_rows(struct lexer *lexer) {
    struct lexer ahead = *lexer;

    while (nt_span_is(next_solid_token(&ahead).text, ",") &&
           nt_span_is(next_solid_token(&ahead).text, "(") && skip_values(&ahead, ")"))
        *lexer = ahead;
}

void nt_normalize_statement(nt_buf *out, nt_span statement, nt_sql_dialect dialect) {
    static const char *const before_list[] = {"in", "values", "array", NULL};
    struct lexer lexer = {nt_cursor_over(statement.data, statement.size), .dialect = dialect};
    struct token last = {.kind = TOKEN_END};
    size_t start = out->size;
    size_t cut = start; /* The last end of a name or token that leaves room for the mark. */
    bool spaced = false;

    for (struct token token; (token = next_token(&lexer)).kind != TOKEN_END;) {
        if (token.kind == TOKEN_SPACE) {
            spaced = out->size > start;
            continue;
        }

        nt_span text = token.kind == TOKEN_LITERAL ? nt_span_of("?") : token.text;
        if (is_any_word(last, before_list)) {
            if (nt_span_is(text, "[") && skip_values(&lexer, "]")) {
                text = nt_span_of("[?]");
            } else if (nt_span_is(text, "(") && skip_values(&lexer, ")")) {
                text = nt_span_of("(?)");
                skip_more_rows(&lexer);
            }
        }
        if (out->size - start + strlen(" " CUT_MARK) <= NT_STATEMENT_MAX && !nt_span_is(text, "."))
            cut = out->size;
        if (out->size - start + spaced + text.size > NT_STATEMENT_MAX) {
            out->size = cut;
            nt_buf_put_text(out, cut > start ? " " CUT_MARK : CUT_MARK);
            return;
        }
        nt_buf_put(out, " ", spaced);
        nt_buf_put_span(out, text);
        spaced = false;
        last = token;
    }
}
