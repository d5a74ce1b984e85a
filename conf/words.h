/* Cutting and comparing the words of a configuration. What takes a `char *` works in place. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/base/strings.h"

#define CONF_BLANKS " \t"

/* Words, patterns or paths from a configuration. */
typedef nt_strings conf_list;

/* Finds the candidate that a mistyped word most likely meant. Start with only `word` set. */
typedef struct conf_guess {
    const char *word;
    const char *best; /* NULL while nothing is near */
    size_t distance;
} conf_guess;

/* Adds each item of a comma-separated `text`. */
int conf_list_add_items(conf_list *list, const char *text);

/*
 * Adds the words of a command line, which is quoted as in a POSIX shell. Nothing is expanded.
 * -EINVAL means that the line ends within quotes or after a backslash.
 */
int conf_list_add_words(conf_list *list, const char *line);

/* Whether one of the shell patterns matches `text`. Nothing matches NULL. */
bool conf_list_matches(const conf_list *patterns, const char *text);

/* The same, but an empty list lets everything pass. */
static inline bool conf_list_passes(const conf_list *patterns, const char *text) {
    return patterns->count == 0 || conf_list_matches(patterns, text);
}

char *conf_trim(char *text);

/* Removes one pair of quotes that holds the whole of `text`. */
char *conf_unquote(char *text);

/* The length of `text` up to its first `separator` outside double quotes. */
size_t conf_span_until(const char *text, char separator);

/* Returns the trimmed text up to such a separator. `*rest` moves past it, or becomes NULL. */
char *conf_split(char **rest, char separator);

/* Equality that overlooks letter case, and takes '-', '_' and ' ' for one another. */
bool conf_same_word(const char *a, const char *b);

void conf_guess_offer(conf_guess *guess, const char *candidate);
