#include "conf/patterns.h"

#include <strings.h>

#include "lib/base/text.h"

#define OPENERS "[{("
#define CLOSERS "]})"
#define QUOTED_MAX_SIZE 60

static const struct {
    const char *characters;
    const char *cause;
} separators[] = {
    {";", "';' does not separate patterns"},
    {"|", "'|' does not separate patterns"},
    {CONF_BLANKS, "a space does not separate patterns"},
};

/* Whether one pair of brackets holds the whole text, as in "[A, B]" but not in "[Aa]p[Pp]". */
static bool is_bracketed(const char *text) {
    const char *opener = *text ? strchr(OPENERS, *text) : NULL;
    const char *end = opener ? strchr(text, CLOSERS[opener - OPENERS]) : NULL;

    return end && !end[1];
}

/* Returns the likely mistake, or NULL. A quoted pattern is never one. This modifies `text`. */
static const char *find_mistake(char *text) {
    if (is_bracketed(text))
        return "brackets do not make a list";
    while (text) {
        char *item = conf_split(&text, ',');

        if (conf_unquote(item) != item)
            continue;
        if (*item == '^')
            return "a pattern is not a regular expression";
        for (size_t i = 0; i < NT_COUNT(separators); i++)
            if (strpbrk(item, separators[i].characters))
                return separators[i].cause;
    }
    return NULL;
}

/* These only warn, because a name may hold any of them, and such files have always loaded. */
static int parse_patterns(const conf_value *value, void *field, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf shown = {0};
    nt_error warning;
    int r = conf_type_list.parse(value, field, error);

    if (r < 0 || value->quoted)
        return r;
    nt_text_printable(&shown, nt_text_prefix(nt_span_of(value->text), QUOTED_MAX_SIZE));

    const char *cause = find_mistake(value->text);
    if (!cause)
        return nt_buf_status(&shown) < 0 ? nt_fail_memory(error) : 0;
    nt_fail(&warning, 0,
            "%s = %s may match nothing, because %s; write a list as A, B*, and put a pattern in "
            "double quotes if it is meant as it stands",
            value->key->name, nt_buf_text(&shown), cause);
    conf_error_at(value->place, 0, &warning);
    if (shown.failed || nt_strings_add(value->warnings, nt_span_of(warning.message)) < 0)
        return nt_fail_memory(error);
    return 0;
}

static void clear_patterns(void *field) {
    nt_strings_deinit(field);
}

const conf_type conf_type_patterns = {parse_patterns, clear_patterns, true};

int conf_patterns_add_process_names(conf_list *patterns) {
    int r = 0;

    for (size_t i = 0, count = patterns->count; r >= 0 && i < count; i++) {
        const char *pattern = patterns->items[i];
        const char *dot = strrchr(pattern, '.');

        if (dot && dot > pattern && (strcasecmp(dot, ".dll") == 0 || strcasecmp(dot, ".exe") == 0))
            r = nt_strings_add(patterns,
                               (nt_span){(const uint8_t *)pattern, (size_t)(dot - pattern)});
    }
    return r;
}
