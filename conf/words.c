#include "conf/words.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "lib/base/macros.h"

#define GUESS_MAX_LENGTH 48

int conf_list_add_items(conf_list *list, const char *text) {
    char *copy = strdup(text);
    int r = copy ? 0 : -ENOMEM;

    for (char *rest = copy; rest && r >= 0;) {
        const char *item = conf_unquote(conf_split(&rest, ','));

        if (*item)
            r = nt_strings_add(list, nt_span_of(item));
    }
    free(copy);
    return r;
}

int conf_list_add_words(conf_list *list, const char *line) {
    NT_CLEANUP(nt_buf_deinit) nt_buf word = {0};

    for (const char *at = line; *(at += strspn(at, CONF_BLANKS));) {
        char quote = 0;

        for (; *at && (quote || !strchr(CONF_BLANKS, *at)); at++) {
            if (*at == '\\' && !at[1])
                return -EINVAL;
            if (*at == '\\' && (!quote || (quote == '"' && strchr("\"\\", at[1]))))
                nt_buf_put(&word, ++at, 1);
            else if (*at == quote)
                quote = 0;
            else if (!quote && strchr("'\"", *at))
                quote = *at;
            else
                nt_buf_put(&word, at, 1);
        }
        if (quote)
            return -EINVAL;
        if (nt_strings_take(list, &word) < 0)
            return -ENOMEM;
    }
    return 0;
}

bool conf_list_matches(const conf_list *patterns, const char *text) {
    /* Backslashes are literal, because systemd's unit names hold them. */
    for (size_t i = 0; text && i < patterns->count; i++)
        if (fnmatch(patterns->items[i], text, FNM_CASEFOLD | FNM_NOESCAPE) == 0)
            return true;
    return false;
}

char *conf_trim(char *text) {
    text += strspn(text, CONF_BLANKS);
    for (size_t size = strlen(text); size > 0 && strchr(CONF_BLANKS, text[size - 1]); size--)
        text[size - 1] = '\0';
    return text;
}

char *conf_unquote(char *text) {
    char *end = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;

    if (!end || end[1])
        return text;
    *end = '\0';
    return text + 1;
}

size_t conf_span_until(const char *text, char separator) {
    bool quoted = false;
    size_t size = 0;

    for (; text[size] && (quoted || text[size] != separator); size++)
        quoted ^= text[size] == '"';
    return size;
}

char *conf_split(char **rest, char separator) {
    char *text = *rest;
    char *end = text + conf_span_until(text, separator);

    *rest = *end ? end + 1 : NULL;
    *end = '\0';
    return conf_trim(text);
}

static int fold(char c) {
    return c == '-' || c == ' ' ? '_' : tolower((unsigned char)c);
}

bool conf_same_word(const char *a, const char *b) {
    for (; *a && fold(*a) == fold(*b); a++)
        b++;
    return *a == *b;
}

/* This is the Levenshtein distance. `b` has at most GUESS_MAX_LENGTH characters. */
static size_t edit_distance(const char *a, const char *b) {
    size_t row[GUESS_MAX_LENGTH + 1];
    size_t size = strlen(b);

    for (size_t j = 0; j <= GUESS_MAX_LENGTH; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= size; j++) {
            size_t replaced = diagonal + (fold(*a) != fold(b[j - 1]));

            diagonal = row[j];
            row[j] = NT_MIN(replaced, NT_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[size];
}

void conf_guess_offer(conf_guess *guess, const char *candidate) {
    size_t length = strlen(guess->word);

    if (length > GUESS_MAX_LENGTH || strlen(candidate) > GUESS_MAX_LENGTH)
        return;

    size_t distance = edit_distance(guess->word, candidate);
    bool near = distance <= NT_MIN(length / 2, 3) ||
                (length >= 3 && strcasestr(candidate, guess->word) != NULL);

    if (near && (!guess->best || distance < guess->distance)) {
        guess->best = candidate;
        guess->distance = distance;
    }
}
